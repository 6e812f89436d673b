#include "stream.h"

#include "budget.h"

enum {
    LONGEST_CODE = 4 /* bytes, for the last of RT_MAX_ENTRIES methods */
};

static void free_lane(struct rt_stream_lane *lane)
{
    for (size_t id = 0; id < RT_COUNT(lane->columns); id++)
        rt_buffer_free(&lane->columns[id]);
    rt_buffer_free(&lane->fields);
}

void rt_stream_free(struct rt_stream *stream)
{
    for (size_t index = 0; index < RT_LANE_COUNT; index++)
        free_lane(&stream->lanes[index]);
}

void rt_stream_scratch_free(struct rt_stream_scratch *scratch)
{
    for (size_t id = 0; id < RT_COUNT(scratch->columns); id++)
        rt_buffer_free(&scratch->columns[id]);
    rt_buffer_free(&scratch->body);
}

uint64_t rt_stream_latest(const struct rt_stream *stream)
{
    uint64_t latest = 0;
    for (size_t index = 0; index < RT_LANE_COUNT; index++)
        latest = RT_MAX(latest, stream->lanes[index].last);
    return latest;
}

/* Appends a call's code or a return's. Which it is can't be predicted, so the usual sizes take no branch. */
static inline uint8_t *put_code(uint8_t *out, uint32_t method)
{
    uint32_t code = (method + RT_CALL_CODE_BASE) & -(uint32_t)(method != 0);
    for (; code >= 1 << 14; code >>= 7)
        *out++ = (uint8_t)(code | 0x80);
    uint32_t is_long = code >= 0x80;
    out[0] = (uint8_t)(code | is_long << 7);
    out[1] = (uint8_t)(code >> 7);
    return out + 1 + is_long;
}

size_t rt_stream_add_calls(struct rt_stream_lane *lane, struct rt_open_fiber *fiber,
                           const struct rt_call *calls, size_t count, uint32_t unit, uint32_t methods)
{
    struct rt_buffer *codes = &lane->columns[RT_COLUMN_CODES];
    struct rt_buffer *deltas = &lane->columns[RT_COLUMN_DELTAS];
    if (!rt_buffer_reserve(codes, count * LONGEST_CODE) || !rt_buffer_reserve(deltas, count))
        return 0;
    uint8_t *code = (uint8_t *)codes->bytes + codes->size;
    uint8_t *delta = (uint8_t *)deltas->bytes + deltas->size;
    uint32_t *open = fiber->methods;
    size_t depth = fiber->depth;
    const size_t room = RT_MIN(fiber->capacity, RT_MAX_DEPTH - fiber->is_partial);
    const bool can_shift = !(unit & (unit - 1));
    const int shift = __builtin_ctz(unit);
    uint64_t last = lane->last;
    size_t added = 0;
    for (; added < count; added++) {
        uint64_t time = calls[added].time;
        uint32_t method = calls[added].method;
        if (time > RT_MAX_TIME || method > methods || depth >= room)
            break;
        time = can_shift ? time >> shift : time / unit;
        uint64_t step = RT_MAX(time, last) - last;
        last += step;
        if (step >= RT_LONG_DELTA) {
            rt_buffer_put_varint(&lane->columns[RT_COLUMN_OVERFLOW], step - RT_LONG_DELTA);
            step = RT_LONG_DELTA;
        }
        delta[added] = (uint8_t)step;
        code = put_code(code, method);
        open[depth] = method;
        depth += 2 * (size_t)(method != 0);
        depth -= depth > 0;
    }
    codes->size = (size_t)(code - (uint8_t *)codes->bytes);
    deltas->size += added;
    fiber->depth = depth;
    lane->last = last;
    lane->count += added;
    return added;
}

size_t rt_stream_add_fields(struct rt_stream *stream, const struct rt_event *event)
{
    const struct rt_kind *kind = &rt_kinds[event->kind];
    struct rt_buffer *fields = &stream->lanes[kind->lane].fields;
    size_t before = fields->size;
    struct rt_event sample;
    if (event->kind == RT_EVENT_SAMPLE) {
        sample = *event;
        sample.sample.begin -= stream->lane_sample_end;
        stream->sample_end = stream->lane_sample_end = event->sample.begin + event->sample.weight;
        event = &sample;
    }
    rt_buffer_put_varint(fields, event->kind);
    for (const struct rt_field *field = kind->fields; field->type; field++)
        rt_buffer_put_varint(fields, rt_field_get(event, *field));
    return fields->size - before;
}

