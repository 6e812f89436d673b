#include "splice.h"

#include "budget.h"
#include "decoder.h"
#include "seeking.h"
#include "writing.h"

#include <errno.h>

/* An entry is 0, or has the writer's code as it is stored, the size of that, and the writer's method. */
enum {
    SHORT_CODES = 1 << 14, /* take one or two bytes */
    ENTRIES =
        2 * SHORT_CODES, /* the first two bytes of a longer code lead to the upper half, which is empty */
    SIZE_SHIFT = 16,
    METHOD_SHIFT = 18,
    RETURN_ENTRY = 1 << SIZE_SHIFT | RT_EVENT_RETURN,
};

void rt_splice_free(struct rt_splice *splice)
{
    rt_free(splice->entries);
}

void rt_splice_forget(struct rt_splice *splice)
{
    if (splice->used)
        memset(splice->entries, 0, splice->used * sizeof *splice->entries);
    splice->used = 0;
}

int rt_splice_learn(struct rt_splice *splice, uint32_t from, uint32_t to)
{
    if (!from || !to || RT_MAX(from, to) >= SHORT_CODES - RT_CALL_CODE_BASE)
        return 0;
    if (!splice->entries && !(splice->entries = rt_allocate(ENTRIES, sizeof *splice->entries)))
        return -ENOMEM;
    uint8_t code[RT_VARINT_BYTES] = {0};
    uint32_t size = (uint32_t)(rt_varint_encode((char *)code, RT_CALL_CODE_BASE + to) - (char *)code);
    splice->entries[RT_EVENT_RETURN] = RETURN_ENTRY;
    splice->entries[RT_CALL_CODE_BASE + from] =
        to << METHOD_SHIFT | size << SIZE_SHIFT | code[1] << 8 | code[0];
    splice->used = RT_MAX(splice->used, RT_CALL_CODE_BASE + from + 1);
    return 0;
}

/* Moves up to `most` codes and the reader's time, and follows them in `fiber`. Returns how many, and counts
 * the calls among them. */
static size_t move_codes(const uint32_t *entries, struct rt_lane_cursor *from, struct rt_buffer *to,
                         struct rt_open_fiber *fiber, size_t most, size_t *call_count)
{
    const uint8_t *codes = from->columns[RT_COLUMN_CODES].at;
    const uint8_t *deltas = from->columns[RT_COLUMN_DELTAS].at;
    uint8_t *out = (uint8_t *)to->bytes + to->size;
    uint32_t *open = fiber->methods;
    const size_t room = RT_MIN(fiber->capacity, RT_MAX_DEPTH - fiber->is_partial);
    size_t depth = fiber->depth;
    uint64_t time = from->time;
    size_t calls = 0;
    size_t count = 0;
    for (; count < most && depth < room; count++) {
        uint32_t is_long = codes[0] >> 7;
        uint32_t entry = entries[(codes[0] & 0x7f) | (codes[1] & -is_long) << 7];
        if (!entry)
            break;
        codes += 1 + is_long;
        time += deltas[count];
        out[0] = (uint8_t)entry;
        out[1] = (uint8_t)(entry >> 8);
        out += entry >> SIZE_SHIFT & 3;
        size_t is_call = entry != RETURN_ENTRY;
        open[depth] = entry >> METHOD_SHIFT;
        calls += is_call;
        depth += 2 * is_call;
        depth -= depth > 0;
    }
    from->columns[RT_COLUMN_CODES].at = codes;
    from->time = time;
    to->size = (size_t)(out - (uint8_t *)to->bytes);
    fiber->depth = depth;
    *call_count = calls;
    return count;
}

static size_t move_calls(const struct rt_splice *splice, struct rt_lanes *lanes, struct rt_writer *writer,
                         uint64_t end)
{
    struct rt_lane_cursor *from = lanes->current;
    struct rt_stream_lane *to = &writer->recent->stream.lanes[RT_LANE_CODE];
    struct rt_buffer *deltas = &to->columns[RT_COLUMN_DELTAS];
    /* The reader is a step ahead: it has taken the delta of its next event already. */
    uint64_t first_step = from->time - to->last;
    if (!to->count || from->time >= end || first_step >= RT_LONG_DELTA)
        return 0;
    size_t most = RT_MIN(from->remaining, rt_span_size(&from->columns[RT_COLUMN_CODES]) / 2);
    most = rt_lane_plain_steps(from, RT_MIN(most, rt_writing_room_for_calls(writer)), end);
    if (!most || !rt_buffer_reserve(&to->columns[RT_COLUMN_CODES], 2 * most) ||
        !rt_buffer_reserve(deltas, most))
        return 0;
    size_t calls;
    size_t count = move_codes(splice->entries, from, &to->columns[RT_COLUMN_CODES],
                              &writer->recent->calls.current, most, &calls);
    if (!count)
        return 0;
    const uint8_t *steps = from->columns[RT_COLUMN_DELTAS].at;
    rt_buffer_put_byte(deltas, (uint8_t)first_step);
    rt_buffer_put(deltas, steps, count - 1);
    to->last = from->time - steps[count - 1];
    to->count += count;
    from->columns[RT_COLUMN_DELTAS].at += count;
    from->remaining -= count;
    rt_writing_count_calls(writer, calls, count - calls);
    return count;
}

size_t rt_splice_calls(const struct rt_splice *splice, struct rt_reader *reader, struct rt_writer *writer,
                       uint32_t thread, uint64_t until)
{
    struct rt_lanes *lanes = &rt_reader_decoder(reader)->lanes;
    if (!splice->used || !lanes->current || !lanes->thread || lanes->unit != writer->options.time_unit ||
        !thread || writer->recent->row[0] != thread || writer->failure || writer->is_finished ||
        writer->parts_due)
        return 0;
    uint64_t end =
        RT_MIN(RT_MIN(lanes->turn_ends, lanes->last_unit + 1), RT_MIN(until, RT_MAX_TIME) / lanes->unit);
    size_t count = 0;
    for (size_t moved; (moved = move_calls(splice, lanes, writer, end));)
        count += moved;
    return count;
}
