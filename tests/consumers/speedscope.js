// Checks files against speedscope's schema, opens them in the app, and prints for each the profiles that the
// app built, with every frame's self and total weight.
import fs from "node:fs";
import Ajv from "ajv";
import { reportOnEachFile } from "./browser.js";

const release = new URL("../../node_modules/speedscope/dist/release/", import.meta.url);
const validate = new Ajv({ strict: false }).compile(
  JSON.parse(fs.readFileSync(new URL("file-format-schema.json", release), "utf8")),
);

// The app exports nothing, but keeps what it loaded in the properties of its components.
function readProfiles() {
  const unseen = [...document.querySelectorAll("body > *")].map((element) => element.__k);
  while (unseen.length) {
    const node = unseen.pop();
    if (node?.props?.error) return { refused: true };
    if (node?.props?.profileGroup) {
      const profiles = node.props.profileGroup.profiles.map(({ profile }) => {
        const frames = [];
        profile.forEachFrame((frame) => {
          frames.push([frame.name, frame.getSelfWeight(), frame.getTotalWeight()]);
        });
        return { name: profile.getName(), total: profile.getTotalNonIdleWeight(), frames };
      });
      return { name: node.props.profileGroup.name, profiles };
    }
    unseen.push(...(node?.__k ?? []));
  }
  return null;
}

await reportOnEachFile(async (page, file) => {
  const valid = validate(JSON.parse(fs.readFileSync(file, "utf8")));
  await page.goto(new URL("index.html", release).href);
  await page.setInputFiles("input[type=file]", file);
  const loaded = await page.waitForFunction(readProfiles, null, { polling: 50 });
  return { valid, ...(await loaded.jsonValue()) };
});
