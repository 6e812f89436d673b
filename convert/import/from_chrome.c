/* Chrome's trace event JSON: a list of events, bare or as `traceEvents`, in any order. Slices (B and E, or X)
 * become calls, and samples, with their own stacks or those of `stackFrames`, become counts. */
#include "amounts.h"
#include "budget.h"
#include "importer.h"
#include "nesting.h"
#include "traced.h"
#include "units.h"

#include <stdlib.h>
#include <string.h>

/* How far down the open slices an end looks for its name. */
#define MOST_SEARCHED 64
/* Nanoseconds by which rtrace's export moves a time. */
#define MOST_ROUNDING 62
/* Marks a node's position, plus 1, in place of a key: the node is of an event's own `stack`. */
#define KEYLESS (UINT32_C(1) << 31)

// clang-format off
enum { EVENTS, PROFILE, NOTE, NODE, NODE_NAME, NODE_PARENT, SAMPLE, EVENT, PHASE, NAME, CATEGORY, PID, TID, TIME, LENGTH,
       THREAD_LENGTH, EXACT, STACK, OWN_FRAME, WEIGHT, GIVEN_NAME, PATH };

#define MEMBERS(at) {at "/name", NAME}, {at "/pid", PID}, {at "/tid", TID}, {at "/ts", TIME}, {at "/sf", STACK}, \
    {at "/weight", WEIGHT}
#define EVENT_ROUTES(at) {at, EVENT, true}, MEMBERS(at), {at "/ph", PHASE}, {at "/cat", CATEGORY}, \
    {at "/dur", LENGTH}, {at "/tdur", THREAD_LENGTH}, {at "/args/name", GIVEN_NAME}, {at "/args/file", PATH}, \
    {at "/ns/*", EXACT}, {at "/stack/*", OWN_FRAME}

static const struct rt_json_route routes[] = {
    {"traceEvents", EVENTS, true}, EVENT_ROUTES("*"), EVENT_ROUTES("traceEvents/*"),
    {"samples/*", SAMPLE}, MEMBERS("samples/*"),
    {"stackFrames/%", NODE, true}, {"stackFrames/%/name", NODE_NAME}, {"stackFrames/%/parent", NODE_PARENT},
    {"otherData/profile", PROFILE}, {"otherData/note", NOTE},
    {NULL},
};
// clang-format on

struct event {
    int64_t time;
    int64_t length; /* of a sample, its weight */
    uint32_t thread;
    uint32_t name; /* of a sample, its node's key */
    uint32_t file; /* of a sample without a thread so far, its tid */
    uint32_t order;
    char phase;
    bool is_stack; /* by the category that rtrace gives its own */
};

struct node {
    uint32_t frame;
    uint32_t parent; /* its key, or 0 */
};

struct state {
    struct event *events;
    size_t event_count, event_capacity;
    struct node *nodes;
    size_t node_count, node_capacity;
    struct rt_map node_positions; /* plus 1, by the string of their key */
    struct rt_map commands;       /* by the string of a pid */
    struct rt_map begun;          /* the names of B events */
    uint32_t profile;             /* of which rtrace drew the slices */
    uint32_t note;                /* on what it left out */

    struct event event; /* the one being read, with the following */
    unsigned given;     /* a bit for each member */
    bool is_inside;
    uint32_t ids[2]; /* the strings of its pid and tid */
    uint32_t stack, given_name;
    size_t own_frames; /* the last nodes */
    struct rt_decimal weight;
    uint64_t exact[2]; /* its time and length in nanoseconds, where rtrace rounded those */
    size_t exact_count;

    int64_t origin;
    uint64_t other_phases, without_time, unopened, unclosed;
    uint32_t counter; /* that the first of `samples` names */
    uint64_t other_counters;
    bool has_phases;
    struct rt_nesting nesting;
    struct rt_import_stack open;
};

static int64_t nanoseconds(struct rt_import *import, const struct rt_json_value *value)
{
    int64_t time = 0;
    rt_json_number(import, value);
    if (!rt_decimal_round(value->text, 3, &time))
        rt_import_fail(import, "a time is too large; it should be in microseconds");
    return time;
}

static uint32_t id_of(const struct rt_import *import, uint32_t string)
{
    uint64_t id = 0;
    rt_decimal_count(rt_import_text(import, string), UINT32_MAX, &id);
    return (uint32_t)id;
}

