// Starts the page. The other files only declare things, and this one comes last.

/** @returns {Promise<Source>} */
async function openSource() {
  return document.body.dataset.served === undefined ? openEmbedded() : openServed();
}

/** @param {Session} session */
function showProfiles(session) {
  const flame = new FlameView(session, byId("flame"));
  const table = new FunctionTable(session, byId("table"));
  session.watch(["tree"], () => {
    const { tree } = session.state;
    if (!tree) return;
    flame.show(tree);
    showCosts(table, tree);
  });
  session.watch(["tree", "chosen", "view", "search"], () => showNeighbours(session));
  session.watch(["profile", "range", "threads"], () => session.loadProfile());
}

async function startPage() {
  document.documentElement.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches
    ? "dark"
    : "light";
  document.body.dataset.state = "loading";
  const source = await openSource();
  const overview = await source.overview();
  const session = new Session(source, overview);
  keepAddress(session);
  enableTabs(session);
  enableProfiles(session);
  enableScope(session);
  enableDivider();
  enableSearch(session, overview.comparison && showComparison(session, overview.comparison));
  new SummaryView(session);
  new Strip(session);
  const timeline = new TimelineView(session);
  enableKeys(session, new TimelineInput(timeline));
  showProfiles(session);
  document.body.dataset.state = "ready";
  if (overview.live) await followLive(session, timeline);
}

startPage().catch((error) => {
  document.body.dataset.state = "failed";
  showProblem(error);
});
