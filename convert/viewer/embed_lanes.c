/* A timeline in the pack, as page/embedded_lanes.js reads it: a table of boxes for each lane, and one piece
 * with the functions and texts that they refer to. */
#include "budget.h"
#include "embedding.h"
#include "escape.h"
#include "simplify.h"
#include "slices.h"
#include "tree_json.h"

#include <math.h>
#include <string.h>

#define MOST_SLICES 400000
#define MOST_MOMENTS 50000
/* A thread's further counters are shown among its moments. */
#define MOST_COUNTERS 32
/* Texts are cut short once they come to this much. */
#define MOST_TEXT_BYTES (2 << 20)
#define SHORT_TEXT_BYTES 40

struct box {
    struct rt_slice slice;
    uint64_t count;
    uint32_t text;
};

struct lane_writer {
    struct rt_pack_table table;
    size_t lane;      /* in the embedding */
    uint32_t counter; /* the location of its name, or 0 */
    uint64_t begin;   /* of the last box */
    uint32_t depth;   /* that box's, plus 1 */
    uint64_t *ends;   /* by depth, plus 1: of the last box there */
    size_t end_capacity;
};

struct painter {
    struct rt_embedding *embedding;
    struct rt_analysis *analysis;
    uint32_t names; /* a piece */
    struct rt_function_list functions;
    struct rt_map moment_locations;
    struct rt_interner texts;
    struct rt_buffer text;
    uint64_t texts_cut;
    struct rt_merging merging;
    struct rt_thinning thinning;

    const struct rt_track *track;
    struct lane_writer writers[1 + MOST_COUNTERS]; /* of that track */
    size_t writer_count;
    size_t counter_count;
};

static struct lane_writer *writer_of(struct painter *painter, uint32_t counter)
{
    for (size_t index = 0; index < painter->writer_count; index++)
        if (painter->writers[index].counter == counter)
            return &painter->writers[index];
    return NULL;
}

/* The track's lane, or that of one of its counters, made on first use. NULL when out of memory. */
static struct lane_writer *find_writer(struct painter *painter, uint32_t counter)
{
    struct lane_writer *writer = writer_of(painter, counter);
    if (!writer && painter->counter_count == MOST_COUNTERS)
        writer = writer_of(painter, counter = 0);
    if (writer)
        return writer;

    struct rt_embedding *embedding = painter->embedding;
    const struct rt_names *names = &painter->analysis->names;
    struct rt_lane lane = {painter->track->thread, painter->track->kind, painter->track->number};
    if (RT_RESERVE(embedding->lanes, embedding->lane_capacity, embedding->lane_count + 1))
        return NULL;
    if (counter) {
        struct rt_text name = rt_names_text(names, rt_names_function_at(names, counter)->name);
        if (!(lane.counter = rt_duplicate(name.bytes, name.size)))
            return NULL;
        painter->counter_count++;
    }
    uint32_t piece = rt_pack_new_piece(&embedding->pack);
    writer = &painter->writers[painter->writer_count++];
    *writer = (struct lane_writer){{&embedding->pack, piece, 6}, embedding->lane_count, counter};
    embedding->lanes[embedding->lane_count++] = (struct rt_embedded_lane){lane, piece, painter->names};
    return writer;
}

/* Most boxes begin with their parent or where their neighbour ended, and many end with their parent. */
static int put_box(struct painter *painter, struct lane_writer *writer, const struct box *box)
{
    uint32_t depth = box->slice.depth + 1;
    if (!writer || RT_RESERVE(writer->ends, writer->end_capacity, (size_t)depth + 1))
        return -ENOMEM;
    uint64_t begin = box->slice.begin - painter->track->shift;
    uint64_t end = box->slice.end - painter->track->shift;
    uint64_t row[] = {rt_pack_difference(writer->depth + 1, depth),
                      rt_pack_difference(begin, depth > writer->depth ? writer->begin : writer->ends[depth]),
                      end == writer->ends[depth - 1] ? 0 : end - begin + 1,
                      rt_function_list_add(&painter->functions, box->slice.location),
                      box->count,
                      box->text};
    writer->begin = begin;
    writer->depth = depth;
    writer->ends[depth] = end;
    struct rt_lane *lane = &painter->embedding->lanes[writer->lane].lane;
    lane->depth = RT_MAX(lane->depth, depth);
    return rt_pack_add_row(&writer->table, row);
}