/* Some tracers give names in place of numbers. */
static uint32_t find_thread(struct rt_import *import, const uint32_t ids[2])
{
    uint32_t known = import->thread_keys.count;
    uint32_t id = rt_import_thread(import, ids, 2 * sizeof *ids);
    if (id > known) {
        struct rt_import_thread *thread = &import->threads[id];
        *thread = (struct rt_import_thread){ids[0], id_of(import, ids[0]), id_of(import, ids[1])};
        struct rt_decimal number;
        thread->name = rt_decimal_parse(rt_import_text(import, ids[1]), &number) ? 0 : ids[1];
        thread->command = rt_decimal_parse(rt_import_text(import, ids[0]), &number) ? 0 : ids[0];
    }
    return id;
}

static void take_metadata(struct rt_import *import, struct state *state)
{
    struct rt_text name = rt_import_text(import, state->event.name);
    uint32_t thread = rt_text_is(name, "thread_name") ? find_thread(import, state->ids) : 0;
    if (thread)
        import->threads[thread].name = state->given_name;
    else if (rt_text_is(name, "process_name") && state->given_name)
        rt_import_check(import, rt_map_put(&state->commands, state->ids[0], state->given_name));
}

static bool is_rounded(uint64_t exact, uint64_t rounded)
{
    return exact - rounded + MOST_ROUNDING <= 2 * MOST_ROUNDING;
}

/* Another tool may have moved or cut the slice since, and left the key that it doesn't know as it was. */
static void restore_exact_times(struct state *state)
{
    struct event *event = &state->event;
    const uint64_t *exact = state->exact;
    if (state->exact_count != RT_COUNT(state->exact) || !is_rounded(exact[0], (uint64_t)event->time) ||
        !is_rounded(exact[0] + exact[1], (uint64_t)event->time + (uint64_t)event->length))
        return;
    event->time = (int64_t)exact[0];
    event->length = (int64_t)exact[1];
}

static void close_event(struct rt_import *import, struct state *state)
{
    struct event *event = &state->event;
    bool has_length = state->given & (1 << LENGTH | 1 << THREAD_LENGTH) && event->length >= 0;
    state->has_phases |= event->phase;
    if (event->phase == 'P' && state->own_frames && !state->stack)
        state->stack = KEYLESS | (uint32_t)state->node_count;
    else
        state->node_count -= state->own_frames;
    state->own_frames = 0;
    if (event->phase == 'M') {
        take_metadata(import, state);
    } else if (!event->phase || !strchr("BEXP", event->phase) || (event->phase == 'P' && !state->stack)) {
        state->other_phases++;
    } else if (!(state->given & 1 << TIME) || (event->phase == 'X' && !has_length)) {
        state->without_time++;
    } else {
        if (event->phase == 'P') {
            event->name = state->stack;
            event->length = (int64_t)rt_import_value(import, state->weight, 0);
        } else if (event->phase == 'B') {
            rt_import_check(import, rt_map_put(&state->begun, event->name, 1));
        } else if (event->phase == 'X' && event->is_stack) {
            restore_exact_times(state);
        }
        if (event->phase == 'P' && !state->ids[0])
            event->file = state->ids[1];
        else
            event->thread = find_thread(import, state->ids);
        event->order = (uint32_t)state->event_count;
        RT_IMPORT_APPEND(import, state, event, *event);
    }
}

static void take_own_frame(struct rt_import *import, struct state *state, struct rt_text name)
{
    size_t count = state->node_count;
    if (count + 1 >= KEYLESS)
        rt_import_fail(import, "its stacks have more than 2^31 frames");
    struct node node = {rt_import_named_frame(import, name),
                        state->own_frames ? KEYLESS | (uint32_t)count : 0};
    RT_IMPORT_APPEND(import, state, node, node);
    state->own_frames += state->node_count - count;
}

