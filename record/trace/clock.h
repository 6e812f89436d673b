/* Turns an agent's timestamps into times of the run. The agent reads the processor's counter, which takes a
 * fraction of the time of clock_gettime, wherever the kernel trusts that counter itself. */
#ifndef RT_TRACE_CLOCK_H
#define RT_TRACE_CLOCK_H

#include "journal.h"
#include "target/process.h"

struct rt_clock_reading {
    uint64_t stamp;
    uint64_t monotonic;
};

struct rt_trace_clock {
    bool uses_ticks;
    int64_t offset; /* of the target's CLOCK_MONOTONIC from ours, in a time namespace */
    struct rt_clock_reading older;
    struct rt_clock_reading old;
    uint64_t anchor_stamp;
    int64_t anchor_time;
    uint64_t scale; /* nanoseconds a stamp, times 2^32 */
    uint64_t now;   /* at the last update */
};

void rt_trace_clock_open(struct rt_trace_clock *clock, const struct rt_handle *process);
/* Call it after learning how far the ring is filled, and before reading it. */
void rt_trace_clock_update(struct rt_trace_clock *clock, const struct rt_journal *journal);

/* The target's CLOCK_MONOTONIC. */
uint64_t rt_trace_target_time(const struct rt_trace_clock *clock);
/* What an agent would stamp a record with now. */
uint64_t rt_trace_stamp(const struct rt_trace_clock *clock);

static inline uint64_t rt_trace_duration(const struct rt_trace_clock *clock, uint64_t stamps)
{
    return (uint64_t)(__extension__(unsigned __int128) stamps * clock->scale >> 32);
}

/* Whatever the stamp, the result is between the run's start and now. */
static inline uint64_t rt_trace_time(const struct rt_trace_clock *clock, uint64_t stamp)
{
    int64_t since = (int64_t)(stamp - clock->anchor_stamp);
    uint64_t time = (uint64_t)clock->anchor_time +
                    (uint64_t)(__extension__(__int128) since * (int64_t)clock->scale >> 32);
    return time <= clock->now ? time : (int64_t)time < 0 ? 0 : clock->now;
}

#endif
