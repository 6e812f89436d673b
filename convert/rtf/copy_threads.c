/* Cuts a run's events to the selection, as analyze/replay.c would, and writes what is left. */
#include "budget.h"
#include "copy.h"
#include "open_spans.h"

#include <errno.h>
#include <string.h>

#define CALLS_AT_ONCE 512

void rt_copy_free_thread(struct rt_copied_thread *thread)
{
    rt_open_calls_free(&thread->calls);
    rt_registry_free(&thread->spans);
    thread->spans = (struct rt_registry){0};
}

struct rt_copied_thread *rt_copy_find_thread(struct rt_copy *copy, uint32_t key)
{
    uint32_t position = rt_survey_find(&copy->run->threads, key);
    struct rt_copied_thread *thread = position ? &copy->threads[position - 1] : NULL;
    if (thread && !thread->is_listed) {
        thread->is_listed = true;
        copy->present[copy->present_count++] = position - 1;
    }
    return thread;
}

/* Takes an event whose ids are the writer's. */
static void put(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    if (copy->is_dropped[event.kind])
        return;
    event.thread = thread ? rt_copy_thread_key(copy, thread) : 0;
    rt_copy_check(copy, rt_writer_event(copy->writer, &event));
}

static void put_translated(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    if (copy->is_dropped[event.kind])
        return;
    rt_translate_event(copy->translator, &event);
    put(copy, thread, event);
}

static void lose_calls(struct rt_copy *copy, struct rt_copied_thread *thread, uint64_t time)
{
    if (copy->is_dropped[RT_EVENT_CALL])
        return;
    uint32_t reason = rt_writer_string(copy->writer, rt_text_of(RT_MISSING_CHUNKS));
    put(copy, thread, (struct rt_event){RT_EVENT_LOST, .time = time, .lost.reason = reason});
}

static uint32_t push_method(struct rt_copy *copy, uint32_t stack, uint32_t method)
{
    uint32_t frame = rt_writer_frame(copy->writer, rt_translate_method(copy->translator, method), 0);
    return rt_writer_stack(copy->writer, stack, frame);
}

static void restate_fiber(struct rt_copy *copy, struct rt_copied_thread *thread,
                          const struct rt_open_fiber *fiber)
{
    if (!fiber->depth && (!fiber->is_partial || !thread->has_calls || thread->follows_gap))
        return;
    /* To the reader, method 0 is [lost]. */
    uint32_t stack = fiber->is_partial ? push_method(copy, 0, 0) : 0;
    for (size_t index = 0; index < fiber->depth; index++)
        stack = push_method(copy, stack, fiber->methods[index]);
    put(copy, thread,
        (struct rt_event){RT_EVENT_CALL_STACK, .time = copy->floor, .call_stack = {fiber->key.id, stack, 1}});
}

static void restate_calls(struct rt_copy *copy, struct rt_copied_thread *thread)
{
    struct rt_open_calls *calls = &thread->calls;
    if (thread->follows_gap && copy->run->events[RT_EVENT_CALL])
        lose_calls(copy, thread, copy->floor);
    if (calls->current.key.id)
        put(copy, thread,
            (struct rt_event){RT_EVENT_FIBER, .time = copy->floor, .fiber = {calls->current.key.id, 1}});
    restate_fiber(copy, thread, &calls->current);
    for (size_t index = 0; index < calls->suspended.count; index++)
        restate_fiber(copy, thread, rt_open_calls_suspended(calls, index));
}

static void restate_spans(struct rt_copy *copy, struct rt_copied_thread *thread)
{
    /* The writer rounds the time down, and the span must still begin when it did. */
    uint64_t time = copy->floor - copy->floor % copy->time_unit;
    rt_copy_check(copy, rt_registry_sort(&thread->spans, sizeof(struct rt_open_span)));
    for (size_t index = thread->spans.count; index--;) {
        const struct rt_open_span *span = rt_registry_at(&thread->spans, index, sizeof *span);
        struct rt_event event = {
            RT_EVENT_SPAN_BEGIN, .time = time,
            .span_begin = {span->key.id, time - RT_MIN(span->begin, time), span->name, 1}};
        put_translated(copy, thread, event);
    }
}

