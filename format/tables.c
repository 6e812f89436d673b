#include "tables.h"

#include "budget.h"

#include <errno.h>
#include <string.h>

enum {
    METHOD_COLUMNS = 7,
    ROWS_AT_ONCE = 1 << 16, /* so that a bad row is found before all have their room */
    FREE_NAMED_BYTES = 32 << 20,
    NAMED_BYTES_PER_BYTE = 1024,
};

void rt_tables_free(struct rt_tables *tables)
{
    rt_free(tables->strings);
    rt_free(tables->methods);
    rt_free(tables->frames);
    rt_free(tables->stacks);
    rt_buffer_free(&tables->bytes);
}

void rt_tables_clear(struct rt_tables *tables)
{
    memset(tables->sizes, 0, sizeof tables->sizes);
    rt_buffer_clear(&tables->bytes);
    tables->packed_bytes = tables->named_bytes = 0;
}

/* Whoever takes a row goes over its text, so a million rows that name one long string would take hours. */
bool rt_tables_use_string(struct rt_tables *tables, uint64_t id)
{
    tables->named_bytes += id ? tables->strings[id].size : 0;
    return tables->named_bytes <= FREE_NAMED_BYTES + NAMED_BYTES_PER_BYTE * tables->packed_bytes;
}

/* Makes room for `count` more entries, and zeroes them. */
static int reserve(struct rt_tables *tables, enum rt_table table, uint64_t count)
{
    if (count > RT_MAX_ENTRIES - tables->sizes[table])
        return -E2BIG;
    void *const arrays[] = {&tables->strings, &tables->methods, &tables->frames, &tables->stacks};
    static const size_t entry_sizes[] = {sizeof(struct rt_table_string), sizeof(struct rt_table_method),
                                         sizeof(struct rt_frame), sizeof(struct rt_stack)};
    size_t first = (size_t)tables->sizes[table] + 1;
    if (first + count > tables->capacities[table] &&
        rt_grow(arrays[table], &tables->capacities[table], first + count, entry_sizes[table]))
        return -ENOMEM;
    char *array;
    memcpy(&array, arrays[table], sizeof array);
    memset(array + first * entry_sizes[table], 0, count * entry_sizes[table]);
    return 0;
}

int rt_tables_add_lost(struct rt_tables *tables, enum rt_table table, uint64_t count)
{
    int result = reserve(tables, table, count);
    if (!result)
        tables->sizes[table] += (uint32_t)count;
    return result;
}

static int add_string(struct rt_tables *tables, uint32_t id, const uint64_t *row, struct rt_span *bytes)
{
    if (row[0] > RT_MAX_STRING)
        return -E2BIG;
    if (!row[0] || row[0] > rt_span_size(bytes) || row[1] >= id)
        return -EBADMSG;
    /* The leading NUL keeps offset 0 for lost strings. */
    if (!tables->bytes.size)
        rt_buffer_put_byte(&tables->bytes, 0);
    tables->strings[id] = (struct rt_table_string){tables->bytes.size, (uint32_t)row[0], (uint32_t)row[1]};
    rt_buffer_put(&tables->bytes, bytes->at, row[0]);
    rt_buffer_put_byte(&tables->bytes, 0);
    bytes->at += row[0];
    return tables->bytes.failed ? -ENOMEM : 0;
}

static int add_method(struct rt_tables *tables, uint32_t id, const uint64_t *row)
{
    uint32_t strings = tables->sizes[RT_TABLE_STRINGS];
    if (!row[0] || row[0] > strings || row[1] > strings || row[2] > UINT32_MAX || row[4] > strings ||
        row[5] > strings)
        return -EBADMSG;
    if (!rt_tables_use_string(tables, row[0]) || !rt_tables_use_string(tables, row[1]) ||
        !rt_tables_use_string(tables, row[4]) || !rt_tables_use_string(tables, row[5]))
        return -E2BIG;
    tables->methods[id] = (struct rt_table_method){(uint32_t)row[0],
                                                   (uint32_t)row[1],
                                                   rt_signed_decode((uint32_t)row[2]),
                                                   (uint32_t)RT_MIN(row[3], RT_METHOD_OTHER),
                                                   (uint32_t)row[4],
                                                   (uint32_t)row[5],
                                                   row[6]};
    return 0;
}

