#include "merger.h"

#include "budget.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

enum {
    LOWEST,
    HIGHEST,
    LAST,
    VALUES_KEPT
};

void rt_merger_free(struct rt_merger *merger)
{
    rt_free(merger->pending);
}

static int read_values(const struct rt_box *kept, rt_box_reader *reader, void *context)
{
    bool is_rising = kept[LOWEST].begin <= kept[HIGHEST].begin;
    const struct rt_box *order[] = {&kept[is_rising ? LOWEST : HIGHEST], &kept[is_rising ? HIGHEST : LOWEST],
                                    &kept[LAST]};
    int result = 0;
    for (size_t index = 0; !result && index < VALUES_KEPT; index++)
        if (!index || memcmp(order[index], order[index - 1], sizeof *kept) != 0)
            result = reader(order[index], context);
    return result;
}

int rt_merger_read_pending(const struct rt_merger *merger, rt_box_reader *reader, void *context)
{
    if (merger->kind == RT_MERGE_VALUES && merger->count)
        return read_values(merger->pending, reader, context);
    int result = 0;
    uint64_t time = merger->since;
    for (size_t index = 0; !result && index < merger->count; index++) {
        struct rt_box box = merger->pending[index];
        if (merger->kind == RT_MERGE_BY_NAME) {
            box.end = time + (box.end - box.begin);
            box.count =
                box.count == 1 && box.begin != time ? 0 : box.count; /* it is no longer in its place */
            box.begin = time;
            time = box.end;
        }
        result = reader(&box, context);
    }
    return result;
}

static int flush(struct rt_merger *merger)
{
    int result = rt_merger_read_pending(merger, merger->reader, merger->context);
    merger->count = 0;
    return result;
}

static int pass_on(struct rt_merger *merger, const struct rt_box *box)
{
    int result = merger->count ? flush(merger) : 0;
    return result ? result : merger->reader(box, merger->context);
}

static inline int hold(struct rt_merger *merger, const struct rt_box *box)
{
    if (RT_RESERVE(merger->pending, merger->capacity, merger->count + 1))
        return -ENOMEM;
    merger->pending[merger->count++] = *box;
    return 0;
}

static inline void absorb(struct rt_box *group, const struct rt_box *box)
{
    group->end += box->end - box->begin;
    group->count = group->count && box->count ? group->count + box->count : 0;
    group->location = group->location == box->location ? box->location : RT_MIXED;
    group->extra = 0;
}

/* What is pending is at most one box at each depth, the shallowest first. Once anything is passed on, all
 * that encloses it is known to be long, so nothing more can join any of them. */
static inline int take_nested(struct rt_merger *merger, const struct rt_box *box)
{
    if (box->count == 1 && box->end - box->begin >= merger->resolution)
        return pass_on(merger, box);
    while (merger->count && merger->pending[merger->count - 1].depth > box->depth)
        merger->count--;
    struct rt_box *group = merger->count ? &merger->pending[merger->count - 1] : NULL;
    if (!group || group->depth < box->depth)
        return hold(merger, box);
    if (box->begin < group->end + merger->resolution) {
        absorb(group, box);
        return 0;
    }
    int result = flush(merger);
    return result ? result : hold(merger, box);
}

static int start_stretch_if_due(struct rt_merger *merger, const struct rt_box *box)
{
    int result = merger->count && box->begin - merger->since >= merger->resolution ? flush(merger) : 0;
    if (!merger->count)
        merger->since = box->begin;
    return result;
}

static int take_by_name(struct rt_merger *merger, const struct rt_box *box)
{
    if (box->end - box->begin >= merger->resolution)
        return pass_on(merger, box);
    int result = start_stretch_if_due(merger, box);
    for (size_t index = 0; index < merger->count; index++) {
        if (merger->pending[index].location == box->location) {
            absorb(&merger->pending[index], box);
            return result;
        }
    }
    return result ? result : hold(merger, box);
}

static double value_of(const struct rt_box *box)
{
    double value;
    memcpy(&value, &box->extra, sizeof value);
    return value;
}

static int take_value(struct rt_merger *merger, const struct rt_box *box)
{
    int result = start_stretch_if_due(merger, box);
    while (!result && merger->count < VALUES_KEPT)
        result = hold(merger, box);
    if (result)
        return result;
    if (value_of(box) < value_of(&merger->pending[LOWEST]))
        merger->pending[LOWEST] = *box;
    if (value_of(box) > value_of(&merger->pending[HIGHEST]))
        merger->pending[HIGHEST] = *box;
    merger->pending[LAST] = *box;
    return 0;
}

int rt_merger_take(const struct rt_box *box, void *context)
{
    struct rt_merger *merger = context;
    if (merger->kind == RT_MERGE_NESTED)
        return take_nested(merger, box);
    return merger->kind == RT_MERGE_BY_NAME ? take_by_name(merger, box) : take_value(merger, box);
}
