/* Spans added up by name. A zeroed struct is empty. Functions that return int give 0 or a negative errno. */
#ifndef RT_SPAN_SUMS_H
#define RT_SPAN_SUMS_H

#include "distribution.h"
#include "tallies.h"

#include <rtrace/capture.h>

/* Names past this many share the name "[other spans]". */
#define RT_MOST_SPAN_NAMES 10000

/* How some of a thread's time divides. What `states` leave over is unknown. */
struct rt_split {
    uint64_t states[RT_STATE_COUNT];
    uint64_t exact; /* the time for which changes of state were traced ... */
    uint64_t
        refined; /* ... the part of it in which samples told GC or a wait for a processor from CPU time ... */
    uint64_t sampled; /* ... and the time for which there were only samples */
};

struct rt_span_sum {
    uint32_t name;   /* a location */
    uint32_t thread; /* an index in the summary, where threads are kept apart; else 0 */
    struct rt_distribution durations;
    struct rt_split split;
    struct rt_tallies holders; /* time waited for the GVL, by rt_pair(its holder's thread, its stack or 0) */
    uint64_t unfinished;       /* these are in none of the above */
    uint64_t unfinished_time;
};

struct rt_span_sums {
    struct rt_span_sum *items;
    size_t count;
    size_t capacity;
    struct rt_map positions;
};

void rt_span_sums_free(struct rt_span_sums *sums);
/* Adds `more` to the sum that has its name and thread. */
int rt_span_sums_add(struct rt_span_sums *sums, const struct rt_span_sum *more);
/* Most time first, and the same for each one's holders. Nothing may be added afterwards. */
void rt_span_sums_sort(struct rt_span_sums *sums);

uint64_t rt_split_known(const struct rt_split *split);

#endif
