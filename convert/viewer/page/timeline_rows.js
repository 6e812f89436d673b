// The timeline from top to bottom: which processes, threads and lanes are open, how high each is, and their
// names in the gutter. Only the names near the window are in the document.

const HEADING_HEIGHT = 24;
const LANE_GAP = 3;
const COUNTER_HEIGHT = 36;
/** A lane shows this many levels until someone asks for all. */
const USUAL_LEVELS = 24;
/** A thread opens closed if it was less busy than this share of the busiest. */
const IDLE_SHARE = 0.05;

const LANE_TITLES = {
  states: "state",
  gvl: "GVL",
  gc: "GC pauses",
  spans: "spans",
  moments: "events",
  counter: "counter",
  syscalls: "system calls",
  calls: "calls",
  samples: "samples",
  kernel: "kernel",
};
const LANE_ORDER = Object.keys(LANE_TITLES);

/**
 * @typedef {object} Row
 * @property {"process" | "thread" | "lane" | "idle"} kind
 * @property {string} key
 * @property {number} process
 * @property {number[]} threads One, but for a process and for its idle threads.
 * @property {number} lane The one that is drawn in it, or -1.
 * @property {number} top
 * @property {number} height
 * @property {number} levels Of a lane: how many it has been seen to need.
 * @property {boolean | null} open Null if there is nothing to open.
 */

/**
 * @template Key, Item
 * @param {Map<Key, Item[]>} groups
 * @param {Key} key
 * @param {Item} item
 */
