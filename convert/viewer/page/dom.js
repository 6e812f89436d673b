// Making and finding elements. Text only ever enters the page as text nodes, through these.

/** @typedef {Node | string} Content */

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {Content[]} [children]
 */
function make(tag, className = "", children = []) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) element.append(child);
  return element;
}

/**
 * @param {string} className
 * @param {Content[]} children
 * @param {(event: MouseEvent) => void} action
 */
function makeButton(className, children, action) {
  const button = make("button", className, children);
  button.type = "button";
  button.addEventListener("click", action);
  return button;
}

/**
 * Gives a rounded figure its exact value.
 * @template {HTMLElement} Holder
 * @param {Holder} element
 * @param {string} field
 * @param {number} value
 */
function withValue(element, field, value) {
  element.dataset.field = field;
  element.dataset.value = String(value);
  return element;
}

/** @param {string} colour One of page.css's, without its dashes. */
function makeSwatch(colour) {
  const swatch = make("span", "swatch");
  swatch.style.setProperty("--colour", `hsl(var(--${colour}))`);
  return swatch;
}

/** @param {[string, string][]} entries Colours and what they mean. */
function makeLegend(entries) {
  return entries.map(([colour, meaning]) => make("span", "", [makeSwatch(colour), meaning]));
}

/**
 * A pair of buttons, of which one is down.
 * @param {[string, string][]} choices The labels and hints for false and for true.
 * @param {(second: boolean) => void} choose
 */
function makeSwitch(choices, choose) {
  const buttons = choices.map(([label, hint], index) => {
    const button = makeButton("", [label], () => choose(index === 1));
    button.title = hint;
    return button;
  });
  /** @param {boolean} second */
  const show = (second) =>
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", String(second === (index === 1))));
  return { element: make("span", "switch", buttons), show };
}

/**
 * Follows one drag of the main button. It is a click unless the pointer moves a few pixels.
 * @param {PointerEvent} down
 * @param {(event: PointerEvent) => void} move
 * @param {(dragged: boolean) => void} [finish]
 */
function followDrag(down, move, finish) {
  if (down.button !== 0) return;
  const target = /** @type {HTMLElement} */ (down.currentTarget);
  const listening = new AbortController();
  const options = { signal: listening.signal };
  let dragged = false;
  /** @param {PointerEvent} event */
  const moved = (event) => {
    dragged ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3;
    if (dragged) move(event);
  };
  /** @param {PointerEvent} event */
  const ended = (event) => {
    listening.abort();
    finish?.(dragged || event.type === "pointercancel");
  };
  target.setPointerCapture(down.pointerId);
  target.addEventListener("pointermove", moved, options);
  target.addEventListener("pointerup", ended, options);
  target.addEventListener("pointercancel", ended, options);
}

/**
 * Returns a function that has `action` run before the next frame, once however often it is called.
 * @param {() => void} action
 */
function oncePerFrame(action) {
  let pending = false;
  return () => {
    if (pending) return;
    pending = true;
    requestAnimationFrame(() => {
      pending = false;
      action();
    });
  };
}

/**
 * @param {Content[]} lines
 * @param {number} x Where the pointer is, in the window.
 * @param {number} y
 */
function showTooltip(lines, x, y) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => make("div", "", [line])));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  tooltip.style.left = `${clamp(x + 14, 4, innerWidth - width - 8)}px`;
  tooltip.style.top = `${y + height + 24 > innerHeight ? Math.max(4, y - height - 12) : y + 18}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}
