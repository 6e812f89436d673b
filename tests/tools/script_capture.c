/* Writes the capture that a script on stdin describes to stdout. tests/support/capture_script.rb makes the
 * scripts: a line is a command and its fields, separated by tabs, and text is in hexadecimal. */
#include "budget.h"

#include <rtrace/writer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_METHODS 20000
#define MOST_META 8

static struct rt_writer *writer;
static char *rest; /* of the line */

static struct known_method {
    struct rt_method method;
    char *storage;
    uint32_t epoch;
    uint32_t id;
} methods[MOST_METHODS];
static size_t method_count;

static void die(const char *message)
{
    fprintf(stderr, "script_capture: %s\n", message);
    exit(1);
}

static char *word(void)
{
    char *start = rest;
    rest += strcspn(rest, "\t\n");
    if (*rest)
        *rest++ = '\0';
    return start;
}

static uint64_t number(void)
{
    return strtoull(word(), NULL, 10);
}

/* Decoded in place, so it lasts as long as the line. */
static struct rt_text text(void)
{
    char *digits = word();
    size_t size = strlen(digits) / 2;
    for (size_t index = 0; index < size; index++)
        digits[index] = (char)strtoul((char[]){digits[2 * index], digits[2 * index + 1], '\0'}, NULL, 16);
    return (struct rt_text){digits, size, NULL};
}

static uint32_t method_id(uint64_t index)
{
    if (index >= method_count)
        die("no such method");
    struct known_method *known = &methods[index];
    if (!known->id || known->epoch != rt_writer_epoch(writer)) {
        known->id = rt_writer_method(writer, &known->method);
        known->epoch = rt_writer_epoch(writer);
    }
    return known->id;
}

static uint32_t push(uint32_t parent, uint64_t method, uint64_t line)
{
    return rt_writer_stack(writer, parent, rt_writer_frame(writer, method_id(method), (int32_t)line));
}

/* The rest of the line: a method and a line for each frame, root first. */
static uint32_t stack(void)
{
    uint32_t id = 0;
    while (*rest) {
        uint64_t method = number();
        id = push(id, method, number());
    }
    return id;
}

static void start_run(void)
{
    struct rt_writer_options options = {.size = sizeof options, .fd = STDOUT_FILENO, .time_unit = 1};
    struct rt_meta meta[MOST_META];
    struct rt_run run = {.origin_unix = UINT64_C(1700000000000000000), .meta = meta};
    run.sample_period = number();
    run.start = number();
    options.epoch_duration = number();
    for (; *rest && run.meta_count < MOST_META; run.meta_count++) {
        meta[run.meta_count].scope = (enum rt_meta_scope)number();
        meta[run.meta_count].key = text();
        meta[run.meta_count].value = text();
    }
    struct rt_error error;
    if (rt_writer_new(&options, &run, &writer, &error))
        die(error.message);
}

static void define_method(void)
{
    if (method_count == MOST_METHODS)
        die("too many methods");
    struct known_method *known = &methods[method_count++];
    rest = known->storage = strdup(rest);
    if (!rest)
        die("out of memory");
    known->method.name = text();
    const char *encoding = word();
    known->method.name.encoding = *encoding ? encoding : NULL;
    known->method.file = text();
    known->method.line = (int32_t)number();
    known->method.kind = (enum rt_method_kind)number();
    known->method.module = text();
    known->method.build_id = text();
    known->method.offset = number();
}

static void define_process(void)
{
    struct rt_process process = {.runtime = rt_text_of("ruby 3.1.2")};
    process.pid = (uint32_t)number();
    process.namespace_pid = (uint32_t)number();
    process.command = text();
    rt_writer_process(writer, &process);
}

static void define_thread(void)
{
    struct rt_thread thread = {0};
    thread.key = (uint32_t)number();
    thread.process = (uint32_t)number();
    thread.namespace_tid = thread.tid = (uint32_t)number();
    thread.name = text();
    rt_writer_thread(writer, &thread);
}

static uint32_t string(void)
{
    return rt_writer_string(writer, text());
}

/* Empty text is no string. */
static uint32_t optional_string(void)
{
    struct rt_text given = text();
    return given.size ? rt_writer_string(writer, given) : 0;
}

