/* Profiles from other tools: stacks with a value each, which have no thread state and often no time. */
#ifndef RT_AMOUNTS_H
#define RT_AMOUNTS_H

#include "analysis.h"

struct rt_replay;
struct rt_thread_replay;

/* RT_PROFILE_DEFAULT for a measure from a newer version. */
enum rt_profile_kind rt_profile_of_measure(uint32_t measure);

/* Makes this the profile, unless one was asked for or has turned up already. */
void rt_replay_suggest(struct rt_replay *replay, enum rt_profile_kind kind);
void rt_amounts_event(struct rt_replay *replay, struct rt_thread_replay *thread,
                      const struct rt_event *event);

/* Whether none of the profile has a place in time, though its unit may be one of time. */
static inline bool rt_profile_is_timeless(const struct rt_analysis *analysis)
{
    return analysis->summary.amounts[analysis->profile.kind].untimed &&
           !analysis->summary.events[RT_EVENT_SAMPLE] &&
           !analysis->summary.amounts[analysis->profile.kind].timed;
}

#endif
