/* Distinct stacks, as a tree that only grows. A stack is the id of its leaf's node. Node 0 is the empty
 * stack, and a parent's id is below its children's, so one backward loop sums a tree and nothing needs to
 * recurse. */
#ifndef RT_STACKS_H
#define RT_STACKS_H

#include "map.h"

#define RT_LOCATION_BITS 30

struct rt_node {
    uint32_t parent;
    unsigned location : RT_LOCATION_BITS;
    unsigned marks : 2; /* for whoever builds the tree; 0 at first */
};

struct rt_stacks {
    struct rt_node *nodes;
    uint32_t count; /* node 0 included */
    size_t capacity;
    struct rt_map later_children; /* most nodes come right after their parents, and stay out of this */
};

/* Returns 0 or -ENOMEM. Free it either way. */
int rt_stacks_init(struct rt_stacks *stacks);
void rt_stacks_free(struct rt_stacks *stacks);

/* 0 if there is no such child. */
static inline uint32_t rt_stacks_find(const struct rt_stacks *stacks, uint32_t parent, uint32_t location)
{
    uint32_t next = parent + 1;
    if (next == stacks->count)
        return 0;
    if (stacks->nodes[next].parent == parent && stacks->nodes[next].location == location)
        return next;
    return rt_map_get(&stacks->later_children, rt_pair(parent, location));
}

/* Adds a child that rt_stacks_find didn't. 0 when out of memory. */
uint32_t rt_stacks_add(struct rt_stacks *stacks, uint32_t parent, uint32_t location);

/* Finds or adds the child. 0 when out of memory. */
static inline uint32_t rt_stacks_push(struct rt_stacks *stacks, uint32_t parent, uint32_t location)
{
    uint32_t child = rt_stacks_find(stacks, parent, location);
    return child ? child : rt_stacks_add(stacks, parent, location);
}

/* One stack, spelled out. A zeroed struct is empty; free `locations` with rt_free. */
struct rt_path {
    uint32_t *locations; /* leaf first */
    size_t depth;
    size_t capacity;
};

/* Returns 0 or -ENOMEM. */
int rt_stacks_path(const struct rt_stacks *stacks, uint32_t node, struct rt_path *path);

#endif
