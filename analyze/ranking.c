#include "ranking.h"

#include "budget.h"
#include "call_tree.h"

#include <errno.h>
#include <stdlib.h>

/* Climbing to the root from each row is worth this many steps for each node of the tree. */
#define STEPS_PER_NODE 8

struct climbed {
    uint64_t total;
    size_t last_row; /* that added to it, plus 1 */
};

/* Where stacks share little, this needs no memory for each node, and far less time than a walk. Returns 1, 0
 * if it gave up and added nothing, or -ENOMEM. */
static int add_totals_by_climbing(const struct rt_analysis *analysis, struct rt_cost *costs)
{
    const struct rt_node *nodes = analysis->stacks.nodes;
    const struct rt_profile *profile = &analysis->profile;
    size_t location_count = (size_t)analysis->names.location_count + 1;
    struct climbed *sums = rt_allocate(location_count, sizeof *sums);
    if (!sums)
        return -ENOMEM;
    uint64_t most_steps = (uint64_t)STEPS_PER_NODE * analysis->stacks.count;
    uint64_t steps = 0;
    size_t done = 0;
    while (done < profile->row_count && steps <= most_steps) {
        struct rt_row row = profile->rows[done++];
        for (uint32_t node = row.stack; node; node = nodes[node].parent, steps++) {
            struct climbed *sum = &sums[nodes[node].location];
            sum->total += sum->last_row == done ? 0 : row.value;
            sum->last_row = done;
        }
    }
    bool is_whole = done == profile->row_count;
    for (size_t location = 1; is_whole && location < location_count; location++)
        costs[location].total += sums[location].total;
    rt_free(sums);
    return is_whole;
}

static int add_totals_by_walking(const struct rt_analysis *analysis, struct rt_cost *costs)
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
    rt_call_tree_free(&tree);
    rt_free(open);
    return result;
}

int rt_add_costs(const struct rt_analysis *analysis, struct rt_cost *costs)
{
    for (size_t index = 0; index < analysis->profile.row_count; index++) {
        const struct rt_row *row = &analysis->profile.rows[index];
        struct rt_cost *cost = &costs[analysis->stacks.nodes[row->stack].location];
        cost->self += row->value;
        cost->count += row->count;
        cost->blocks += row->blocks;
    }
    /* With a row at most of its nodes, as in a trace of calls, the climb would only give up. */
    bool is_sparse = analysis->profile.row_count < analysis->stacks.count / 4;
    int climbed = is_sparse ? add_totals_by_climbing(analysis, costs) : 0;
    return climbed ? RT_MIN(climbed, 0) : add_totals_by_walking(analysis, costs);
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
