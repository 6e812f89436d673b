// A canvas in CSS pixels, and the boxes that the timeline and the flame graph draw on it.

const BOX_HEIGHT = 17;
const NARROWEST_LABEL = 26;
const LONGEST_LABEL = 400;

class Surface {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Palette} palette
   */
  constructor(canvas, palette) {
    this.canvas = canvas;
    this.palette = palette;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.width = 0;
    this.height = 0;
    /** @type {Map<string, number>} */
    this.textWidths = new Map();
    /** @type {Map<string, CanvasPattern>} */
    this.hatchings = new Map();
  }

  /**
   * Sizes it and clears it.
   * @param {number} width
   * @param {number} height
   */
  begin(width, height) {
    const { canvas, context } = this;
    this.width = Math.max(1, width);
    this.height = Math.max(1, height);
    const [across, down] = [this.width, this.height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down)
      Object.assign(canvas, { width: across, height: down });
    canvas.style.width = `${this.width}px`;
    canvas.style.height = `${this.height}px`;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.font = `11.5px ${this.palette.get("sans")}`;
    context.textBaseline = "middle";
    context.globalAlpha = 1;
    this.rectangle(this.palette.get("paper"), 0, 0, this.width, this.height);
  }

  /** @param {MouseEvent} event */
  locate(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /**
   * @param {string | CanvasPattern} fill
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   * @param {number} [opacity]
   */
  rectangle(fill, x, y, width, height, opacity = 1) {
    this.context.globalAlpha = opacity;
    this.context.fillStyle = fill;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} width
   */
  outline(x, y, width) {
    this.context.strokeStyle = this.palette.get("ink");
    this.context.lineWidth = 1.5;
    this.context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 1.5, 1), BOX_HEIGHT - 2);
  }

  hatching() {
    const colour = this.palette.get("hatch");
    let pattern = this.hatchings.get(colour);
    if (!pattern) {
      const tile = Object.assign(make("canvas"), { width: 5, height: 5 });
      const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
      pen.fillStyle = colour;
      for (let step = 0; step < 5; step++) pen.fillRect(step, 4 - step, 1, 1);
      pattern = /** @type {CanvasPattern} */ (this.context.createPattern(tile, "repeat"));
      this.hatchings.set(colour, pattern);
    }
    return pattern;
  }

  /** @param {string} text */
  measure(text) {
    let width = this.textWidths.get(text);
    if (width === undefined) {
      if (this.textWidths.size > 20000) this.textWidths.clear();
      width = this.context.measureText(text).width;
      this.textWidths.set(text, width);
    }
    return width;
  }

  /**
   * A name that is too long loses its namespaces and then its class, since its end says most.
   * @param {string} name
   * @param {number} room
   */
  fit(name, room) {
    let text = name.slice(0, LONGEST_LABEL);
    if (this.measure(text) > room) text = text.replace(/\b(?:[A-Z]\w*::)+/, "\u2026");
    if (this.measure(text) > room)
      text = text.replace(/^(?:block (?:\(.*\) )?in )?\u2026?[A-Z]\w*(?:\.|(?=#))(?!#?call$)/, "\u2026");
    if (this.measure(text) <= room) return text;
    let length = Math.floor((text.length * room) / this.measure(text));
    while (length > 1 && this.measure(`${text.slice(0, length)}\u2026`) > room) length--;
    return length > 3 ? `${text.slice(0, length)}\u2026` : "";
  }

  /**
   * Writes in the middle of a box's height, if there is room.
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {string} [colour]
   */
  label(text, x, y, width, colour = "box-ink") {
    if (width < NARROWEST_LABEL) return;
    this.context.fillStyle = this.palette.get(colour);
    this.context.fillText(this.fit(text, width - 7), x + 4, y + BOX_HEIGHT / 2);
  }

  /**
   * Marks a box that has library frames folded into it, as the top of a pile.
   * @param {number} x
   * @param {number} y
   * @param {number} width
   */
  pile(x, y, width) {
    this.rectangle(this.palette.get("box-ink"), x, y + BOX_HEIGHT - 3, width, 2, 0.35);
  }
}

/**
 * Calls `redraw` when the element's size changes, or the screen's density.
 * @param {HTMLElement} element
 * @param {() => void} redraw
 */
function watchSize(element, redraw) {
  new ResizeObserver(redraw).observe(element);
  const watchDensity = () => {
    matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", watchDensity, {
      once: true,
    });
    redraw();
  };
  watchDensity();
}
