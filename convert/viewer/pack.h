/* The data inside an HTML file, as page/embedded_pack.js reads it: records, gzipped, in lines of base64. A
 * record is the id of a piece, a size, and that many bytes of the piece. Numbers are varints. A piece is
 * JSON, or a table of numbers in blocks: a count of rows, then each column. Functions return 0 or a negative
 * errno. */
#ifndef RT_PACK_H
#define RT_PACK_H

#include "gzip.h"

/* The piece that says what the others are. */
#define RT_PACK_INDEX 0

struct rt_pack {
    struct rt_output compressed; /* only its buffer is used */
    struct rt_output *output;
    struct rt_gzip gzip;
    uint32_t last_piece;
};

/* Free it even if this fails. It can't be moved. */
int rt_pack_init(struct rt_pack *pack, struct rt_output *output);
int rt_pack_finish(struct rt_pack *pack);
void rt_pack_free(struct rt_pack *pack);

static inline uint32_t rt_pack_new_piece(struct rt_pack *pack)
{
    return ++pack->last_piece;
}

/* Writes a whole piece, and empties the buffer. */
int rt_pack_put(struct rt_pack *pack, uint32_t piece, struct rt_buffer *json);

#define RT_MOST_COLUMNS 6

/* Set the first three, and zero the rest. */
struct rt_pack_table {
    struct rt_pack *pack;
    uint32_t piece;
    size_t column_count;
    size_t rows; /* not yet written */
    struct rt_buffer columns[RT_MOST_COLUMNS];
};

int rt_pack_add_row(struct rt_pack_table *table, const uint64_t *row);
/* Writes what is left, unless `result` is a failure, which it passes on. Frees the table either way. */
int rt_pack_close_table(struct rt_pack_table *table, int result);

/* The difference as a number that is small whichever is larger. */
static inline uint64_t rt_pack_difference(uint64_t value, uint64_t base)
{
    return value >= base ? (value - base) * 2 : (base - value) * 2 - 1;
}

#endif