/* Takes the painter's text, and gives its id, which is 0 if it is empty. */
static int keep_text(struct painter *painter, uint32_t *id)
{
    struct rt_buffer *text = &painter->text;
    *id = text->size ? rt_interner_find(&painter->texts, text->bytes, text->size) : 0;
    if (!*id && !painter->embedding->conversion->full && text->size > SHORT_TEXT_BYTES &&
        painter->texts.bytes.size + text->size > MOST_TEXT_BYTES) {
        for (text->size = SHORT_TEXT_BYTES; text->size && (text->bytes[text->size] & 0xc0) == 0x80;)
            text->size--;
        rt_buffer_put_string(text, "\xE2\x80\xA6");
        painter->texts_cut++;
    }
    if (!*id && text->size)
        *id = rt_interner_add(&painter->texts, text->bytes, text->size);
    bool has_failed = text->failed || (text->size && !*id);
    text->size = 0;
    return has_failed ? -ENOMEM : 0;
}

static int take_slice(const struct rt_slice *slice, uint64_t count, const struct rt_slice_detail *detail,
                      void *context)
{
    struct painter *painter = context;
    struct box box = {*slice, count};
    if (detail)
        rt_describe_call(&painter->text, &painter->analysis->names, detail);
    int result = keep_text(painter, &box.text);
    return result ? result : put_box(painter, find_writer(painter, 0), &box);
}

/* A graph has no place for a value that isn't finite, so that is a moment like the others. */
static int take_moment(const struct rt_moment *moment, void *context)
{
    struct painter *painter = context;
    uint32_t location = rt_moment_location(&painter->analysis->names, moment, &painter->moment_locations);
    if (!location)
        return -ENOMEM;
    bool is_plotted = moment->kind == RT_EVENT_COUNTER && isfinite(moment->value);
    struct lane_writer *writer = find_writer(painter, is_plotted ? location : 0);
    if (writer && writer->counter)
        rt_buffer_printf(&painter->text, "%.17g", moment->value);
    else
        rt_describe_moment(&painter->text, &painter->analysis->names, moment);
    struct box box = {{moment->time, moment->time, location}, 1};
    int result = keep_text(painter, &box.text);
    return result ? result : put_box(painter, writer, &box);
}

static int put_track(struct painter *painter, const struct rt_track *track)
{
    painter->track = track;
    painter->counter_count = 0;
    int result =
        track->kind == RT_TRACK_MOMENTS
            ? rt_moments_walk(&painter->analysis->timeline, track, &painter->thinning, take_moment, painter)
            : rt_slices_walk(painter->analysis, track, &painter->merging, take_slice, painter);
    while (painter->writer_count) {
        struct lane_writer *writer = &painter->writers[--painter->writer_count];
        result = rt_pack_close_table(&writer->table, result);
        rt_free(writer->ends);
    }
    return result;
}

static int put_names(struct painter *painter)
{
    struct rt_buffer *json = &painter->embedding->json;
    rt_buffer_put_string(json, "{\"functions\":");
    rt_json_functions(json, painter->analysis, &painter->functions);
    rt_buffer_put_string(json, ",\"texts\":[\"\"");
    for (uint32_t id = 1; id <= painter->texts.count; id++) {
        size_t size;
        const char *bytes = rt_interner_get(&painter->texts, id, &size);
        rt_buffer_put_byte(json, ',');
        rt_escape_json(json, bytes, size);
    }
    rt_buffer_put_string(json, "]}");
    return rt_pack_put(&painter->embedding->pack, painter->names, json);
}

