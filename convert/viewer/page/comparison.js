// The view of a capture against its base: the verdict, and what changed as a flame graph and as a table.

const VERDICT_TITLES = { pass: "No regression", regression: "Regression", inconclusive: "Inconclusive" };

/**
 * @param {string} field
 * @param {number} value
 * @param {Unit} unit
 */
function makeNumber(field, value, unit) {
  return withValue(make("td", "number", [formatValue(value, unit)]), field, value);
}

/**
 * @param {string} field
 * @param {number} base
 * @param {number} now
 * @param {Unit} unit
 */
function makeChange(field, base, now, unit) {
  const change = now - base;
  const amount = change ? `${change > 0 ? "+" : "\u2212"}${formatValue(Math.abs(change), unit)}` : "";
  const cell = make("td", `measure ${change > 0 ? "grew" : "shrank"}`, [
    amount,
    make("span", "faint", [formatGrowth(base, now)]),
  ]);
  return withValue(cell, field, change);
}

/**
 * @param {Session} session
 * @param {Comparison} comparison
 * @param {CallTree} base
 * @param {CallTree} now
 */
function showVerdict(session, { verdict, reasons, regressions, baseTitle, type }, base, now) {
  /** @type {(field: string, tree: CallTree) => HTMLElement} */
  const total = (field, tree) =>
    withValue(make("b", "", [formatValue(tree.total[0], type.unit)]), field, tree.total[0]);
  const section = byId("verdict");
  section.dataset.value = verdict;
  section.append(
    make("h2", "", [VERDICT_TITLES[verdict]]),
    make("p", "lead", [
      `${type.title} per run went from `,
      total("base", base),
      " to ",
      total("new", now),
      ` (${formatGrowth(base.total[0], now.total[0])}).`,
    ]),
    make("p", "faint", [`The base is ${baseTitle}`]),
    make("p", "faint", [now.profile.note]),
    make(
      "ul",
      "",
      reasons.map((reason) => make("li", "", [reason])),
    ),
  );
  if (!regressions.length) return;
  const rows = regressions.map((regression) => {
    const row = make("tr", "", [
      makeNumber("base", regression.base, type.unit),
      makeNumber("new", regression.new, type.unit),
      makeChange("change", regression.base, regression.new, type.unit),
      make("td", "", [regression.name]),
    ]);
    row.dataset.name = regression.name;
    const index = now.functions.name.indexOf(regression.name);
    return makeChoosable(row, () =>
      session.set({ chosen: index < 0 ? "" : functionKey(now.functions, index) }),
    );
  });
  const headings = [
    ["number", "Base"],
    ["number", "New"],
    ["measure", "Change"],
    ["", "What regressed, worst first"],
  ];
  section.append(
    makeTable(
      rows,
      headings.map(([className, title]) => make("th", className, [title])),
    ),
  );
}

/**
 * @param {FunctionTable} table
 * @param {CallTree} base
 * @param {CallTree} now
 * @param {"functionSelf" | "functionTotal"} measure
 */
function showChanges(table, base, now, measure) {
  const { unit } = now.type;
  const [before, after] = [base[measure], now[measure]];
  /** @type {(title: string, values: Float64Array) => Column} */
  const side = (title, values) => ({
    title,
    hint: "The mean per run",
    className: "number",
    value: (index) => values[index],
    cell: (index) => makeNumber(title.toLowerCase(), values[index], unit),
  });
  table.show(now.functions, rankValues(before.map((value, index) => value + after[index])), [
    side("Base", before),
    side("New", after),
    {
      title: "Change",
      hint: "As measured, noise included. The verdict allows for noise.",
      className: "measure",
      value: (index) => after[index] - before[index],
      cell: (index) => makeChange("change", before[index], after[index], unit),
    },
  ]);
}

/**
 * Returns the new side's tree.
 * @param {Session} session
 * @param {Comparison} comparison
 */
function showComparison(session, comparison) {
  const now = new CallTree(comparison.profile, comparison.type);
  const base = new CallTree(comparison.profile, comparison.type, comparison.baseSelf);
  session.decideFolding(now);
  showVerdict(session, comparison, base, now);

  const flame = new FlameView(session, byId("diff-flame"));
  /** @param {boolean} isBase */
  const chooseWidths = (isBase) => {
    widths.show(isBase);
    flame.show(isBase ? base : now, isBase ? now : base, isBase);
  };
  const widths = makeSwitch(
    [
      ["New", "Widths from the new capture"],
      ["Base", "Widths from the base, which shows what is gone"],
    ],
    chooseWidths,
  );
  flame.reset.before(widths.element);
  chooseWidths(false);

  /** @param {boolean} isTotal */
  const chooseMeasure = (isTotal) => {
    measure.show(isTotal);
    showChanges(table, base, now, isTotal ? "functionTotal" : "functionSelf");
  };
  const measure = makeSwitch(
    [
      ["Self", "In the function itself"],
      ["Total", "With all that it calls"],
    ],
    chooseMeasure,
  );
  const folding = makeButton("", [], () => session.fold(!session.state.folded));
  session.watch(["folded"], () =>
    folding.replaceChildren(session.state.folded ? "Unfold libraries" : "Fold libraries"),
  );
  flame.reset.before(folding);
  byId("diff-table").append(make("div", "bar", [measure.element]));
  const table = new FunctionTable(session, byId("diff-table"));
  table.sortedBy = 2;
  chooseMeasure(false);
  return now;
}
