/* speedscope's JSON. Each of its profiles becomes a thread. A sampled one has weights but no times: its
 * writer may have left out idle samples, or merged equal ones. */
#include "budget.h"
#include "importer.h"
#include "nesting.h"
#include "tallies.h"
#include "traced.h"
#include "units.h"

#include <inttypes.h>
#include <math.h>

// clang-format off
enum { EXPORTER, FRAME, NAME, PATH, LINE, PROFILES, PROFILE, TITLE, UNIT, END, SAMPLE, SAMPLE_FRAME, WEIGHT,
       EVENT, EVENT_TYPE, EVENT_FRAME, EVENT_TIME };
// clang-format on

static const struct rt_json_route routes[] = {
    {"exporter", EXPORTER},
    {"shared/frames/*", FRAME, true},
    {"shared/frames/*/name", NAME},
    {"shared/frames/*/file", PATH},
    {"shared/frames/*/line", LINE},
    {"profiles", PROFILES, true},
    {"profiles/*", PROFILE},
    {"profiles/*/name", TITLE},
    {"profiles/*/unit", UNIT},
    {"profiles/*/endValue", END},
    {"profiles/*/samples/*", SAMPLE},
    {"profiles/*/samples/*/*", SAMPLE_FRAME},
    {"profiles/*/weights/*", WEIGHT},
    {"profiles/*/events/*", EVENT},
    {"profiles/*/events/*/type", EVENT_TYPE},
    {"profiles/*/events/*/frame", EVENT_FRAME},
    {"profiles/*/events/*/at", EVENT_TIME},
    {NULL},
};

#define END_OF_STACK UINT32_MAX

struct event {
    struct rt_decimal time;
    uint64_t line;
    uint32_t frame;
    char type;
    bool has_time;
    bool has_frame;
};

struct profile {
    uint64_t line;
    uint32_t title;
    uint32_t unit;
    struct rt_decimal end;
    uint32_t *items; /* the frames of all samples, with END_OF_STACK after each sample's */
    size_t item_count, item_capacity;
    size_t sample_count;
    struct rt_decimal *weights;
    size_t weight_count, weight_capacity;
    struct event *events;
    size_t event_count, event_capacity;
};

struct state {
    bool is_ours;
    struct rt_import_frame *frames;
    size_t frame_count, frame_capacity;
    uint32_t *ids; /* of those */
    size_t id_count, id_capacity;
    struct profile *profiles;
    size_t profile_count, profile_capacity;
    struct rt_import_stack stack;
    struct rt_nesting calls;
    struct rt_nesting counts;
    int64_t origin;
};

static void take_event(struct rt_import *import, struct profile *profile, const struct rt_json_value *value)
{
    if (value->id == EVENT) {
        if (value->type != RT_JSON_CLOSE)
            RT_IMPORT_APPEND(import, profile, event, (struct event){.line = import->line});
        return;
    }
    struct event *event = &profile->events[profile->event_count - 1];
    event->has_time |= value->id == EVENT_TIME;
    event->has_frame |= value->id == EVENT_FRAME;
    if (value->id == EVENT_TIME)
        event->time = rt_json_number(import, value);
    else if (value->id == EVENT_FRAME)
        event->frame = (uint32_t)rt_json_count(import, value, END_OF_STACK - 1);
    else if (rt_text_is(value->text, "O") || rt_text_is(value->text, "C"))
        event->type = value->text.bytes[0];
}

static void take_profile(struct rt_import *import, struct profile *profile, const struct rt_json_value *value)
{
    switch (value->id) {
    case TITLE:
        profile->title = rt_json_string(import, value);
        break;
    case UNIT:
        profile->unit = rt_json_string(import, value);
        break;
    case END:
        profile->end = rt_json_number(import, value);
        break;
    case SAMPLE:
        if (value->type == RT_JSON_SCALAR)
            rt_import_fail(import, "a sample isn't a list of frames");
        if (value->type == RT_JSON_CLOSE)
            RT_IMPORT_APPEND(import, profile, item, END_OF_STACK);
        profile->sample_count += value->type == RT_JSON_CLOSE;
        break;
    case SAMPLE_FRAME:
        RT_IMPORT_APPEND(import, profile, item, (uint32_t)rt_json_count(import, value, END_OF_STACK - 1));
        break;
    case WEIGHT:
        RT_IMPORT_APPEND(import, profile, weight, rt_json_number(import, value));
        break;
    default:
        take_event(import, profile, value);
    }
}

