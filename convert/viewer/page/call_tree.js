// A profile's stacks in preorder, so that a subtree is a range of nodes and nothing has to recurse.

/** A stack is deep if it has more library frames than this. */
const COMFORTABLE_DEPTH = 30;

/**
 * A run of these is folded into its first frame.
 * @param {string} category
 */
function isLibrary(category) {
  return category === "gem" || category === "stdlib" || category === "c";
}

/**
 * A gem's command starts from a stub outside the gem, which has only code of this kind.
 * @param {string} name
 */
function isTopLevel(name) {
  return name === "<main>" || name === "<top (required)>";
}

class CallTree {
  /**
   * @param {Profile} profile
   * @param {ProfileType} type
   * @param {number[]} [values] By node, in place of the profile's own.
   */
  constructor(profile, type, values = profile.self) {
    const count = Math.max(1, profile.parent.length);
    this.profile = profile;
    this.type = type;
    this.functions = profile.functions;
    this.count = count;
    this.parent = new Int32Array(count).fill(-1);
    this.function = new Int32Array(count).fill(-1);
    /** Of each node, the first that is not below it. */
    this.after = new Int32Array(count).fill(count);
    this.self = new Float64Array(count);
    this.depth = 0;
    this.arrange(values);
    this.total = this.self.slice();
    for (let node = count - 1; node > 0; node--) this.total[this.parent[node]] += this.total[node];

    this.functionSelf = new Float64Array(this.functions.name.length);
    for (let node = 1; node < count; node++) this.functionSelf[this.function[node]] += this.self[node];
    this.functionTotal = this.sumOnce((node) => this.function[node]);
  }

  /** @param {number[]} values */
  arrange(values) {
    const { profile, count } = this;
    const sizes = new Int32Array(count).fill(1);
    for (let node = count - 1; node > 0; node--) sizes[profile.parent[node]] += sizes[node];
    const places = new Int32Array(count);
    const free = new Int32Array(count).fill(1);
    const depths = new Int32Array(count);
    this.self[0] = values[0] ?? 0;
    for (let node = 1; node < count; node++) {
      const parent = profile.parent[node];
      const place = (places[node] = free[parent]);
      free[parent] += sizes[node];
      free[node] = place + 1;
      depths[node] = depths[parent] + 1;
      this.depth = Math.max(this.depth, depths[node]);
      this.parent[place] = places[parent];
      this.function[place] = profile.function[node];
      this.after[place] = place + sizes[node];
      this.self[place] = values[node];
    }
  }

  /**
   * Adds up the nodes' totals by function, counting each stack once however often a function recurs in it.
   * @param {(node: number) => number} credit The function that gets a node's total, or -1.
   */
  sumOnce(credit) {
    const sums = new Float64Array(this.functions.name.length);
    const countedUntil = new Int32Array(sums.length);
    for (let node = 1; node < this.count; node++) {
      const index = credit(node);
      if (index < 0 || node < countedUntil[index]) continue;
      sums[index] += this.total[node];
      countedUntil[index] = this.after[node];
    }
    return sums;
  }

  /** @param {number} index */
  callersOf(index) {
    return this.sumOnce((node) => (this.function[node] === index ? this.function[this.parent[node]] : -1));
  }

  /** @param {number} index */
  calleesOf(index) {
    return this.sumOnce((node) => (this.function[this.parent[node]] === index ? this.function[node] : -1));
  }

  /** By function of the app: the stacks in which it is the app's innermost. */
  ownCosts() {
    const sums = new Float64Array(this.functions.name.length);
    const owners = new Int32Array(this.count).fill(-1);
    for (let node = 1; node < this.count; node++) {
      const index = this.function[node];
      owners[node] = this.functions.category[index] === "app" ? index : owners[this.parent[node]];
      if (owners[node] >= 0) sums[owners[node]] += this.self[node];
    }
    return sums;
  }

  /**
   * The value of the stacks that have one of these functions.
   * @param {boolean[]} chosen
   */
  valueWith(chosen) {
    return this.sumOnce((node) => (chosen[this.function[node]] ? 0 : -1))[0] ?? 0;
  }

  /** Not if the deep stacks seldom reach the app, since then the libraries are what there is to see. */
  isWorthFolding() {
    const depths = new Int32Array(this.count);
    const hasApp = new Uint8Array(this.count);
    let deep = 0;
    let deepWithApp = 0;
    for (let node = 1; node < this.count; node++) {
      const category = this.functions.category[this.function[node]];
      depths[node] = depths[this.parent[node]] + Number(isLibrary(category));
      const isApp = category === "app" && !isTopLevel(this.functions.name[this.function[node]]);
      hasApp[node] = hasApp[this.parent[node]] | Number(isApp);
      if (depths[node] <= COMFORTABLE_DEPTH) continue;
      deep += this.self[node];
      deepWithApp += hasApp[node] * this.self[node];
    }
    return deep > this.total[0] / 50 && deepWithApp > deep / 10;
  }

  /** @param {string} key */
  find(key) {
    const name = key.slice(0, key.indexOf("\n"));
    return this.functions.name.findIndex(
      (other, index) => other === name && functionKey(this.functions, index) === key,
    );
  }
}

/**
 * The indexes of the values that aren't 0, largest first.
 * @param {Float64Array} values
 */
function rankValues(values) {
  return Array.from(values.keys())
    .filter((index) => values[index] > 0)
    .sort((a, b) => values[b] - values[a]);
}
