#include <rtrace/writer.h>

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "kernel_gather.h"
#include "packer.h"
#include "roster.h"
#include "units.h"

#include <fcntl.h>

enum {
    FULL_BYTES = 4 << 20,      /* worth a chunk of its own */
    OVERFULL_BYTES = 32 << 20, /* written unasked, to stay within RT_MAX_PAYLOAD */
    GROUP_BYTES =
        8 << 20, /* how far past either a kernel stack may go, to stay in one chunk with its parts */
    EPOCH_ENTRIES = 1 << 19, /* tables this large end the epoch, which bounds the writer's memory */
    CODE_BYTES = 8,          /* about the most that an event's code and time take */
    MEMBER_BYTES = 256,      /* the most that a thread's row and block headers take */
    CALLS_AT_ONCE = 1024,    /* room is made for this many before their sizes are known */
    BUSY_EVENTS = 1 << 16,   /* in one chunk, samples apart: they make it part of a trace */
};

struct rt_writer {
    struct rt_writer_options options;
    int failure;
    struct rt_error error;
    bool is_finished;
    uint64_t bytes_written;

    struct rt_header header; /* of the chunk being gathered */
    size_t gathered_bytes;
    size_t gathered_events;
    size_t gathered_samples;
    uint64_t parts_due; /* of the kernel stack that is being written */
    uint64_t epoch_start;
    uint64_t epoch_events;

    struct rt_dictionary dictionary;
    struct rt_dictionary previous_dictionary;
    struct rt_roster roster;
    struct rt_member recording; /* thread 0 */
    struct rt_member *recent;   /* the thread of the last event */

    struct rt_rows rows;
    struct rt_stream_scratch scratch;
    struct rt_buffer payload;
    struct rt_packer packer;
};

/* Keeps the first failure, be it `code` or the dictionary's. Returns it. */
static int check(struct rt_writer *writer, int code, const char *doing)
{
    code = writer->dictionary.failure ? writer->dictionary.failure : code;
    if (writer->failure || !code)
        return writer->failure;
    const char *cause = code == -E2BIG    ? "it is past one of the format's limits"
                        : code == -EINVAL ? "it refers to something undefined, or holds an impossible value"
                                          : strerror(-code);
    return writer->failure = rt_fail(&writer->error, code, "can't %s: %s", doing, cause);
}

/* Calls come out as small at level 1 as at 3, in half the time. Names and samples don't. */
static int choose_level(const struct rt_writer *writer)
{
    if (writer->options.level)
        return writer->options.level;
    return writer->gathered_events - writer->gathered_samples >= BUSY_EVENTS ? 1 : 3;
}

static int write_chunk(struct rt_writer *writer)
{
    struct rt_buffer *payload = &writer->payload;
    uint32_t unit = writer->options.time_unit;
    rt_buffer_clear(payload);
    rt_dictionary_put(&writer->dictionary, &writer->rows, payload);
    rt_roster_put(&writer->roster, &writer->rows, payload);
    for (size_t index = 0; index < writer->roster.threads.count; index++) {
        struct rt_member *thread = writer->roster.threads.list[index];
        rt_stream_put(&thread->stream, thread->row[0], unit, &writer->scratch, payload);
    }
    rt_stream_put(&writer->recording.stream, 0, unit, &writer->scratch, payload);
    rt_roster_prune(&writer->roster);
    if (check(writer, rt_packer_pack(&writer->packer, &writer->header, payload, choose_level(writer)),
              "compress a chunk"))
        return writer->failure;

    const struct rt_buffer *chunk = &writer->packer.chunk;
    int result = writer->options.write
                     ? writer->options.write(writer->options.context, chunk->bytes, chunk->size)
                     : rt_write_all(writer->options.fd, chunk->bytes, chunk->size);
    if (result)
        return writer->failure =
                   rt_fail(&writer->error, result, "can't write the capture: %s", strerror(-result));
    writer->bytes_written += chunk->size;
    writer->gathered_bytes = writer->gathered_events = writer->gathered_samples = 0;
    writer->parts_due = 0;
    writer->header.sequence++;
    writer->header.flags = 0;
    writer->header.first_time = writer->header.last_time;
    return 0;
}

