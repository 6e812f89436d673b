#include "synopsis.h"

#include "budget.h"
#include "decoder.h"
#include "scanner.h"
#include "seeking.h"

#include <errno.h>

enum {
    MOST_ROWS = 1 << 18,
    LONGEST_SEARCH = 16 << 20, /* for an earlier synopsis, past pieces that have none */
};

/* The rows of one block. */
struct rows {
    size_t count;
    struct rt_span columns[RT_ROW_COLUMNS];
};

void rt_synopsis_free(struct rt_synopsis *synopsis)
{
    if (!synopsis)
        return;
    rt_reader_free(synopsis->tables);
    rt_free(synopsis->epochs);
    rt_free(synopsis->processes);
    rt_free(synopsis->threads);
    rt_free(synopsis->uses);
    rt_free(synopsis->remarks);
    rt_free(synopsis);
}

static bool find_block(struct rt_span blocks, enum rt_block_type wanted, struct rt_span *block)
{
    for (uint64_t type; rt_span_varint(&blocks, &type) && rt_span_sized(&blocks, block);)
        if (type == wanted)
            return true;
    return false;
}

static bool open_rows(struct rt_span blocks, enum rt_block_type type, struct rows *rows)
{
    struct rt_span block;
    uint64_t count = 0;
    bool is_valid =
        !find_block(blocks, type, &block) || (rt_span_varint(&block, &count) && count <= MOST_ROWS &&
                                              rt_span_columns(&block, rows->columns, RT_ROW_COLUMNS));
    rows->count = is_valid ? (size_t)count : 0;
    return is_valid;
}

static bool next_row(struct rows *rows, uint64_t row[RT_ROW_COLUMNS])
{
    for (size_t column = 0; column < RT_ROW_COLUMNS; column++)
        if (!rt_column_next(&rows->columns[column], &row[column]))
            return false;
    return true;
}

static bool read_members(struct rt_synopsis *synopsis, struct rt_decoder *decoder)
{
    struct rt_event event;
    int result;
    while ((result = rt_decoder_next(decoder, &event)) > 0) {
        if (event.kind == RT_EVENT_RUN)
            synopsis->run = event.run;
        else if (event.kind == RT_EVENT_PROCESS && synopsis->process_count < MOST_ROWS &&
                 !RT_RESERVE(synopsis->processes, synopsis->process_capacity, synopsis->process_count + 1))
            synopsis->processes[synopsis->process_count++] = *event.process;
        else if (event.kind == RT_EVENT_THREAD && synopsis->thread_count < MOST_ROWS &&
                 !RT_RESERVE(synopsis->threads, synopsis->thread_capacity, synopsis->thread_count + 1))
            synopsis->threads[synopsis->thread_count++] = *event.thread_info;
        else
            return false;
    }
    return !result && synopsis->run;
}

/* Rows have sizes, and only their sum tells where the piece starts. */
static bool read_epochs(struct rt_synopsis *synopsis, struct rt_span blocks, const struct rt_scanned *chunk)
{
    struct rows rows;
    if (!open_rows(blocks, RT_BLOCK_EPOCHS, &rows) || !rows.count ||
        !(synopsis->epochs = rt_allocate(rows.count + 1, sizeof *synopsis->epochs)))
        return false;
    uint64_t bytes = 0;
    uint64_t chunks = 0;
    uint64_t time = 0;
    size_t threads = 0;
    for (uint64_t row[RT_ROW_COLUMNS]; synopsis->epoch_count < rows.count; synopsis->epoch_count++) {
        if (!next_row(&rows, row) || row[0] > chunk->offset - bytes || !row[1] ||
            row[1] > (uint64_t)chunk->header.sequence + 1 - chunks ||
            row[2] > chunk->header.last_time - time || row[3] > time + row[2] || !row[4] ||
            row[4] > RT_MAX_TIME_UNIT || row[5] > synopsis->thread_count - threads)
            return false;
        time += row[2];
        synopsis->epochs[synopsis->epoch_count] =
            (struct rt_synopsis_epoch){bytes, (uint32_t)chunks, time - row[3], time, threads};
        threads += (size_t)row[5];
        bytes += row[0];
        chunks += row[1];
        synopsis->time_units |= row[4];
    }
    for (size_t index = 0; index < rows.count; index++) {
        synopsis->epochs[index].offset += chunk->offset - bytes;
        synopsis->epochs[index].sequence += (uint32_t)((uint64_t)chunk->header.sequence + 1 - chunks);
    }
    synopsis->epochs[rows.count] = (struct rt_synopsis_epoch){
        chunk->offset + chunk->size, chunk->header.sequence + 1, .first_thread = threads};
    return time == chunk->header.last_time;
}

