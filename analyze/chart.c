#include "chart.h"

#include "budget.h"
#include "call_tree.h"
#include "units.h"

#include <stdlib.h>

struct bar {
    uint64_t order; /* its thread, then its stack's place in a walk of the tree */
    const struct rt_row *row;
};

static int compare_bars(const void *first, const void *second)
{
    return ((const struct bar *)first)->order < ((const struct bar *)second)->order ? -1 : 1;
}

static int order_bars(const struct rt_analysis *analysis, struct bar *bars)
{
    const struct rt_profile *profile = &analysis->profile;
    struct rt_call_tree tree;
    uint32_t *places = rt_allocate(analysis->stacks.count, sizeof *places);
    int result = rt_call_tree_build(&tree, analysis);
    if (!result)
        result = places ? rt_call_tree_link(&tree, 0, &analysis->names) : -ENOMEM;
    uint32_t place = 0;
    for (struct rt_walk walk = {0}; !result && rt_call_tree_next(&tree, &walk);)
        if (walk.leaving)
            places[walk.node] = ++place;
    for (size_t index = 0; !result && index < profile->row_count; index++) {
        const struct rt_row *row = &profile->rows[index];
        bars[index] = (struct bar){rt_pair(row->thread, places[row->stack]), row};
    }
    if (!result)
        qsort(bars, profile->row_count, sizeof *bars, compare_bars);
    rt_call_tree_free(&tree);
    rt_free(places);
    return result;
}

int rt_chart_counts(struct rt_analysis *analysis)
{
    struct rt_timeline *timeline = &analysis->timeline;
    uint64_t scale =
        rt_profile_type(analysis->profile.kind)->unit == RT_UNIT_NANOSECONDS ? 1 : RT_MICROSECOND;
    if (analysis->profile.total > RT_MAX_TIME / scale)
        return -EOVERFLOW;
    struct bar *bars = rt_allocate(analysis->profile.row_count, sizeof *bars);
    int result = bars ? order_bars(analysis, bars) : -ENOMEM;
    rt_timeline_free(timeline);
    uint32_t track = 0;
    for (size_t index = 0; !result && index < analysis->profile.row_count; index++) {
        const struct rt_row *row = bars[index].row;
        if (!row->value)
            continue;
        if (!track || timeline->tracks[track - 1].thread != row->thread)
            result = rt_timeline_add_track(timeline, row->thread, RT_TRACK_COUNTS, 0, &track);
        uint64_t begin = result ? 0 : timeline->tracks[track - 1].end;
        if (!result)
            result = rt_timeline_show(timeline, track, &analysis->stacks, row->stack, begin,
                                      begin + row->value * scale);
    }
    for (track = 1; !result && track <= timeline->track_count; track++)
        result = rt_timeline_show(timeline, track, &analysis->stacks, 0, 0, 0);
    rt_free(bars);
    return result;
}
