#include "ranking.h"

#include "budget.h"
#include "call_tree.h"

#include <errno.h>
#include <stdlib.h>

int rt_add_costs(const struct rt_analysis *analysis, struct rt_cost *costs)
{
    struct rt_call_tree tree;
    uint32_t *open = rt_allocate((size_t)analysis->names.location_count + 1, sizeof *open);
    int result = rt_call_tree_build(&tree, analysis);
    if (!result)
        result = open ? rt_call_tree_link(&tree, 0, NULL) : -ENOMEM;
    for (struct rt_walk walk = {0}; !result && rt_call_tree_next(&tree, &walk);) {
        uint32_t location = rt_call_tree_location(&tree, walk.node);
        if (walk.leaving)
            open[location]--;
        else if (open[location]++ == 0)
            costs[location].total += tree.totals[walk.node];
    }
    for (size_t index = 0; index < analysis->profile.row_count; index++) {
        const struct rt_row *row = &analysis->profile.rows[index];
        struct rt_cost *cost = &costs[analysis->stacks.nodes[row->stack].location];
        cost->self += row->value;
        cost->count += row->count;
        cost->blocks += row->blocks;
    }
    rt_call_tree_free(&tree);
    rt_free(open);
    return result;
}

static int compare_costs(const void *first, const void *second)
{
    const struct rt_cost *left = first;
    const struct rt_cost *right = second;
    if (left->self != right->self)
        return left->self > right->self ? -1 : 1;
    if (left->total != right->total)
        return left->total > right->total ? -1 : 1;
    return left->rank < right->rank ? -1 : 1;
}

int rt_rank_costs(const struct rt_analysis *analysis, struct rt_cost **costs, size_t *count)
{
    uint32_t location_count = analysis->names.location_count;
    uint32_t *ranks = rt_names_rank(&analysis->names);
    struct rt_cost *all = rt_allocate((size_t)location_count + 1, sizeof *all);
    for (size_t location = 0; all && location < analysis->condensed_capacity && location <= location_count;
         location++)
        all[location] = analysis->condensed[location];
    if (!ranks || !all || rt_add_costs(analysis, all)) {
        rt_free(ranks);
        rt_free(all);
        return -ENOMEM;
    }
    *count = 0;
    for (uint32_t location = 1; location <= location_count; location++) {
        all[location].location = location;
        all[location].rank = ranks[location];
        if (all[location].total || all[location].count)
            all[(*count)++] = all[location];
    }
    qsort(all, *count, sizeof *all, compare_costs);
    rt_free(ranks);
    *costs = all;
    return 0;
}
