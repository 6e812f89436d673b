/* Prints all that the library's reader gives for the capture on stdin, a line an item. An event's fields come
 * in the order of schema/format.md. A line for each method that an event uses comes before the event. */
#include "buffer.h"

#include <inttypes.h>
#include <rtrace/reader.h>
#include <stdio.h>
#include <string.h>

static void put_text(struct rt_buffer *line, const char *before, struct rt_text text)
{
    rt_buffer_put_string(line, before);
    if (!text.size)
        rt_buffer_put_string(line, "\"\"");
    for (size_t index = 0; index < text.size; index++) {
        uint8_t byte = (uint8_t)text.bytes[index];
        if (byte < ' ' || byte > '~' || byte == '%')
            rt_buffer_printf(line, "%%%02X", byte);
        else
            rt_buffer_put_byte(line, byte);
    }
    if (text.encoding)
        rt_buffer_printf(line, "@%s", text.encoding);
}

static void put_method(struct rt_buffer *line, const char *before, struct rt_method method)
{
    struct rt_buffer own = {0};
    put_text(&own, "method ", method.name);
    put_text(&own, " ", method.file);
    rt_buffer_printf(&own, " %" PRId32 " %d", method.line, method.kind);
    if (method.module.size) {
        put_text(&own, " ", method.module);
        put_text(&own, " ", method.build_id);
        rt_buffer_printf(&own, " %" PRIu64, method.offset);
    }
    puts(rt_buffer_string(&own));
    rt_buffer_free(&own);
    put_text(line, before, method.name);
}

/* Innermost frame first. */
static void put_stack(struct rt_buffer *line, const struct rt_reader *reader, uint32_t id)
{
    rt_buffer_put_string(line, " (");
    for (const char *before = ""; id; before = " < ") {
        struct rt_stack stack = rt_reader_stack(reader, id);
        struct rt_frame frame = rt_reader_frame(reader, stack.frame);
        put_method(line, before, rt_reader_method(reader, frame.method));
        rt_buffer_printf(line, ":%" PRId32, frame.line);
        id = stack.parent;
    }
    rt_buffer_put_byte(line, ')');
}

#define PUT_NUMBERS(line, ...) \
    put_numbers(line, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static void put_numbers(struct rt_buffer *line, const uint64_t *numbers, size_t count)
{
    while (count--)
        rt_buffer_printf(line, " %" PRIu64, *numbers++);
}

static void put_string(struct rt_buffer *line, const struct rt_reader *reader, uint32_t id)
{
    put_text(line, " ", rt_reader_string(reader, id));
}

static void put_kernel(struct rt_buffer *line, const struct rt_reader *reader, const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_SYSCALL:
        PUT_NUMBERS(line, event->syscall.late, event->syscall.duration);
        rt_buffer_printf(line, " %" PRId64, (int64_t)event->syscall.result);
        put_string(line, reader, event->syscall.name);
        put_string(line, reader, event->syscall.error);
        put_stack(line, reader, event->syscall.stack);
        PUT_NUMBERS(line, event->syscall.unfinished);
        break;
    case RT_EVENT_PROBE:
        PUT_NUMBERS(line, event->probe.late);
        put_string(line, reader, event->probe.name);
        put_string(line, reader, event->probe.arguments);
        put_stack(line, reader, event->probe.stack);
        break;
    case RT_EVENT_KERNEL_STACK:
        PUT_NUMBERS(line, event->kernel_stack.late, event->kernel_stack.duration);
        put_stack(line, reader, event->kernel_stack.stack);
        put_string(line, reader, event->kernel_stack.command);
        put_string(line, reader, event->kernel_stack.error);
        PUT_NUMBERS(line, event->kernel_stack.frames, event->kernel_stack.calls, event->kernel_stack.branches,
                    event->kernel_stack.omitted);
        break;
    case RT_EVENT_KERNEL_CALL:
        PUT_NUMBERS(line, event->kernel_call.lead, event->kernel_call.duration);
        rt_buffer_printf(line, " %" PRId64, (int64_t)event->kernel_call.result);
        PUT_NUMBERS(line, event->kernel_call.result_kind);
        put_string(line, reader, event->kernel_call.error);
        put_stack(line, reader, event->kernel_call.place);
        PUT_NUMBERS(line, event->kernel_call.offset, event->kernel_call.depth);
        put_string(line, reader, event->kernel_call.arguments);
        break;
    case RT_EVENT_AMOUNT:
        PUT_NUMBERS(line, event->amount.value, event->amount.samples, event->amount.blocks,
                    event->amount.measure);
        put_stack(line, reader, event->amount.stack);
        put_string(line, reader, event->amount.class_name);
        PUT_NUMBERS(line, event->amount.timed, event->amount.primary);
        break;
    case RT_EVENT_BRANCH:
        put_stack(line, reader, event->branch.from);
        PUT_NUMBERS(line, event->branch.from_offset);
        put_stack(line, reader, event->branch.to);
        PUT_NUMBERS(line, event->branch.to_offset);
        break;
    default:
        break;
    }
}

