/* The writer's events: checks them, puts them in their lanes, and restates in a new epoch what they left
 * open.
 */
#include "writing.h"

#include "budget.h"
#include "kernel_gather.h"

#include <errno.h>

enum {
    CODE_BYTES = 8,       /* about the most that an event's code and time take */
    CALLS_AT_ONCE = 1024, /* room is made for this many before their sizes are known */
};

static void cover(struct rt_writer *writer, uint64_t first, uint64_t last)
{
    writer->header.first_time = RT_MIN(writer->header.first_time, first);
    writer->header.last_time = RT_MAX(writer->header.last_time, last);
}

static void count_events(struct rt_writer *writer, size_t count)
{
    writer->gathered_bytes += count * CODE_BYTES;
    writer->gathered_events += count;
    writer->epoch_events += count;
}

/* The time, in units, at which the lane would store an event. */
static uint64_t stored_units(const struct rt_writer *writer, const struct rt_stream_lane *lane, uint64_t time)
{
    return RT_MAX(time / writer->options.time_unit, lane->last);
}

/* Adds a code to its lane, and returns the time that was stored. */
static uint64_t add_code(struct rt_writer *writer, struct rt_stream_lane *lane, uint64_t code, uint64_t time)
{
    uint32_t unit = writer->options.time_unit;
    uint64_t units = stored_units(writer, lane, time);
    rt_stream_add(lane, code, units);
    cover(writer, units * unit, units * unit);
    count_events(writer, 1);
    return units * unit;
}

/* Makes an event that may be late, and has the time that it is stored at, tell the moment of `given`. */
static void round_moment(struct rt_event *event, const struct rt_event *given, uint32_t unit)
{
    uint64_t moment = rt_event_moment(given) / unit * unit;
    event->probe.late = event->time - moment;
    if (event->kind != RT_EVENT_PROBE)
        event->syscall.duration = RT_MIN(event->syscall.duration, moment);
}

int rt_writing_add_event(struct rt_writer *writer, struct rt_member *thread, const struct rt_event *given)
{
    const struct rt_kind *kind = &rt_kinds[given->kind];
    struct rt_event event = *given;
    for (const struct rt_field *field = kind->fields; field->type; field++)
        if (rt_field_get(&event, *field) > rt_field_limit(*field, writer->dictionary.sizes))
            return -EINVAL;
    uint64_t first;
    uint64_t last;
    if (!rt_event_extent(&event, &first, &last) ||
        (event.kind == RT_EVENT_SAMPLE && event.sample.begin < thread->stream.sample_end))
        return -EINVAL;
    if (event.kind == RT_EVENT_THREAD_EXIT || event.kind == RT_EVENT_END)
        event.time = RT_MAX(event.time, rt_stream_latest(&thread->stream) * writer->options.time_unit);
    event.time = add_code(writer, &thread->stream.lanes[kind->lane], event.kind, event.time);
    if (event.kind == RT_EVENT_GC) {
        /* Rounding the end down must not push the start before time 0. */
        event.gc.duration = RT_MIN(event.gc.duration, event.time);
        event.gc.mark = RT_MIN(event.gc.mark, event.gc.duration);
        event.gc.sweep = RT_MIN(event.gc.sweep, event.gc.duration - event.gc.mark);
    } else if (event.kind == RT_EVENT_SPAN_BEGIN) {
        event.span_begin.earlier = RT_MIN(event.span_begin.earlier, event.time);
    } else if (rt_event_may_be_late(event.kind)) {
        round_moment(&event, given, writer->options.time_unit);
    }
    writer->gathered_samples += event.kind == RT_EVENT_SAMPLE;
    rt_event_extent(&event, &first, &last);
    cover(writer, first, last);
    rt_synopsis_note_event(&writer->synopsis, &writer->dictionary, &event);
    writer->gathered_bytes += rt_stream_add_fields(&thread->stream, &event);
    return 0;
}

/* Keeps up with what the next epoch will have to restate. */
static int follow(struct rt_writer *writer, struct rt_member *thread, const struct rt_event *event)
{
    struct rt_member *process;
    uint64_t time;
    switch (event->kind) {
    case RT_EVENT_FIBER:
        return rt_open_calls_switch(&thread->calls, event->fiber.id);
    case RT_EVENT_CALL_STACK:
        return rt_open_calls_replace(&thread->calls, event->call_stack.fiber, &writer->dictionary,
                                     event->call_stack.stack);
    case RT_EVENT_LOST:
        rt_open_calls_forget(&thread->calls);
        return 0;
    case RT_EVENT_THREAD_STATE:
        thread->has_state = !event->state.unknown;
        thread->state = event->state.state;
        return 0;
    case RT_EVENT_SPAN_BEGIN:
        time = thread->stream.lanes[RT_LANE_POINTS].last * writer->options.time_unit;
        return rt_open_spans_begin(&thread->spans, event->span_begin.id,
                                   time - RT_MIN(event->span_begin.earlier, time), event->span_begin.name);
    case RT_EVENT_SPAN_END:
        rt_open_spans_end(&thread->spans, event->span_end.id);
        return 0;
    case RT_EVENT_THREAD_EXIT:
        thread->has_exited = true;
        writer->recent = &writer->recording;
        return 0;
    case RT_EVENT_PROCESS_EXIT:
        process = rt_members_find(&writer->roster.processes, event->process_exit.process);
        if (process)
            process->has_exited = true;
        return process ? 0 : -EINVAL;
    default:
        return 0;
    }
}