static void take_member(struct rt_import *import, struct state *state, const struct rt_json_value *value)
{
    struct event *event = &state->event;
    uint32_t *strings[] = {[NAME] = &event->name,
                           [PID] = &state->ids[0],
                           [TID] = &state->ids[1],
                           [STACK] = &state->stack,
                           [GIVEN_NAME] = &state->given_name,
                           [PATH] = &event->file};
    if (strings[value->id])
        *strings[value->id] = rt_json_string(import, value);
    else if (value->id == PHASE && value->text.size == 1)
        event->phase = value->text.bytes[0];
    else if (value->id == CATEGORY)
        event->is_stack = rt_text_is(value->text, "stack");
    else if (value->id == TIME)
        event->time = nanoseconds(import, value);
    else if (value->id == LENGTH || (value->id == THREAD_LENGTH && !(state->given & 1 << LENGTH)))
        event->length = nanoseconds(import, value);
    else if (value->id == OWN_FRAME && value->type == RT_JSON_SCALAR)
        take_own_frame(import, state, value->text);
    else if (value->id == WEIGHT)
        state->weight = rt_json_number(import, value);
    else if (value->id == EXACT && state->exact_count < RT_COUNT(state->exact))
        state->exact_count += rt_decimal_count(value->text, RT_MAX_TIME, &state->exact[state->exact_count]);
    state->given |= 1U << value->id;
}

static void take_node(struct rt_import *import, struct state *state, const struct rt_json_value *value)
{
    if (value->id == NODE && value->type == RT_JSON_OPEN) {
        uint32_t key = rt_import_string(import, value->text);
        RT_IMPORT_APPEND(import, state, node, (struct node){rt_import_named_frame(import, rt_text_of(""))});
        if (!import->failure)
            rt_import_check(import, rt_map_put(&state->node_positions, key, (uint32_t)state->node_count));
    } else if (value->id == NODE_NAME && value->type == RT_JSON_SCALAR) {
        state->nodes[state->node_count - 1].frame = rt_import_named_frame(import, value->text);
    } else if (value->id == NODE_PARENT) {
        state->nodes[state->node_count - 1].parent = rt_json_string(import, value);
    }
}

/* The name of an entry of `samples` is that of what was counted, such as cycles. */
static void note_counter(struct state *state)
{
    if (!state->counter)
        state->counter = state->event.name;
    state->other_counters += state->event.name && state->event.name != state->counter;
}

static void take(struct rt_import *import, void *context, const struct rt_json_value *value)
{
    struct state *state = context;
    if (value->id > EVENT) {
        take_member(import, state, value);
    } else if (value->id >= SAMPLE && value->type == RT_JSON_OPEN) {
        state->event = (struct event){.phase = value->id == SAMPLE ? 'P' : 0};
        state->given = state->ids[0] = state->ids[1] = state->stack = state->given_name = 0;
        state->weight = (struct rt_decimal){1};
        state->exact_count = 0;
        state->is_inside = true;
    } else if (value->id >= SAMPLE && value->type == RT_JSON_CLOSE) {
        state->is_inside = false;
        if (value->id == SAMPLE)
            note_counter(state);
        close_event(import, state);
    } else if (value->id >= SAMPLE) {
        state->other_phases++;
    } else if (value->id == PROFILE || value->id == NOTE) {
        *(value->id == PROFILE ? &state->profile : &state->note) = rt_json_string(import, value);
    } else {
        state->has_phases |= value->id == EVENTS;
        take_node(import, state, value);
    }
}

/* The format gives an entry of `samples` no pid: it belongs to the thread that has its tid. */
static void place_samples(struct rt_import *import, struct state *state)
{
    struct rt_map by_tid = {0};
    for (uint32_t id = import->thread_keys.count; id && !import->failure; id--) {
        uint32_t ids[2];
        memcpy(ids, rt_interner_get(&import->thread_keys, id, NULL), sizeof ids);
        if (ids[1])
            rt_import_check(import, rt_map_put(&by_tid, ids[1], id));
    }
    for (size_t index = 0; index < state->event_count && !import->failure; index++) {
        struct event *event = &state->events[index];
        if (!event->thread && !(event->thread = rt_map_get(&by_tid, event->file)))
            event->thread = find_thread(import, (uint32_t[]){0, event->file});
    }
    rt_map_free(&by_tid);
}

static int compare_events(const void *first, const void *second)
{
    const struct event *left = first;
    const struct event *right = second;
    if (left->thread != right->thread)
        return left->thread < right->thread ? -1 : 1;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return left->order < right->order ? -1 : 1;
}

