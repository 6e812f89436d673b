// What the person has chosen to look at, and the profile that goes with it. Views listen for changes.

const SHORTEST_VIEW = 10;
const LIVE_WINDOW = 5e9;

/**
 * All of a finished capture, or the last seconds of a live one.
 * @param {Overview} overview
 * @returns {Interval}
 */
function openingWindow({ begin, end, live }) {
  const start = live ? Math.max(begin, end - LIVE_WINDOW) : begin;
  return [start, live ? start + LIVE_WINDOW : Math.max(end, begin + SHORTEST_VIEW)];
}

/** Keeps one request in flight. Of those that come meanwhile, only the last is made. */
class RequestQueue {
  /** @param {(error: unknown) => void} failed */
  constructor(failed) {
    this.failed = failed;
    /** @type {(() => Promise<void>) | null} */
    this.waiting = null;
    /** @type {Promise<void> | null} */
    this.running = null;
  }

  /** @param {() => Promise<void>} request */
  add(request) {
    this.waiting = request;
    this.running ??= this.run();
    return this.running;
  }

  async run() {
    while (this.waiting) {
      const request = this.waiting;
      this.waiting = null;
      await request().catch(this.failed);
    }
    this.running = null;
  }
}

/**
 * @typedef {object} Choices
 * @property {Overview} overview
 * @property {string} view
 * @property {string} profile
 * @property {Interval} window What the timeline shows.
 * @property {Interval | null} range
 * @property {Interval | null} draft A range that is still being dragged out.
 * @property {number[] | null} threads
 * @property {Search} search
 * @property {string} chosen A function's key, or nothing.
 * @property {boolean} inverted
 * @property {boolean} folded
 * @property {boolean} following The window moves with a live recording.
 * @property {CallTree | null} tree Of the profile, the range and the threads. Null until they are answered,
 *   and if they couldn't be.
 * @property {boolean} dark
 */

class Session {
  /**
   * @param {Source} source
   * @param {Overview} overview
   */
  constructor(source, overview) {
    this.source = source;
    /** @type {Choices} */
    this.state = {
      overview,
      view: overview.comparison ? "comparison" : overview.live ? "timeline" : "summary",
      profile: overview.profiles[0]?.name ?? "",
      window: openingWindow(overview),
      range: null,
      draft: null,
      threads: null,
      search: new Search(""),
      chosen: "",
      inverted: false,
      folded: false,
      following: overview.live,
      tree: null,
      dark: false,
    };
    /** @type {{keys: (keyof Choices)[], action: () => void}[]} */
    this.listeners = [];
    this.palette = new Palette(() => this.set({ dark: document.documentElement.dataset.theme === "dark" }));
    this.foldingDecided = false;
    this.profileQueue = new RequestQueue((error) => {
      showProblem(error);
      this.set({ tree: null });
    });
    /** @type {{profile: string, overview: Overview, tree: Promise<CallTree>} | null} */
    this.whole = null;
  }

  /**
   * Runs the action now, and whenever one of these changes.
   * @param {(keyof Choices)[]} keys
   * @param {() => void} action
   */
  watch(keys, action) {
    this.listeners.push({ keys, action });
    action();
  }

  /** @param {Partial<Choices>} changes */
  set(changes) {
    const changed = /** @type {(keyof Choices)[]} */ (Object.keys(changes)).filter(
      (key) => changes[key] !== this.state[key],
    );
    Object.assign(this.state, changes);
    for (const { keys, action } of this.listeners) if (keys.some((key) => changed.includes(key))) action();
  }

  get type() {
    return this.state.overview.profiles.find(({ name }) => name === this.state.profile);
  }

  /** @returns {Interval} */
  get extent() {
    const { begin, end } = this.state.overview;
    return [begin, Math.max(end, begin + SHORTEST_VIEW)];
  }

