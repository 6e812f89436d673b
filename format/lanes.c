#include "lanes.h"

#include "budget.h"

#include <errno.h>

/* Moves a lane's time on to its next event. */
static inline bool step(const struct rt_lanes *lanes, struct rt_lane_cursor *lane)
{
    if (!lane->remaining) {
        lane->time = UINT64_MAX;
        return true;
    }
    lane->remaining--;
    uint64_t delta = *lane->columns[RT_COLUMN_DELTAS].at++;
    if (delta == RT_LONG_DELTA) {
        uint64_t more;
        if (!rt_column_next(&lane->columns[RT_COLUMN_OVERFLOW], &more) || more > RT_MAX_TIME)
            return false;
        delta += more;
    }
    lane->time += delta;
    return lane->time <= lanes->last_unit;
}

void rt_lanes_close(struct rt_lanes *lanes)
{
    lanes->count = 0;
    lanes->current = NULL;
}

int rt_lanes_open(struct rt_lanes *lanes, struct rt_span block, const struct rt_header *header,
                  const uint32_t table_sizes[RT_TABLE_COUNT])
{
    rt_lanes_close(lanes);
    uint64_t thread;
    uint64_t count;
    if (!rt_span_varint(&block, &thread) || !rt_span_varint(&block, &lanes->unit) ||
        !rt_span_varint(&block, &count) || thread > UINT32_MAX || !lanes->unit ||
        lanes->unit > RT_MAX_TIME_UNIT || count > RT_MAX_LANES)
        return -EBADMSG;
    lanes->thread = (uint32_t)thread;
    lanes->header = header;
    lanes->table_sizes = table_sizes;
    lanes->last_unit = header->last_time / lanes->unit;
    for (struct rt_lane_cursor *lane = lanes->lanes; lane < lanes->lanes + count; lane++) {
        lane->sample_end = 0;
        if (!rt_span_varint(&block, &lane->remaining) || !rt_span_varint(&block, &lane->time) ||
            lane->time > RT_MAX_TIME || !rt_span_columns(&block, lane->columns, RT_EVENT_COLUMNS) ||
            lane->remaining != rt_span_size(&lane->columns[RT_COLUMN_DELTAS]) || !step(lanes, lane) ||
            (lane->time != UINT64_MAX && lane->time * lanes->unit < header->first_time))
            return -EBADMSG;
    }
    lanes->count = count;
    return 0;
}

/* Finds the lane whose event comes first, and for how long that will hold. */
static bool choose_lane(struct rt_lanes *lanes)
{
    struct rt_lane_cursor *end = lanes->lanes + lanes->count;
    struct rt_lane_cursor *first = NULL;
    for (struct rt_lane_cursor *lane = lanes->lanes; lane < end; lane++)
        if (lane->time < (first ? first->time : UINT64_MAX))
            first = lane;
    lanes->current = first;
    lanes->turn_ends = UINT64_MAX;
    for (struct rt_lane_cursor *lane = lanes->lanes; first && lane < end; lane++)
        if (lane != first && lane->time != UINT64_MAX)
            lanes->turn_ends = RT_MIN(lanes->turn_ends, lane->time + (lane > first));
    return first != NULL;
}

static bool read_fields(const struct rt_lanes *lanes, struct rt_lane_cursor *lane, uint64_t code,
                        struct rt_event *event)
{
    if (code >= RT_KIND_COUNT) {
        event->kind = RT_EVENT_UNKNOWN;
        return true;
    }
    event->kind = (enum rt_event_kind)code;
    const struct rt_kind *kind = &rt_kinds[code];
    struct rt_span *column = &lane->columns[code * RT_KIND_COLUMNS];
    for (const struct rt_field *field = kind->fields; field->type; field++, column++) {
        uint64_t value;
        if (field->type == RT_FIELD_UNUSED)
            continue;
        if (!rt_column_next(column, &value) || value > rt_field_limit(*field, lanes->table_sizes))
            return false;
        rt_field_set(event, *field, value);
    }
    if (code == RT_EVENT_SAMPLE) {
        event->sample.begin += lane->sample_end;
        lane->sample_end = event->sample.begin + event->sample.weight;
    }
    uint64_t first;
    uint64_t last;
    return rt_kind_fits_thread(kind, lanes->thread) && rt_event_extent(event, &first, &last) &&
           first >= lanes->header->first_time && last <= lanes->header->last_time;
}

static bool read_alloc(const struct rt_lanes *lanes, struct rt_lane_cursor *lane, struct rt_event *event)
{
    struct rt_span *columns = &lane->columns[(size_t)RT_EVENT_ALLOC * RT_KIND_COLUMNS];
    uint64_t weight;
    uint64_t class_name;
    uint64_t stack;
    if (!rt_column_next(&columns[0], &weight) || !rt_column_next(&columns[1], &class_name) ||
        !rt_column_next(&columns[2], &stack))
        return false;
    event->kind = RT_EVENT_ALLOC;
    event->alloc.weight = weight;
    event->alloc.class_name = (uint32_t)class_name;
    event->alloc.stack = (uint32_t)stack;
    return lanes->thread && rt_alloc_is_valid(weight, class_name, stack, lanes->table_sizes);
}

