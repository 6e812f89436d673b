// A flame graph with its root at the top: of the selection, or of a comparison.

/** The changes at which a box of a comparison gets a stronger colour, as in flamegraph.c. */
const CHANGE_SHADES = [0.05, 0.15, 0.3, 0.6];
const FLAME_MARGIN = 6;

class FlameView {
  /**
   * @param {Session} session
   * @param {HTMLElement} pane
   */
  constructor(session, pane) {
    this.session = session;
    this.surface = new Surface(make("canvas"), session.palette);
    this.content = make("div", "content", [this.surface.canvas]);
    this.scroller = make("div", "scroller", [this.content]);
    this.scroller.tabIndex = 0;
    this.scroller.setAttribute("role", "application");
    this.scroller.setAttribute("aria-label", "Flame graph. Arrows move from box to box, and Enter zooms.");
    this.scroller.setAttribute("aria-describedby", "tooltip");
    this.legend = make("span", "legend");
    this.reset = makeButton("", ["Reset zoom"], () => this.zoomTo(this.nodes?.root));
    this.reset.hidden = true;
    const direction = makeSwitch(
      [
        ["Top down", "Callers above the methods that they call"],
        ["Inverted", "The innermost frames first, with their callers below (i)"],
      ],
      (inverted) => session.set({ inverted }),
    );
    const folding = make("span", "legend", [make("span", "folded", ["underlined: folded"])]);
    folding.title = "Library frames lie between an underlined box and those below it. F unfolds them.";
    pane.append(
      make("div", "bar", [direction.element, this.reset, make("span", "spacer"), this.legend, folding]),
      this.scroller,
    );

    /** @type {{tree: CallTree, other: CallTree | null, isBase: boolean} | null} */
    this.shown = null;
    /** @type {FlameNodes | null} */
    this.nodes = null;
    /** @type {FlameNode | null} */
    this.focus = null;
    /** @type {FlameNode | null} */
    this.pointed = null;
    /** @type {{box: FlameNode, x: number, y: number, width: number}[]} */
    this.drawn = [];
    this.redraw = oncePerFrame(() => this.draw());
    this.listen();
    session.watch(["inverted", "folded", "search"], () => {
      direction.show(session.state.inverted);
      folding.hidden = !session.state.folded;
      this.build();
    });
    session.watch(["dark", "chosen"], this.redraw);
    session.watch(
      ["search"],
      oncePerFrame(() => this.revealMatch()),
    );
  }

  listen() {
    const { scroller, surface } = this;
    watchSize(scroller, this.redraw);
    scroller.addEventListener("scroll", this.redraw);
    scroller.addEventListener("keydown", (event) => this.press(event));
    scroller.addEventListener("blur", () => this.point(null, 0, 0));
    surface.canvas.addEventListener("pointermove", (event) =>
      this.point(this.boxAt(event), event.clientX, event.clientY),
    );
    surface.canvas.addEventListener("pointerleave", () => this.point(null, 0, 0));
    surface.canvas.addEventListener("click", (event) => this.zoomTo(this.boxAt(event)));
  }

  /**
   * @param {CallTree} tree Gives the widths.
   * @param {CallTree | null} [other] The other side of a comparison.
   * @param {boolean} [isBase] Which side `tree` is.
   */
  show(tree, other = null, isBase = false) {
    this.shown = { tree, other, isBase };
    const present = new Set(tree.functions.category.filter((_, index) => tree.functionTotal[index]));
    this.legend.replaceChildren(
      ...makeLegend(
        other
          ? [
              ["grew", "grew"],
              ["shrank", "shrank"],
            ]
          : [...CATEGORY_NAMES].filter(([name]) => present.has(name)),
      ),
    );
    this.build();
  }

  build() {
    if (!this.shown) return;
    const { state } = this.session;
    const { tree, other } = this.shown;
    const path = this.focus && this.nodes?.inverted === state.inverted ? this.nodes.pathTo(this.focus) : [];
    const foldable = foldableFunctions(state, tree.functions);
    if (!this.nodes?.isOf(tree, state.inverted, foldable)) {
      this.nodes = new FlameNodes(tree, other, state.inverted, foldable);
      this.focus = this.nodes.follow(path);
    }
    if (this.pointed) this.point(null, 0, 0);
    this.redraw();
  }

