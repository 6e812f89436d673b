#include "synopsis_builder.h"

#include "budget.h"

enum {
    MOST_BYTES = RT_MAX_SYNOPSIS / 2, /* by our estimate, which leaves room for the metadata and the counts */
    ROW_BYTES = 32,                   /* about the most that a row takes; it also bounds their number */
    FIXED_BYTES = 2048,
};

static void free_rows(struct rt_open_rows *rows)
{
    rt_free(rows->rows);
    rt_map_free(&rows->positions);
}

void rt_synopsis_builder_free(struct rt_synopsis_builder *builder)
{
    rt_dictionary_free(&builder->dictionary);
    free_rows(&builder->members[0]);
    free_rows(&builder->members[1]);
    free_rows(&builder->remarks);
    rt_rows_free(&builder->uses);
    rt_map_free(&builder->known_uses);
    rt_rows_free(&builder->epochs);
    rt_free(builder->recent_uses);
    memset(builder, 0, sizeof *builder);
}

size_t rt_synopsis_size(const struct rt_synopsis_builder *builder)
{
    return builder->is_given_up ? 0 : FIXED_BYTES + builder->dictionary.unwritten_bytes + builder->row_bytes;
}

static void give_up(struct rt_synopsis_builder *builder)
{
    rt_synopsis_builder_free(builder);
    builder->is_given_up = true;
}

/* Ends every step that adds something. */
static void check(struct rt_synopsis_builder *builder, bool is_sound)
{
    if (!is_sound || builder->dictionary.failure || rt_synopsis_size(builder) > MOST_BYTES)
        give_up(builder);
}

static uint64_t *find_row(const struct rt_open_rows *rows, uint64_t key)
{
    uint32_t position = rt_map_get(&rows->positions, key);
    return position ? rows->rows[position - 1] : NULL;
}

static bool add_row(struct rt_synopsis_builder *builder, struct rt_open_rows *rows, uint64_t key,
                    const uint64_t row[RT_ROW_COLUMNS])
{
    if (RT_RESERVE(rows->rows, rows->capacity, rows->count + 1) || !rows->rows)
        return false;
    memcpy(rows->rows[rows->count++], row, sizeof *rows->rows);
    builder->row_bytes += ROW_BYTES;
    return rt_map_put(&rows->positions, key, (uint32_t)rows->count) == 0;
}

void rt_synopsis_add_use(struct rt_synopsis_builder *builder, const struct rt_dictionary *dictionary,
                         unsigned column, uint32_t string)
{
    if (builder->is_given_up)
        return;
    if (RT_RESERVE(builder->recent_uses, builder->recent_capacity, (size_t)string + 1)) {
        give_up(builder);
        return;
    }
    builder->recent_uses[string] = (uint16_t)(column + 1);
    string = rt_dictionary_copy_string(&builder->dictionary, dictionary, string);
    if (rt_map_get(&builder->known_uses, rt_pair(column, string)))
        return;
    RT_ROWS_ADD(&builder->uses, column, string);
    builder->row_bytes += ROW_BYTES;
    check(builder, rt_map_put(&builder->known_uses, rt_pair(column, string), 1) == 0);
}

static void add_remark(struct rt_synopsis_builder *builder, const struct rt_dictionary *dictionary,
                       const struct rt_event *event)
{
    uint64_t row[RT_ROW_COLUMNS] = {builder->epochs.count, event->kind, event->time, event->thread != 0};
    uint64_t *value = &row[RT_REMARK_FIELDS];
    for (const struct rt_field *field = rt_kinds[event->kind].fields; field->type; field++, value++) {
        *value = rt_field_get(event, *field);
        if (field->type == RT_FIELD_STRING)
            *value = rt_dictionary_copy_string(&builder->dictionary, dictionary, (uint32_t)*value);
    }
    uint64_t key = event->kind == RT_EVENT_LOST ? 2 * row[RT_REMARK_FIELDS + 1] + row[3] : UINT64_MAX;
    uint64_t *earlier = event->kind == RT_EVENT_LOST ? find_row(&builder->remarks, key) : NULL;
    if (earlier && earlier[RT_REMARK_FIELDS] + event->lost.count <= RT_MAX_TIME)
        earlier[RT_REMARK_FIELDS] += event->lost.count;
    else
        check(builder, add_row(builder, &builder->remarks, key, row));
}

static void cover(struct rt_synopsis_builder *builder, uint64_t time)
{
    builder->first_time = builder->has_first_time ? RT_MIN(builder->first_time, time) : time;
    builder->has_first_time = true;
}

void rt_synopsis_note_event(struct rt_synopsis_builder *builder, const struct rt_dictionary *dictionary,
                            const struct rt_event *event)
{
    /* What an import's amounts are, and whether they have times, is more than counts can say. */
    if (event->kind == RT_EVENT_AMOUNT && !builder->is_given_up)
        give_up(builder);
    if (builder->is_given_up)
        return;
    builder->stored[event->kind]++;
    builder->surplus[event->kind] += rt_event_count(event) - 1;
    cover(builder, rt_event_moment(event));
    unsigned column = event->kind * RT_KIND_COLUMNS;
    for (const struct rt_field *field = rt_kinds[event->kind].fields; field->type; field++, column++)
        if (field->type == RT_FIELD_STRING)
            rt_synopsis_note_use(builder, dictionary, column, (uint32_t)rt_field_get(event, *field));
    if (rt_kind_is_remark(event->kind) && !builder->is_given_up)
        add_remark(builder, dictionary, event);
}