static uint64_t time_of(const struct state *state, const struct event *event)
{
    return (uint64_t)event->time - (uint64_t)state->origin;
}

static void add_slice(struct rt_import *import, struct state *state, const struct event *event, uint64_t end,
                      size_t depth)
{
    uint32_t frame =
        rt_import_frame(import, &(struct rt_import_frame){event->name, event->file, .kind = RT_METHOD_OTHER});
    struct rt_import_slice slice = {time_of(state, event), end, event->thread, frame, event->order,
                                    (uint32_t)depth};
    RT_IMPORT_APPEND(import, &state->nesting, slice, slice);
}

static void end_innermost(struct rt_import *import, struct state *state, uint64_t time)
{
    size_t depth = state->open.depth--;
    add_slice(import, state, &state->events[state->open.frames[depth - 1]], time, depth);
}

/* An end whose name no beginning has goes by position, as Chrome takes them all. */
static void take_end(struct rt_import *import, struct state *state, const struct event *event)
{
    const struct rt_import_stack *open = &state->open;
    size_t depth = open->depth;
    if (event->name && rt_map_get(&state->begun, event->name))
        while (depth && state->events[open->frames[depth - 1]].name != event->name)
            depth = open->depth - depth < MOST_SEARCHED ? depth - 1 : 0;
    state->unopened += !depth;
    state->unclosed += depth ? open->depth - depth : 0;
    /* The arguments of the two are merged, and those of the end win. */
    if (depth && event->file)
        state->events[open->frames[depth - 1]].file = event->file;
    while (depth && open->depth >= depth)
        end_innermost(import, state, time_of(state, event));
}

/* Only times can tell how X events nest, and so how any do on a thread that has one. */
static void settle_depths(struct rt_nesting *nesting, size_t first)
{
    bool has_all = true;
    for (size_t index = first; index < nesting->slice_count; index++)
        has_all &= nesting->slices[index].depth != 0;
    for (size_t index = first; !has_all && index < nesting->slice_count; index++)
        nesting->slices[index].depth = 0;
}

static void pair_events(struct rt_import *import, struct state *state, bool is_ours)
{
    uint64_t last = 0;
    size_t first_slice = 0; /* of the thread */
    for (size_t index = 0; index < state->event_count && !import->failure; index++) {
        const struct event *event = &state->events[index];
        uint64_t end =
            rt_add_capped(time_of(state, event), event->phase == 'X' ? (uint64_t)event->length : 0);
        last = RT_MAX(last, end);
        if (is_ours && !event->is_stack)
            state->other_phases++;
        else if (event->phase == 'X')
            add_slice(import, state, event, end, 0);
        else if (event->phase == 'B')
            rt_import_push(import, &state->open, (uint32_t)index);
        else if (event->phase == 'E')
            take_end(import, state, event);
        if (index + 1 < state->event_count && event[1].thread == event->thread)
            continue;
        state->unclosed += state->open.depth;
        while (state->open.depth)
            end_innermost(import, state, last);
        settle_depths(&state->nesting, first_slice);
        first_slice = state->nesting.slice_count;
        last = 0;
    }
}

/* rtrace draws samples and counts as slices too, and those were no calls. Returns whether it wrote the file.
 */
static bool adopt_profile(struct rt_import *import, struct state *state)
{
    struct rt_text name = rt_import_text(import, state->profile);
    enum rt_profile_kind kind = RT_PROFILE_CPU;
    while (kind < RT_PROFILE_KIND_COUNT && !rt_text_is(name, rt_profile_type(kind)->name))
        kind++;
    if (kind == RT_PROFILE_KIND_COUNT || kind == RT_PROFILE_CALLS)
        return kind == RT_PROFILE_CALLS;
    bool is_time = rt_profile_type(kind)->unit == RT_UNIT_NANOSECONDS;
    import->primary = is_time ? RT_MEASURE_TIME : RT_MEASURE_COUNT;
    for (enum rt_measure measure = 0; measure < RT_MEASURE_KIND_COUNT; measure++)
        if (rt_profile_of_measure(measure) == kind)
            import->primary = measure;
    state->nesting.makes_amounts = true;
    state->nesting.scale = is_time ? 1 : RT_MICROSECOND;
    state->nesting.is_timed = is_time;
    for (uint32_t thread = 1; thread <= import->thread_keys.count; thread++)
        if (rt_text_ends(rt_import_text(import, import->threads[thread].name), ", not time"))
            state->nesting.is_timed = false;
    return true;
}

