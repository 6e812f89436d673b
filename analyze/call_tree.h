/* A profile as a call tree with totals, for whatever lists or draws one. Build it, link it, then walk it.
 * It borrows from the analysis. Functions that return int give 0 or -ENOMEM; free the tree either way. */
#ifndef RT_CALL_TREE_H
#define RT_CALL_TREE_H

#include "analysis.h"

struct rt_call_tree {
    const struct rt_stacks *stacks; /* the analysis's, or `own`; so a tree can't be moved */
    uint64_t *totals;               /* by node */
    uint32_t *first_child;
    uint32_t *next_sibling;
    struct rt_stacks own;
};

/* Callers above callees. */
int rt_call_tree_build(struct rt_call_tree *tree, const struct rt_analysis *analysis);
/* The same with each location replaced by `aliases[location]`, and the stacks that become equal merged. */
int rt_call_tree_build_aliased(struct rt_call_tree *tree, const struct rt_analysis *analysis,
                               const uint32_t *aliases);
/* Leaves first, then their callers. A branch ends at its first node below `minimum`. */
int rt_call_tree_build_reversed(struct rt_call_tree *tree, const struct rt_analysis *analysis,
                                uint64_t minimum);
void rt_call_tree_free(struct rt_call_tree *tree);

/* Joins up the nodes that have a total of `minimum` or more, and more than 0. Siblings are in the order of
 * their names if `names` isn't NULL. */
int rt_call_tree_link(struct rt_call_tree *tree, uint64_t minimum, const struct rt_names *names);

/* A walk meets each node but the root twice: before its children and after them. It starts zeroed. */
struct rt_walk {
    uint32_t node;
    uint32_t depth; /* 1 for the root's children */
    bool leaving;
};

bool rt_call_tree_next(const struct rt_call_tree *tree, struct rt_walk *walk);

/* The node's total less those of its linked children. */
uint64_t rt_call_tree_self(const struct rt_call_tree *tree, uint32_t node);

static inline uint32_t rt_call_tree_location(const struct rt_call_tree *tree, uint32_t node)
{
    return tree->stacks->nodes[node].location;
}

#endif
