/* Cuts a run's events to the selection, as analyze/replay.c would, and writes what is left. */
#include "budget.h"
#include "copy.h"
#include "parts.h"

#include <errno.h>

#define CALLS_AT_ONCE 512
/* Enough to get past what has stopped a splice. */
#define CALLS_BETWEEN_SPLICES 4

static void copy_sample(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    uint64_t begin = RT_MAX(event.sample.begin, thread->sample_end);
    uint64_t end = thread->sample_end = RT_MAX(event.sample.begin + event.sample.weight, begin);
    if (begin >= copy->until || (begin < copy->since && end <= copy->since))
        return;
    uint32_t count = event.sample.count;
    event.sample.begin = RT_MAX(begin, copy->since);
    event.sample.weight = RT_MIN(end, copy->until) - event.sample.begin;
    event.sample.count =
        (uint32_t)(rt_samples_before(begin, end, count, copy->until) -
                   (begin < copy->since ? rt_samples_before(begin, end, count, copy->since) : 0));
    event.time = rt_copy_clamp(copy, event.time);
    rt_copy_put(copy, thread, event);
}

static void copy_amount(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    uint64_t end = event.time + (rt_amount_lasts(&event) ? event.amount.value : 0);
    if (!event.amount.timed) {
        if (copy->since || copy->until < copy->run->end)
            rt_copy_check(copy, -EDOM);
    } else if (event.time >= copy->until || (event.time < copy->since && end <= copy->since)) {
        return;
    } else if (rt_amount_lasts(&event)) {
        if (event.time < copy->since)
            event.amount.samples = 0;
        event.time = RT_MAX(event.time, copy->since);
        event.amount.value = RT_MIN(end, copy->until) - event.time;
    }
    rt_copy_join(copy, thread);
    rt_copy_put(copy, thread, event);
}

/* Only the part in the selected time is kept, and a collection counts where it started. */
static void copy_pause(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    uint64_t begin = event.time - event.gc.duration;
    if (begin >= copy->until || (begin < copy->since && event.time <= copy->since))
        return;
    if (begin < copy->since)
        event.gc.flags &= ~(uint32_t)RT_GC_STARTS_CYCLE;
    copy->rewrite->split_pauses += begin < copy->since || event.time > copy->until;
    uint64_t marked = RT_MIN(rt_copy_clamp(copy, begin + event.gc.mark), event.time);
    begin = RT_MAX(begin, copy->since);
    thread->pause_end = event.time = RT_MIN(event.time, copy->until);
    event.gc.duration = event.time - begin;
    event.gc.mark = marked - begin;
    event.gc.sweep = RT_MIN(event.gc.sweep, event.gc.duration - event.gc.mark);
    rt_copy_join(copy, thread);
    rt_copy_put(copy, thread, event);
}

/* A system call, a probe hit or a kernel stack is kept whole if it ended in the selected time. */
static void copy_hit(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    uint64_t moment = rt_event_moment(&event);
    bool is_part = !rt_event_may_be_late(event.kind);
    bool is_kept = is_part ? thread->keeps_kernel_stack : moment >= copy->since && moment < copy->until;
    if (event.kind == RT_EVENT_KERNEL_STACK)
        thread->keeps_kernel_stack = is_kept;
    if (!is_kept)
        return;
    event.time = rt_copy_clamp(copy, event.time);
    if (!is_part)
        event.probe.late = event.time - moment;
    rt_copy_join(copy, thread);
    rt_copy_put(copy, thread, event);
}

static bool is_hit(enum rt_event_kind kind)
{
    return rt_event_may_be_late(kind) || kind == RT_EVENT_KERNEL_CALL || kind == RT_EVENT_BRANCH;
}

static bool is_restated(const struct rt_event *event)
{
    return (event->kind == RT_EVENT_CALL_STACK && event->call_stack.restated) ||
           (event->kind == RT_EVENT_FIBER && event->fiber.restated) ||
           (event->kind == RT_EVENT_THREAD_STATE && event->state.restated) ||
           (event->kind == RT_EVENT_SPAN_BEGIN && event->span_begin.restated);
}

