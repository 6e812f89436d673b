/* A long capture keeps finding new stacks, but a list of functions needs only their sums. */
#include "budget.h"
#include "ranking.h"
#include "replay.h"

#define FEWEST_NODES 16384

/* Marks the open stacks in `ids`, or if that has been done, replaces each with its entry there. */
static void visit_open_stacks(struct rt_replay *replay, uint32_t *ids, bool replaces)
{
    for (size_t thread = 0; thread < replay->thread_capacity; thread++) {
        struct rt_call_replay *calls = &replay->threads[thread].calls;
        for (size_t index = 0; index <= calls->suspended_positions.count; index++) {
            uint32_t *stack = index ? &calls->suspended[index - 1].stack : &calls->stack;
            if (replaces)
                *stack = ids[*stack];
            else
                ids[*stack] = 1;
        }
    }
}

/* In place: a node's new id is never above its old one. */
static int keep_open_stacks(struct rt_replay *replay, uint32_t *ids)
{
    struct rt_stacks *stacks = &replay->analysis->stacks;
    uint32_t count = stacks->count;
    visit_open_stacks(replay, ids, false);
    for (uint32_t node = count - 1; node; node--)
        ids[stacks->nodes[node].parent] |= ids[node];
    ids[0] = 0;
    stacks->count = 1;
    rt_map_clear(&stacks->later_children);
    int result = 0;
    for (uint32_t node = 1; node < count; node++) {
        if (!ids[node])
            continue;
        struct rt_node old = stacks->nodes[node];
        ids[node] = rt_stacks_push(stacks, ids[old.parent], old.location);
        if (ids[node])
            stacks->nodes[ids[node]].marks = old.marks;
        else
            result = -ENOMEM;
    }
    visit_open_stacks(replay, ids, true);
    return result;
}

void rt_condense(struct rt_replay *replay)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_profile *profile = &analysis->profile;
    bool is_sampled = profile->kind == RT_PROFILE_CPU || profile->kind == RT_PROFILE_WALL;
    if (!replay->needs.costs_only || (replay->origin != RT_FROM_CALLS && !is_sampled) || profile->by_thread ||
        replay->failure || analysis->stacks.count < FEWEST_NODES + 2 * (uint64_t)replay->nodes_kept)
        return;
    uint32_t *ids = rt_allocate(analysis->stacks.count, sizeof *ids);
    int result = ids ? RT_RESERVE(analysis->condensed, analysis->condensed_capacity,
                                  (size_t)analysis->names.location_count + 1)
                     : -ENOMEM;
    if (!result)
        result = rt_add_costs(analysis, analysis->condensed);
    for (; profile->row_count; profile->row_count--)
        profile->recent_rows[profile->rows[profile->row_count - 1].stack] = 0;
    rt_replay_check(replay, result ? result : keep_open_stacks(replay, ids));
    replay->nodes_kept = analysis->stacks.count;
    rt_free(ids);
}