/* The events that only the agent makes. A counter's value is shown as its bits, which is exact. */
static void put_traced(struct rt_buffer *line, const struct rt_reader *reader, const struct rt_event *event)
{
    uint64_t bits;
    switch (event->kind) {
    case RT_EVENT_RAISE:
        put_string(line, reader, event->raise.class_name);
        put_stack(line, reader, event->raise.stack);
        break;
    case RT_EVENT_ALLOC:
        PUT_NUMBERS(line, event->alloc.weight);
        put_string(line, reader, event->alloc.class_name);
        put_stack(line, reader, event->alloc.stack);
        break;
    case RT_EVENT_RETAINED:
        PUT_NUMBERS(line, event->retained.weight);
        put_string(line, reader, event->retained.class_name);
        put_stack(line, reader, event->retained.stack);
        PUT_NUMBERS(line, event->retained.process, event->retained.thread);
        break;
    case RT_EVENT_MALLOC:
    case RT_EVENT_FREE:
        PUT_NUMBERS(line, event->blocks.bytes, event->blocks.count, event->blocks.samples);
        if (event->kind == RT_EVENT_MALLOC)
            put_stack(line, reader, event->blocks.stack);
        break;
    case RT_EVENT_LEAKED:
        PUT_NUMBERS(line, event->leaked.bytes, event->leaked.count, event->leaked.samples);
        put_stack(line, reader, event->leaked.stack);
        PUT_NUMBERS(line, event->leaked.process, event->leaked.thread);
        break;
    case RT_EVENT_SPAN_BEGIN:
        PUT_NUMBERS(line, event->span_begin.id, event->span_begin.earlier);
        put_string(line, reader, event->span_begin.name);
        PUT_NUMBERS(line, event->span_begin.restated);
        break;
    case RT_EVENT_SPAN_END:
        PUT_NUMBERS(line, event->span_end.id);
        put_string(line, reader, event->span_end.name);
        PUT_NUMBERS(line, event->span_end.unfinished);
        break;
    case RT_EVENT_MARK:
        put_string(line, reader, event->mark.name);
        break;
    case RT_EVENT_LOG:
        put_string(line, reader, event->log.text);
        break;
    case RT_EVENT_COUNTER:
        memcpy(&bits, &event->counter.value, sizeof bits);
        rt_buffer_printf(line, " %016" PRIx64, bits);
        put_string(line, reader, event->counter.name);
        break;
    default:
        put_kernel(line, reader, event);
    }
}

