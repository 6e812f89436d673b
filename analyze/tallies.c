#include "tallies.h"

#include "budget.h"

#include <errno.h>
#include <stdlib.h>

void rt_tallies_free(struct rt_tallies *tallies)
{
    rt_free(tallies->items);
    rt_map_free(&tallies->positions);
    *tallies = (struct rt_tallies){0};
}

int rt_tallies_add(struct rt_tallies *tallies, uint64_t id, uint64_t count)
{
    uint32_t position = rt_map_get(&tallies->positions, id);
    if (!position) {
        position = (uint32_t)tallies->count + 1;
        if (RT_RESERVE(tallies->items, tallies->capacity, position) ||
            rt_map_put(&tallies->positions, id, position))
            return -ENOMEM;
        tallies->items[tallies->count++].id = id;
    }
    tallies->items[position - 1].count = rt_add_capped(tallies->items[position - 1].count, count);
    return 0;
}

static int compare_tallies(const void *first, const void *second)
{
    const struct rt_tally *left = first;
    const struct rt_tally *right = second;
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return left->id < right->id ? -1 : 1;
}

void rt_tallies_sort(struct rt_tallies *tallies)
{
    rt_map_free(&tallies->positions);
    if (tallies->count)
        qsort(tallies->items, tallies->count, sizeof *tallies->items, compare_tallies);
}