static size_t unwritten_bytes(const struct rt_writer *writer)
{
    return writer->gathered_bytes + writer->dictionary.unwritten_bytes;
}

static bool has_passed(const struct rt_writer *writer, size_t bytes)
{
    return unwritten_bytes(writer) > bytes + (writer->parts_due ? GROUP_BYTES : 0);
}

/* The start of every call that adds something. */
static int make_room(struct rt_writer *writer)
{
    if (!writer->failure && writer->is_finished)
        writer->failure = rt_fail(&writer->error, -EINVAL, "the capture is already finished");
    if (!writer->failure && has_passed(writer, OVERFULL_BYTES))
        write_chunk(writer);
    return writer->failure;
}

static void choose_id(uint8_t id[16])
{
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || rt_read_some(fd, id, 16) != 16) {
        uint64_t now = rt_now();
        uint64_t words[2] = {now, rt_hash(&now, sizeof now)};
        memcpy(id, words, sizeof words);
    }
    rt_close(&fd);
}

int rt_writer_new(const struct rt_writer_options *options, const struct rt_run *run,
                  struct rt_writer **result, struct rt_error *error)
{
    *result = NULL;
    if (options->size < offsetof(struct rt_writer_options, write))
        return rt_fail(error, -EINVAL, "the writer's options don't give their size");
    struct rt_writer *writer = rt_allocate(1, sizeof *writer);
    if (!writer)
        return rt_fail_memory(error);
    struct rt_writer_options *own = &writer->options;
    memcpy(own, options, RT_MIN(options->size, sizeof *own));
    own->time_unit = own->time_unit ? RT_MIN(own->time_unit, RT_MAX_TIME_UNIT) : 16;
    own->epoch_duration = own->epoch_duration ? own->epoch_duration : 30 * RT_SECOND;
    own->epoch_events = own->epoch_events ? own->epoch_events : 4000000;
    if (memcmp(own->id, (uint8_t[sizeof own->id]){0}, sizeof own->id) == 0)
        choose_id(own->id);

    writer->header = (struct rt_header){.major = RT_FORMAT_MAJOR,
                                        .minor = RT_FORMAT_MINOR,
                                        .flags = RT_CHUNK_STARTS_EPOCH | RT_CHUNK_STARTS_PIECE,
                                        .first_time = run->start,
                                        .last_time = run->start};
    memcpy(writer->header.id, own->id, sizeof own->id);
    writer->epoch_start = run->start;
    writer->recent = &writer->recording;
    int code =
        check(writer, rt_roster_set_run(&writer->roster, &writer->dictionary, run), "store the metadata");
    if (code) {
        rt_writer_error(writer, error);
        rt_writer_free(writer);
        return code;
    }
    *result = writer;
    return 0;
}

void rt_writer_free(struct rt_writer *writer)
{
    if (!writer)
        return;
    rt_dictionary_free(&writer->dictionary);
    rt_dictionary_free(&writer->previous_dictionary);
    rt_roster_free(&writer->roster);
    rt_stream_free(&writer->recording.stream);
    rt_rows_free(&writer->rows);
    rt_stream_scratch_free(&writer->scratch);
    rt_buffer_free(&writer->payload);
    rt_packer_free(&writer->packer);
    rt_free(writer);
}

static uint32_t checked_id(struct rt_writer *writer, uint32_t id, const char *doing)
{
    return check(writer, 0, doing) ? 0 : id;
}

uint32_t rt_writer_string(struct rt_writer *writer, struct rt_text text)
{
    return make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_string(&writer->dictionary, text), "store a string");
}

uint32_t rt_writer_method(struct rt_writer *writer, const struct rt_method *method)
{
    return make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_method(&writer->dictionary, method), "store a method");
}

uint32_t rt_writer_frame(struct rt_writer *writer, uint32_t method, int32_t line)
{
    return make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_frame(&writer->dictionary, method, line), "store a frame");
}