static void put_event(struct rt_buffer *line, const struct rt_reader *reader, const struct rt_event *event)
{
    rt_buffer_printf(line, "event t%" PRIu32 " %" PRIu64 " %s", event->thread, event->time,
                     rt_event_name(event->kind));
    switch (event->kind) {
    case RT_EVENT_CALL:
        put_method(line, " ", rt_reader_method(reader, event->call.method));
        break;
    case RT_EVENT_SAMPLE:
        PUT_NUMBERS(line, event->sample.begin, event->sample.weight);
        put_stack(line, reader, event->sample.stack);
        PUT_NUMBERS(line, event->sample.state, event->sample.count);
        break;
    case RT_EVENT_CALL_STACK:
        PUT_NUMBERS(line, event->call_stack.fiber);
        put_stack(line, reader, event->call_stack.stack);
        PUT_NUMBERS(line, event->call_stack.restated);
        break;
    case RT_EVENT_FIBER:
        PUT_NUMBERS(line, event->fiber.id, event->fiber.restated);
        break;
    case RT_EVENT_GC:
        PUT_NUMBERS(line, event->gc.duration, event->gc.mark, event->gc.sweep, event->gc.cycle,
                    event->gc.flags);
        put_string(line, reader, event->gc.reason);
        put_stack(line, reader, event->gc.stack);
        break;
    case RT_EVENT_THREAD_STATE:
        PUT_NUMBERS(line, event->state.state, event->state.restated, event->state.unknown);
        break;
    case RT_EVENT_PROCESS_EXIT:
        PUT_NUMBERS(line, event->process_exit.process, event->process_exit.kind, event->process_exit.value);
        break;
    case RT_EVENT_LOST:
        PUT_NUMBERS(line, event->lost.count);
        put_string(line, reader, event->lost.reason);
        break;
    case RT_EVENT_NOTICE:
    case RT_EVENT_END:
        put_string(line, reader, event->kind == RT_EVENT_END ? event->end.reason : event->notice.text);
        break;
    default:
        put_traced(line, reader, event);
    }
}

static void put_run(struct rt_buffer *line, const struct rt_run *run)
{
    rt_buffer_put_string(line, "clocks");
    PUT_NUMBERS(line, run->origin_unix, run->origin_monotonic, run->start, run->sample_period);
    for (const struct rt_meta *pair = run->meta; pair != run->meta + run->meta_count; pair++) {
        put_text(line, pair->scope == RT_META_USER ? "\nmeta " : "\nfact ", pair->key);
        put_text(line, " ", pair->value);
    }
}

static void put_item(struct rt_buffer *line, const struct rt_reader *reader, const struct rt_event *event)
{
    static const char *const damages[] = {"junk", "checksum", "cut", "missing", "malformed", "unfinished"};
    const struct rt_process *process = event->process;
    const struct rt_thread *thread = event->thread_info;
    switch (event->kind) {
    case RT_EVENT_CHUNK:
        rt_buffer_put_string(line, event->chunk->starts_run ? "run " : "chunk ");
        for (size_t index = 0; index < sizeof event->chunk->id; index++)
            rt_buffer_printf(line, "%02x", event->chunk->id[index]);
        break;
    case RT_EVENT_RUN:
        put_run(line, event->run);
        break;
    case RT_EVENT_PROCESS:
        rt_buffer_put_string(line, "process");
        PUT_NUMBERS(line, process->key, process->pid, process->namespace_pid, process->parent_pid);
        put_text(line, " ", process->command);
        put_text(line, ", ", process->runtime);
        put_text(line, ", ", process->jit);
        break;
    case RT_EVENT_THREAD:
        rt_buffer_put_string(line, "thread");
        PUT_NUMBERS(line, thread->key, thread->process, thread->tid, thread->namespace_tid);
        put_text(line, " ", thread->name);
        break;
    case RT_EVENT_DAMAGE:
        rt_buffer_printf(line, "damage %s", damages[event->damage->kind]);
        break;
    case RT_EVENT_UNKNOWN:
        rt_buffer_printf(line, "unknown t%" PRIu32 " %" PRIu64, event->thread, event->time);
        break;
    default:
        put_event(line, reader, event);
    }
}

int main(void)
{
    struct rt_error error;
    struct rt_reader *reader;
    struct rt_buffer line = {0};
    struct rt_event event = {0};
    int result = rt_reader_new(0, &reader, &error);
    while (result >= 0 && (result = rt_reader_next(reader, &event, &error)) > 0) {
        rt_buffer_clear(&line);
        put_item(&line, reader, &event);
        puts(rt_buffer_string(&line));
    }
    if (result)
        fprintf(stderr, "%s\n", error.message);
    rt_buffer_free(&line);
    rt_reader_free(reader);
    return result ? 2 : 0;
}
