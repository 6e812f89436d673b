#include "span_sums.h"

#include "budget.h"

#include <errno.h>
#include <stdlib.h>

void rt_span_sums_free(struct rt_span_sums *sums)
{
    for (size_t index = 0; index < sums->count; index++) {
        rt_distribution_free(&sums->items[index].durations);
        rt_tallies_free(&sums->items[index].holders);
    }
    rt_free(sums->items);
    rt_map_free(&sums->positions);
    *sums = (struct rt_span_sums){0};
}

int rt_span_sums_add(struct rt_span_sums *sums, const struct rt_span_sum *more)
{
    uint64_t key = rt_pair(more->name, more->thread);
    uint32_t position = rt_map_get(&sums->positions, key);
    if (!position) {
        position = (uint32_t)sums->count + 1;
        if (RT_RESERVE(sums->items, sums->capacity, position) || rt_map_put(&sums->positions, key, position))
            return -ENOMEM;
        sums->items[sums->count++] = (struct rt_span_sum){more->name, more->thread};
    }
    struct rt_span_sum *sum = &sums->items[position - 1];
    sum->unfinished += more->unfinished;
    sum->unfinished_time = rt_add_capped(sum->unfinished_time, more->unfinished_time);
    /* No part is larger than the distribution's total, which refuses to overflow. */
    for (int state = 0; state < RT_STATE_COUNT; state++)
        sum->split.states[state] += more->split.states[state];
    sum->split.exact += more->split.exact;
    sum->split.refined += more->split.refined;
    sum->split.sampled += more->split.sampled;
    int result = rt_distribution_merge(&sum->durations, &more->durations);
    for (size_t index = 0; !result && index < more->holders.count; index++)
        result =
            rt_tallies_add(&sum->holders, more->holders.items[index].id, more->holders.items[index].count);
    return result;
}

static int compare_sums(const void *first, const void *second)
{
    const struct rt_span_sum *left = first;
    const struct rt_span_sum *right = second;
    uint64_t left_time = left->durations.total + left->unfinished_time;
    uint64_t right_time = right->durations.total + right->unfinished_time;
    if (left_time != right_time)
        return left_time > right_time ? -1 : 1;
    return left->name < right->name ? -1 : 1;
}

void rt_span_sums_sort(struct rt_span_sums *sums)
{
    for (size_t index = 0; index < sums->count; index++)
        rt_tallies_sort(&sums->items[index].holders);
    if (sums->count)
        qsort(sums->items, sums->count, sizeof *sums->items, compare_sums);
}

uint64_t rt_split_known(const struct rt_split *split)
{
    uint64_t known = 0;
    for (int state = 0; state < RT_STATE_COUNT; state++)
        known += split->states[state];
    return known;
}