static bool read_counts(struct rt_synopsis *synopsis, struct rt_span blocks)
{
    struct rows rows;
    bool is_valid = open_rows(blocks, RT_BLOCK_COUNTS, &rows);
    for (uint64_t row[RT_ROW_COLUMNS]; is_valid && rows.count--;) {
        if (!next_row(&rows, row) || row[0] > RT_EVENT_CALL)
            return false;
        size_t kind = row[0] < RT_KIND_COUNT || row[0] == RT_EVENT_CALL ? (size_t)row[0] : RT_EVENT_UNKNOWN;
        is_valid = row[1] <= RT_MAX_TIME - synopsis->stored[kind] && row[2] <= RT_MAX_TIME;
        synopsis->stored[kind] += row[1];
        synopsis->counted[kind] += kind == RT_EVENT_UNKNOWN ? row[1] : row[2];
    }
    return is_valid && !synopsis->stored[RT_EVENT_AMOUNT];
}

/* Makes an event with only that field. False if the column holds no strings that we know of. */
static bool make_use(const uint64_t row[RT_ROW_COLUMNS], struct rt_event *event)
{
    uint64_t kind = row[0] / RT_KIND_COLUMNS;
    if (kind >= RT_KIND_COUNT || rt_kinds[kind].fields[row[0] % RT_KIND_COLUMNS].type != RT_FIELD_STRING)
        return false;
    *event = (struct rt_event){(enum rt_event_kind)kind};
    rt_field_set(event, rt_kinds[kind].fields[row[0] % RT_KIND_COLUMNS], row[1]);
    return true;
}

static bool read_uses(struct rt_synopsis *synopsis, struct rt_span blocks, const uint32_t *sizes)
{
    struct rows rows;
    if (!open_rows(blocks, RT_BLOCK_USES, &rows) ||
        !(synopsis->uses = rt_allocate(rows.count, sizeof *synopsis->uses)))
        return false;
    for (uint64_t row[RT_ROW_COLUMNS]; rows.count--;) {
        if (!next_row(&rows, row) || row[1] > sizes[RT_TABLE_STRINGS])
            return false;
        synopsis->use_count += make_use(row, &synopsis->uses[synopsis->use_count]);
    }
    return true;
}

static bool read_remarks(struct rt_synopsis *synopsis, struct rt_span blocks, const uint32_t *sizes)
{
    struct rows rows;
    if (!open_rows(blocks, RT_BLOCK_REMARKS, &rows) ||
        !(synopsis->remarks = rt_allocate(rows.count, sizeof *synopsis->remarks)))
        return false;
    for (uint64_t row[RT_ROW_COLUMNS]; rows.count--;) {
        if (!next_row(&rows, row) || row[0] >= synopsis->epoch_count || row[2] > synopsis->last.last_time)
            return false;
        if (!rt_kind_is_remark(row[1]))
            continue;
        struct rt_synopsis_remark *remark = &synopsis->remarks[synopsis->remark_count++];
        *remark = (struct rt_synopsis_remark){
            (size_t)row[0], row[3] != 0, {(enum rt_event_kind)row[1], .time = row[2]}};
        const uint64_t *value = &row[RT_REMARK_FIELDS];
        for (const struct rt_field *field = rt_kinds[row[1]].fields; field->type; field++, value++) {
            if (*value > rt_field_limit(*field, sizes))
                return false;
            rt_field_set(&remark->event, *field, *value);
        }
    }
    return true;
}

