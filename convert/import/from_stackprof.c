/* stackprof's results as JSON. `raw` lists each stack as its depth, its frames root first, and how many
 * samples in a row had it. Without that there are only sums by frame. */
#include "budget.h"
#include "effort.h"
#include "importer.h"
#include "tallies.h"
#include "traced.h"
#include "units.h"

#include <inttypes.h>

// clang-format off
enum { MODE, INTERVAL, SAMPLES, MISSED, FRAMES, FRAME, NAME, PATH, LINE, SELF, RAW, RAW_LINE, DELTA, STAMP };
// clang-format on

static const struct rt_json_route routes[] = {
    {"mode", MODE},
    {"interval", INTERVAL},
    {"samples", SAMPLES},
    {"missed_samples", MISSED},
    {"frames", FRAMES, true},
    {"frames/%", FRAME},
    {"frames/%/name", NAME},
    {"frames/%/file", PATH},
    {"frames/%/line", LINE},
    {"frames/%/samples", SELF},
    {"raw/*", RAW, true},
    {"raw_lines/*", RAW_LINE},
    {"raw_timestamp_deltas/*", DELTA},
    {"raw_sample_timestamps/*", STAMP},
    {NULL},
};

struct function {
    struct rt_import_frame frame;
    uint64_t self;
    uint32_t id; /* of the frame without a line, once it has one */
};

struct state {
    uint32_t mode;
    uint64_t interval;
    uint64_t samples;
    uint64_t missed;
    struct function *functions;
    size_t function_count, function_capacity;
    struct rt_map positions; /* plus 1 */
    uint64_t *raws;
    size_t raw_count, raw_capacity;
    int32_t *lines; /* one for each item of `raw` */
    size_t line_count, line_capacity;
    int64_t *deltas; /* nanoseconds before each sample */
    size_t delta_count, delta_capacity;
    int64_t *stamps; /* nanoseconds at each sample, by any clock */
    size_t stamp_count, stamp_capacity;
    struct rt_import_stack stack;
    uint64_t effort;
};

static void take_function(struct rt_import *import, struct state *state, const struct rt_json_value *value)
{
    if (value->id == FRAME && value->type == RT_JSON_OPEN) {
        uint64_t id =
            rt_json_count(import, &(struct rt_json_value){.text = value->text, .path = "frames"}, INT64_MAX);
        RT_IMPORT_APPEND(import, state, function, (struct function){0});
        if (!import->failure)
            rt_import_check(import, rt_map_put(&state->positions, id, (uint32_t)state->function_count));
    }
    if (value->type != RT_JSON_SCALAR || !state->function_count)
        return;
    struct function *function = &state->functions[state->function_count - 1];
    if (value->id == NAME)
        function->frame.name = rt_json_string(import, value);
    else if (value->id == PATH && rt_text_is(value->text, "<cfunc>"))
        function->frame.kind = RT_METHOD_C;
    else if (value->id == PATH)
        function->frame.file = rt_json_string(import, value);
    else if (value->id == LINE)
        function->frame.first_line = rt_json_line_number(value);
    else if (value->id == SELF)
        function->self = rt_json_count(import, value, RT_MAX_TIME);
}

static int64_t nanoseconds(struct rt_import *import, const struct rt_json_value *value)
{
    int64_t time = 0;
    if (!rt_decimal_scale(rt_json_number(import, value), 3, &time, NULL))
        rt_import_fail(import, RT_TIMES_TOO_LONG);
    return RT_MAX(time, 0);
}

static void take(struct rt_import *import, void *context, const struct rt_json_value *value)
{
    struct state *state = context;
    switch (value->id) {
    case MODE:
        state->mode = rt_json_string(import, value);
        break;
    case INTERVAL:
    case SAMPLES:
    case MISSED:
        rt_decimal_count(value->text, UINT32_MAX,
                         value->id == INTERVAL  ? &state->interval
                         : value->id == SAMPLES ? &state->samples
                                                : &state->missed);
        break;
    case RAW:
        RT_IMPORT_APPEND(import, state, raw, rt_json_count(import, value, INT64_MAX));
        break;
    case RAW_LINE:
        RT_IMPORT_APPEND(import, state, line, rt_json_line_number(value));
        break;
    case DELTA:
        RT_IMPORT_APPEND(import, state, delta, nanoseconds(import, value));
        break;
    case STAMP:
        RT_IMPORT_APPEND(import, state, stamp, nanoseconds(import, value));
        break;
    default:
        take_function(import, state, value);
    }
}

static uint32_t frame_of(struct rt_import *import, struct state *state, size_t index, int32_t line)
{
    struct function *function = &state->functions[index];
    struct rt_import_frame frame = function->frame;
    frame.line = frame.kind == RT_METHOD_C ? 0 : line;
    if (!frame.line)
        return function->id ? function->id : (function->id = rt_import_frame(import, &frame));
    uint32_t known = import->frames.count;
    uint32_t id = rt_import_frame(import, &frame);
    if (id > known)
        rt_import_spend(import, &state->effort,
                        rt_import_text(import, frame.name).size + rt_import_text(import, frame.file).size);
    return id;
}

static void put_count(struct rt_import *import, struct state *state, uint32_t thread, uint64_t count)
{
    uint64_t objects;
    if (__builtin_mul_overflow(count, RT_MAX(state->interval, 1), &objects) || objects > INT64_MAX)
        objects = INT64_MAX;
    bool has_objects = import->primary == RT_MEASURE_ALLOC;
    count = rt_import_value(import, (struct rt_decimal){(int64_t)count}, 0);
    struct rt_import_amount amounts[] = {
        {RT_MEASURE_SAMPLES, count, count},
        {RT_MEASURE_ALLOC,
         has_objects ? rt_import_value(import, (struct rt_decimal){(int64_t)objects}, 0) : 0, count}};
    rt_import_put(import, &(struct rt_import_entry){thread, &state->stack, amounts, 1 + has_objects});
}

