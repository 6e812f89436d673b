// Adds up an embedded profile for a range of time and some threads. analyze/parts.h says what a part is.

/**
 * @typedef {object} EmbeddedProfileEntry
 * @property {number} functions Pieces of the pack.
 * @property {number} nodes
 * @property {number} parts
 * @property {number} step Of the grid, on each run's own clock; 0 if the parts are exact.
 * @property {"spread" | "begin" | "overlap"} counting Which ranges get the count of a part that lasts.
 * @property {boolean} isCount The parts' counts are this profile's values.
 * @property {string} note
 */

/** Collects the functions that an answer names, and numbers them anew. */
class EmbeddedFunctions {
  constructor() {
    /** @type {Functions} */
    this.functions = { name: [], file: [], line: [], category: [] };
    /** @type {number[]} */
    this.places = [];
  }

  /**
   * @param {Functions} all Always the same.
   * @param {number} index
   */
  pick(all, index) {
    if (this.places[index] === undefined) {
      this.places[index] = this.functions.name.push(all.name[index]) - 1;
      this.functions.file.push(all.file[index]);
      this.functions.line.push(all.line[index]);
      this.functions.category.push(all.category[index]);
    }
    return this.places[index];
  }
}

class EmbeddedProfile {
  /**
   * @param {EmbeddedPack} pack
   * @param {EmbeddedIndex} index
   * @param {EmbeddedProfileEntry} entry
   */
  constructor(pack, index, entry) {
    this.index = index;
    this.entry = entry;
    /** @type {Functions} */
    this.functions = pack.json(entry.functions);
    // The root has no row.
    const nodes = pack.table(entry.nodes, 2);
    this.parentDistances = nodes[0];
    this.nodeFunctions = nodes[1];
    const parts = pack.table(entry.parts, 6);
    this.thread = parts[0];
    this.node = parts[1];
    this.begin = parts[2];
    this.length = parts[3];
    this.value = parts[4];
    this.count = parts[5];

    const threads = new Map(index.threads.map((thread, place) => [thread.id, place]));
    for (let part = 0, node = 0, time = 0; part < this.node.length; part++) {
      const thread = (this.thread[part] = threads.get(this.thread[part]) ?? 0);
      const run = index.runs[index.threads[thread].run];
      this.node[part] = node += embeddedDifference(this.node[part]);
      time += embeddedDifference(this.begin[part]);
      // A run may begin in the middle of a cell.
      this.begin[part] = entry.step ? Math.max(time * entry.step + run.shift, run.begin) : time + run.shift;
      time += this.length[part];
    }
  }

  /**
   * Moves each end that is inside a run outwards, to the grid or to the end of that run.
   * @param {[number, number]} range
   * @returns {[number, number]}
   */
  widen([begin, end]) {
    const { step } = this.entry;
    const { runs } = this.index;
    if (!step) return [begin, end];
    const first = runs.find((run) => run.begin < begin && begin < run.end);
    const last = runs.find((run) => run.begin < end && end <= run.end);
    if (first) begin = Math.max(Math.floor((begin - first.shift) / step) * step + first.shift, first.begin);
    if (last) {
      // A range leaves out its own end, but the last cell has what happened at the capture's last instant.
      const limit = last.end + (last === runs[runs.length - 1] && !last.isCut ? 1 : 0);
      end = Math.min(Math.ceil((end - last.shift) / step) * step + last.shift, limit);
    }
    return [begin, end];
  }

  /**
   * A part's count within a range that it reaches into. For samples this is rt_samples_before.
   * @param {number} part
   * @param {number} from Both are from the part's beginning.
   * @param {number} to
   */
  countIn(part, from, to) {
    const count = this.count[part];
    const length = this.length[part];
    if (!length || this.entry.counting === "overlap") return count;
    if (this.entry.counting === "begin") return from ? 0 : count;
    return (to < length ? Math.floor((to / length) * count) : count) - Math.floor((from / length) * count);
  }

  /**
   * @param {[number, number] | null} wanted
   * @param {number[] | null} threads
   * @returns {Profile}
   */
  query(wanted, threads) {
    const range = wanted && this.widen([Math.floor(wanted[0]), Math.ceil(wanted[1])]);
    const [since, until] = range ?? [-Infinity, Infinity];
    const chosen = new Uint8Array(this.index.threads.length).fill(threads ? 0 : 1);
    for (const thread of threads ?? []) chosen[thread] = 1;

    const selves = new Float64Array(this.nodeFunctions.length + 1);
    const used = new Uint8Array(selves.length);
    let total = 0;
    let count = 0;
    for (let part = 0; since < until && part < this.node.length; part++) {
      const begin = this.begin[part];
      const length = this.length[part];
      if (begin >= until || (begin < since && begin + length <= since)) continue;
      if (!chosen[this.thread[part]]) continue;
      const from = Math.max(since - begin, 0);
      const to = Math.min(until - begin, length);
      const counted = this.countIn(part, from, to);
      const value = this.entry.isCount ? counted : this.value[part] * (length ? to - from : 1);
      if (!value && !counted) continue;
      used[this.node[part]] = 1;
      selves[this.node[part]] += value;
      total += value;
      count += counted;
    }
    // The grid knows where spans began, but not how many were open at the start of a range.
    if (range && this.entry.step && this.entry.counting === "overlap") count = 0;
    return { range, total, count, note: this.entry.note, ...this.tree(selves, used) };
  }

  /**
   * @param {Float64Array} selves By node.
   * @param {Uint8Array} used The nodes to keep, which their callers join.
   */
  tree(selves, used) {
    for (let node = used.length - 1; node; node--) used[node - this.parentDistances[node - 1]] |= used[node];
    const picker = new EmbeddedFunctions();
    const places = new Int32Array(used.length);
    const tree = { functions: picker.functions, parent: [-1], function: [-1], self: [selves[0]] };
    for (let node = 1; node < used.length; node++) {
      if (!used[node]) continue;
      places[node] = tree.self.push(selves[node]) - 1;
      tree.parent.push(places[node - this.parentDistances[node - 1]]);
      tree.function.push(picker.pick(this.functions, this.nodeFunctions[node - 1]));
    }
    return tree;
  }
}
