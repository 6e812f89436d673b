// Follows a capture that is still being written.

const LIVE_PERIOD = 100;
/** In milliseconds, as is the one above: for the profile, and for everything while paused. */
const GENTLE_PERIOD = 1000;
const NOTABLE_SILENCE = 3000;

/** @param {Session} session */
function toggleFollowing(session) {
  const { overview, following } = session.state;
  if (following) session.pause();
  else if (overview.live) session.set({ following: true, range: null, window: openingWindow(overview) });
}

/**
 * @param {Session} session
 * @param {Overview} overview
 */
function takeOverview(session, overview) {
  const { following, profile } = session.state;
  const known = overview.profiles.some(({ name }) => name === profile);
  session.set({
    overview,
    profile: known ? profile : (overview.profiles[0]?.name ?? ""),
    following: following && overview.live,
    window: following ? openingWindow(overview) : session.state.window,
  });
}

/**
 * A stopped recorder or a stalled tunnel gives no error, so the badge says how old the news is.
 * @param {Session} session
 */
function enableLiveBadge(session) {
  const { state } = session;
  const badge = byId("live");
  let grewAt = 0;
  byId("pause").addEventListener("click", () => toggleFollowing(session));
  session.watch(["following"], () => {
    badge.dataset.state = state.following ? "following" : "paused";
    byId("live-state").textContent = state.following ? "Live" : "Paused";
    byId("pause").textContent = state.following ? "Pause" : "Resume";
  });
  session.watch(["overview"], () => {
    badge.hidden = !state.overview.live;
    if (badge.dataset.value !== String(state.overview.end)) grewAt = performance.now();
    badge.dataset.value = String(state.overview.end);
  });
  setInterval(() => {
    const silence = performance.now() - grewAt;
    byId("live-delay").textContent =
      silence > NOTABLE_SILENCE ? `nothing new for ${Math.floor(silence / 1000)} s` : "";
  }, GENTLE_PERIOD / 2);
}

/**
 * @param {Session} session
 * @param {TimelineView} timeline
 */
async function followLive(session, timeline) {
  const { state } = session;
  enableLiveBadge(session);
  let polledAt = performance.now();
  let profiledAt = polledAt;
  while (state.overview.live) {
    await new Promise((resolve) =>
      setTimeout(resolve, Math.max(20, polledAt + LIVE_PERIOD - performance.now())),
    );
    if ((!state.following || document.hidden) && performance.now() < polledAt + GENTLE_PERIOD) continue;
    await timeline.queue.running;
    polledAt = performance.now();
    try {
      takeOverview(session, await session.source.overview());
    } catch (error) {
      session.set({ following: false, overview: { ...state.overview, live: false } });
      showProblem(error);
      return;
    }
    if (state.following && polledAt > profiledAt + GENTLE_PERIOD && !session.profileQueue.running) {
      profiledAt = polledAt;
      session.loadProfile(true);
    }
  }
  if (!state.overview.complete)
    showProblem(["The recording broke off.", ...state.overview.warnings].join("\n"));
  session.loadProfile();
}