  /** @param {FlameNode | null | undefined} box */
  zoomTo(box) {
    if (!box || !this.nodes) return;
    this.focus = box;
    this.session.set({ chosen: box.parent ? functionKey(this.nodes.tree.functions, box.function) : "" });
    if (!box.parent) this.scroller.scrollTop = 0;
    this.draw();
  }

  /** Scrolls to the first level that has a match wide enough to see, unless one is in view. */
  revealMatch() {
    const { nodes, focus } = this;
    const matches = nodes && this.session.state.search.matches(nodes.tree.functions);
    if (
      !matches ||
      !focus ||
      !this.scroller.clientWidth ||
      this.drawn.some(({ box }) => matches[box.function])
    )
      return;
    if (!nodes.tree.functionTotal.some((total, index) => total && matches[index])) return;
    let level = [focus];
    while (level.length && !level.some((box) => matches[box.function]))
      level = level.flatMap((box) => nodes.childrenOf(box)).filter((box) => box.value > focus.value / 500);
    if (level.length) this.scroller.scrollTop = level[0].depth * BOX_HEIGHT - this.scroller.clientHeight / 3;
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const { x, y } = this.surface.locate(event);
    return (
      this.drawn.find((at) => x >= at.x && x < at.x + at.width && y >= at.y && y < at.y + BOX_HEIGHT)?.box ??
      null
    );
  }

