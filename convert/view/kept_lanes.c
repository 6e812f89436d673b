#include "kept_lanes.h"

#include "budget.h"
#include "sink.h"

#include <math.h>
#include <string.h>

/* Names that are all different must not use up the memory. Past these, a name becomes a moment's text. */
#define MOST_MOMENT_NAMES 10000
#define MOST_COUNTERS 1000
#define NO_ROW (UINT64_MAX - 1)

static struct rt_analysis *analysis_of(const struct rt_kept_lanes *lanes)
{
    return lanes->sink.replay->analysis;
}

static bool is_kept(const struct rt_kept_lanes *lanes, uint32_t track)
{
    enum rt_track_kind kind = analysis_of(lanes)->timeline.tracks[track - 1].kind;
    /* Changes of state and pauses give the profile `wall` its stacks where nothing was sampled. */
    if (kind == RT_TRACK_SAMPLES && !lanes->sink.replay->sampled &&
        !analysis_of(lanes)->summary.events[RT_EVENT_AMOUNT])
        return false;
    return kind != RT_TRACK_COUNTS &&
           lanes->has_calls == (kind == RT_TRACK_CALLS || kind == RT_TRACK_OTHER_FIBERS);
}

static struct rt_lane_row *add_row(struct rt_kept_lanes *lanes, struct rt_kept_lane *lane)
{
    struct rt_lane_row *row =
        RT_RESERVE(lane->rows, lane->row_capacity, lane->row_count + 1) ? NULL : rt_allocate(1, sizeof *row);
    if (!row)
        return NULL;
    bool has_states = lane->kind == RT_TRACK_STATES || lane->kind == RT_TRACK_GVL;
    row->series.kind = lane->counter ? RT_MERGE_VALUES : has_states ? RT_MERGE_BY_NAME : RT_MERGE_NESTED;
    row->series.shelves = lanes->shelves;
    return lane->rows[lane->row_count++] = row;
}

/* Finds or adds it. NULL when out of memory. */
static struct rt_kept_lane *lane_of(struct rt_kept_lanes *lanes, uint32_t track_id, uint32_t counter)
{
    if (!counter && lanes->recent && lanes->lanes[lanes->recent - 1].track == track_id)
        return &lanes->lanes[lanes->recent - 1];
    uint32_t position = rt_map_get(&lanes->positions, rt_pair(track_id, counter));
    if (!position) {
        const struct rt_track *track = &analysis_of(lanes)->timeline.tracks[track_id - 1];
        if (RT_RESERVE(lanes->lanes, lanes->capacity, lanes->count + 1))
            return NULL;
        struct rt_kept_lane *lane = &lanes->lanes[lanes->count++];
        *lane =
            (struct rt_kept_lane){track_id, track->thread, track->kind, track->number, .counter = counter};
        position = (uint32_t)lanes->count;
        lanes->counter_count += counter != 0;
        if (!add_row(lanes, lane) || rt_map_put(&lanes->positions, rt_pair(track_id, counter), position))
            return NULL;
    }
    lanes->recent = counter ? lanes->recent : position;
    return &lanes->lanes[position - 1];
}

/* Shelves `lanes->text` for the box. Its extra is the text's place and size. */
static int keep_text(struct rt_kept_lanes *lanes, struct rt_box *box)
{
    size_t size = RT_MIN(lanes->text.size, RT_LONGEST_BOX_TEXT);
    if (size < lanes->text.size) {
        for (size -= strlen("..."); size && (lanes->text.bytes[size] & 0xc0) == 0x80;)
            size--;
        lanes->text.size = size;
        rt_buffer_put_string(&lanes->text, "...");
        size = lanes->text.size;
    }
    lanes->text.size = 0;
    box->extra = size ? rt_shelf_next_place(&lanes->texts) * (RT_LONGEST_BOX_TEXT + 1) + size : 0;
    return lanes->text.failed ? -ENOMEM : size ? rt_shelf_put(&lanes->texts, lanes->text.bytes, size) : 0;
}

int rt_kept_lanes_text(const struct rt_kept_lanes *lanes, const struct rt_box *box, struct rt_buffer *out)
{
    uint64_t place = box->extra / (RT_LONGEST_BOX_TEXT + 1);
    size_t size = box->extra % (RT_LONGEST_BOX_TEXT + 1);
    out->size = 0;
    if (!size || !rt_shelf_still_has(&lanes->texts, place))
        return 0;
    if (!rt_buffer_reserve(out, size))
        return -ENOMEM;
    out->size = size;
    return rt_shelf_get(&lanes->texts, place, out->bytes, size);
}

