#include "timeline.h"

#include "budget.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define FREE_FRAMES (1 << 23)
#define FRAMES_PER_BYTE 512
/* So that --max-memory raises the limit. The usual budget allows less than the two above. */
#define BUDGET_PER_FRAME 32

static void free_track(struct rt_track *track)
{
    rt_slice_list_free(&track->slices);
    rt_free(track->open);
    rt_free(track->shown);
}

void rt_timeline_free(struct rt_timeline *timeline)
{
    for (size_t index = 0; index < timeline->track_count; index++)
        free_track(&timeline->tracks[index]);
    rt_free(timeline->tracks);
    rt_free(timeline->pending);
    rt_spool_close(&timeline->spool);
    *timeline = (struct rt_timeline){0};
}

int rt_timeline_add_track(struct rt_timeline *timeline, uint32_t thread, enum rt_track_kind kind,
                          uint32_t number, uint32_t *track)
{
    if (RT_RESERVE(timeline->tracks, timeline->track_capacity, timeline->track_count + 1))
        return -ENOMEM;
    timeline->tracks[timeline->track_count++] =
        (struct rt_track){.thread = thread, .kind = kind, .number = number};
    *track = (uint32_t)timeline->track_count;
    return 0;
}

static int close_slices(struct rt_timeline *timeline, struct rt_track *track, size_t count)
{
    if (count && !timeline->sink) {
        track->depth -= count;
        return rt_spool_set_ends(&timeline->spool, &track->slices, track->open + track->depth, count,
                                 track->end);
    }
    int result = 0;
    for (; !result && count; count--) {
        struct rt_slice *slice = &track->shown[--track->depth];
        slice->end = track->end;
        result = timeline->sink->take_slices(timeline->sink, (uint32_t)(track - timeline->tracks) + 1, slice,
                                             1, NULL);
    }
    return result;
}

static int close_all(struct rt_timeline *timeline, struct rt_track *track)
{
    track->stack = 0;
    return close_slices(timeline, track, track->depth);
}

/* A few bytes can ask for a whole stack to be drawn again, as at each switch of fibers. */
static bool may_draw(struct rt_timeline *timeline, size_t frames)
{
    timeline->frames_drawn += frames;
    if (timeline->frames_drawn <= FREE_FRAMES + FRAMES_PER_BYTE * timeline->bytes_read)
        return true;
    return timeline->frames_drawn <= rt_budget_limit() / BUDGET_PER_FRAME;
}

static int open_slice(struct rt_timeline *timeline, struct rt_track *track, uint32_t location, uint64_t begin)
{
    struct rt_slice slice = {begin, begin, location, (uint32_t)track->depth};
    if (timeline->sink) {
        if (RT_RESERVE(track->shown, track->shown_capacity, track->depth + 1))
            return -ENOMEM;
        track->shown[track->depth++] = slice;
        return 0;
    }
    if (RT_RESERVE(track->open, track->open_capacity, track->depth + 1))
        return -ENOMEM;
    if (!track->slices.count)
        track->begin = begin;
    track->open[track->depth++] = track->slices.count;
    return rt_spool_append(&timeline->spool, &track->slices, &slice);
}

int rt_timeline_show(struct rt_timeline *timeline, uint32_t track_id, const struct rt_stacks *stacks,
                     uint32_t stack, uint64_t begin, uint64_t end)
{
    struct rt_track *track = &timeline->tracks[track_id - 1];
    begin = RT_MAX(begin, track->end);
    int result = begin > track->end ? close_all(timeline, track) : 0;

    /* A parent's id is below its children's, so the larger of two ids is never their common ancestor. */
    size_t count = 0;
    size_t closed = 0;
    for (uint32_t from = track->stack, to = stack; !result && from != to;) {
        if (from > to) {
            closed++;
            from = stacks->nodes[from].parent;
        } else if (RT_RESERVE(timeline->pending, timeline->pending_capacity, count + 1)) {
            result = -ENOMEM;
        } else {
            timeline->pending[count++] = stacks->nodes[to].location;
            to = stacks->nodes[to].parent;
        }
    }
    if (!result)
        result = may_draw(timeline, count) ? close_slices(timeline, track, closed) : -E2BIG;
    while (!result && count)
        result = open_slice(timeline, track, timeline->pending[--count], begin);
    track->stack = stack;
    if (stack)
        track->end = RT_MAX(begin, end);
    return result;
}

