#include "replay.h"

#include "amounts.h"
#include "budget.h"
#include "fail.h"

#include <string.h>

static void prepare_profile(struct rt_replay *replay)
{
    struct rt_profile *profile = &replay->analysis->profile;
    if (replay->origin != RT_FROM_SAMPLES)
        profile->step_limit = replay->needs.steps;
    replay->origin = rt_profile_type(profile->kind)->origin;
    /* The order of calls and spans is the timeline's business, and objects have none. */
    if (replay->origin != RT_FROM_SAMPLES)
        profile->step_limit = 0;
    if (replay->origin == RT_FROM_SPANS && rt_needs_profile(&replay->needs) && !replay->needs.timeline)
        replay->needs.timeline = RT_TIMELINE_EXACT;
}

int rt_replay_init(struct rt_replay *replay, struct rt_analysis *analysis, const struct rt_needs *needs,
                   struct rt_error *error)
{
    static const char *const state_labels[RT_STATE_COUNT] = {"on CPU", "in GC", "waiting for the GVL",
                                                             "blocked", "runnable"};
    struct rt_names *names = &analysis->names;
    *replay = (struct rt_replay){.analysis = analysis,
                                 .needs = *needs,

                                 .is_default = analysis->profile.kind == RT_PROFILE_DEFAULT};
    prepare_profile(replay);
    replay->gc = rt_names_add_marker(names, "[gc]", RT_CATEGORY_GC);
    replay->gvl_wait = rt_names_add_marker(names, "[gvl wait]", RT_CATEGORY_WAITING);
    replay->unknown = rt_names_add_marker(names, "[unknown]", RT_CATEGORY_OTHER);
    replay->lost = rt_names_add_marker(names, "[lost]", RT_CATEGORY_OTHER);
    replay->holds_gvl = rt_names_add_marker(names, "holds the GVL", RT_CATEGORY_OTHER);
    for (int state = 0; state < RT_STATE_COUNT; state++)
        replay->states[state] = rt_names_add_marker(names, state_labels[state], RT_CATEGORY_OTHER);
    replay->other_spans = rt_names_add_marker(names, "[other spans]", RT_CATEGORY_OTHER);
    if (needs->spans)
        replay->sweep = rt_sweep_new(&analysis->summary, rt_selection_picks_threads(&analysis->selection));
    if (names->failed || (needs->spans && !replay->sweep))
        return rt_fail_memory(error);
    struct rt_selection selection = analysis->selection;
    selection.lines |= needs->lines;
    return rt_resolver_init(&replay->resolver, names, &analysis->stacks, &selection, error);
}

void rt_replay_free(struct rt_replay *replay)
{
    rt_kernel_stacks_free(replay);
    for (size_t index = 0; index < replay->thread_capacity; index++) {
        rt_calls_free(&replay->threads[index].calls);
        rt_spans_free(&replay->threads[index].spans);
    }
    for (size_t index = 0; index < replay->pause_capacity; index++)
        rt_pauses_free(&replay->pauses[index]);
    rt_objects_free(replay);
    rt_free(replay->pauses);
    rt_hit_sums_free(&replay->hit_sums);
    rt_free(replay->threads);
    rt_free(replay->gaps);
    rt_free(replay->transitions);
    rt_buffer_free(&replay->decoded);
    rt_buffer_free(&replay->escaped);
    rt_sweep_free(replay->sweep);
    rt_interner_free(&replay->span_names);
    rt_free(replay->span_locations);
    rt_resolver_free(&replay->resolver);
}

void rt_replay_start_run(struct rt_replay *replay, uint64_t start)
{
    struct rt_summary *summary = &replay->analysis->summary;
    const struct rt_selection *selection = &replay->analysis->selection;
    replay->run = &summary->runs[summary->run_count - 1];
    replay->run->earliest = replay->run->start = start;
    replay->run->end = RT_MAX(replay->run->end, start);
    replay->since = selection->since ? start + selection->since : 0;
    replay->until = selection->until ? start + selection->until : UINT64_MAX;
}