static int take_slices(struct rt_sink *sink, uint32_t track, const struct rt_slice *slices, size_t count,
                       const struct rt_slice_detail *detail)
{
    struct rt_kept_lanes *lanes = (struct rt_kept_lanes *)sink;
    if (!is_kept(lanes, track))
        return 0;
    struct rt_kept_lane *lane = lane_of(lanes, track, 0);
    int result = lane && !analysis_of(lanes)->names.failed ? 0 : -ENOMEM;
    for (const struct rt_slice *slice = slices; !result && slice < slices + count; slice++) {
        struct rt_box box = {slice->begin, slice->end, 1, 0, slice->location, slice->depth};
        lane->depth = RT_MAX(lane->depth, slice->depth + 1);
        if (detail) {
            rt_describe_call(&lanes->text, &analysis_of(lanes)->names, detail);
            result = keep_text(lanes, &box);
        }
        result = result ? result : rt_series_add(&lane->rows[0]->series, &box);
    }
    return result;
}

static int take_moment(struct rt_sink *sink, uint32_t track, const struct rt_moment *moment)
{
    struct rt_kept_lanes *lanes = (struct rt_kept_lanes *)sink;
    struct rt_names *names = &analysis_of(lanes)->names;
    if (!is_kept(lanes, track) || names->failed)
        return 0;
    struct rt_moment named = *moment;
    struct rt_text name = rt_moment_name(moment);
    bool is_nameless = lanes->moment_locations.count >= MOST_MOMENT_NAMES && moment->kind != RT_EVENT_LOG &&
                       !rt_interner_find(&names->strings, name.bytes, name.size);
    if (is_nameless) {
        named.text = rt_text_of("[other names]");
        rt_buffer_put(&lanes->text, name.bytes, name.size);
        rt_buffer_put_string(&lanes->text, moment->kind == RT_EVENT_MARK ? "" : ": ");
    }
    struct rt_box box = {moment->time, moment->time, 1,
                         .location = rt_moment_location(names, &named, &lanes->moment_locations)};
    bool is_counter =
        moment->kind == RT_EVENT_COUNTER && !is_nameless && isfinite(moment->value) &&
        (lanes->counter_count < MOST_COUNTERS || rt_map_get(&lanes->positions, rt_pair(track, box.location)));
    struct rt_kept_lane *lane = box.location ? lane_of(lanes, track, is_counter ? box.location : 0) : NULL;
    if (!lane)
        return -ENOMEM;
    lane->depth = 1;
    int result = 0;
    if (is_counter) {
        memcpy(&box.extra, &moment->value, sizeof box.extra);
    } else {
        rt_describe_moment(&lanes->text, names, moment);
        result = keep_text(lanes, &box);
    }
    return result ? result : rt_series_add(&lane->rows[0]->series, &box);
}

static int begin_span(struct rt_sink *sink, uint32_t track, uint64_t time, struct rt_text name,
                      uint64_t *place)
{
    struct rt_kept_lanes *lanes = (struct rt_kept_lanes *)sink;
    *place = NO_ROW;
    if (!is_kept(lanes, track))
        return 0;
    struct rt_kept_lane *lane = lane_of(lanes, track, 0);
    size_t index = 0;
    while (lane && index < lane->row_count && lane->rows[index]->is_taken)
        index++;
    if (index == RT_SPAN_TRACKS) {
        lanes->crowded_out++;
        return 0;
    }
    if (!lane || (index == lane->row_count && !add_row(lanes, lane)))
        return -ENOMEM;
    struct rt_lane_row *row = lane->rows[index];
    *place = index;
    row->is_taken = true;
    row->begin = RT_MAX(time, sink->replay->since);
    row->name.size = 0;
    rt_buffer_put(&row->name, name.bytes, name.size);
    return row->name.failed ? -ENOMEM : 0;
}

static int end_span(struct rt_sink *sink, uint32_t track, uint64_t place, const struct rt_slice *slice)
{
    if (place == NO_ROW)
        return 0;
    struct rt_kept_lane *lane = lane_of((struct rt_kept_lanes *)sink, track, 0);
    if (!lane)
        return -ENOMEM;
    lane->rows[place]->is_taken = false;
    if (!slice->location)
        return 0;
    struct rt_box box = {slice->begin, slice->end, 1, 0, slice->location, (uint32_t)place};
    lane->depth = RT_MAX(lane->depth, box.depth + 1);
    return rt_series_add(&lane->rows[place]->series, &box);
}

void rt_kept_lanes_init(struct rt_kept_lanes *lanes, bool has_calls, uint64_t room)
{
    *lanes = (struct rt_kept_lanes){{take_slices, take_moment, begin_span, end_span}, has_calls};
    lanes->texts.capacity = room / 8 + 1;
    for (size_t level = 0; level < RT_LEVELS; level++)
        lanes->shelves[level].capacity = RT_MAX(room >> (2 * level + 1), room / 48) + 1;
}

