/* The profile `spans`, whose stacks are the names of nested spans. An end may rename a span, and only its end
 * tells whether it nests, so this is made of the finished timeline. */
#include "budget.h"
#include "parts.h"
#include "replay.h"

struct open_span {
    struct rt_row row; /* its value is less those of the spans seen inside it */
    uint64_t resumed;  /* when the last of those ended, or else when it began */
    uint64_t end;
};

struct nesting {
    struct rt_replay *replay;
    uint32_t thread;
    struct open_span *open;
    size_t depth;
    size_t capacity;
};

/* The span has been the innermost until `time`. */
static int note_own_time(const struct nesting *nesting, const struct open_span *span, uint64_t time)
{
    struct rt_replay *replay = nesting->replay;
    struct rt_row part = {span->row.stack, nesting->thread, time - span->resumed};
    return rt_resolver_selects(&replay->resolver, part.stack)
               ? rt_parts_note(replay->needs.parts, &part, span->resumed, time)
               : 0;
}

static int close_spans(struct nesting *nesting, size_t depth)
{
    int result = 0;
    while (!result && nesting->depth > depth) {
        const struct open_span *span = &nesting->open[--nesting->depth];
        if (rt_resolver_selects(&nesting->replay->resolver, span->row.stack))
            result = rt_profile_add(&nesting->replay->analysis->profile, &span->row);
        if (!result)
            result = note_own_time(nesting, span, span->end);
    }
    return result;
}

static int take_span(const struct rt_slice *slice, void *context)
{
    struct nesting *nesting = context;
    struct rt_replay *replay = nesting->replay;
    int result = close_spans(nesting, slice->depth);
    if (result || RT_RESERVE(nesting->open, nesting->capacity, nesting->depth + 1))
        return result ? result : -ENOMEM;
    struct open_span *span = &nesting->open[nesting->depth++];
    uint32_t stack =
        rt_resolver_push(&replay->resolver, slice->depth ? span[-1].row.stack : 0, slice->location);
    if (!stack)
        return -ENOMEM;
    *span =
        (struct open_span){{stack, nesting->thread, slice->end - slice->begin, 1}, slice->begin, slice->end};
    if (slice->depth) {
        result = note_own_time(nesting, &span[-1], slice->begin);
        span[-1].row.value -= span->row.value;
        span[-1].resumed = slice->end;
    }
    /* It counts in every range that it reaches into. */
    if (!result && rt_resolver_selects(&replay->resolver, stack))
        result = rt_parts_note(replay->needs.parts, &(struct rt_row){stack, nesting->thread, .count = 1},
                               slice->begin, slice->end);
    return result;
}

int rt_span_profile_finish(struct rt_replay *replay)
{
    const struct rt_timeline *timeline = &replay->analysis->timeline;
    struct nesting nesting = {replay};
    int result = 0;
    for (size_t index = 0; !result && index < timeline->track_count; index++) {
        const struct rt_track *track = &timeline->tracks[index];
        nesting.thread = track->thread;
        if (track->kind == RT_TRACK_SPANS)
            result = rt_spool_read(&timeline->spool, &track->slices, take_span, &nesting);
        if (!result)
            result = close_spans(&nesting, 0);
    }
    rt_free(nesting.open);
    return result;
}
