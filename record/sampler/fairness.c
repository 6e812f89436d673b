#include "sampler/fairness.h"

#include "units.h"

/* Both times are estimates, and this close they count as one. */
static const uint64_t tolerance = 100 * RT_MICROSECOND;

static const double smoothing = 16;
static const double crowded_lateness = 0.125;

enum rt_verdict rt_fairness_judge(struct rt_fairness *fairness, uint64_t left_at,
                                  enum rt_whereabouts whereabouts)
{
    /* One in a wait has only just woken. */
    if (whereabouts == RT_IN_WAIT || left_at + tolerance < fairness->called_at)
        return RT_NOT_RUNNING;
    bool is_late = left_at > fairness->called_at + tolerance;
    /* Many kernels let a system call finish first. Then it is the call that made the recorder late, and the
     * tick did fall in it. That is the likely cause if the recorder is seldom late anywhere else. */
    if (whereabouts == RT_IN_OTHER_CALL)
        return is_late && fairness->lateness > crowded_lateness ? RT_UNFAIR : RT_FAIR;
    fairness->lateness += (is_late - fairness->lateness) / smoothing;
    return is_late && whereabouts == RT_IN_SCHEDULER_CALL ? RT_UNFAIR : RT_FAIR;
}
