/* What each thread did when: tracks of properly nested slices, parents first, with the runs laid one after
 * another. On the tracks of stacks, the slices add up to exactly the profile. Slices are spooled, so memory
 * grows only with the number of tracks. A zeroed struct is empty. Functions return 0 or a negative errno. */
#ifndef RT_TIMELINE_H
#define RT_TIMELINE_H

#include "spool.h"
#include "stacks.h"
#include "summary.h"

enum rt_track_kind {
    RT_TRACK_SAMPLES,      /* stacks, from samples */
    RT_TRACK_CALLS,        /* stacks, from one fiber's calls; they pause while it is suspended */
    RT_TRACK_OTHER_FIBERS, /* the same, for all of a thread's fibers after its first RT_FIBER_TRACKS */
    RT_TRACK_COUNTS,       /* stacks of a profile of counts, in no order of time */
    RT_TRACK_STATES,       /* the states that `rt-analyze threads` adds up */
    RT_TRACK_GVL,          /* exact changes of state, in a run that has samples too */
    RT_TRACK_GC,           /* exact pauses */
    RT_TRACK_SPANS,        /* as many to a thread as it takes for the spans on each to nest */
    RT_TRACK_SYSCALLS,     /* on these two, a struct rt_slice_detail follows each slice */
    RT_TRACK_KERNEL,       /* the kernel's entry functions */
    RT_TRACK_MOMENTS,      /* no slices, but the records of moments.h */
    RT_TRACK_KIND_COUNT,
};

#define RT_FIBER_TRACKS 100
#define RT_SPAN_TRACKS 1000

static inline bool rt_track_has_stacks(enum rt_track_kind kind)
{
    return kind < RT_TRACK_STATES;
}

static inline bool rt_track_has_details(enum rt_track_kind kind)
{
    return kind == RT_TRACK_SYSCALLS || kind == RT_TRACK_KERNEL;
}

/* How a call into the kernel went. */
struct rt_slice_detail {
    uint64_t duration : 63; /* all of it, even if its slice is clipped */
    uint64_t has_result : 1;
    int64_t result;
    uint32_t error;  /* a printable string, or 0 */
    uint32_t caller; /* a location with its line */
};

/* A detail takes the place of a slice in the spool. */
union rt_spooled_detail {
    struct rt_slice slice;
    struct rt_slice_detail detail;
};

struct rt_track {
    uint32_t thread; /* an index in the summary */
    enum rt_track_kind kind;
    uint32_t number; /* 0 for the thread's first of this kind; fibers count from 1 as they appear */
    uint64_t begin;  /* of its first slice */
    uint64_t end;    /* of its last */

    uint64_t shift; /* from its run's clock to the timeline's, modulo 2^64 */
    struct rt_slice_list slices;
    uint32_t stack; /* the slices that are open, and where they are in the list */
    uint64_t *open;
    size_t depth;
    size_t open_capacity;
    struct rt_slice *shown; /* with a sink, in place of `open`: those slices, without their ends */
    size_t shown_capacity;
};

struct rt_moment;
struct rt_replay;

/* Takes the place of the spool, for whoever keeps the slices in a way of their own or can't wait for the end.
 * Tracks then stay as they were made, whether their threads are selected or not, and times on their run's
 * clock. A track is its index plus 1. The profile of such an analysis is not to be used. See sink.h. */
struct rt_sink {
    /* Slices come as they end, so children before their parents. `detail` is NULL, or that of the only one.
     */
    int (*take_slices)(struct rt_sink *sink, uint32_t track, const struct rt_slice *slices, size_t count,
                       const struct rt_slice_detail *detail);
    int (*take_moment)(struct rt_sink *sink, uint32_t track, const struct rt_moment *moment);
    /* Spans need not nest. `*place` comes back with the end, where one that is left out has no location. */
    int (*begin_span)(struct rt_sink *sink, uint32_t track, uint64_t time, struct rt_text name,
                      uint64_t *place);
    int (*end_span)(struct rt_sink *sink, uint32_t track, uint64_t place, const struct rt_slice *slice);
    struct rt_replay *replay; /* set for as long as rt_analyze runs */
};

struct rt_timeline {
    struct rt_sink *sink;    /* or NULL */
    struct rt_track *tracks; /* when finished: by thread, then kind, then fiber */
    size_t track_count;
    size_t track_capacity;
    uint64_t end;
    uint64_t crowded_out; /* spans for which there was no track */
    uint64_t bytes_read;  /* of the captures, which limits the next */
    uint64_t frames_drawn;
    struct rt_spool spool;
    uint32_t *pending;
    size_t pending_capacity;
};

void rt_timeline_free(struct rt_timeline *timeline);

/* `*track` is its index plus 1. */
int rt_timeline_add_track(struct rt_timeline *timeline, uint32_t thread, enum rt_track_kind kind,
                          uint32_t number, uint32_t *track);
/* The track shows `stack` from `begin` to `end`, which may be equal. The frames that it shares with the stack
 * before it carry on, unless there was a gap or the empty stack between them. -E2BIG once the frames drawn
 * are out of all proportion to `bytes_read`. */
int rt_timeline_show(struct rt_timeline *timeline, uint32_t track, const struct rt_stacks *stacks,
                     uint32_t stack, uint64_t begin, uint64_t end);
/* Adds a slice to a track that has details. It begins no earlier than the one before it ended. */
int rt_timeline_add_call(struct rt_timeline *timeline, uint32_t track, struct rt_slice slice,
                         const struct rt_slice_detail *detail);
/* Keeps a place for a span, whose name may yet change. */
int rt_timeline_begin_span(struct rt_timeline *timeline, uint32_t track, uint64_t time, struct rt_text name,
                           uint64_t *place);
int rt_timeline_end_span(struct rt_timeline *timeline, uint32_t track, uint64_t place,
                         const struct rt_slice *slice);
/* Until this call, a thread's spans are on one track in the order of their beginnings, with no depth, and no
 * location if they are to be left out. This closes all slices, lays out the spans and the runs, and keeps the
 * tracks of the selected threads, with stacks either `from_calls` or from samples. */
int rt_timeline_finish(struct rt_timeline *timeline, const struct rt_summary *summary, bool from_calls);

/* Appends "worker (tid 12)", "worker (tid 12): fiber 3", and so on. Printable. */
void rt_track_label(const struct rt_track *track, const struct rt_summary *summary,
                    const struct rt_names *names, struct rt_buffer *out);

#endif
