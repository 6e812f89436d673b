// Draws an interval of time across a surface: ticks, boxes, moments, counters and the selected range.

const TICK_SPACING = 110;

class TimePainter {
  /**
   * @param {Surface} surface
   * @param {Interval} interval
   */
  constructor(surface, [begin, end]) {
    this.surface = surface;
    this.palette = surface.palette;
    this.begin = begin;
    this.end = end;
    this.scale = surface.width / (end - begin);
  }

  /**
   * Kept near the surface, since a canvas loses precision far from it.
   * @param {number} time
   */
  x(time) {
    return clamp((time - this.begin) * this.scale, -2, this.surface.width + 2);
  }

  /** @param {number} x */
  time(x) {
    return this.begin + x / this.scale;
  }

  /** Round times. Where their labels would be long, they count from `origin`. */
  ticks() {
    const least = Math.max(TICK_SPACING / this.scale, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const [unit, size] = TIME_UNITS[clamp(Math.floor(Math.log10(step) / 3), 0, 3)];
    const origin = step < 1e6 ? Math.floor(this.begin / (size * 1000)) * size * 1000 : 0;
    const ticks = [];
    for (
      let time = Math.ceil(this.begin / step) * step;
      time <= this.end && ticks.length < 200;
      time += step
    ) {
      const label =
        step < 1e6 || (step < 1e9 && this.end < 1e9)
          ? `${origin ? "+" : ""}${formatValue((time - origin) / size, "count")} ${unit}`
          : formatInstant(time, step);
      ticks.push({ x: Math.round(this.x(time)), label });
    }
    return { ticks, origin: origin ? formatInstant(origin, size * 1000) : "" };
  }

  /**
   * @param {LaneBoxes} lane
   * @param {number} top
   * @param {number} levels How many there is room for.
   * @param {boolean[] | null} matches
   */
  boxes(lane, top, levels, matches) {
    const { surface, palette } = this;
    const { begin, end, count } = lane.boxes;
    const isState = lane.kind === "states" || lane.kind === "gvl";
    const hasShades = lane.kind === "samples" || lane.kind === "calls" || lane.kind === "spans";
    /** @type {number[]} By level. A pixel is painted once. */
    const paintedTo = [];
    for (let box = 0; box < lane.count && begin[box] <= this.end; box++) {
      const level = lane.level[box];
      if (level < 0 || end[box] < this.begin) continue;
      const x = this.x(begin[box]);
      const width = Math.max(this.x(end[box]) - x, isState ? 0 : 1);
      const y = top + Math.min(level, levels) * BOX_HEIGHT;
      const found = matches?.[lane.boxes.function[box]];
      if (
        level > levels ||
        y < -BOX_HEIGHT ||
        y > surface.height ||
        (!isState && !found && x + width < paintedTo[level] + 0.5)
      )
        continue;
      paintedTo[level] = x + width;
      if (level === levels) {
        // A sliver, where the stack goes on below the lane's edge.
        surface.rectangle(palette.get("faint"), x, y, width, 2);
        continue;
      }
      const inner = width > 3 && !isState ? width - 1 : width;
      const fill = found
        ? palette.fill("match")
        : palette.fill(lane.colour(box), hasShades ? shadeOf(lane.name(box)) : 1);
      surface.rectangle(fill, x, y, inner, BOX_HEIGHT - 1, matches && !found ? 0.45 : 1);
      if (count[box] !== 1) surface.rectangle(surface.hatching(), x, y, inner, BOX_HEIGHT - 1);
      if (lane.hasFolded[box]) surface.pile(x, y, inner);
      const left = Math.max(x, 0);
      const room = x + inner - left;
      if (room < NARROWEST_LABEL || (isState && room < surface.measure(lane.name(box)) + 8)) continue;
      const times = count[box] > 1 ? `${formatValue(count[box], "count")} \u00d7 ` : "";
      surface.label(
        times + lane.name(box),
        left,
        y,
        room,
        isState && lane.colour(box) === "blocked" ? "faint" : "box-ink",
      );
    }
  }

  /**
   * @param {LaneBoxes} lane
   * @param {number} top
   * @param {boolean[] | null} matches
   */
  moments(lane, top, matches) {
    const { surface, palette } = this;
    const { context } = surface;
    const { begin, end, count } = lane.boxes;
    const middle = top + BOX_HEIGHT / 2;
    for (let box = 0; box < lane.count && begin[box] <= this.end; box++) {
      if (end[box] < this.begin) continue;
      const [x, last] = [this.x(begin[box]), this.x(end[box])];
      context.fillStyle = context.strokeStyle = palette.get(
        matches?.[lane.boxes.function[box]] ? "found" : "accent",
      );
      context.lineWidth = 1;
      context.beginPath();
      for (const [across, down] of [
        [x - 4, 0],
        [x, -5],
        [last, -5],
        [last + 4, 0],
        [last, 5],
        [x, 5],
      ])
        context.lineTo(across, middle + down);
      context.closePath();
      context.fill();
      if (count[box] !== 1) {
        context.fillStyle = surface.hatching();
        context.fill();
      }
      const room = (box + 1 < lane.count ? this.x(begin[box + 1]) : surface.width) - last - 8;
      surface.label(
        `${count[box] > 1 ? `${count[box]} \u00d7 ` : ""}${lane.name(box)}`,
        last + 4,
        top,
        room,
        "ink",
      );
    }
  }

  /**
   * Steps, from zero or the least value to the largest. A value holds until the next.
   * @param {LaneBoxes} lane
   * @param {number} top
   * @param {number} last The end of the capture, which a live window may reach beyond.
   */
  counter(lane, top, last) {
    const { surface, palette } = this;
    const { begin, value = [] } = lane.boxes;
    const finite = value.filter(Number.isFinite);
    const low = finite.reduce((a, b) => Math.min(a, b), 0);
    const high = finite.reduce((a, b) => Math.max(a, b), low);
    for (let box = 0; box < lane.count; box++) {
      if (!Number.isFinite(value[box])) continue;
      const x = this.x(begin[box]);
      const width = Math.max(this.x(begin[box + 1] ?? last) - x, 1);
      const height = 1.5 + (high > low ? (value[box] - low) / (high - low) : 0) * (COUNTER_HEIGHT - 3);
      surface.rectangle(palette.fill("span"), x, top + COUNTER_HEIGHT - height, width, height, 0.5);
      surface.rectangle(palette.get("accent"), x, top + COUNTER_HEIGHT - height, width, 1.5);
    }
    if (finite.length) surface.label(`up to ${Number(high.toPrecision(6))}`, 0, top, 200, "faint");
  }

  /**
   * A pause stops Ruby in the whole process, so it is a band across the process's lanes.
   * @param {LaneBoxes} lane
   * @param {number} top
   * @param {number} height
   * @param {number} opacity
   */
  pauses(lane, top, height, opacity) {
    const { begin, end, count } = lane.boxes;
    for (let box = 0; box < lane.count && begin[box] <= this.end; box++) {
      const x = this.x(begin[box]);
      if (end[box] >= this.begin)
        this.surface.rectangle(
          this.palette.fill("gc"),
          x,
          top,
          Math.max(this.x(end[box]) - x, 0.5),
          height,
          count[box] === 1 ? opacity : opacity / 2,
        );
    }
  }

  /**
   * Fades all that is outside an interval.
   * @param {Interval} interval
   */
  veil([begin, end]) {
    const { surface } = this;
    surface.rectangle(this.palette.get("veil"), 0, 0, Math.max(this.x(begin), 0), surface.height);
    surface.rectangle(this.palette.get("veil"), this.x(end), 0, surface.width, surface.height);
    if (begin <= this.begin && end >= this.end) return;
    for (const time of [begin, end])
      surface.rectangle(this.palette.get("faint"), Math.round(this.x(time)) - 0.5, 0, 1, surface.height);
  }

  /**
   * @param {Interval | null} range
   * @param {boolean} [isTinted]
   */
  selection(range, isTinted = true) {
    if (!range) return;
    const { surface, palette } = this;
    const [left, right] = range.map((time) => Math.round(this.x(time)));
    if (isTinted) surface.rectangle(palette.get("tint"), left, 0, right - left, surface.height);
    for (const x of [left, right]) surface.rectangle(palette.get("accent"), x, 0, 1, surface.height);
  }
}

/**
 * Has a drag across a surface select a range of time.
 * @param {Session} session
 * @param {Surface} surface
 * @param {Interval} interval What the surface shows.
 * @param {PointerEvent} down
 * @param {(range: Interval | null, time: number) => void} [finish] The range is null after a click.
 */
function dragRange(session, surface, interval, down, finish) {
  const painter = new TimePainter(surface, interval);
  /** @param {PointerEvent} event */
  const timeOf = (event) => painter.time(clamp(surface.locate(event).x, 0, surface.width));
  followDrag(
    down,
    (event) => {
      session.pause();
      session.set({ draft: session.clip([timeOf(down), timeOf(event)]) });
    },
    () => {
      const { draft } = session.state;
      if (draft) session.set({ range: draft, draft: null });
      finish?.(draft, timeOf(down));
    },
  );
}
