#include "stream.h"

#include "budget.h"

void rt_stream_free(struct rt_stream *stream)
{
    for (struct rt_stream_lane *lane = stream->lanes; lane < stream->lanes + RT_LANE_COUNT; lane++) {
        for (size_t id = 0; id < RT_COUNT(lane->columns); id++)
            rt_buffer_free(&lane->columns[id]);
        rt_buffer_free(&lane->fields);
    }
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

size_t rt_stream_add_fields(struct rt_stream *stream, const struct rt_event *event)
{
    const struct rt_kind *kind = &rt_kinds[event->kind];
    struct rt_buffer *fields = &stream->lanes[kind->lane].fields;
    size_t before = fields->size;
    struct rt_event stored = *event;
    if (event->kind == RT_EVENT_SAMPLE) {
        stored.sample.begin -= stream->lane_sample_end;
        stream->sample_end = stream->lane_sample_end = event->sample.begin + event->sample.weight;
    }
    rt_buffer_put_varint(fields, event->kind);
    for (const struct rt_field *field = kind->fields; field->type; field++)
        rt_buffer_put_varint(fields, rt_field_get(&stored, *field));
    return fields->size - before;
}

static void transpose(struct rt_buffer *fields, struct rt_buffer *columns)
{
    if (!fields->size || fields->failed)
        return;
    struct rt_span span = {(uint8_t *)fields->bytes, (uint8_t *)fields->bytes + fields->size};
    uint64_t kind;
    uint64_t value;
    while (rt_span_varint(&span, &kind))
        for (size_t field = 0; rt_kinds[kind].fields[field].type && rt_span_varint(&span, &value); field++)
            rt_buffer_put_varint(&columns[kind * RT_KIND_COLUMNS + field], value);
    rt_buffer_clear(fields);
}

static void put_lane(struct rt_stream_lane *lane, struct rt_stream_scratch *scratch)
{
    rt_buffer_put_varint(&scratch->body, lane->count);
    rt_buffer_put_varint(&scratch->body, lane->base);
    scratch->body.failed |= lane->fields.failed;
    transpose(&lane->fields, scratch->columns);
    /* The set is written from one array, so lend it the lane's own columns. */
    memcpy(scratch->columns, lane->columns, sizeof lane->columns);
    rt_put_columns(&scratch->body, scratch->columns, RT_EVENT_COLUMNS, RT_COLUMN_OVERFLOW);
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
    if (!used)
        return;
    rt_buffer_put_varint(&scratch->body, thread);
    rt_buffer_put_varint(&scratch->body, unit);
    rt_buffer_put_varint(&scratch->body, used);
    uint64_t latest = rt_stream_latest(stream);
    for (struct rt_stream_lane *lane = stream->lanes; lane < stream->lanes + RT_LANE_COUNT; lane++) {
        if (lane->count)
            put_lane(lane, scratch);
        lane->last = latest;
    }
    stream->lane_sample_end = 0;
    rt_put_block(out, RT_BLOCK_EVENTS, &scratch->body);
}
