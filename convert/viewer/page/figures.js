// Numbers and names as people read them. The rounding is that of base/units.c.

/** @typedef {[number, number]} Interval */
/** @typedef {ProfileType["unit"]} Unit */

/** @type {[string, number][]} */
const TIME_UNITS = [
  ["ns", 1],
  ["\u00b5s", 1e3],
  ["ms", 1e6],
  ["s", 1e9],
];
/** @type {[string, number][]} */
const SIZE_UNITS = [
  ["B", 1],
  ["KiB", 2 ** 10],
  ["MiB", 2 ** 20],
  ["GiB", 2 ** 30],
];
const COUNT_FORMAT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });

/**
 * @param {number} value
 * @param {number} low Wins if it is above `high`.
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} measure
 */
function sumOf(items, measure) {
  return items.reduce((sum, item) => sum + measure(item), 0);
}

/**
 * @param {number} value
 * @param {[string, number][]} units
 */
function formatScaled(value, units) {
  let index = units.length - 1;
  while (index && value < units[index][1] - units[index - 1][1] / 2) index--;
  const scaled = value / units[index][1];
  return `${scaled.toFixed(!index || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2)} ${units[index][0]}`;
}

/** @param {number} nanoseconds */
function formatDuration(nanoseconds) {
  return nanoseconds ? formatScaled(nanoseconds, TIME_UNITS) : "0";
}

/**
 * @param {number} value
 * @param {Unit} unit
 */
function formatValue(value, unit) {
  if (unit === "count") return COUNT_FORMAT.format(value);
  return unit === "bytes" ? formatScaled(value, SIZE_UNITS) : formatDuration(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
function formatCounted(count, noun) {
  return `${COUNT_FORMAT.format(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(percent >= 99.95 ? 0 : 1)}%`;
}

/**
 * @param {number} base
 * @param {number} now
 */
function formatGrowth(base, now) {
  if (base === now) return "same";
  if (!base || !now) return base ? "gone" : "new";
  return `${now > base ? "+" : "\u2212"}${Math.abs((100 * (now - base)) / base).toFixed(now > 2 * base ? 0 : 1)}%`;
}

/**
 * A point on the timeline, in seconds.
 * @param {number} time
 * @param {number} precision The smallest difference that must show.
 */
function formatInstant(time, precision) {
  const places = clamp(9 - Math.floor(Math.log10(Math.max(precision, 1))), 0, 9);
  return `${(time / 1e9).toFixed(places)} s`;
}

/** @param {Interval} interval */
function formatInterval([begin, end]) {
  const precision = (end - begin) / 100;
  return `${formatInstant(begin, precision)} to ${formatInstant(end, precision)}`;
}

/**
 * @param {Functions} functions
 * @param {number} index
 */
function placeOf({ file, line }, index) {
  return line[index] ? `${file[index]}:${line[index]}` : file[index];
}

/**
 * A gem's path from its name on, and the end of any other.
 * @param {string} place
 */
function shortPlace(place) {
  const gem = place.lastIndexOf("/gems/");
  return gem >= 0 ? place.slice(gem + "/gems/".length) : place.split("/").slice(-3).join("/");
}

/**
 * The same for a function in every answer of a source, which its index is not.
 * @param {Functions} functions
 * @param {number} index
 */
function functionKey(functions, index) {
  return `${functions.name[index]}\n${placeOf(functions, index)}`;
}

/**
 * A pid or a tid of 0 is one that isn't known.
 * @param {string} noun
 * @param {number} id
 */
function withId(noun, id) {
  return id ? `${noun} ${id}` : noun;
}

/** @param {Thread} thread */
function threadName(thread) {
  return thread.name || withId("thread", thread.tid);
}

/** @param {StateTimes} times */
function wallTime(times) {
  return sumOf(THREAD_STATES, ({ field }) => times[field]);
}

/**
 * Whether the threads' times tell the busy from the idle, which GC pauses alone don't.
 * @param {Overview} overview
 */
function knowsActivity({ sampled, threads }) {
  return sampled || threads.some((thread) => wallTime(thread) > thread.gc);
}

/**
 * The time in which a thread had something to do.
 * @param {Thread} thread
 */
function busyTime(thread) {
  return thread.cpu + thread.gc + thread.gvlWait + thread.runnable;
}
