/* The writer's tables, and its chunks, epochs and pieces. */
#include "writing.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "units.h"

#include <fcntl.h>

enum {
    FULL_BYTES = 4 << 20,    /* worth a chunk of its own */
    SPARE_BYTES = 64 << 10,  /* not worth giving back */
    GROUP_BYTES = 8 << 20,   /* how far past full or overfull a kernel stack may go, to stay with its parts */
    EPOCH_ENTRIES = 1 << 19, /* tables this large end the epoch, which bounds the writer's memory */
    MEMBER_BYTES = 256,      /* the most that a thread's row and block headers take */
    BUSY_EVENTS = 1 << 16,   /* in one chunk, samples apart: they make it part of a trace */
    SYNOPSIS_FROM = 4 << 20, /* a smaller piece is read in about a tenth of a second */
};

int rt_writing_check(struct rt_writer *writer, int code, const char *doing)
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

static void put_synopsis(struct rt_writer *writer)
{
    struct rt_synopsis_builder *synopsis = &writer->synopsis;
    rt_synopsis_end_epoch(synopsis, writer->header.last_time, writer->options.time_unit);
    if (synopsis->bytes >= writer->options.synopsis_from &&
        rt_synopsis_put(synopsis, &writer->dictionary, &writer->roster, &writer->payload))
        writer->header.flags |= RT_CHUNK_HAS_SYNOPSIS;
}

/* Writes the chunk that is being packed, if there is one. */
static int deliver(struct rt_writer *writer)
{
    if (!writer->packing.is_pending ||
        rt_writing_check(writer, rt_packing_finish(&writer->packing), "compress a chunk"))
        return writer->failure;
    const struct rt_buffer *chunk = &writer->packing.packer.chunk;
    int result = writer->options.write
                     ? writer->options.write(writer->options.context, chunk->bytes, chunk->size)
                     : rt_write_all(writer->options.fd, chunk->bytes, chunk->size);
    if (result)
        return writer->failure =
                   rt_fail(&writer->error, result, "can't write the capture: %s", strerror(-result));
    writer->bytes_written += chunk->size;
    rt_synopsis_note_size(&writer->synopsis, chunk->size);
    return 0;
}

static int write_chunk(struct rt_writer *writer)
{
    struct rt_buffer *payload = &writer->payload;
    uint32_t unit = writer->options.time_unit;
    rt_buffer_clear(payload);
    rt_synopsis_note_chunk(&writer->synopsis, &writer->header, &writer->dictionary, &writer->roster);
    rt_dictionary_put(&writer->dictionary, &writer->rows, payload);
    rt_roster_put(&writer->roster, &writer->rows, payload);
    for (size_t index = 0; index < writer->roster.threads.count; index++) {
        struct rt_member *thread = writer->roster.threads.list[index];
        rt_stream_put(&thread->stream, thread->row[0], unit, &writer->scratch, payload);
    }
    rt_stream_put(&writer->recording.stream, 0, unit, &writer->scratch, payload);
    if (deliver(writer))
        return writer->failure;
    if (writer->is_finished)
        put_synopsis(writer);
    rt_roster_prune(&writer->roster);
    bool may_wait = writer->options.jobs > 1 && !writer->is_finished;
    rt_packing_start(&writer->packing, &writer->header, payload, choose_level(writer), may_wait);
    if (!may_wait && deliver(writer))
        return writer->failure;
    writer->gathered_bytes = writer->gathered_events = writer->gathered_samples = 0;
    writer->parts_due = 0;
    writer->header.sequence++;
    writer->header.flags = 0;
    writer->header.first_time = writer->header.last_time;
    return 0;
}

static bool has_passed(const struct rt_writer *writer, size_t bytes)
{
    return rt_writing_unwritten(writer) > bytes + (writer->parts_due ? GROUP_BYTES : 0);
}

int rt_writing_make_room(struct rt_writer *writer)
{
    if (!writer->failure && writer->is_finished)
        writer->failure = rt_fail(&writer->error, -EINVAL, "the capture is already finished");
    if (!writer->failure && has_passed(writer, RT_OVERFULL_BYTES))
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
    for (size_t at = sizeof *options; at < options->size; at++)
        if (((const char *)options)[at])
            return rt_fail(error, -ENOTSUP, "the writer's options need a newer librtrace");
    struct rt_writer *writer = rt_allocate(1, sizeof *writer);
    if (!writer)
        return rt_fail_memory(error);
    struct rt_writer_options *own = &writer->options;
    memcpy(own, options, RT_MIN(options->size, sizeof *own));
    own->time_unit = own->time_unit ? RT_MIN(own->time_unit, RT_MAX_TIME_UNIT) : 16;
    own->epoch_duration = own->epoch_duration ? own->epoch_duration : 30 * RT_SECOND;
    own->epoch_events = own->epoch_events ? own->epoch_events : 4000000;
    own->synopsis_from = own->synopsis_from ? own->synopsis_from : SYNOPSIS_FROM;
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
    int code = rt_writing_check(writer, rt_roster_set_run(&writer->roster, &writer->dictionary, run),
                                "store the metadata");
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
    rt_synopsis_builder_free(&writer->synopsis);
    rt_stream_free(&writer->recording.stream);
    rt_rows_free(&writer->rows);
    rt_stream_scratch_free(&writer->scratch);
    rt_buffer_free(&writer->payload);
    rt_packing_free(&writer->packing);
    rt_free(writer);
}

