import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build*/", "tests/consumers/bin/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["convert/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  // The viewer's files become one script. tsc sees them together, and finds what is undefined.
  { files: ["convert/viewer/**/*.js"], rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] } },
  // Tests run in Node, and hand some of their functions to the browser.
  { files: ["tests/**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
