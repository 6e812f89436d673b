// Uses flame graphs in Chromium as a person would, and prints what was on the screen after each step.
// STEPS is a JSON array of ["click", NAME], ["hover", NAME], ["type", TEXT], ["press", KEY] and ["reset"].
import { pathToFileURL } from "node:url";
import { reportOnEachFile } from "./browser.js";

function readScreen() {
  const boxes = [...document.querySelectorAll("#boxes g")].map((group) => {
    const { x, y, width, height } = group.querySelector("rect").getBoundingClientRect();
    return {
      name: group.querySelector("title").textContent.split("\n")[0],
      label: group.querySelector("text")?.textContent,
      fill: getComputedStyle(group.querySelector("rect")).fill,
      x,
      y,
      width,
      height,
    };
  });
  return {
    boxes: boxes.filter((box) => box.height > 0),
    details: document.querySelector("#details")?.textContent,
    matched: document.querySelector("#matched")?.textContent,
    injected: "injected" in window,
  };
}

await reportOnEachFile(async (page, file) => {
  await page.goto(pathToFileURL(file).href);
  const screens = [await page.evaluate(readScreen)];
  for (const [action, subject] of JSON.parse(process.env.STEPS ?? "[]")) {
    const box = screens.at(-1).boxes.find(({ name }) => name === subject);
    const middle = box && [box.x + box.width / 2, box.y + box.height / 2];
    if (action === "click") await page.mouse.click(...middle);
    else if (action === "hover") await page.mouse.move(...middle);
    else if (action === "type") await page.keyboard.type(subject);
    else if (action === "press") await page.keyboard.press(subject);
    else {
      const button = await page.$eval("#reset", (element) => element.getBoundingClientRect().toJSON());
      await page.mouse.click(button.x + button.width / 2, button.y + button.height / 2);
    }
    screens.push(await page.evaluate(readScreen));
  }
  return { screens };
});
