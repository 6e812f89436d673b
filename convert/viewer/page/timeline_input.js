// The mouse and the keys on the timeline.

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.12;

/**
 * In pixels, whatever the browser counts in.
 * @param {WheelEvent} event
 */
function wheelDistances({ deltaX, deltaY, deltaMode }) {
  const scale = [1, 16, 400][deltaMode];
  return { across: deltaX * scale, down: deltaY * scale };
}

/**
 * @param {Session} session
 * @param {Surface} surface
 * @param {WheelEvent} event
 * @param {number | null} anchor Where a plain turn of the wheel zooms, or null if it scrolls.
 */
function turnWheel(session, surface, event, anchor) {
  const { across, down } = wheelDistances(event);
  if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
    session.pan((across || down) / surface.width);
  } else if (anchor !== null) {
    // A pinch comes as many small turns, and a wheel as a few large ones.
    session.zoom(Math.exp(clamp(down * 0.01, -0.45, 0.45)), anchor);
  } else {
    return;
  }
  event.preventDefault();
}

class TimelineInput {
  /** @param {TimelineView} view */
  constructor(view) {
    this.view = view;
    const { session, plot, axis } = view;
    for (const surface of [plot, axis]) {
      surface.canvas.addEventListener(
        "wheel",
        (event) => {
          const zooms = surface === axis || event.ctrlKey || event.metaKey;
          turnWheel(session, surface, event, zooms ? surface.locate(event).x / surface.width : null);
        },
        { passive: false },
      );
    }
    axis.canvas.addEventListener("pointerdown", (down) =>
      dragRange(session, axis, session.state.window, down),
    );
    plot.canvas.addEventListener("pointerdown", (down) => this.startDrag(down));
    plot.canvas.addEventListener("pointermove", (event) => this.rest(event.buttons ? null : event));
    plot.canvas.addEventListener("pointerleave", () => this.rest(null));
    plot.canvas.addEventListener("dblclick", (event) => {
      const hit = view.hitAt(event);
      const [begin, end] = hit ? [hit.lane.boxes.begin[hit.box], hit.lane.boxes.end[hit.box]] : [0, 0];
      if (end > begin) session.reveal([begin, end]);
      else session.zoom(1 / ZOOM_STEP ** 3, plot.locate(event).x / plot.width);
    });
    byId("zoom-in").addEventListener("click", () => this.press("+"));
    byId("zoom-out").addEventListener("click", () => this.press("-"));
    byId("zoom-all").addEventListener("click", () => this.press("0"));
    session.watch(["view"], () => this.rest(null));
  }

  /** @param {PointerEvent | null} event */
  rest(event) {
    this.view.pointer = event;
    this.view.redraw();
  }

  /** @param {PointerEvent} down */
  startDrag(down) {
    const { session, plot, scroller } = this.view;
    const [begin, end] = session.state.window;
    if (down.shiftKey) {
      dragRange(session, plot, [begin, end], down);
      return;
    }
    const { scrollTop } = scroller;
    followDrag(
      down,
      (event) => {
        plot.canvas.style.cursor = "grabbing";
        session.showWindow(
          begin - ((event.clientX - down.clientX) / plot.width) * (end - begin),
          end - begin,
        );
        scroller.scrollTop = scrollTop - (event.clientY - down.clientY);
      },
      (dragged) => {
        plot.canvas.style.cursor = "";
        if (!dragged) this.select(this.view.hitAt(down));
      },
    );
  }

  /** @param {TimelineHit | null} hit */
  select(hit) {
    const { session } = this.view;
    if (!hit) {
      session.set({ range: null, threads: null });
      return;
    }
    const [begin, end] = [hit.lane.boxes.begin[hit.box], hit.lane.boxes.end[hit.box]];
    if (end > begin)
      session.set({ following: false, range: session.clip([begin, end]), threads: hit.row.threads });
  }

  /**
   * Returns whether the key means something here.
   * @param {string} key In lower case.
   */
  press(key) {
    const { session, plot, scroller, pointer } = this.view;
    const anchor = pointer ? plot.locate(pointer).x / plot.width : 0.5;
    if (["w", "+", "="].includes(key)) session.zoom(1 / ZOOM_STEP, anchor);
    else if (["s", "-"].includes(key)) session.zoom(ZOOM_STEP, anchor);
    else if (["a", "arrowleft"].includes(key)) session.pan(-PAN_STEP);
    else if (["d", "arrowright"].includes(key)) session.pan(PAN_STEP);
    else if (["arrowup", "arrowdown"].includes(key))
      scroller.scrollTop += (key === "arrowup" ? -3 : 3) * BOX_HEIGHT;
    else if (key === "0") session.showWindow(0, Infinity);
    else if (key === "enter") session.set({ following: false, range: session.clip(session.state.window) });
    else return false;
    return true;
  }
}

/** Lets the line under the timeline be moved. */
function enableDivider() {
  const explorer = byId("explorer");
  /** @param {number} height Of the flame graph and the table. */
  const resize = (height) =>
    explorer.style.setProperty("--lower", `${clamp((100 * height) / explorer.clientHeight, 0, 70)}%`);
  byId("divider").addEventListener("pointerdown", (down) => {
    const height = byId("flame").offsetHeight;
    followDrag(down, (event) => resize(height + down.clientY - event.clientY));
  });
  byId("divider").addEventListener("keydown", (event) => {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    resize(byId("flame").offsetHeight + (event.key === "ArrowUp" ? 40 : -40));
  });
}
