#include "text_table.h"

#include "budget.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A longer cell is shown whole, but pushes only its own row out of line. */
#define WIDEST 60

static size_t width_of(const char *cell)
{
    size_t width = 0;
    for (; *cell; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

void rt_text_table_add(struct rt_text_table *table, const char *cell)
{
    size_t column = table->cell_count++ % strlen(table->alignment);
    size_t width = width_of(cell);
    table->is_used[column] |= width != 0;
    if (width <= WIDEST)
        table->widths[column] = RT_MAX(table->widths[column], width);
    rt_buffer_put(&table->cells, cell, strlen(cell) + 1);
}

struct rt_text_table rt_text_table_start(const char *alignment, const char *headings)
{
    struct rt_text_table table = {.alignment = alignment};
    for (size_t column = 0; alignment[column]; column++) {
        char heading[WIDEST];
        size_t size = strcspn(headings, "|");
        snprintf(heading, sizeof heading, "%.*s", (int)size, headings);
        rt_text_table_add(&table, heading);
        headings += size + (headings[size] == '|');
    }
    return table;
}

void rt_text_table_add_number(struct rt_text_table *table, uint64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    rt_text_table_add(table, digits);
}

bool rt_text_table_put_row(struct rt_text_table *table, struct rt_buffer *out)
{
    if (table->cells.failed || table->bytes_put == table->cells.size)
        return false;
    size_t owed = table->indent; /* spaces, which are written only if something follows them */
    for (size_t column = 0; table->alignment[column] && table->bytes_put < table->cells.size; column++) {
        const char *cell = table->cells.bytes + table->bytes_put;
        table->bytes_put += strlen(cell) + 1;
        if (!table->is_used[column])
            continue;
        size_t padding = table->widths[column] - RT_MIN(width_of(cell), table->widths[column]);
        bool is_right = table->alignment[column] == 'r';
        owed += is_right ? padding : 0;
        if (*cell) {
            rt_buffer_printf(out, "%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += is_right ? 2 : padding + 2;
    }
    rt_buffer_put_byte(out, '\n');
    return true;
}
