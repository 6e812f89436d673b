/* Text in columns that are as wide as their contents. Cells must be printable. */
#ifndef RT_TEXT_TABLE_H
#define RT_TEXT_TABLE_H

#include "buffer.h"

#define RT_MAX_COLUMNS 12

struct rt_text_table {
    const char *alignment; /* "l" or "r" for each column; one that is empty throughout takes no room */
    size_t indent;
    struct rt_buffer cells; /* the user frees it */
    size_t cell_count;
    size_t widths[RT_MAX_COLUMNS];
    bool is_used[RT_MAX_COLUMNS];
    size_t bytes_put;
};

/* A table whose first row is these cells, which are separated by "|". */
struct rt_text_table rt_text_table_start(const char *alignment, const char *headings);
/* Cells fill the table row by row. */
void rt_text_table_add(struct rt_text_table *table, const char *cell);
void rt_text_table_add_number(struct rt_text_table *table, uint64_t number);
/* Once all are added: appends the next row. False if there is none, or if `cells` has failed. */
bool rt_text_table_put_row(struct rt_text_table *table, struct rt_buffer *out);

#endif
