// The theme, and what each colour means. The colours themselves are in page.css.

const CATEGORY_NAMES = new Map([
  ["app", "your code"],
  ["gem", "gems"],
  ["stdlib", "stdlib"],
  ["c", "C methods"],
  ["unplaced", "file unknown"],
  ["native", "native"],
  ["kernel", "kernel"],
  ["syscall", "system calls"],
  ["probe", "probes"],
  ["gc", "GC"],
  ["waiting", "waiting"],
  ["other", "other"],
]);

/**
 * @typedef {object} ThreadState
 * @property {"cpu" | "gc" | "gvlWait" | "runnable" | "blocked"} field
 * @property {string} colour
 * @property {string} title
 * @property {string[]} names Those that its boxes have on the timeline.
 * @property {string} meaning
 */

/** @type {ThreadState[]} */
const THREAD_STATES = [
  {
    field: "cpu",
    colour: "cpu",
    title: "CPU",
    names: ["on CPU", "holds the GVL"],
    meaning: "Running code on a processor.",
  },
  {
    field: "gc",
    colour: "gc",
    title: "GC",
    names: ["in GC"],
    meaning: "Collecting garbage. Allocating less shortens it.",
  },
  {
    field: "gvlWait",
    colour: "gvl-wait",
    title: "GVL wait",
    names: ["waiting for the GVL"],
    meaning: "Ready to run Ruby, while another thread held the lock.",
  },
  {
    field: "runnable",
    colour: "runnable",
    title: "Runnable",
    names: ["runnable"],
    meaning: "Ready, but the machine had no processor to spare.",
  },
  {
    field: "blocked",
    colour: "blocked",
    title: "Blocked",
    names: ["blocked"],
    meaning: "Waiting for IO, a lock or a timer, or idle until there is work.",
  },
];

const STATES_BY_NAME = new Map(THREAD_STATES.flatMap((state) => state.names.map((name) => [name, state])));

/**
 * @param {Functions} functions
 * @param {number} index
 */
function categoryOf(functions, index) {
  return CATEGORY_NAMES.has(functions.category[index]) ? functions.category[index] : "other";
}

/**
 * From 0 to 3, to tell neighbours apart. A name always has the same.
 * @param {string} name
 */
function shadeOf(name) {
  let hash = 0;
  for (let at = Math.max(0, name.length - 24); at < name.length; at++)
    hash = (hash * 31 + name.charCodeAt(at)) | 0;
  return (hash ^ (hash >> 5)) & 3;
}

class Palette {
  /** @param {() => void} changed */
  constructor(changed) {
    this.changed = changed;
    /** @type {Map<string, string>} */
    this.known = new Map();
    const system = matchMedia("(prefers-color-scheme: dark)");
    system.addEventListener("change", () => this.choose(system.matches));
    this.dark = system.matches;
    this.choose(this.dark);
  }

  /** @param {boolean} dark */
  choose(dark) {
    this.dark = dark;
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    this.known.clear();
    this.changed();
  }

  /** @param {string} name Of a property in page.css. */
  get(name) {
    let value = this.known.get(name);
    if (value === undefined) {
      value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
      this.known.set(name, value);
    }
    return value;
  }

  /**
   * @param {string} name
   * @param {number} [shade]
   */
  fill(name, shade = 1) {
    const key = `${name} ${shade}`;
    let value = this.known.get(key);
    if (value === undefined) {
      const [hue, saturation, lightness] = this.get(name).split(" ").map(parseFloat);
      value = `hsl(${hue + 2 * (shade - 1)} ${saturation}% ${lightness + 2 * (shade - 1)}%)`;
      this.known.set(key, value);
    }
    return value;
  }

  /**
   * @param {Functions} functions
   * @param {number} index
   */
  functionFill(functions, index) {
    return this.fill(categoryOf(functions, index), shadeOf(functions.name[index]));
  }
}
