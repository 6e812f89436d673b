/* Distinct stacks, as a tree that only grows. A stack is the id of its leaf's node. Node 0 is the empty
 * stack, and a parent's id is below its children's, so one backward loop sums a tree and nothing needs to
 * recurse. */
#ifndef RT_STACKS_H
#define RT_STACKS_H

#include "map.h"

struct rt_node {
    uint32_t parent;
    uint32_t location;
    uint32_t first_child; /* most nodes have one child at most, and stay out of the hash table */
    uint32_t marks;       /* for whoever builds the tree; 0 at first */
};

struct rt_stacks {
    struct rt_node *nodes;
    uint32_t count; /* node 0 included */
    size_t capacity;
    struct rt_map later_children;
};

/* Returns 0 or -ENOMEM. Free it either way. */
int rt_stacks_init(struct rt_stacks *stacks);
void rt_stacks_free(struct rt_stacks *stacks);

/* 0 if there is no such child. */
static inline uint32_t rt_stacks_find(const struct rt_stacks *stacks, uint32_t parent, uint32_t location)
{
    uint32_t child = stacks->nodes[parent].first_child;
    if (!child || stacks->nodes[child].location == location)
        return child;
    return rt_map_get(&stacks->later_children, rt_pair(parent, location));
}

/* Finds or adds the child. 0 when out of memory. */
uint32_t rt_stacks_push(struct rt_stacks *stacks, uint32_t parent, uint32_t location);

/* One stack, spelled out. A zeroed struct is empty; free `locations` with rt_free. */
struct rt_path {
    uint32_t *locations; /* leaf first */
    size_t depth;
    size_t capacity;
};

/* Returns 0 or -ENOMEM. */
int rt_stacks_path(const struct rt_stacks *stacks, uint32_t node, struct rt_path *path);

#endif
