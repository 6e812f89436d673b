/* Inside the analysis: follows each thread through its events, and reduces them all to one thing, the
 * stretch: a thread spent this interval in this stack. The profile and the timeline are both made of
 * stretches. states.c gets them from samples and changes of state, and calls.c from calls. Failures are kept
 * in `failure`, or in the names' `failed`, for the reading loop to find. */
#ifndef RT_REPLAY_H
#define RT_REPLAY_H

#include "analysis.h"
#include "resolver.h"

struct rt_call_replay {
    bool traced;  /* time is accruing */
    bool unknown; /* events were lost, and no stack has been stated since */
    uint64_t clock;
    uint64_t fiber;
    uint32_t stack;
    uint32_t track;
    uint32_t losses;
    struct rt_map suspended;    /* fibers that have open calls, to their stacks */
    struct rt_map suspended_at; /* ... and to what `losses` was then, if it wasn't 0 */
    struct rt_map fiber_tracks;
};

struct rt_state_replay {
    uint64_t accounted; /* the time up to which the thread's states are added up */
    bool known;         /* it has been in `state` since `since` */
    enum rt_state state;
    uint64_t since;
};

struct rt_thread_replay {
    uint32_t index; /* in the summary */
    uint32_t gaps_seen;
    bool awaits_restatement;
    uint32_t tracks[RT_TRACK_KIND_COUNT];
    struct rt_call_replay calls;
    struct rt_state_replay states;
};

/* Time for which chunks are missing. */
struct rt_gap {
    uint64_t begin;
    uint64_t end;
};

struct rt_replay {
    struct rt_analysis *analysis;
    struct rt_needs needs;
    struct rt_resolver resolver;
    int failure;
    bool from_calls; /* the profile is made of calls; by default, from the first of them on */

    /* Locations. */
    uint32_t gc;
    uint32_t gvl_wait;
    uint32_t unknown;
    uint32_t lost;
    uint32_t states[RT_STATE_COUNT];
    uint32_t holds_gvl;

    /* The current run. */
    struct rt_run_summary *run;
    bool sampled;
    uint64_t since;
    uint64_t until;
    size_t first_thread; /* in the summary, of which `threads` mirrors the rest */
    struct rt_thread_replay *threads;
    size_t thread_capacity;
    uint32_t recent_key; /* a thread's events come many in a row */
    struct rt_thread_replay *recent_thread;
    struct rt_gap *gaps;
    uint32_t gap_count;
    size_t gap_capacity;
    bool is_restated; /* an epoch has begun since the last gap, at this time */
    uint64_t restated_at;
};

/* Free it even if this fails. */
int rt_replay_init(struct rt_replay *replay, struct rt_analysis *analysis, const struct rt_needs *needs,
                   struct rt_error *error);
void rt_replay_free(struct rt_replay *replay);

/* Follows the summary's last run, which begins at `start`. May be repeated before the run's first event. */
void rt_replay_start_run(struct rt_replay *replay, uint64_t start);
/* Ends whatever is still open. */
void rt_replay_end_run(struct rt_replay *replay);
void rt_replay_add_gap(struct rt_replay *replay, struct rt_gap gap);
/* An epoch begins with all that is in force: a thread that it says nothing of has no open calls. */
void rt_replay_restate(struct rt_replay *replay, uint64_t time);
/* Takes an event of a thread. */
void rt_replay_event(struct rt_replay *replay, const struct rt_event *event);

static inline void rt_replay_check(struct rt_replay *replay, int result)
{
    if (result && !replay->failure)
        replay->failure = result;
}

/* Cuts an interval down to --since and --until. False if nothing is left; an instant inside them stays. */
static inline bool rt_replay_clip(const struct rt_replay *replay, uint64_t *begin, uint64_t *end)
{
    if (*begin >= replay->until || (*begin < replay->since && *end <= replay->since))
        return false;
    *begin = *begin > replay->since ? *begin : replay->since;
    *end = *end < replay->until ? *end : replay->until;
    return true;
}

/* The thread's track of this kind, made on first use. 0 on failure. */
uint32_t rt_replay_track(struct rt_replay *replay, struct rt_thread_replay *thread, enum rt_track_kind kind);
/* Puts a clipped stretch on a track. */
void rt_replay_show(struct rt_replay *replay, uint32_t track, uint32_t stack, uint64_t begin, uint64_t end);

void rt_states_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event);
/* The thread's state is known up to `time`, and no further. */
void rt_states_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time);

void rt_calls_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event);
/* The thread's open calls last until `time`, and then it is as if new. */
void rt_calls_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time);
/* The thread's open calls last until the gap, and are unknown after it. */
void rt_calls_skip(struct rt_replay *replay, struct rt_thread_replay *thread, struct rt_gap gap);
void rt_calls_free(struct rt_call_replay *calls);

#endif