static void put_sample(struct rt_import *import, struct state *state, const struct event *event)
{
    state->open.depth = 0;
    for (uint32_t key = event->name; key && !import->failure;) {
        uint32_t position = key & KEYLESS ? key - KEYLESS : rt_map_get(&state->node_positions, key);
        if (!position) {
            rt_import_fail(import, "a sample has the frame '%.40s', which isn't in stackFrames",
                           rt_import_text(import, key).bytes);
            return;
        }
        if (state->open.depth == state->node_count)
            rt_import_fail(import, "in stackFrames, the frame '%.40s' is among its own parents",
                           rt_import_text(import, key).bytes);
        rt_import_push(import, &state->open, state->nodes[position - 1].frame);
        key = state->nodes[position - 1].parent;
    }
    rt_import_reverse(&state->open);
    struct rt_import_amount amount = {RT_MEASURE_SAMPLES, (uint64_t)event->length, 1};
    import->primary = amount.measure;
    rt_import_put(import, &(struct rt_import_entry){event->thread, &state->open, &amount, 1, true,
                                                    time_of(state, event)});
}

static void report(struct rt_import *import, const struct state *state, size_t open)
{
    const struct {
        uint64_t count;
        const char *verb;
        const char *rest;
    } remarks[] = {
        {state->other_phases, "skipped", "without a stack, such as instants, counters, flows and states"},
        {state->other_counters, "added in", "of `samples` whose name is not that of the first"},
        {state->without_time, "skipped", "without a time or a duration"},
        {state->unopened, "skipped", "of phase E, with no B before"},
        {state->unclosed, "found no end for", "of phase B; each lasts as long as its caller or its thread"},
    };
    for (size_t index = 0; index < RT_COUNT(remarks); index++)
        if (remarks[index].count)
            rt_import_notice(import, "%s %s event%s %s", remarks[index].verb,
                             rt_format_count(remarks[index].count).text, remarks[index].count == 1 ? "" : "s",
                             remarks[index].rest);
    if (open)
        rt_import_notice(import, "found it unfinished%s; later events may be missing",
                         state->is_inside ? ", in the middle of an event" : "");
    import->skipped = state->without_time + state->unopened + state->is_inside;
    rt_import_report_fractions(import);
}

static void finish(struct rt_import *import, void *context, size_t open)
{
    struct state *state = context;
    if (!state->has_phases)
        rt_import_fail(import,
                       open ? "the file ends before its first event does, so it was cut short"
                            : "it is a list in JSON, but not of Chrome's trace events, which have a 'ph'");
    place_samples(import, state);
    if (state->event_count)
        qsort(state->events, state->event_count, sizeof *state->events, compare_events);
    state->origin = INT64_MAX;
    for (size_t index = 0; index < state->event_count; index++)
        state->origin = RT_MIN(state->origin, state->events[index].time);
    for (uint32_t id = 1; id <= import->thread_keys.count; id++) {
        uint32_t command = rt_map_get(&state->commands, import->threads[id].process);
        import->threads[id].command = command ? command : import->threads[id].command;
    }
    bool is_ours = adopt_profile(import, state);
    if (is_ours && state->note)
        rt_import_notice(import, "found that its export had %.400s",
                         rt_import_text(import, state->note).bytes);
    pair_events(import, state, is_ours);
    if (is_ours)
        rt_nesting_report_fibers(import, &state->nesting);
    rt_nesting_write(import, &state->nesting);
    for (size_t index = 0; index < state->event_count && !import->failure; index++)
        if (state->events[index].phase == 'P')
            put_sample(import, state, &state->events[index]);
    report(import, state, open);
}

static void free_state(void *context)
{
    struct state *state = context;
    rt_free(state->events);
    rt_free(state->nodes);
    rt_map_free(&state->node_positions);
    rt_map_free(&state->commands);
    rt_map_free(&state->begun);
    rt_free(state->nesting.slices);
    rt_free(state->open.frames);
}

static const struct rt_json_format format = {routes, sizeof(struct state), true, take, finish, free_state};
const struct rt_importer rt_chrome_importer = {"chrome", .json = &format};
