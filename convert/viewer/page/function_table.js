// Tables of functions: the rows that they all share, and the long one that can be sorted.

const FIRST_ROWS = 100;
const MORE_ROWS = 1000;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} hint
 * @property {string} className
 * @property {(index: number) => number} value What it is sorted by.
 * @property {(index: number) => HTMLElement} cell
 */

/**
 * A value with its share, over a bar of that length.
 * @param {string} field
 * @param {number} value
 * @param {CallTree} tree
 */
function makeMeasure(field, value, tree) {
  const whole = tree.total[0];
  const cell = make("td", "measure", [
    formatValue(value, tree.type.unit),
    make("span", "faint", [formatShare(value, whole)]),
  ]);
  cell.style.setProperty("--share", `${whole ? (100 * value) / whole : 0}%`);
  return withValue(cell, field, value);
}

/**
 * @param {Session} session
 * @param {Functions} functions
 * @param {number} index
 * @param {HTMLElement[]} cells
 * @param {(key: string) => void} choose
 */
function makeFunctionRow(session, functions, index, cells, choose) {
  const name = functions.name[index];
  const place = placeOf(functions, index);
  const label = make("td", "", [
    makeSwatch(categoryOf(functions, index)),
    make("span", "name", [name]),
    make("span", "place", [shortPlace(place)]),
  ]);
  label.title = `${name}\n${place}`;
  const row = make("tr", session.state.search.matches(functions)?.[index] ? "match" : "", [...cells, label]);
  row.dataset.name = name;
  return makeChoosable(row, () => choose(functionKey(functions, index)));
}

/**
 * A row that acts on a click or on Enter, and from which the arrows lead to its neighbours.
 * @param {HTMLTableRowElement} row
 * @param {() => void} action
 */
function makeChoosable(row, action) {
  row.tabIndex = -1;
  row.addEventListener("click", action);
  row.addEventListener("keydown", (event) => {
    if (!["Enter", "ArrowDown", "ArrowUp"].includes(event.key)) return;
    event.preventDefault();
    const next = event.key === "ArrowDown" ? row.nextElementSibling : row.previousElementSibling;
    if (event.key === "Enter") action();
    else if (next instanceof HTMLElement) next.focus();
  });
  return row;
}

/**
 * Tab stops at its first row only.
 * @param {HTMLElement[]} rows
 * @param {HTMLElement[]} [headings]
 */
function makeTable(rows, headings) {
  if (rows.length) rows[0].tabIndex = 0;
  const body = make("tbody", "", rows);
  return make("table", "", headings ? [make("thead", "", [make("tr", "", headings)]), body] : [body]);
}

class FunctionTable {
  /**
   * @param {Session} session
   * @param {HTMLElement} pane
   */
  constructor(session, pane) {
    this.session = session;
    this.scroller = pane.appendChild(make("div", "scroller"));
    /** @type {{functions: Functions, indexes: number[], columns: Column[]} | null} */
    this.shown = null;
    /** The column after the last is that of the names. */
    this.sortedBy = 0;
    this.ascending = false;
    this.limit = FIRST_ROWS;
    /** @type {Map<string, HTMLElement>} */
    this.rows = new Map();
    session.watch(["search"], () => this.render());
    session.watch(["chosen", "view"], () => this.markChosen(true));
  }

  /**
   * @param {Functions} functions
   * @param {number[]} indexes Ties stay in this order.
   * @param {Column[]} columns
   */
  show(functions, indexes, columns) {
    this.shown = { functions, indexes, columns };
    this.render();
  }

  /** @param {boolean} scroll */
  markChosen(scroll) {
    for (const [key, row] of this.rows)
      row.setAttribute("aria-current", String(key === this.session.state.chosen));
    const row = this.rows.get(this.session.state.chosen);
    if (!row || !scroll) return;
    const { scroller } = this;
    scroller.scrollTop = clamp(
      scroller.scrollTop,
      row.offsetTop + row.offsetHeight - scroller.clientHeight,
      row.offsetTop - 2 * row.offsetHeight,
    );
  }

  /**
   * @param {Pick<Column, "title" | "hint" | "className">} column
   * @param {number} position
   */
  makeHeading({ title, hint, className }, position) {
    const button = makeButton("plain", [title], () => {
      this.ascending = position === this.sortedBy ? !this.ascending : position === this.shown?.columns.length;
      this.sortedBy = position;
      this.render();
      this.scroller.scrollTop = 0;
      this.scroller.querySelectorAll("button")[position].focus();
    });
    const heading = make("th", className, [button]);
    heading.title = hint;
    if (position === this.sortedBy)
      heading.setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    return heading;
  }

  render() {
    if (!this.shown) return;
    const { session, scroller } = this;
    const { functions, indexes, columns } = this.shown;
    const { name } = functions;
    const matches = session.state.search.matches(functions);
    const value = columns[this.sortedBy]?.value;
    const sign = this.ascending ? 1 : -1;
    const listed = indexes.filter((index) => !matches || matches[index]);
    listed.sort(
      (a, b) => sign * (value ? value(a) - value(b) : Number(name[a] > name[b]) - Number(name[a] < name[b])),
    );

    const focused = [...this.rows].find(([, row]) => row === document.activeElement)?.[0] ?? "";
    this.rows.clear();
    const rows = listed.slice(0, this.limit).map((index) => {
      const row = makeFunctionRow(
        session,
        functions,
        index,
        columns.map(({ cell }) => cell(index)),
        (chosen) => session.set({ chosen }),
      );
      this.rows.set(functionKey(functions, index), row);
      return row;
    });
    const title = matches
      ? `Function (${formatValue(listed.length, "count")} of ${formatValue(indexes.length, "count")} match)`
      : "Function";
    const headings = [...columns, { title, hint: "", className: "" }].map((column, position) =>
      this.makeHeading(column, position),
    );
    scroller.replaceChildren(makeTable(rows, headings));
    if (listed.length > rows.length) {
      scroller.append(
        makeButton("more", [`Show more (${formatValue(listed.length - rows.length, "count")} left)`], () => {
          this.limit += MORE_ROWS;
          this.render();
        }),
      );
    }
    this.markChosen(false);
    this.rows.get(focused)?.focus({ preventScroll: true });
  }
}

/**
 * @param {FunctionTable} table
 * @param {CallTree} tree
 */
function showCosts(table, tree) {
  /** @type {(title: string, hint: string, values: Float64Array) => Column} */
  const column = (title, hint, values) => ({
    title,
    hint,
    className: "measure",
    value: (index) => values[index],
    cell: (index) => makeMeasure(title.toLowerCase(), values[index], tree),
  });
  table.show(tree.functions, rankValues(tree.functionTotal), [
    column("Self", "In the function itself", tree.functionSelf),
    column("Total", "In it and all that it calls, once however often it recurs", tree.functionTotal),
  ]);
}