static void join(struct rt_copy *copy, struct rt_copied_thread *thread)
{
    if (thread->is_joined || !thread->is_selected || thread->has_exited || copy->floor >= copy->until)
        return;
    thread->is_joined = thread->takes_restated = true;
    rt_copy_thread_key(copy, thread);
    if (thread->has_state)
        put(copy, thread,
            (struct rt_event){RT_EVENT_THREAD_STATE, .time = copy->floor, .state = {thread->state, 1}});
    if (!copy->is_dropped[RT_EVENT_CALL])
        restate_calls(copy, thread);
    restate_spans(copy, thread);
    thread->follows_gap = false;
}

/* A row alone is no sign of life in the selected time: rows come a chunk before the events. */
static bool has_anything_open(const struct rt_copied_thread *thread)
{
    const struct rt_open_calls *calls = &thread->calls;
    return thread->has_state || thread->spans.count || calls->current.depth || calls->current.key.id ||
           calls->suspended.count || (calls->current.is_partial && thread->has_calls);
}

void rt_copy_join_all(struct rt_copy *copy)
{
    for (size_t index = 0; index < copy->present_count; index++)
        if (has_anything_open(&copy->threads[copy->present[index]]))
            join(copy, &copy->threads[copy->present[index]]);
}

static void put_no_calls(struct rt_copy *copy, struct rt_copied_thread *thread, uint64_t time)
{
    put(copy, thread,
        (struct rt_event){RT_EVENT_CALL_STACK, .time = time,
                          .call_stack = {thread->calls.current.key.id, 0, 1}});
}

/* Stops all that would otherwise seem to last through a gap. */
static void leave(struct rt_copy *copy, struct rt_copied_thread *thread, uint64_t time)
{
    if (thread->has_state)
        put(copy, thread, (struct rt_event){RT_EVENT_THREAD_STATE, .time = time, .state.unknown = 1});
    for (size_t index = 0; index < thread->spans.count; index++) {
        const struct rt_open_span *span = rt_registry_at(&thread->spans, index, sizeof *span);
        put(copy, thread,
            (struct rt_event){RT_EVENT_SPAN_END, .time = time, .span_end = {span->key.id, 0, 1}});
    }
    if (thread->has_calls) {
        lose_calls(copy, thread, time);
        put_no_calls(copy, thread, time);
    }
}

void rt_copy_skip_gap(struct rt_copy *copy, uint64_t begin, uint64_t end)
{
    for (size_t index = 0; index < copy->run->threads.count; index++) {
        struct rt_copied_thread *thread = &copy->threads[index];
        if (thread->is_joined && !thread->has_exited && begin < copy->until)
            leave(copy, thread, rt_copy_clamp(copy, begin));
        uint64_t fiber = thread->calls.current.key.id;
        rt_copy_free_thread(thread);
        thread->calls.current.key.id = fiber;
        rt_open_calls_forget(&thread->calls);
        thread->is_joined = thread->is_listed = thread->has_state = thread->keeps_kernel_stack = false;
        thread->follows_gap = true;
    }
    copy->present_count = 0;
    copy->floor = RT_MAX(copy->floor, end);
}

/* A thread of which an epoch restates nothing is in fiber 0, with no open calls. */
static void end_unknown_calls(struct rt_copy *copy, struct rt_copied_thread *thread, uint64_t time)
{
    /* Pauses have a lane of their own, so the writer wouldn't keep the last one inside its calls. */
    if (thread->pause_end >= time)
        time = RT_MIN(thread->pause_end + copy->time_unit, copy->until);
    bool switches = thread->calls.current.key.id;
    if (switches)
        put(copy, thread, (struct rt_event){RT_EVENT_FIBER, .time = time, .fiber.restated = 1});
    thread->calls.current.key.id = 0;
    if ((thread->is_joined || switches) && copy->run->events[RT_EVENT_CALL])
        put_no_calls(copy, thread, time);
}

