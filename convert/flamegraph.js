// Zoom, search and hover details for the flame graph. It is embedded in the SVG, and works from the boxes
// already drawn there: each is a <g> with a <title> whose first line is its name, and parents come first.
"use strict";

(function () {
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const FOOTER_HEIGHT = 24;
  const CONTROLS_WIDTH = 330;
  const HINT = "Click a box to zoom in, / to search, Esc to reset";

  /**
   * @typedef {object} Box
   * @property {SVGGElement} group
   * @property {SVGRectElement} rect
   * @property {SVGElement | null} label
   * @property {string} name
   * @property {string} details
   * @property {number} start
   * @property {number} value
   * @property {number} top
   */

  const svg = /** @type {SVGSVGElement} */ (document.querySelector("svg"));
  const graph = /** @type {SVGGElement} */ (svg.querySelector("#boxes"));
  const margin = Number(graph.dataset.margin);
  const padding = Number(graph.dataset.padding);
  const letterWidth = Number(graph.dataset.letter);
  const height = Number(svg.getAttribute("height"));
  const boxes = Array.from(graph.querySelectorAll("g"), readBox);
  const boxOfGroup = new Map(boxes.map((box) => [box.group, box]));
  const root = boxes[0];
  if (!root) return;

  let width = Number(svg.getAttribute("width"));
  let zoomed = root;

  const controls = add(svg, SVG, "foreignObject", { y: 10, width: CONTROLS_WIDTH, height: 34 });
  const row = add(controls, HTML, "div", { id: "controls" });
  const reset = add(row, HTML, "button", { id: "reset" });
  const search = /** @type {HTMLInputElement} */ (
    add(row, HTML, "input", { id: "search", placeholder: "Search (regular expression)" })
  );
  const matched = add(svg, SVG, "text", { id: "matched", y: 73 });
  const footer = add(svg, SVG, "g", { id: "footer" });
  add(footer, SVG, "rect", { width: "100%", height: FOOTER_HEIGHT });
  const details = add(footer, SVG, "text", { id: "details", x: margin, y: 16 });

  /**
   * @param {SVGGElement} group
   * @returns {Box}
   */
  function readBox(group) {
    const rect = /** @type {SVGRectElement} */ (group.querySelector("rect"));
    const lines = (group.querySelector("title")?.textContent ?? "").split("\n");
    return {
      group,
      rect,
      label: group.querySelector("text"),
      name: lines[0],
      details: lines.join("  \u00b7  "),
      start: Number(group.dataset.start),
      value: Number(group.dataset.value),
      top: Number(rect.getAttribute("y")),
    };
  }

  /**
   * @param {Element} parent
   * @param {string} namespace
   * @param {string} tag
   * @param {Record<string, string | number>} attributes
   */
  function add(parent, namespace, tag, attributes) {
    const element = /** @type {HTMLElement | SVGElement} */ (document.createElementNS(namespace, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    return parent.appendChild(element);
  }

  /**
   * As much of the text as fits in `room` letters. From U+3000 on, letters are mostly twice as wide.
   * @param {string} text
   * @param {number} room
   */
  function fit(text, room) {
    let used = 0;
    let passed = "";
    let fitting = "";
    for (const letter of text) {
      if (used < room) fitting = passed;
      used += letter >= "\u3000" ? 2 : 1;
      if (used > room) return `${fitting}\u2026`;
      passed += letter;
    }
    return text;
  }

  /**
   * @param {Box} box
   * @param {number} left
   * @param {number} size
   */
  function place(box, left, size) {
    box.rect.setAttribute("x", left.toFixed(2));
    box.rect.setAttribute("width", (size > 2 ? size - 1 : size / 2).toFixed(2));
    const room = Math.floor((size - 2 * padding) / letterWidth);
    if (room < 3) {
      box.label?.remove();
      box.label = null;
      return;
    }
    box.label ??= /** @type {SVGElement} */ (add(box.group, SVG, "text", { y: box.top + 12 }));
    box.label.setAttribute("x", (left + padding).toFixed(2));
    box.label.textContent = fit(box.name, room);
  }

  /** @param {Box} target */
  function zoom(target) {
    const graphWidth = width - 2 * margin;
    const scale = graphWidth / target.value;
    zoomed = target;
    reset.style.visibility = target === root ? "hidden" : "visible";
    for (const box of boxes) {
      // Boxes are nested or apart, so those that overlap the target are its callers and callees.
      const overlaps = box.start < target.start + target.value && target.start < box.start + box.value;
      const isCaller = overlaps && box.top < target.top;
      box.group.classList.toggle("hidden", !overlaps);
      box.group.classList.toggle("caller", isCaller);
      if (isCaller) place(box, margin, graphWidth);
      else if (overlaps) place(box, margin + (box.start - target.start) * scale, box.value * scale);
    }
  }

  /**
   * Case matters only if the text has a capital. What isn't a regular expression is looked for as it is.
   * @param {string} text
   * @returns {(name: string) => boolean}
   */
  function matcherFor(text) {
    try {
      const pattern = new RegExp(text, text === text.toLowerCase() ? "i" : "");
      return (name) => name.includes(text) || pattern.test(name);
    } catch {
      return (name) => name.includes(text);
    }
  }

  function highlight() {
    const matches = matcherFor(search.value);
    let sum = 0;
    let countedUpTo = 0;
    // In a comparison, what vanished is drawn but is no part of the total.
    const isVanished = (/** @type {Box} */ box) => box.group.classList.contains("vanished");
    const total = root.value - (boxes.find(isVanished)?.value ?? 0);
    for (const box of boxes) {
      const isMatch = search.value !== "" && box !== root && matches(box.name);
      box.group.classList.toggle("match", isMatch);
      if (isMatch && !isVanished(box) && box.start >= countedUpTo) {
        sum += box.value;
        countedUpTo = box.start + box.value;
      }
    }
    matched.textContent = search.value ? `Matched: ${((100 * sum) / (total || 1)).toFixed(1)}%` : "";
  }

  /** Keeps the details in sight when the graph is taller than the window. */
  function placeFooter() {
    const bottom = Math.min(height, window.scrollY + window.innerHeight);
    footer.setAttribute("transform", `translate(0 ${bottom - FOOTER_HEIGHT})`);
  }

  function fillWindow() {
    svg.removeAttribute("viewBox");
    svg.setAttribute("width", "100%");
    width = Math.max(svg.getBoundingClientRect().width, 2 * CONTROLS_WIDTH);
    controls.setAttribute("x", String(width - margin - CONTROLS_WIDTH));
    matched.setAttribute("x", String(width - margin));
    placeFooter();
    zoom(zoomed);
  }

  /** @param {Event} event */
  function boxAt(event) {
    const group = event.target instanceof Element ? event.target.closest("g") : null;
    return group ? boxOfGroup.get(group) : undefined;
  }

  reset.textContent = "Reset zoom";
  details.textContent = HINT;
  reset.addEventListener("click", () => zoom(root));
  search.addEventListener("input", highlight);
  graph.addEventListener("click", (event) => zoom(boxAt(event) ?? zoomed));
  svg.addEventListener("mouseover", (event) => {
    details.textContent = boxAt(event)?.details ?? HINT;
  });
  window.addEventListener("keydown", (event) => {
    const isFindKey = event.key === "f" && (event.ctrlKey || event.metaKey);
    if (event.key === "Escape") {
      search.value = "";
      search.blur();
      highlight();
      zoom(root);
    } else if (isFindKey || (event.key === "/" && event.target !== search)) {
      event.preventDefault();
      search.focus();
      search.select();
    }
  });
  window.addEventListener("scroll", placeFooter);
  window.addEventListener("resize", fillWindow);
  fillWindow();
})();
