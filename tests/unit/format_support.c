#include "format_support.h"

#include "events.h"
#include "io.h"
#include "packer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 24) % bound;
}

int append_to_buffer(void *buffer, const void *bytes, size_t size)
{
    rt_buffer_put(buffer, bytes, size);
    return ((struct rt_buffer *)buffer)->failed ? -ENOMEM : 0;
}

struct rt_writer *start_capture(struct rt_buffer *file)
{
    struct rt_writer_options options = {.size = sizeof options,
                                        .write = append_to_buffer,
                                        .context = file,
                                        .time_unit = 1,
                                        .epoch_duration = 1000};
    struct rt_writer *writer;
    assert_int_equal(rt_writer_new(&options, &(struct rt_run){0}, &writer, NULL), 0);
    assert_int_equal(rt_writer_process(writer, &(struct rt_process){.pid = 7}), 1);
    assert_int_equal(rt_writer_thread(writer, &(struct rt_thread){.process = 1}), 1);
    return writer;
}

uint32_t named_method(struct rt_writer *writer, const char *name)
{
    return rt_writer_method(writer, &(struct rt_method){.name = rt_text_of(name)});
}

uint32_t push_frame(struct rt_writer *writer, uint32_t parent, const char *name, int32_t line)
{
    return rt_writer_stack(writer, parent, rt_writer_frame(writer, named_method(writer, name), line));
}

void append_chunk(struct rt_buffer *file, struct rt_header header, const struct rt_buffer *payload)
{
    struct rt_packer packer = {0};
    header.major = RT_FORMAT_MAJOR;
    assert_int_equal(rt_packer_pack(&packer, &header, payload, 1), 0);
    rt_buffer_put(file, packer.chunk.bytes, packer.chunk.size);
    rt_packer_free(&packer);
}

struct fact fact_of(const struct rt_event *event)
{
    struct fact fact = {event->kind, event->thread, event->time};
    if ((unsigned)event->kind >= RT_KIND_COUNT)
        return fact;
    const struct rt_field *fields = rt_kinds[event->kind].fields;
    for (size_t index = 0; fields[index].type; index++)
        if (fields[index].type != RT_FIELD_STRING && fields[index].type != RT_FIELD_STACK)
            fact.values[index] = rt_field_get(event, fields[index]);
    return fact;
}

static void check_text(struct rt_text text)
{
    assert_true(text.size <= RT_MAX_STRING && !text.bytes[text.size]);
    assert_true(!text.encoding || strlen(text.encoding) <= RT_MAX_STRING);
}

static void add_name(struct fact *fact, struct rt_text name, int32_t line)
{
    check_text(name);
    size_t used = strlen(fact->names);
    snprintf(fact->names + used, sizeof fact->names - used, line ? "%.20s:%d;" : "%.20s;", name.bytes, line);
}

static void add_method(struct fact *fact, const struct rt_reader *reader, uint32_t id, int32_t line)
{
    struct rt_method method = rt_reader_method(reader, id);
    assert_true(method.name.size && method.kind <= RT_METHOD_OTHER);
    check_text(method.file);
    add_name(fact, method.name, line);
}

static void add_stack(struct fact *fact, const struct rt_reader *reader, uint32_t id)
{
    while (id) {
        struct rt_stack stack = rt_reader_stack(reader, id);
        struct rt_frame frame = rt_reader_frame(reader, stack.frame);
        assert_true(stack.parent < id && stack.depth <= RT_MAX_DEPTH);
        assert_int_equal(stack.depth, rt_reader_stack(reader, stack.parent).depth + 1);
        add_method(fact, reader, frame.method, frame.line);
        id = stack.parent;
    }
}

static struct fact resolve(const struct rt_reader *reader, const struct rt_event *event)
{
    struct fact fact = fact_of(event);
    if (event->kind == RT_EVENT_CALL)
        add_method(&fact, reader, event->call.method, 0);
    if ((unsigned)event->kind >= RT_KIND_COUNT)
        return fact;
    for (const struct rt_field *field = rt_kinds[event->kind].fields; field->type; field++) {
        uint32_t value = (uint32_t)rt_field_get(event, *field);
        if (field->type == RT_FIELD_STRING)
            add_name(&fact, rt_reader_string(reader, value), 0);
        else if (field->type == RT_FIELD_STACK)
            add_stack(&fact, reader, value);
        else if (field->type == RT_FIELD_STATE)
            assert_true(value < RT_STATE_COUNT);
    }
    return fact;
}

static void add_fact(struct reading *reading, const struct rt_reader *reader, const struct rt_event *event,
                     const struct rt_chunk *chunk)
{
    assert_in_range(event->time, chunk->first_time, chunk->last_time);
    if (event->kind == RT_EVENT_SAMPLE)
        assert_true(event->sample.begin >= chunk->first_time &&
                    event->sample.begin + event->sample.weight <= chunk->last_time);
    /* The array doubles at each power of two. */
    if (!(reading->count & (reading->count - 1))) {
        struct fact *facts = realloc(reading->facts, (2 * reading->count + 1) * sizeof *facts);
        if (!facts)
            abort();
        reading->facts = facts;
    }
    reading->facts[reading->count] = resolve(reader, event);
    reading->facts[reading->count++].chunk = chunk->sequence;
}

