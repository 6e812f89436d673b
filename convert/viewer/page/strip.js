// The whole capture at a glance: how many threads were busy, where the timeline is, and the selected range.

const STRIP_COLUMNS = 400;
const STRIP_LANES = 64;

class Strip {
  /** @param {Session} session */
  constructor(session) {
    this.session = session;
    this.surface = new Surface(
      /** @type {HTMLCanvasElement} */ (byId("strip").querySelector("canvas")),
      session.palette,
    );
    /** @type {{extent: Interval, layers: Map<string, Float64Array>}} By colour and column, the mean number of boxes. */
    this.activity = { extent: session.extent, layers: new Map() };
    this.queue = new RequestQueue(showProblem);
    /** @type {Overview | null} */
    this.loaded = null;
    this.loadedAt = -Infinity;
    this.redraw = oncePerFrame(() => this.draw());
    watchSize(byId("strip"), this.redraw);
    session.watch(["overview", "view"], () => this.refresh());
    session.watch(["overview", "window", "range", "draft", "dark", "view"], this.redraw);
    const { canvas } = this.surface;
    canvas.addEventListener("wheel", (event) => turnWheel(session, this.surface, event, 0.5), {
      passive: false,
    });
    canvas.addEventListener("pointerdown", (down) =>
      dragRange(session, this.surface, session.extent, down, (range, time) => {
        const [begin, end] = session.state.window;
        if (range) session.reveal(range);
        else session.showWindow(time - (end - begin) / 2, end - begin);
      }),
    );
  }

  refresh() {
    const { overview } = this.session.state;
    byId("strip").hidden = !overview.lanes.length;
    if (
      byId("explorer").hidden ||
      overview === this.loaded ||
      (overview.live && performance.now() < this.loadedAt + 1000)
    )
      return;
    this.loaded = overview;
    this.loadedAt = performance.now();
    this.queue.add(() => this.load());
  }

  /** The states of the busiest threads or, without states, the depth of whatever the capture has. */
  async load() {
    const { extent, state, source } = this.session;
    const { lanes, threads } = state.overview;
    const hasStates = knowsActivity(state.overview) && lanes.some(({ kind }) => kind === "states");
    const wanted = [...lanes.keys()].filter((lane) =>
      hasStates ? lanes[lane].kind === "states" : !["counter", "states", "gc"].includes(lanes[lane].kind),
    );
    wanted.sort((a, b) => busyTime(threads[lanes[b].thread]) - busyTime(threads[lanes[a].thread]));
    const asked = wanted.slice(0, STRIP_LANES).sort((a, b) => a - b);
    const detail = await source.detail({
      begin: extent[0],
      end: extent[1],
      pixels: (hasStates ? 4 : 1) * STRIP_COLUMNS,
      lanes: asked,
    });
    const colours = hasStates
      ? ["cpu", "gc", "gvl-wait", "runnable", "other"]
      : [...CATEGORY_NAMES.keys(), "span"];
    const layers = new Map(colours.map((colour) => [colour, new Float64Array(STRIP_COLUMNS)]));
    /** @param {number} time */
    const column = (time) =>
      clamp(((time - extent[0]) / (extent[1] - extent[0])) * STRIP_COLUMNS, 0, STRIP_COLUMNS);
    for (const boxes of detail.lanes) {
      const lane = new LaneBoxes(boxes, detail.functions, lanes[boxes.lane].kind);
      for (let box = 0; box < lane.count; box++) {
        const layer = layers.get(lane.colour(box));
        const [left, right] = [column(boxes.begin[box]), column(boxes.end[box])];
        for (let at = Math.floor(left); layer && at < right; at++)
          layer[at] += Math.min(right, at + 1) - Math.max(left, at);
      }
    }
    this.activity = { extent, layers };
    const subject = wanted.length > asked.length ? `The ${STRIP_LANES} busiest threads` : "Busy threads";
    const legend = hasStates
      ? makeLegend(knownStates(state.overview).map(({ colour, title }) => [colour, title]))
      : ["Depth of the stacks"];
    byId("strip-label").replaceChildren(...legend);
    byId("strip-label").title = hasStates ? `${subject}, over the whole capture` : "";
    this.redraw();
  }

  draw() {
    const { surface, session } = this;
    const { view, range, draft } = session.state;
    if (!byId("strip").clientWidth) return;
    surface.begin(
      byId("strip").clientWidth - byId("strip-label").offsetWidth,
      byId("strip-label").offsetHeight,
    );
    const painter = new TimePainter(surface, session.extent);
    const { extent, layers } = this.activity;
    const sums = new Float64Array(STRIP_COLUMNS);
    for (const layer of layers.values()) layer.forEach((value, at) => (sums[at] += value));
    const scale = (surface.height - BOX_HEIGHT) / Math.max(1, ...sums);
    /** @param {number} at */
    const edge = (at) => Math.round(painter.x(extent[0] + ((extent[1] - extent[0]) * at) / STRIP_COLUMNS));
    for (let at = 0; at < STRIP_COLUMNS; at++) {
      let y = surface.height;
      for (const [colour, layer] of layers) {
        y -= layer[at] * scale;
        if (layer[at])
          surface.rectangle(
            session.palette.fill(colour),
            edge(at),
            y,
            edge(at + 1) - edge(at),
            layer[at] * scale,
          );
      }
    }
    if (view === "timeline") painter.veil(session.state.window);
    for (const { x, label } of painter.ticks().ticks) surface.label(label, x, 0, TICK_SPACING, "faint");
    painter.selection(draft ?? range);
  }
}