void rt_copy_start_epoch(struct rt_copy *copy, bool follows_gap, uint64_t time)
{
    for (size_t index = 0; index < copy->run->threads.count; index++) {
        struct rt_copied_thread *thread = &copy->threads[index];
        if (follows_gap && thread->key && !thread->has_exited && time < copy->until)
            end_unknown_calls(copy, thread, time);
        if (!thread->is_joined) {
            rt_copy_free_thread(thread);
            thread->has_state = false;
        }
        thread->takes_restated = follows_gap;
        thread->is_listed = thread->follows_gap = false;
    }
    copy->present_count = 0;
}

static bool is_lost_marker(const struct rt_reader *reader, uint32_t id)
{
    struct rt_method method = rt_reader_method(reader, id);
    return method.kind == RT_METHOD_MARKER && rt_text_is(method.name, "[lost]");
}

static int replace_calls(struct rt_open_calls *calls, const struct rt_reader *reader, uint64_t id,
                         uint32_t stack)
{
    uint64_t running = calls->current.key.id;
    bool was_partial = calls->current.is_partial;
    size_t depth = stack ? rt_reader_stack(reader, stack).depth : 0;
    struct rt_open_fiber *fiber = &calls->current;
    if (rt_open_calls_switch(calls, id) || RT_RESERVE(fiber->methods, fiber->capacity, depth))
        return -ENOMEM;
    fiber->depth = depth;
    for (; depth; stack = rt_reader_stack(reader, stack).parent)
        fiber->methods[--depth] = rt_reader_frame(reader, rt_reader_stack(reader, stack).frame).method;
    fiber->is_partial = fiber->depth && is_lost_marker(reader, fiber->methods[0]);
    if (fiber->is_partial)
        memmove(fiber->methods, fiber->methods + 1, --fiber->depth * sizeof *fiber->methods);
    calls->has_loss &= id != running;
    if (id == running)
        return 0;
    int result = rt_open_calls_switch(calls, running);
    fiber->is_partial = was_partial;
    return result;
}

static int follow_call(struct rt_copied_thread *thread, bool is_call, uint32_t method)
{
    if (is_call)
        return rt_open_calls_push(&thread->calls.current, method);
    thread->calls.current.depth -= thread->calls.current.depth > 0;
    return 0;
}

static int follow_calls(struct rt_copied_thread *thread, const struct rt_reader *reader,
                        const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_CALL:
    case RT_EVENT_RETURN:
        return follow_call(thread, event->kind == RT_EVENT_CALL, event->call.method);
    case RT_EVENT_CALL_STACK:
        thread->follows_gap &= event->call_stack.fiber != thread->calls.current.key.id;
        return replace_calls(&thread->calls, reader, event->call_stack.fiber, event->call_stack.stack);
    case RT_EVENT_FIBER:
        return rt_open_calls_switch(&thread->calls, event->fiber.id);
    case RT_EVENT_LOST:
        rt_open_calls_forget(&thread->calls);
        return 0;
    default:
        return 0;
    }
}

