#include "profile.h"

#include "budget.h"
#include "output.h"

#include <errno.h>

void rt_profile_free(struct rt_profile *profile)
{
    rt_free(profile->rows);
    rt_free(profile->steps);
    rt_free(profile->recent_rows);
    rt_map_free(&profile->thread_rows);
    *profile = (struct rt_profile){0};
}

void rt_profile_clear(struct rt_profile *profile)
{
    struct rt_profile empty = {
        .kind = profile->kind, .by_thread = profile->by_thread, .step_limit = profile->step_limit};
    rt_profile_free(profile);
    *profile = empty;
}

uint32_t rt_profile_find_row(struct rt_profile *profile, uint32_t stack, uint32_t thread)
{
    if (RT_RESERVE(profile->recent_rows, profile->recent_capacity, (size_t)stack + 1))
        return 0;
    uint32_t position = rt_map_get(&profile->thread_rows, rt_pair(stack, thread));
    if (!position) {
        position = (uint32_t)profile->row_count + 1;
        if (!position ||
            (position > profile->row_capacity &&
             rt_grow_untouched(&profile->rows, &profile->row_capacity, position, sizeof *profile->rows)) ||
            (profile->by_thread && rt_map_put(&profile->thread_rows, rt_pair(stack, thread), position)))
            return 0;
        profile->rows[profile->row_count++] = (struct rt_row){.stack = stack, .thread = thread};
    }
    return profile->recent_rows[stack] = position;
}

int rt_profile_add_step(struct rt_profile *profile, struct rt_step step)
{
    size_t count = profile->step_count;
    if (count && profile->steps[count - 1].stack == step.stack &&
        profile->steps[count - 1].thread == step.thread) {
        profile->steps[count - 1].value += step.value;
    } else if (count == profile->step_limit) {
        profile->step_count = profile->step_limit = 0;
    } else {
        if (RT_RESERVE(profile->steps, profile->step_capacity, profile->step_count + 1))
            return -ENOMEM;
        profile->steps[profile->step_count++] = step;
    }
    return 0;
}

int rt_profile_select(struct rt_profile *profile, const struct rt_summary *summary, bool by_thread)
{
    struct rt_profile selected = {.kind = profile->kind, .by_thread = by_thread};
    int result = 0;
    for (size_t index = 0; !result && index < profile->row_count; index++)
        if (summary->threads[profile->rows[index].thread].selected)
            result = rt_profile_add(&selected, &profile->rows[index]);
    selected.step_limit = profile->step_limit;
    for (size_t index = 0; !result && index < profile->step_count; index++)
        if (summary->threads[profile->steps[index].thread].selected)
            result = rt_profile_add_step(&selected, profile->steps[index]);
    rt_profile_free(profile);
    *profile = selected;
    return result;
}

int rt_profile_drop_leaves(struct rt_profile *profile, const struct rt_stacks *stacks)
{
    struct rt_profile shorter = {.kind = profile->kind, .by_thread = profile->by_thread};
    int result = 0;
    for (size_t index = 0; !result && index < profile->row_count; index++) {
        struct rt_row row = profile->rows[index];
        row.stack = stacks->nodes[row.stack].parent;
        result = rt_profile_add(&shorter, &row);
    }
    rt_profile_free(profile);
    *profile = shorter;
    return result;
}

static struct rt_step step_at(const struct rt_profile *profile, size_t index)
{
    if (profile->step_limit)
        return profile->steps[index];
    return (struct rt_step){profile->rows[index].stack, profile->rows[index].thread,
                            profile->rows[index].value};
}

int rt_profile_steps_by_thread(const struct rt_profile *profile, size_t thread_count, struct rt_step **steps,
                               size_t *count)
{
    *count = profile->step_limit ? profile->step_count : profile->row_count;
    size_t *starts = rt_allocate(thread_count + 1, sizeof *starts);
    *steps = starts ? rt_allocate(*count, sizeof **steps) : NULL;
    if (*steps) {
        for (size_t index = 0; index < *count; index++)
            starts[step_at(profile, index).thread + 1]++;
        for (size_t thread = 0; thread < thread_count; thread++)
            starts[thread + 1] += starts[thread];
        for (size_t index = 0; index < *count; index++)
            (*steps)[starts[step_at(profile, index).thread]++] = step_at(profile, index);
    }
    rt_free(starts);
    return *steps ? 0 : -ENOMEM;
}

static void describe_blocks(const struct rt_profile *profile, struct rt_buffer *out)
{
    rt_buffer_printf(out, " in %s block%s", rt_format_count(profile->blocks).text,
                     profile->blocks == 1 ? "" : "s");
    if (profile->count != profile->blocks)
        rt_buffer_printf(out, ", estimated from %s", rt_format_count(profile->count).text);
}

void rt_profile_describe(const struct rt_profile *profile, struct rt_buffer *out)
{
    static const char *const counted[] = {
        [RT_FROM_SAMPLES] = "sample", [RT_FROM_CALLS] = "call", [RT_FROM_OBJECTS] = "object",
        [RT_FROM_SPANS] = "span",     [RT_FROM_HITS] = "hit",   [RT_FROM_AMOUNTS] = "sample"};
    const struct rt_profile_type *type = rt_profile_type(profile->kind);
    if (rt_profile_is_empty(profile)) {
        rt_buffer_printf(out, "%s: none%s", type->title,
                         profile->kind == RT_PROFILE_CPU ? " (--profile wall includes the time spent waiting)"
                                                         : "");
        return;
    }
    rt_buffer_printf(out, "%s: %s", type->title, rt_format_value(profile->total, type->unit).text);
    if (type->origin == RT_FROM_BLOCKS && profile->blocks)
        describe_blocks(profile, out);
    else if (type->unit == RT_UNIT_NANOSECONDS && profile->count)
        rt_buffer_printf(out, " in %s %s%s", rt_format_count(profile->count).text, counted[type->origin],
                         profile->count == 1 ? "" : "s");
    else if (profile->kind == RT_PROFILE_ALLOC && profile->count != profile->total)
        rt_buffer_printf(out, ", estimated from %s", rt_format_count(profile->count).text);
}

uint64_t *rt_profile_totals(const struct rt_profile *profile, const struct rt_stacks *stacks)
{
    uint64_t *totals = rt_allocate(stacks->count, sizeof *totals);
    if (!totals)
        return NULL;
    for (size_t index = 0; index < profile->row_count; index++)
        totals[profile->rows[index].stack] += profile->rows[index].value;
    for (uint32_t node = stacks->count - 1; node; node--)
        totals[stacks->nodes[node].parent] += totals[node];
    return totals;
}
