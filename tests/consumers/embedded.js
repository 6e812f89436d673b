// Runs the viewer's source for embedded data without a browser. Standard input is a JSON array of questions,
// each [file, method, query]; it prints an array of the answers.
import fs from "node:fs";

const folder = new URL("../../convert/viewer/page/", import.meta.url);
const code = fs
  .readdirSync(folder)
  .filter((name) => name.startsWith("embedded"))
  .sort()
  .map((name) => fs.readFileSync(new URL(name, folder), "utf8"));
const openIn = new Function("document", `"use strict";\n${code.join("")}\nreturn openEmbedded();`);

function open(file) {
  const html = fs.readFileSync(file, "utf8");
  const getElementById = (id) => ({ textContent: html.split(`id="${id}">`)[1].split("</script")[0] });
  return openIn({ getElementById });
}

const sources = new Map();
const answers = [];
for (const [file, method, query] of JSON.parse(fs.readFileSync(0, "utf8"))) {
  if (!sources.has(file)) sources.set(file, open(file));
  const source = sources.get(file);
  answers.push(await source[method](query).catch((error) => ({ error: error.message })));
}
console.log(JSON.stringify(answers));