/* Whether an event that comes before the selected time still has to be written, because it came late. */
static bool changes_what_is_open(enum rt_event_kind kind)
{
    return kind == RT_EVENT_CALL || kind == RT_EVENT_RETURN || kind == RT_EVENT_CALL_STACK ||
           kind == RT_EVENT_FIBER || kind == RT_EVENT_THREAD_STATE || kind == RT_EVENT_LOST ||
           kind == RT_EVENT_SPAN_BEGIN || kind == RT_EVENT_SPAN_END || kind == RT_EVENT_THREAD_EXIT;
}

/* Returns whether the event was written. */
static bool copy_instant(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    /* What ends on an edge belongs to the time before it. */
    bool is_end = event.kind == RT_EVENT_SPAN_END || event.kind == RT_EVENT_THREAD_EXIT;
    bool is_early = event.time < copy->since || (is_end && copy->since && event.time == copy->since);
    if (event.time >= copy->until && !(is_end && event.time == copy->until))
        return false;
    if (event.kind == RT_EVENT_THREAD_START) {
        thread->follows_gap = thread->calls.has_loss = thread->calls.current.is_partial = false;
    }
    if (!is_early)
        rt_copy_join(copy, thread);
    bool is_written = is_early ? thread->is_joined && changes_what_is_open(event.kind) : thread->is_joined;
    if (event.kind == RT_EVENT_THREAD_EXIT && thread->key)
        is_written = true;
    if (is_written && (thread->takes_restated || !is_restated(&event))) {
        struct rt_event moved = event;
        moved.time = RT_MAX(event.time, copy->since);
        if (event.kind == RT_EVENT_SPAN_BEGIN && is_early)
            moved.span_begin = (__typeof__(moved.span_begin)){
                event.span_begin.id, event.span_begin.earlier + copy->since - event.time,
                event.span_begin.name, 1};
        rt_copy_put(copy, thread, moved);
    }
    rt_copy_check(copy, rt_copy_follow(thread, copy->translator->reader, &event));
    return is_written;
}

/* Takes the calls and returns that follow one, in bulk where they all fare alike. */
static void copy_calls(struct rt_copy *copy, struct rt_reader *reader, struct rt_copied_thread *thread)
{
    struct rt_call calls[CALLS_AT_ONCE];
    bool is_wanted = thread->is_selected && !thread->has_exited && !copy->is_dropped[RT_EVENT_CALL];
    size_t most = RT_COUNT(calls);
    for (size_t count; !copy->failure && (count = rt_reader_calls(reader, calls, most));) {
        most = RT_COUNT(calls);
        if (!is_wanted || calls[0].time >= copy->until)
            continue;
        if (thread->is_joined && calls[0].time >= copy->since && calls[count - 1].time < copy->until) {
            for (size_t index = 0; index < count; index++)
                if (calls[index].method)
                    calls[index].method = rt_translate_method(copy->translator, calls[index].method);
            rt_copy_check(copy, rt_writer_calls(copy->writer, thread->key, calls, count));
            if (rt_splice_calls(&copy->translator->splice, reader, copy->writer, thread->key, copy->until))
                most = CALLS_BETWEEN_SPLICES;
            continue;
        }
        size_t early = !thread->is_joined && calls[0].time < copy->since ? count : 0;
        while (early && calls[early - 1].time >= copy->since)
            early--;
        rt_copy_check(copy, rt_open_calls_follow(&thread->calls.current, calls, early));
        for (const struct rt_call *call = calls + early; call < calls + count; call++)
            copy_instant(copy, thread,
                         (struct rt_event){call->method ? RT_EVENT_CALL : RT_EVENT_RETURN, .time = call->time,
                                           .call.method = call->method});
    }
}

/* Losses and notices are kept wherever and whenever they were, as every report of the original tells of them.
 */
static void copy_remark(struct rt_copy *copy, struct rt_event event)
{
    event.time = rt_copy_clamp(copy, event.time);
    rt_copy_put(copy, NULL, event);
}

