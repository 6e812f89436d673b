#include "native/extents.h"

#include "budget.h"

#include <stdlib.h>

enum {
    EXTENT_LIMIT = 2 << 20,
    NESTING_LIMIT = 8,
};

void rt_extents_free(struct rt_extents *extents)
{
    rt_free(extents->items);
    *extents = (struct rt_extents){0};
}

bool rt_extents_add(struct rt_extents *extents, uint64_t start, uint64_t end, uint64_t value)
{
    if (extents->count == EXTENT_LIMIT || RT_RESERVE(extents->items, extents->capacity, extents->count + 1))
        return false;
    if (start < end)
        extents->items[extents->count++] = (struct rt_extent){start, end, value};
    return true;
}

static int compare(const void *left, const void *right)
{
    const struct rt_extent *a = left;
    const struct rt_extent *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

void rt_extents_sort(struct rt_extents *extents)
{
    if (extents->count)
        qsort(extents->items, extents->count, sizeof *extents->items, compare);
}

const struct rt_extent *rt_extents_find(const struct rt_extents *extents, uint64_t address)
{
    size_t low = 0;
    for (size_t high = extents->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (extents->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= NESTING_LIMIT; back++)
        if (address < extents->items[low - back].end)
            return &extents->items[low - back];
    return NULL;
}
