// Uses the viewer in Chromium as a person would. Each line of input is a step: a JSON array of an action's name
// and its arguments. Each line of output is what is on the screen once the page has settled after that step.
import readline from "node:readline";
import { launchChromium } from "./browser.js";

function readScreen() {
  const all = (selector, root = document) =>
    [...root.querySelectorAll(selector)].filter((at) => at.checkVisibility());
  const text = (selector) => all(selector)[0]?.textContent ?? null;
  const fields = (root) =>
    Object.fromEntries(
      all("[data-field]", root).map(({ dataset }) => [dataset.field, Number(dataset.value)]),
    );
  const figures = (selector) =>
    all(selector).map((root) => ({ ...fields(root), text: root.innerText }))[0] ?? null;
  const rows = (selector) =>
    all(`${selector} tr[data-name]`).map((row) => ({
      ...row.dataset,
      ...fields(row),
      text: row.textContent,
    }));
  const interval = (selector) =>
    all(selector).map(({ dataset }) => [Number(dataset.begin), Number(dataset.end)])[0];
  const each = (ids, read) => Object.fromEntries(ids.split(" ").map((id) => [id, read(`#${id}`)]));
  return {
    ...each("title problem live-state help facts caveats", text),
    ...each("time pauses scope search-box tooltip verdict", figures),
    ...each("hottest own threads table callers callees diff-table", rows),
    regressions: rows("#verdict"),
    outcome: all("#verdict")[0]?.dataset.value,
    more: all(".more").length > 0,
    choices: [...document.querySelectorAll("#thread option")].map((option) => option.label),
    view: text("#tabs [aria-current=true]"),
    chosen: text("#neighbours h2"),
    window: interval("#timeline"),
    range: interval("#range"),
    recorded: Number(document.querySelector("#live").dataset.value),
    gutter: all("#gutter .row").map((row) => row.dataset.kind ?? row.querySelector(".clipped").textContent),
    background: getComputedStyle(document.body).backgroundColor,
    injected: "injected" in window || document.querySelectorAll("img, script:not(#embedded-data)").length > 1,
  };
}

// Whether nothing was awaited during three frames on end.
async function hasSettled() {
  for (let frame = 0; frame < 3; frame++) {
    await new Promise(requestAnimationFrame);
    const following = document.querySelector("#live").dataset.state === "following";
    const waiting = [...document.querySelectorAll("[aria-busy=true]")].some((at) => at.checkVisibility());
    if (!/ready|failed/.test(document.body.dataset.state) || (waiting && !following)) return false;
  }
  return true;
}

const browser = await launchChromium("127.0.0.1");
const page = await browser.newPage();
const errors = [];
const requests = [];
page.setDefaultTimeout(120_000);
page.on("pageerror", (error) => errors.push(error.message));
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
page.on("request", (request) => requests.push(request.url()));

// A place is a share of one element's width, and a number of pixels below the top of another or the same.
async function moveTo([across, share, below, pixels], steps = 1) {
  const [x, y] = await page.evaluate(
    (selectors) =>
      selectors.map((selector) => document.querySelector(selector).getBoundingClientRect().toJSON()),
    [across, below],
  );
  await page.mouse.move(x.left + share * x.width, y.top + pixels, { steps });
}

async function holding(key, action) {
  if (key) await page.keyboard.down(key);
  await action();
  if (key) await page.keyboard.up(key);
}

const actions = {
  async open(address) {
    await page.goto("about:blank");
    await page.setViewportSize({ width: 1400, height: 900 });
    errors.length = requests.length = 0;
    await page.goto(address);
  },
  async reload(fragment) {
    await page.waitForFunction((wanted) => location.hash.includes(wanted), fragment);
    await page.reload();
  },
  look() {},
  click: (selector, key) => page.click(selector, { modifiers: key ? [key] : [] }),
  choose: (selector, value) => page.selectOption(selector, value),
  type: (text) => page.keyboard.type(text),
  async press(...keys) {
    for (const key of keys) await page.keyboard.press(key);
  },
  hover: moveTo,
  async tap(place, clickCount = 1) {
    await moveTo(place);
    for (let count = 1; count <= clickCount; count++) {
      await page.mouse.down({ clickCount: count });
      await page.mouse.up({ clickCount: count });
    }
  },
  drag: (from, to, key) =>
    holding(key, async () => {
      await moveTo(from);
      await page.mouse.down();
      await moveTo(to, 2);
      await page.mouse.up();
    }),
  // The page hears of a wheel some time after it turns.
  async wheel(place, pixels, key) {
    await moveTo(place);
    await page.evaluate(() => {
      window.turned = new Promise((resolve) => addEventListener("wheel", () => resolve(), { once: true }));
    });
    await holding(key, () => page.mouse.wheel(0, pixels));
    await page.evaluate(() => window.turned);
  },
  prefer: (colorScheme) => page.emulateMedia({ colorScheme }),
  resize: (width, height) => page.setViewportSize({ width, height }),
  screenshot: (path) => page.screenshot({ path }),
};

try {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [action, ...given] = JSON.parse(line);
    try {
      await actions[action](...given);
      for (const deadline = Date.now() + 120_000; !(await page.evaluate(hasSettled));)
        if (Date.now() > deadline) throw new Error("the page never settled");
      console.log(JSON.stringify({ ...(await page.evaluate(readScreen)), errors, requests }));
    } catch (error) {
      console.log(JSON.stringify({ failure: `${line}: ${error.message}`, errors }));
    }
  }
} finally {
  await browser.close();
}
