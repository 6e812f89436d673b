/* Joins the scanner to the decoder, and works out from the order of chunks what is missing. */
#include <rtrace/reader.h>

#include "budget.h"
#include "decoder.h"
#include "fail.h"
#include "scanner.h"
#include "seeking.h"

#include <inttypes.h>
#include <stdio.h>

/* What is reported about each scanned item, in this order. */
enum step {
    STEP_SCAN,
    STEP_UNFINISHED,
    STEP_MISSING,
    STEP_CONTENT,
    STEP_DONE
};

struct rt_reader {
    struct rt_scanner scanner;
    struct rt_decoder decoder;
    int failure;
    struct rt_error error;

    enum step step;
    struct rt_scanned scanned;
    uint64_t stop; /* 0 for the end of the file */
    bool at_end;
    bool has_previous;
    struct rt_header previous; /* the last valid header, even if its payload was not */
    bool piece_is_open;        /* a chunk of it was seen, and its end record was not */

    bool has_chunk;
    struct rt_chunk chunk;
    bool run_pending; /* these three wait for the next whole chunk */
    bool epoch_pending;
    bool gap_pending;
    struct rt_damage damage;
    uint64_t first_packed; /* of the first chunk after a seek */

    bool unpacks_ahead;
    struct rt_unpacking unpacking; /* it reads the scanner's window */
    bool is_unpacked;              /* there: the scanned chunk */
};

int rt_reader_new(int fd, struct rt_reader **reader, struct rt_error *error)
{
    *reader = rt_allocate(1, sizeof **reader);
    if (!*reader)
        return rt_fail_memory(error);
    (*reader)->scanner.fd = fd;
    return 0;
}

void rt_reader_free(struct rt_reader *reader)
{
    if (!reader)
        return;
    rt_unpacking_free(&reader->unpacking);
    rt_scanner_free(&reader->scanner);
    rt_decoder_free(&reader->decoder);
    rt_free(reader);
}

void rt_reader_read_from(struct rt_reader *reader, rt_byte_source *source, void *context)
{
    reader->scanner.source = source;
    reader->scanner.context = context;
}

void rt_reader_stop_at(struct rt_reader *reader, uint64_t offset)
{
    reader->stop = offset;
}

void rt_reader_unpack_ahead(struct rt_reader *reader)
{
    reader->unpacks_ahead = true;
}

void rt_reader_seek(struct rt_reader *reader, uint64_t offset, const struct rt_header *previous)
{
    rt_unpacking_finish(&reader->unpacking);
    rt_scanner_seek(&reader->scanner, offset);
    rt_decoder_drop_chunk(&reader->decoder);
    if (!previous)
        return;
    reader->previous = *previous;
    reader->has_previous = reader->has_chunk = true;
    reader->piece_is_open = !(previous->flags & RT_CHUNK_ENDS_PIECE);
}

void rt_reader_seek_epoch(struct rt_reader *reader, uint64_t offset, const struct rt_header *header)
{
    struct rt_header previous = *header;
    previous.sequence--;
    previous.flags = header->flags & RT_CHUNK_STARTS_PIECE ? RT_CHUNK_ENDS_PIECE : 0;
    rt_reader_seek(reader, offset, &previous);
    reader->first_packed = header->packed_size;
}

bool rt_reader_inherit(struct rt_reader *later, const struct rt_reader *earlier)
{
    /* One more failed payload can't take this much past the scanner's limit. */
    if (earlier->scanner.wasted > RT_MAX_PAYLOAD)
        return false;
    later->scanner.wasted += earlier->scanner.wasted;
    /* Both have opened that chunk, and the next. */
    later->decoder.bytes_read +=
        earlier->decoder.bytes_read - later->first_packed - earlier->decoder.header.packed_size;
    later->decoder.lost_entries += earlier->decoder.lost_entries;
    later->chunk.run += earlier->chunk.run;
    return true;
}

struct rt_decoder *rt_reader_decoder(struct rt_reader *reader)
{
    return &reader->decoder;
}

const char *rt_damage_name(enum rt_damage_kind kind)
{
    static const char *const names[] = {
        [RT_DAMAGE_JUNK] = "junk",
        [RT_DAMAGE_CHECKSUM] = "checksum",
        [RT_DAMAGE_CUT] = "cut",
        [RT_DAMAGE_MISSING] = "missing",
        [RT_DAMAGE_MALFORMED] = "malformed",
        [RT_DAMAGE_UNFINISHED] = "unfinished",
    };
    return (unsigned)kind < RT_COUNT(names) ? names[kind] : NULL;
}

static double seconds(uint64_t time)
{
    return (double)time / 1e9;
}

__attribute__((format(printf, 5, 6))) static int report(struct rt_reader *reader, struct rt_event *event,
                                                        enum rt_damage_kind kind, uint64_t size,
                                                        const char *format, ...)
{
    reader->damage = (struct rt_damage){.kind = kind, .offset = reader->scanned.offset, .size = size};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->damage.description, sizeof reader->damage.description, format, arguments);
    va_end(arguments);
    *event = (struct rt_event){.kind = RT_EVENT_DAMAGE, .damage = &reader->damage};
    return 1;
}

