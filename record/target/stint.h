/* Bounds one stretch of the recorder's work, where the target decides how much there is. A little of its data
 * can stand for a lot: each of a million records may concern each of a million fibers. */
#ifndef RT_TARGET_STINT_H
#define RT_TARGET_STINT_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed but for `limit`, it has just begun. */
struct rt_stint {
    uint64_t limit; /* of the processor's time, so that a starved recorder gives up on nothing */
    uint64_t spent;
    uint64_t last_look; /* by the coarse clock */
    uint64_t last_cpu;
};

static inline void rt_stint_restart(struct rt_stint *stint)
{
    *stint = (struct rt_stint){stint->limit};
}

/* To be asked between steps; it takes a few nanoseconds. No one step ends a stint, since reading a big file's
 * symbols may rightly take long. */
bool rt_stint_is_over(struct rt_stint *stint);

#endif
