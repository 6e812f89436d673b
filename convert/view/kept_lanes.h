/* The sink that keeps a timeline for rt-view: a lane for each track and for each counter, with its boxes in
 * series. Times are on the clock of the lane's run. Functions that return int give 0 or a negative errno. */
#ifndef RT_KEPT_LANES_H
#define RT_KEPT_LANES_H

#include "overview_json.h"
#include "series.h"

#define RT_LONGEST_BOX_TEXT 2000

/* Spans need not nest, so each takes the highest row that is free, and each row is a series of its own. Any
 * other lane has one. */
struct rt_lane_row {
    struct rt_series series;
    bool is_taken; /* by a span that is still open, of which these are known: */
    uint64_t begin;
    struct rt_buffer name;
};

struct rt_kept_lane {
    uint32_t track;
    uint32_t thread;
    enum rt_track_kind kind;
    uint32_t number;
    uint32_t depth;   /* of its closed boxes; 0 if it has none */
    uint32_t counter; /* the location that names it, or 0 */
    struct rt_lane_row **rows;
    size_t row_count;
    size_t row_capacity;
};

struct rt_kept_lanes {
    struct rt_sink sink; /* first, so that the two have one address */
    bool has_calls;      /* it keeps either the tracks of calls, or all the others */
    struct rt_kept_lane *lanes;
    size_t count;
    size_t capacity;
    struct rt_map positions; /* by track and counter, plus 1 */
    uint32_t recent;         /* the position of a lane that is no counter, or 0 */
    size_t tracks_seen;
    struct rt_shelf shelves[RT_LEVELS];
    struct rt_shelf texts;
    struct rt_map moment_locations;
    size_t counter_count;
    uint64_t crowded_out; /* spans for which there was no row */
    struct rt_buffer text;
};

/* `room` is how much its temporary files may take. It must not move after this. */
void rt_kept_lanes_init(struct rt_kept_lanes *lanes, bool has_calls, uint64_t room);
void rt_kept_lanes_free(struct rt_kept_lanes *lanes);

/* Between chunks: adds the lanes that have only open boxes so far. */
int rt_kept_lanes_catch_up(struct rt_kept_lanes *lanes);
/* How many rows the lane needs, with what is open. 0 if there is nothing on it. */
uint32_t rt_kept_lanes_depth(const struct rt_kept_lanes *lanes, const struct rt_kept_lane *lane);
/* Whether the finest detail of some of the past had to make room. */
bool rt_kept_lanes_have_dropped(const struct rt_kept_lanes *lanes);

/* Gives the boxes that touch the range, open ones too, merged to that resolution, children first. */
int rt_kept_lanes_read(struct rt_kept_lanes *lanes, const struct rt_kept_lane *lane, uint64_t begin,
                       uint64_t end, uint64_t resolution, rt_box_reader *reader, void *context);
/* Replaces `out` with the text of a box that isn't a counter's. */
int rt_kept_lanes_text(const struct rt_kept_lanes *lanes, const struct rt_box *box, struct rt_buffer *out);

#endif