static void take(struct reading *reading, const struct rt_reader *reader, const struct rt_event *event,
                 struct rt_chunk *chunk)
{
    switch (event->kind) {
    case RT_EVENT_CHUNK:
        *chunk = *event->chunk;
        reading->chunks++;
        break;
    case RT_EVENT_RUN:
        for (size_t index = 0; index < event->run->meta_count; index++) {
            check_text(event->run->meta[index].key);
            check_text(event->run->meta[index].value);
        }
        break;
    case RT_EVENT_PROCESS:
        check_text(event->process->command);
        reading->processes++;
        break;
    case RT_EVENT_THREAD:
        check_text(event->thread_info->name);
        reading->threads++;
        break;
    case RT_EVENT_DAMAGE:
        assert_true(event->damage->description[0]);
        reading->damages[event->damage->kind]++;
        reading->damage_count++;
        break;
    default:
        add_fact(reading, reader, event, chunk);
    }
}

/* Takes the calls that follow in bulk, and returns whether there are surely no more. */
static bool take_calls(struct reading *reading, struct rt_reader *reader, uint32_t thread, size_t most,
                       const struct rt_chunk *chunk)
{
    struct rt_call *calls = malloc(most * sizeof *calls);
    if (!calls)
        abort();
    size_t count = rt_reader_calls(reader, calls, most);
    assert_true(count <= most);
    for (const struct rt_call *call = calls; call < calls + count; call++)
        add_fact(reading, reader,
                 call->method ? EVENT(thread, call->time, CALL, .call = {call->method})
                              : EVENT(thread, call->time, RETURN),
                 chunk);
    free(calls);
    return count < most;
}

/* With `bulk` other than 0, calls and returns are asked for that many at a time. */
static struct reading read_all(int fd, size_t bulk)
{
    size_t used = rt_budget_used();
    struct reading reading = {0};
    struct rt_reader *reader;
    reading.result = rt_reader_new(fd, &reader, &reading.error);
    if (reading.result)
        return reading;
    struct rt_event event;
    struct rt_chunk chunk = {0};
    uint32_t drained = 0; /* the thread whose calls the last bulk read used up */
    while ((reading.result = rt_reader_next(reader, &event, &reading.error)) > 0) {
        take(&reading, reader, &event, &chunk);
        bool is_call = event.kind == RT_EVENT_CALL || event.kind == RT_EVENT_RETURN;
        reading.missed_calls += is_call && event.thread == drained;
        drained =
            bulk && is_call && take_calls(&reading, reader, event.thread, bulk, &chunk) ? event.thread : 0;
    }
    assert_int_equal(rt_reader_next(reader, &event, NULL), reading.result);
    assert_true(!reading.result || reading.error.message[0]);
    rt_reader_free(reader);
    assert_int_equal(rt_budget_used(), used);
    return reading;
}

struct reading read_descriptor(int fd)
{
    return read_all(fd, 0);
}

struct reading read_in_bulk(const void *bytes, size_t size, size_t bulk)
{
    int fd = memfd_create("capture", 0);
    assert_int_equal(rt_write_all(fd, bytes, size), 0);
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    struct reading reading = read_all(fd, bulk);
    close(fd);
    return reading;
}

struct reading read_bytes(const void *bytes, size_t size)
{
    return read_in_bulk(bytes, size, 0);
}

struct rt_header unpack_chunk(const void *chunk, struct rt_buffer *payload)
{
    const uint8_t *bytes = chunk;
    struct rt_header header;
    assert_true(rt_header_decode(bytes, RT_HEADER_SIZE, &header));
    rt_buffer_clear(payload);
    assert_true(rt_buffer_reserve(payload, header.payload_size));
    payload->size =
        ZSTD_decompress(payload->bytes, header.payload_size, bytes + RT_HEADER_SIZE, header.packed_size);
    assert_int_equal(payload->size, header.payload_size);
    return header;
}

void mutate_payload(uint64_t *seed, struct rt_buffer *payload)
{
    size_t at = random_below(seed, payload->size);
    size_t rest = payload->size - at;
    switch (random_below(seed, 8)) {
    case 0:
        payload->size = at + 1;
        break;
    case 1:
        memset(payload->bytes + at, 0xff, 1 + random_below(seed, RT_MIN(rest, 10)));
        break;
    case 2:
        memmove(payload->bytes + at, payload->bytes, random_below(seed, rest));
        break;
    case 3:
        payload->bytes[at] = (char)random_below(seed, 256);
        break;
    default:
        payload->bytes[at] += (char)(random_below(seed, 7) - 3);
    }
}

void reading_free(struct reading *reading)
{
    free(reading->facts);
}

struct reading finish_and_read(struct rt_writer *writer, struct rt_buffer *file)
{
    assert_int_equal(rt_writer_finish(writer, 0, "done"), 0);
    assert_int_equal(rt_writer_bytes_written(writer), file->size);
    rt_writer_free(writer);
    struct reading reading = read_bytes(file->bytes, file->size);
    rt_buffer_free(file);
    assert_int_equal(reading.result, 0);
    assert_int_equal(reading.damage_count, 0);
    return reading;
}
