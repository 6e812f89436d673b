// The first view: where the time went, the hottest methods, and what the capture lacks.

const HOTTEST_LISTED = 8;
const THREADS_LISTED = 8;
/** A state is worth a remark from this share of the busy time. */
const NOTABLE_SHARE = 0.15;

/** @typedef {Record<ThreadState["field"], number>} StateTimes */

/**
 * Without samples, a state that has no time may just not have been traced.
 * @param {Overview} overview
 */
function knownStates({ sampled, threads }) {
  return THREAD_STATES.filter(({ field }) => sampled || threads.some((thread) => thread[field]));
}

/**
 * @param {StateTimes} times
 * @param {ThreadState[]} states
 */
function makeStateBar(times, states) {
  const whole = sumOf(states, ({ field }) => times[field]);
  return make(
    "div",
    "stack",
    states
      .filter(({ field }) => times[field])
      .map(({ field, colour, title }) => {
        const part = makeSwatch(colour);
        part.className = "";
        part.style.flex = String((1000 * times[field]) / whole);
        part.title = `${title}: ${formatDuration(times[field])}`;
        return part;
      }),
  );
}

/**
 * @param {Overview} overview
 * @param {StateTimes} times
 */
function describeTime({ begin, end, threads, processes, live, sampled }, times) {
  if (!sampled)
    return [
      make("p", "", ["There are no samples, so only the states that were traced are known, by the clock."]),
    ];
  const running = times.cpu + times.gc;
  const busy = running + times.gvlWait + times.runnable;
  const where = processes.length > 1 ? ` in ${formatCounted(processes.length, "process")}` : "";
  const over = end > begin && !live ? `In ${formatDuration(end - begin)}, ` : "";
  const sentences = [
    `${over}${formatCounted(threads.length, "thread")}${where} ran for ${formatDuration(running)} on a processor.`,
  ];
  if (times.gc > NOTABLE_SHARE * running)
    sentences.push(`Garbage collection took ${formatShare(times.gc, running)} of that.`);
  if (times.gvlWait > NOTABLE_SHARE * busy)
    sentences.push(`Threads held each other up for ${formatDuration(times.gvlWait)}, waiting for the GVL.`);
  if (times.runnable > NOTABLE_SHARE * busy)
    sentences.push(
      `The machine was busy, or the program throttled: it waited ${formatDuration(times.runnable)} for a processor.`,
    );
  if (times.blocked > busy)
    sentences.push(
      threads.length > 1
        ? "Most of the threads' time was spent blocked, which includes being idle."
        : "Mostly it was blocked.",
    );
  return [
    make("p", "lead", sentences.slice(0, 1)),
    make(
      "ul",
      "",
      sentences.slice(1).map((sentence) => make("li", "", [sentence])),
    ),
  ];
}

class SummaryView {
  /** @param {Session} session */
  constructor(session) {
    this.session = session;
    this.allThreads = false;
    this.queue = new RequestQueue(showProblem);
    this.shownAt = -Infinity;
    session.watch(["view", "profile", "search"], () => this.render());
    session.watch(["overview"], () => {
      if (!session.state.overview.live || performance.now() > this.shownAt + 2000) this.render();
    });
  }

  render() {
    const { overview, view } = this.session.state;
    if (view !== "summary") return;
    this.shownAt = performance.now();
    this.showCaveats(overview);
    this.showTime(overview);
    this.showThreads(overview);
    this.showFacts(overview);
    byId("summary").setAttribute("aria-busy", "true");
    this.queue.add(() => this.showHottest()).then(() => byId("summary").setAttribute("aria-busy", "false"));
  }

  /** @param {Overview} overview */
  showCaveats({ lost, warnings, complete, live }) {
    const items = [
      ...lost.map(([reason, count]) =>
        withValue(make("li", "", [`Lost ${formatCounted(count, "event")}: ${reason}`]), "lost", count),
      ),
      ...warnings.map((warning) => make("li", "", [warning])),
    ];
    if (!complete && !live && !warnings.length)
      items.push(make("li", "", ["The capture is unfinished or damaged."]));
    byId("caveats").hidden = !items.length;
    byId("caveats").replaceChildren(make("h2", "", ["Read with care"]), make("ul", "", items));
  }

  /** @param {Overview} overview */
  showTime(overview) {
    const times = { cpu: 0, gc: 0, gvlWait: 0, runnable: 0, blocked: 0 };
    for (const { field } of THREAD_STATES) times[field] = sumOf(overview.threads, (thread) => thread[field]);
    const wall = wallTime(times);
    const card = byId("time");
    card.hidden = !wall && !overview.gc;
    card.replaceChildren(make("h2", "", ["Where the time went"]));
    if (wall) {
      const figures = knownStates(overview).map(({ field, colour, title, meaning }) =>
        make("div", "", [
          make("div", "", [makeSwatch(colour), title]),
          withValue(make("strong", "", [formatDuration(times[field])]), field, times[field]),
          make("span", "faint", [overview.sampled ? `${formatShare(times[field], wall)} of all` : ""]),
          make("p", "", [
            overview.sampled || field !== "cpu" ? meaning : "Holding the GVL, whether or not on a processor.",
          ]),
        ]),
      );
      card.append(...describeTime(overview, times));
      // Idle threads would leave no room to see the rest.
      const awake = wall - times.blocked;
      const isMostlyBlocked = awake > 0 && awake < wall / 4;
      if (isMostlyBlocked)
        card.append(make("p", "faint", [`The ${formatShare(awake, wall)} that was not blocked:`]));
      const drawn = THREAD_STATES.filter(({ field }) => !isMostlyBlocked || field !== "blocked");
      if (knowsActivity(overview)) card.append(makeStateBar(times, drawn));
      card.append(make("div", "states", figures));
    }
    if (!overview.gc) return;
    const { count, majorCount, pause } = overview.gc;
    const pauses = make("p", "", [
      "The garbage collector made ",
      withValue(make("b", "", [formatCounted(count, "collection")]), "count", count),
      " (",
      withValue(make("span", "", [formatValue(majorCount, "count")]), "majorCount", majorCount),
      " major), and its pauses add up to ",
      withValue(make("b", "", [formatDuration(pause)]), "pause", pause),
      " by the clock, any wait for a processor included.",
    ]);
    pauses.id = "pauses";
    card.append(pauses);
  }

