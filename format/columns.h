/* Varints, column sets and blocks: the pieces that a payload is made of, in both directions. */
#ifndef RT_COLUMNS_H
#define RT_COLUMNS_H

#include "buffer.h"
#include "chunk.h"

enum {
    RT_ROW_COLUMNS = 8
}; /* the most that a block of rows has in this version */

static inline uint64_t rt_signed_encode(int32_t value)
{
    return value < 0 ? (uint64_t)(-(int64_t)value) * 2 - 1 : (uint64_t)value * 2;
}

static inline int32_t rt_signed_decode(uint32_t value)
{
    return value & 1 ? -(int32_t)(value / 2) - 1 : (int32_t)(value / 2);
}

/* Bytes being read. As a column, a zeroed span is an absent one. */
struct rt_span {
    const uint8_t *at;
    const uint8_t *end;
};

static inline size_t rt_span_size(const struct rt_span *span)
{
    return span->at ? (size_t)(span->end - span->at) : 0;
}

bool rt_span_long_varint(struct rt_span *span, uint64_t *value);

/* These return false when the bytes run out or make no sense. */
static inline bool rt_span_varint(struct rt_span *span, uint64_t *value)
{
    if (span->at != span->end && *span->at < 0x80) {
        *value = *span->at++;
        return true;
    }
    return rt_span_long_varint(span, value);
}

static inline bool rt_column_next(struct rt_span *column, uint64_t *value)
{
    *value = 0;
    return !column->at || rt_span_varint(column, value);
}

/* A varint size and that many bytes. */
bool rt_span_sized(struct rt_span *span, struct rt_span *inner);
/* A column set, into an array indexed by id. Ids past `count` are skipped. */
bool rt_span_columns(struct rt_span *span, struct rt_span *columns, size_t count);

/* Appends a column set and empties the columns. Those past `always` that hold only zeros are left out. */
void rt_put_columns(struct rt_buffer *out, struct rt_buffer *columns, size_t count, size_t always);
/* Appends a block and empties `body`. */
void rt_put_block(struct rt_buffer *out, enum rt_block_type type, struct rt_buffer *body);

/* A block of rows under construction. Zeroed is empty. */
struct rt_rows {
    size_t count;
    struct rt_buffer columns[RT_ROW_COLUMNS];
    struct rt_buffer body;
};

#define RT_ROWS_ADD(rows, ...)                         \
    rt_rows_add(rows, (const uint64_t[]){__VA_ARGS__}, \
                sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))
void rt_rows_add(struct rt_rows *rows, const uint64_t *values, size_t count);
/* Appends the block, unless it has no rows, and empties `rows`. */
void rt_rows_put(struct rt_rows *rows, enum rt_block_type type, struct rt_buffer *out);
void rt_rows_free(struct rt_rows *rows);

#endif
