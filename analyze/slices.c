#include "slices.h"

#include "budget.h"
#include "histogram.h"
#include "units.h"

/* A name of this many bytes costs a viewer as much as another slice. */
#define NAME_BYTES_PER_SLICE 256

/* Gives a reader only the slices of a track, each with its detail at hand. */
struct pairing {
    rt_slice_reader *reader;
    void *context;
    bool has_slice;
    struct rt_slice slice;
    union rt_spooled_detail spooled;
};

static int pair_up(const struct rt_slice *piece, void *context)
{
    struct pairing *pairing = context;
    pairing->has_slice = !pairing->has_slice;
    *(pairing->has_slice ? &pairing->slice : &pairing->spooled.slice) = *piece;
    return pairing->has_slice ? 0 : pairing->reader(&pairing->slice, pairing->context);
}

static int read_track(const struct rt_timeline *timeline, const struct rt_track *track,
                      struct pairing *pairing)
{
    if (rt_track_has_details(track->kind))
        return rt_spool_read(&timeline->spool, &track->slices, pair_up, pairing);
    return rt_spool_read(&timeline->spool, &track->slices, pairing->reader, pairing->context);
}

struct census {
    const struct rt_names *names;
    struct rt_histogram durations;
};

static int count_slice(const struct rt_slice *slice, void *context)
{
    struct census *census = context;
    size_t size =
        rt_names_text(census->names, rt_names_function_at(census->names, slice->location)->name).size;
    rt_histogram_add(&census->durations, slice->end - slice->begin, 1 + size / NAME_BYTES_PER_SLICE);
    return 0;
}

/* The tracks of stacks share their limit. */
static enum rt_track_kind group_of(enum rt_track_kind kind)
{
    return rt_track_has_stacks(kind) ? RT_TRACK_SAMPLES : kind;
}

static int plan_group(const struct rt_analysis *analysis, enum rt_track_kind group, uint64_t limit,
                      struct rt_merging *merging)
{
    const struct rt_timeline *timeline = &analysis->timeline;
    struct census census = {.names = &analysis->names};
    uint64_t span = 0;
    for (size_t index = 0; index < timeline->track_count; index++) {
        const struct rt_track *track = &timeline->tracks[index];
        if (group_of(track->kind) != group)
            continue;
        span = rt_add_capped(span, track->end - track->begin);
        int result = read_track(timeline, track, &(struct pairing){count_slice, &census});
        if (result)
            return result;
    }
    /* Each slice that stays can start two merged ones, inside it and after it; distance starts the others. */
    if (census.durations.total > limit) {
        merging->shortest[group] = rt_histogram_cutoff(&census.durations, limit * 3 / 10);
        merging->reach[group] = span / (limit / 10 + 1);
    }
    return 0;
}

int rt_slices_plan(const struct rt_analysis *analysis, uint64_t limit, struct rt_merging *merging)
{
    int result = plan_group(analysis, RT_TRACK_SAMPLES, limit, merging);
    for (int kind = RT_TRACK_STATES; !result && kind < RT_TRACK_MOMENTS; kind++)
        result = plan_group(analysis, (enum rt_track_kind)kind, limit / 5, merging);
    return result;
}

struct walk {
    struct rt_merging *merging;
    rt_slice_visitor *visitor;
    void *context;
    uint64_t shift;
    enum rt_track_kind group;
    uint32_t mixed; /* the location "[merged]" */
    struct rt_slice pending;
    uint64_t pending_count;
    struct rt_slice_detail pending_detail;
    struct pairing pairing;
};

static int flush(struct walk *walk)
{
    uint64_t count = walk->pending_count;
    walk->pending_count = 0;
    if (count > 1) {
        walk->merging->merged += count;
        walk->merging->made++;
    }
    bool has_detail = count == 1 && rt_track_has_details(walk->group);
    return count ? walk->visitor(&walk->pending, count, has_detail ? &walk->pending_detail : NULL,
                                 walk->context)
                 : 0;
}

