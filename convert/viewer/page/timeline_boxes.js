// One lane's boxes as a source gave them: their levels once library frames are folded, and what they mean.

/** What a merged box stands for, by the kind of its lane. */
const BOX_NOUNS = {
  states: "state",
  gvl: "state",
  gc: "pause",
  spans: "span",
  moments: "event",
  counter: "value",
  samples: "sampled frame",
  calls: "call",
  syscalls: "system call",
  kernel: "kernel call",
};

class LaneBoxes {
  /**
   * @param {LaneDetail} boxes
   * @param {Functions} functions
   * @param {Lane["kind"]} kind
   */
  constructor(boxes, functions, kind) {
    this.boxes = boxes;
    this.functions = functions;
    this.kind = kind;
    this.count = boxes.begin.length;
    /** By box. -1 if it is folded away. */
    this.level = new Int32Array(this.count);
    this.hasFolded = new Uint8Array(this.count);
    this.levels = 0;
  }

  /** @param {boolean[] | null} foldable By function. */
  fold(foldable) {
    const { boxes, functions, level } = this;
    const folds = foldable && (this.kind === "samples" || this.kind === "calls");
    /** @type {number[]} By depth: the last box there. */
    const last = [];
    /** @type {number[]} By depth: the box that is shown for that one. */
    const shown = [];
    /** @param {number} box */
    const isMixed = (box) => boxes.count[box] !== 1 && this.name(box) === "[merged]";
    /** @type {(box: number, parent: number, shownAbove: number) => boolean | undefined} */
    const isFolded = (box, parent, shownAbove) =>
      // Many short requests would otherwise be a wall of boxes that say only "[merged]".
      isMixed(shownAbove)
        ? isMixed(box) || foldable?.[boxes.function[box]]
        : foldable?.[boxes.function[box]] && isLibrary(functions.category[boxes.function[parent]]);
    this.hasFolded.fill(0);
    this.levels = 0;
    for (let box = 0; box < this.count; box++) {
      const depth = boxes.depth[box];
      const parent = folds ? last[depth - 1] : undefined;
      last[depth] = shown[depth] = box;
      if (parent === undefined) {
        level[box] = depth;
      } else if (isFolded(box, parent, shown[depth - 1])) {
        level[box] = -1;
        shown[depth] = shown[depth - 1];
        this.hasFolded[shown[depth]] = 1;
      } else {
        level[box] = level[shown[depth - 1]] + 1;
      }
      this.levels = Math.max(this.levels, level[box] + 1);
    }
  }

  /** @param {number} box */
  name(box) {
    return this.functions.name[this.boxes.function[box]];
  }

  /**
   * The name of its colour in page.css.
   * @param {number} box
   */
  colour(box) {
    if (this.kind === "states" || this.kind === "gvl")
      return STATES_BY_NAME.get(this.name(box))?.colour ?? "other";
    if (this.kind === "spans" || this.kind === "counter") return "span";
    return this.kind === "gc" ? "gc" : categoryOf(this.functions, this.boxes.function[box]);
  }

  /**
   * The box at a time, or else the nearest within reach, or -1.
   * @param {number} time
   * @param {number} level
   * @param {number} reach
   */
  find(time, level, reach) {
    const { begin, end } = this.boxes;
    let found = -1;
    let nearest = reach;
    for (let box = 0; box < this.count && begin[box] <= time + reach; box++) {
      const distance = Math.max(begin[box] - time, time - end[box], 0);
      if (this.kind === "counter") {
        if (begin[box] <= time) found = box;
      } else if (this.level[box] === level && distance <= nearest) {
        found = box;
        nearest = distance;
      }
    }
    return found;
  }

  /**
   * The innermost of the frames that are folded into a box at a time.
   * @param {number} box
   * @param {number} time
   */
  describeFolded(box, time) {
    const { begin, end, depth } = this.boxes;
    let innermost = box;
    for (
      let other = box + 1;
      other < this.count && begin[other] <= time && depth[other] > depth[box];
      other++
    ) {
      if (end[other] <= time) continue;
      if (this.level[other] >= 0) break;
      innermost = other;
    }
    if (innermost === box) return "Frames are folded into it. F unfolds them.";
    return `${formatCounted(depth[innermost] - depth[box], "frame")} folded here, down to ${this.name(innermost)}. F unfolds them.`;
  }

  /** @param {number} box */
  describeCertainty(box) {
    const count = this.boxes.count[box];
    const noun = BOX_NOUNS[this.kind];
    if (count !== 1) {
      const merged = `Merged: ${count ? formatCounted(count, noun) : `several ${noun}s`}, too short to tell apart here. Its edges are approximate, and it may span gaps.`;
      return withValue(make("span", "", [merged]), "count", count);
    }
    if (this.kind === "states")
      return make("span", "faint", ["In a sampled run, states and their edges are estimates."]);
    if (this.kind === "samples")
      return make("span", "faint", ["From samples: it may be many calls, and its edges are estimates."]);
    return this.kind === "calls"
      ? make("span", "faint", ["One traced call, or the part of it in which its fiber ran."])
      : "";
  }

  /**
   * @param {number} box
   * @param {number} time Where the pointer is.
   * @param {number} precision
   */
  describe(box, time, precision) {
    const { boxes, kind } = this;
    const length = boxes.end[box] - boxes.begin[box];
    const start = withValue(
      make("span", "", [formatInstant(boxes.begin[box], precision)]),
      "begin",
      boxes.begin[box],
    );
    const value = boxes.value?.[box];
    /** @type {Content[]} */
    let when = [
      kind === "samples" || boxes.count[box] !== 1 ? "About " : "",
      withValue(make("b", "", [formatScaled(length, TIME_UNITS)]), "duration", length),
      " from ",
      start,
    ];
    if (kind === "counter")
      when = [
        withValue(make("b", "", [String(value ?? "not a finite number")]), "counter", value ?? NaN),
        " since ",
        start,
      ];
    else if (kind === "moments" && !length) when = ["At ", start];
    return [
      make("strong", "", [makeSwatch(this.colour(box)), this.name(box)]),
      make("span", "", when),
      boxes.text?.[box]?.slice(0, 2000) ?? "",
      make("span", "faint", [shortPlace(placeOf(this.functions, boxes.function[box]))]),
      this.describeCertainty(box),
      this.hasFolded[box] ? make("span", "faint", [this.describeFolded(box, time)]) : "",
    ];
  }
}
