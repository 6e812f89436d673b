/* The reader of captures, and every command and converter behind it. An input is a real capture, so nearly
 * any change to its bytes would stop at a checksum. The mutator opens a chunk, changes its header, its
 * payload or one column, and seals it again with the right sizes and checksums. */
#include "budget.h"
#include "columns.h"
#include "events.h"
#include "packer.h"
#include "tools.h"

#include <rtrace/reader.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#define MOST_CHUNKS 64
#define MOST_PAYLOAD (1 << 16)
#define ROOM 64 /* for a mutation to grow into */

static unsigned state;

static size_t below(size_t bound)
{
    return bound ? (size_t)rand_r(&state) % bound : 0;
}

static uint64_t change_number(uint64_t value)
{
    static const int edges[] = {7, 8, 16, 17, 24, 31, 32, 53, 59, 60, 63};
    switch (below(6)) {
    case 0:
        return below(8);
    case 1:
        return below(RT_EVENT_CALL + 8);
    case 2:
        return value + below(9) - 4;
    case 3:
        return below(2) ? value << below(24) : value >> below(24);
    case 4:
        return (UINT64_C(1) << edges[below(RT_COUNT(edges))]) - below(2);
    default:
        return value ^ UINT64_C(1) << below(64);
    }
}

static void put_span(struct rt_buffer *out, struct rt_span span)
{
    rt_buffer_put(out, span.at, rt_span_size(&span));
}

static void put_sized(struct rt_buffer *out, struct rt_buffer *inner)
{
    rt_buffer_put_varint(out, inner->size);
    rt_buffer_put(out, inner->bytes, inner->size);
    rt_buffer_free(inner);
}

static void put_mutated(struct rt_buffer *out, struct rt_span span)
{
    size_t size = rt_span_size(&span);
    if (!rt_buffer_reserve(out, size + ROOM))
        return;
    size_t start = out->size;
    put_span(out, span);
    out->size = start + LLVMFuzzerMutate((uint8_t *)out->bytes + start, size, size + ROOM);
}

/* Copies a payload, and changes the `target`th of its parts: a number, or a column. */
struct editor {
    size_t parts;
    size_t target;
};

static uint64_t copy_number(struct editor *editor, struct rt_span *in, struct rt_buffer *out)
{
    uint64_t value = 0;
    if (rt_span_varint(in, &value))
        rt_buffer_put_varint(out, editor->parts++ == editor->target ? change_number(value) : value);
    return value;
}

static void change_column(struct rt_span in, struct rt_buffer *out)
{
    size_t manner = below(8);
    size_t size = rt_span_size(&in);
    if (manner == 0) {
        put_mutated(out, in);
    } else if (manner == 1 && size) {
        /* A column of text must keep its size. */
        put_span(out, in);
        LLVMFuzzerMutate((uint8_t *)out->bytes, out->size, out->size);
    } else {
        const uint8_t *chosen = in.at + below(size);
        const uint8_t *start = in.at;
        for (uint64_t value; start && rt_span_varint(&in, &value); start = in.at)
            rt_buffer_put_varint(
                out, manner == 2 || (start <= chosen && chosen < in.at) ? change_number(value) : value);
    }
}

/* An absent column is zeros, so the one after a changed column may get a copy of it. */
static void copy_columns(struct editor *editor, struct rt_span *in, struct rt_buffer *out)
{
    struct rt_buffer columns = {0};
    struct rt_span column;
    uint64_t count = 0;
    uint64_t written = 0;
    rt_span_varint(in, &count);
    for (uint64_t id; count-- && rt_span_varint(in, &id) && rt_span_sized(in, &column);) {
        editor->parts += 4; /* a column is worth several numbers */
        bool is_target = editor->parts - 1 - editor->target < 4;
        size_t copies = is_target && !below(6) ? 2 * below(2) : 1;
        for (size_t copy = 0; copy < copies; copy++, written++) {
            struct rt_buffer values = {0};
            if (is_target && copy == copies - 1)
                change_column(column, &values);
            else
                put_span(&values, column);
            rt_buffer_put_varint(&columns, id + copy);
            put_sized(&columns, &values);
        }
    }
    rt_buffer_put_varint(out, written);
    rt_buffer_put(out, columns.bytes, columns.size);
    rt_buffer_free(&columns);
}

static void copy_block(struct editor *editor, uint64_t type, struct rt_span in, struct rt_buffer *out)
{
    copy_number(editor, &in, out);
    if (type == RT_BLOCK_SIZES) {
        for (int table = 1; table < RT_TABLE_COUNT; table++)
            copy_number(editor, &in, out);
    } else if (type == RT_BLOCK_EVENTS) {
        copy_number(editor, &in, out);
        for (uint64_t lanes = copy_number(editor, &in, out) % (RT_MAX_LANES + 1); lanes; lanes--) {
            copy_number(editor, &in, out);
            copy_number(editor, &in, out);
            copy_columns(editor, &in, out);
        }
    } else {
        copy_columns(editor, &in, out);
    }
    put_span(out, in);
}

