// Runs the viewer's source for embedded data without a browser, on the HTML file that is named. Standard
// input is a JSON array of questions, each [method, query]; it prints an array of the answers.
import fs from "node:fs";

const folder = new URL("../../convert/viewer/page/", import.meta.url);
const code = fs
  .readdirSync(folder)
  .filter((name) => name.startsWith("embedded"))
  .sort()
  .map((name) => fs.readFileSync(new URL(name, folder), "utf8"));
const openIn = new Function("document", `"use strict";\n${code.join("")}\nreturn openEmbedded();`);

const html = fs.readFileSync(process.argv[2], "utf8");
const source = openIn({
  getElementById: (id) => ({ textContent: html.split(`id="${id}">`)[1].split("</script")[0] }),
});

const answers = [];
for (const [method, query] of JSON.parse(fs.readFileSync(0, "utf8"))) {
  answers.push(await source[method](query).catch((error) => ({ error: error.message })));
}
console.log(JSON.stringify(answers));