  /**
   * The tree of everything, which the summary and an empty selection share.
   * @param {ProfileType} type
   */
  wholeTree(type) {
    const { overview } = this.state;
    if (this.whole?.profile !== type.name || this.whole.overview !== overview) {
      const tree = this.source
        .profile({ profile: type.name, range: null, threads: null })
        .then((profile) => new CallTree(profile, type));
      this.whole = { profile: type.name, overview, tree };
      tree.catch(() => (this.whole = null));
    }
    return this.whole.tree;
  }

  /** @param {boolean} [quietly] It only brings a live profile up to date. */
  loadProfile(quietly = false) {
    if (!quietly) byId("explorer").setAttribute("aria-busy", "true");
    const loading = this.profileQueue.add(async () => {
      const { type } = this;
      if (!type) return;
      const { threads, following } = this.state;
      const range = !type.timed ? null : following ? this.clip(this.state.window) : this.state.range;
      const tree =
        range || threads
          ? new CallTree(await this.source.profile({ profile: type.name, range, threads }), type)
          : await this.wholeTree(type);
      if (this.profileQueue.waiting) return;
      this.decideFolding(tree);
      this.set({ tree });
    });
    return loading.then(() => byId("explorer").setAttribute("aria-busy", "false"));
  }

  /** @param {CallTree} tree */
  decideFolding(tree) {
    if (!this.foldingDecided && tree.isWorthFolding()) this.fold(true);
  }

  /** @param {boolean} folded */
  fold(folded) {
    this.foldingDecided = true;
    this.set({ folded });
  }

  /**
   * In whole nanoseconds, and inside the capture.
   * @param {Interval} interval In either order.
   * @returns {Interval}
   */
  clip(interval) {
    const [first, last] = this.extent;
    const begin = clamp(Math.round(Math.min(...interval)), first, last - 1);
    return [begin, clamp(Math.round(Math.max(...interval)), begin + 1, last)];
  }

  /** Stops following, and keeps the profile that was on the screen. */
  pause() {
    if (this.state.following) this.set({ following: false, range: this.clip(this.state.window) });
  }

  /**
   * @param {number} begin
   * @param {number} length
   */
  showWindow(begin, length) {
    const [first, last] = this.extent;
    const fitted = clamp(length, SHORTEST_VIEW, last - first);
    const start = clamp(begin, first, last - fitted);
    this.pause();
    this.set({ window: [start, start + fitted] });
  }

  /**
   * Shows an interval with a little of what is around it.
   * @param {Interval} interval
   */
  reveal([begin, end]) {
    const length = Math.max((end - begin) * 1.1, SHORTEST_VIEW);
    this.showWindow((begin + end - length) / 2, length);
  }

  /**
   * @param {number} factor Below 1 to zoom in.
   * @param {number} anchor The part of the window's width at which time stands still.
   */
  zoom(factor, anchor) {
    const [begin, end] = this.state.window;
    const length = Math.max((end - begin) * factor, SHORTEST_VIEW);
    this.showWindow(begin + (end - begin - length) * anchor, length);
  }

  /** @param {number} part Of the window's width. */
  pan(part) {
    const [begin, end] = this.state.window;
    this.showWindow(begin + (end - begin) * part, end - begin);
  }

  /**
   * Selects only these threads, or none if they are what is selected.
   * @param {number[]} threads
   * @param {boolean} adding Keep the others.
   */
  toggleThreads(threads, adding) {
    const selected = new Set(this.state.threads);
    const had =
      threads.every((thread) => selected.has(thread)) && (adding || selected.size === threads.length);
    if (!adding) selected.clear();
    for (const thread of threads) {
      if (had) selected.delete(thread);
      else selected.add(thread);
    }
    this.set({ threads: selected.size ? [...selected].sort((a, b) => a - b) : null });
  }
}

/** @param {unknown} error */
function showProblem(error) {
  const dismiss = makeButton("", ["Dismiss"], () => (byId("problem").hidden = true));
  byId("problem").replaceChildren(
    make("span", "spacer", [error instanceof Error ? error.message : String(error)]),
    dismiss,
  );
  byId("problem").hidden = false;
}