uint32_t rt_writer_stack(struct rt_writer *writer, uint32_t parent, uint32_t frame)
{
    return make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_stack(&writer->dictionary, parent, frame), "store a stack");
}

uint32_t rt_writer_carry_stack(struct rt_writer *writer, uint32_t stack)
{
    if (make_room(writer))
        return 0;
    stack = rt_dictionary_copy_stack(&writer->dictionary, &writer->previous_dictionary, stack);
    return checked_id(writer, stack, "carry a stack into the new epoch");
}

uint32_t rt_writer_process(struct rt_writer *writer, const struct rt_process *process)
{
    uint32_t key = 0;
    if (make_room(writer) ||
        check(writer, rt_roster_set_process(&writer->roster, &writer->dictionary, process, &key),
              "store a process"))
        return 0;
    writer->gathered_bytes += MEMBER_BYTES;
    return key;
}

uint32_t rt_writer_thread(struct rt_writer *writer, const struct rt_thread *thread)
{
    uint32_t key = 0;
    if (make_room(writer) ||
        check(writer, rt_roster_set_thread(&writer->roster, &writer->dictionary, thread, &key),
              "store a thread"))
        return 0;
    writer->gathered_bytes += MEMBER_BYTES;
    return key;
}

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

/* Adds an event other than a call or a return. */
static int add_event(struct rt_writer *writer, struct rt_member *thread, const struct rt_event *given)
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
    int result = add_event(writer, thread, event);
    return result ? result : follow(writer, thread, event);
}

int rt_writer_event(struct rt_writer *writer, const struct rt_event *event)
{
    return make_room(writer) ? writer->failure : check(writer, add_any(writer, event), "store an event");
}

/* Adds what it can of the calls that follow one which rt_writer_event has just taken. Returns how many. */
static size_t add_more_calls(struct rt_writer *writer, const struct rt_call *calls, size_t count)
{
    if (unwritten_bytes(writer) > OVERFULL_BYTES)
        return 0;
    size_t room = RT_MIN((OVERFULL_BYTES - unwritten_bytes(writer)) / CODE_BYTES, CALLS_AT_ONCE);
    struct rt_member *thread = writer->recent;
    struct rt_stream_lane *lane = &thread->stream.lanes[RT_LANE_CODE];
    uint32_t unit = writer->options.time_unit;
    size_t added = rt_stream_add_calls(lane, &thread->calls.current, calls, RT_MIN(count, room), unit,
                                       writer->dictionary.sizes[RT_TABLE_METHODS]);
    cover(writer, lane->last * unit, lane->last * unit);
    count_events(writer, added);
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
    if (event.call_stack.stack && !make_room(writer))
        check(writer, add_event(writer, thread, &event), "restate the open calls");
}

/* In the order in which they began, so that they nest as they did. */
static void restate_spans(struct rt_writer *writer, struct rt_member *thread)
{
    const char *doing = "restate the open spans";
    struct rt_event event = {.kind = RT_EVENT_SPAN_BEGIN, .span_begin.restated = 1};
    check(writer, rt_registry_sort(&thread->spans, sizeof(struct rt_open_span)), doing);
    for (size_t index = thread->spans.count; index-- && !make_room(writer);) {
        struct rt_open_span *span = rt_registry_at(&thread->spans, index, sizeof *span);
        span->name = rt_dictionary_copy_string(&writer->dictionary, &writer->previous_dictionary, span->name);
        event.time = stored_units(writer, &thread->stream.lanes[RT_LANE_POINTS], writer->epoch_start) *
                     writer->options.time_unit;
        event.span_begin.id = span->key.id;
        event.span_begin.earlier = event.time - span->begin;
        event.span_begin.name = span->name;
        check(writer, add_event(writer, thread, &event), doing);
    }
}