/* The events that come from the kernel. */
static void read_kernel_details(struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_SYSCALL:
        event->syscall.duration = number();
        event->syscall.result = number();
        event->syscall.name = string();
        event->syscall.error = optional_string();
        event->syscall.unfinished = (uint32_t)number();
        event->syscall.stack = stack();
        break;
    case RT_EVENT_PROBE:
        event->probe.name = string();
        event->probe.arguments = optional_string();
        event->probe.stack = stack();
        break;
    case RT_EVENT_KERNEL_STACK:
        event->kernel_stack.duration = number();
        event->kernel_stack.command = string();
        event->kernel_stack.error = optional_string();
        event->kernel_stack.frames = (uint32_t)number();
        event->kernel_stack.calls = (uint32_t)number();
        event->kernel_stack.branches = (uint32_t)number();
        event->kernel_stack.omitted = (uint32_t)number();
        event->kernel_stack.stack = stack();
        break;
    case RT_EVENT_KERNEL_CALL:
        event->kernel_call.lead = number();
        event->kernel_call.duration = number();
        event->kernel_call.result = number();
        event->kernel_call.result_kind = (uint32_t)number();
        event->kernel_call.error = optional_string();
        event->kernel_call.offset = (uint32_t)number();
        event->kernel_call.depth = (uint32_t)number();
        event->kernel_call.arguments = optional_string();
        event->kernel_call.place = stack();
        break;
    case RT_EVENT_BRANCH: {
        uint64_t from = number();
        event->branch.from = push(0, from, number());
        event->branch.to = stack();
        break;
    }
    default:
        break;
    }
}

/* The events that only the agent makes. */
static void read_traced_details(struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_RAISE:
        event->raise.class_name = string();
        event->raise.stack = stack();
        break;
    case RT_EVENT_ALLOC:
        event->alloc.weight = number();
        event->alloc.class_name = string();
        event->alloc.stack = stack();
        break;
    case RT_EVENT_RETAINED:
        event->retained.weight = number();
        event->retained.class_name = string();
        event->retained.process = (uint32_t)number();
        event->retained.thread = (uint32_t)number();
        event->retained.stack = stack();
        break;
    case RT_EVENT_MALLOC:
    case RT_EVENT_FREE:
        event->blocks.bytes = number();
        event->blocks.count = number();
        event->blocks.samples = (uint32_t)number();
        event->blocks.stack = stack();
        break;
    case RT_EVENT_LEAKED:
        event->leaked.bytes = number();
        event->leaked.count = number();
        event->leaked.samples = (uint32_t)number();
        event->leaked.process = (uint32_t)number();
        event->leaked.thread = (uint32_t)number();
        event->leaked.stack = stack();
        break;
    case RT_EVENT_SPAN_BEGIN:
        event->span_begin.id = number();
        event->span_begin.name = string();
        break;
    case RT_EVENT_SPAN_END:
        event->span_end.id = number();
        event->span_end.name = string();
        event->span_end.unfinished = (uint32_t)number();
        break;
    case RT_EVENT_MARK:
        event->mark.name = string();
        break;
    case RT_EVENT_LOG:
        event->log.text = string();
        break;
    case RT_EVENT_COUNTER:
        event->counter.value = strtod(word(), NULL);
        event->counter.name = string();
        break;
    default:
        read_kernel_details(event);
    }
}

static void read_details(struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_SAMPLE:
        event->sample.begin = number();
        event->sample.weight = event->time - event->sample.begin;
        event->sample.state = (uint32_t)number();
        event->sample.count = (uint32_t)number();
        event->sample.stack = stack();
        break;
    case RT_EVENT_CALL:
        event->call.method = method_id(number());
        break;
    case RT_EVENT_CALL_STACK:
        event->call_stack.fiber = number();
        event->call_stack.stack = stack();
        break;
    case RT_EVENT_FIBER:
        event->fiber.id = number();
        break;
    case RT_EVENT_GC:
        event->gc.duration = number();
        event->gc.mark = number();
        event->gc.sweep = number();
        event->gc.cycle = number();
        event->gc.flags = (uint32_t)number();
        event->gc.reason = string();
        event->gc.stack = stack();
        break;
    case RT_EVENT_THREAD_STATE:
        event->state.state = (uint32_t)number();
        event->state.unknown = (uint32_t)number();
        break;
    case RT_EVENT_PROCESS_EXIT:
        event->process_exit.process = (uint32_t)number();
        event->process_exit.kind = (uint32_t)number();
        event->process_exit.value = (uint32_t)number();
        break;
    case RT_EVENT_LOST:
        event->lost.count = number();
        event->lost.reason = string();
        break;
    case RT_EVENT_NOTICE:
        event->notice.text = string();
        break;
    default:
        read_traced_details(event);
    }
}