static int add_frame(struct rt_tables *tables, uint32_t id, const uint64_t *row)
{
    if (!row[0] || row[0] > tables->sizes[RT_TABLE_METHODS] || row[1] > UINT32_MAX)
        return -EBADMSG;
    tables->frames[id] = (struct rt_frame){(uint32_t)row[0], rt_signed_decode((uint32_t)row[1])};
    return 0;
}

static int add_stack(struct rt_tables *tables, uint32_t id, const uint64_t *row)
{
    if (!row[0])
        return -ELOOP;
    if (row[0] > id || !row[1] || row[1] > tables->sizes[RT_TABLE_FRAMES])
        return -EBADMSG;
    uint32_t parent = id - (uint32_t)row[0];
    tables->stacks[id] =
        (struct rt_stack){parent, (uint32_t)row[1], rt_tables_stack(tables, parent).depth + 1};
    return tables->stacks[id].depth > RT_MAX_DEPTH ? -E2BIG : 0;
}

int rt_tables_add_rows(struct rt_tables *tables, enum rt_table table, uint64_t count, struct rt_span *columns)
{
    /* No table has zeros in its first column, so the column's size bounds what a count can make us allocate.
     */
    int result = count > RT_MAX_ENTRIES - tables->sizes[table] ? -E2BIG
                 : count > rt_span_size(&columns[0])           ? -EBADMSG
                                                               : 0;
    for (uint64_t row[METHOD_COLUMNS] = {0}, done = 0; !result && done < count; done++) {
        if (done % ROWS_AT_ONCE == 0 && (result = reserve(tables, table, RT_MIN(count - done, ROWS_AT_ONCE))))
            return result;
        for (size_t column = 0; column < (table == RT_TABLE_METHODS ? METHOD_COLUMNS : 2U); column++)
            if (!rt_column_next(&columns[column], &row[column]))
                return -EBADMSG;
        uint32_t id = tables->sizes[table] + 1;
        result = table == RT_TABLE_STACKS    ? add_stack(tables, id, row)
                 : table == RT_TABLE_FRAMES  ? add_frame(tables, id, row)
                 : table == RT_TABLE_METHODS ? add_method(tables, id, row)
                                             : add_string(tables, id, row, &columns[2]);
        tables->sizes[table] += !result;
    }
    return result;
}

static bool has_string(const struct rt_tables *tables, uint32_t id)
{
    return id && id <= tables->sizes[RT_TABLE_STRINGS] && tables->strings[id].offset;
}

struct rt_text rt_tables_string(const struct rt_tables *tables, uint32_t id)
{
    if (!has_string(tables, id))
        return rt_text_of(id ? "[lost]" : "");
    const struct rt_table_string *string = &tables->strings[id];
    struct rt_text text = {tables->bytes.bytes + string->offset, string->size, NULL};
    if (string->encoding)
        text.encoding = has_string(tables, string->encoding)
                            ? tables->bytes.bytes + tables->strings[string->encoding].offset
                            : "BINARY";
    return text;
}

struct rt_method rt_tables_method(const struct rt_tables *tables, uint32_t id)
{
    if (!id || id > tables->sizes[RT_TABLE_METHODS] || !has_string(tables, tables->methods[id].name))
        return (struct rt_method){rt_text_of("[lost]"), rt_text_of(""), 0,
                                  RT_METHOD_MARKER,     rt_text_of(""), rt_text_of("")};
    const struct rt_table_method *method = &tables->methods[id];
    return (struct rt_method){rt_tables_string(tables, method->name),
                              rt_tables_string(tables, method->file),
                              method->line,
                              method->kind,
                              rt_tables_string(tables, method->module),
                              rt_tables_string(tables, method->build_id),
                              method->offset};
}

struct rt_frame rt_tables_frame(const struct rt_tables *tables, uint32_t id)
{
    return id && id <= tables->sizes[RT_TABLE_FRAMES] ? tables->frames[id] : (struct rt_frame){0};
}

struct rt_stack rt_tables_stack(const struct rt_tables *tables, uint32_t id)
{
    if (id && id <= tables->sizes[RT_TABLE_STACKS] && tables->stacks[id].depth)
        return tables->stacks[id];
    return (struct rt_stack){.depth = id != 0};
}
