#include "pauses.h"

#include "budget.h"

#include <errno.h>
#include <stdlib.h>

static void free_sums(struct rt_pause_sums *sums)
{
    rt_free(sums->items);
    rt_map_free(&sums->positions);
}

void rt_pauses_free(struct rt_pauses *pauses)
{
    rt_distribution_free(&pauses->durations);
    free_sums(&pauses->reasons);
    free_sums(&pauses->causes);
    *pauses = (struct rt_pauses){0};
}

/* No time here passes that of the distribution, which refuses to overflow. */
static void add_sum(struct rt_pause_sum *sum, const struct rt_pause_sum *more)
{
    sum->cycles += more->cycles;
    sum->major_cycles += more->major_cycles;
    sum->pauses += more->pauses;
    sum->time += more->time;
    sum->mark += more->mark;
    sum->sweep += more->sweep;
}

static int add_sums(struct rt_pause_sums *sums, const struct rt_pause_sum *items, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        const struct rt_pause_sum *more = &items[index];
        uint32_t position = rt_map_get(&sums->positions, rt_pair(more->what, more->leaf));
        if (!position) {
            position = (uint32_t)sums->count + 1;
            if (RT_RESERVE(sums->items, sums->capacity, position) ||
                rt_map_put(&sums->positions, rt_pair(more->what, more->leaf), position))
                return -ENOMEM;
            sums->items[sums->count++] = (struct rt_pause_sum){more->what, more->leaf};
        }
        add_sum(&sums->items[position - 1], more);
    }
    return 0;
}

int rt_pauses_add(struct rt_pauses *pauses, struct rt_pause_sum pause, uint32_t reason)
{
    add_sum(&pauses->all, &pause);
    int result = rt_distribution_add(&pauses->durations, pause.time);
    if (!result)
        result = add_sums(&pauses->causes, &pause, 1);
    pause.what = reason;
    pause.leaf = 0;
    return result ? result : add_sums(&pauses->reasons, &pause, 1);
}

int rt_pauses_merge(struct rt_pauses *pauses, const struct rt_pauses *more)
{
    add_sum(&pauses->all, &more->all);
    int result = rt_distribution_merge(&pauses->durations, &more->durations);
    if (!result)
        result = add_sums(&pauses->causes, more->causes.items, more->causes.count);
    return result ? result : add_sums(&pauses->reasons, more->reasons.items, more->reasons.count);
}

static int compare_sums(const void *first, const void *second)
{
    const struct rt_pause_sum *left = first;
    const struct rt_pause_sum *right = second;
    if (left->time != right->time)
        return left->time > right->time ? -1 : 1;
    return rt_pair(left->what, left->leaf) < rt_pair(right->what, right->leaf) ? -1 : 1;
}

static void sort_sums(struct rt_pause_sums *sums)
{
    if (sums->count)
        qsort(sums->items, sums->count, sizeof *sums->items, compare_sums);
}

void rt_pauses_sort(struct rt_pauses *pauses)
{
    sort_sums(&pauses->reasons);
    sort_sums(&pauses->causes);
}
