// The timeline. It asks for the detail of the lanes in view, and draws what it last had until that comes.

/** Detail is asked for this far beyond the window: a share of its width, and pixels above and below. */
const SIDE_MARGIN = 0.15;
const SCROLL_MARGIN = 120;

/** @typedef {{row: Row, lane: LaneBoxes, box: number, time: number}} TimelineHit */

class TimelineView {
  /** @param {Session} session */
  constructor(session) {
    this.session = session;
    this.scroller = byId("lanes");
    this.plot = new Surface(/** @type {HTMLCanvasElement} */ (byId("plot")), session.palette);
    this.axis = new Surface(/** @type {HTMLCanvasElement} */ (byId("axis")), session.palette);
    this.redraw = oncePerFrame(() => this.draw());
    this.layout = new TimelineRows(session, () => this.arrange());
    /** @type {Map<string, LaneBoxes>} By the lanes' keys. */
    this.lanes = new Map();
    this.queue = new RequestQueue(showProblem);
    this.asked = "";
    /** The key of a row to keep at the top until the lanes around it have their heights. */
    this.sought = "";
    /** @type {MouseEvent | null} Where the pointer rests. */
    this.pointer = null;
    this.hasTooltip = false;

    watchSize(this.scroller, this.redraw);
    this.scroller.addEventListener("scroll", this.redraw);
    session.watch(["overview"], () => this.arrange());
    session.watch(["folded", "search"], () => {
      this.layout.levels.clear();
      this.fold();
      this.arrange();
    });
    session.watch(["window", "view"], () => byId("timeline").setAttribute("aria-busy", "true"));
    session.watch(["window", "range", "draft", "threads", "dark", "view"], this.redraw);
    session.watch(["view"], () => this.revealThread());
  }

  /** What is in view stays there when lanes above it grow. */
  arrange() {
    const { layout, scroller } = this;
    const { scrollTop } = scroller;
    const anchor = this.rowsInView(0).find((row) => row.top >= scrollTop);
    layout.arrange();
    /** @type {HTMLElement} */ (scroller.firstElementChild).style.height = `${layout.height}px`;
    const moved = layout.rows.find((row) => row.key === (this.sought || anchor?.key));
    if (moved && this.sought) scroller.scrollTop = moved.top - HEADING_HEIGHT;
    else if (moved && anchor && moved.top !== anchor.top && scrollTop)
      scroller.scrollTop += moved.top - anchor.top;
    byId("timeline").setAttribute("aria-busy", "true");
    this.redraw();
  }

  /** Opens the one thread that was selected in another view, and scrolls to it. */
  revealThread() {
    const { threads, view, overview } = this.session.state;
    if (view !== "timeline" || threads?.length !== 1) return;
    const { process } = overview.threads[threads[0]];
    this.sought = `thread ${threads[0]}`;
    this.layout.opened.set(this.sought, true).set(`process ${process}`, true);
    if (!this.layout.busy.has(this.sought)) this.layout.opened.set(`idle ${process}`, true);
    this.arrange();
  }

  /** Returns whether a lane needs more room. */
  fold() {
    /** @type {Map<Functions, boolean[] | null>} */
    const foldable = new Map();
    let grew = false;
    for (const [key, lane] of this.lanes) {
      if (!foldable.has(lane.functions))
        foldable.set(lane.functions, foldableFunctions(this.session.state, lane.functions));
      lane.fold(foldable.get(lane.functions) ?? null);
      grew = this.layout.needLevels(key, lane.levels) || grew;
    }
    return grew;
  }

  /** @param {number} margin */
  rowsInView(margin) {
    const { scrollTop, clientHeight } = this.scroller;
    return this.layout.between(scrollTop - margin, scrollTop + clientHeight + margin);
  }

  /** @returns {DetailQuery} */
  query() {
    const rows = this.rowsInView(SCROLL_MARGIN);
    const pauses = [...new Set(rows.map((row) => row.process))].flatMap(
      (process) => this.layout.pauseLanes.get(process) ?? [],
    );
    const lanes = [...new Set([...rows.map((row) => row.lane), ...pauses])]
      .filter((lane) => lane >= 0)
      .sort((a, b) => a - b);
    const [first, last] = this.session.state.window;
    const margin = (last - first) * SIDE_MARGIN;
    const [begin, end] = this.session.clip([first - margin, last + margin]);
    return {
      begin,
      end,
      pixels: Math.max(1, Math.round((this.plot.width * (end - begin)) / (last - first))),
      lanes,
    };
  }

  async load() {
    const { overview } = this.session.state;
    const { laneKeys } = this.layout;
    const query = this.query();
    const asked = JSON.stringify([query, overview.end, overview.live]);
    if (asked === this.asked) {
      this.sought = "";
      return;
    }
    this.asked = asked;
    byId("timeline").setAttribute("aria-busy", "true");
    const { functions, lanes } = await this.session.source.detail(query);
    // The lanes of a growing capture may have other numbers by now.
    if (query.lanes.some((lane) => laneKeys[lane] !== this.layout.laneKeys[lane])) this.asked = "";
    else
      this.lanes = new Map(
        lanes.map((boxes) => [
          laneKeys[boxes.lane],
          new LaneBoxes(boxes, functions, overview.lanes[boxes.lane].kind),
        ]),
      );
    if (this.fold()) this.arrange();
    else this.sought = "";
    this.draw();
  }

