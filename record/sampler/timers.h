/* A timer on each processor that runs a BPF program. It is the kernel's software clock, so no PMU is needed.
 */
#ifndef RT_SAMPLER_TIMERS_H
#define RT_SAMPLER_TIMERS_H

#include "buffer.h"

struct rt_timer {
    int fd;
    uint64_t reading; /* of its clock, at the last check */
};

/* Zeroed is none. */
struct rt_timers {
    struct rt_timer *list;
    size_t count;
    size_t capacity;
    struct rt_buffer online; /* the kernel's list of processors when they were opened */
    uint64_t checked_at;
};

/* They stay silent until they are given a period. Returns 0 or a negative errno; close them either way. */
int rt_timers_open(struct rt_timers *timers, int program);
void rt_timers_close(struct rt_timers *timers);
void rt_timers_set_period(const struct rt_timers *timers, uint64_t period);
/* Opens them again if processors have come or gone. It looks once a second at most. Returns 0, or a negative
 * errno and keeps the old ones. */
int rt_timers_follow_processors(struct rt_timers *timers, int program);

#endif