void rt_kept_lanes_free(struct rt_kept_lanes *lanes)
{
    for (size_t index = 0; index < lanes->count; index++) {
        struct rt_kept_lane *lane = &lanes->lanes[index];
        for (size_t row = 0; row < lane->row_count; row++) {
            rt_series_free(&lane->rows[row]->series);
            rt_buffer_free(&lane->rows[row]->name);
            rt_free(lane->rows[row]);
        }
        rt_free(lane->rows);
    }
    for (size_t level = 0; level < RT_LEVELS; level++)
        rt_shelf_close(&lanes->shelves[level]);
    rt_shelf_close(&lanes->texts);
    rt_free(lanes->lanes);
    rt_map_free(&lanes->positions);
    rt_map_free(&lanes->moment_locations);
    rt_buffer_free(&lanes->text);
}

int rt_kept_lanes_catch_up(struct rt_kept_lanes *lanes)
{
    if (!lanes->sink.replay)
        return 0;
    rt_sink_catch_up(&lanes->sink);
    for (; lanes->tracks_seen < analysis_of(lanes)->timeline.track_count; lanes->tracks_seen++) {
        uint32_t track = (uint32_t)lanes->tracks_seen + 1;
        if (is_kept(lanes, track) && !lane_of(lanes, track, 0))
            return -ENOMEM;
    }
    return 0;
}

static int note_depth(const struct rt_slice *slice, void *context)
{
    uint32_t *depth = context;
    *depth = RT_MAX(*depth, slice->depth + 1);
    return 0;
}

uint32_t rt_kept_lanes_depth(const struct rt_kept_lanes *lanes, const struct rt_kept_lane *lane)
{
    uint32_t depth = lane->depth;
    for (uint32_t row = depth; row < lane->row_count; row++)
        depth = lane->rows[row]->is_taken ? row + 1 : depth;
    rt_sink_read_open(&lanes->sink, lane->track, note_depth, &depth);
    return depth;
}

bool rt_kept_lanes_have_dropped(const struct rt_kept_lanes *lanes)
{
    bool have_dropped = !rt_shelf_still_has(&lanes->texts, 0);
    for (size_t level = 0; level < RT_LEVELS; level++)
        have_dropped |= !rt_shelf_still_has(&lanes->shelves[level], 0);
    return have_dropped;
}

struct reading {
    uint64_t begin;
    uint64_t end;
    struct rt_merger merger;
    struct rt_box earlier; /* a counter's last value before the range, if it has a count */
};

static int take_box(const struct rt_box *box, void *context)
{
    struct reading *reading = context;
    if (box->end < reading->begin && reading->merger.kind == RT_MERGE_VALUES)
        reading->earlier = *box;
    return box->end < reading->begin || box->begin > reading->end ? 0 : rt_merger_take(box, &reading->merger);
}

static int take_open_slice(const struct rt_slice *slice, void *context)
{
    return take_box(&(struct rt_box){slice->begin, slice->end, 1, 0, slice->location, slice->depth}, context);
}

/* Its name gets a location only if it is looked at, since the end often brings another. */
static int read_open_span(struct rt_kept_lanes *lanes, const struct rt_kept_lane *lane, uint32_t depth,
                          struct reading *reading)
{
    struct rt_lane_row *row = lane->rows[depth];
    struct rt_slice slice = {row->begin, rt_sink_present(&lanes->sink, lane->thread), .depth = depth};
    if (!row->is_taken || slice.end <= slice.begin || slice.end < reading->begin ||
        slice.begin > reading->end)
        return 0;
    slice.location = rt_names_add_label(&analysis_of(lanes)->names,
                                        (struct rt_text){rt_buffer_string(&row->name), row->name.size});
    return slice.location ? take_open_slice(&slice, reading) : -ENOMEM;
}

int rt_kept_lanes_read(struct rt_kept_lanes *lanes, const struct rt_kept_lane *lane, uint64_t begin,
                       uint64_t end, uint64_t resolution, rt_box_reader *reader, void *context)
{
    int result = 0;
    for (uint32_t row = 0; !result && row < lane->row_count; row++) {
        const struct rt_series *series = &lane->rows[row]->series;
        struct reading reading = {begin, end, {series->kind, resolution, reader, context}};
        result = rt_series_read(series, begin, end, resolution, take_box, &reading);
        if (!result && lane->kind == RT_TRACK_SPANS)
            result = read_open_span(lanes, lane, row, &reading);
        else if (!result)
            result = rt_sink_read_open(&lanes->sink, lane->track, take_open_slice, &reading);
        if (!result)
            result = rt_merger_read_pending(&reading.merger, reader, context);
        if (!result && reading.earlier.count)
            result = reader(&reading.earlier, context);
        rt_merger_free(&reading.merger);
    }
    return result;
}
