#include "answers.h"
#include "budget.h"
#include "escape.h"
#include "fail.h"
#include "output.h"
#include "tree_json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A lane that would have more than its share of these is merged further. */
#define MOST_BOXES 400000
#define FEWEST_BOXES_A_LANE 2000
#define MOST_TEXT_BYTES (8 << 20)

struct numbered_box {
    struct rt_box box;
    size_t number; /* in the order of their ends */
};

struct part {
    const struct rt_question *question;
    const struct rt_layout *layout;
    struct rt_buffer *out;
    struct rt_kept_lanes *lanes;
    const struct rt_analysis *analysis;
    struct rt_function_list functions;
    struct numbered_box *boxes;
    size_t count;
    size_t capacity;
    size_t text_bytes;
    struct rt_buffer text;
};

enum column {
    COLUMN_BEGIN,
    COLUMN_END,
    COLUMN_DEPTH,
    COLUMN_FUNCTION,
    COLUMN_COUNT,
};

static int collect(const struct rt_box *box, void *context)
{
    struct part *part = context;
    if (part->count >= RT_MAX(MOST_BOXES / part->question->id_count, FEWEST_BOXES_A_LANE))
        return -E2BIG;
    if (RT_RESERVE(part->boxes, part->capacity, part->count + 1))
        return -ENOMEM;
    part->boxes[part->count] = (struct numbered_box){*box, part->count};
    part->count++;
    return 0;
}

static int compare_boxes(const void *first, const void *second)
{
    const struct numbered_box *left = first;
    const struct numbered_box *right = second;
    if (left->box.begin != right->box.begin)
        return left->box.begin < right->box.begin ? -1 : 1;
    if (left->box.depth != right->box.depth)
        return left->box.depth < right->box.depth ? -1 : 1;
    return (left->number > right->number) - (left->number < right->number);
}

static int find_boxes(struct part *part, const struct rt_kept_lane *lane, const struct rt_run_layout *run)
{
    const struct rt_question *question = part->question;
    part->count = 0;
    if (question->end < run->place)
        return 0;
    int result = -E2BIG;
    for (uint64_t resolution = (question->end - question->begin) / question->pixels; result == -E2BIG;
         resolution = resolution * 3 + 1) {
        if (resolution > INT64_MAX / 2)
            return -EOVERFLOW;
        part->count = 0;
        result = rt_kept_lanes_read(part->lanes, lane, rt_time_at(run, question->begin),
                                    rt_time_at(run, question->end), resolution, collect, part);
    }
    if (part->count)
        qsort(part->boxes, part->count, sizeof *part->boxes, compare_boxes);
    return result;
}

static uint64_t cell(struct part *part, const struct rt_run_layout *run, const struct rt_box *box,
                     enum column column)
{
    switch (column) {
    case COLUMN_BEGIN:
        return rt_place_of(run, box->begin);
    case COLUMN_END:
        return rt_place_of(run, box->end);
    case COLUMN_DEPTH:
        return box->depth;
    case COLUMN_FUNCTION:
        return rt_function_list_add(&part->functions,
                                    box->location == RT_MIXED ? part->analysis->merged : box->location);
    default:
        return box->count;
    }
}

static void put_values(struct part *part)
{
    rt_buffer_put_string(part->out, ",\"value\":[");
    for (size_t index = 0; index < part->count; index++) {
        double value;
        memcpy(&value, &part->boxes[index].box.extra, sizeof value);
        rt_buffer_printf(part->out, index ? ",%.17g" : "%.17g", value);
    }
    rt_buffer_put_byte(part->out, ']');
}

