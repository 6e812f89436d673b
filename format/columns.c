#include "columns.h"

#include <string.h>

bool rt_span_long_varint(struct rt_span *span, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; span->at != span->end; shift += 7) {
        uint8_t byte = *span->at++;
        if (shift == 63 && byte > 1)
            return false;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool rt_span_sized(struct rt_span *span, struct rt_span *inner)
{
    uint64_t size;
    if (!rt_span_varint(span, &size) || size > (size_t)(span->end - span->at))
        return false;
    *inner = (struct rt_span){span->at, span->at + size};
    span->at = inner->end;
    return true;
}

bool rt_span_columns(struct rt_span *span, struct rt_span *columns, size_t count)
{
    memset(columns, 0, count * sizeof *columns);
    uint64_t stored;
    if (!rt_span_varint(span, &stored))
        return false;
    for (uint64_t index = 0, previous = 0; index < stored; index++) {
        uint64_t id;
        struct rt_span column;
        if (!rt_span_varint(span, &id) || (index && id <= previous) || !rt_span_sized(span, &column))
            return false;
        if (id < count)
            columns[id] = column;
        previous = id;
    }
    return true;
}

static void put_sized(struct rt_buffer *out, uint64_t tag, struct rt_buffer *body)
{
    rt_buffer_put_varint(out, tag);
    rt_buffer_put_varint(out, body->size);
    rt_buffer_put(out, body->bytes, body->size);
    out->failed |= body->failed;
    rt_buffer_clear(body);
}

static bool is_all_zeros(const struct rt_buffer *column)
{
    for (size_t index = 0; index < column->size; index++)
        if (column->bytes[index])
            return false;
    return true;
}

void rt_put_columns(struct rt_buffer *out, struct rt_buffer *columns, size_t count, size_t always)
{
    size_t stored = 0;
    for (size_t id = 0; id < count; id++) {
        out->failed |= columns[id].failed;
        if (id >= always && is_all_zeros(&columns[id]))
            rt_buffer_clear(&columns[id]);
        stored += columns[id].size > 0;
    }
    rt_buffer_put_varint(out, stored);
    for (size_t id = 0; id < count; id++)
        if (columns[id].size)
            put_sized(out, id, &columns[id]);
}

void rt_put_block(struct rt_buffer *out, enum rt_block_type type, struct rt_buffer *body)
{
    put_sized(out, type, body);
}

void rt_rows_add(struct rt_rows *rows, const uint64_t *values, size_t count)
{
    for (size_t id = 0; id < count; id++)
        rt_buffer_put_varint(&rows->columns[id], values[id]);
    rows->count++;
}

void rt_rows_put(struct rt_rows *rows, enum rt_block_type type, struct rt_buffer *out)
{
    if (!rows->count)
        return;
    rt_buffer_put_varint(&rows->body, rows->count);
    /* The bytes of strings are stored even if all are NUL. */
    rt_put_columns(&rows->body, rows->columns, RT_ROW_COLUMNS, type == RT_BLOCK_STRINGS ? RT_ROW_COLUMNS : 0);
    rt_put_block(out, type, &rows->body);
    rows->count = 0;
}

void rt_rows_free(struct rt_rows *rows)
{
    for (size_t id = 0; id < RT_ROW_COLUMNS; id++)
        rt_buffer_free(&rows->columns[id]);
    rt_buffer_free(&rows->body);
}
