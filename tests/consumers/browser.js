// Debian's Chromium, headless, for files on this machine only.
import fs from "node:fs";
import path from "node:path";
import { chromium } from "playwright-core";

function findChromium() {
  const onPath = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  return process.env.CHROMIUM ?? onPath.find((file) => fs.existsSync(file));
}

// It can look up no name, and reach no address but those given.
export function launchChromium(...addresses) {
  const rules = ["MAP * ~NOTFOUND", ...addresses.map((address) => `EXCLUDE ${address}`)];
  return chromium.launch({
    executablePath: findChromium(),
    args: ["--enable-unsafe-swiftshader", "--disable-quic", `--host-resolver-rules=${rules.join(", ")}`],
  });
}

// Calls `action(page, file)` with a new page for each of the program's arguments, and prints a JSON array of
// what it returned, each with the page's uncaught errors. With SCREENSHOTS set, it saves FILE.png too.
export async function reportOnEachFile(action) {
  const browser = await launchChromium();
  try {
    const reports = [];
    for (const file of process.argv.slice(2)) {
      const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
      const errors = [];
      page.setDefaultTimeout(60_000);
      page.on("pageerror", (error) => errors.push(error.message));
      reports.push({ ...(await action(page, path.resolve(file))), errors });
      if (process.env.SCREENSHOTS) await page.screenshot({ path: `${file}.png` });
      await page.close();
    }
    console.log(JSON.stringify(reports));
  } finally {
    await browser.close();
  }
}
