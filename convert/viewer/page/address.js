// Keeps the view in the address's fragment, so that a reload or a link comes back to it.

/**
 * @param {string | null} text
 * @returns {number[]}
 */
function parseNumbers(text) {
  return text && /^\d{1,19}(-\d{1,19})*$/.test(text) ? text.split("-").map(Number) : [];
}

/** @param {Session} session */
function readAddress(session) {
  const fields = new URLSearchParams(location.hash.slice(1));
  const { overview } = session.state;
  const view = fields.get("view") ?? "";
  const profile = fields.get("profile") ?? "";
  const threads = [...new Set(parseNumbers(fields.get("threads")))].filter(
    (thread) => thread < overview.threads.length,
  );
  if (availableViews(overview).includes(view)) session.set({ view });
  if (overview.profiles.some(({ name }) => name === profile)) session.set({ profile });
  if (fields.has("folded")) session.fold(fields.get("folded") === "1");
  session.set({
    threads: threads.length ? threads : null,
    inverted: fields.has("inverted"),
    search: new Search(fields.get("search") ?? ""),
  });
  if (overview.live) return;
  const [range, shown] = ["range", "window"].map((name) => parseNumbers(fields.get(name)));
  session.set({ range: range.length === 2 ? session.clip([range[0], range[1]]) : null });
  if (shown.length === 2) session.showWindow(shown[0], shown[1] - shown[0]);
}

/** @param {Session} session */
function writeAddress({ state, extent, foldingDecided }) {
  const isZoomed = !state.overview.live && state.window[1] - state.window[0] < extent[1] - extent[0];
  const fields = Object.entries({
    view: state.view,
    profile: state.profile === state.overview.profiles[0]?.name ? "" : state.profile,
    window: isZoomed ? state.window.map(Math.round).join("-") : "",
    range: state.range?.join("-") ?? "",
    threads: state.threads?.join("-") ?? "",
    search: state.search.text,
    inverted: state.inverted ? "1" : "",
    folded: foldingDecided ? String(Number(state.folded)) : "",
  });
  const fragment = `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
  if (fragment !== location.hash) history.replaceState(null, "", fragment);
}

/** @param {Session} session */
function keepAddress(session) {
  let pending = false;
  readAddress(session);
  addEventListener("hashchange", () => readAddress(session));
  // Browsers limit how often a page may change its address.
  session.watch(["view", "profile", "window", "range", "threads", "search", "inverted", "folded"], () => {
    if (pending) return;
    pending = true;
    setTimeout(() => {
      pending = false;
      writeAddress(session);
    }, 400);
  });
}