static bool decode(struct rt_synopsis *synopsis, const struct rt_scanned *chunk)
{
    struct rt_span blocks;
    if (rt_reader_new(-1, &synopsis->tables, NULL))
        return false;
    struct rt_decoder *decoder = rt_reader_decoder(synopsis->tables);
    synopsis->last = chunk->header;
    synopsis->offset = chunk->offset;
    if (rt_decoder_open(decoder, &chunk->header, chunk->packed, true, false) ||
        !find_block(decoder->blocks, RT_BLOCK_SYNOPSIS, &blocks) || rt_span_size(&blocks) > RT_MAX_SYNOPSIS)
        return false;
    decoder->blocks = blocks;
    return read_members(synopsis, decoder) && read_epochs(synopsis, blocks, chunk) &&
           read_counts(synopsis, blocks) && read_uses(synopsis, blocks, decoder->tables.sizes) &&
           read_remarks(synopsis, blocks, decoder->tables.sizes);
}

static int show_text(struct rt_reader *tables, struct rt_span blocks, rt_synopsis_visitor *visit,
                     void *context)
{
    struct rt_decoder *decoder = rt_reader_decoder(tables);
    struct rt_event event;
    int result;
    decoder->blocks = blocks;
    while ((result = rt_decoder_next(decoder, &event)) > 0)
        if ((result = visit(context, tables, &event)))
            return result;
    if (result == -ENOMEM)
        return result;
    result = visit(context, tables, NULL);
    struct rows rows;
    open_rows(blocks, RT_BLOCK_USES, &rows);
    for (uint64_t row[RT_ROW_COLUMNS]; !result && rows.count-- && next_row(&rows, row);)
        if (row[1] <= decoder->tables.sizes[RT_TABLE_STRINGS] && make_use(row, &event))
            result = visit(context, tables, &event);
    return result;
}

int rt_synopsis_show_text(struct rt_reader *reader, rt_synopsis_visitor *visit, void *context)
{
    const struct rt_decoder *chunk = rt_reader_decoder(reader);
    const uint8_t *payload = (const uint8_t *)chunk->unpacker.payload.bytes;
    struct rt_span blocks;
    if (!find_block((struct rt_span){payload, payload + chunk->header.payload_size}, RT_BLOCK_SYNOPSIS,
                    &blocks))
        return 0;
    struct rt_reader *tables;
    if (rt_reader_new(-1, &tables, NULL))
        return -ENOMEM;
    rt_reader_decoder(tables)->header = chunk->header;
    rt_reader_decoder(tables)->tables.packed_bytes = chunk->header.packed_size;
    int result = show_text(tables, blocks, visit, context);
    rt_reader_free(tables);
    return result;
}

static bool has_its_start(const struct rt_synopsis *synopsis, int fd)
{
    struct rt_header first;
    return rt_header_at(fd, synopsis->epochs[0].offset, UINT64_MAX, &first) &&
           memcmp(first.id, synopsis->last.id, sizeof first.id) == 0 &&
           first.sequence == synopsis->epochs[0].sequence && first.flags & RT_CHUNK_STARTS_PIECE;
}

struct rt_synopsis *rt_synopsis_load(int fd, uint64_t offset)
{
    struct rt_synopsis *synopsis = rt_allocate(1, sizeof *synopsis);
    struct rt_scanner scanner = {.fd = fd};
    struct rt_scanned chunk;
    rt_scanner_seek(&scanner, offset);
    if (synopsis && !(rt_scanner_next(&scanner, &chunk, NULL) > 0 && chunk.packed &&
                      chunk.header.flags & RT_CHUNK_ENDS_PIECE && decode(synopsis, &chunk) &&
                      has_its_start(synopsis, fd))) {
        rt_synopsis_free(synopsis);
        synopsis = NULL;
    }
    rt_scanner_free(&scanner);
    return synopsis;
}

void rt_synopses_find(struct rt_synopses *synopses, int fd, uint64_t size)
{
    *synopses = (struct rt_synopses){.fd = fd};
    for (uint64_t end = size; end;) {
        struct rt_header header;
        uint64_t offset =
            rt_header_find_last(fd, end - RT_MIN(end, LONGEST_SEARCH), end, RT_CHUNK_HAS_SYNOPSIS, &header);
        /* The first that is of no use ends the search, or false headers could each cost a payload's work. */
        struct rt_synopsis *synopsis = offset < end ? rt_synopsis_load(fd, offset) : NULL;
        if (!synopsis || synopsis->epochs[synopsis->epoch_count].offset > end ||
            RT_RESERVE(synopses->places, synopses->capacity, synopses->count + 1)) {
            rt_synopsis_free(synopsis);
            return;
        }
        end = synopsis->epochs[0].offset;
        synopses->places[synopses->count++] = (struct rt_synopsis_place){end, offset};
        rt_synopsis_free(synopses->first);
        synopses->first = synopsis;
    }
}