  /**
   * @param {MouseEvent} event
   * @returns {TimelineHit | null}
   */
  hitAt(event) {
    const { x, y } = this.plot.locate(event);
    const down = y + this.scroller.scrollTop;
    const [row] = this.layout.between(down, down + 0.01);
    const lane = row && this.lanes.get(this.layout.laneKeys[row.lane]);
    if (!lane) return null;
    const painter = new TimePainter(this.plot, this.session.state.window);
    const level = row.kind === "thread" ? 0 : Math.floor((down - row.top) / BOX_HEIGHT);
    const box = lane.find(painter.time(x), level, (lane.kind === "moments" ? 6 : 2) / painter.scale);
    return box < 0 ? null : { row, lane, box, time: painter.time(x) };
  }

  /**
   * Where a row's boxes start on the canvas.
   * @param {Row} row
   */
  boxesTop(row) {
    return row.top - Math.round(this.scroller.scrollTop) + (row.kind === "thread" ? 4 : 0);
  }

  draw() {
    const { scroller, plot, session } = this;
    if (!scroller.clientWidth) return;
    const { window: interval, range, draft } = session.state;
    plot.begin(scroller.clientWidth - byId("gutter").offsetWidth, scroller.clientHeight);
    const painter = new TimePainter(plot, interval);
    const rows = this.rowsInView(0);
    this.layout.showNames(this.rowsInView(SCROLL_MARGIN));
    this.drawAxis();
    for (const { x } of painter.ticks().ticks)
      plot.rectangle(session.palette.get("line"), x, 0, 1, plot.height, 0.5);
    // The selection and the pauses lie mostly behind the boxes, whose colours they would muddy.
    painter.selection(draft ?? range);
    this.drawPauses(painter, rows, 0.16);
    for (const row of rows) this.drawRow(painter, row);
    this.drawPauses(painter, rows, 0.08);
    painter.selection(draft ?? range, false);
    this.drawPointer(painter);
    Object.assign(byId("timeline").dataset, { begin: interval[0], end: interval[1] });
    this.queue
      .add(() => this.load())
      .then(() => {
        if (session.state.window === interval) byId("timeline").setAttribute("aria-busy", "false");
      });
  }

  drawAxis() {
    const { axis, session } = this;
    const { draft, range } = session.state;
    axis.begin(this.plot.width, byId("zoom").offsetHeight);
    const painter = new TimePainter(axis, session.state.window);
    const { ticks, origin } = painter.ticks();
    byId("origin").textContent = origin;
    for (const { x, label } of ticks) {
      axis.rectangle(session.palette.get("line"), x, 8, 1, axis.height);
      axis.label(label, x + 1, 7, TICK_SPACING, "faint");
    }
    const selected = draft ?? range;
    painter.selection(selected);
    if (!selected || selected[1] < painter.begin || selected[0] > painter.end) return;
    const text = formatDuration(selected[1] - selected[0]);
    const width = Math.max(axis.measure(text) + 9, NARROWEST_LABEL);
    const left = clamp((painter.x(selected[0]) + painter.x(selected[1]) - width) / 2, 0, axis.width - width);
    axis.rectangle(session.palette.get("accent"), left, 7, width, BOX_HEIGHT);
    axis.label(text, left, 7, width, "paper");
  }

  /**
   * @param {TimePainter} painter
   * @param {Row} row
   */
  drawRow(painter, row) {
    const { plot } = this;
    const { palette, state } = this.session;
    const y = row.top - Math.round(this.scroller.scrollTop);
    if (row.kind === "process") {
      const threads = row.threads.map((thread) => state.overview.threads[thread]);
      const running = sumOf(threads, (thread) => thread.cpu + thread.gc);
      plot.rectangle(palette.get("band"), 0, y, plot.width, row.height);
      plot.label(
        formatCounted(threads.length, "thread") +
          (running && state.overview.sampled ? `, ${formatDuration(running)} on a processor` : ""),
        4,
        y + 4,
        plot.width,
        "faint",
      );
    }
    if (row.kind !== "lane") plot.rectangle(palette.get("line"), 0, y, plot.width, 1);
    const lane = this.lanes.get(this.layout.laneKeys[row.lane]);
    if (!lane) return;
    const matches = state.search.matches(lane.functions);
    if (lane.kind === "counter") painter.counter(lane, y, state.overview.end);
    else if (lane.kind === "moments") painter.moments(lane, y, matches);
    else painter.boxes(lane, this.boxesTop(row), Math.floor(row.height / BOX_HEIGHT), matches);
  }

  /**
   * @param {TimePainter} painter
   * @param {Row[]} rows
   * @param {number} opacity
   */
  drawPauses(painter, rows, opacity) {
    for (const process of new Set(rows.map((row) => row.process))) {
      const own = rows.filter((row) => row.process === process && row.kind !== "process");
      for (const number of own.length ? (this.layout.pauseLanes.get(process) ?? []) : []) {
        const lane = this.lanes.get(this.layout.laneKeys[number]);
        if (lane)
          painter.pauses(
            lane,
            own[0].top - this.scroller.scrollTop,
            sumOf(own, (row) => row.height),
            opacity,
          );
      }
    }
  }

  /** @param {TimePainter} painter */
  drawPointer(painter) {
    const { pointer } = this;
    const hit = pointer && this.hitAt(pointer);
    if (!hit && this.hasTooltip) hideTooltip();
    this.hasTooltip = Boolean(hit);
    if (!hit) return;
    const { row, lane, box, time } = hit;
    const x = painter.x(lane.boxes.begin[box]);
    if (lane.kind !== "counter" && lane.kind !== "moments")
      this.plot.outline(
        x,
        this.boxesTop(row) + lane.level[box] * BOX_HEIGHT,
        painter.x(lane.boxes.end[box]) - x,
      );
    showTooltip(lane.describe(box, time, 1 / painter.scale), pointer.clientX, pointer.clientY);
  }
}
