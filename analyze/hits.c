/* What system calls, probe hits and kernel stacks mean: counts for a profile, sums for a report, and slices
 * or instants for a timeline. Each is selected whole by the moment at which it ended. */
#include "budget.h"
#include "parts.h"
#include "replay.h"
#include "text.h"

/* No compiler inlines deeper. */
#define MOST_INLINED 64

/* A system call or a probe hit. */
struct hit {
    enum rt_profile_kind kind;
    uint32_t stack;  /* the reader's */
    uint32_t detail; /* the reader's string: the error, or the arguments */
    uint32_t leaf;   /* the location of its name */
};

/* The stack with the name on top. 0 if --focus or --ignore leaves it out. */
static uint32_t selected_stack(struct rt_replay *replay, uint32_t stack, uint32_t leaf)
{
    uint32_t node = rt_resolver_push(&replay->resolver, rt_replay_stack(replay, stack), leaf);
    return rt_resolver_selects(&replay->resolver, node) ? node : 0;
}

static bool passes_filters(struct rt_replay *replay, uint32_t stack, uint32_t leaf)
{
    return !replay->resolver.filters || selected_stack(replay, stack, leaf);
}

static uint32_t caller_of(struct rt_replay *replay, uint32_t stack)
{
    return stack ? rt_resolver_caller(&replay->resolver, stack) : replay->unknown;
}

/* A wrapper that is linked into the program still has the call's name. */
static uint32_t caller_of_call(struct rt_replay *replay, const struct hit *hit)
{
    const struct rt_names *names = &replay->analysis->names;
    uint32_t caller = caller_of(replay, hit->stack);
    if (!hit->stack || names->failed)
        return caller;
    const struct rt_function *function = rt_names_function_at(names, caller);
    uint32_t parent = rt_reader_stack(replay->resolver.reader, hit->stack).parent;
    bool is_wrapper = function->category == RT_CATEGORY_NATIVE &&
                      function->name == rt_names_function_at(names, hit->leaf)->name;
    return is_wrapper && parent ? caller_of(replay, parent) : caller;
}

static void add_to_sums(struct rt_replay *replay, const struct rt_thread_replay *thread,
                        const struct hit *hit, const struct rt_event *event)
{
    struct rt_hit_sum sum = {{.what = hit->leaf}, .count = 1};
    if (rt_selection_picks_threads(&replay->analysis->selection))
        sum.key.thread = thread->index;
    if (event->kind == RT_EVENT_SYSCALL) {
        sum.key.caller = caller_of_call(replay, hit);
        sum.errors = hit->detail != 0;
        sum.unfinished = event->syscall.unfinished;
        if (sum.unfinished)
            sum.unfinished_time = event->syscall.duration;
        else
            sum.longest = sum.time = event->syscall.duration;
    }
    struct rt_buffer *detail = &replay->decoded;
    detail->size = 0;
    if (hit->detail)
        rt_text_decode(detail, rt_reader_string(replay->resolver.reader, hit->detail));
    replay->analysis->names.failed |= detail->failed;
    rt_replay_check(replay, rt_hit_sums_add(&replay->hit_sums, &sum,
                                            (struct rt_text){rt_buffer_string(detail), detail->size}));
    if (event->kind == RT_EVENT_PROBE && !replay->failure)
        rt_replay_check(replay, rt_hit_sums_bound(&replay->hit_sums));
}

/* Cuts the call down to the selection, and to the piece of the run that was read: it may have begun hours
 * before. False if nothing is left. */
static bool place_call(const struct rt_replay *replay, uint64_t end, uint64_t duration,
                       struct rt_slice *slice)
{
    *slice = (struct rt_slice){RT_MAX(end - duration, RT_MIN(replay->run->start, end)), end};
    return replay->needs.timeline && rt_replay_clip(replay, &slice->begin, &slice->end);
}

static void show_call(struct rt_replay *replay, struct rt_thread_replay *thread, enum rt_track_kind kind,
                      const struct rt_slice *slice, const struct rt_slice_detail *detail)
{
    uint32_t track = rt_replay_track(replay, thread, kind);
    replay->run->earliest = RT_MIN(replay->run->earliest, slice->begin);
    if (track && !replay->failure)
        rt_replay_check(replay, rt_timeline_add_call(&replay->analysis->timeline, track, *slice, detail));
}

/* The location "name (ENOENT)", or without an error "name [unfinished]". */
static uint32_t add_outcome(struct rt_replay *replay, uint32_t location, uint32_t error)
{
    struct rt_names *names = &replay->analysis->names;
    if (names->failed)
        return 0;
    struct rt_buffer *text = &replay->decoded;
    rt_names_label(names, location, false, text);
    if (error)
        rt_buffer_printf(text, " (%s)", rt_names_text(names, error).bytes);
    else
        rt_buffer_put_string(text, " [unfinished]");
    names->failed |= text->failed;
    return rt_names_add_label(names, (struct rt_text){text->bytes, text->size});
}