static void note_losses(const struct painter *painter, bool is_calls)
{
    struct rt_embedding *embedding = painter->embedding;
    const struct rt_merging *merging = &painter->merging;
    uint64_t shortest = 0;
    for (int kind = 0; kind < RT_TRACK_KIND_COUNT; kind++)
        shortest = RT_MAX(shortest, merging->shortest[kind]);
    if (merging->merged && shortest)
        rt_embedding_note(embedding, "on the timeline, merged %s %s shorter than %s into %s",
                          rt_format_count(merging->merged).text, is_calls ? "calls" : "boxes",
                          rt_format_duration(shortest).text, rt_format_count(merging->made).text);
    if (merging->was_too_deep)
        rt_embedding_note(embedding, "on the timeline, merged what is more than %s deep",
                          rt_format_count(merging->levels).text);
    if (painter->thinning.dropped)
        rt_embedding_note(
            embedding,
            "left out %s of the most frequent marks, logs, exceptions, probe hits and counter values",
            rt_format_count(painter->thinning.dropped).text);
    if (painter->texts_cut)
        rt_embedding_note(embedding, "cut %s texts short", rt_format_count(painter->texts_cut).text);
    if (!is_calls && painter->analysis->timeline.crowded_out)
        rt_buffer_printf(&embedding->warnings, "Left out %s spans that overlap %s others.\n",
                         rt_format_count(painter->analysis->timeline.crowded_out).text,
                         rt_format_count(RT_SPAN_TRACKS).text);
}

/* Moves the wanted tracks to the front, and makes the timeline seem to have only those. */
static int choose_tracks(const struct rt_embedding *embedding, struct rt_timeline *timeline, bool is_calls)
{
    bool *has_calls = rt_allocate(embedding->summary->thread_count, sizeof *has_calls);
    if (!has_calls)
        return -ENOMEM;
    for (size_t index = 0; index < embedding->lane_count; index++)
        has_calls[embedding->lanes[index].lane.thread] = true;
    size_t kept = 0;
    for (size_t index = 0; index < timeline->track_count; index++) {
        struct rt_track track = timeline->tracks[index];
        bool is_stacks = rt_track_has_stacks(track.kind);
        if (track.kind != RT_TRACK_COUNTS &&
            (is_calls ? is_stacks : !(is_stacks && has_calls[track.thread]))) {
            timeline->tracks[index] = timeline->tracks[kept];
            timeline->tracks[kept++] = track;
        }
    }
    timeline->track_count = kept;
    rt_free(has_calls);
    return 0;
}

int rt_embed_lanes(struct rt_embedding *embedding, struct rt_analysis *analysis)
{
    struct rt_timeline *timeline = &analysis->timeline;
    size_t track_count = timeline->track_count;
    bool is_calls = analysis->profile.kind == RT_PROFILE_CALLS;
    struct painter painter = {embedding, analysis, rt_pack_new_piece(&embedding->pack)};
    int result = choose_tracks(embedding, timeline, is_calls);
    if (!result && !embedding->conversion->full) {
        painter.merging = (struct rt_merging){.levels = RT_USUAL_DEPTH, .keeps_states = true};
        result = rt_slices_plan(analysis, MOST_SLICES, &painter.merging);
        if (!result)
            result = rt_moments_plan(timeline, MOST_MOMENTS, &painter.thinning);
    }
    for (size_t index = 0; !result && index < timeline->track_count; index++)
        result = put_track(&painter, &timeline->tracks[index]);
    timeline->track_count = track_count;
    if (!result)
        result = put_names(&painter);
    note_losses(&painter, is_calls);
    rt_function_list_free(&painter.functions);
    rt_map_free(&painter.moment_locations);
    rt_interner_free(&painter.texts);
    rt_buffer_free(&painter.text);
    return result;
}
