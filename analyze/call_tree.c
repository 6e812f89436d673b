#include "call_tree.h"

#include "budget.h"

#include <errno.h>

/* Stands for a node's first child while its children are being sorted. */
#define SEVERAL UINT32_MAX

int rt_call_tree_build(struct rt_call_tree *tree, const struct rt_analysis *analysis)
{
    *tree = (struct rt_call_tree){.stacks = &analysis->stacks,
                                  .totals = rt_profile_totals(&analysis->profile, &analysis->stacks)};
    return tree->totals ? 0 : -ENOMEM;
}

int rt_call_tree_build_aliased(struct rt_call_tree *tree, const struct rt_analysis *analysis,
                               const uint32_t *aliases)
{
    const struct rt_stacks *source = &analysis->stacks;
    *tree =
        (struct rt_call_tree){.stacks = &tree->own, .totals = rt_profile_totals(&analysis->profile, source)};
    uint32_t *copies = rt_allocate(source->count, sizeof *copies);
    int result = tree->totals && copies ? rt_stacks_init(&tree->own) : -ENOMEM;
    for (uint32_t node = 1; !result && node < source->count; node++) {
        const struct rt_node *original = &source->nodes[node];
        copies[node] = rt_stacks_push(&tree->own, copies[original->parent], aliases[original->location]);
        if (!copies[node])
            result = -ENOMEM;
        /* A copy's id is never above its original's, so the totals can move down in place. */
        uint64_t total = tree->totals[node];
        tree->totals[node] = 0;
        tree->totals[copies[node]] += total;
    }
    rt_free(copies);
    return result;
}

/* A row on its way from its leaf to its root. */
struct climber {
    uint32_t source; /* what is left of its stack */
    uint32_t target; /* its node in the reversed tree */
    uint64_t value;
};

/* All rows climb one frame at a time, so that a light branch is known, and ended, as soon as it starts. */
static int climb(struct rt_call_tree *tree, const struct rt_stacks *source, struct climber *climbers,
                 size_t count, uint64_t minimum)
{
    size_t capacity = 1;
    while (count) {
        for (struct climber *climber = climbers; climber < climbers + count; climber++) {
            const struct rt_node *node = &source->nodes[climber->source];
            climber->source = node->parent;
            climber->target = rt_stacks_push(&tree->own, climber->target, node->location);
            if (!climber->target || RT_RESERVE(tree->totals, capacity, tree->own.count))
                return -ENOMEM;
            tree->totals[climber->target] += climber->value;
        }
        size_t left = 0;
        for (size_t index = 0; index < count; index++)
            if (climbers[index].source && tree->totals[climbers[index].target] >= minimum)
                climbers[left++] = climbers[index];
        count = left;
    }
    return 0;
}

int rt_call_tree_build_reversed(struct rt_call_tree *tree, const struct rt_analysis *analysis,
                                uint64_t minimum)
{
    const struct rt_profile *profile = &analysis->profile;
    *tree = (struct rt_call_tree){.stacks = &tree->own, .totals = rt_allocate(1, sizeof *tree->totals)};
    struct climber *climbers = rt_allocate(profile->row_count, sizeof *climbers);
    int result = tree->totals && climbers ? rt_stacks_init(&tree->own) : -ENOMEM;
    if (!result) {
        tree->totals[0] = profile->total;
        for (size_t index = 0; index < profile->row_count; index++)
            climbers[index] = (struct climber){profile->rows[index].stack, 0, profile->rows[index].value};
        result = climb(tree, &analysis->stacks, climbers, profile->row_count, minimum);
    }
    rt_free(climbers);
    return result;
}

void rt_call_tree_free(struct rt_call_tree *tree)
{
    rt_free(tree->totals);
    rt_free(tree->first_child);
    rt_free(tree->next_sibling);
    rt_stacks_free(&tree->own);
    *tree = (struct rt_call_tree){0};
}

static void prepend(struct rt_call_tree *tree, uint32_t *list, uint32_t node)
{
    tree->next_sibling[node] = *list;
    *list = node;
}

/* A bucket sort: the nodes that have siblings are first listed by rank, then handed to their parents from the
 * last rank down. */
static int link_sorted(struct rt_call_tree *tree, uint64_t minimum, const struct rt_names *names)
{
    const struct rt_node *nodes = tree->stacks->nodes;
    uint32_t *ranks = rt_names_rank(names);
    uint32_t *lists = ranks ? rt_allocate((size_t)names->location_count + 1, sizeof *lists) : NULL;
    if (!lists) {
        rt_free(ranks);
        return -ENOMEM;
    }
    for (uint32_t node = 1; node < tree->stacks->count; node++) {
        if (tree->totals[node] < minimum)
            continue;
        uint32_t *first = &tree->first_child[nodes[node].parent];
        if (*first && *first != SEVERAL)
            prepend(tree, &lists[ranks[nodes[*first].location]], *first);
        if (*first)
            prepend(tree, &lists[ranks[nodes[node].location]], node);
        *first = *first ? SEVERAL : node;
    }
    for (uint32_t rank = names->location_count; rank; rank--) {
        for (uint32_t node = lists[rank], next; node; node = next) {
            uint32_t *first = &tree->first_child[nodes[node].parent];
            next = tree->next_sibling[node];
            *first = *first == SEVERAL ? 0 : *first;
            prepend(tree, first, node);
        }
    }
    rt_free(ranks);
    rt_free(lists);
    return 0;
}

int rt_call_tree_link(struct rt_call_tree *tree, uint64_t minimum, const struct rt_names *names)
{
    tree->first_child = rt_allocate(tree->stacks->count, sizeof *tree->first_child);
    tree->next_sibling = rt_allocate(tree->stacks->count, sizeof *tree->next_sibling);
    if (!tree->first_child || !tree->next_sibling)
        return -ENOMEM;
    minimum = RT_MAX(minimum, 1);
    if (names)
        return link_sorted(tree, minimum, names);
    for (uint32_t node = tree->stacks->count - 1; node; node--)
        if (tree->totals[node] >= minimum)
            prepend(tree, &tree->first_child[tree->stacks->nodes[node].parent], node);
    return 0;
}

bool rt_call_tree_next(const struct rt_call_tree *tree, struct rt_walk *walk)
{
    if (!walk->leaving && tree->first_child[walk->node])
        *walk = (struct rt_walk){tree->first_child[walk->node], walk->depth + 1, false};
    else if (!walk->leaving)
        walk->leaving = true;
    else if (tree->next_sibling[walk->node])
        *walk = (struct rt_walk){tree->next_sibling[walk->node], walk->depth, false};
    else
        *walk = (struct rt_walk){tree->stacks->nodes[walk->node].parent, walk->depth - 1, true};
    return walk->node != 0;
}

uint64_t rt_call_tree_self(const struct rt_call_tree *tree, uint32_t node)
{
    uint64_t self = tree->totals[node];
    for (uint32_t child = tree->first_child[node]; child; child = tree->next_sibling[child])
        self -= tree->totals[child];
    return self;
}