static void copy_thread_event(struct rt_copy *copy, struct rt_reader *reader, const struct rt_event *event)
{
    struct rt_copied_thread *thread = rt_copy_find_thread(copy, event->thread);
    if (!thread)
        return;
    bool is_written = false;
    if (thread->has_exited) {
        copy->rewrite->stray_events += thread->is_selected && event->time >= copy->since;
    } else if (thread->is_selected && event->kind == RT_EVENT_SAMPLE) {
        if (event->time >= copy->since)
            rt_copy_join(copy, thread);
        copy_sample(copy, thread, *event);
    } else if (thread->is_selected && event->kind == RT_EVENT_GC) {
        copy_pause(copy, thread, *event);
    } else if (thread->is_selected && event->kind == RT_EVENT_AMOUNT) {
        copy_amount(copy, thread, *event);
    } else if (thread->is_selected && is_hit(event->kind)) {
        copy_hit(copy, thread, *event);
    } else if (thread->is_selected) {
        is_written = copy_instant(copy, thread, *event);
    }
    if (event->kind == RT_EVENT_LOST && event->lost.count && !is_written)
        copy_remark(copy, *event);
    if (event->kind == RT_EVENT_CALL || event->kind == RT_EVENT_RETURN)
        copy_calls(copy, reader, thread);
}

static void copy_stock(struct rt_copy *copy, struct rt_event event)
{
    const struct rt_surveyed_run *run = copy->run;
    uint32_t process = rt_survey_find(&run->processes, event.retained.process);
    uint32_t thread = rt_survey_find(&run->threads, event.retained.thread);
    if (!process || copy->processes[process - 1].list_pieces[event.kind == RT_EVENT_LEAKED] != copy->piece ||
        !rt_survey_selects(copy->rewrite->survey, run, event.retained.process, event.retained.thread))
        return;
    event.retained.process = rt_copy_process_key(copy, event.retained.process);
    event.retained.thread = thread ? rt_copy_thread_key(copy, &copy->threads[thread - 1]) : 0;
    rt_copy_put(copy, NULL, event);
}

static void copy_process_exit(struct rt_copy *copy, struct rt_event event)
{
    uint32_t original_key = event.process_exit.process;
    uint32_t position = rt_survey_find(&copy->run->processes, original_key);
    if (!position || event.time > copy->until || copy->processes[position - 1].has_exited)
        return;
    for (size_t index = 0; index < copy->present_count; index++) {
        struct rt_copied_thread *thread = &copy->threads[copy->present[index]];
        if (thread->surveyed->thread.process != original_key || thread->is_joined)
            continue;
        if (event.time > copy->since)
            rt_copy_join(copy, thread);
        else if (!thread->key)
            thread->has_exited = true;
    }
    bool is_wanted =
        event.time >= copy->since && rt_survey_selects(copy->rewrite->survey, copy->run, original_key, 0);
    if (!is_wanted && !copy->processes[position - 1].key)
        return;
    event.process_exit.process = rt_copy_process_key(copy, original_key);
    copy->processes[position - 1].has_exited = true;
    copy_remark(copy, event);
}

void rt_copy_event(struct rt_copy *copy, struct rt_reader *reader, struct rt_event *event)
{
    bool is_covered = event->time >= copy->since && event->time < copy->until;
    if (event->kind == RT_EVENT_UNKNOWN)
        copy->rewrite->unknown_events++;
    else if (event->thread)
        copy_thread_event(copy, reader, event);
    else if (event->kind == RT_EVENT_LOST || event->kind == RT_EVENT_NOTICE)
        copy_remark(copy, *event);
    else if (event->kind == RT_EVENT_PROCESS_EXIT)
        copy_process_exit(copy, *event);
    else if (rt_event_is_stock(event->kind) && is_covered && !copy->is_dropped[event->kind])
        copy_stock(copy, *event);
    else if (!rt_event_is_stock(event->kind) && is_covered)
        rt_copy_put(copy, NULL, *event);
}
