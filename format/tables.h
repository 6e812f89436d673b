/* The reader's tables for one epoch. Every entry is checked as it is added. */
#ifndef RT_TABLES_H
#define RT_TABLES_H

#include "columns.h"

struct rt_table_string {
    size_t offset; /* in `bytes`; 0 for one that was lost */
    uint32_t size;
    uint32_t encoding;
};

/* Zeroed is empty. The arrays are indexed by id, and a zeroed entry is a lost one. */
struct rt_tables {
    uint32_t sizes[RT_TABLE_COUNT];
    size_t capacities[RT_TABLE_COUNT];
    struct rt_table_string *strings;
    struct rt_table_method *methods;
    struct rt_frame *frames;
    struct rt_stack *stacks;
    struct rt_buffer bytes;
    uint64_t packed_bytes; /* of the epoch's chunks so far, which the owner adds up */
    uint64_t named_bytes;  /* of the strings that rows have named */
};

void rt_tables_free(struct rt_tables *tables);
void rt_tables_clear(struct rt_tables *tables);

/* These return 0, -EBADMSG, -E2BIG, -ENOMEM, or -ELOOP for a stack that is its own parent. */
int rt_tables_add_lost(struct rt_tables *tables, enum rt_table table, uint64_t count);
int rt_tables_add_rows(struct rt_tables *tables, enum rt_table table, uint64_t count,
                       struct rt_span *columns);

/* Counts a row's use of a string that exists. False once the epoch has used too much text for its size. */
bool rt_tables_use_string(struct rt_tables *tables, uint64_t id);

struct rt_text rt_tables_string(const struct rt_tables *tables, uint32_t id);
struct rt_method rt_tables_method(const struct rt_tables *tables, uint32_t id);
struct rt_frame rt_tables_frame(const struct rt_tables *tables, uint32_t id);
struct rt_stack rt_tables_stack(const struct rt_tables *tables, uint32_t id);

#endif
