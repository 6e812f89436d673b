// What is around the views: the tabs, the choice of profile, the search, the selection's bar, and the keys.

/** @param {Overview} overview */
function availableViews({ comparison, lanes, live, profiles }) {
  return [
    ...(comparison ? ["comparison"] : []),
    "summary",
    ...(lanes.length || live ? ["timeline"] : []),
    ...(profiles.length || live ? ["flame", "functions"] : []),
  ];
}

/**
 * Leaves a list alone unless its choices differ, because a change would close it.
 * @param {HTMLSelectElement} select
 * @param {string[][]} choices Values and labels.
 * @param {string} value
 */
function fillSelect(select, choices, value) {
  const { options } = select;
  if (
    options.length !== choices.length ||
    choices.some(([key, label], at) => options[at].value !== key || options[at].textContent !== label)
  ) {
    select.replaceChildren();
    for (const [key, label] of choices) select.append(new Option(label, key));
  }
  if (select.value !== value) select.value = value;
}

/** @param {Session} session */
function enableTabs(session) {
  const tabs = [...byId("tabs").querySelectorAll("button")];
  for (const tab of tabs) tab.addEventListener("click", () => session.set({ view: tab.dataset.view }));
  session.watch(["view", "overview"], () => {
    const { view, overview } = session.state;
    for (const tab of tabs) {
      tab.hidden = !availableViews(overview).includes(tab.dataset.view ?? "");
      tab.setAttribute("aria-current", String(tab.dataset.view === view));
      if (tab.dataset.view === "summary")
        tab.title = overview.lost.length || overview.warnings.length ? "It has warnings" : "";
    }
    byId("summary").hidden = view !== "summary";
    byId("comparison").hidden = view !== "comparison";
    byId("explorer").hidden = view === "summary" || view === "comparison";
    byId("explorer").dataset.view = view;
    byId("title").textContent = byId("title").title = overview.title;
    document.title = `${overview.title} \u2013 rtrace`;
  });
  session.watch(["view"], hideTooltip);
}

/** @param {Session} session */
function enableProfiles(session) {
  const select = /** @type {HTMLSelectElement} */ (byId("profile"));
  select.addEventListener("change", () => session.set({ profile: select.value }));
  session.watch(["profile", "overview", "view"], () => {
    const { overview, profile, view } = session.state;
    fillSelect(
      select,
      overview.profiles.map(({ name, title }) => [name, title]),
      profile,
    );
    select.hidden = view === "comparison" || !overview.profiles.length;
  });
}

/**
 * @param {Session} session
 * @param {CallTree | null} compared
 */
function enableSearch(session, compared) {
  const input = /** @type {HTMLInputElement} */ (byId("search"));
  input.addEventListener("input", () => session.set({ search: new Search(input.value) }));
  session.watch(["search", "tree", "view"], () => {
    const { search, view } = session.state;
    const tree = view === "comparison" ? compared : session.state.tree;
    const matches = tree && search.matches(tree.functions);
    const value = matches ? tree.valueWith(matches) : 0;
    if (input.value !== search.text) input.value = search.text;
    withValue(byId("matched"), "matched", value).textContent = matches
      ? `${formatShare(value, tree.total[0])} match`
      : search.problem;
  });
}

/** @param {Session} session */
function enableThreadChoice(session) {
  const select = /** @type {HTMLSelectElement} */ (byId("thread"));
  select.addEventListener("change", () =>
    session.set({ threads: select.value ? parseNumbers(select.value) : null }),
  );
  session.watch(["threads", "overview"], () => {
    const { overview, threads } = session.state;
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    overview.threads.forEach((thread, index) => addToGroup(groups, thread.process, index));
    const choices = [["", "All threads"]];
    for (const [process, own] of groups) {
      const { pid, command } = overview.processes[process];
      if (groups.size > 1 && own.length > 1)
        choices.push([own.join("-"), `${withId("Process", pid)}: ${command.slice(0, 60)}`]);
      for (const index of own) {
        const thread = overview.threads[index];
        choices.push([String(index), `\u2003${threadName(thread)}${thread.tid ? ` (${thread.tid})` : ""}`]);
      }
    }
    const value = threads?.join("-") ?? "";
    if (threads && !choices.some(([key]) => key === value))
      choices.push([value, formatCounted(threads.length, "thread")]);
    fillSelect(select, choices, value);
  });
}

