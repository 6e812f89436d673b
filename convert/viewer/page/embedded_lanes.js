// Finds the embedded boxes in a range of time, merging those that are too narrow to tell apart.

/**
 * @typedef {object} EmbeddedBox
 * @property {number} begin
 * @property {number} end
 * @property {number} depth
 * @property {number} function An index in the timeline's functions.
 * @property {number} count
 * @property {string} text
 */

/** The function "[merged]", which is the timeline's first. */
const EMBEDDED_MIXED = 0;

/**
 * The first index from `low` whose value is at least `wanted`, or `high`.
 * @param {Float64Array} sorted
 * @param {number} low
 * @param {number} high
 * @param {number} wanted
 */
function embeddedSearch(sorted, low, high, wanted) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A lane's boxes by depth, and at each depth in the order of time, where they don't overlap. */
class EmbeddedLane {
  /**
   * @param {Float64Array[]} table As convert/viewer/embed_lanes.c writes it.
   * @param {number} shift From its run's clock to the timeline.
   * @param {{places: number[], texts: string[]}} names
   */
  constructor([depths, begins, lengths, functions, counts, texts], shift, names) {
    const size = depths.length;
    /** Where each depth's boxes start, and where the last one's end. */
    this.starts = [0];
    for (let box = 0, depth = -1; box < size; box++) {
      depths[box] = depth += 1 - embeddedDifference(depths[box]);
      while (this.starts.length < depth + 2) this.starts.push(0);
      this.starts[depth + 1]++;
    }
    for (let depth = 1; depth < this.starts.length; depth++) this.starts[depth] += this.starts[depth - 1];

    this.texts = names.texts;
    /** @type {Float64Array | null} A counter's texts, once they are parsed. */
    this.numbers = null;
    this.begin = new Float64Array(size);
    this.end = new Float64Array(size);
    this.function = new Int32Array(size);
    this.text = new Int32Array(size);
    /** Running sums, by which any stretch of boxes is merged without a look at each. */
    this.countsBefore = new Float64Array(size + 1);
    this.timeBefore = new Float64Array(size + 1);
    this.changes = new Int32Array(size);
    const next = this.starts.slice();
    const ends = new Float64Array(this.starts.length);
    for (let box = 0, begin = 0; box < size; box++) {
      const depth = depths[box];
      const at = next[depth]++;
      begin = (!box || depth > depths[box - 1] ? begin : ends[depth + 1]) + embeddedDifference(begins[box]);
      ends[depth + 1] = lengths[box] ? begin + lengths[box] - 1 : ends[depth];
      this.begin[at] = begin + shift;
      this.end[at] = ends[depth + 1] + shift;
      this.function[at] = names.places[functions[box]];
      this.text[at] = texts[box];
      this.countsBefore[at + 1] = counts[box];
    }
    for (let at = 0; at < size; at++) {
      this.countsBefore[at + 1] += this.countsBefore[at];
      this.timeBefore[at + 1] = this.timeBefore[at] + this.end[at] - this.begin[at];
      if (at) this.changes[at] = this.changes[at - 1] + Number(this.function[at] !== this.function[at - 1]);
    }
  }

  /**
   * One box for all from `first` to `last`.
   * @param {number} depth
   * @param {number} first
   * @param {number} last
   * @returns {EmbeddedBox}
   */
  box(depth, first, last) {
    return {
      begin: this.begin[first],
      end: this.end[last],
      depth,
      function: this.changes[first] === this.changes[last] ? this.function[first] : EMBEDDED_MIXED,
      count: this.countsBefore[last + 1] - this.countsBefore[first],
      text: first === last ? this.texts[this.text[first]] : "",
    };
  }

  /**
   * Boxes that fit into one pixel together become one. Such boxes join up where they look alike and fill
   * most of their pixels, which keeps an answer small. Sparse ones stay apart, or many short pauses would look
   * like a long one.
   * @param {number} begin
   * @param {number} end
   * @param {number} pixel Its length in time.
   */
  boxes(begin, end, pixel) {
    /** @type {EmbeddedBox[]} */
    const boxes = [];
    for (let depth = 0; depth + 1 < this.starts.length; depth++) {
      let at = embeddedSearch(this.end, this.starts[depth], this.starts[depth + 1], begin);
      const stop = embeddedSearch(this.begin, at, this.starts[depth + 1], Math.floor(end) + 1);
      /** @type {EmbeddedBox | null} */
      let open = null;
      while (at < stop) {
        const limit = this.begin[at] + pixel;
        const isAlone = at + 1 === stop || this.end[at + 1] >= limit;
        const last = isAlone ? at : embeddedSearch(this.end, at, stop, limit) - 1;
        const box = this.box(depth, at, last);
        const filled = this.timeBefore[last + 1] - this.timeBefore[at];
        if (open?.function === box.function && box.end < limit && filled > (box.end - open.end) / 2) {
          open.end = box.end;
          open.count += box.count;
        } else {
          boxes.push(box);
          open = last > at ? box : null;
        }
        at = last + 1;
      }
    }
    return boxes.sort((left, right) => left.begin - right.begin);
  }