static uint32_t checked_id(struct rt_writer *writer, uint32_t id, const char *doing)
{
    return rt_writing_check(writer, 0, doing) ? 0 : id;
}

uint32_t rt_writer_string(struct rt_writer *writer, struct rt_text text)
{
    return rt_writing_make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_string(&writer->dictionary, text), "store a string");
}

uint32_t rt_writer_method(struct rt_writer *writer, const struct rt_method *method)
{
    return rt_writing_make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_method(&writer->dictionary, method), "store a method");
}

uint32_t rt_writer_frame(struct rt_writer *writer, uint32_t method, int32_t line)
{
    return rt_writing_make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_frame(&writer->dictionary, method, line), "store a frame");
}

uint32_t rt_writer_stack(struct rt_writer *writer, uint32_t parent, uint32_t frame)
{
    return rt_writing_make_room(writer)
               ? 0
               : checked_id(writer, rt_dictionary_stack(&writer->dictionary, parent, frame), "store a stack");
}

uint32_t rt_writer_carry_stack(struct rt_writer *writer, uint32_t stack)
{
    if (rt_writing_make_room(writer))
        return 0;
    stack = rt_dictionary_copy_stack(&writer->dictionary, &writer->previous_dictionary, stack);
    return checked_id(writer, stack, "carry a stack into the new epoch");
}

uint32_t rt_writer_process(struct rt_writer *writer, const struct rt_process *process)
{
    uint32_t key = 0;
    if (rt_writing_make_room(writer) ||
        rt_writing_check(writer, rt_roster_set_process(&writer->roster, &writer->dictionary, process, &key),
                         "store a process"))
        return 0;
    writer->gathered_bytes += MEMBER_BYTES;
    return key;
}

uint32_t rt_writer_thread(struct rt_writer *writer, const struct rt_thread *thread)
{
    uint32_t key = 0;
    if (rt_writing_make_room(writer) ||
        rt_writing_check(writer, rt_roster_set_thread(&writer->roster, &writer->dictionary, thread, &key),
                         "store a thread"))
        return 0;
    writer->gathered_bytes += MEMBER_BYTES;
    return key;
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

/* One large chunk, as after a stall, must not cost its room for the rest of a long recording. */
static void drop_spare_room(struct rt_writer *writer)
{
    if (writer->payload.capacity < SPARE_BYTES + 2 * writer->payload.size)
        return;
    rt_rows_free(&writer->rows);
    rt_stream_scratch_free(&writer->scratch);
    rt_buffer_free(&writer->payload);
    rt_packing_free(&writer->packing);
    writer->packing = (struct rt_packing){0};
}

static int begin_epoch(struct rt_writer *writer, uint64_t time)
{
    /* The synopsis needs the size of the epoch that ends. */
    if (deliver(writer))
        return writer->failure;
    drop_spare_room(writer);
    if (writer->header.flags & RT_CHUNK_STARTS_PIECE)
        rt_synopsis_builder_free(&writer->synopsis);
    else
        rt_synopsis_end_epoch(&writer->synopsis, writer->header.last_time, writer->options.time_unit);
    writer->previous_dictionary = writer->dictionary;
    writer->dictionary = (struct rt_dictionary){0};
    writer->header.epoch++;
    writer->header.flags |= RT_CHUNK_STARTS_EPOCH;
    writer->epoch_start = time;
    rt_roster_carry(&writer->roster, &writer->dictionary, &writer->previous_dictionary);
    for (size_t index = 0; index < writer->roster.threads.count; index++)
        rt_writing_restate_thread(writer, writer->roster.threads.list[index]);
    writer->epoch_events = 0;
    return rt_writing_check(writer, 0, "start a new epoch");
}

bool rt_writer_is_full(const struct rt_writer *writer)
{
    return has_passed(writer, FULL_BYTES);
}

static int flush(struct rt_writer *writer, uint64_t through)
{
    if (rt_writing_make_room(writer) ||
        rt_writing_check(writer, through > RT_MAX_TIME ? -EINVAL : 0, "write a chunk"))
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
    if (writer->failure || rt_writing_check(writer, rt_writing_add_event(writer, &writer->recording, &end),
                                            "store the end record"))
        return writer->failure;
    writer->header.last_time = end.time;
    writer->header.flags |= RT_CHUNK_ENDS_PIECE;
    writer->is_finished = true;
    return write_chunk(writer);
}

int rt_writer_next_piece(struct rt_writer *writer)
{
    if (rt_writing_check(writer, writer->is_finished ? 0 : -EINVAL,
                         "start a piece before the last one is finished"))
        return writer->failure;
    writer->is_finished = false;
    rt_dictionary_free(&writer->previous_dictionary);
    rt_roster_start_piece(&writer->roster, writer->header.last_time);
    writer->header.flags = RT_CHUNK_STARTS_PIECE;
    return begin_epoch(writer, writer->header.last_time);
}

uint32_t rt_writer_epoch(const struct rt_writer *writer)
{
    return writer->header.epoch;
}

uint64_t rt_writer_bytes_written(const struct rt_writer *writer)
{
    return writer->bytes_written;
}

size_t rt_writer_synopsis_size(const struct rt_writer *writer)
{
    /* Early, because the piece may be large enough by the time that it is finished. */
    return writer->synopsis.bytes >= writer->options.synopsis_from / 2 ? rt_synopsis_size(&writer->synopsis)
                                                                       : 0;
}

int rt_writer_error(const struct rt_writer *writer, struct rt_error *error)
{
    if (writer->failure && error)
        *error = writer->error;
    return writer->failure;
}
