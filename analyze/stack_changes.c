/* How each stack changed, and which one is responsible for a function's change. */
#include "budget.h"
#include "changes.h"

#include <math.h>

struct suspect {
    struct rt_function_change *function;
    double most;
};

static void add_rows(struct rt_comparison *comparison, int side)
{
    const struct rt_evidence *evidence = &comparison->sides[side];
    const struct rt_profile *profile = &evidence->analysis->profile;
    for (size_t index = 0; index < profile->row_count; index++) {
        const struct rt_row *row = &profile->rows[index];
        uint32_t position = rt_evidence_run_of(evidence, row);
        if (position)
            comparison->stack_values[side][comparison->matching.nodes[side][row->stack]] +=
                (double)row->value * rt_basis_factor(comparison->basis, &evidence->runs[position - 1]) /
                (double)evidence->run_count;
    }
}

/* Of the stacks that end in a function, finds the one that moved furthest the way the function did. It looks
 * at those whose self value changed while `stack_values` are self values, and afterwards at the others. */
static void blame(const struct rt_comparison *comparison, struct suspect *suspects, bool by_self)
{
    const struct rt_stacks *stacks = &comparison->matching.merged->stacks;
    for (uint32_t node = 1; node < stacks->count; node++) {
        struct suspect *suspect = &suspects[stacks->nodes[node].location];
        struct rt_function_change *function = suspect->function;
        if (!function || by_self != (function->is_judged && function->self.direction))
            continue;
        double growth = comparison->stack_values[RT_NEW][node] / (1 + comparison->shift) -
                        comparison->stack_values[RT_BASE][node];
        growth *= copysign(1, by_self ? function->self.excess : function->total.excess);
        if (!function->stack || growth > suspect->most) {
            function->stack = node;
            suspect->most = growth;
        }
    }
}

int rt_measure_stacks(struct rt_comparison *comparison)
{
    const struct rt_analysis *merged = comparison->matching.merged;
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        comparison->stack_values[side] = rt_allocate(merged->stacks.count, sizeof(double));
        if (!comparison->stack_values[side])
            return -ENOMEM;
        add_rows(comparison, side);
    }
    struct suspect *suspects = rt_allocate((size_t)merged->names.location_count + 1, sizeof *suspects);
    if (!suspects)
        return -ENOMEM;
    for (size_t index = 0; index < comparison->function_count; index++)
        suspects[comparison->functions[index].location].function = &comparison->functions[index];
    blame(comparison, suspects, true);
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        for (uint32_t node = merged->stacks.count - 1; node; node--)
            comparison->stack_values[side][merged->stacks.nodes[node].parent] +=
                comparison->stack_values[side][node];
    blame(comparison, suspects, false);
    rt_free(suspects);
    return rt_load_merged_profile(comparison, RT_NEW, 0);
}
