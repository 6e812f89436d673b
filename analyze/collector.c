/* What the garbage collector's events mean: pauses to add up, and to put on a timeline. */
#include "budget.h"
#include "replay.h"

static void count_pause(struct rt_replay *replay, const struct rt_thread_replay *thread,
                        const struct rt_event *event)
{
    struct rt_analysis *analysis = replay->analysis;
    uint32_t stack = rt_replay_stack(replay, event->gc.stack);
    if (!rt_resolver_selects(&replay->resolver, stack))
        return;
    uint32_t cause = rt_analysis_own_code(analysis, stack);
    bool starts_cycle = event->gc.flags & RT_GC_STARTS_CYCLE;
    struct rt_pause_sum pause = {
        .what = analysis->stacks.nodes[cause].location,
        .leaf =
            cause == stack ? 0 : analysis->names.locations[analysis->stacks.nodes[stack].location].function,
        .cycles = starts_cycle,
        .major_cycles = starts_cycle && event->gc.flags & RT_GC_MAJOR,
        .pauses = 1,
        .time = event->gc.duration,
        .mark = RT_MIN(event->gc.mark, event->gc.duration),
    };
    pause.sweep = RT_MIN(event->gc.sweep, pause.time - pause.mark);
    size_t owner = rt_selection_picks_threads(&analysis->selection) ? thread->index : 0;
    if (RT_RESERVE(replay->pauses, replay->pause_capacity, owner + 1))
        rt_replay_check(replay, -ENOMEM);
    else
        rt_replay_check(replay, rt_pauses_add(&replay->pauses[owner], pause,
                                              rt_resolver_string(&replay->resolver, event->gc.reason)));
}

static void show_pause(struct rt_replay *replay, struct rt_thread_replay *thread,
                       const struct rt_event *event)
{
    struct rt_text reason = rt_reader_string(replay->resolver.reader, event->gc.reason);
    struct rt_buffer name = {0};
    /* Probes give no reason where they couldn't tell the kind either. */
    const char *kind = event->gc.flags & RT_GC_MAJOR ? "major " : reason.size ? "minor " : "";
    rt_buffer_printf(&name, reason.size ? "%sGC (%.64s)" : "%sGC", kind, reason.bytes);
    uint32_t location =
        rt_names_add_marker(&replay->analysis->names, rt_buffer_string(&name), RT_CATEGORY_GC);
    replay->analysis->names.failed |= name.failed;
    rt_buffer_free(&name);
    rt_replay_show_flat(replay, thread, RT_TRACK_GC, location, rt_pause_begin(event), event->time);
}

void rt_collector_event(struct rt_replay *replay, struct rt_thread_replay *thread,
                        const struct rt_event *event)
{
    if ((replay->needs.pauses || replay->needs.pauses_too) && rt_replay_covers(replay, rt_pause_begin(event)))
        count_pause(replay, thread, event);
    if (replay->needs.timeline)
        show_pause(replay, thread, event);
}

int rt_collector_finish(struct rt_replay *replay)
{
    struct rt_analysis *analysis = replay->analysis;
    int result = 0;
    for (size_t owner = 0; !result && owner < replay->pause_capacity; owner++)
        if (replay->pauses[owner].all.pauses && analysis->summary.threads[owner].selected)
            result = rt_pauses_merge(&analysis->pauses, &replay->pauses[owner]);
    rt_pauses_sort(&analysis->pauses);
    return result;
}