static void stop_thread(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    rt_calls_stop(replay, thread, time);
    rt_states_stop(replay, thread, time);
    rt_spans_stop(replay, thread, time);
}

static void take_restatement(struct rt_replay *replay, struct rt_thread_replay *thread)
{
    if (thread->awaits_restatement && replay->is_restated) {
        rt_calls_stop(replay, thread, replay->restated_at);
        thread->awaits_restatement = false;
    }
}

void rt_replay_end_run(struct rt_replay *replay)
{
    rt_kernel_stacks_close(replay);
    const struct rt_summary *summary = &replay->analysis->summary;
    size_t count = RT_MIN(summary->thread_count - replay->first_thread, replay->thread_capacity);
    for (size_t index = 0; index < count; index++) {
        struct rt_thread_replay *thread = &replay->threads[index];
        uint32_t process = summary->threads[replay->first_thread + index].process;
        uint64_t end = replay->run->end;
        thread->index = (uint32_t)(replay->first_thread + index);
        if (process != RT_NO_PROCESS && summary->processes[process].exited)
            end = RT_MIN(end, summary->processes[process].exit_time);
        /* A thread that was never heard of after a gap may have ended in it. */
        if (thread->gaps_seen < replay->gap_count)
            end = RT_MIN(end, replay->gaps[thread->gaps_seen].begin);
        else
            take_restatement(replay, thread);
        stop_thread(replay, thread, end);
        rt_calls_free(&thread->calls);
        memset(thread, 0, sizeof *thread);
    }
    rt_transitions_flush(replay);
    rt_objects_end_run(replay);
    if (replay->sweep && !replay->failure)
        rt_replay_check(replay, rt_sweep_end_run(replay->sweep));
    replay->first_thread = summary->thread_count;
    replay->first_process = summary->process_count;
    replay->recent_thread = NULL;
    replay->gap_count = 0;
    replay->run = NULL;
}

void rt_replay_add_gap(struct rt_replay *replay, struct rt_gap gap)
{
    if (RT_RESERVE(replay->gaps, replay->gap_capacity, (size_t)replay->gap_count + 1))
        rt_replay_check(replay, -ENOMEM);
    else
        replay->gaps[replay->gap_count++] = gap;
    replay->is_restated = false;
    replay->recent_thread = NULL;
}

void rt_replay_restate(struct rt_replay *replay, uint64_t time)
{
    if (!replay->is_restated)
        replay->restated_at = time;
    replay->is_restated = true;
    replay->recent_thread = NULL;
}

/* A thread learns of gaps at its next event, so that a gap costs nothing for threads that are long gone. */
struct rt_thread_replay *rt_replay_find_thread(struct rt_replay *replay, uint32_t key)
{
    uint32_t index;
    if (rt_summary_find_thread(&replay->analysis->summary, key, &index) ||
        RT_RESERVE(replay->threads, replay->thread_capacity, index - replay->first_thread + 1)) {
        rt_replay_check(replay, -ENOMEM);
        return NULL;
    }
    struct rt_thread_replay *thread = &replay->threads[index - replay->first_thread];
    thread->index = index;
    if (thread->gaps_seen < replay->gap_count) {
        struct rt_gap gap = {replay->gaps[thread->gaps_seen].begin, replay->gaps[replay->gap_count - 1].end};
        rt_calls_skip(replay, thread, gap);
        rt_states_stop(replay, thread, gap.begin);
        rt_spans_stop(replay, thread, gap.begin);
        thread->gaps_seen = replay->gap_count;
        thread->awaits_restatement = true;
    }
    take_restatement(replay, thread);
    replay->recent_key = key;
    return replay->recent_thread = thread;
}

