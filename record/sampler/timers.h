/* A timer on each processor that runs a BPF program. It is the kernel's software clock, so no PMU is needed.
 */
#ifndef RT_SAMPLER_TIMERS_H
#define RT_SAMPLER_TIMERS_H

#include "buffer.h"

/* Zeroed is none. */
struct rt_timers {
    int *fds;
    size_t count;
    size_t capacity;
    struct rt_buffer online; /* the kernel's list of processors when they were opened */
};

/* They stay silent until they are given a period. Returns 0 or a negative errno; close them either way. */
int rt_timers_open(struct rt_timers *timers, int program);
void rt_timers_close(struct rt_timers *timers);
void rt_timers_set_period(const struct rt_timers *timers, uint64_t period);
/* Opens them again if processors have come or gone. */
void rt_timers_follow_processors(struct rt_timers *timers, int program);

/* Calls `visit` for each number of a list such as "0-3,8,10-11", and stops at a result other than 0. */
int rt_each_processor(const char *list, int (*visit)(void *context, int processor), void *context);
/* The same for all that this machine could have. */
int rt_each_possible_processor(int (*visit)(void *context, int processor), void *context);

#endif
