#include "native/extents.h"

#include "budget.h"

#include <stdlib.h>
#include <string.h>

enum {
    EXTENT_LIMIT = 2 << 20,
    NESTING_LIMIT = 8,
    DIGIT_BITS = 10,
    DIGITS = 1 << DIGIT_BITS,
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

/* By radix, which for a big program's symbols is several times as fast as qsort. False without memory. */
static bool sort_by_start(struct rt_extents *extents)
{
    struct rt_extent *spare = rt_allocate(extents->count, sizeof *spare);
    if (!spare)
        return false;
    struct rt_extent *from = extents->items;
    struct rt_extent *to = spare;
    uint64_t varying = 0;
    for (size_t index = 0; index < extents->count; index++)
        varying |= from[index].start ^ from->start;
    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
        uint32_t places[DIGITS + 1] = {0};
        for (size_t index = 0; index < extents->count; index++)
            places[(from[index].start >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        for (size_t index = 0; index < extents->count; index++)
            to[places[(from[index].start >> shift) % DIGITS]++] = from[index];
        struct rt_extent *sorted = to;
        to = from;
        from = sorted;
    }
    if (from == spare)
        memcpy(extents->items, spare, extents->count * sizeof *spare);
    rt_free(spare);
    return true;
}

void rt_extents_sort(struct rt_extents *extents)
{
    struct rt_extent *items = extents->items;
    bool is_by_start = extents->count >= DIGITS && sort_by_start(extents);
    for (size_t first = 0, end = 0; first < extents->count; first = end) {
        while (end < extents->count && (!is_by_start || items[end].start == items[first].start))
            end++;
        if (end - first > 1)
            qsort(items + first, end - first, sizeof *items, compare);
    }
}

size_t rt_extents_count_up_to(const struct rt_extents *extents, uint64_t address)
{
    size_t low = 0;
    for (size_t high = extents->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (extents->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct rt_extent *rt_extents_find(const struct rt_extents *extents, uint64_t address)
{
    size_t low = rt_extents_count_up_to(extents, address);
    for (size_t back = 1; back <= low && back <= NESTING_LIMIT; back++)
        if (address < extents->items[low - back].end)
            return &extents->items[low - back];
    return NULL;
}