const struct rt_thread_replay *rt_replay_peek(const struct rt_replay *replay, uint64_t key)
{
    uint32_t position = rt_map_get(&replay->analysis->summary.thread_keys, key);
    size_t index = position - 1 - replay->first_thread;
    return position && index < replay->thread_capacity ? &replay->threads[index] : NULL;
}

void rt_replay_forget_threads(struct rt_replay *replay)
{
    for (size_t index = 0; index < replay->thread_capacity; index++)
        stop_thread(replay, &replay->threads[index], 0);
}

void rt_replay_offer(struct rt_replay *replay, enum rt_profile_kind kind)
{
    /* Last of all comes the CPU time that changes of state and pauses give, which has next to no stacks. */
    static const int preference[RT_PROFILE_KIND_COUNT] = {
        [RT_PROFILE_CALLS] = 10, [RT_PROFILE_CPU] = 9,    [RT_PROFILE_ALLOC] = 8, [RT_PROFILE_RETAINED] = 7,
        [RT_PROFILE_MALLOC] = 6, [RT_PROFILE_LEAKED] = 5, [RT_PROFILE_RAISE] = 4, [RT_PROFILE_SYSCALLS] = 3,
        [RT_PROFILE_PROBES] = 2, [RT_PROFILE_SPANS] = 1};
    struct rt_profile *profile = &replay->analysis->profile;
    enum rt_origin origin = rt_profile_type(kind)->origin;
    /* Hits may come from a whole system of which nothing is sampled, so they stand until a sample comes. */
    bool awaits_samples = replay->sampled && origin != RT_FROM_HITS;
    if (!replay->is_default || preference[kind] <= preference[profile->kind] ||
        ((origin != RT_FROM_SAMPLES && origin != RT_FROM_CALLS) &&
         (awaits_samples || replay->needs.timeline == RT_TIMELINE_ALL)))
        return;
    if (origin != RT_FROM_SAMPLES || profile->kind != RT_PROFILE_DEFAULT) {
        rt_profile_clear(profile);
        rt_free(replay->analysis->condensed);
        replay->analysis->condensed = NULL;
        replay->analysis->condensed_capacity = 0;
    }
    profile->kind = kind;
    prepare_profile(replay);
}

void rt_replay_suggest(struct rt_replay *replay, enum rt_profile_kind kind)
{
    struct rt_profile *profile = &replay->analysis->profile;
    if (profile->kind != RT_PROFILE_DEFAULT)
        return;
    rt_profile_clear(profile);
    profile->kind = kind;
    prepare_profile(replay);
}

static void note_amount(struct rt_summary *summary, const struct rt_event *event)
{
    enum rt_profile_kind kind = rt_profile_of_measure(event->amount.measure);
    if (!kind) {
        summary->events[RT_EVENT_UNKNOWN]++;
        return;
    }
    summary->amounts[kind].timed |= event->amount.timed;
    summary->amounts[kind].untimed |= !event->amount.timed;
    summary->amounts[kind].primary |= event->amount.primary;
}

static void add_to_profile(struct rt_replay *replay, struct rt_thread_replay *thread,
                           const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_SAMPLE:
        rt_states_event(replay, thread, event);
        break;
    case RT_EVENT_THREAD_STATE:
    case RT_EVENT_GC:
        /* Calls first, while the thread is still in the state that this event ends. */
        rt_calls_event(replay, thread, event);
        rt_states_event(replay, thread, event);
        break;
    case RT_EVENT_ALLOC:
    case RT_EVENT_RAISE:
        rt_objects_event(replay, thread->index, event);
        break;
    case RT_EVENT_MALLOC:
        rt_blocks_event(replay, thread->index, event);
        break;
    case RT_EVENT_AMOUNT:
        rt_amounts_event(replay, thread, event);
        break;
    case RT_EVENT_FREE:
        break;
    default:
        rt_calls_event(replay, thread, event);
    }
}