static bool starts_run(const struct rt_reader *reader)
{
    const struct rt_header *header = &reader->scanned.header;
    return !reader->has_previous || memcmp(header->id, reader->previous.id, sizeof header->id) != 0 ||
           header->sequence <= reader->previous.sequence;
}

static int report_unfinished(struct rt_reader *reader, struct rt_event *event)
{
    bool piece_is_over =
        reader->at_end || (reader->scanned.has_header &&
                           (starts_run(reader) || (reader->scanned.header.flags & RT_CHUNK_STARTS_PIECE)));
    if (!reader->piece_is_open || !piece_is_over)
        return 0;
    reader->piece_is_open = false;
    return report(reader, event, RT_DAMAGE_UNFINISHED, 0,
                  "there is no end record, so whatever came after %.3f s is missing: the recorder is still "
                  "running or was killed, or the file was cut",
                  seconds(reader->previous.last_time));
}

static int report_missing(struct rt_reader *reader, struct rt_event *event)
{
    const struct rt_header *header = &reader->scanned.header;
    if (!reader->scanned.has_header || (header->flags & RT_CHUNK_STARTS_PIECE))
        return 0;
    uint32_t missing = header->sequence - reader->previous.sequence - 1;
    if (!starts_run(reader) && !missing)
        return 0;
    reader->gap_pending = true;
    if (starts_run(reader))
        return report(reader, event, RT_DAMAGE_MISSING, 0,
                      "the start of the recording is missing, up to %.3f s", seconds(header->first_time));
    return report(reader, event, RT_DAMAGE_MISSING, 0, "%" PRIu32 " chunk%s missing, from %.3f s to %.3f s",
                  missing, missing == 1 ? " is" : "s are",
                  seconds(RT_MIN(reader->previous.last_time, header->first_time)),
                  seconds(header->first_time));
}

static int report_bad_chunk(struct rt_reader *reader, struct rt_event *event, enum rt_damage_kind kind,
                            const char *detail)
{
    const struct rt_scanned *scanned = &reader->scanned;
    if (!scanned->has_header) {
        if (kind == RT_DAMAGE_CUT)
            return report(reader, event, kind, scanned->size,
                          "the file ends inside the header of a chunk, at byte %" PRIu64, scanned->offset);
        return report(reader, event, kind, scanned->size,
                      "the %" PRIu64 " bytes at byte %" PRIu64 " are damaged, or no part of a capture",
                      scanned->size, scanned->offset);
    }
    reader->gap_pending = true;
    const char *fault = kind == RT_DAMAGE_CUT        ? "is cut short"
                        : kind == RT_DAMAGE_CHECKSUM ? "fails its checksum"
                                                     : "is malformed";
    return report(reader, event, kind, scanned->size,
                  "the chunk at byte %" PRIu64 " %s%s, so %s from %.3f s to %.3f s are missing",
                  scanned->offset, fault, detail, kind == RT_DAMAGE_MALFORMED ? "some events" : "the events",
                  seconds(scanned->header.first_time), seconds(scanned->header.last_time));
}

/* A failure of the decoder is damage if the chunk is to blame, and the end of reading otherwise. */
static int decoder_failed(struct rt_reader *reader, struct rt_event *event, int code)
{
    if (code == -EBADMSG || code == -ELOOP)
        return report_bad_chunk(reader, event, RT_DAMAGE_MALFORMED,
                                code == -ELOOP ? " (a stack is its own caller)" : "");
    if (code == -E2BIG)
        return rt_fail(
            &reader->error, code,
            "the chunk at byte %" PRIu64
            " is past the format's limits on the size of a string or table, or the depth of a stack",
            reader->scanned.offset);
    return rt_fail_memory(&reader->error);
}

static bool is_stopped(const struct rt_reader *reader)
{
    return reader->stop && reader->scanner.offset >= reader->stop;
}

static int open_payload(struct rt_reader *reader, const struct rt_chunk *chunk)
{
    struct rt_decoder *decoder = &reader->decoder;
    if (reader->is_unpacked) {
        struct rt_unpacker spare = decoder->unpacker;
        decoder->unpacker = reader->unpacking.unpacker;
        reader->unpacking.unpacker = spare;
    }
    int result =
        rt_decoder_open(decoder, &reader->scanned.header, reader->is_unpacked ? NULL : reader->scanned.packed,
                        chunk->starts_epoch, chunk->follows_gap);
    if (result || !reader->unpacks_ahead || is_stopped(reader))
        return result;
    struct rt_header header;
    const uint8_t *packed = rt_scanner_peek(&reader->scanner, rt_unpacking_suits, &header);
    if (packed)
        rt_unpacking_start(&reader->unpacking, &header, packed);
    return 0;
}