static int put_texts(struct part *part)
{
    int result = 0;
    rt_buffer_put_string(part->out, ",\"text\":[");
    for (size_t index = 0; !result && index < part->count; index++) {
        result = rt_kept_lanes_text(part->lanes, &part->boxes[index].box, &part->text);
        part->text_bytes += part->text.size;
        if (part->text.size && part->text_bytes > MOST_TEXT_BYTES) {
            part->text.size = 0;
            rt_buffer_put_string(&part->text, "[zoom in to read it]");
        }
        rt_buffer_put_string(part->out, index ? "," : "");
        rt_escape_json(part->out, rt_buffer_string(&part->text), result ? 0 : part->text.size);
    }
    rt_buffer_put_byte(part->out, ']');
    return result;
}

static int put_lane(struct part *part, uint32_t id)
{
    static const char *const keys[] = {"begin", "end", "depth", "function", "count"};
    const struct rt_layout *layout = part->layout;
    const struct rt_kept_lane *lane =
        id / RT_PASS_COUNT < part->lanes->count ? &part->lanes->lanes[id / RT_PASS_COUNT] : NULL;
    if (!lane || lane->thread >= layout->thread_count || !layout->threads[lane->thread].selected)
        return -EINVAL;
    const struct rt_run_layout *run = &layout->runs[layout->threads[lane->thread].run];
    int result = find_boxes(part, lane, run);
    if (result)
        return result;
    rt_buffer_printf(part->out, "{\"lane\":%" PRIu32, id);
    for (enum column column = COLUMN_BEGIN; column <= COLUMN_COUNT; column++) {
        rt_buffer_printf(part->out, ",\"%s\":[", keys[column]);
        for (size_t index = 0; index < part->count; index++) {
            if (index)
                rt_buffer_put_byte(part->out, ',');
            rt_put_number(part->out, cell(part, run, &part->boxes[index].box, column));
        }
        rt_buffer_put_byte(part->out, ']');
    }
    if (lane->counter)
        put_values(part);
    else if (lane->kind == RT_TRACK_MOMENTS || rt_track_has_details(lane->kind))
        result = put_texts(part);
    rt_buffer_put_byte(part->out, '}');
    return result;
}

static int put_part(struct part *part, int pass)
{
    int result = rt_kept_lanes_catch_up(part->lanes);
    rt_buffer_put_string(part->out, pass ? ",{\"lanes\":[" : "{\"lanes\":[");
    for (size_t index = 0, count = 0; !result && index < part->question->id_count; index++) {
        if (part->question->ids[index] % RT_PASS_COUNT != (uint32_t)pass)
            continue;
        rt_buffer_put_string(part->out, count++ ? "," : "");
        result = put_lane(part, part->question->ids[index]);
    }
    rt_buffer_put_string(part->out, "],\"functions\":");
    rt_json_functions(part->out, part->analysis, &part->functions);
    rt_buffer_put_byte(part->out, '}');
    return result;
}

static int explain(int result, struct rt_error *error)
{
    if (result == -EINVAL)
        return rt_fail(error, result, "there is no such lane");
    return result ? rt_fail(error, result, "can't read the timeline: %s", strerror(-result)) : 0;
}

int rt_answer_detail(struct rt_view *view, const struct rt_question *question, struct rt_buffer *out,
                     struct rt_error *error)
{
    if (!question->has_range || !question->pixels || !question->ids)
        return rt_fail(error, -EINVAL, "detail needs begin, end, pixels and ids");
    struct rt_layout layout;
    int result = rt_view_lay_out(view, &layout, error);
    rt_buffer_put_string(out, "{\"parts\":[");
    for (int pass = 0; !result && pass < RT_PASS_COUNT; pass++) {
        struct part part = {question, &layout, out, &view->passes[pass].lanes,
                            rt_pass_lock(&view->passes[pass])};
        result = explain(part.analysis ? put_part(&part, pass) : -EIO, error);
        rt_pass_unlock(&view->passes[pass]);
        rt_function_list_free(&part.functions);
        rt_free(part.boxes);
        rt_buffer_free(&part.text);
    }
    rt_buffer_put_string(out, "]}");
    rt_layout_free(&layout);
    return result;
}