static void add_stock(struct rt_replay *replay, const struct rt_event *event)
{
    uint32_t thread;
    if (rt_summary_find_owner(&replay->analysis->summary, event->retained.process, event->retained.thread,
                              &thread))
        rt_replay_check(replay, -ENOMEM);
    else if (event->kind == RT_EVENT_LEAKED)
        rt_blocks_event(replay, thread, event);
    else
        rt_objects_event(replay, thread, event);
}

void rt_replay_event(struct rt_replay *replay, const struct rt_event *event)
{
    if (rt_event_is_stock(event->kind)) {
        if (rt_needs_profile(&replay->needs))
            add_stock(replay, event);
        return;
    }
    struct rt_thread_replay *thread = replay->recent_thread;
    if (!thread || replay->recent_key != event->thread)
        thread = rt_replay_find_thread(replay, event->thread);
    if (event->kind == RT_EVENT_AMOUNT)
        note_amount(&replay->analysis->summary, event);
    if (!thread || replay->needs.summary_only)
        return;
    if (replay->needs.write_group) {
        rt_kernel_stacks_event(replay, thread, event);
        return;
    }
    switch (event->kind) {
    case RT_EVENT_THREAD_EXIT:
        stop_thread(replay, thread, event->time);
        break;
    case RT_EVENT_GC:
        rt_collector_event(replay, thread, event);
        break;
    case RT_EVENT_SPAN_BEGIN:
    case RT_EVENT_SPAN_END:
        if (replay->sweep || replay->needs.timeline)
            rt_spans_event(replay, thread, event);
        break;
    case RT_EVENT_RAISE:
    case RT_EVENT_MARK:
    case RT_EVENT_LOG:
    case RT_EVENT_COUNTER:
        rt_remarks_event(replay, thread, event);
        break;
    case RT_EVENT_SYSCALL:
    case RT_EVENT_PROBE:
    case RT_EVENT_KERNEL_STACK:
    case RT_EVENT_KERNEL_CALL:
    case RT_EVENT_BRANCH:
        rt_hits_event(replay, thread, event);
        return;
    default:
        break;
    }
    if (replay->sweep)
        rt_spans_note_state(replay, thread, event);
    if (rt_needs_profile(&replay->needs))
        add_to_profile(replay, thread, event);
}

uint32_t rt_replay_stack(struct rt_replay *replay, uint32_t stack)
{
    return stack ? rt_resolver_sampled_stack(&replay->resolver, stack)
                 : rt_resolver_push(&replay->resolver, 0, replay->unknown);
}

uint32_t rt_replay_track(struct rt_replay *replay, struct rt_thread_replay *thread, enum rt_track_kind kind)
{
    if (!thread->tracks[kind])
        rt_replay_check(replay, rt_timeline_add_track(&replay->analysis->timeline, thread->index, kind, 0,
                                                      &thread->tracks[kind]));
    return thread->tracks[kind];
}

void rt_replay_show(struct rt_replay *replay, uint32_t track, uint32_t stack, uint64_t begin, uint64_t end)
{
    struct rt_analysis *analysis = replay->analysis;
    if (replay->failure || !track)
        return;
    replay->run->earliest = RT_MIN(replay->run->earliest, begin);
    rt_replay_check(replay,
                    rt_timeline_show(&analysis->timeline, track, &analysis->stacks, stack, begin, end));
}

void rt_replay_show_flat(struct rt_replay *replay, struct rt_thread_replay *thread, enum rt_track_kind kind,
                         uint32_t location, uint64_t begin, uint64_t end)
{
    if (!replay->needs.timeline || !rt_replay_clip(replay, &begin, &end))
        return;
    uint32_t track = rt_replay_track(replay, thread, kind);
    /* Equal states join up, but two pauses stay two. */
    if (kind == RT_TRACK_GC)
        rt_replay_show(replay, track, 0, begin, begin);
    rt_replay_show(replay, track, rt_resolver_push(&replay->resolver, 0, location), begin, end);
}