static void show_syscall(struct rt_replay *replay, struct rt_thread_replay *thread, const struct hit *hit,
                         const struct rt_event *event)
{
    struct rt_slice slice;
    if (!place_call(replay, rt_event_moment(event), event->syscall.duration, &slice) ||
        !passes_filters(replay, hit->stack, hit->leaf))
        return;
    bool is_unfinished = event->syscall.unfinished;
    slice.location = is_unfinished ? add_outcome(replay, hit->leaf, 0) : hit->leaf;
    struct rt_slice_detail detail = {.duration = event->syscall.duration,
                                     .has_result = !is_unfinished,
                                     .result = (int64_t)event->syscall.result,
                                     .caller = caller_of_call(replay, hit)};
    detail.error = rt_resolver_string(&replay->resolver, hit->detail);
    show_call(replay, thread, RT_TRACK_SYSCALLS, &slice, &detail);
}

static void take_hit(struct rt_replay *replay, struct rt_thread_replay *thread, struct hit hit,
                     const struct rt_event *event)
{
    struct rt_profile *profile = &replay->analysis->profile;
    uint64_t moment = rt_event_moment(event);
    bool is_covered = rt_replay_covers(replay, moment);
    if (replay->analysis->names.failed)
        return;
    if (rt_needs_profile(&replay->needs)) {
        rt_replay_offer(replay, hit.kind);
        uint32_t stack =
            is_covered && profile->kind == hit.kind ? selected_stack(replay, hit.stack, hit.leaf) : 0;
        struct rt_row row = {stack, thread->index, 1, 1};
        if (stack) {
            rt_replay_check(replay, rt_profile_add(profile, &row));
            rt_replay_check(replay, rt_parts_note(replay->needs.parts, &row, moment, moment));
        }
    }
    if (is_covered && replay->needs.hits == hit.kind && passes_filters(replay, hit.stack, hit.leaf))
        add_to_sums(replay, thread, &hit, event);
    if (event->kind == RT_EVENT_SYSCALL)
        show_syscall(replay, thread, &hit, event);
    else if (is_covered && replay->needs.timeline == RT_TIMELINE_ALL &&
             passes_filters(replay, hit.stack, hit.leaf))
        rt_remarks_probe(replay, thread, event, caller_of(replay, hit.stack));
}

static void show_kernel_stack(struct rt_replay *replay, struct rt_thread_replay *thread, uint32_t entry)
{
    struct rt_awaited_entry *awaited = &thread->entry;
    awaited->frames = 0;
    if (!passes_filters(replay, awaited->stack, entry))
        return;
    awaited->detail.caller = caller_of(replay, awaited->stack);
    awaited->slice.location =
        awaited->detail.error ? add_outcome(replay, entry, awaited->detail.error) : entry;
    show_call(replay, thread, RT_TRACK_KERNEL, &awaited->slice, &awaited->detail);
}

static void await_entry(struct rt_replay *replay, struct rt_thread_replay *thread,
                        const struct rt_event *event)
{
    struct rt_awaited_entry *awaited = &thread->entry;
    awaited->frames = 0;
    if (!place_call(replay, rt_event_moment(event), event->kernel_stack.duration, &awaited->slice))
        return;
    awaited->frames = event->kernel_stack.frames;
    awaited->stack = event->kernel_stack.stack;
    awaited->chunk = replay->analysis->summary.chunks;
    awaited->detail =
        (struct rt_slice_detail){.duration = event->kernel_stack.duration,
                                 .error = rt_resolver_string(&replay->resolver, event->kernel_stack.error)};
    if (!awaited->frames)
        show_kernel_stack(replay, thread, replay->unknown);
}

uint32_t rt_hits_entry_function(struct rt_replay *replay, const struct rt_event *frame)
{
    const struct rt_reader *reader = replay->resolver.reader;
    uint32_t place = frame->kernel_call.place;
    if (frame->kernel_call.result_kind == RT_RESULT_UNKNOWN || !place)
        return 0;
    for (int step = 0; step < MOST_INLINED && rt_reader_stack(reader, place).parent; step++)
        place = rt_reader_stack(reader, place).parent;
    uint32_t node = rt_resolver_call_stack(&replay->resolver, place);
    return node ? replay->analysis->stacks.nodes[node].location : 0;
}

static void take_frame(struct rt_replay *replay, struct rt_thread_replay *thread,
                       const struct rt_event *event)
{
    if (!thread->entry.frames || thread->entry.chunk != replay->analysis->summary.chunks)
        return;
    uint32_t entry = rt_hits_entry_function(replay, event);
    if (entry || !--thread->entry.frames)
        show_kernel_stack(replay, thread, entry ? entry : replay->unknown);
}

void rt_hits_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    struct rt_resolver *resolver = &replay->resolver;
    if (event->kind == RT_EVENT_SYSCALL)
        take_hit(replay, thread,
                 (struct hit){RT_PROFILE_SYSCALLS, event->syscall.stack,
                              event->syscall.unfinished ? 0 : event->syscall.error,
                              rt_resolver_hit(resolver, RT_CATEGORY_SYSCALL, event->syscall.name)},
                 event);
    else if (event->kind == RT_EVENT_PROBE)
        take_hit(replay, thread,
                 (struct hit){RT_PROFILE_PROBES, event->probe.stack, event->probe.arguments,
                              rt_resolver_hit(resolver, RT_CATEGORY_PROBE, event->probe.name)},
                 event);
    else if (event->kind == RT_EVENT_KERNEL_STACK)
        await_entry(replay, thread, event);
    else if (event->kind == RT_EVENT_KERNEL_CALL)
        take_frame(replay, thread, event);
}
