/* When to sample. A fixed period would lock on to a program that repeats at the same rate and see only one
 * part of it, so the period is always a few percent off, by an amount that keeps changing. */
#ifndef RT_SAMPLER_PACE_H
#define RT_SAMPLER_PACE_H

#include <stdbool.h>
#include <stdint.h>

struct rt_pace {
    uint64_t nominal_period;
    /* Threads at rest are looked at on ticks. At a low rate there are several to a period, so that a thread's
     * start and end are still known well; at a high one, several periods to a tick. */
    uint32_t ticks_per_period;
    uint32_t periods_per_tick;
    uint64_t random;
    double skew; /* of the rate, in this stretch */

    uint64_t period; /* in this stretch */
    uint64_t stretch_start;
    uint64_t stretch_ticks;
    uint64_t tick;        /* the last that was taken */
    uint64_t lateness;    /* of the next, behind its sample */
    uint64_t random_tick; /* the next, if it was drawn at random */
};

void rt_pace_open(struct rt_pace *pace, uint64_t period, uint64_t seed);
uint64_t rt_pace_nominal_tick(const struct rt_pace *pace);

/* Whether the stretch is over. Then get the next one's period, restart the timers, and say when that was. */
bool rt_pace_is_spent(const struct rt_pace *pace);
uint64_t rt_pace_choose_period(struct rt_pace *pace);
void rt_pace_start_stretch(struct rt_pace *pace, uint64_t now);

/* Call after a tick in which threads may have been halted. A halt holds its thread back, so a regular next
 * tick would find it less far on, and the later part of a burst of work would be seen more often than its
 * start. At rates where that matters, the time to the next tick is drawn at random, with no memory of the
 * last. */
void rt_pace_resume(struct rt_pace *pace, uint64_t now);

uint64_t rt_pace_next_tick(const struct rt_pace *pace);
/* Takes the ticks up to `now`, and returns how many samples the latest one stands for. */
uint32_t rt_pace_take_tick(struct rt_pace *pace, uint64_t now);

#endif