size_t rt_stream_add_alloc(struct rt_stream *stream, const struct rt_event *event)
{
    struct rt_buffer *fields = &stream->lanes[RT_LANE_POINTS].fields;
    if (!rt_buffer_reserve(fields, 1 + 3 * RT_VARINT_BYTES))
        return 0;
    char *start = fields->bytes + fields->size;
    char *out = rt_varint_encode(start, RT_EVENT_ALLOC);
    out = rt_varint_encode(out, event->alloc.weight);
    out = rt_varint_encode(out, event->alloc.class_name);
    out = rt_varint_encode(out, event->alloc.stack);
    fields->size += (size_t)(out - start);
    return (size_t)(out - start);
}

/* Copies the varint at `at`, and returns its end. */
static inline const char *move_varint(const char *at, struct rt_buffer *column)
{
    char spare[RT_VARINT_BYTES];
    bool has_room = rt_buffer_reserve(column, RT_VARINT_BYTES);
    char *out = has_room ? column->bytes + column->size : spare;
    size_t size = 0;
    for (char byte = (char)0x80; byte & 0x80; size++)
        out[size] = byte = at[size];
    column->size += has_room ? size : 0;
    return at + size;
}

/* Returns a number of columns past which all are empty. */
static size_t transpose(struct rt_buffer *fields, struct rt_buffer *columns)
{
    size_t used = RT_COLUMN_OVERFLOW + 1;
    if (!fields->size || fields->failed)
        return used;
    for (const char *at = fields->bytes, *end = at + fields->size; at < end;) {
        size_t kind = (uint8_t)*at++;
        size_t id = kind * RT_KIND_COLUMNS;
        for (const struct rt_field *field = rt_kinds[kind].fields; field->type; field++) {
            at = move_varint(at, &columns[id++]);
            used = RT_MAX(used, id);
        }
    }
    rt_buffer_clear(fields);
    return used;
}

static void put_lane(struct rt_stream_lane *lane, struct rt_stream_scratch *scratch)
{
    rt_buffer_put_varint(&scratch->body, lane->count);
    rt_buffer_put_varint(&scratch->body, lane->base);
    scratch->body.failed |= lane->fields.failed;
    size_t used = transpose(&lane->fields, scratch->columns);
    /* The set is written from one array, so lend it the lane's own columns. */
    memcpy(scratch->columns, lane->columns, sizeof lane->columns);
    rt_put_columns(&scratch->body, scratch->columns, used, RT_COLUMN_OVERFLOW);
    memcpy(lane->columns, scratch->columns, sizeof lane->columns);
    memset(scratch->columns, 0, sizeof lane->columns);
    lane->count = 0;
}

void rt_stream_put(struct rt_stream *stream, uint32_t thread, uint32_t unit,
                   struct rt_stream_scratch *scratch, struct rt_buffer *out)
{
    size_t used = 0;
    for (size_t index = 0; index < RT_LANE_COUNT; index++)
        used += stream->lanes[index].count > 0;
    if (!used) {
        rt_stream_free(stream);
        return;
    }
    rt_buffer_put_varint(&scratch->body, thread);
    rt_buffer_put_varint(&scratch->body, unit);
    rt_buffer_put_varint(&scratch->body, used);
    uint64_t latest = rt_stream_latest(stream);
    for (struct rt_stream_lane *lane = stream->lanes; lane < stream->lanes + RT_LANE_COUNT; lane++) {
        /* If each thread kept the room of its busiest chunk, memory would grow as they take turns. */
        bool is_roomy = lane->count < lane->columns[RT_COLUMN_DELTAS].capacity / 4;
        if (lane->count)
            put_lane(lane, scratch);
        if (is_roomy)
            free_lane(lane);
        lane->last = latest;
    }
    stream->lane_sample_end = 0;
    rt_put_block(out, RT_BLOCK_EVENTS, &scratch->body);
}
