/* Decides whether the place where a halt found a thread is a fair sample of its CPU time.
 *
 * A thread that was off its processor stands where it lost it. That is fair if a timer chose the moment: the
 * recorder's, or the kernel's own. But the kernel also notices that a slice is over whenever a thread reads a
 * CPU clock or wakes another. Ruby reads that clock around each collection, so on a crowded processor most
 * threads are found in a call that takes none of their time. */
#ifndef RT_SAMPLER_FAIRNESS_H
#define RT_SAMPLER_FAIRNESS_H

#include "machine/registers.h"

enum rt_verdict {
    RT_FAIR,
    RT_UNFAIR,     /* it was running at the tick, but went on to a place that the scheduler favours */
    RT_NOT_RUNNING /* it was only queued, though the kernel calls that running */
};

/* Starts as zeros. */
struct rt_fairness {
    uint64_t called_at; /* when the recorder asked for a processor for this tick */
    double lateness;    /* how often the scheduler has kept it waiting of late, from 0 to 1 */
};

/* For a thread that had to wait for a processor before it could halt, and began to at `left_at`. */
enum rt_verdict rt_fairness_judge(struct rt_fairness *fairness, uint64_t left_at,
                                  enum rt_whereabouts whereabouts);

#endif
