// What the page knows of a capture, it asks of a source: the data embedded in the file, or rt-view.
// Times are nanoseconds on the timeline, on which runs lie one after another, from 0. Every string is
// untrusted text. Lists that belong together are columns of equal length.

/**
 * @typedef {object} Source
 * @property {() => Promise<Overview>} overview Asked once, or again and again while `live`.
 * @property {(query: ProfileQuery) => Promise<Profile>} profile
 * @property {(query: DetailQuery) => Promise<Detail>} detail
 */

/**
 * @typedef {object} Overview
 * @property {string} title
 * @property {boolean} live The capture is still being written, and `end` will grow.
 * @property {boolean} complete It has its end records, and no damage.
 * @property {boolean} sampled The recorder took samples. If not, the threads' times are only those that were traced.
 * @property {number} begin Of the part that can be shown.
 * @property {number} end
 * @property {number | null} started Milliseconds since 1970, if known.
 * @property {[string, string][]} facts Host, kernel, options, --meta pairs and the selection, ready to show.
 * @property {{pid: number, command: string, runtime: string}[]} processes
 * @property {Thread[]} threads
 * @property {Lane[]} lanes By process, then thread. Empty if the capture has no order in time.
 * @property {ProfileType[]} profiles Those that the capture has, the default first.
 * @property {{count: number, majorCount: number, pause: number} | null} gc Null unless pauses were traced.
 * @property {[string, number][]} lost Reasons and counts.
 * @property {string[]} warnings Damage, the recorder's notices, and what was merged to fit.
 * @property {Comparison | null} comparison With --base.
 */

/**
 * The five times are those of `rt-analyze threads`.
 * @typedef {object} Thread
 * @property {number} process An index in `processes`.
 * @property {number} tid
 * @property {string} name
 * @property {number} cpu
 * @property {number} gc
 * @property {number} gvlWait
 * @property {number} blocked
 * @property {number} runnable
 */

/**
 * @typedef {object} Lane
 * @property {number} thread An index in `threads`.
 * @property {"states" | "gvl" | "gc" | "spans" | "samples" | "calls" | "syscalls" | "kernel" | "moments" | "counter"} kind
 * @property {string} label "fiber 3", or a counter's name; empty if the kind says it all.
 * @property {number} depth How many rows it can need.
 */

/**
 * @typedef {object} ProfileType
 * @property {string} name As after --profile.
 * @property {string} title "CPU time"
 * @property {"nanoseconds" | "count" | "bytes"} unit
 * @property {boolean} timed Whether a range of time can be chosen in it.
 */

/**
 * One entry for each row of `rt-analyze top`, or for each name on the timeline.
 * @typedef {object} Functions
 * @property {string[]} name
 * @property {string[]} file
 * @property {number[]} line 0 if unknown.
 * @property {string[]} category app, gem, stdlib, c, native, kernel, syscall, probe, gc, waiting or other,
 *   or unplaced for code whose file isn't known.
 */

/**
 * @typedef {object} ProfileQuery
 * @property {string} profile
 * @property {[number, number] | null} range Null for all.
 * @property {number[] | null} threads Null for all.
 */

/**
 * A tree of stacks. Node 0 is the root, whose parent and function are -1. Parents come before their children.
 * @typedef {object} Profile
 * @property {[number, number] | null} range The one that was added up: a source may widen it to where it is exact.
 * @property {number} total
 * @property {number} count Samples, calls or events; 0 if unknown.
 * @property {Functions} functions
 * @property {number[]} parent
 * @property {number[]} function
 * @property {number[]} self
 * @property {string} note What was merged to fit, or nothing.
 */

/**
 * What `rt-analyze diff` and the differential flame graph say. Values are means per run.
 * @typedef {object} Comparison
 * @property {string} baseTitle
 * @property {ProfileType} type
 * @property {"pass" | "regression" | "inconclusive"} verdict
 * @property {string[]} reasons
 * @property {{name: string, base: number, new: number}[]} regressions Worst first.
 * @property {Profile} profile The stacks of both sides, with the new side's values.
 * @property {number[]} baseSelf By node.
 */

/**
 * @typedef {object} DetailQuery
 * @property {number} begin
 * @property {number} end
 * @property {number} pixels Across the range. Nothing much narrower than one need be told apart.
 * @property {number[]} lanes
 */

/**
 * @typedef {object} Detail
 * @property {Functions} functions
 * @property {LaneDetail[]} lanes
 */

/**
 * Boxes in the order of their beginnings, parents first. They may reach beyond the range. A moment, or a
 * counter's value, ends where it begins; a counter's first may lie before the range.
 * @typedef {object} LaneDetail
 * @property {number} lane
 * @property {number[]} begin
 * @property {number[]} end
 * @property {number[]} depth
 * @property {number[]} function
 * @property {number[]} count 1 for a box that is just what it seems. Otherwise it stands for several that are
 *   too short to tell apart: so many, or 0 if they weren't counted. Its function is "[merged]" unless they share one.
 * @property {string[]} [text] A log's text, a call's result, a probe's arguments.
 * @property {number[]} [value] Of a counter.
 */
