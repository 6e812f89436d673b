// What is typed in the search box: parts of names with | between them, part of a path, or a /regexp/.

class Search {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.valid = true;
    /** @type {RegExp | null} */
    this.pattern = null;
    /** @type {WeakMap<Functions, boolean[]>} */
    this.known = new WeakMap();
    const expression = /^\/(.+)\/$/.exec(text)?.[1];
    this.inPaths = !expression && /\/|\.(rb|erb|c)\b/.test(text);
    const words = text
      .split("|")
      .map((word) => word.trim().replace(/[\\^$.*+?()[\]{}]/g, "\\$&"))
      .filter(Boolean);
    try {
      if (expression) this.pattern = new RegExp(expression);
      else if (words.length) this.pattern = new RegExp(words.join("|"), "i");
    } catch {
      this.valid = false;
    }
  }

  /**
   * By function, whether it matches. Null if nothing is searched for.
   * @param {Functions} functions
   */
  matches(functions) {
    const { pattern } = this;
    if (!pattern) return null;
    let found = this.known.get(functions);
    if (!found) {
      found = functions.name.map(
        (name, index) => pattern.test(name) || (this.inPaths && pattern.test(functions.file[index])),
      );
      this.known.set(functions, found);
    }
    return found;
  }
}