static int open_chunk(struct rt_reader *reader, struct rt_event *event)
{
    const struct rt_header *header = &reader->scanned.header;
    struct rt_chunk chunk = {
        .offset = reader->scanned.offset,
        .size = reader->scanned.size,
        .major = header->major,
        .minor = header->minor,
        .run = reader->chunk.run + (reader->has_chunk && reader->run_pending),
        .epoch = header->epoch,
        .sequence = header->sequence,
        .first_time = header->first_time,
        .last_time = header->last_time,
        .starts_run = reader->run_pending,
        .starts_epoch = reader->epoch_pending,
        .follows_gap = reader->gap_pending,
    };
    memcpy(chunk.id, header->id, sizeof chunk.id);
    int result = open_payload(reader, &chunk);
    if (result)
        return decoder_failed(reader, event, result);
    reader->chunk = chunk;
    reader->has_chunk = true;
    reader->run_pending = reader->epoch_pending = reader->gap_pending = false;
    *event = (struct rt_event){.kind = RT_EVENT_CHUNK, .chunk = &reader->chunk};
    return 1;
}

static int report_content(struct rt_reader *reader, struct rt_event *event)
{
    const struct rt_header *header = &reader->scanned.header;
    if (reader->scanned.has_header) {
        bool is_new_run = starts_run(reader);
        /* A fresh piece needs nothing from before it, but a gap inside a run still breaks its open calls. */
        if (header->flags & RT_CHUNK_STARTS_PIECE)
            reader->gap_pending =
                !is_new_run && (reader->gap_pending || header->sequence != reader->previous.sequence + 1);
        reader->run_pending |= is_new_run;
        reader->epoch_pending |=
            is_new_run || header->epoch != reader->previous.epoch || (header->flags & RT_CHUNK_STARTS_EPOCH);
        reader->previous = *header;
        reader->has_previous = reader->piece_is_open = true;
    }
    return reader->scanned.packed ? open_chunk(reader, event)
                                  : report_bad_chunk(reader, event, reader->scanned.damage, "");
}

static int scan(struct rt_reader *reader)
{
    /* The chunk that was peeked at is the next, whether or not it passes its checks. */
    reader->is_unpacked = rt_unpacking_finish(&reader->unpacking);
    int result = is_stopped(reader) ? 0 : rt_scanner_next(&reader->scanner, &reader->scanned, &reader->error);
    reader->at_end = result == 0;
    if (reader->at_end && !reader->has_chunk) {
        if (!reader->scanner.offset)
            return rt_fail(&reader->error, -ENODATA, "the file is empty");
        return rt_fail(&reader->error, -ENODATA,
                       "nothing of this capture survives: its %" PRIu64 " bytes hold no whole chunk",
                       reader->scanner.offset);
    }
    return RT_MIN(result, 0);
}

/* Goes on from the end of a chunk until there is something to tell. */
static int advance(struct rt_reader *reader, struct rt_event *event)
{
    int result = 0;
    while (!result && reader->step != STEP_DONE) {
        switch (reader->step) {
        case STEP_SCAN:
            result = scan(reader);
            reader->step = STEP_UNFINISHED;
            break;
        case STEP_UNFINISHED:
            result = report_unfinished(reader, event);
            reader->step = reader->at_end ? STEP_DONE : STEP_MISSING;
            break;
        case STEP_MISSING:
            result = report_missing(reader, event);
            reader->step = STEP_CONTENT;
            break;
        default:
            result = report_content(reader, event);
            reader->step = STEP_SCAN;
        }
    }
    return result;
}

int rt_reader_next(struct rt_reader *reader, struct rt_event *event, struct rt_error *error)
{
    int result = reader->failure;
    if (!result) {
        result = rt_decoder_next(&reader->decoder, event);
        if (result > 0) {
            if (event->kind == RT_EVENT_END)
                reader->piece_is_open = false;
            return 1;
        }
        result = result ? decoder_failed(reader, event, result) : advance(reader, event);
    }
    if (result < 0) {
        reader->failure = result;
        if (error)
            *error = reader->error;
    }
    return result;
}

size_t rt_reader_calls(struct rt_reader *reader, struct rt_call *calls, size_t most)
{
    return rt_lanes_calls(&reader->decoder.lanes, calls, most);
}

struct rt_text rt_reader_string(const struct rt_reader *reader, uint32_t id)
{
    return rt_tables_string(&reader->decoder.tables, id);
}

struct rt_method rt_reader_method(const struct rt_reader *reader, uint32_t id)
{
    return rt_tables_method(&reader->decoder.tables, id);
}

struct rt_frame rt_reader_frame(const struct rt_reader *reader, uint32_t id)
{
    return rt_tables_frame(&reader->decoder.tables, id);
}

struct rt_stack rt_reader_stack(const struct rt_reader *reader, uint32_t id)
{
    return rt_tables_stack(&reader->decoder.tables, id);
}

uint32_t rt_reader_string_count(const struct rt_reader *reader)
{
    return reader->decoder.tables.sizes[RT_TABLE_STRINGS];
}

uint32_t rt_reader_method_count(const struct rt_reader *reader)
{
    return reader->decoder.tables.sizes[RT_TABLE_METHODS];
}

uint64_t rt_reader_offset(const struct rt_reader *reader)
{
    return reader->scanner.offset;
}
