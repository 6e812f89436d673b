#include "sampler/pace.h"

#include "budget.h"
#include "units.h"

#include <math.h>

/* Each stretch is long enough, at the least skew, to slide once through a whole period, and no longer: the
 * timer's interrupt ends any sleep that is in its last 50 microseconds, so a program that sleeps in a loop
 * can fall into step with one period, and stays there until it changes. */
enum {
    STRETCH_PERIODS = 25
};
static const double least_skew = 0.04;
static const double most_skew = 0.12;
static const uint64_t shortest_stretch = 20 * RT_MILLISECOND;

static const uint64_t longest_tick = 20 * RT_MILLISECOND;
static const uint64_t shortest_tick = RT_MILLISECOND;
static const uint64_t longest_random_tick = 5 * RT_MILLISECOND;
/* A tick comes this long after the timers, so that what they caught is read before Ruby can free it. */
static const uint64_t tick_delay = 30 * RT_MICROSECOND;

void rt_pace_open(struct rt_pace *pace, uint64_t period, uint64_t seed)
{
    *pace = (struct rt_pace){
        .nominal_period = period,
        .ticks_per_period = (uint32_t)((period + longest_tick - 1) / longest_tick),
        .periods_per_tick = (uint32_t)((shortest_tick + period - 1) / period),
        .random = seed,
    };
}

uint64_t rt_pace_nominal_tick(const struct rt_pace *pace)
{
    return pace->nominal_period * pace->periods_per_tick / pace->ticks_per_period;
}

/* From 0 up to, but not, 1. */
static double draw(struct rt_pace *pace)
{
    pace->random = pace->random * 6364136223846793005 + 1442695040888963407;
    return (double)(pace->random >> 40) / (1 << 24);
}

bool rt_pace_is_spent(const struct rt_pace *pace)
{
    return pace->tick >= pace->stretch_ticks;
}

uint64_t rt_pace_choose_period(struct rt_pace *pace)
{
    /* Each slow stretch undoes the fast one before it, so the mean rate is the one that was asked for. */
    if (pace->skew > 0) {
        pace->skew = -pace->skew;
    } else {
        pace->skew = least_skew + (most_skew - least_skew) * draw(pace);
    }
    pace->period = (uint64_t)((double)pace->nominal_period / (1 + pace->skew));
    uint64_t periods = RT_MAX(STRETCH_PERIODS * pace->nominal_period, shortest_stretch) / pace->period;
    pace->stretch_ticks = periods * pace->ticks_per_period / pace->periods_per_tick;
    return pace->period;
}

/* On a crowded processor, a queued thread often gets its turn when the recorder goes back to sleep. Were that
 * always just after a sample, the start of a short burst of work would be seen too seldom. The last tick of
 * a stretch restarts the timers, and can't be late without leaving a gap. */
static void draw_lateness(struct rt_pace *pace)
{
    bool matters = rt_pace_nominal_tick(pace) <= longest_random_tick && pace->tick + 1 < pace->stretch_ticks;
    pace->lateness = matters ? (uint64_t)(draw(pace) * (double)pace->period) : 0;
}

void rt_pace_start_stretch(struct rt_pace *pace, uint64_t now)
{
    pace->stretch_start = now + tick_delay;
    pace->tick = 0;
    draw_lateness(pace);
}

static uint64_t tick_length(const struct rt_pace *pace)
{
    return (pace->period * pace->periods_per_tick + pace->ticks_per_period - 1) / pace->ticks_per_period;
}

void rt_pace_resume(struct rt_pace *pace, uint64_t now)
{
    /* A tick that fell due meanwhile would find a thread just where it was let go. */
    if (rt_pace_nominal_tick(pace) > longest_random_tick)
        rt_pace_take_tick(pace, now);
    else
        pace->random_tick = now + (uint64_t)(-log(1 - draw(pace)) * (double)rt_pace_nominal_tick(pace));
}

uint64_t rt_pace_next_tick(const struct rt_pace *pace)
{
    if (pace->random_tick)
        return pace->random_tick;
    return pace->stretch_start + (pace->tick + 1) * tick_length(pace) + pace->lateness;
}

uint32_t rt_pace_take_tick(struct rt_pace *pace, uint64_t now)
{
    if (pace->random_tick)
        return pace->periods_per_tick;
    uint64_t periods_before = pace->tick / pace->ticks_per_period;
    pace->tick = (now - pace->stretch_start) / tick_length(pace);
    draw_lateness(pace);
    return pace->tick / pace->ticks_per_period > periods_before ? pace->periods_per_tick : 0;
}
