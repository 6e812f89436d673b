// The browser's part of viewer.rb. Once Chromium is up it prints "ready". For each address on stdin it opens the
// page and prints when its summary, and then its timeline, had been drawn. For each other line, it prints when
// names that begin with that were first drawn. Times are seconds since 1970.
import readline from "node:readline";
import { launchChromium } from "../consumers/browser.js";

function noteNames() {
  const parse = Response.prototype.json;
  window.drawnAt = {};
  Response.prototype.json = async function () {
    const answer = await parse.call(this);
    const names = (answer.parts ?? []).flatMap(({ functions }) => functions.name);
    // The page draws in the next frame, so it has by the one after.
    requestAnimationFrame(() =>
      requestAnimationFrame(() => names.forEach((name) => (window.drawnAt[name] ??= Date.now() / 1000))),
    );
    return answer;
  };
}

async function drawn() {
  const isBusy = () =>
    document.body.dataset.state !== "ready" ||
    (document.querySelector("#live").dataset.state !== "following" &&
      [...document.querySelectorAll("[aria-busy=true]")].some((element) => element.checkVisibility()));
  for (let calm = 0; calm < 3; calm = isBusy() ? 0 : calm + 1) await new Promise(requestAnimationFrame);
  return Date.now() / 1000;
}

const browser = await launchChromium("127.0.0.1");
const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
await page.addInitScript(noteNames);
console.log("ready");
for await (const line of readline.createInterface({ input: process.stdin })) {
  if (line.startsWith("http://127.0.0.1:")) {
    await page.goto(line);
    const first = await page.evaluate(drawn);
    await page.locator("#tabs").getByText("Timeline").click();
    console.log(JSON.stringify([first, await page.evaluate(drawn)]));
  } else {
    const times = Object.entries(await page.evaluate(() => window.drawnAt));
    console.log(JSON.stringify(Object.fromEntries(times.filter(([name]) => name.startsWith(line)))));
    await page.goto("about:blank");
  }
}
await browser.close();
