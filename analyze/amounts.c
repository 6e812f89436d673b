#include "amounts.h"

#include "budget.h"
#include "parts.h"
#include "replay.h"

enum rt_profile_kind rt_profile_of_measure(uint32_t measure)
{
    static const enum rt_profile_kind kinds[RT_MEASURE_KIND_COUNT] = {
        [RT_MEASURE_TIME] = RT_PROFILE_TIME,        [RT_MEASURE_CPU] = RT_PROFILE_CPU,
        [RT_MEASURE_WALL] = RT_PROFILE_WALL,        [RT_MEASURE_SAMPLES] = RT_PROFILE_SAMPLES,
        [RT_MEASURE_COUNT] = RT_PROFILE_COUNT,      [RT_MEASURE_BYTES] = RT_PROFILE_BYTES,
        [RT_MEASURE_ALLOC] = RT_PROFILE_ALLOC,      [RT_MEASURE_RETAINED] = RT_PROFILE_RETAINED,
        [RT_MEASURE_MALLOC] = RT_PROFILE_MALLOC,    [RT_MEASURE_LEAKED] = RT_PROFILE_LEAKED,
        [RT_MEASURE_CALLS] = RT_PROFILE_CALL_COUNT, [RT_MEASURE_RAISE] = RT_PROFILE_RAISE,
    };
    return measure < RT_MEASURE_KIND_COUNT ? kinds[measure] : RT_PROFILE_DEFAULT;
}

/* An amount without a time belongs to all of its run, and to no part. */
static bool cut_to_selection(const struct rt_replay *replay, const struct rt_event *event, struct rt_row *row,
                             uint64_t *begin)
{
    if (!event->amount.timed)
        return !replay->since && replay->until >= replay->run->end;
    if (!rt_amount_lasts(event))
        return rt_replay_covers(replay, event->time);
    uint64_t end = *begin + row->value;
    if (*begin < replay->since)
        row->count = 0;
    bool is_inside = rt_replay_clip(replay, begin, &end);
    row->value = end - *begin;
    return is_inside;
}

/* The leaf that the rest of the analysis expects on this kind of profile, or 0. */
static uint32_t label_of(struct rt_replay *replay, const struct rt_event *event)
{
    if (replay->origin == RT_FROM_OBJECTS)
        return rt_resolver_class(&replay->resolver, event->amount.class_name);
    if (replay->needs.labels && rt_has_labels(replay->analysis->profile.kind))
        return rt_names_add_marker(&replay->analysis->names, "unknown", RT_CATEGORY_OTHER);
    return 0;
}

void rt_amounts_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_profile *profile = &analysis->profile;
    enum rt_profile_kind kind = rt_profile_of_measure(event->amount.measure);
    bool wants_timeline = replay->needs.timeline == RT_TIMELINE_ALL;
    if (kind && (event->amount.primary || (wants_timeline && rt_amount_lasts(event))))
        rt_replay_suggest(replay, kind);
    if (!kind || profile->kind != kind)
        return;
    /* They are drawn from the finished profile, a track for each thread. */
    if (wants_timeline && !rt_amount_lasts(event) && !profile->row_count)
        profile->by_thread = replay->needs.by_thread = true;

    struct rt_row row = {0, thread->index, event->amount.value, event->amount.samples,
                         .blocks = event->amount.blocks};
    uint64_t begin = RT_MAX(event->time, thread->states.accounted);
    if (rt_amount_lasts(event) && row.value > RT_MAX_TIME - RT_MIN(begin, RT_MAX_TIME)) {
        rt_replay_check(replay, -EOVERFLOW);
        return;
    }
    if (rt_amount_lasts(event))
        thread->states.accounted = begin + row.value;
    if (!cut_to_selection(replay, event, &row, &begin))
        return;
    uint32_t site = rt_replay_stack(replay, event->amount.stack);
    uint32_t label = label_of(replay, event);
    row.stack = label ? rt_resolver_push(&replay->resolver, site, label) : site;
    if (!row.stack || !rt_resolver_selects(&replay->resolver, analysis->selection.classes ? row.stack : site))
        return;
    analysis->is_estimated |= replay->origin == RT_FROM_BLOCKS;
    rt_replay_check(replay, rt_profile_add(profile, &row));
    if (event->amount.timed) {
        uint64_t at = rt_amount_lasts(event) ? begin : event->time;
        row.stack = analysis->selection.classes ? row.stack : site;
        rt_replay_check(replay, rt_parts_note(replay->needs.parts, &row, at,
                                              rt_amount_lasts(event) ? at + row.value : at));
    }
    if (wants_timeline && rt_amount_lasts(event) && row.value)
        rt_replay_show(replay, rt_replay_track(replay, thread, RT_TRACK_SAMPLES), site, begin,
                       begin + row.value);
}
