/* Profiles of allocated, retained and raised objects, and of native memory. Until all is read, each stack of
 * an object ends in its class. */
#include "budget.h"
#include "parts.h"
#include "replay.h"

/* What a process retains, by the latest piece that has said. It joins the profile when the run ends. */
struct rt_stock {
    enum rt_profile_kind kind;
    uint64_t piece;
    struct rt_row *rows;
    size_t count;
    size_t capacity;
};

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

static int add_to_stock(struct rt_replay *replay, const struct rt_row *row, bool is_wanted)
{
    const struct rt_analysis *analysis = replay->analysis;
    size_t process = analysis->summary.threads[row->thread].process - replay->first_process;
    if (RT_RESERVE(replay->stocks, replay->stock_capacity, process + 1))
        return -ENOMEM;
    struct rt_stock *stock = &replay->stocks[process];
    uint64_t piece = analysis->summary.events[RT_EVENT_END];
    if (stock->piece != piece || stock->kind != analysis->profile.kind)
        *stock = (struct rt_stock){analysis->profile.kind, piece, stock->rows, 0, stock->capacity};
    if (RT_RESERVE(stock->rows, stock->capacity, stock->count + 1))
        return -ENOMEM;
    stock->rows[stock->count] = *row;
    stock->count += is_wanted;
    return 0;
}

static bool keeps_classes(const struct rt_replay *replay)
{
    return replay->analysis->selection.classes || replay->needs.labels;
}

static void add_row(struct rt_replay *replay, const struct rt_event *event, const struct rt_row *row,
                    bool is_wanted)
{
    if (rt_event_is_stock(event->kind)) {
        rt_replay_check(replay, add_to_stock(replay, row, is_wanted));
    } else if (is_wanted) {
        struct rt_row part = *row;
        if (replay->origin == RT_FROM_OBJECTS && !keeps_classes(replay))
            part.stack = replay->analysis->stacks.nodes[row->stack].parent;
        rt_replay_check(replay, rt_profile_add(&replay->analysis->profile, row));
        rt_replay_check(replay, rt_parts_note(replay->needs.parts, &part, event->time, event->time));
    }
}

void rt_blocks_event(struct rt_replay *replay, uint32_t thread, const struct rt_event *event)
{
    bool is_leak = event->kind == RT_EVENT_LEAKED;
    enum rt_profile_kind kind = is_leak ? RT_PROFILE_LEAKED : RT_PROFILE_MALLOC;
    rt_replay_offer(replay, kind);
    if (replay->analysis->profile.kind != kind || !rt_replay_covers(replay, event->time))
        return;
    uint32_t samples = is_leak ? event->leaked.samples : event->blocks.samples;
    struct rt_row row = {rt_replay_stack(replay, is_leak ? event->leaked.stack : event->blocks.stack), thread,
                         is_leak ? event->leaked.bytes : event->blocks.bytes,
                         .blocks = is_leak ? event->leaked.count : event->blocks.count};
    row.count = samples ? samples : row.blocks;
    replay->analysis->is_estimated |= samples != 0;
    add_row(replay, event, &row,
            (row.value || row.count) && rt_resolver_selects(&replay->resolver, row.stack));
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
    struct rt_row row = {stack, thread, objects.count, 1};
    bool is_wanted = stack && rt_resolver_selects(resolver, analysis->selection.classes ? stack : site);
    add_row(replay, event, &row, is_wanted);
}

void rt_objects_end_run(struct rt_replay *replay)
{
    struct rt_profile *profile = &replay->analysis->profile;
    for (size_t index = 0; index < replay->stock_capacity; index++) {
        const struct rt_stock *stock = &replay->stocks[index];
        for (size_t row = 0; row < stock->count && stock->kind == profile->kind; row++)
            rt_replay_check(replay, rt_profile_add(profile, &stock->rows[row]));
    }
    rt_objects_free(replay);
}

void rt_objects_free(struct rt_replay *replay)
{
    for (size_t index = 0; index < replay->stock_capacity; index++)
        rt_free(replay->stocks[index].rows);
    rt_free(replay->stocks);
    replay->stocks = NULL;
    replay->stock_capacity = 0;
}

int rt_objects_finish(struct rt_replay *replay)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_profile *profile = &analysis->profile;
    for (const struct rt_row *row = profile->rows; row && row < profile->rows + profile->row_count; row++)
        if (rt_tallies_add(&analysis->classes, analysis->stacks.nodes[row->stack].location, row->value))
            return -ENOMEM;
    rt_tallies_sort(&analysis->classes);
    return keeps_classes(replay) ? 0 : rt_profile_drop_leaves(profile, &analysis->stacks);
}
