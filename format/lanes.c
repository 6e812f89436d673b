#include "lanes.h"

#include "budget.h"

#include <errno.h>

enum {
    SHORT_METHODS = (1 << 14) - 1 - RT_CALL_CODE_BASE, /* the last whose code takes one or two bytes */
    GROUP_BYTES = 16,
    MOST_SPLIT_BYTES = 512,
};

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

size_t rt_lane_plain_steps(const struct rt_lane_cursor *lane, size_t most, uint64_t end)
{
    const uint8_t *deltas = lane->columns[RT_COLUMN_DELTAS].at;
    size_t count = 0;
    if (most && lane->time + most * RT_LONG_DELTA < end) {
        const uint8_t *first_long = memchr(deltas, RT_LONG_DELTA, most);
        return first_long ? (size_t)(first_long - deltas) : most;
    }
    for (uint64_t time = lane->time; count < most && deltas[count] != RT_LONG_DELTA; count++)
        if ((time += deltas[count]) >= end)
            break;
    return count;
}

/* Reads two bytes. Gives 0 for a return, and over SHORT_METHODS for a longer code or another kind of event.
 * No branch depends on which it is, because a processor can't predict that. */
static inline uint16_t method_at(const uint8_t *bytes)
{
    uint8_t high = bytes[1] & -(bytes[0] >> 7);
    uint16_t code = (uint16_t)((bytes[0] & 0x7f) | high << 7);
    uint16_t method = (uint16_t)(code - RT_CALL_CODE_BASE) | (uint16_t) - (code == RT_CALL_CODE_BASE);
    return method & (uint16_t) - (code != 0);
}

/* Gives `calls` the methods of the codes that begin in `*size` bytes, which are whole groups, and returns how
 * many. `*size` becomes theirs. Where a code begins depends on the one before, so each byte is decoded as if
 * it began one, which a compiler does for a group at once, and then those that don't are overwritten. */
static size_t split_codes(const uint8_t *restrict bytes, size_t *size, struct rt_call *restrict calls)
{
    const size_t end = *size;
    uint16_t methods[MOST_SPLIT_BYTES];
    uint8_t advances[MOST_SPLIT_BYTES]; /* in `calls`, in bytes, at the byte after this one */
    for (size_t group = 0; group < end; group += GROUP_BYTES)
        for (size_t at = 0; at < GROUP_BYTES; at++) {
            methods[group + at] = method_at(bytes + group + at);
            advances[group + at] = bytes[group + at] < 0x80 ? sizeof *calls : 0;
        }
    struct rt_call *call = calls;
    size_t advance = sizeof *calls;
    for (size_t group = 0; group < end; group += GROUP_BYTES)
#pragma GCC unroll 16
        for (size_t at = 0; at < GROUP_BYTES; at++) {
            call->method = methods[group + at];
            call = (void *)((char *)call + advance);
            advance = advances[group + at];
        }
    *size += !advance;
    return (size_t)(call - calls);
}

/* Takes calls and returns from the current lane for as long as nothing is unusual: a code of one or two
 * bytes, and a valid step of one byte to the next event. It may stop sooner. */
static size_t take_plain_calls(struct rt_lanes *lanes, struct rt_call *calls, size_t most)
{
    struct rt_lane_cursor *lane = lanes->current;
    struct rt_span *codes = &lane->columns[RT_COLUMN_CODES];
    const uint32_t methods = RT_MIN(lanes->table_sizes[RT_TABLE_METHODS], SHORT_METHODS);
    most = RT_MIN(RT_MIN(most, lanes->look_ahead), RT_MIN(lane->remaining, rt_span_size(codes) / 2));
    most = rt_lane_plain_steps(lane, most, RT_MIN(lanes->turn_ends, lanes->last_unit + 1));
    size_t size = most - most % GROUP_BYTES;
    if (size)
        most = split_codes(codes->at, &size, calls);
    else
        for (size_t index = 0; index < most; index++, size += 1 + (codes->at[size] >> 7))
            calls[index].method = method_at(codes->at + size);

    const uint8_t *deltas = lane->columns[RT_COLUMN_DELTAS].at;
    const uint64_t unit = lanes->unit;
    uint64_t time = lane->time;
    size_t count = 0;
#pragma GCC unroll 8
    for (; count < most; count++) {
        if (calls[count].method > methods)
            break;
        calls[count].time = time * unit;
        time += deltas[count];
    }
    /* Where other events are frequent, little is decoded in vain. */
    lanes->look_ahead = count < most ? count + 1 : RT_MIN(2 * lanes->look_ahead + 1, MOST_SPLIT_BYTES);
    if (!count)
        return 0;
    if (count == most)
        codes->at += size;
    for (size_t index = 0; count < most && index < count; index++)
        codes->at += 1 + (*codes->at >> 7);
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
        size_t taken = take_plain_calls(lanes, calls + count, most - count);
        count += taken;
        if (taken >= GROUP_BYTES / 2)
            continue;
        if (count == most || !take_any_call(lanes, &calls[count]))
            break;
        count++;
    }
    return count;
}
