/* The profile `spans`, whose stacks are the names of nested spans. An end may rename a span, and only its end
 * tells whether it nests, so this is made of the finished timeline. */
#include "budget.h"
#include "replay.h"

struct nesting {
    struct rt_replay *replay;
    uint32_t thread;
    struct rt_row *open; /* their values are less those of the spans seen inside them */
    size_t depth;
    size_t capacity;
};

static int close_spans(struct nesting *nesting, size_t depth)
{
    int result = 0;
    while (!result && nesting->depth > depth) {
        const struct rt_row *row = &nesting->open[--nesting->depth];
        if (rt_resolver_selects(&nesting->replay->resolver, row->stack))
            result = rt_profile_add(&nesting->replay->analysis->profile, row);
    }
    return result;
}

static int take_span(const struct rt_slice *span, void *context)
{
    struct nesting *nesting = context;
    int result = close_spans(nesting, span->depth);
    if (result || RT_RESERVE(nesting->open, nesting->capacity, nesting->depth + 1))
        return result ? result : -ENOMEM;
    struct rt_row *row = &nesting->open[nesting->depth++];
    uint32_t stack =
        rt_resolver_push(&nesting->replay->resolver, span->depth ? row[-1].stack : 0, span->location);
    *row = (struct rt_row){stack, nesting->thread, span->end - span->begin, 1};
    if (span->depth)
        row[-1].value -= row->value;
    return stack ? 0 : -ENOMEM;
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