static int add_call_or_return(struct rt_writer *writer, struct rt_member *thread,
                              const struct rt_event *event)
{
    struct rt_stream_lane *lane = &thread->stream.lanes[RT_LANE_CODE];
    struct rt_open_fiber *fiber = &thread->calls.current;
    writer->synopsis.stored[event->kind]++;
    if (event->kind == RT_EVENT_RETURN) {
        add_code(writer, lane, RT_EVENT_RETURN, event->time);
        fiber->depth -= fiber->depth > 0;
        return 0;
    }
    if (!event->call.method || event->call.method > writer->dictionary.sizes[RT_TABLE_METHODS])
        return -EINVAL;
    add_code(writer, lane, RT_CALL_CODE_BASE + (uint64_t)event->call.method, event->time);
    return rt_open_calls_push(fiber, event->call.method);
}

static int add_alloc(struct rt_writer *writer, struct rt_member *thread, const struct rt_event *event)
{
    if (!rt_alloc_is_valid(event->alloc.weight, event->alloc.class_name, event->alloc.stack,
                           writer->dictionary.sizes))
        return -EINVAL;
    add_code(writer, &thread->stream.lanes[RT_LANE_POINTS], RT_EVENT_ALLOC, event->time);
    writer->synopsis.stored[RT_EVENT_ALLOC]++;
    rt_synopsis_note_use(&writer->synopsis, &writer->dictionary, RT_ALLOC_CLASS_COLUMN,
                         event->alloc.class_name);
    writer->gathered_bytes += rt_stream_add_alloc(&thread->stream, event);
    return 0;
}

static uint64_t parts_due_after(const struct rt_event *event, uint64_t before)
{
    if (event->kind == RT_EVENT_KERNEL_STACK)
        return (uint64_t)event->kernel_stack.frames + event->kernel_stack.calls +
               event->kernel_stack.branches;
    return before && (event->kind == RT_EVENT_KERNEL_CALL || event->kind == RT_EVENT_BRANCH) ? before - 1 : 0;
}

static int add_any(struct rt_writer *writer, const struct rt_event *event)
{
    struct rt_member *thread = writer->recent;
    if (thread->row[0] != event->thread)
        thread = event->thread ? rt_members_find(&writer->roster.threads, event->thread) : &writer->recording;
    if (!thread || event->time > RT_MAX_TIME)
        return -EINVAL;
    writer->recent = thread;
    writer->parts_due = parts_due_after(event, writer->parts_due);
    if (event->kind == RT_EVENT_CALL || event->kind == RT_EVENT_RETURN)
        return event->thread ? add_call_or_return(writer, thread, event) : -EINVAL;
    if (event->kind == RT_EVENT_ALLOC)
        return event->thread ? add_alloc(writer, thread, event) : -EINVAL;
    /* The end record is rt_writer_finish's to write. */
    if ((unsigned)event->kind >= RT_KIND_COUNT || event->kind == RT_EVENT_END ||
        !rt_kind_fits_thread(&rt_kinds[event->kind], event->thread))
        return -EINVAL;
    int result = rt_writing_add_event(writer, thread, event);
    return result ? result : follow(writer, thread, event);
}

int rt_writer_event(struct rt_writer *writer, const struct rt_event *event)
{
    if (rt_writing_make_room(writer))
        return writer->failure;
    int result = add_any(writer, event);
    return rt_writing_check(writer, result,
                            result == -E2BIG && event->kind == RT_EVENT_CALL
                                ? "store a call more than 131,072 frames deep"
                                : "store an event");
}

size_t rt_writing_room_for_calls(const struct rt_writer *writer)
{
    size_t unwritten = RT_MIN(rt_writing_unwritten(writer), RT_OVERFULL_BYTES);
    return RT_MIN((RT_OVERFULL_BYTES - unwritten) / CODE_BYTES, CALLS_AT_ONCE);
}

void rt_writing_count_calls(struct rt_writer *writer, size_t calls, size_t returns)
{
    uint64_t time = writer->recent->stream.lanes[RT_LANE_CODE].last * writer->options.time_unit;
    cover(writer, time, time);
    count_events(writer, calls + returns);
    writer->synopsis.stored[RT_EVENT_CALL] += calls;
    writer->synopsis.stored[RT_EVENT_RETURN] += returns;
}

