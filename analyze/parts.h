/* A profile's values with their times, from which the profile of any range can be added up again without the
 * capture. While they are few, they are kept as they came. Past a limit they become sums on a grid of time,
 * which gets coarser as needed, so memory grows only with the number of distinct stacks. Times are on the
 * clock of the thread's run. Functions that return int give 0 or -ENOMEM. */
#ifndef RT_PARTS_H
#define RT_PARTS_H

#include "profile.h"

/* An instant has any value. What lasts has a value of its length, of which a range gets its share, or of 0.
 */
struct rt_part {
    uint32_t stack;
    uint32_t thread;
    uint64_t begin;
    uint64_t end;
    uint64_t value;
    uint64_t count;
};

/* Set the first three, and zero the rest. */
struct rt_parts {
    const struct rt_summary *summary; /* from an earlier analysis: only the threads selected there are kept */
    size_t limit;                     /* of exact parts, and of sums beyond one for each stack; 0 for none */
    bool spreads_counts;              /* evenly, as of samples; otherwise they belong to a part's beginning */

    uint64_t step; /* of the grid, on which each part is an instant at the start of its cell; or 0 */
    struct rt_part *items;
    size_t count;

    size_t capacity;
    size_t room;      /* how many sums there may be before they are merged again */
    size_t crossings; /* of a border between cells by a part, since the step last changed */
    uint32_t *recent; /* by stack: its latest sum's index, plus 1 */
    size_t recent_capacity;
};

void rt_parts_free(struct rt_parts *parts);
int rt_parts_add(struct rt_parts *parts, struct rt_part part);

/* Adds what a row of a profile got between two times. `parts` may be NULL, and then nothing happens. */
static inline int rt_parts_note(struct rt_parts *parts, const struct rt_row *row, uint64_t begin,
                                uint64_t end)
{
    return parts ? rt_parts_add(parts,
                                (struct rt_part){row->stack, row->thread, begin, end, row->value, row->count})
                 : 0;
}

/* Replaces each stack that has a nonzero entry in `replacements`, and fits the sums to the limit. */
void rt_parts_finish(struct rt_parts *parts, const uint32_t *replacements);

/* How many of `count` samples, spread from `begin` to `end`, fall before `time`. */
static inline uint64_t rt_samples_before(uint64_t begin, uint64_t end, uint64_t count, uint64_t time)
{
    return time >= end ? count : (uint64_t)((double)(time - begin) / (double)(end - begin) * (double)count);
}

#endif