static bool add_members(struct rt_synopsis_builder *builder, struct rt_open_rows *rows,
                        const struct rt_dictionary *dictionary, const struct rt_members *members)
{
    for (size_t index = 0; index < members->count; index++) {
        const struct rt_member *member = members->list[index];
        if (!member->is_unwritten)
            continue;
        uint64_t row[RT_ROW_COLUMNS];
        for (size_t column = 0; column < RT_ROW_COLUMNS; column++)
            row[column] =
                column < RT_MEMBER_NUMBERS
                    ? member->row[column]
                    : rt_dictionary_copy_string(&builder->dictionary, dictionary, member->row[column]);
        const uint64_t *latest = find_row(rows, row[0]);
        if ((!latest || memcmp(latest, row, sizeof row) != 0) && !add_row(builder, rows, row[0], row))
            return false;
    }
    return true;
}

void rt_synopsis_note_chunk(struct rt_synopsis_builder *builder, const struct rt_header *header,
                            const struct rt_dictionary *dictionary, const struct rt_roster *roster)
{
    for (enum rt_table table = RT_TABLE_STRINGS; table <= RT_TABLE_METHODS; table++) {
        for (uint32_t id = dictionary->written[table] + 1;
             id <= dictionary->sizes[table] && !builder->is_given_up; id++) {
            if (table == RT_TABLE_STRINGS)
                rt_dictionary_copy_string(&builder->dictionary, dictionary, id);
            else
                rt_dictionary_copy_method(&builder->dictionary, dictionary, id);
            check(builder, true);
        }
    }
    if (builder->is_given_up)
        return;
    cover(builder, header->first_time);
    builder->epoch_chunks++;
    check(builder, add_members(builder, &builder->members[0], dictionary, &roster->processes) &&
                       add_members(builder, &builder->members[1], dictionary, &roster->threads));
}

void rt_synopsis_note_size(struct rt_synopsis_builder *builder, size_t size)
{
    builder->bytes += size;
    builder->epoch_bytes += size;
}

void rt_synopsis_end_epoch(struct rt_synopsis_builder *builder, uint64_t last_time, uint32_t time_unit)
{
    if (builder->is_given_up)
        return;
    RT_ROWS_ADD(&builder->epochs, builder->epoch_bytes, builder->epoch_chunks, last_time - builder->last_time,
                last_time - builder->first_time, time_unit,
                builder->members[1].count - builder->earlier_threads);
    builder->earlier_threads = builder->members[1].count;
    builder->row_bytes += ROW_BYTES;
    builder->last_time = last_time;
    builder->epoch_bytes = builder->epoch_chunks = 0;
    builder->has_first_time = false;
    if (builder->recent_uses)
        memset(builder->recent_uses, 0, builder->recent_capacity * sizeof *builder->recent_uses);
    rt_map_free(&builder->remarks.positions);
    check(builder, true);
}

static void put_open_rows(const struct rt_open_rows *open, enum rt_block_type type, struct rt_rows *rows,
                          struct rt_buffer *out)
{
    for (size_t index = 0; index < open->count; index++)
        rt_rows_add(rows, open->rows[index], RT_ROW_COLUMNS);
    rt_rows_put(rows, type, out);
}

bool rt_synopsis_put(struct rt_synopsis_builder *builder, const struct rt_dictionary *dictionary,
                     const struct rt_roster *roster, struct rt_buffer *out)
{
    if (builder->is_given_up)
        return false;
    struct rt_buffer body = {0};
    struct rt_rows rows = {0};
    rt_dictionary_put(&builder->dictionary, &rows, &body);
    /* The piece's first chunk has defined these strings. */
    for (size_t index = 0; index < roster->meta_count; index++)
        RT_ROWS_ADD(&rows, roster->meta[index][0],
                    rt_dictionary_copy_string(&builder->dictionary, dictionary, roster->meta[index][1]),
                    rt_dictionary_copy_string(&builder->dictionary, dictionary, roster->meta[index][2]));
    rt_rows_put(&rows, RT_BLOCK_META, &body);
    rt_rows_add(&rows, roster->run, RT_COUNT(roster->run));
    rt_rows_put(&rows, RT_BLOCK_RUN, &body);
    put_open_rows(&builder->members[0], RT_BLOCK_PROCESSES, &rows, &body);
    put_open_rows(&builder->members[1], RT_BLOCK_THREADS, &rows, &body);
    rt_rows_put(&builder->epochs, RT_BLOCK_EPOCHS, &body);
    for (size_t kind = 0; kind < RT_COUNT(builder->stored); kind++)
        if (builder->stored[kind])
            RT_ROWS_ADD(&rows, kind, builder->stored[kind], builder->stored[kind] + builder->surplus[kind]);
    rt_rows_put(&rows, RT_BLOCK_COUNTS, &body);
    rt_rows_put(&builder->uses, RT_BLOCK_USES, &body);
    put_open_rows(&builder->remarks, RT_BLOCK_REMARKS, &rows, &body);
    bool is_whole = !body.failed && !builder->dictionary.failure && body.size <= RT_MAX_SYNOPSIS;
    if (is_whole)
        rt_put_block(out, RT_BLOCK_SYNOPSIS, &body);
    rt_rows_free(&rows);
    rt_buffer_free(&body);
    return is_whole;
}