static int visit(const struct rt_slice *stored, void *context)
{
    struct walk *walk = context;
    struct rt_slice *pending = &walk->pending;
    struct rt_slice slice = *stored;
    slice.begin += walk->shift;
    slice.end += walk->shift;
    uint32_t levels = walk->merging->levels;
    bool is_short = slice.end - slice.begin < walk->merging->shortest[walk->group] ||
                    (levels && slice.depth + 1 >= levels);
    walk->merging->was_too_deep |= levels && slice.depth >= levels;
    if (walk->pending_count && is_short) {
        bool is_neighbour = slice.depth == pending->depth &&
                            slice.begin - pending->begin <= walk->merging->reach[walk->group];
        if (is_neighbour || slice.depth > pending->depth) {
            pending->end += is_neighbour ? slice.end - slice.begin : 0;
            pending->location = slice.location == pending->location ? slice.location : walk->mixed;
            walk->pending_count++;
            return 0;
        }
    }
    int result = flush(walk);
    *pending = slice;
    walk->pending_detail = walk->pairing.spooled.detail;
    walk->pending_count = 1;
    return result || is_short ? result : flush(walk);
}

/* Neighbouring short states, added up. */
struct state_walk {
    struct walk *walk;
    uint64_t begin;
    uint64_t end;
    struct {
        uint32_t location;
        uint64_t time;
        uint64_t count;
    } sums[RT_STATE_COUNT + 1];
    size_t sum_count;
    bool is_reordered;
};

static int flush_states(struct state_walk *states)
{
    struct walk *walk = states->walk;
    uint64_t time = states->begin + walk->shift;
    int result = 0;
    for (size_t index = 0; !result && index < states->sum_count; index++) {
        uint64_t count = states->sums[index].count;
        struct rt_slice slice = {time, time + states->sums[index].time, states->sums[index].location};
        time = slice.end;
        walk->merging->merged += states->is_reordered ? count : 0;
        walk->merging->made += states->is_reordered;
        result = walk->visitor(&slice, count == 1 && states->is_reordered ? 0 : count, NULL, walk->context);
    }
    *states = (struct state_walk){walk};
    return result;
}

static int visit_state(const struct rt_slice *slice, void *context)
{
    struct state_walk *states = context;
    const struct rt_merging *merging = states->walk->merging;
    bool is_short = slice->end - slice->begin < merging->shortest[states->walk->group];
    int result = 0;
    if (!is_short || slice->begin - states->begin > merging->reach[states->walk->group] ||
        states->sum_count == RT_COUNT(states->sums))
        result = flush_states(states);
    if (!states->sum_count)
        states->end = states->begin = slice->begin;
    size_t index = 0;
    while (index < states->sum_count && states->sums[index].location != slice->location)
        index++;
    states->is_reordered |= index < states->sum_count || slice->begin != states->end;
    states->sum_count += index == states->sum_count;
    states->sums[index].location = slice->location;
    states->sums[index].time += slice->end - slice->begin;
    states->sums[index].count++;
    states->end = slice->end;
    return result || is_short ? result : flush_states(states);
}

int rt_slices_walk(const struct rt_analysis *analysis, const struct rt_track *track,
                   struct rt_merging *merging, rt_slice_visitor *visitor, void *context)
{
    struct walk walk = {merging, visitor, context, track->shift, group_of(track->kind), analysis->merged};
    if (merging->keeps_states && (track->kind == RT_TRACK_STATES || track->kind == RT_TRACK_GVL)) {
        struct state_walk states = {&walk};
        int result = read_track(&analysis->timeline, track, &(struct pairing){visit_state, &states});
        return result ? result : flush_states(&states);
    }
    walk.pairing = (struct pairing){visit, &walk};
    int result = read_track(&analysis->timeline, track, &walk.pairing);
    return result ? result : flush(&walk);
}

void rt_merging_describe(const struct rt_merging *merging, const struct rt_timeline *timeline,
                         struct rt_buffer *out)
{
    uint64_t shortest = 0;
    for (int kind = 0; kind < RT_TRACK_KIND_COUNT; kind++)
        shortest = RT_MAX(shortest, merging->shortest[kind]);
    if (merging->merged && shortest)
        rt_buffer_printf(out, "%smerged %s slices shorter than %s into %s, so that viewers can load the file",
                         out->size ? "; " : "", rt_format_count(merging->merged).text,
                         rt_format_duration(shortest).text, rt_format_count(merging->made).text);
    if (timeline->crowded_out)
        rt_buffer_printf(out, "%sleft out %s spans that overlap %s others", out->size ? "; " : "",
                         rt_format_count(timeline->crowded_out).text, rt_format_count(RT_SPAN_TRACKS).text);
}
