#include "differential.h"

#include "budget.h"

#include <math.h>

/* By node: what vanished in and below it. */
static double *weigh_vanished(const struct rt_comparison *comparison)
{
    const struct rt_stacks *stacks = &comparison->matching.merged->stacks;
    double *vanished = rt_allocate(stacks->count, sizeof *vanished);
    for (uint32_t node = stacks->count - 1; vanished && node; node--) {
        if (comparison->stack_values[RT_NEW][node] <= 0)
            vanished[node] = comparison->stack_values[RT_BASE][node];
        vanished[stacks->nodes[node].parent] += vanished[node];
    }
    return vanished;
}

static int copy_vanished(struct rt_differential *differential, struct rt_analysis *merged,
                         const double *vanished, uint32_t *copies)
{
    /* Merged functions were appended, so this is new even if a capture has a frame of that name. */
    uint32_t root = rt_names_add_marker(&merged->names, "[only in base]", RT_CATEGORY_OTHER);
    for (uint32_t node = 0; node < differential->first_vanished; node++) {
        if (vanished[node] <= 0)
            continue;
        struct rt_node original = merged->stacks.nodes[node];
        copies[node] = node ? rt_stacks_push(&merged->stacks, copies[original.parent], original.location)
                            : rt_stacks_push(&merged->stacks, 0, root);
        size_t index = copies[node] - differential->first_vanished;
        if (!root || !copies[node] || RT_RESERVE(differential->vanished, differential->capacity, index + 1))
            return -ENOMEM;
        differential->vanished[index] = vanished[node];
    }
    return 0;
}

/* `vanished` becomes each node's own part. */
static int add_rows(const struct rt_differential *differential, struct rt_analysis *merged, double *vanished,
                    const uint32_t *copies)
{
    for (uint32_t node = 1; node < differential->first_vanished; node++)
        vanished[merged->stacks.nodes[node].parent] -= vanished[node];
    int result = 0;
    for (uint32_t node = 1; !result && node < differential->first_vanished; node++) {
        double value = fmin(round(vanished[node] * differential->scale), 0x1p63);
        if (copies[node] && value > 0)
            result =
                rt_profile_add(&merged->profile, &(struct rt_row){copies[node], .value = (uint64_t)value});
    }
    return result;
}

int rt_differential_build(struct rt_differential *differential, struct rt_comparison *comparison)
{
    struct rt_analysis *merged = comparison->matching.merged;
    enum rt_side side = comparison->stack_values[RT_NEW][0] > 0 ? RT_NEW : RT_BASE;
    double whole = comparison->stack_values[side][0];
    *differential = (struct rt_differential){
        comparison, merged->stacks.count, .scale = whole > 0 ? comparison->sides[side].sum.total / whole : 1};
    double *vanished = weigh_vanished(comparison);
    uint32_t *copies = vanished ? rt_allocate(merged->stacks.count, sizeof *copies) : NULL;
    int result = copies ? copy_vanished(differential, merged, vanished, copies) : -ENOMEM;
    if (!result)
        result = add_rows(differential, merged, vanished, copies);
    rt_free(vanished);
    rt_free(copies);
    return result;
}

void rt_differential_free(struct rt_differential *differential)
{
    rt_free(differential->vanished);
    *differential = (struct rt_differential){0};
}

double rt_differential_value(const struct rt_differential *differential, uint32_t node, enum rt_side side)
{
    if (node < differential->first_vanished)
        return differential->comparison->stack_values[side][node];
    return side == RT_BASE ? differential->vanished[node - differential->first_vanished] : 0;
}