static void restate_thread(struct rt_writer *writer, struct rt_member *thread)
{
    struct rt_event event = {
        .kind = RT_EVENT_THREAD_STATE, .time = writer->epoch_start, .state = {thread->state, 1}};
    if (thread->has_state)
        add_event(writer, thread, &event);
    event = (struct rt_event){
        .kind = RT_EVENT_FIBER, .time = writer->epoch_start, .fiber = {thread->calls.current.key.id, 1}};
    if (event.fiber.id)
        add_event(writer, thread, &event);
    restate_fiber(writer, thread, &thread->calls.current);
    for (size_t index = 0; index < thread->calls.suspended.count; index++)
        restate_fiber(writer, thread, rt_open_calls_suspended(&thread->calls, index));
    restate_spans(writer, thread);
}

static bool epoch_is_due(const struct rt_writer *writer, uint64_t through)
{
    uint64_t entries = 0;
    for (enum rt_table table = 0; table < RT_TABLE_COUNT; table++)
        entries += writer->dictionary.sizes[table];
    return (through > writer->epoch_start &&
            through - writer->epoch_start >= writer->options.epoch_duration) ||
           writer->epoch_events >= writer->options.epoch_events || entries >= EPOCH_ENTRIES;
}

static int begin_epoch(struct rt_writer *writer, uint64_t time)
{
    writer->previous_dictionary = writer->dictionary;
    writer->dictionary = (struct rt_dictionary){0};
    writer->header.epoch++;
    writer->header.flags |= RT_CHUNK_STARTS_EPOCH;
    writer->epoch_start = time;
    rt_roster_carry(&writer->roster, &writer->dictionary, &writer->previous_dictionary);
    for (size_t index = 0; index < writer->roster.threads.count; index++)
        restate_thread(writer, writer->roster.threads.list[index]);
    writer->epoch_events = 0;
    return check(writer, 0, "start a new epoch");
}

bool rt_writer_is_full(const struct rt_writer *writer)
{
    return has_passed(writer, FULL_BYTES);
}

static int flush(struct rt_writer *writer, uint64_t through)
{
    if (make_room(writer) || check(writer, through > RT_MAX_TIME ? -EINVAL : 0, "write a chunk"))
        return writer->failure;
    rt_dictionary_free(&writer->previous_dictionary);
    writer->header.last_time = RT_MAX(writer->header.last_time, through);
    return write_chunk(writer);
}

int rt_writer_flush(struct rt_writer *writer, uint64_t through)
{
    if (flush(writer, through))
        return writer->failure;
    return epoch_is_due(writer, through) ? begin_epoch(writer, through) : 0;
}

int rt_writer_end_epoch(struct rt_writer *writer, uint64_t through)
{
    return flush(writer, through) ? writer->failure : begin_epoch(writer, through);
}

int rt_writer_finish(struct rt_writer *writer, uint64_t time, const char *reason)
{
    struct rt_event end = {.kind = RT_EVENT_END, .time = RT_MAX(time, writer->header.last_time)};
    end.end.reason = rt_writer_string(writer, rt_text_of(reason));
    if (writer->failure || check(writer, add_event(writer, &writer->recording, &end), "store the end record"))
        return writer->failure;
    writer->header.last_time = end.time;
    writer->header.flags |= RT_CHUNK_ENDS_PIECE;
    writer->is_finished = true;
    return write_chunk(writer);
}

int rt_writer_next_piece(struct rt_writer *writer)
{
    if (check(writer, writer->is_finished ? 0 : -EINVAL, "start a piece before the last one is finished"))
        return writer->failure;
    writer->is_finished = false;
    rt_dictionary_free(&writer->previous_dictionary);
    rt_roster_start_piece(&writer->roster, writer->header.last_time);
    writer->header.flags = RT_CHUNK_STARTS_PIECE;
    return begin_epoch(writer, writer->header.last_time);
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

uint32_t rt_writer_epoch(const struct rt_writer *writer)
{
    return writer->header.epoch;
}

uint64_t rt_writer_bytes_written(const struct rt_writer *writer)
{
    return writer->bytes_written;
}

int rt_writer_error(const struct rt_writer *writer, struct rt_error *error)
{
    if (writer->failure && error)
        *error = writer->error;
    return writer->failure;
}