static inline bool has_event(struct rt_lanes *lanes)
{
    return (lanes->current && lanes->current->time < lanes->turn_ends) || choose_lane(lanes);
}

int rt_lanes_next(struct rt_lanes *lanes, struct rt_event *event)
{
    if (!has_event(lanes))
        return 0;
    struct rt_lane_cursor *lane = lanes->current;
    uint64_t code;
    if (!rt_span_varint(&lane->columns[RT_COLUMN_CODES], &code))
        return -EBADMSG;
    event->thread = lanes->thread;
    event->time = lane->time * lanes->unit;
    bool is_valid;
    if (code == RT_EVENT_RETURN || code > RT_CALL_CODE_BASE) {
        uint64_t method = code ? code - RT_CALL_CODE_BASE : 0;
        event->kind = code ? RT_EVENT_CALL : RT_EVENT_RETURN;
        event->call.method = (uint32_t)method;
        is_valid = lanes->thread && method <= lanes->table_sizes[RT_TABLE_METHODS];
    } else if (code == RT_EVENT_ALLOC) {
        is_valid = read_alloc(lanes, lane, event);
    } else {
        is_valid = read_fields(lanes, lane, code, event);
    }
    return is_valid && step(lanes, lane) ? 1 : -EBADMSG;
}

/* Takes calls and returns from the current lane for as long as nothing is unusual: a code of one or two
 * bytes, and a valid step of one byte to the next event. No branch depends on which of the two an event is,
 * because a processor can't predict that. */
static size_t take_plain_calls(struct rt_lanes *lanes, struct rt_call *calls, size_t most)
{
    struct rt_lane_cursor *lane = lanes->current;
    const uint8_t *codes = lane->columns[RT_COLUMN_CODES].at;
    const uint8_t *deltas = lane->columns[RT_COLUMN_DELTAS].at;
    const uint32_t methods = lanes->table_sizes[RT_TABLE_METHODS];
    const uint64_t unit = lanes->unit;
    const uint64_t end = RT_MIN(lanes->turn_ends, lanes->last_unit + 1);
    uint64_t time = lane->time;
    most = RT_MIN(most, RT_MIN(lane->remaining, rt_span_size(&lane->columns[RT_COLUMN_CODES]) / 2));
    size_t count = 0;
    for (; count < most; count++) {
        uint32_t is_long = codes[0] >> 7;
        uint32_t high = codes[1] & -is_long;
        uint32_t code = (codes[0] & 0x7f) | high << 7;
        uint32_t method = (code - RT_CALL_CODE_BASE) & -(uint32_t)(code != 0);
        uint64_t next = time + deltas[count];
        if (high >= 0x80 || method > methods || code == RT_CALL_CODE_BASE || deltas[count] == RT_LONG_DELTA ||
            next >= end)
            break;
        calls[count].time = time * unit;
        calls[count].method = method;
        codes += 1 + is_long;
        time = next;
    }
    lane->columns[RT_COLUMN_CODES].at = codes;
    lane->columns[RT_COLUMN_DELTAS].at += count;
    lane->remaining -= count;
    lane->time = time;
    return count;
}

/* Takes the current lane's event if it is a valid call or return, and otherwise changes nothing. */
static bool take_any_call(struct rt_lanes *lanes, struct rt_call *call)
{
    struct rt_lane_cursor *lane = lanes->current;
    struct rt_span codes = lane->columns[RT_COLUMN_CODES];
    uint64_t code;
    if (!codes.at || !rt_span_varint(&codes, &code) || (code != RT_EVENT_RETURN && code <= RT_CALL_CODE_BASE))
        return false;
    struct rt_span columns[RT_COLUMN_OVERFLOW + 1];
    memcpy(columns, lane->columns, sizeof columns);
    uint64_t time = lane->time;
    uint64_t remaining = lane->remaining;
    struct rt_event event = {0};
    if (rt_lanes_next(lanes, &event) > 0) {
        *call = (struct rt_call){event.time, event.call.method};
        return true;
    }
    memcpy(lane->columns, columns, sizeof columns);
    lane->time = time;
    lane->remaining = remaining;
    return false;
}

size_t rt_lanes_calls(struct rt_lanes *lanes, struct rt_call *calls, size_t most)
{
    size_t count = 0;
    while (count < most && lanes->thread && has_event(lanes)) {
        count += take_plain_calls(lanes, calls + count, most - count);
        if (count == most || !take_any_call(lanes, &calls[count]))
            break;
        count++;
    }
    return count;
}
