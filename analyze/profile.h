/* A value for each distinct stack, or for each stack in each thread. The total fits an int64_t, so no sum of
 * rows can overflow. A zeroed struct is empty. Functions that return int give 0 or a negative errno. */
#ifndef RT_PROFILE_H
#define RT_PROFILE_H

#include "stacks.h"
#include "summary.h"

#include <errno.h>

struct rt_row {
    uint32_t stack;
    uint32_t thread;  /* an index in the summary; 0 unless by_thread */
    uint64_t value;   /* in the profile's unit; 0 for calls that took no time */
    uint64_t count;   /* samples, calls, events of objects, or recorded blocks */
    uint64_t waiting; /* the part of the value in which the thread was blocked */
    uint64_t blocks;  /* of native memory; more than `count` if they were sampled */
};

/* Part of a row's value, in its place in time. */
struct rt_step {
    uint32_t stack;
    uint32_t thread;
    uint64_t value;
};

struct rt_profile {
    enum rt_profile_kind kind;
    bool by_thread;
    struct rt_row *rows;
    size_t row_count;
    uint64_t total;
    uint64_t count;
    uint64_t blocks;

    /* The values in the order they came. Past `step_limit` steps they are dropped, and it becomes 0. */
    struct rt_step *steps;
    size_t step_count;
    size_t step_limit;

    size_t row_capacity;
    size_t step_capacity;
    uint32_t *recent_rows; /* by stack: the index, plus 1, of the row that it used last */
    size_t recent_capacity;
    struct rt_map thread_rows;
};

void rt_profile_free(struct rt_profile *profile);
/* Empties it, keeping `kind`, `by_thread` and `step_limit`. */
void rt_profile_clear(struct rt_profile *profile);

/* The slow parts of rt_profile_add. The first gives the row's index plus 1, or 0 when out of memory. */
uint32_t rt_profile_find_row(struct rt_profile *profile, uint32_t stack, uint32_t thread);
int rt_profile_add_step(struct rt_profile *profile, struct rt_step step);

/* Adds to the row of that stack and thread. -EOVERFLOW if the total would no longer fit. Inline because it
 * runs for every call and return. */
static inline int rt_profile_add(struct rt_profile *profile, const struct rt_row *more)
{
    if (more->value > INT64_MAX - profile->total || more->count > INT64_MAX - profile->count ||
        (more->blocks && more->blocks > INT64_MAX - profile->blocks))
        return -EOVERFLOW;
    uint32_t thread = profile->by_thread ? more->thread : 0;
    uint32_t position = more->stack < profile->recent_capacity ? profile->recent_rows[more->stack] : 0;
    if (!position || profile->rows[position - 1].thread != thread) {
        position = rt_profile_find_row(profile, more->stack, thread);
        if (!position)
            return -ENOMEM;
    }
    struct rt_row *row = &profile->rows[position - 1];
    row->value += more->value;
    row->count += more->count;
    row->waiting += more->waiting;
    row->blocks += more->blocks;
    profile->blocks += more->blocks;
    profile->total += more->value;
    profile->count += more->count;
    if (profile->step_limit && more->value)
        return rt_profile_add_step(profile, (struct rt_step){more->stack, thread, more->value});
    return 0;
}

/* Drops the threads that aren't selected, and merges the others unless `by_thread`. */
int rt_profile_select(struct rt_profile *profile, const struct rt_summary *summary, bool by_thread);

/* Gives each row's value to its leaf's caller. Every stack must have one. */
int rt_profile_drop_leaves(struct rt_profile *profile, const struct rt_stacks *stacks);

/* The steps, or without them the rows as steps, grouped by thread and otherwise in order. The caller frees
 * `*steps` with rt_free. */
int rt_profile_steps_by_thread(const struct rt_profile *profile, size_t thread_count, struct rt_step **steps,
                               size_t *count);

static inline bool rt_profile_is_empty(const struct rt_profile *profile)
{
    return !profile->total && !profile->count;
}

/* Appends "CPU time: 1.25 s in 124 samples", or a word on why there is nothing. */
void rt_profile_describe(const struct rt_profile *profile, struct rt_buffer *out);

/* What `rows` add up to in and below each node. The caller frees it. NULL when out of memory. */
uint64_t *rt_profile_totals(const struct rt_profile *profile, const struct rt_stacks *stacks);

#endif
