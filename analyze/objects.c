/* Profiles of allocated, retained and raised objects. Until all is read, each stack ends in the class. */
#include "replay.h"

struct objects {
    enum rt_profile_kind kind;
    uint64_t count;
    uint32_t class_name;
    uint32_t stack;
};

static struct objects objects_of(const struct rt_event *event)
{
    if (event->kind == RT_EVENT_ALLOC)
        return (struct objects){RT_PROFILE_ALLOC, event->alloc.weight, event->alloc.class_name,
                                event->alloc.stack};
    if (event->kind == RT_EVENT_RETAINED)
        return (struct objects){RT_PROFILE_RETAINED, event->retained.weight, event->retained.class_name,
                                event->retained.stack};
    return (struct objects){RT_PROFILE_RAISE, 1, event->raise.class_name, event->raise.stack};
}

void rt_objects_event(struct rt_replay *replay, uint32_t thread, const struct rt_event *event)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_resolver *resolver = &replay->resolver;
    struct objects objects = objects_of(event);
    rt_replay_offer(replay, objects.kind);
    if (analysis->profile.kind != objects.kind || !rt_replay_covers(replay, event->time))
        return;
    uint32_t site = rt_replay_stack(replay, objects.stack);
    uint32_t stack = rt_resolver_push(resolver, site, rt_resolver_class(resolver, objects.class_name));
    if (stack && rt_resolver_selects(resolver, analysis->selection.classes ? stack : site))
        rt_replay_check(
            replay, rt_profile_add(&analysis->profile, &(struct rt_row){stack, thread, objects.count, 1}));
}

int rt_objects_finish(struct rt_replay *replay)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_profile *profile = &analysis->profile;
    for (const struct rt_row *row = profile->rows; row && row < profile->rows + profile->row_count; row++)
        if (rt_tallies_add(&analysis->classes, analysis->stacks.nodes[row->stack].location, row->value))
            return -ENOMEM;
    rt_tallies_sort(&analysis->classes);
    return analysis->selection.classes || replay->needs.labels
               ? 0
               : rt_profile_drop_leaves(profile, &analysis->stacks);
}
