/* Decodes one events block, merging its lanes into time order. */
#ifndef RT_LANES_H
#define RT_LANES_H

#include "columns.h"
#include "events.h"

struct rt_lane_cursor {
    uint64_t remaining;
    uint64_t time; /* of its next event, in units; UINT64_MAX when it has none */
    uint64_t sample_end;
    struct rt_span columns[RT_EVENT_COLUMNS];
};

/* Zeroed is a block with no events. */
struct rt_lanes {
    const uint32_t *table_sizes;
    const struct rt_header *header;
    uint32_t thread;
    uint64_t unit;
    uint64_t last_unit; /* the chunk's last time, in units */
    size_t count;
    struct rt_lane_cursor *current;
    uint64_t turn_ends; /* `current` stays first while its time is below this */
    size_t look_ahead;  /* how many calls are decoded at once */
    struct rt_lane_cursor lanes[RT_MAX_LANES];
};

/* Keeps pointers into the block, and to the header and the sizes. Returns 0 or -EBADMSG. */
int rt_lanes_open(struct rt_lanes *lanes, struct rt_span block, const struct rt_header *header,
                  const uint32_t table_sizes[RT_TABLE_COUNT]);
void rt_lanes_close(struct rt_lanes *lanes);
/* Returns 1, 0 at the block's end, or -EBADMSG. */
int rt_lanes_next(struct rt_lanes *lanes, struct rt_event *event);
/* Takes the calls and returns that rt_lanes_next would give next, up to `most`, and returns how many. */
size_t rt_lanes_calls(struct rt_lanes *lanes, struct rt_call *calls, size_t most);
/* How many of the lane's next events, up to `most`, have a step of one byte to an event before `end`. `most`
 * is no more than `remaining`. */
size_t rt_lane_plain_steps(const struct rt_lane_cursor *lane, size_t most, uint64_t end);

#endif
