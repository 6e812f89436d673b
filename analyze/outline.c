#include "outline.h"

#include "budget.h"
#include "call_tree.h"

#include <stdlib.h>

struct candidate {
    uint64_t total;
    uint32_t node;
    uint32_t rank;
};

struct builder {
    const struct rt_analysis *analysis;
    struct rt_call_tree tree;
    struct rt_outline_row *rows; /* by node of the tree */
    struct candidate *candidates;
};

/* Where a node of the analysis went. */
struct copy {
    uint32_t node;
    uint32_t level;
    bool is_used;
};

static int copy_stacks(struct builder *builder, struct copy *copies, bool folds)
{
    const struct rt_stacks *source = &builder->analysis->stacks;
    const struct rt_profile *profile = &builder->analysis->profile;
    struct rt_stacks *target = &builder->tree.own;
    for (size_t index = 0; index < profile->row_count; index++)
        copies[profile->rows[index].stack].is_used = true;
    for (uint32_t node = source->count - 1; node; node--)
        copies[source->nodes[node].parent].is_used |= copies[node].is_used;
    for (uint32_t node = 1; node < source->count; node++) {
        const struct rt_node *original = &source->nodes[node];
        const struct copy *caller = &copies[original->parent];
        if (!copies[node].is_used)
            continue;
        bool recurs = folds && source->nodes[original->parent].location == original->location;
        copies[node].node = recurs ? caller->node : rt_stacks_push(target, caller->node, original->location);
        copies[node].level = recurs ? caller->level + 1 : 1;
        if (!copies[node].node)
            return -ENOMEM;
    }
    return 0;
}

static int add_up(struct builder *builder, const struct copy *copies)
{
    const struct rt_profile *profile = &builder->analysis->profile;
    const struct rt_stacks *stacks = &builder->tree.own;
    struct rt_outline_row *rows = builder->rows = rt_allocate(stacks->count, sizeof *rows);
    if (!rows)
        return -ENOMEM;
    for (uint32_t node = 1; node < builder->analysis->stacks.count; node++)
        rows[copies[node].node].levels = RT_MAX(rows[copies[node].node].levels, copies[node].level);
    for (size_t index = 0; index < profile->row_count; index++) {
        struct rt_outline_row *row = &rows[copies[profile->rows[index].stack].node];
        row->self += profile->rows[index].value;
        row->count += profile->rows[index].count;
    }
    for (uint32_t node = stacks->count - 1; node; node--) {
        rows[node].location = stacks->nodes[node].location;
        rows[node].total = rows[node].self + rows[node].omitted;
        rows[stacks->nodes[node].parent].omitted += rows[node].total;
    }
    return 0;
}

/* Without ranks, a caller comes before its callees. */
static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *left = first;
    const struct candidate *right = second;
    if (left->total != right->total)
        return left->total > right->total ? -1 : 1;
    return rt_pair(left->rank, left->node) < rt_pair(right->rank, right->node) ? -1 : 1;
}

static int link_heaviest(struct builder *builder, size_t count)
{
    struct rt_call_tree *tree = &builder->tree;
    struct candidate *candidates = builder->candidates = rt_allocate(tree->own.count, sizeof *candidates);
    uint32_t *ranks = rt_names_rank(&builder->analysis->names);
    tree->first_child = rt_allocate(tree->own.count, sizeof *tree->first_child);
    tree->next_sibling = rt_allocate(tree->own.count, sizeof *tree->next_sibling);
    if (!candidates || !ranks || !tree->first_child || !tree->next_sibling) {
        rt_free(ranks);
        return -ENOMEM;
    }
    for (uint32_t node = 1; node < tree->own.count; node++)
        candidates[node - 1] = (struct candidate){builder->rows[node].total, node};
    qsort(candidates, tree->own.count - 1, sizeof *candidates, compare_candidates);
    for (size_t index = 0; index < count; index++)
        candidates[index].rank = ranks[builder->rows[candidates[index].node].location];
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    while (count--) {
        uint32_t node = candidates[count].node;
        uint32_t parent = tree->own.nodes[node].parent;
        tree->next_sibling[node] = tree->first_child[parent];
        tree->first_child[parent] = node;
        builder->rows[parent].omitted -= candidates[count].total;
    }
    rt_free(ranks);
    return 0;
}

static int list_rows(struct builder *builder, uint64_t limit, struct rt_outline *outline)
{
    size_t all = builder->tree.own.count - 1;
    size_t count = limit && limit < all ? (size_t)limit : all;
    outline->omitted_count = all - count;
    outline->rows = rt_allocate(count, sizeof *outline->rows);
    if (!outline->rows || link_heaviest(builder, count))
        return -ENOMEM;
    for (struct rt_walk walk = {0}; rt_call_tree_next(&builder->tree, &walk);) {
        if (walk.leaving)
            continue;
        builder->rows[walk.node].depth = walk.depth - 1;
        outline->rows[outline->count++] = builder->rows[walk.node];
    }
    return 0;
}

int rt_outline_build(const struct rt_analysis *analysis, uint64_t limit, bool folds,
                     struct rt_outline *outline)
{
    struct builder builder = {.analysis = analysis, .tree.stacks = &builder.tree.own};
    struct copy *copies = rt_allocate(analysis->stacks.count, sizeof *copies);
    *outline = (struct rt_outline){0};
    int result = copies ? rt_stacks_init(&builder.tree.own) : -ENOMEM;
    if (!result)
        result = copy_stacks(&builder, copies, folds);
    if (!result)
        result = add_up(&builder, copies);
    rt_free(copies);
    if (!result)
        result = list_rows(&builder, limit, outline);
    rt_call_tree_free(&builder.tree);
    rt_free(builder.rows);
    rt_free(builder.candidates);
    return result;
}