static void add_event(void)
{
    struct rt_event event = {.kind = (enum rt_event_kind)number()};
    event.thread = (uint32_t)number();
    event.time = number();
    read_details(&event);
    rt_writer_event(writer, &event);
}

static void put_bulk(const struct rt_event *event)
{
    rt_writer_event(writer, event);
    if (rt_writer_is_full(writer))
        rt_writer_flush(writer, event->time);
}

static void add_nested_calls(void)
{
    struct rt_event event = {.kind = RT_EVENT_CALL, .thread = (uint32_t)number()};
    event.time = number();
    uint64_t count = number();
    event.call.method = method_id(number());
    while (count--)
        rt_writer_event(writer, &event);
}

/* Calls of the first `choices` methods in turn, each `duration` long and followed by as long a pause. */
static void add_many_calls(void)
{
    uint32_t thread = (uint32_t)number();
    uint64_t time = number();
    uint64_t count = number();
    uint64_t duration = number();
    uint64_t choices = number();
    for (uint64_t index = 0; choices && index < count; index++, time += 2 * duration) {
        put_bulk(&(struct rt_event){RT_EVENT_CALL, thread, time, .call = {method_id(index % choices)}});
        put_bulk(&(struct rt_event){RT_EVENT_RETURN, thread, time + duration});
    }
}

/* Samples of distinct stacks of the first `choices` methods: each spells its number, then wanders. */
static void add_many_stacks(void)
{
    struct rt_event event = {.kind = RT_EVENT_SAMPLE, .thread = (uint32_t)number(), .sample.count = 1};
    uint64_t count = number();
    event.sample.weight = number();
    uint64_t depth = number();
    uint64_t choices = number();
    for (uint64_t index = 0; choices && index < count; index++) {
        event.sample.begin = event.time;
        event.time += event.sample.weight;
        event.sample.stack = 0;
        for (uint64_t level = 0, digits = index; level < depth; level++, digits /= choices)
            event.sample.stack = push(event.sample.stack, (digits + level * level) % choices, 1);
        put_bulk(&event);
    }
}

/* Successful calls of one name, each `duration` long and followed by as long a pause. */
static void add_many_syscalls(void)
{
    struct rt_event event = {.kind = RT_EVENT_SYSCALL, .thread = (uint32_t)number()};
    uint64_t begin = number();
    uint64_t count = number();
    event.syscall.duration = number();
    struct rt_text name = text();
    for (event.time = begin + event.syscall.duration; count--; event.time += 2 * event.syscall.duration) {
        event.syscall.name = rt_writer_string(writer, name);
        put_bulk(&event);
    }
}

static void flush(void)
{
    rt_writer_flush(writer, number());
}

static void finish(void)
{
    rt_writer_finish(writer, number(), "the script ended");
}

static void next_piece(void)
{
    finish();
    rt_writer_next_piece(writer);
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } commands[] = {
        {"run", start_run},         {"method", define_method},        {"process", define_process},
        {"event", add_event},       {"thread", define_thread},        {"many_calls", add_many_calls},
        {"flush", flush},           {"many_stacks", add_many_stacks}, {"finish", finish},
        {"nest", add_nested_calls}, {"next_piece", next_piece},       {"many_syscalls", add_many_syscalls},
    };
    char *line = NULL;
    size_t capacity = 0;
    struct rt_error error;
    while (getline(&line, &capacity, stdin) > 0) {
        rest = line;
        const char *name = word();
        size_t index = 0;
        while (index < RT_COUNT(commands) && strcmp(name, commands[index].name) != 0)
            index++;
        if (index == RT_COUNT(commands) || (index == 0) == (writer != NULL))
            die("expected one run, and then known commands");
        commands[index].run();
        if (rt_writer_error(writer, &error))
            die(error.message);
    }
    rt_writer_free(writer);
    while (method_count)
        free(methods[--method_count].storage);
    free(line);
    return 0;
}