static void put_sums(struct rt_import *import, struct state *state, uint32_t thread)
{
    uint32_t root = rt_import_named_frame(import, rt_text_of("[truncated]"));
    for (size_t index = 0; index < state->function_count; index++) {
        if (!state->functions[index].self)
            continue;
        state->stack.depth = 0;
        rt_import_push(import, &state->stack, root);
        rt_import_push(import, &state->stack, frame_of(import, state, index, 0));
        put_count(import, state, thread, state->functions[index].self);
    }
    if (import->written)
        rt_import_notice(
            import,
            "found no stacks but each method's own samples; run stackprof with raw: true to get the callers");
}

/* Checks the shape of `raw`, and returns how many samples it has. */
static uint64_t count_raw(struct rt_import *import, const struct state *state)
{
    uint64_t count = 0;
    for (size_t at = 0; at < state->raw_count; at += state->raws[at] + 2) {
        if (state->raws[at] + 2 > state->raw_count - at) {
            rt_import_fail(import,
                           "item %zu of stackprof's raw array starts a stack that goes past the array's end",
                           at + 1);
            return 0;
        }
        count = rt_add_capped(count, state->raws[at + state->raws[at] + 1]);
    }
    return count;
}

static void build_stack(struct rt_import *import, struct state *state, size_t first, size_t depth)
{
    state->stack.depth = 0;
    for (size_t at = first; at < first + depth && !import->failure; at++) {
        uint32_t position = rt_map_get(&state->positions, state->raws[at]);
        int32_t line = state->line_count == state->raw_count ? state->lines[at] : 0;
        if (position)
            rt_import_push(import, &state->stack, frame_of(import, state, position - 1, line));
        else
            rt_import_fail(import,
                           "item %zu of stackprof's raw array is the frame %" PRIu64
                           ", which the file doesn't define",
                           at + 1, state->raws[at]);
    }
}

/* The deltas leave out the time for which the profiler was stopped. Old versions write nothing else. */
static uint64_t earliest_begin(const struct state *state, size_t sample)
{
    if (state->stamp_count != state->delta_count || state->stamps[sample] < state->stamps[0])
        return 0;
    uint64_t end = (uint64_t)(state->stamps[sample] - state->stamps[0]) + (uint64_t)state->deltas[0];
    return end - RT_MIN(end, (uint64_t)state->deltas[sample]);
}

static void put_stacks(struct rt_import *import, struct state *state, uint32_t thread)
{
    size_t sample = 0;
    uint64_t time = 0;
    for (size_t at = 0; at < state->raw_count && !import->failure; at += state->raws[at] + 2) {
        uint64_t count = state->raws[at + state->raws[at] + 1];
        build_stack(import, state, at + 1, state->raws[at]);
        if (import->primary != RT_MEASURE_WALL) {
            put_count(import, state, thread, count);
            continue;
        }
        for (; count && !import->failure; count--, sample++) {
            time = RT_MAX(time, earliest_begin(state, sample));
            uint64_t length = rt_import_value(import, (struct rt_decimal){state->deltas[sample]}, 0);
            struct rt_import_amount amounts[] = {{RT_MEASURE_WALL, length, 1}, {RT_MEASURE_SAMPLES, 1, 1}};
            rt_import_put(import, &(struct rt_import_entry){thread, &state->stack, amounts, 2, true, time});
            time += length;
        }
    }
}

/* The kernel fires the timer of the cpu mode no faster than its own tick, whatever the interval, and the
 * deltas are by the wall clock. So only the wall mode tells a time. */
static void finish(struct rt_import *import, void *context, size_t open)
{
    struct state *state = context;
    (void)open;
    uint64_t count = count_raw(import, state);
    struct rt_text mode = rt_import_text(import, state->mode);
    if (!rt_text_lists(rt_text_of("wall,cpu,object,custom"), mode))
        rt_import_fail(import,
                       "it has frames as stackprof's JSON does, but its mode is '%.40s', not wall, cpu, "
                       "object or custom",
                       mode.bytes);
    bool has_times = rt_text_is(mode, "wall") && count && count == state->delta_count;
    import->primary = has_times                    ? RT_MEASURE_WALL
                      : rt_text_is(mode, "object") ? RT_MEASURE_ALLOC
                                                   : RT_MEASURE_SAMPLES;
    import->sample_period = has_times ? state->interval * RT_MICROSECOND : 0;
    import->missed = state->missed;
    if (rt_text_is(mode, "wall") && state->delta_count && !has_times)
        rt_import_notice(import, "kept only counts, because its times don't match its samples");
    if (count && state->samples && count != state->samples)
        rt_import_notice(import, "found stacks for %s samples, though it says that it has %s",
                         rt_format_count(count).text, rt_format_count(state->samples).text);
    uint32_t thread = rt_import_thread(import, "", 0);
    if (state->raw_count)
        put_stacks(import, state, thread);
    else
        put_sums(import, state, thread);
}

static void free_state(void *context)
{
    struct state *state = context;
    rt_free(state->functions);
    rt_map_free(&state->positions);
    rt_free(state->raws);
    rt_free(state->lines);
    rt_free(state->deltas);
    rt_free(state->stamps);
    rt_free(state->stack.frames);
}

static const struct rt_json_format format = {routes, sizeof(struct state), false, take, finish, free_state};
const struct rt_importer rt_stackprof_importer = {"stackprof", .json = &format};
