#include "decoder.h"

#include "budget.h"

#include <errno.h>

void rt_decoder_free(struct rt_decoder *decoder)
{
    rt_unpacker_free(&decoder->unpacker);
    rt_tables_free(&decoder->tables);
    rt_free(decoder->meta);
}

void rt_decoder_drop_chunk(struct rt_decoder *decoder)
{
    decoder->blocks = (struct rt_span){0};
    decoder->rows_left = 0;
    decoder->early_failure = 0;
    rt_lanes_close(&decoder->lanes);
}

int rt_decoder_open(struct rt_decoder *decoder, const struct rt_header *header, const uint8_t *packed,
                    bool starts_epoch, bool follows_gap)
{
    rt_decoder_drop_chunk(decoder);
    if (starts_epoch)
        rt_tables_clear(&decoder->tables);
    decoder->tables.packed_bytes += header->packed_size;
    decoder->header = *header;
    decoder->block_type = 0;
    decoder->run.meta_count = 0;
    decoder->may_have_gap = follows_gap && !(header->flags & RT_CHUNK_STARTS_EPOCH);
    decoder->bytes_read += header->packed_size;
    int result = packed ? rt_unpacker_unpack(&decoder->unpacker, header, packed) : 0;
    if (result || header->first_time > header->last_time)
        return result ? result : -EBADMSG;
    const uint8_t *payload = (const uint8_t *)decoder->unpacker.payload.bytes;
    decoder->blocks = (struct rt_span){payload, payload + header->payload_size};
    return 0;
}

static int read_sizes(struct rt_decoder *decoder, struct rt_span block)
{
    for (enum rt_table table = 0; table < RT_TABLE_COUNT; table++) {
        uint64_t size;
        if (!rt_span_varint(&block, &size) || size < decoder->tables.sizes[table])
            return -EBADMSG;
        uint64_t lost = size - decoder->tables.sizes[table];
        if (!lost)
            continue;
        /* Lost entries cost time and memory but no bytes, so a crafted file could ask for them without end.
         */
        uint64_t allowance = RT_MAX_ENTRIES / 4 + 16 * decoder->bytes_read;
        if (!decoder->may_have_gap || lost > allowance - decoder->lost_entries)
            return -EBADMSG;
        decoder->lost_entries += lost;
        int result = rt_tables_add_lost(&decoder->tables, table, lost);
        if (result)
            return result;
    }
    return 0;
}

/* Reads a row of `numbers` 32-bit values followed by `strings` strings. */
static int read_row(struct rt_decoder *decoder, uint32_t *values, size_t numbers, struct rt_text *texts,
                    size_t strings)
{
    for (size_t column = 0; column < numbers + strings; column++) {
        uint64_t value;
        if (!rt_column_next(&decoder->columns[column], &value) ||
            value > (column < numbers ? UINT32_MAX : decoder->tables.sizes[RT_TABLE_STRINGS]))
            return -EBADMSG;
        if (column >= numbers && !rt_tables_use_string(&decoder->tables, value))
            return -E2BIG;
        if (column < numbers)
            values[column] = (uint32_t)value;
        else
            texts[column - numbers] = rt_tables_string(&decoder->tables, (uint32_t)value);
    }
    return 0;
}

static int read_meta(struct rt_decoder *decoder, uint64_t count)
{
    if (count > RT_MAX_META)
        return -E2BIG;
    if (RT_RESERVE(decoder->meta, decoder->meta_capacity, count))
        return -ENOMEM;
    for (size_t index = 0; index < count; index++) {
        uint32_t scope;
        struct rt_text texts[2];
        int result = read_row(decoder, &scope, 1, texts, 2);
        if (result || !texts[0].size)
            return result ? result : -EBADMSG;
        decoder->meta[index] = (struct rt_meta){scope ? RT_META_SYSTEM : RT_META_USER, texts[0], texts[1]};
    }
    decoder->run.meta = decoder->meta;
    decoder->run.meta_count = count;
    return 0;
}