  /**
   * @param {FlameNode | null} box
   * @param {number} x
   * @param {number} y
   */
  point(box, x, y) {
    if (box !== this.pointed) this.redraw();
    this.pointed = box;
    this.surface.canvas.style.cursor = box ? "pointer" : "";
    if (box && this.nodes) showTooltip(this.describe(this.nodes, box), x, y);
    else hideTooltip();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { nodes, focus, scroller } = this;
    if (!nodes || !focus || !/^(Arrow|Enter$|Home$)/.test(event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const box = this.pointed ?? focus;
    const siblings = box.parent ? nodes.childrenOf(box.parent) : [];
    const moves = new Map([
      ["ArrowUp", box.parent],
      ["ArrowDown", nodes.childrenOf(box)[0]],
      ["ArrowLeft", siblings[siblings.indexOf(box) - 1]],
      ["ArrowRight", siblings[siblings.indexOf(box) + 1]],
      ["Home", nodes.root],
    ]);
    const next = moves.get(event.key) ?? box;
    const inFocus = next.start >= focus.start && next.start + next.value <= focus.start + focus.value;
    if (event.key === "Enter" || !inFocus) this.zoomTo(next);
    const top = next.depth * BOX_HEIGHT;
    scroller.scrollTop = clamp(scroller.scrollTop, top + 2 * BOX_HEIGHT - scroller.clientHeight, top);
    this.draw();
    const corner = scroller.getBoundingClientRect();
    const x = this.drawn.find((at) => at.box === next)?.x ?? 0;
    this.point(next, corner.left + x, corner.top + top - scroller.scrollTop + BOX_HEIGHT / 2);
  }

  /**
   * @param {FlameNode} box
   * @returns {[number, number]} Its base value and its new one.
   */
  sidesOf(box) {
    return this.shown?.isBase ? [box.value, box.other] : [box.other, box.value];
  }

  /**
   * @param {FlameNodes} nodes
   * @param {FlameNode} box
   */
  describe(nodes, box) {
    const { functions, type } = nodes.tree;
    /** @type {(field: string, value: number) => HTMLElement} */
    const figure = (field, value) => withValue(make("b", "", [formatValue(value, type.unit)]), field, value);
    const rest = box.value - sumOf(nodes.childrenOf(box), (child) => child.value);
    const [base, now] = this.sidesOf(box);
    const figures = nodes.other
      ? [figure("base", base), " \u2192 ", figure("new", now), `, ${formatGrowth(base, now)}`]
      : [figure("total", box.value), `, ${formatShare(box.value, nodes.root.value)} of all`];
    if (!nodes.other && !nodes.inverted && box.parent)
      figures.push(
        "; ",
        figure("self", rest),
        box.hasFolded ? " in itself and the folded frames" : " in itself",
      );
    const folded = nodes.inverted
      ? "Library frames that called it are folded."
      : "Library frames that it called are folded into it.";
    return [
      make(
        "strong",
        "",
        box.parent
          ? [makeSwatch(categoryOf(functions, box.function)), functions.name[box.function]]
          : ["all"],
      ),
      make("span", "", figures),
      box.parent ? make("span", "faint", [shortPlace(placeOf(functions, box.function))]) : "",
      box.hasFolded ? make("span", "faint", [`${folded} F unfolds them.`]) : "",
    ];
  }

  /**
   * @param {FlameNodes} nodes
   * @param {FlameNode} box
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} opacity
   */
  paint(nodes, box, x, y, width, opacity) {
    const { surface } = this;
    const { palette, state } = this.session;
    const { functions, type } = nodes.tree;
    const matches = state.search.matches(functions);
    const inner = width > 3 ? width - 1 : width;
    /** @type {(fill: string, strength: number) => void} */
    const cover = (fill, strength) =>
      surface.rectangle(fill, x, y, inner, BOX_HEIGHT - 1, strength * (matches ? 0.45 : opacity));
    if (matches?.[box.function]) {
      surface.rectangle(palette.fill("match"), x, y, inner, BOX_HEIGHT - 1);
    } else if (nodes.other) {
      const [base, now] = this.sidesOf(box);
      const change = Math.abs(now - base) / (base + 0.01 * this.sidesOf(nodes.root)[0]);
      const shade = CHANGE_SHADES.filter((least) => change > least).length;
      cover(palette.fill("same"), 1);
      if (shade) cover(palette.fill(now > base ? "grew" : "shrank"), shade / CHANGE_SHADES.length);
    } else {
      cover(box.parent ? palette.functionFill(functions, box.function) : palette.fill("other"), 1);
    }
    if (box.hasFolded) surface.pile(x, y, inner);
    if (width < NARROWEST_LABEL) return;
    const name = box.parent ? functions.name[box.function] : "all";
    const figure = nodes.other ? formatGrowth(...this.sidesOf(box)) : formatValue(box.value, type.unit);
    surface.label(name, x, y, inner);
    const room = surface.measure(figure) + 9;
    if (surface.measure(name.slice(0, LONGEST_LABEL)) + room + 14 > inner) return;
    surface.context.globalAlpha = 0.65;
    surface.context.fillText(figure, x + inner - room + 4, y + BOX_HEIGHT / 2);
  }

  draw() {
    const { nodes, focus, scroller, surface } = this;
    if (!nodes || !focus || !scroller.clientWidth) return;
    surface.begin(scroller.clientWidth, scroller.clientHeight);
    this.reset.hidden = !focus.parent;
    this.drawn = [];
    const { scrollTop } = scroller;
    const across = surface.width - 2 * FLAME_MARGIN;
    const scale = across / focus.value;
    let rows = 0;
    for (const pending = focus.value ? [nodes.root] : []; pending.length;) {
      const box = /** @type {FlameNode} */ (pending.pop());
      const y = box.depth * BOX_HEIGHT + FLAME_MARGIN - scrollTop;
      // How deep it goes below the window isn't worked out until someone scrolls there.
      rows = Math.max(rows, y > 3 * surface.height ? nodes.tree.depth + 1 : box.depth + 1);
      if (y > 3 * surface.height) continue;
      const isCaller = box.depth < focus.depth;
      for (const child of nodes.childrenOf(box)) {
        if (
          isCaller
            ? child.start <= focus.start && focus.start < child.start + child.value
            : child.value * scale >= 0.4
        )
          pending.push(child);
        else if (!isCaller) break;
      }
      if (y < -BOX_HEIGHT || y > surface.height) continue;
      const x = FLAME_MARGIN + (isCaller ? 0 : (box.start - focus.start) * scale);
      const width = isCaller ? across : box.value * scale;
      this.paint(nodes, box, x, y, width, isCaller ? 0.5 : 1);
      this.drawn.push({ box, x, y, width });
    }
    const chosen = this.session.state.chosen ? nodes.tree.find(this.session.state.chosen) : -1;
    for (const { box, x, y, width } of this.drawn)
      if (box === this.pointed || (chosen >= 0 && box.function === chosen && width > 3))
        surface.outline(x, y, width);
    if (!focus.value) surface.label("Nothing was recorded in this selection.", 8, 12, across, "faint");
    this.content.style.height = `${rows * BOX_HEIGHT + 2 * FLAME_MARGIN}px`;
  }
}