/**
 * Says what was added up, which may be more than was selected.
 * @param {Session} session
 */
function showScope({ state }) {
  const { tree, range, following, overview } = state;
  byId("explorer").classList.toggle("unanswered", !tree);
  if (!tree) return;
  const added = tree.profile.range;
  const label = byId("range");
  withValue(byId("total"), "whole", tree.total[0]).textContent =
    `${tree.type.title}: ${formatValue(tree.total[0], tree.type.unit)}`;
  Object.assign(label.dataset, { begin: added?.[0] ?? "", end: added?.[1] ?? "" });
  if (added && (range || following)) {
    const isWider = range && (added[0] < range[0] || added[1] > range[1]);
    label.textContent = `from ${formatInterval(added)}${isWider ? ", the nearest that can be added up exactly" : ""}`;
  } else if (range && !tree.type.timed) {
    label.textContent = "in the whole capture: this profile can't be divided by time";
  } else {
    const hint =
      overview.lanes.length && tree.type.timed
        ? [make("span", "faint", [" (drag along the time axis to select a part)"])]
        : [];
    label.replaceChildren("in the whole capture", ...hint);
  }
  const isTraced =
    !overview.sampled && /^(cpu|wall)$/.test(tree.type.name) && overview.threads.some(wallTime);
  byId("note").textContent = byId("note").title =
    `${isTraced ? "No samples: only traced states and GC pauses count. " : ""}${tree.profile.note}`;
}

/** @param {Session} session */
function enableScope(session) {
  const fold = /** @type {HTMLInputElement} */ (byId("fold"));
  fold.addEventListener("change", () => session.fold(fold.checked));
  session.watch(["folded"], () => (fold.checked = session.state.folded));
  byId("clear").addEventListener("click", () => session.set({ range: null, threads: null }));
  session.watch(["tree"], () => showScope(session));
  session.watch(
    ["range", "threads"],
    () => (byId("clear").hidden = !session.state.range && !session.state.threads),
  );
  enableThreadChoice(session);
}

/**
 * @param {Session} session
 * @param {TimelineInput} timeline
 */
function enableKeys(session, timeline) {
  const { state, palette } = session;
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const actions = new Map([
    ["?", () => help.showModal()],
    ["/", () => search.select()],
    ["t", () => palette.choose(!palette.dark)],
    ["f", () => session.fold(!state.folded)],
    ["i", () => session.set({ inverted: !state.inverted })],
    ["p", () => toggleFollowing(session)],
    [
      "escape",
      () =>
        session.set(
          state.search.text ? { search: new Search("") } : { range: null, threads: null, chosen: "" },
        ),
    ],
  ]);
  byId("help-button").addEventListener("click", () => help.showModal());
  byId("help-close").addEventListener("click", () => help.close());
  byId("theme").addEventListener("click", () => palette.choose(!palette.dark));
  addEventListener("keydown", (event) => {
    const { target } = event;
    const key = event.key.toLowerCase();
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || help.open) return;
    if (target === search) {
      if (key === "escape") session.set({ search: new Search("") });
      if (key === "escape" || key === "enter") search.blur();
      return;
    }
    if (target instanceof HTMLSelectElement && /^(arrow|enter)/.test(key)) return;
    if (key === "enter" && target instanceof HTMLButtonElement) return;
    const view = /^[1-5]$/.test(key) && availableViews(state.overview)[Number(key) - 1];
    const action = view ? () => session.set({ view }) : actions.get(key);
    action?.();
    if (action || (state.view === "timeline" && timeline.press(key))) event.preventDefault();
  });
}
