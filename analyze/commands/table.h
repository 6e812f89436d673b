/* Text in columns that are as wide as their contents. Cells must be printable. */
#ifndef RT_TEXT_TABLE_H
#define RT_TEXT_TABLE_H

#include "output.h"

#define RT_MAX_COLUMNS 12

struct rt_text_table {
    const char *alignment; /* "l" or "r" for each column */
    struct rt_buffer cells;
    size_t cell_count;
    size_t widths[RT_MAX_COLUMNS];
};

/* A table whose first row is these cells, which are separated by "|". */
struct rt_text_table rt_text_table_start(const char *alignment, const char *headings);
/* Cells fill the table row by row. */
void rt_text_table_add(struct rt_text_table *table, const char *cell);
void rt_text_table_add_number(struct rt_text_table *table, uint64_t number);
/* Writes the table and frees it. Returns 0 or a negative errno. */
int rt_text_table_finish(struct rt_text_table *table, struct rt_output *output);

#endif
