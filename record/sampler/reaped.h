/* Counts the CPU time of child processes that ended before they could be sampled.
 *
 * The kernel adds a child's time to its parent's total when the parent reaps it. Whatever part of that the
 * children that were watched don't explain was missed. Every doubt lowers the count. */
#ifndef RT_SAMPLER_REAPED_H
#define RT_SAMPLER_REAPED_H

#include "sampler/backend.h"

/* Starts as zeros. */
struct rt_reaped {
    int64_t unexplained;
    int64_t parting; /* from the last readings of watches that have ended since the last update */
    uint64_t next_reading;
    bool is_off; /* children aren't followed, or some process was paused on purpose */
};

void rt_reaped_begin_watch(struct rt_watch *watch);
void rt_reaped_end_watch(struct rt_reaped *reaped, struct rt_watch *watch);

/* Call after each update of the tree. Returns the time that it newly knows to be missing. */
uint64_t rt_reaped_update(struct rt_reaped *reaped, const struct rt_watches *watches, uint64_t now);
/* The same, once every watch has ended. */
uint64_t rt_reaped_conclude(struct rt_reaped *reaped);

#endif