/* Adds what it can of the calls that follow one which rt_writer_event has just taken. Returns how many. */
static size_t add_more_calls(struct rt_writer *writer, const struct rt_call *calls, size_t count)
{
    struct rt_member *thread = writer->recent;
    size_t added = rt_stream_add_calls(&thread->stream.lanes[RT_LANE_CODE], &thread->calls.current, calls,
                                       RT_MIN(count, rt_writing_room_for_calls(writer)),
                                       writer->options.time_unit, writer->dictionary.sizes[RT_TABLE_METHODS]);
    size_t returns = 0;
    for (size_t index = 0; index < added; index++)
        returns += !calls[index].method;
    rt_writing_count_calls(writer, added - returns, returns);
    return added;
}

/* Whatever needs a check, memory or a new chunk goes the way of a single event. */
int rt_writer_calls(struct rt_writer *writer, uint32_t thread, const struct rt_call *calls, size_t count)
{
    struct rt_event event = {.thread = thread};
    for (size_t done = 0; done < count;) {
        event.time = calls[done].time;
        event.call.method = calls[done++].method;
        event.kind = event.call.method ? RT_EVENT_CALL : RT_EVENT_RETURN;
        if (rt_writer_event(writer, &event))
            break;
        done += add_more_calls(writer, calls + done, count - done);
    }
    return writer->failure;
}

static void restate_fiber(struct rt_writer *writer, struct rt_member *thread, struct rt_open_fiber *fiber)
{
    struct rt_event event = {.kind = RT_EVENT_CALL_STACK, .time = writer->epoch_start};
    event.call_stack.fiber = fiber->key.id;
    event.call_stack.stack = rt_open_calls_carry(fiber, &writer->dictionary, &writer->previous_dictionary);
    event.call_stack.restated = 1;
    if (event.call_stack.stack && !rt_writing_make_room(writer))
        rt_writing_check(writer, rt_writing_add_event(writer, thread, &event), "restate the open calls");
}

/* In the order in which they began, so that they nest as they did. */
static void restate_spans(struct rt_writer *writer, struct rt_member *thread)
{
    const char *doing = "restate the open spans";
    struct rt_event event = {.kind = RT_EVENT_SPAN_BEGIN, .span_begin.restated = 1};
    rt_writing_check(writer, rt_registry_sort(&thread->spans, sizeof(struct rt_open_span)), doing);
    for (size_t index = thread->spans.count; index-- && !rt_writing_make_room(writer);) {
        struct rt_open_span *span = rt_registry_at(&thread->spans, index, sizeof *span);
        span->name = rt_dictionary_copy_string(&writer->dictionary, &writer->previous_dictionary, span->name);
        event.time = stored_units(writer, &thread->stream.lanes[RT_LANE_POINTS], writer->epoch_start) *
                     writer->options.time_unit;
        event.span_begin.id = span->key.id;
        event.span_begin.earlier = event.time - span->begin;
        event.span_begin.name = span->name;
        rt_writing_check(writer, rt_writing_add_event(writer, thread, &event), doing);
    }
}

void rt_writing_restate_thread(struct rt_writer *writer, struct rt_member *thread)
{
    struct rt_event event = {
        .kind = RT_EVENT_THREAD_STATE, .time = writer->epoch_start, .state = {thread->state, 1}};
    if (thread->has_state)
        rt_writing_add_event(writer, thread, &event);
    event = (struct rt_event){
        .kind = RT_EVENT_FIBER, .time = writer->epoch_start, .fiber = {thread->calls.current.key.id, 1}};
    if (event.fiber.id)
        rt_writing_add_event(writer, thread, &event);
    restate_fiber(writer, thread, &thread->calls.current);
    for (size_t index = 0; index < thread->calls.suspended.count; index++)
        restate_fiber(writer, thread, rt_open_calls_suspended(&thread->calls, index));
    restate_spans(writer, thread);
}

void rt_writer_print_kernel_stack(const struct rt_writer *writer, const struct rt_event *events, size_t count,
                                  uint32_t pid, uint32_t tid, struct rt_buffer *out)
{
    if (!count || events->kind != RT_EVENT_KERNEL_STACK)
        return;
    struct rt_kernel_source source = {.dictionary = &writer->dictionary};
    struct rt_kernel_group group = {.origin_unix = writer->roster.run[0], .pid = pid, .tid = tid};
    struct rt_event head = *events;
    round_moment(&head, events, writer->options.time_unit);
    rt_kernel_gather_begin(&group, &source, &head);
    for (size_t index = 1; index < count; index++)
        rt_kernel_gather_part(&group, &source, &events[index]);
    rt_kernel_group_print(&group, out);
    rt_kernel_group_free(&group);
}