static void take(struct rt_import *import, void *context, const struct rt_json_value *value)
{
    struct state *state = context;
    if (value->id == EXPORTER)
        state->is_ours = rt_text_starts(value->text, "rtrace@") || rt_text_starts(value->text, "rtrace ");
    else if (value->id == FRAME && value->type != RT_JSON_CLOSE)
        RT_IMPORT_APPEND(import, state, frame, (struct rt_import_frame){.kind = RT_METHOD_OTHER});
    else if (value->id == NAME)
        state->frames[state->frame_count - 1].name = rt_json_string(import, value);
    else if (value->id == PATH)
        state->frames[state->frame_count - 1].file = rt_json_string(import, value);
    else if (value->id == LINE)
        state->frames[state->frame_count - 1].line = rt_json_line_number(value);
    else if (value->id == PROFILE && value->type == RT_JSON_OPEN)
        RT_IMPORT_APPEND(import, state, profile, (struct profile){import->line});
    else if (value->id > PROFILE)
        take_profile(import, &state->profiles[state->profile_count - 1], value);
}

static uint32_t frame_at(struct rt_import *import, const struct state *state, uint32_t index)
{
    if (index < state->id_count)
        return state->ids[index];
    rt_import_fail(import, "frame %" PRIu32 " is used, but shared.frames has only %zu", index,
                   state->id_count);
    return 0;
}

static void put_samples(struct rt_import *import, struct state *state, const struct profile *profile,
                        uint32_t thread)
{
    int power;
    struct rt_import_amount amount = {rt_import_unit(rt_import_text(import, profile->unit), &power),
                                      .samples = 1};
    const struct rt_decimal *weight = profile->weights;
    if (profile->weight_count != profile->sample_count)
        rt_import_fail(import, "this profile has %zu samples, but %zu weights", profile->sample_count,
                       profile->weight_count);
    import->primary = amount.measure;
    uint64_t fractions = import->fractions;
    double misplaced = import->misplaced;
    for (size_t at = 0; at < profile->item_count && !import->failure; at++) {
        if (profile->items[at] != END_OF_STACK) {
            rt_import_push(import, &state->stack, frame_at(import, state, profile->items[at]));
            continue;
        }
        amount.value = rt_import_value(import, *weight++, power);
        rt_import_put(import, &(struct rt_import_entry){thread, &state->stack, &amount, 1});
        state->stack.depth = 0;
    }
    /* Nobody misses part of a nanosecond. */
    if (amount.measure == RT_MEASURE_TIME) {
        import->fractions = fractions;
        import->misplaced = misplaced;
    }
}

static int64_t scale_time(struct rt_import *import, struct rt_decimal number, int power, bool is_count)
{
    int64_t whole = 0;
    double rest = 0;
    if (!rt_decimal_scale(number, power, &whole, &rest))
        rt_import_fail(import, RT_TIMES_TOO_LONG);
    if (is_count) {
        import->fractions += fabs(rest) > 0;
        import->misplaced += fabs(rest - round(rest)) / 2;
    }
    return import->failure ? 0 : whole + lround(rest);
}

/* `stack` holds the positions of the open slices. */
static void add_slices(struct rt_import *import, struct state *state, const struct profile *profile,
                       uint32_t thread)
{
    int power;
    enum rt_measure measure = rt_import_unit(rt_import_text(import, profile->unit), &power);
    bool is_count = measure != RT_MEASURE_TIME;
    struct rt_nesting *nesting = is_count ? &state->counts : &state->calls;
    struct rt_import_stack *open = &state->stack;
    int64_t origin = is_count ? scale_time(import, profile->events->time, 0, false) : state->origin;
    int64_t last = origin;
    for (const struct event *event = profile->events;
         event < profile->events + profile->event_count && !import->failure; event++) {
        import->line = event->line;
        if (!event->type || !event->has_time || !event->has_frame)
            rt_import_fail(import, "an event needs 'at', 'frame', and a 'type' of O or C");
        int64_t time = scale_time(import, event->time, power, is_count);
        uint32_t frame = frame_at(import, state, event->frame);
        if (time < last)
            rt_import_fail(import, "this event is earlier than the one before it");
        last = time;
        if (event->type == 'O') {
            rt_import_push(import, open, (uint32_t)nesting->slice_count);
            struct rt_import_slice slice = {(uint64_t)time - (uint64_t)origin,
                                            0,
                                            thread,
                                            frame,
                                            (uint32_t)nesting->slice_count,
                                            (uint32_t)open->depth};
            RT_IMPORT_APPEND(import, nesting, slice, slice);
        } else if (open->depth && nesting->slices[open->frames[open->depth - 1]].frame == frame) {
            nesting->slices[open->frames[--open->depth]].end = (uint64_t)time - (uint64_t)origin;
        } else {
            rt_import_fail(import, "this event closes frame %" PRIu32 ", which isn't the innermost open one",
                           event->frame);
        }
    }
    if (open->depth)
        rt_import_notice(import, "ended %zu open frame%s with the profile that begins on line %" PRIu64,
                         open->depth, open->depth == 1 ? "" : "s", profile->line);
    int64_t end = open->depth ? scale_time(import, profile->end, power, false) : last;
    while (open->depth && !import->failure)
        nesting->slices[open->frames[--open->depth]].end = (uint64_t)RT_MAX(end, last) - (uint64_t)origin;
    if (is_count && !import->failure) {
        import->total = rt_add_capped(import->total, (uint64_t)last - (uint64_t)origin);
        import->total = RT_MIN(import->total, RT_MAX_TIME);
        import->primary = measure;
        nesting->makes_amounts = true;
        rt_nesting_write(import, nesting);
    }
}