static void copy_payload(struct editor *editor, struct rt_span in, struct rt_buffer *out)
{
    struct rt_span block;
    for (uint64_t type; rt_span_varint(&in, &type) && rt_span_sized(&in, &block);) {
        struct rt_buffer body = {0};
        bool is_left_out = editor->parts++ == editor->target;
        copy_block(editor, type, block, &body);
        if (!is_left_out) {
            rt_buffer_put_varint(out, type);
            put_sized(out, &body);
        }
        rt_buffer_free(&body);
    }
}

static void change_header(struct rt_header *header)
{
    switch (below(6)) {
    case 0:
        header->id[0] ^= (uint8_t)below(4);
        break;
    case 1:
        header->sequence = (uint32_t)change_number(header->sequence);
        break;
    case 2:
        header->epoch = (uint32_t)change_number(header->epoch);
        break;
    case 3:
        header->flags ^= 1U << below(3);
        break;
    case 4:
        header->first_time = change_number(header->first_time);
        break;
    default:
        header->last_time = change_number(header->last_time);
    }
}

static void change_payload(struct rt_header *header, struct rt_span payload, struct rt_buffer *out)
{
    struct editor counter = {.target = SIZE_MAX / 2};
    size_t manner = below(10);
    if (manner == 0) {
        change_header(header);
        put_span(out, payload);
    } else if (manner == 1) {
        put_mutated(out, payload);
    } else {
        copy_payload(&counter, payload, out);
        rt_buffer_clear(out);
        copy_payload(&(struct editor){.target = below(counter.parts)}, payload, out);
        /* Events that have moved must stay within the chunk's range. */
        if (!below(4)) {
            header->first_time = 0;
            header->last_time = RT_MAX_TIME;
        }
    }
}

static void change_chunk(struct rt_span chunk, struct rt_buffer *out)
{
    static struct rt_packer packer;
    static uint8_t payload[MOST_PAYLOAD];
    struct rt_header header;
    struct rt_buffer changed = {0};
    rt_header_decode(chunk.at, RT_HEADER_SIZE, &header);
    size_t size = ZSTD_decompress(payload, sizeof payload, chunk.at + RT_HEADER_SIZE, header.packed_size);
    change_payload(&header, (struct rt_span){payload, payload + (ZSTD_isError(size) ? 0 : size)}, &changed);
    if (!rt_packer_pack(&packer, &header, &changed, 1))
        rt_buffer_put(out, packer.chunk.bytes, packer.chunk.size);
    rt_buffer_free(&changed);
}

static size_t find_chunks(const uint8_t *data, size_t size, struct rt_span chunks[MOST_CHUNKS])
{
    size_t count = 0;
    for (size_t at = CHOICE_SIZE; at + RT_HEADER_SIZE <= size && count < MOST_CHUNKS; at++) {
        struct rt_header header;
        if (!rt_is_capture(data + at, size - at) || !rt_header_decode(data + at, RT_HEADER_SIZE, &header) ||
            header.packed_size > size - at - RT_HEADER_SIZE)
            continue;
        chunks[count] = (struct rt_span){data + at, data + at + RT_HEADER_SIZE + header.packed_size};
        at += rt_span_size(&chunks[count++]) - 1;
    }
    return count;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    struct rt_span chunks[MOST_CHUNKS];
    size_t count = find_chunks(data, size, chunks);
    state = seed;
    size_t manner = below(20);
    if (!count || manner == 0)
        return LLVMFuzzerMutate(data, size, most);
    if (manner <= 4) {
        size_t index = below(CHOICE_SIZE);
        data[index] = (uint8_t)(index == 3 ? data[index] ^ 1U << below(8) : below(index ? 17 : 256));
        return size;
    }
    struct rt_span chunk = chunks[below(count)];
    struct rt_buffer out = {0};
    put_span(&out, (struct rt_span){data, chunk.at});
    if (manner == 5)
        for (size_t copies = below(3); copies; copies--)
            put_span(&out, chunks[below(count)]);
    else
        change_chunk(chunk, &out);
    put_span(&out, (struct rt_span){chunk.end, data + size});
    size = RT_MIN(out.size, most);
    memcpy(data, out.bytes, size);
    rt_buffer_free(&out);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= CHOICE_SIZE)
        return 0;
    scratch_fill(SCRATCH_CAPTURE, data + CHOICE_SIZE, size - CHOICE_SIZE);
    run_chosen_tool(data);
    return 0;
}
