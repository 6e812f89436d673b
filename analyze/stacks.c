#include "stacks.h"

#include "budget.h"

#include <errno.h>

int rt_stacks_init(struct rt_stacks *stacks)
{
    *stacks = (struct rt_stacks){.count = 1};
    return RT_RESERVE(stacks->nodes, stacks->capacity, 2);
}

void rt_stacks_free(struct rt_stacks *stacks)
{
    rt_free(stacks->nodes);
    rt_map_free(&stacks->later_children);
    *stacks = (struct rt_stacks){0};
}

uint32_t rt_stacks_add(struct rt_stacks *stacks, uint32_t parent, uint32_t location)
{
    uint32_t child = stacks->count;
    if (child == UINT32_MAX || location >> RT_LOCATION_BITS ||
        (child == stacks->capacity &&
         rt_grow_untouched(&stacks->nodes, &stacks->capacity, (size_t)child + 1, sizeof *stacks->nodes)))
        return 0;
    if (child != parent + 1 && rt_map_put(&stacks->later_children, rt_pair(parent, location), child))
        return 0;
    stacks->nodes[child] = (struct rt_node){.parent = parent, .location = location};
    stacks->count++;
    return child;
}

int rt_stacks_path(const struct rt_stacks *stacks, uint32_t node, struct rt_path *path)
{
    for (path->depth = 0; node; node = stacks->nodes[node].parent) {
        if (RT_RESERVE(path->locations, path->capacity, path->depth + 1))
            return -ENOMEM;
        path->locations[path->depth++] = stacks->nodes[node].location;
    }
    return 0;
}
