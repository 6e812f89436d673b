/* Inside the analysis: follows each thread through its events, and reduces most of them to one thing, the
 * stretch: a thread spent this interval in this stack. The profile and the timeline are both made of
 * stretches. states.c gets them from samples and changes of state, and calls.c from calls. The other events
 * go to objects.c, collector.c, spans.c, hits.c, kernel_stacks.c and remarks.c. Failures are kept in
 * `failure`, or in the names' `failed`, for the reading loop to find. */
#ifndef RT_REPLAY_H
#define RT_REPLAY_H

#include "analysis.h"
#include "resolver.h"
#include "sweep.h"
#include "transitions.h"

struct rt_suspended_fiber {
    uint64_t id;
    uint32_t stack;
    uint32_t depth;
    uint32_t losses; /* its thread's, at that time */
};

struct rt_call_replay {
    bool traced;  /* time is accruing */
    bool unknown; /* events were lost, and no stack has been stated since */
    uint64_t clock;
    uint64_t fiber;
    uint32_t stack;
    uint32_t depth; /* of the open calls; a little less where returns had no calls */
    uint32_t track;
    uint32_t losses;
    struct rt_suspended_fiber *suspended; /* those that have open calls */
    size_t suspended_capacity;
    struct rt_map suspended_positions; /* by id, plus 1 */
    struct rt_map fiber_tracks;
};

struct rt_state_replay {
    uint64_t accounted; /* the time up to which the thread's states are added up */
    bool known;         /* it has been in `state` since `since` */
    enum rt_state state;
    uint64_t since;
};

struct rt_open_spans {
    uint64_t clock;
    struct rt_open_span *items;
    size_t count;
    size_t capacity;
    struct rt_map positions; /* by id, plus 1 */
};

/* A kernel stack whose slice waits for its name, which is in one of the events that follow. */
struct rt_awaited_entry {
    uint32_t frames; /* that are still to come; 0 if nothing waits */
    uint32_t stack;  /* the reader's, so it holds only in this ... */
    uint64_t chunk;
    struct rt_slice slice;
    struct rt_slice_detail detail;
};

struct rt_thread_replay {
    uint32_t index; /* in the summary */
    uint32_t gaps_seen;
    bool awaits_restatement;
    uint32_t tracks[RT_TRACK_KIND_COUNT];
    struct rt_call_replay calls;
    struct rt_state_replay states;
    struct rt_open_spans spans;
    struct rt_awaited_entry entry;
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
    enum rt_origin origin;              /* of the profile so far */
    bool is_default;                    /* the profile's kind depends on the events that turn up */
    uint32_t nodes_kept;                /* by the last condensing */
    struct rt_transitions *transitions; /* made on first use */
    struct rt_buffer decoded;           /* scratch space */
    struct rt_buffer escaped;

    struct rt_pauses *pauses; /* by thread if the selection picks threads, else all in the first */
    size_t pause_capacity;
    struct rt_hit_sums hit_sums;     /* likewise */
    struct rt_kernel_replay *kernel; /* made on first use */

    struct rt_sweep *sweep; /* NULL unless spans are to be added up */
    uint64_t span_count;
    struct rt_interner span_names;
    uint32_t *span_locations; /* by their ids */
    size_t span_location_capacity;

    /* Locations. */
    uint32_t gc;
    uint32_t gvl_wait;
    uint32_t unknown;
    uint32_t lost;
    uint32_t states[RT_STATE_COUNT];
    uint32_t holds_gvl;
    uint32_t other_spans;

