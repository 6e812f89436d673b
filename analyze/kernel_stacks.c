/* Gathers each kernel stack with its parts, selects it whole, adds it to the sums by entry function and
 * error, and has it written for the list that is in time order. */
#include "budget.h"
#include "replay.h"
#include "text.h"

/* The list so far of one thread, or of all if the selection doesn't pick threads. */
struct listed {
    uint64_t count;
    uint64_t latest;
};

struct rt_kernel_replay {
    bool is_open;
    bool is_covered; /* by --since and --until */
    bool is_kept;    /* it may be listed; if not, the group only counts its parts */
    uint64_t chunk;
    uint32_t thread; /* an index in the summary */
    uint32_t marks;  /* of all its frames, for --focus and --ignore */
    uint32_t entry;  /* a location, or 0 */
    uint32_t error;  /* one of the names' strings */
    struct rt_kernel_group group;
    struct rt_buffer text;
    struct listed *lists;
    size_t list_capacity;
};

static uint32_t list_of(const struct rt_replay *replay, uint32_t thread)
{
    return rt_selection_picks_threads(&replay->analysis->selection) ? thread : 0;
}

static void add_to_list(struct rt_replay *replay, struct rt_kernel_replay *kernel)
{
    struct listed *list = &kernel->lists[list_of(replay, kernel->thread)];
    uint64_t end = rt_kernel_group_unix(&kernel->group, kernel->group.end);
    list->count++;
    list->latest = RT_MAX(list->latest, end);
    rt_buffer_clear(&kernel->text);
    replay->needs.write_group(&kernel->group, &kernel->text);
    struct rt_sorted item = {end, kernel->thread, (uint32_t)kernel->text.size};
    rt_replay_check(replay, kernel->text.failed || kernel->group.text.failed
                                ? -ENOMEM
                                : rt_sorter_add(&replay->analysis->kernel_stacks, item, kernel->text.bytes));
}

void rt_kernel_stacks_close(struct rt_replay *replay)
{
    struct rt_kernel_replay *kernel = replay->kernel;
    if (!kernel || !kernel->is_open)
        return;
    kernel->is_open = false;
    replay->analysis->incomplete_kernel_stacks += rt_kernel_group_missing(&kernel->group) != 0;
    if (!kernel->is_covered || kernel->marks != replay->resolver.wanted_marks || replay->failure ||
        replay->analysis->names.failed)
        return;
    struct rt_hit_sum sum = {
        {list_of(replay, kernel->thread), kernel->entry ? kernel->entry : replay->unknown},
        .count = 1,
        .errors = kernel->error != 0,
        .time = kernel->group.duration,
        .longest = kernel->group.duration};
    rt_replay_check(replay, rt_hit_sums_add(&replay->hit_sums, &sum,
                                            rt_names_text(&replay->analysis->names, kernel->error)));
    if (kernel->is_kept)
        add_to_list(replay, kernel);
}

static void note_marks(struct rt_replay *replay, uint32_t stack)
{
    if (replay->resolver.filters && replay->kernel->is_covered && stack) {
        uint32_t node = rt_resolver_sampled_stack(&replay->resolver, stack);
        replay->kernel->marks |= replay->analysis->stacks.nodes[node].marks;
    }
}

static void open_group(struct rt_replay *replay, const struct rt_thread_replay *thread,
                       const struct rt_event *event)
{
    struct rt_analysis *analysis = replay->analysis;
    const struct rt_reader *reader = replay->resolver.reader;
    struct rt_kernel_replay *kernel = replay->kernel =
        replay->kernel ? replay->kernel : rt_allocate(1, sizeof *kernel);
    if (!kernel || RT_RESERVE(kernel->lists, kernel->list_capacity, list_of(replay, thread->index) + 1)) {
        rt_replay_check(replay, -ENOMEM);
        return;
    }
    const struct rt_thread_summary *owner = &analysis->summary.threads[thread->index];
    const struct listed *list = &kernel->lists[list_of(replay, thread->index)];
    struct rt_kernel_group *group = &kernel->group;
    group->origin_unix = replay->run->origin_unix;
    group->pid = owner->process == RT_NO_PROCESS ? 0 : analysis->summary.processes[owner->process].pid;
    group->tid = owner->tid;
    kernel->is_open = true;
    kernel->is_covered = rt_replay_covers(replay, rt_event_moment(event));
    kernel->is_kept =
        kernel->is_covered && (!replay->needs.limit || list->count < replay->needs.limit ||
                               rt_kernel_group_unix(group, rt_event_moment(event)) < list->latest);
    kernel->chunk = analysis->summary.chunks;
    kernel->thread = thread->index;
    kernel->marks = kernel->entry = 0;
    kernel->error = rt_resolver_string(&replay->resolver, event->kernel_stack.error);
    rt_kernel_group_begin(group, kernel->is_kept ? reader : NULL, rt_text_decode, event);
    note_marks(replay, event->kernel_stack.stack);
}

/* False if the event is no part of the open group. A call that isn't on the stack, or a branch, doesn't
 * select it. */
static bool take_part(struct rt_replay *replay, const struct rt_event *event)
{
    struct rt_kernel_replay *kernel = replay->kernel;
    if (!kernel || !kernel->is_open || kernel->chunk != replay->analysis->summary.chunks)
        return false;
    bool is_frame = kernel->group.awaited[RT_GROUP_STACK] != 0;
    if (!rt_kernel_group_add(&kernel->group, kernel->is_kept ? replay->resolver.reader : NULL, rt_text_decode,
                             event))
        return false;
    if (is_frame) {
        note_marks(replay, event->kernel_call.place);
        kernel->entry = kernel->entry ? kernel->entry : rt_hits_entry_function(replay, event);
    }
    return true;
}

void rt_kernel_stacks_event(struct rt_replay *replay, const struct rt_thread_replay *thread,
                            const struct rt_event *event)
{
    struct rt_analysis *analysis = replay->analysis;
    if (take_part(replay, event))
        return;
    rt_kernel_stacks_close(replay);
    if (event->kind == RT_EVENT_KERNEL_STACK)
        open_group(replay, thread, event);
    else if (event->kind == RT_EVENT_KERNEL_CALL || event->kind == RT_EVENT_BRANCH)
        analysis->stray_kernel_parts++;
    else if (event->kind == RT_EVENT_SYSCALL)
        analysis->failed_syscalls += event->syscall.error && !event->syscall.unfinished;
}

void rt_kernel_stacks_free(struct rt_replay *replay)
{
    if (!replay->kernel)
        return;
    rt_kernel_group_free(&replay->kernel->group);
    rt_buffer_free(&replay->kernel->text);
    rt_free(replay->kernel->lists);
    rt_free(replay->kernel);
}