static int read_run(struct rt_decoder *decoder, uint64_t count, struct rt_event *event)
{
    struct rt_run *run = &decoder->run;
    struct rt_span *columns = decoder->columns;
    if (count != 1 || !rt_column_next(&columns[0], &run->origin_unix) ||
        !rt_column_next(&columns[1], &run->origin_monotonic) || !rt_column_next(&columns[2], &run->start) ||
        !rt_column_next(&columns[3], &run->sample_period) || run->start > decoder->header.last_time ||
        run->sample_period > RT_MAX_TIME)
        return -EBADMSG;
    *event = (struct rt_event){.kind = RT_EVENT_RUN, .run = run};
    return 1;
}

static int read_member(struct rt_decoder *decoder, struct rt_event *event)
{
    bool is_process = decoder->block_type == RT_BLOCK_PROCESSES;
    uint32_t values[4];
    struct rt_text texts[3];
    decoder->rows_left--;
    int result = read_row(decoder, values, 4, texts, is_process ? 3 : 1);
    if (result || !values[0])
        return result ? result : -EBADMSG;
    if (is_process) {
        decoder->process =
            (struct rt_process){values[0], values[1], values[2], values[3], texts[0], texts[1], texts[2]};
        *event = (struct rt_event){.kind = RT_EVENT_PROCESS, .process = &decoder->process};
    } else {
        decoder->thread = (struct rt_thread){values[0], values[1], values[2], values[3], texts[0]};
        *event = (struct rt_event){.kind = RT_EVENT_THREAD, .thread_info = &decoder->thread};
    }
    return 1;
}

/* Returns 1 if the block is itself an event. */
static int read_block(struct rt_decoder *decoder, struct rt_event *event)
{
    uint64_t type;
    struct rt_span block;
    if (!rt_span_varint(&decoder->blocks, &type) || !rt_span_sized(&decoder->blocks, &block) ||
        (!decoder->block_type && type != RT_BLOCK_SIZES))
        return -EBADMSG;
    if (!type || type > RT_BLOCK_EVENTS)
        return 0;
    if (type <= decoder->block_type && type != RT_BLOCK_EVENTS)
        return -EBADMSG;
    decoder->block_type = type;
    if (type == RT_BLOCK_SIZES)
        return read_sizes(decoder, block);
    if (type == RT_BLOCK_EVENTS)
        return rt_lanes_open(&decoder->lanes, block, &decoder->header, decoder->tables.sizes);

    uint64_t count;
    if (!rt_span_varint(&block, &count) || !rt_span_columns(&block, decoder->columns, RT_ROW_COLUMNS))
        return -EBADMSG;
    if (type <= RT_BLOCK_STACKS)
        return rt_tables_add_rows(&decoder->tables, (enum rt_table)(type - RT_BLOCK_STRINGS), count,
                                  decoder->columns);
    if (type == RT_BLOCK_META)
        return read_meta(decoder, count);
    if (type == RT_BLOCK_RUN)
        return read_run(decoder, count, event);
    decoder->rows_left = count;
    return count > RT_MAX_ENTRIES ? -E2BIG : 0;
}

void rt_decoder_read_tables(struct rt_decoder *decoder)
{
    uint64_t type;
    for (struct rt_span ahead = decoder->blocks; !decoder->early_failure && rt_span_varint(&ahead, &type) &&
                                                 (type <= RT_BLOCK_STACKS || type > RT_BLOCK_EVENTS);
         ahead = decoder->blocks)
        decoder->early_failure = read_block(decoder, &(struct rt_event){0});
}

int rt_decoder_next(struct rt_decoder *decoder, struct rt_event *event)
{
    int result = decoder->early_failure ? decoder->early_failure : rt_lanes_next(&decoder->lanes, event);
    while (!result && (decoder->rows_left || rt_span_size(&decoder->blocks))) {
        result = decoder->rows_left ? read_member(decoder, event) : read_block(decoder, event);
        if (!result)
            result = rt_lanes_next(&decoder->lanes, event);
    }
    if (result < 0)
        rt_decoder_drop_chunk(decoder);
    return result;
}