  async showHottest() {
    const { session } = this;
    const { type } = session;
    byId("hottest").hidden = !type;
    byId("own").hidden ||= !type;
    if (!type) return;
    const tree = await session.wholeTree(type);
    /** @type {(id: string, title: string, meaning: Content[], field: string, values: Float64Array) => number} */
    const list = (id, title, meaning, field, values) => {
      const rows = rankValues(values)
        .slice(0, HOTTEST_LISTED)
        .map((index) =>
          makeFunctionRow(
            session,
            tree.functions,
            index,
            [makeMeasure(field, values[index], tree)],
            (chosen) => session.set({ view: "functions", chosen, range: null, threads: null }),
          ),
        );
      byId(id).replaceChildren(make("h2", "", [title]), make("p", "faint", meaning), makeTable(rows));
      return rows.length;
    };
    const total = withValue(
      make("span", "", [formatValue(tree.total[0], type.unit)]),
      "whole",
      tree.total[0],
    );
    list(
      "hottest",
      "Hottest methods",
      tree.total[0]
        ? [`${type.title} in the method itself, out of `, total, "."]
        : [`${type.title}: none was recorded.`],
      "self",
      tree.functionSelf,
    );
    const listed = list(
      "own",
      "Hottest in your code",
      ["With the gems and built-in methods that it calls."],
      "own",
      tree.ownCosts(),
    );
    // With no library in sight, it would repeat the first list, or call another language's runtime yours.
    byId("own").hidden = !listed || !tree.functions.category.some(isLibrary);
  }

  /** @param {Overview} overview */
  showThreads(overview) {
    const { threads, processes, lanes } = overview;
    const states = knownStates(overview);
    const ranked = [...threads.keys()]
      .filter((index) => wallTime(threads[index]))
      .sort((a, b) => busyTime(threads[b]) - busyTime(threads[a]));
    const longest = ranked.reduce((most, index) => Math.max(most, wallTime(threads[index])), 0);
    const rows = ranked.slice(0, this.allThreads ? Infinity : THREADS_LISTED).map((index) => {
      const thread = threads[index];
      const bar = makeStateBar(thread, THREAD_STATES);
      bar.style.width = `${(100 * wallTime(thread)) / longest}%`;
      const where = `${processes.length > 1 ? `pid ${processes[thread.process].pid}, ` : ""}tid ${thread.tid}`;
      const row = make("tr", "", [
        make("td", "", [threadName(thread), make("span", "place", [where])]),
        make("td", "", [bar]),
        ...states.map(({ field }) =>
          withValue(
            make("td", thread[field] ? "number" : "number faint", [formatDuration(thread[field])]),
            field,
            thread[field],
          ),
        ),
      ]);
      Object.assign(row.dataset, { name: thread.name, tid: thread.tid });
      return makeChoosable(row, () =>
        this.session.set({ view: lanes.length ? "timeline" : "flame", threads: [index] }),
      );
    });
    const headings = [
      make("th", "", ["Thread"]),
      make("th"),
      ...states.map(({ title }) => make("th", "number", [title])),
    ];
    const card = byId("threads");
    card.hidden = !rows.length;
    card.replaceChildren(
      make("h2", "", ["Threads"]),
      make("p", "faint", [
        `The ${knowsActivity(overview) ? "busiest" : "longest in GC"} first. Choose one to see what it did.`,
      ]),
      makeTable(rows, headings),
    );
    if (ranked.length === rows.length) return;
    card.append(
      makeButton("more", [`Show all ${formatCounted(ranked.length, "thread")}`], () => {
        this.allThreads = true;
        this.showThreads(this.session.state.overview);
      }),
    );
  }

  /** @param {Overview} overview */
  showFacts({ facts, processes, started, lost, complete, warnings }) {
    // What another tool lost, it may not have said.
    const isWhole =
      complete && !lost.length && !warnings.length && !facts.some(([name]) => name === "imported");
    const entries = [
      ...(started === null
        ? []
        : [
            [
              "Recorded",
              new Date(started).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" }),
            ],
          ]),
      ...(isWhole ? [["Lost", "Nothing: the capture is complete"]] : []),
      ...facts,
      ...processes.map(({ pid, command, runtime }) => [
        withId("Process", pid),
        runtime ? `${command} (${runtime})` : command,
      ]),
    ];
    const list = make(
      "dl",
      "",
      entries.flatMap(([term, text]) => [make("dt", "", [term]), make("dd", "", [text])]),
    );
    byId("facts").replaceChildren(make("h2", "", ["About this capture"]), list);
  }
}
