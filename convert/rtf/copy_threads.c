/* What is in force in each copied thread: kept up with, restated when the thread joins, and ended at a gap.
 */
#include "budget.h"
#include "copy.h"
#include "open_spans.h"

#include <errno.h>
#include <string.h>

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
        uint32_t process = rt_survey_find(&copy->run->processes, thread->surveyed->thread.process);
        thread->has_exited |= process && copy->processes[process - 1].exited_unseen && !thread->key;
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

void rt_copy_put(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event)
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
        rt_copy_put(copy, thread, event);
    }
}

void rt_copy_join(struct rt_copy *copy, struct rt_copied_thread *thread)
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
            rt_copy_join(copy, &copy->threads[copy->present[index]]);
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

static int follow_calls(struct rt_copied_thread *thread, const struct rt_reader *reader,
                        const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_CALL:
        return rt_open_calls_push(&thread->calls.current, event->call.method);
    case RT_EVENT_RETURN:
        return rt_open_calls_follow(&thread->calls.current, &(struct rt_call){0}, 1);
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

int rt_copy_follow(struct rt_copied_thread *thread, const struct rt_reader *reader,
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