/* Keeps up with what is in force. */
static int follow(struct rt_copied_thread *thread, const struct rt_reader *reader,
                  const struct rt_event *event)
{
    thread->has_calls |= event->kind == RT_EVENT_CALL || event->kind == RT_EVENT_RETURN ||
                         (event->kind == RT_EVENT_CALL_STACK && event->call_stack.stack);
    if (event->kind == RT_EVENT_THREAD_STATE) {
        thread->has_state = !event->state.unknown;
        thread->state = event->state.state;
    } else if (event->kind == RT_EVENT_SPAN_BEGIN) {
        return rt_open_spans_begin(&thread->spans, event->span_begin.id,
                                   event->time - event->span_begin.earlier, event->span_begin.name);
    } else if (event->kind == RT_EVENT_SPAN_END) {
        rt_open_spans_end(&thread->spans, event->span_end.id);
    } else if (event->kind == RT_EVENT_THREAD_EXIT) {
        thread->has_exited = true;
        rt_copy_free_thread(thread);
    } else if (event->kind == RT_EVENT_FIBER && thread->is_joined) {
        thread->calls.current.key.id = event->fiber.id;
    }
    return thread->is_joined ? 0 : follow_calls(thread, reader, event);
}

/* How many of the samples fall before `time`, as analyze/states.c shares them. */
static uint32_t samples_before(uint64_t begin, uint64_t end, uint32_t count, uint64_t time)
{
    return time >= end ? count : (uint32_t)((double)(time - begin) / (double)(end - begin) * count);
}

static void copy_sample(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
{
    uint64_t begin = RT_MAX(event.sample.begin, thread->sample_end);
    uint64_t end = thread->sample_end = RT_MAX(event.sample.begin + event.sample.weight, begin);
    if (begin >= copy->until || (begin < copy->since && end <= copy->since))
        return;
    uint32_t count = event.sample.count;
    event.sample.begin = RT_MAX(begin, copy->since);
    event.sample.weight = RT_MIN(end, copy->until) - event.sample.begin;
    event.sample.count = samples_before(begin, end, count, copy->until) -
                         (begin < copy->since ? samples_before(begin, end, count, copy->since) : 0);
    event.time = rt_copy_clamp(copy, event.time);
    put_translated(copy, thread, event);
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
    join(copy, thread);
    put_translated(copy, thread, event);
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
    join(copy, thread);
    put_translated(copy, thread, event);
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
    join(copy, thread);
    put_translated(copy, thread, event);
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
        join(copy, thread);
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
        put_translated(copy, thread, moved);
    }
    rt_copy_check(copy, follow(thread, copy->translator->reader, &event));
    return is_written;
}

/* Takes the calls and returns that follow one, in bulk where they all fare alike. */
static void copy_calls(struct rt_copy *copy, struct rt_reader *reader, struct rt_copied_thread *thread)
{
    struct rt_call calls[CALLS_AT_ONCE];
    bool is_wanted = thread->is_selected && !thread->has_exited && !copy->is_dropped[RT_EVENT_CALL];
    for (size_t count; !copy->failure && (count = rt_reader_calls(reader, calls, RT_COUNT(calls)));) {
        if (!is_wanted || calls[0].time >= copy->until)
            continue;
        if (thread->is_joined && calls[0].time >= copy->since && calls[count - 1].time < copy->until) {
            for (size_t index = 0; index < count; index++)
                if (calls[index].method)
                    calls[index].method = rt_translate_method(copy->translator, calls[index].method);
            rt_copy_check(copy, rt_writer_calls(copy->writer, thread->key, calls, count));
            continue;
        }
        for (const struct rt_call *call = calls; call < calls + count; call++) {
            if (!thread->is_joined && call->time < copy->since)
                rt_copy_check(copy, follow_call(thread, call->method, call->method));
            else
                copy_instant(copy, thread,
                             (struct rt_event){call->method ? RT_EVENT_CALL : RT_EVENT_RETURN,
                                               .time = call->time, .call.method = call->method});
        }
    }
}

/* Losses and notices are kept wherever and whenever they were, as every report of the original tells of them.
 */
static void copy_remark(struct rt_copy *copy, struct rt_event event)
{
    event.time = rt_copy_clamp(copy, event.time);
    put_translated(copy, NULL, event);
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
            join(copy, thread);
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
    put_translated(copy, NULL, event);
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
            join(copy, thread);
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
        put_translated(copy, NULL, *event);
}