_Static_assert(sizeof(struct rt_slice_detail) == sizeof(struct rt_slice), "a detail must fit a slice");

int rt_timeline_add_call(struct rt_timeline *timeline, uint32_t track_id, struct rt_slice slice,
                         const struct rt_slice_detail *detail)
{
    struct rt_track *track = &timeline->tracks[track_id - 1];
    union rt_spooled_detail spooled = {.detail = *detail};
    slice.begin = RT_MAX(slice.begin, track->end);
    track->end = slice.end = RT_MAX(slice.end, slice.begin);
    if (timeline->sink)
        return timeline->sink->take_slices(timeline->sink, track_id, &slice, 1, detail);
    track->begin = track->slices.count ? track->begin : slice.begin;
    int result = rt_spool_append(&timeline->spool, &track->slices, &slice);
    return result ? result : rt_spool_append(&timeline->spool, &track->slices, &spooled.slice);
}

int rt_timeline_begin_span(struct rt_timeline *timeline, uint32_t track, uint64_t time, struct rt_text name,
                           uint64_t *place)
{
    if (timeline->sink)
        return timeline->sink->begin_span(timeline->sink, track, time, name, place);
    struct rt_slice_list *slices = &timeline->tracks[track - 1].slices;
    *place = slices->count;
    return rt_spool_append(&timeline->spool, slices, &(struct rt_slice){0});
}

int rt_timeline_end_span(struct rt_timeline *timeline, uint32_t track, uint64_t place,
                         const struct rt_slice *slice)
{
    if (timeline->sink)
        return timeline->sink->end_span(timeline->sink, track, place, slice);
    struct rt_slice_list *slices = &timeline->tracks[track - 1].slices;
    return slice->location ? rt_spool_replace(&timeline->spool, slices, place, slice) : 0;
}

struct span_layout {
    struct rt_timeline *timeline;
    uint32_t thread;
    size_t first_track;
};

/* While spans are laid out, a track's `open` holds the ends of those that enclose the next. */
static bool has_room(struct rt_track *track, const struct rt_slice *span)
{
    while (track->depth && track->open[track->depth - 1] <= span->begin)
        track->depth--;
    return !track->depth || track->open[track->depth - 1] >= span->end;
}

static int place_span(const struct rt_slice *span, void *context)
{
    const struct span_layout *layout = context;
    struct rt_timeline *timeline = layout->timeline;
    size_t index = layout->first_track;
    if (!span->location)
        return 0;
    while (index < timeline->track_count && !has_room(&timeline->tracks[index], span))
        index++;
    if (index - layout->first_track == RT_SPAN_TRACKS) {
        timeline->crowded_out++;
        return 0;
    }
    uint32_t added;
    if (index == timeline->track_count &&
        rt_timeline_add_track(timeline, layout->thread, RT_TRACK_SPANS,
                              (uint32_t)(index - layout->first_track), &added))
        return -ENOMEM;
    struct rt_track *track = &timeline->tracks[index];
    if (RT_RESERVE(track->open, track->open_capacity, track->depth + 1))
        return -ENOMEM;
    struct rt_slice slice = {span->begin, span->end, span->location, (uint32_t)track->depth};
    track->open[track->depth++] = span->end;
    track->begin = track->slices.count ? track->begin : span->begin;
    track->end = RT_MAX(track->end, span->end);
    return rt_spool_append(&timeline->spool, &track->slices, &slice);
}

