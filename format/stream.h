/* One thread's events on their way into a chunk, in lanes. Zeroed is empty. */
#ifndef RT_STREAM_H
#define RT_STREAM_H

#include "columns.h"
#include "events.h"
#include "open_calls.h"

struct rt_stream_lane {
    uint64_t count;
    uint64_t base; /* these two in time units */
    uint64_t last;
    struct rt_buffer columns[RT_COLUMN_OVERFLOW + 1];
    struct rt_buffer fields; /* each event's kind and values, turned into columns when the chunk is written */
};

struct rt_stream {
    struct rt_stream_lane lanes[RT_LANE_COUNT];
    uint64_t sample_end;      /* of the last sample's interval */
    uint64_t lane_sample_end; /* the same, but 0 at the start of each chunk */
};

/* Scratch space for rt_stream_put. Zeroed is empty. */
struct rt_stream_scratch {
    struct rt_buffer columns[RT_EVENT_COLUMNS];
    struct rt_buffer body;
};

void rt_stream_free(struct rt_stream *stream);
void rt_stream_scratch_free(struct rt_stream_scratch *scratch);

/* The time of the latest event in any lane, in units. */
uint64_t rt_stream_latest(const struct rt_stream *stream);

/* Adds an event's code and time, which is in units and no earlier than the lane's `last`. */
static inline void rt_stream_add(struct rt_stream_lane *lane, uint64_t code, uint64_t time)
{
    if (!lane->count++)
        lane->base = lane->last = time;
    uint64_t delta = time - lane->last;
    lane->last = time;
    rt_buffer_put_varint(&lane->columns[RT_COLUMN_CODES], code);
    rt_buffer_put_byte(&lane->columns[RT_COLUMN_DELTAS],
                       delta < RT_LONG_DELTA ? (uint8_t)delta : RT_LONG_DELTA);
    if (delta >= RT_LONG_DELTA)
        rt_buffer_put_varint(&lane->columns[RT_COLUMN_OVERFLOW], delta - RT_LONG_DELTA);
}

/* Adds calls and returns to a lane that has events already, for as long as nothing is unusual about them:
 * their times are valid, their methods are at most `methods`, and `fiber` has room. Returns how many. */
size_t rt_stream_add_calls(struct rt_stream_lane *lane, struct rt_open_fiber *fiber,
                           const struct rt_call *calls, size_t count, uint32_t unit, uint32_t methods);

/* Adds the fields of an event other than a call. Returns an upper bound on their size. */
size_t rt_stream_add_fields(struct rt_stream *stream, const struct rt_event *event);
/* The same for an allocation, without the table of kinds. */
size_t rt_stream_add_alloc(struct rt_stream *stream, const struct rt_event *event);

/* Appends the events block, if there are events, and starts over for the next chunk. */
void rt_stream_put(struct rt_stream *stream, uint32_t thread, uint32_t unit,
                   struct rt_stream_scratch *scratch, struct rt_buffer *out);

#endif