/* Beside the stacks, rtrace exports tracks that tell of the same time again. */
static bool is_side_track(const struct rt_import *import, const struct state *state,
                          const struct profile *profile)
{
    static const char *const endings[] = {": state",        ": GVL",    ": GC pauses", ": spans",
                                          ": system calls", ": kernel", ": events"};
    for (size_t index = 0; state->is_ours && !profile->sample_count && index < RT_COUNT(endings); index++)
        if (rt_text_holds(rt_import_text(import, profile->title), endings[index]))
            return true;
    return false;
}

/* Profiles in units of time share one clock. */
static void find_origin(struct rt_import *import, struct state *state)
{
    state->origin = INT64_MAX;
    for (const struct profile *profile = state->profiles; profile < state->profiles + state->profile_count;
         profile++) {
        int power;
        struct rt_text unit = rt_import_text(import, profile->unit);
        enum rt_measure measure = rt_import_unit(unit, &power);
        import->line = profile->line;
        if (measure == RT_MEASURE_COUNT && !rt_text_is(unit, "none"))
            rt_import_notice(
                import, "took the values on line %" PRIu64 " for counts, since their unit '%.40s' is unknown",
                profile->line, unit.bytes);
        int64_t first = measure == RT_MEASURE_TIME && profile->event_count
                            ? scale_time(import, profile->events->time, power, false)
                            : INT64_MAX;
        state->origin = RT_MIN(state->origin, first);
    }
}

static void finish(struct rt_import *import, void *context, size_t open)
{
    struct state *state = context;
    size_t side_tracks = 0;
    (void)open;
    if (!state->profile_count) {
        rt_import_fail(import, "it looks like speedscope's JSON, but has no profiles");
        return;
    }
    for (size_t index = 0; index < state->frame_count; index++)
        RT_IMPORT_APPEND(import, state, id, rt_import_frame(import, &state->frames[index]));
    find_origin(import, state);
    for (size_t index = 0; index < state->profile_count && !import->failure; index++) {
        const struct profile *profile = &state->profiles[index];
        uint32_t thread = rt_import_thread(import, &index, sizeof index);
        import->line = profile->line;
        if (!thread)
            break;
        import->threads[thread].name = profile->title;
        if (is_side_track(import, state, profile))
            side_tracks++;
        else if (profile->event_count)
            add_slices(import, state, profile, thread);
        else
            put_samples(import, state, profile, thread);
    }
    import->line = 0;
    if (state->is_ours)
        rt_nesting_report_fibers(import, &state->calls);
    rt_nesting_write(import, &state->calls);
    rt_import_report_fractions(import);
    if (side_tracks)
        rt_import_notice(import, "left out %zu track%s of states, pauses, spans or system calls", side_tracks,
                         side_tracks == 1 ? "" : "s");
}

static void free_state(void *context)
{
    struct state *state = context;
    for (size_t index = 0; index < state->profile_count; index++) {
        rt_free(state->profiles[index].items);
        rt_free(state->profiles[index].weights);
        rt_free(state->profiles[index].events);
    }
    rt_free(state->profiles);
    rt_free(state->frames);
    rt_free(state->ids);
    rt_free(state->stack.frames);
    rt_free(state->calls.slices);
    rt_free(state->counts.slices);
}

static const struct rt_json_format format = {routes, sizeof(struct state), false, take, finish, free_state};
const struct rt_importer rt_speedscope_importer = {"speedscope", .json = &format};