void rt_synopses_free(struct rt_synopses *synopses)
{
    rt_free(synopses->places);
    rt_synopsis_free(synopses->first);
    *synopses = (struct rt_synopses){0};
}

uint64_t rt_synopses_next(const struct rt_synopses *synopses)
{
    return synopses->count ? synopses->places[synopses->count - 1].piece : UINT64_MAX;
}

struct rt_synopsis *rt_synopses_take(struct rt_synopses *synopses, uint64_t offset)
{
    while (rt_synopses_next(synopses) <= offset) {
        struct rt_synopsis_place place = synopses->places[--synopses->count];
        struct rt_synopsis *loaded = synopses->first;
        synopses->first = NULL;
        if (place.piece == offset)
            return loaded ? loaded : rt_synopsis_load(synopses->fd, place.chunk);
        rt_synopsis_free(loaded);
    }
    return NULL;
}

struct rt_epoch_range rt_synopsis_select(const struct rt_synopsis *synopsis, uint64_t since, uint64_t until)
{
    struct rt_epoch_range range = {0, synopsis->epoch_count};
    while (range.first < range.after && synopsis->epochs[range.first].last_time < since)
        range.first++;
    while (range.after > range.first && synopsis->epochs[range.after - 1].first_time > until)
        range.after--;
    /* No epoch restates which suspended fibers have lost track of their calls. */
    for (size_t index = 0; index < synopsis->remark_count; index++)
        if (synopsis->remarks[index].was_on_thread && synopsis->stored[RT_EVENT_FIBER])
            range.first = RT_MIN(range.first, synopsis->remarks[index].epoch);
    range.end = synopsis->epochs[range.after].offset;
    return range;
}

/* `*end` is where the last of its chunks that begins by `until` ends, or else the first. */
static bool check_epoch(const struct rt_synopsis *synopsis, const struct rt_synopsis_epoch *epoch,
                        struct rt_scanner *scanner, uint64_t until, struct rt_header *first, uint64_t *end)
{
    for (uint32_t sequence = epoch->sequence; sequence != epoch[1].sequence; sequence++) {
        struct rt_scanned chunk;
        if (rt_scanner_next(scanner, &chunk, NULL) <= 0 || !chunk.packed ||
            chunk.header.sequence != sequence ||
            memcmp(chunk.header.id, synopsis->last.id, sizeof chunk.header.id) != 0 ||
            (sequence == epoch->sequence) != ((chunk.header.flags & RT_CHUNK_STARTS_EPOCH) != 0))
            return false;
        if (first && sequence == epoch->sequence)
            *first = chunk.header;
        if (sequence == epoch->sequence || chunk.header.first_time <= until)
            *end = scanner->offset;
    }
    return scanner->offset == epoch[1].offset;
}

/* It tells of remarks and rows only by epoch, and no header covers the moment of an event that came late. */
static bool may_leave_early(const struct rt_synopsis *synopsis, size_t epoch)
{
    for (enum rt_event_kind kind = 0; kind < RT_EVENT_UNKNOWN; kind++)
        if (rt_event_may_be_late(kind) && synopsis->stored[kind])
            return false;
    for (size_t index = 0; index < synopsis->remark_count; index++)
        if (synopsis->remarks[index].epoch == epoch)
            return false;
    return synopsis->epochs[epoch].first_thread == synopsis->epochs[epoch + 1].first_thread;
}

bool rt_synopsis_check(const struct rt_synopsis *synopsis, int fd, struct rt_epoch_range *range,
                       uint64_t until, struct rt_header *first)
{
    struct rt_scanner scanner = {.fd = fd};
    rt_scanner_seek(&scanner, synopsis->epochs[range->first].offset);
    size_t index = range->first;
    uint64_t end = range->end;
    while (index < range->after && check_epoch(synopsis, &synopsis->epochs[index], &scanner, until,
                                               index == range->first ? first : NULL, &end))
        index++;
    rt_scanner_free(&scanner);
    if (index == range->after && index > range->first && may_leave_early(synopsis, index - 1))
        range->end = end;
    return index == range->after;
}
