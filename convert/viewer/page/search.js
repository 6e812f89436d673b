// What is typed in the search box: parts of names with | between them, part of a path, or a /regexp/.

/** In milliseconds, for one regexp over all the names. */
const LONGEST_SEARCH = 1000;

/** @param {string} text */
function escapeRegExp(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

class Search {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    /** Why nothing is searched for, in a word or two. */
    this.problem = "";
    /** @type {RegExp | null} */
    this.pattern = null;
    /** @type {WeakMap<Functions, boolean[]>} */
    this.known = new WeakMap();
    const expression = /^\/(.+)\/$/.exec(text)?.[1];
    this.isRegExp = Boolean(expression);
    this.inPaths = !expression && /\/|\.(rb|erb|c)\b/.test(text);
    const words = text
      .split("|")
      .map((word) => escapeRegExp(word.trim()))
      .filter(Boolean);
    try {
      // A repeated group can take years over one name, and a page can't interrupt a match.
      if (expression && /\)[*+{]/.test(expression.replace(/\\.|\[(\\.|[^\\\]])*\]/g, "x")))
        this.problem = "no (\u2026)+ or *";
      else if (expression) this.pattern = new RegExp(expression);
      else if (words.length) this.pattern = new RegExp(words.join("|"), "i");
    } catch {
      this.problem = "bad regexp";
    }
  }

  /**
   * By function, whether it matches. Null if nothing is searched for.
   * @param {Functions} functions
   */
  matches(functions) {
    const { pattern } = this;
    if (!pattern) return null;
    const known = this.known.get(functions);
    if (known) return known;
    const { name, file } = functions;
    const found = name.map(() => false);
    const deadline = performance.now() + LONGEST_SEARCH;
    // The shortest first, so that a slow regexp is given up before the names on which it would hang.
    for (const index of [...name.keys()].sort((a, b) => name[a].length - name[b].length)) {
      if (this.isRegExp && performance.now() > deadline) {
        this.problem = "too slow";
        return (this.pattern = null);
      }
      found[index] = pattern.test(name[index]) || (this.inPaths && pattern.test(file[index]));
    }
    this.known.set(functions, found);
    return found;
  }
}
