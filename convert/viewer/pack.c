#include "pack.h"

#include "budget.h"
#include "document.h"

#include <errno.h>
#include <string.h>

/* A multiple of 3, so that only the last line is padded. */
#define LINE_BYTES 3072
#define BLOCK_ROWS 65536
#define BYTES_AT_ONCE (1 << 20)
/* The file is written once and passed around, so it gets more effort than usual. */
#define LEVEL 6

static int encode(struct rt_pack *pack, bool is_end)
{
    struct rt_buffer *bytes = &pack->compressed.buffer;
    size_t done = 0;
    while (bytes->size - done >= (is_end ? 1 : LINE_BYTES)) {
        size_t size = RT_MIN(bytes->size - done, LINE_BYTES);
        rt_put_base64(&pack->output->buffer, bytes->bytes + done, size);
        rt_buffer_put_byte(&pack->output->buffer, '\n');
        done += size;
    }
    if (done)
        memmove(bytes->bytes, bytes->bytes + done, bytes->size - done);
    bytes->size -= done;
    return rt_output_drain(pack->output);
}

static int encode_lines(struct rt_output *compressed)
{
    return encode((struct rt_pack *)compressed, false);
}

int rt_pack_init(struct rt_pack *pack, struct rt_output *output)
{
    *pack = (struct rt_pack){.output = output};
    int result = rt_gzip_init(&pack->gzip, &pack->compressed);
    pack->gzip.drain = encode_lines;
    if (!result)
        deflateParams(&pack->gzip.stream, LEVEL, Z_DEFAULT_STRATEGY);
    return result;
}

int rt_pack_finish(struct rt_pack *pack)
{
    int result = rt_gzip_finish(&pack->gzip);
    return result ? result : encode(pack, true);
}

void rt_pack_free(struct rt_pack *pack)
{
    rt_gzip_free(&pack->gzip);
    rt_buffer_free(&pack->compressed.buffer);
}

static int put_bytes(struct rt_pack *pack, struct rt_buffer *bytes)
{
    int result = bytes->failed ? -ENOMEM : 0;
    for (size_t at = 0; !result && at < bytes->size; at += BYTES_AT_ONCE) {
        rt_buffer_put(&pack->gzip.plain, bytes->bytes + at, RT_MIN(bytes->size - at, BYTES_AT_ONCE));
        result = rt_gzip_drain(&pack->gzip);
    }
    bytes->size = 0;
    return result;
}

int rt_pack_put(struct rt_pack *pack, uint32_t piece, struct rt_buffer *json)
{
    rt_buffer_put_varint(&pack->gzip.plain, piece);
    rt_buffer_put_varint(&pack->gzip.plain, json->size);
    return put_bytes(pack, json);
}

static int put_block(struct rt_pack_table *table)
{
    struct rt_buffer *plain = &table->pack->gzip.plain;
    char rows[RT_VARINT_BYTES];
    size_t size = (size_t)(rt_varint_encode(rows, table->rows) - rows);
    for (size_t column = 0; column < table->column_count; column++)
        size += table->columns[column].size;
    rt_buffer_put_varint(plain, table->piece);
    rt_buffer_put_varint(plain, size);
    rt_buffer_put_varint(plain, table->rows);
    table->rows = 0;
    int result = 0;
    for (size_t column = 0; !result && column < table->column_count; column++)
        result = put_bytes(table->pack, &table->columns[column]);
    return result;
}

int rt_pack_add_row(struct rt_pack_table *table, const uint64_t *row)
{
    for (size_t column = 0; column < table->column_count; column++)
        rt_buffer_put_varint(&table->columns[column], row[column]);
    return ++table->rows == BLOCK_ROWS ? put_block(table) : 0;
}

int rt_pack_close_table(struct rt_pack_table *table, int result)
{
    if (!result && table->rows)
        result = put_block(table);
    for (size_t column = 0; column < table->column_count; column++)
        rt_buffer_free(&table->columns[column]);
    return result;
}