static int lay_out_spans(struct rt_timeline *timeline, const struct rt_summary *summary)
{
    int result = 0;
    for (size_t index = 0, count = timeline->track_count; !result && index < count; index++) {
        struct rt_track source = timeline->tracks[index];
        if (source.kind != RT_TRACK_SPANS || !summary->threads[source.thread].selected)
            continue;
        struct span_layout layout = {timeline, source.thread, timeline->track_count};
        result = rt_spool_read(&timeline->spool, &source.slices, place_span, &layout);
        rt_slice_list_free(&timeline->tracks[index].slices);
        for (size_t added = layout.first_track; added < timeline->track_count; added++)
            timeline->tracks[added].depth = 0;
    }
    return result;
}

static int compare_tracks(const void *first, const void *second)
{
    const struct rt_track *left = first;
    const struct rt_track *right = second;
    if (left->thread != right->thread)
        return left->thread < right->thread ? -1 : 1;
    if (left->kind != right->kind)
        return left->kind < right->kind ? -1 : 1;
    return left->number < right->number ? -1 : 1;
}

/* The tracks are sorted by thread, and so by run. */
static int lay_out_runs(struct rt_timeline *timeline, const struct rt_summary *summary)
{
    size_t next = 0;
    for (uint32_t run = 0; run < summary->run_count; run++) {
        uint64_t shift = timeline->end - summary->runs[run].earliest;
        timeline->end += summary->runs[run].end - summary->runs[run].earliest;
        for (; next < timeline->track_count && summary->threads[timeline->tracks[next].thread].run == run;
             next++) {
            struct rt_track *track = &timeline->tracks[next];
            track->shift = shift;
            track->begin += shift;
            track->end += shift;
            timeline->end = RT_MAX(timeline->end, track->end);
        }
        if (timeline->end > INT64_MAX / 2)
            return -EOVERFLOW;
    }
    return 0;
}

static int close_tracks(struct rt_timeline *timeline)
{
    int result = 0;
    for (size_t index = 0; !result && index < timeline->track_count; index++)
        result = close_all(timeline, &timeline->tracks[index]);
    return result;
}

int rt_timeline_finish(struct rt_timeline *timeline, const struct rt_summary *summary, bool from_calls)
{
    if (timeline->sink)
        return close_tracks(timeline);
    int result = lay_out_spans(timeline, summary);
    size_t kept = 0;
    for (size_t index = 0; index < timeline->track_count; index++) {
        struct rt_track *track = &timeline->tracks[index];
        if (!result)
            result = close_all(timeline, track);
        if (track->slices.count && summary->threads[track->thread].selected &&
            !(from_calls && track->kind == RT_TRACK_SAMPLES))
            timeline->tracks[kept++] = *track;
        else
            free_track(track);
    }
    timeline->track_count = kept;
    if (kept)
        qsort(timeline->tracks, kept, sizeof *timeline->tracks, compare_tracks);
    return result ? result : lay_out_runs(timeline, summary);
}

void rt_track_label(const struct rt_track *track, const struct rt_summary *summary,
                    const struct rt_names *names, struct rt_buffer *out)
{
    static const char *const suffixes[RT_TRACK_KIND_COUNT] = {"",
                                                              "",
                                                              ": other fibers",
                                                              ": counts, not time",
                                                              ": state",
                                                              ": GVL",
                                                              ": GC pauses",
                                                              ": spans",
                                                              ": system calls",
                                                              ": kernel",
                                                              ": events"};
    rt_summary_thread_label(summary, names, track->thread, out);
    rt_buffer_put_string(out, suffixes[track->kind]);
    if (track->number && track->kind == RT_TRACK_SPANS)
        rt_buffer_printf(out, " %" PRIu32, track->number + 1);
    else if (track->number)
        rt_buffer_printf(out, ": fiber %" PRIu32, track->number);
}