function addToGroup(groups, key, item) {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

class TimelineRows {
  /**
   * @param {Session} session
   * @param {() => void} changed
   */
  constructor(session, changed) {
    this.session = session;
    this.changed = changed;
    /** @type {Row[]} */
    this.rows = [];
    this.height = 0;
    /** @type {string[]} By lane. They outlast the lanes' numbers, which change while a capture grows. */
    this.laneKeys = [];
    /** @type {Map<number, number[]>} By process. */
    this.pauseLanes = new Map();
    /** @type {Map<string, boolean>} What the person opened or closed. */
    this.opened = new Map();
    /** @type {Set<string>} Threads that were ever busy, so that a live view holds still. */
    this.busy = new Set();
    /** @type {Map<string, number>} */
    this.levels = new Map();
    /** @type {Map<string, {element: HTMLElement, look: string}>} */
    this.names = new Map();
  }

  /** Each process's threads, and each thread's lanes. */
  group() {
    const { overview } = this.session.state;
    const { lanes, threads } = overview;
    /** @type {Map<number, number[]>} */
    const lanesOf = new Map();
    /** @type {Map<number, number[]>} */
    const threadsOf = new Map();
    /** @type {Map<string, number>} */
    const seen = new Map();
    this.pauseLanes.clear();
    this.laneKeys = lanes.map(({ thread, kind, label }, lane) => {
      if (!lanesOf.has(thread)) addToGroup(threadsOf, threads[thread].process, thread);
      addToGroup(lanesOf, thread, lane);
      if (kind === "gc") addToGroup(this.pauseLanes, threads[thread].process, lane);
      const key = `${thread} ${kind} ${label}`;
      seen.set(key, (seen.get(key) ?? 0) + 1);
      return `${seen.get(key)} ${key}`;
    });
    const timed = knowsActivity(overview) ? threads : [];
    const busiest = timed.reduce((most, thread) => Math.max(most, busyTime(thread)), 0);
    for (const [thread, own] of lanesOf) {
      own.sort((a, b) => LANE_ORDER.indexOf(lanes[a].kind) - LANE_ORDER.indexOf(lanes[b].kind));
      const hasEvents = own.some((lane) => ["spans", "moments", "counter"].includes(lanes[lane].kind));
      const isUnknown = !wallTime(threads[thread]) && own.some((lane) => lanes[lane].kind !== "syscalls");
      if (hasEvents || isUnknown || busyTime(threads[thread]) >= IDLE_SHARE * busiest)
        this.busy.add(`thread ${thread}`);
    }
    return { lanesOf, threadsOf };
  }

  arrange() {
    const { lanesOf, threadsOf } = this.group();
    /** @param {number} thread */
    const isBusy = (thread) => this.busy.has(`thread ${thread}`);
    const isCrowded = [...threadsOf.values()].filter((threads) => threads.some(isBusy)).length > 1;
    this.rows = [];
    this.height = 0;
    for (const [process, threads] of threadsOf) {
      const key = `process ${process}`;
      const open = this.opened.get(key) ?? threads.some(isBusy);
      this.add({ kind: "process", key, process, threads, lane: -1, height: HEADING_HEIGHT, levels: 0, open });
      if (!open) continue;
      const idle = threads.filter((thread) => !isBusy(thread));
      for (const thread of threads.filter(isBusy)) this.addThread(process, thread, lanesOf.get(thread) ?? []);
      // A pool's idle threads would push the next process out of sight.
      if (isCrowded && idle.length > 2 && idle.length < threads.length) {
        const shown = this.opened.get(`idle ${process}`) ?? false;
        this.add({
          kind: "idle",
          key: `idle ${process}`,
          process,
          threads: idle,
          lane: -1,
          height: HEADING_HEIGHT,
          levels: 0,
          open: shown,
        });
        if (!shown) continue;
      }
      for (const thread of idle) this.addThread(process, thread, lanesOf.get(thread) ?? []);
    }
  }

  /**
   * @param {number} process
   * @param {number} thread
   * @param {number[]} own Its lanes, in order.
   */
  addThread(process, thread, own) {
    const { lanes } = this.session.state.overview;
    const key = `thread ${thread}`;
    const states = lanes[own[0]].kind === "states" ? own[0] : -1;
    const others = own.filter((lane) => lane !== states);
    const open = others.length ? (this.opened.get(key) ?? this.busy.has(key)) : null;
    this.add({
      kind: "thread",
      key,
      process,
      threads: [thread],
      lane: states,
      height: HEADING_HEIGHT,
      levels: 1,
      open,
    });
    for (const lane of open ? others : []) {
      const laneKey = this.laneKeys[lane];
      const levels = Math.max(1, this.levels.get(laneKey) ?? Math.min(lanes[lane].depth, 4));
      const all = levels > USUAL_LEVELS ? (this.opened.get(laneKey) ?? false) : null;
      const height =
        lanes[lane].kind === "counter"
          ? COUNTER_HEIGHT
          : (all === false ? USUAL_LEVELS : levels) * BOX_HEIGHT;
      this.add({
        kind: "lane",
        key: laneKey,
        process,
        threads: [thread],
        lane,
        height: height + LANE_GAP,
        levels,
        open: all,
      });
    }
  }

  /** @param {Omit<Row, "top">} row */
  add(row) {
    this.rows.push({ ...row, top: this.height });
    this.height += row.height;
  }

  /**
   * Lanes grow to what they show and don't shrink, so that panning doesn't shake them. Returns whether it grew.
   * @param {string} key
   * @param {number} levels
   */
  needLevels(key, levels) {
    const grows = levels > (this.levels.get(key) ?? -1);
    if (grows) this.levels.set(key, levels);
    return grows;
  }

  /**
   * @param {number} top
   * @param {number} bottom
   */
  between(top, bottom) {
    return this.rows.filter((row) => row.top < bottom && row.top + row.height > top);
  }

  /** @param {Row} row */
  toggle(row) {
    this.opened.set(row.key, !row.open);
    this.changed();
  }

  /**
   * @param {Row} row
   * @returns {Content[]}
   */
  makeName(row) {
    const { session } = this;
    const { lanes, threads, processes } = session.state.overview;
    if (row.kind === "lane") {
      const { kind, label } = lanes[row.lane];
      const title =
        kind === "counter" || label.startsWith(LANE_TITLES[kind])
          ? label
          : [LANE_TITLES[kind], label].filter(Boolean).join(", ");
      if (row.open === null) return [title];
      return [
        title,
        makeButton(
          "plain",
          [row.open ? "Show fewer levels" : `Show all ${formatCounted(row.levels, "level")}`],
          () => this.toggle(row),
        ),
      ];
    }
    const thread = threads[row.threads[0]];
    const { command, pid } = processes[row.process];
    const [name, id] =
      row.kind === "process" ? [command || "process", pid] : [threadName(thread), thread.tid];
    const twist = makeButton("plain twist", [], () => this.toggle(row));
    twist.disabled = row.open === null;
    twist.setAttribute("aria-expanded", String(Boolean(row.open)));
    twist.setAttribute("aria-label", row.kind === "idle" ? "Mostly idle threads" : `Lanes of ${name}`);
    if (row.kind === "idle")
      return [twist, make("span", "clipped", [`${row.threads.length} mostly idle threads`])];
    const choose = makeButton("plain clipped", [name.replace(/^\/\S*\//, "")], (event) =>
      session.toggleThreads(row.threads, event.shiftKey || event.ctrlKey || event.metaKey),
    );
    choose.title = `${name}\nClick to select it, and with Shift to add it`;
    choose.dataset[row.kind === "process" ? "pid" : "tid"] = String(id);
    return [twist, choose, make("span", "faint", [String(id || "")])];
  }

  /** @param {Row[]} rows Those near the window. */
  showNames(rows) {
    const { overview, threads } = this.session.state;
    const selected = new Set(threads);
    const gutter = byId("gutter");
    const keys = new Set(rows.map((row) => row.key));
    for (const [key, { element }] of this.names) {
      if (keys.has(key)) continue;
      element.remove();
      this.names.delete(key);
    }
    let next = gutter.firstElementChild;
    for (const row of rows) {
      const name = this.names.get(row.key) ?? { element: make("div", `row ${row.kind}`), look: "" };
      const { element } = name;
      const look = [
        row.open,
        row.levels,
        row.threads.length,
        overview.threads[row.threads[0]].name,
        overview.processes[row.process].command,
      ].join();
      if (look !== name.look) {
        const hadFocus = element.contains(document.activeElement);
        element.replaceChildren(...this.makeName(row));
        if (hadFocus) element.querySelector("button")?.focus({ preventScroll: true });
      }
      this.names.set(row.key, { element, look });
      element.style.top = `${row.top}px`;
      element.style.height = `${row.height}px`;
      element.classList.toggle(
        "selected",
        row.threads.every((thread) => selected.has(thread)),
      );
      if (row.kind === "lane") element.dataset.kind = overview.lanes[row.lane].kind;
      if (element === next) next = next.nextElementSibling;
      else gutter.insertBefore(element, next);
    }
  }
}