  /**
   * The states that fit into one pixel become a box for each state, laid end to end, so that their shares can
   * still be seen. One that has been moved is no longer just what it seems, and its count is 0.
   * @param {number} begin
   * @param {number} end
   * @param {number} pixel
   */
  states(begin, end, pixel) {
    const size = this.begin.length;
    const stop = embeddedSearch(this.begin, 0, size, Math.floor(end) + 1);
    /** @type {EmbeddedBox[]} */
    const boxes = [];
    for (let at = embeddedSearch(this.end, 0, size, begin); at < stop; ) {
      const next = Math.max(embeddedSearch(this.end, at, stop, this.begin[at] + pixel), at + 1);
      /** @type {EmbeddedBox[]} */
      const sums = [];
      for (let other = at; other < next; other++) {
        const box = this.box(0, other, other);
        const sum = sums.find((earlier) => earlier.function === box.function);
        if (!sum) {
          sums.push(box);
        } else {
          sum.end += box.end - box.begin;
          sum.count = sum.count && box.count && sum.count + box.count;
        }
      }
      let time = this.begin[at];
      for (const sum of sums) {
        const count = sum.count === 1 && sum.begin !== time ? 0 : sum.count;
        boxes.push({ ...sum, begin: time, end: (time += sum.end - sum.begin), count });
      }
      at = next;
    }
    return boxes;
  }

  /**
   * @param {Lane["kind"]} kind
   * @param {number} begin
   * @param {number} end
   * @param {number} pixel
   */
  find(kind, begin, end, pixel) {
    if (kind === "counter") return this.values(begin, end, pixel);
    if (kind === "states" || kind === "gvl") return this.states(begin, end, pixel);
    return this.boxes(begin, end, pixel);
  }

  /**
   * A counter's values, from the last one before the range. Of those in one pixel, the lowest,
   * the highest and the last stay, and each counts those that were left out before it.
   * @param {number} begin
   * @param {number} end
   * @param {number} pixel
   */
  values(begin, end, pixel) {
    const size = this.begin.length;
    const values = (this.numbers ??= Float64Array.from(this.text, (text) => Number(this.texts[text])));
    const stop = embeddedSearch(this.begin, 0, size, Math.floor(end) + 1);
    const first = embeddedSearch(this.begin, 0, size, begin);
    const boxes = first ? [this.box(0, first - 1, first - 1)] : [];
    for (let at = first; at < stop; ) {
      const last = embeddedSearch(this.begin, at + 1, stop, this.begin[at] + pixel) - 1;
      let [lowest, highest] = [at, at];
      for (let other = at; other <= last; other++) {
        if (values[other] < values[lowest]) lowest = other;
        if (values[other] > values[highest]) highest = other;
      }
      for (const kept of [Math.min(lowest, highest), Math.max(lowest, highest), last]) {
        if (kept >= at) boxes.push({ ...this.box(0, kept, kept), count: kept + 1 - at });
        at = kept + 1;
      }
    }
    return boxes;
  }
}

class EmbeddedTimeline {
  /**
   * @param {EmbeddedPack} pack
   * @param {EmbeddedIndex} index
   */
  constructor(pack, index) {
    this.pack = pack;
    this.index = index;
    /** @type {Functions} */
    this.functions = { name: ["[merged]"], file: [""], line: [0], category: ["other"] };
    this.places = new Map([[this.keyOf(this.functions, EMBEDDED_MIXED), EMBEDDED_MIXED]]);
    /** @type {{places: number[], texts: string[]}[]} By piece. */
    this.names = [];
    /** @type {EmbeddedLane[]} */
    this.lanes = [];
  }

  /**
   * @param {Functions} functions
   * @param {number} index
   */
  keyOf({ name, file, line, category }, index) {
    return `${line[index]}\n${category[index]}\n${file[index]}\n${name[index]}`;
  }

  /**
   * The calls have one piece of names and the other lanes another, and a function may be in both.
   * @param {number} piece
   */
  readNames(piece) {
    /** @type {{functions: Functions, texts: string[]}} */
    const { functions, texts } = this.pack.json(piece);
    const places = functions.name.map((name, index) => {
      const key = this.keyOf(functions, index);
      if (!this.places.has(key)) {
        this.places.set(key, this.functions.name.push(name) - 1);
        this.functions.file.push(functions.file[index]);
        this.functions.line.push(functions.line[index]);
        this.functions.category.push(functions.category[index]);
      }
      return this.places.get(key) ?? EMBEDDED_MIXED;
    });
    return { places, texts };
  }

  /** @param {number} lane */
  readLane(lane) {
    const { boxes, names } = this.index.lanes[lane];
    const { run } = this.index.threads[this.index.overview.lanes[lane].thread];
    this.names[names] ??= this.readNames(names);
    return new EmbeddedLane(this.pack.table(boxes, 6), this.index.runs[run].shift, this.names[names]);
  }

  /**
   * @param {DetailQuery} query
   * @returns {Detail}
   */
  detail({ begin, end, pixels, lanes }) {
    const pixel = (end - begin) / Math.max(pixels, 1);
    const picker = new EmbeddedFunctions();
    const details = lanes.map((lane) => {
      const { kind } = this.index.overview.lanes[lane];
      const boxes = (this.lanes[lane] ??= this.readLane(lane)).find(kind, begin, end, pixel);
      /** @type {LaneDetail} */
      const detail = {
        lane,
        begin: boxes.map((box) => box.begin),
        end: boxes.map((box) => (kind === "moments" ? box.begin : box.end)),
        depth: boxes.map((box) => box.depth),
        function: boxes.map((box) => picker.pick(this.functions, box.function)),
        count: boxes.map((box) => box.count),
      };
      if (kind === "counter") detail.value = boxes.map((box) => Number(box.text));
      else if (boxes.some((box) => box.text)) detail.text = boxes.map((box) => box.text);
      return detail;
    });
    return { functions: picker.functions, lanes: details };
  }
}
