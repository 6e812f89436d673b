/* Divides each span's time among its thread's states, and finds what held the GVL while it waited.
 *
 * That takes all threads in one order of time, which a capture doesn't have: a chunk holds one thread after
 * another, and a sample tells of the time around it. So changes wait in a list, and are sorted and swept a
 * few chunks later. Functions that return int give 0 or a negative errno. */
#ifndef RT_SWEEP_H
#define RT_SWEEP_H

#include "span_sums.h"
#include "summary.h"

#define RT_STATE_UNKNOWN RT_STATE_COUNT

enum rt_change_kind {
    RT_CHANGE_SAMPLE,      /* from now on, samples say `state` in the stack `what` */
    RT_CHANGE_STATE,       /* from now on, traced events say `state` */
    RT_CHANGE_PAUSE_BEGIN, /* of the garbage collector, in the stack `what` */
    RT_CHANGE_PAUSE_END,
    RT_CHANGE_SPAN_BEGIN,
    RT_CHANGE_SPAN_END, /* `what` is the location that names it, or 0 to leave it out */
    RT_CHANGE_SPAN_CUT, /* the same, for one that is unfinished */
};

struct rt_change {
    uint64_t time;
    uint64_t span;   /* a number that no other span has */
    uint32_t thread; /* an index in the summary */
    uint32_t what;
    uint8_t kind;
    uint8_t state;
    uint32_t order; /* the sweep's own */
};

struct rt_sweep;

/* The summary stays the caller's, and may grow. `by_thread` keeps threads apart for rt_sweep_finish to
 * select. NULL when out of memory. */
struct rt_sweep *rt_sweep_new(const struct rt_summary *summary, bool by_thread);
void rt_sweep_free(struct rt_sweep *sweep);

int rt_sweep_add(struct rt_sweep *sweep, struct rt_change change);
/* A chunk begins, which covers the time up to `end`. */
int rt_sweep_start_chunk(struct rt_sweep *sweep, uint64_t end);
int rt_sweep_end_run(struct rt_sweep *sweep);
/* Adds the spans of the selected threads to `sums`, and sorts those. */
int rt_sweep_finish(const struct rt_sweep *sweep, struct rt_span_sums *sums);

#endif
