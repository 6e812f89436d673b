#include "parts.h"

#include "budget.h"
#include "units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Doubling it gives whole milliseconds. */
#define FINEST_STEP (125 * RT_MICROSECOND)
#define MOST_CELLS_IN_PART 16384

void rt_parts_free(struct rt_parts *parts)
{
    rt_free(parts->items);
    rt_free(parts->recent);
    *parts = (struct rt_parts){parts->summary, parts->limit, parts->spreads_counts};
}

static int append(struct rt_parts *parts, const struct rt_part *part)
{
    if (RT_RESERVE(parts->items, parts->capacity, parts->count + 1))
        return -ENOMEM;
    parts->items[parts->count++] = *part;
    return 0;
}

static bool is_same_row(const struct rt_part *left, const struct rt_part *right)
{
    return left->stack == right->stack && left->thread == right->thread;
}

static bool is_same_cell(const struct rt_part *left, const struct rt_part *right)
{
    return is_same_row(left, right) && left->begin == right->begin;
}

static int compare_parts(const void *first, const void *second)
{
    const struct rt_part *left = first;
    const struct rt_part *right = second;
    if (!is_same_row(left, right))
        return rt_pair(left->thread, left->stack) < rt_pair(right->thread, right->stack) ? -1 : 1;
    return (left->begin > right->begin) - (left->begin < right->begin);
}

/* Merges the sorted sums that share a cell. Returns how many distinct stacks of threads they have. */
static size_t merge_cells(struct rt_parts *parts)
{
    size_t kept = 0;
    size_t rows = 0;
    for (size_t index = 0; index < parts->count; index++) {
        struct rt_part part = parts->items[index];
        part.end = part.begin -= part.begin % parts->step;
        bool is_new_row = !kept || !is_same_row(&parts->items[kept - 1], &part);
        rows += is_new_row;
        if (is_new_row || parts->items[kept - 1].begin != part.begin) {
            parts->items[kept++] = part;
        } else {
            parts->items[kept - 1].value += part.value;
            parts->items[kept - 1].count += part.count;
        }
    }
    parts->count = kept;
    return rows;
}

/* The sums that are there already move to their new cells when they are next merged. */
static void double_step(struct rt_parts *parts)
{
    parts->step *= 2;
    parts->crossings = 0;
}

/* Until the end there is room to spare, since many stacks may yet be replaced by few. */
static void coarsen(struct rt_parts *parts, bool is_final)
{
    if (parts->count)
        qsort(parts->items, parts->count, sizeof *parts->items, compare_parts);
    size_t rows = merge_cells(parts);
    size_t spare = is_final ? 0 : rows / 2;
    while (parts->count > rows + spare + parts->limit && parts->step <= UINT64_MAX / 4) {
        double_step(parts);
        merge_cells(parts);
    }
    parts->room = rows + 2 * (spare + parts->limit);
    if (parts->recent)
        memset(parts->recent, 0, parts->recent_capacity * sizeof *parts->recent);
}

/* `sum` is at the start of a cell. */
static int add_sum(struct rt_parts *parts, const struct rt_part *sum)
{
    if (RT_RESERVE(parts->recent, parts->recent_capacity, (size_t)sum->stack + 1))
        return -ENOMEM;
    uint32_t position = parts->recent[sum->stack];
    if (position && position <= parts->count && is_same_cell(&parts->items[position - 1], sum)) {
        parts->items[position - 1].value += sum->value;
        parts->items[position - 1].count += sum->count;
        return 0;
    }
    if (parts->count >= parts->room)
        coarsen(parts, false);
    int result = append(parts, sum);
    parts->recent[sum->stack] = result ? 0 : (uint32_t)parts->count;
    return result;
}

static int add_to_grid(struct rt_parts *parts, const struct rt_part *part)
{
    uint64_t length = part->end - part->begin;
    /* Only parts that overlap, as the spans of fibers do, cross more borders than there are sums. Those cost
     * time without taking up room. */
    while (length > parts->step &&
           (length / parts->step > MOST_CELLS_IN_PART || parts->crossings > parts->room))
        double_step(parts);
    uint64_t time = part->begin;
    uint64_t counted = 0;
    int result = 0;
    do {
        uint64_t cell = time - time % parts->step;
        uint64_t end = part->end - cell > parts->step ? cell + parts->step : part->end;
        uint64_t count =
            parts->spreads_counts ? rt_samples_before(part->begin, part->end, part->count, end) : part->count;
        uint64_t value = part->begin < part->end && part->value ? end - time : part->value;
        if (value || count > counted)
            result = add_sum(
                parts, &(struct rt_part){part->stack, part->thread, cell, cell, value, count - counted});
        counted = count;
        time = end;
        parts->crossings += time < part->end;
    } while (!result && time < part->end);
    return result;
}

static int start_grid(struct rt_parts *parts)
{
    struct rt_part *exact = parts->items;
    size_t count = parts->count;
    parts->items = NULL;
    parts->count = parts->capacity = 0;
    parts->step = FINEST_STEP;
    parts->room = 2 * parts->limit;
    int result = 0;
    for (size_t index = 0; !result && index < count; index++)
        result = add_to_grid(parts, &exact[index]);
    rt_free(exact);
    return result;
}

/* A call, and the time up to the thread's next event, are one part. */
static bool carries_on(const struct rt_parts *parts, const struct rt_part *part)
{
    if (!parts->count)
        return false;
    const struct rt_part *last = &parts->items[parts->count - 1];
    return !parts->spreads_counts && !part->count && is_same_row(last, part) && last->end == part->begin &&
           last->value == last->end - last->begin && part->value == part->end - part->begin;
}

int rt_parts_add(struct rt_parts *parts, struct rt_part part)
{
    if (part.thread >= parts->summary->thread_count || !parts->summary->threads[part.thread].selected ||
        (!part.value && !part.count))
        return 0;
    if (parts->step)
        return add_to_grid(parts, &part);
    if (carries_on(parts, &part)) {
        parts->items[parts->count - 1].end = part.end;
        parts->items[parts->count - 1].value += part.value;
        return 0;
    }
    int result = append(parts, &part);
    return !result && parts->limit && parts->count > parts->limit ? start_grid(parts) : result;
}

void rt_parts_finish(struct rt_parts *parts, const uint32_t *replacements)
{
    for (size_t index = 0; index < parts->count; index++)
        if (replacements[parts->items[index].stack])
            parts->items[index].stack = replacements[parts->items[index].stack];
    if (parts->step)
        coarsen(parts, true);
}