    /* The current run. */
    bool sampled;
    struct rt_run_summary *run;
    uint64_t since;
    uint64_t until;
    size_t first_thread;  /* in the summary, of which `threads` mirrors the rest */
    size_t first_process; /* likewise, for `stocks` */
    struct rt_stock *stocks;
    size_t stock_capacity;
    struct rt_thread_replay *threads;
    size_t thread_capacity;
    struct rt_thread_replay *recent_thread; /* a thread's events come many in a row */
    uint32_t recent_key;
    uint32_t gap_count;
    struct rt_gap *gaps;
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
/* Time was passed over, before the selected time: nothing is open but what is restated from here on. */
void rt_replay_forget_threads(struct rt_replay *replay);
/* The current run's thread with that key, made on first use. NULL on failure. */
struct rt_thread_replay *rt_replay_find_thread(struct rt_replay *replay, uint32_t key);
/* The same without changing anything; NULL if there is none. */
const struct rt_thread_replay *rt_replay_peek(const struct rt_replay *replay, uint64_t key);
/* Takes an event of a thread, or of what a process still holds. */
void rt_replay_event(struct rt_replay *replay, const struct rt_event *event);
/* There are events for this profile. If none was asked for and it is the best so far, it starts afresh as
 * that. */
void rt_replay_offer(struct rt_replay *replay, enum rt_profile_kind kind);

static inline void rt_replay_check(struct rt_replay *replay, int result)
{
    if (result && !replay->failure)
        replay->failure = result;
}

static inline bool rt_thread_is(const struct rt_thread_replay *thread, enum rt_state state)
{
    return thread->states.known && thread->states.state == state;
}

static inline uint64_t rt_pause_begin(const struct rt_event *event)
{
    return event->gc.duration < event->time ? event->time - event->gc.duration : 0;
}

/* Whether the moment is between --since and --until. */
static inline bool rt_replay_covers(const struct rt_replay *replay, uint64_t time)
{
    return time >= replay->since && time < replay->until;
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

/* The stack of a sample, a pause or an object: "[unknown]" if it has none. */
uint32_t rt_replay_stack(struct rt_replay *replay, uint32_t stack);

/* The thread's track of this kind, made on first use. 0 on failure. */
uint32_t rt_replay_track(struct rt_replay *replay, struct rt_thread_replay *thread, enum rt_track_kind kind);
/* Puts a clipped stretch on a track. */
void rt_replay_show(struct rt_replay *replay, uint32_t track, uint32_t stack, uint64_t begin, uint64_t end);
/* Clips a slice, and puts it on a track that has no stacks, if a timeline is wanted. */
void rt_replay_show_flat(struct rt_replay *replay, struct rt_thread_replay *thread, enum rt_track_kind kind,
                         uint32_t location, uint64_t begin, uint64_t end);

void rt_states_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event);
/* The thread's state is known up to `time`, and no further. */
void rt_states_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time);

void rt_calls_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event);
/* Takes calls and returns that follow a call or a return of the same thread. */
void rt_calls_run(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_call *run,
                  size_t count);
/* Keeps up with the depth, for so many calls and returns. The failure past RT_MAX_DEPTH is -ERANGE. */
void rt_calls_nest(struct rt_replay *replay, struct rt_call_replay *calls, size_t entered, size_t left);
/* Nothing has happened in the thread until `time`. */
void rt_calls_rest(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time);
/* The stack after a return. */
uint32_t rt_calls_caller(const struct rt_replay *replay, uint32_t stack);
/* The thread's open calls last until `time`, and then it is as if new. */
void rt_calls_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time);
/* The thread's open calls last until the gap, and are unknown after it. */
void rt_calls_skip(struct rt_replay *replay, struct rt_thread_replay *thread, struct rt_gap gap);
void rt_calls_free(struct rt_call_replay *calls);

/* Between epochs: if only the costs of functions are needed and stacks have piled up, adds those to the
 * analysis's `condensed`, and forgets all stacks but the open ones. */
void rt_condense(struct rt_replay *replay);

/* Takes the beginning or the end of a span. */
void rt_spans_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event);
/* Passes on to the sweep whatever an event says of the thread's state. */
void rt_spans_note_state(struct rt_replay *replay, const struct rt_thread_replay *thread,
                         const struct rt_event *event);
/* Nothing is known of the thread after `time`: its open spans are unfinished. */
void rt_spans_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time);
void rt_spans_free(struct rt_open_spans *spans);

void rt_remarks_event(struct rt_replay *replay, struct rt_thread_replay *thread,
                      const struct rt_event *event);
/* `caller` is a location. */
void rt_remarks_probe(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event,
                      uint32_t caller);
/* Takes a system call, a probe hit, or a kernel stack or one of its parts. */
void rt_hits_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event);
/* The location of a frame's function if that was traced, else 0. The first such frame is the entry function:
 * those above it were only on the kernel's stack. */
uint32_t rt_hits_entry_function(struct rt_replay *replay, const struct rt_event *frame);

/* If kernel stacks are to be written, takes every event of a thread. */
void rt_kernel_stacks_event(struct rt_replay *replay, const struct rt_thread_replay *thread,
                            const struct rt_event *event);
/* No more parts of the last one will come. */
void rt_kernel_stacks_close(struct rt_replay *replay);
void rt_kernel_stacks_free(struct rt_replay *replay);

/* `thread` is an index in the summary. */
void rt_objects_event(struct rt_replay *replay, uint32_t thread, const struct rt_event *event);
void rt_blocks_event(struct rt_replay *replay, uint32_t thread, const struct rt_event *event);
void rt_objects_end_run(struct rt_replay *replay);
void rt_objects_free(struct rt_replay *replay);
void rt_collector_event(struct rt_replay *replay, struct rt_thread_replay *thread,
                        const struct rt_event *event);
/* These come once the threads are selected, and return 0 or a negative errno. */
int rt_objects_finish(struct rt_replay *replay);
int rt_collector_finish(struct rt_replay *replay);
int rt_span_profile_finish(struct rt_replay *replay);

#endif
