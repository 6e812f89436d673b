/* A table of text, on its way to an output. */
#ifndef RT_COMMANDS_TABLE_H
#define RT_COMMANDS_TABLE_H

#include "output.h"
#include "text_table.h"

#include <errno.h>

/* Writes the table and frees it. Returns 0 or a negative errno. */
static inline int rt_text_table_finish(struct rt_text_table *table, struct rt_output *output)
{
    int result = table->cells.failed ? -ENOMEM : 0;
    while (!result && rt_text_table_put_row(table, &output->buffer))
        result = rt_output_drain(output);
    rt_buffer_free(&table->cells);
    return result;
}

#endif
