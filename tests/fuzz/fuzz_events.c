/* Every command and converter, on sound captures that no recorder would write. The input is a list of orders
 * for the writer, so a mutation adds, drops or moves whole events, which one of a capture's columns can't. */
#include "budget.h"
#include "events.h"
#include "tools.h"

#include <rtrace/writer.h>

#define THREADS 4
#define STACKS 16

struct script {
    const uint8_t *at;
    const uint8_t *end;
    struct rt_writer *writer;
    uint64_t time;
    uint32_t processes[2];
    uint32_t threads[THREADS]; /* 0 before its first event and after its exit */
    uint32_t stacks[STACKS];
};

static const char *const words[] = {"",
                                    "main",
                                    "Cart#total",
                                    "block in Cart#total",
                                    "[lost]",
                                    "[truncated]",
                                    "[gc]",
                                    "ENOENT",
                                    "a;b\n\"<&\\",
                                    "caf\xE9",
                                    "caf\xC3\xA9",
                                    "/home/me/app.rb",
                                    "missing_chunks",
                                    "_Z1fv",
                                    "read",
                                    "String"};

static uint8_t next_byte(struct script *script)
{
    return script->at < script->end ? *script->at++ : 0;
}

/* Small numbers are as likely as all the rest. */
static uint64_t next_number(struct script *script)
{
    uint8_t byte = next_byte(script);
    return byte < 128   ? byte % 8
           : byte < 224 ? (uint64_t)(byte % 8 + 1) << (byte - 128) / 4
                        : UINT64_MAX >> (byte - 224);
}

static struct rt_text next_text(struct script *script)
{
    return rt_text_of(words[next_byte(script) % RT_COUNT(words)]);
}

static uint32_t next_method(struct script *script)
{
    uint8_t byte = next_byte(script);
    struct rt_method method = {rt_text_of(words[byte % (RT_COUNT(words) - 1) + 1]),
                               .kind = (enum rt_method_kind)(byte / 32 % (RT_METHOD_OTHER + 1))};
    if (method.kind != RT_METHOD_C)
        method.file = rt_text_of(byte & 16 ? "/app/lib/cart.rb" : "app.rb");
    if (method.kind == RT_METHOD_NATIVE)
        method.module = method.file;
    return rt_writer_method(script->writer, &method);
}

static uint32_t next_thread(struct script *script)
{
    uint32_t index = next_byte(script) % THREADS;
    if (!script->threads[index])
        script->threads[index] =
            rt_writer_thread(script->writer, &(struct rt_thread){.process = script->processes[index / 3],
                                                                 .tid = 100 + index,
                                                                 .name = rt_text_of(words[index])});
    return script->threads[index];
}

static void push_frame(struct script *script)
{
    uint8_t byte = next_byte(script);
    uint32_t frame = rt_writer_frame(script->writer, next_method(script), byte % 3);
    script->stacks[byte % STACKS] = rt_writer_stack(script->writer, script->stacks[byte / STACKS], frame);
}

static void fill_fields(struct script *script, struct rt_event *event)
{
    for (const struct rt_field *field = rt_kinds[event->kind].fields; field->type; field++) {
        uint64_t value = field->type == RT_FIELD_STRING  ? rt_writer_string(script->writer, next_text(script))
                         : field->type == RT_FIELD_STACK ? script->stacks[next_byte(script) % STACKS]
                                                         : next_number(script);
        if (field->type != RT_FIELD_STRING && field->type != RT_FIELD_STACK)
            value = RT_MIN(value, rt_field_limit(*field, NULL));
        rt_field_set(event, *field, value);
    }
    if (event->kind == RT_EVENT_SAMPLE)
        event->sample.begin = event->time - RT_MIN(event->time, event->sample.weight);
}

static void write_event(struct script *script, enum rt_event_kind kind)
{
    struct rt_event event = {kind, .time = script->time};
    if (kind == RT_EVENT_CALL || rt_kinds[kind].owner != RT_OWNER_RECORDING)
        event.thread = next_thread(script);
    if (kind == RT_EVENT_CALL)
        event.call.method = next_method(script);
    else
        fill_fields(script, &event);
    uint64_t first;
    uint64_t last;
    if (kind == RT_EVENT_END || !rt_event_extent(&event, &first, &last))
        return;
    rt_writer_event(script->writer, &event);
    for (size_t index = 0; kind == RT_EVENT_THREAD_EXIT && index < THREADS; index++)
        if (script->threads[index] == event.thread)
            script->threads[index] = 0;
}

static void end_chunk(struct script *script)
{
    uint32_t epoch = rt_writer_epoch(script->writer);
    uint8_t manner = next_byte(script) % 4;
    if (manner < 2)
        rt_writer_flush(script->writer, script->time);
    else if (manner == 2)
        rt_writer_end_epoch(script->writer, script->time);
    else if (!rt_writer_finish(script->writer, script->time, "rotated"))
        rt_writer_next_piece(script->writer);
    for (size_t index = 0; epoch != rt_writer_epoch(script->writer) && index < STACKS; index++)
        script->stacks[index] = rt_writer_carry_stack(script->writer, script->stacks[index]);
}

static void obey(struct script *script)
{
    uint8_t order = next_byte(script) % 64;
    if (order < RT_KIND_COUNT) {
        write_event(script, (enum rt_event_kind)order);
    } else if (order < 40) {
        write_event(script, order < 36 ? RT_EVENT_CALL : RT_EVENT_RETURN);
    } else if (order < 50) {
        push_frame(script);
    } else if (order < 62) {
        uint64_t step = next_number(script);
        script->time += order < 56 ? step % 64 * 1000000 : step % (RT_MAX_TIME / 4);
    } else {
        end_chunk(script);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= CHOICE_SIZE)
        return 0;
    struct script script = {data + CHOICE_SIZE, data + size};
    struct rt_writer_options options = {sizeof options, scratch_fill(SCRATCH_CAPTURE, "", 0), .id = {1},
                                        .time_unit = 1, .level = 1};
    struct rt_error error;
    if (rt_writer_new(&options, &(struct rt_run){.sample_period = 10000000}, &script.writer, &error))
        fuzz_fail("%s", error.message);
    for (uint32_t index = 0; index < RT_COUNT(script.processes); index++)
        script.processes[index] =
            rt_writer_process(script.writer, &(struct rt_process){.pid = 100 + 3 * index,
                                                                  .command = rt_text_of("ruby app.rb")});
    while (script.at < script.end && !rt_writer_error(script.writer, &error))
        obey(&script);
    bool is_whole = !rt_writer_finish(script.writer, script.time, "exit");
    bool has_chunk = rt_writer_bytes_written(script.writer);
    rt_writer_free(script.writer);
    if (has_chunk) {
        expect_sound_capture(SCRATCH_CAPTURE, !is_whole);
        run_chosen_tool(data);
    }
    return 0;
}
