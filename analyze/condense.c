/* A long trace keeps finding new stacks, but a list of functions needs only their sums. */
#include "budget.h"
#include "ranking.h"
#include "replay.h"

#define FEWEST_NODES 32768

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

static int keep_open_stacks(struct rt_replay *replay, uint32_t *ids)
{
    struct rt_stacks *stacks = &replay->analysis->stacks;
    struct rt_stacks kept;
    int result = rt_stacks_init(&kept);
    visit_open_stacks(replay, ids, false);
    for (uint32_t node = stacks->count - 1; node; node--)
        ids[stacks->nodes[node].parent] |= ids[node];
    ids[0] = 0;
    for (uint32_t node = 1; !result && node < stacks->count; node++) {
        if (!ids[node])
            continue;
        ids[node] = rt_stacks_push(&kept, ids[stacks->nodes[node].parent], stacks->nodes[node].location);
        kept.nodes[ids[node]].marks = stacks->nodes[node].marks;
        result = ids[node] ? 0 : -ENOMEM;
    }
    rt_stacks_free(result ? &kept : stacks);
    if (!result) {
        *stacks = kept;
        visit_open_stacks(replay, ids, true);
    }
    return result;
}

void rt_condense(struct rt_replay *replay)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_profile *profile = &analysis->profile;
    if (!replay->needs.costs_only || replay->origin != RT_FROM_CALLS || profile->by_thread ||
        replay->failure || analysis->stacks.count < FEWEST_NODES + 2 * (uint64_t)replay->nodes_kept)
        return;
    uint32_t *ids = rt_allocate(analysis->stacks.count, sizeof *ids);
    int result = ids ? RT_RESERVE(analysis->condensed, analysis->condensed_capacity,
                                  (size_t)analysis->names.location_count + 1)
                     : -ENOMEM;
    if (!result)
        result = rt_add_costs(analysis, analysis->condensed);
    struct rt_profile emptied = {.kind = profile->kind, .total = profile->total, .count = profile->count};
    rt_profile_free(profile);
    *profile = emptied;
    rt_replay_check(replay, result ? result : keep_open_stacks(replay, ids));
    replay->nodes_kept = analysis->stacks.count;
    rt_free(ids);
}
