// The chosen function, with its callers and its callees.

const NEIGHBOURS_LISTED = 50;

/**
 * @param {Session} session
 * @param {CallTree} tree
 * @param {string} id
 * @param {string} title
 * @param {Float64Array} values
 */
function makeNeighbourList(session, tree, id, title, values) {
  const ranked = rankValues(values);
  const rows = ranked.slice(0, NEIGHBOURS_LISTED).map((index) =>
    makeFunctionRow(session, tree.functions, index, [makeMeasure("total", values[index], tree)], (chosen) => {
      session.set({ chosen });
      byId(id).querySelector("tr")?.focus();
    }),
  );
  const list = make("div", "", [make("h3", "", [title]), makeTable(rows)]);
  list.id = id;
  if (!rows.length) list.append(make("p", "faint", ["Nothing that was recorded."]));
  if (ranked.length > rows.length)
    list.append(make("p", "faint", [`And ${ranked.length - rows.length} smaller ones.`]));
  return list;
}

/** @param {Session} session */
function showNeighbours(session) {
  const { tree, chosen, view } = session.state;
  if (!tree || view !== "functions") return;
  const index = chosen ? tree.find(chosen) : (rankValues(tree.functionSelf)[0] ?? -1);
  if (index < 0 || !tree.functionTotal[index]) {
    byId("neighbours").replaceChildren(
      make("p", "empty", ["Choose a function to see its callers and callees."]),
    );
    return;
  }
  const { functions } = tree;
  /** @param {number} value */
  const figure = (value) => make("b", "", [formatValue(value, tree.type.unit)]);
  byId("neighbours").replaceChildren(
    make("h2", "", [makeSwatch(categoryOf(functions, index)), functions.name[index]]),
    make("p", "faint", [placeOf(functions, index)]),
    make("p", "", [
      figure(tree.functionTotal[index]),
      " in all, of which ",
      figure(tree.functionSelf[index]),
      " in itself",
    ]),
    makeButton("", ["Find in the flame graph"], () => {
      session.set({ view: "flame", search: new Search(`/^${escapeRegExp(functions.name[index])}$/`) });
    }),
    makeNeighbourList(session, tree, "callers", "Called by", tree.callersOf(index)),
    makeNeighbourList(session, tree, "callees", "Calls", tree.calleesOf(index)),
  );
}
