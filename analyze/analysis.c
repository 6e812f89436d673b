#include "analysis.h"

#include "amounts.h"
#include "budget.h"
#include "chart.h"
#include "fail.h"
#include "replay.h"
#include "sink.h"
#include "traced.h"
#include "units.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CALLS_AT_ONCE 512
#define MOST_BUILT_IN_FRAMES 64

struct reading {
    const struct rt_request *request;
    struct rt_analysis *analysis;
    struct rt_replay replay;
    const struct rt_input *input;
    struct rt_reader *reader;
    uint32_t sequence; /* of the last chunk */
    uint64_t chunk_begin;
    uint64_t damage_count; /* at that chunk */
    bool is_first_chunk;   /* of its run */
};

/* A piece of a rotated recording carries its run on, though it is in a file of its own. */
static bool continues_run(const struct reading *reading, const struct rt_chunk *chunk)
{
    const struct rt_run_summary *run = reading->replay.run;
    return run && (!chunk->starts_run ||
                   (memcmp(run->id, chunk->id, sizeof run->id) == 0 && chunk->sequence > reading->sequence));
}

static int show_observer(const struct reading *reading, const struct rt_event *event)
{
    const struct rt_request *request = reading->request;
    struct rt_observation observation = {event, reading->input, reading->reader, &reading->analysis->summary};
    return request->observe ? request->observe(&observation, request->observer) : 0;
}

/* To the reader each piece is whole, but the run that they are taken for is not. */
static void note_missing_piece(struct reading *reading, const struct rt_chunk *chunk)
{
    struct rt_damage damage = {RT_DAMAGE_MISSING, chunk->offset};
    snprintf(damage.description, sizeof damage.description,
             "a piece of the recording is missing, from %.3f s to %.3f s",
             (double)reading->replay.run->end / RT_SECOND, (double)chunk->first_time / RT_SECOND);
    rt_summary_add_damage(&reading->analysis->summary, reading->input->name, &damage);
    rt_replay_check(&reading->replay,
                    show_observer(reading, &(struct rt_event){RT_EVENT_DAMAGE, .damage = &damage}));
}

static int start_chunk(struct reading *reading, const struct rt_chunk *chunk)
{
    struct rt_summary *summary = &reading->analysis->summary;
    struct rt_replay *replay = &reading->replay;
    bool follows_gap = chunk->follows_gap;
    /* First, because it may set the budget anew, which forgets that it was exceeded. */
    if (reading->request->progress)
        reading->request->progress(summary->bytes + chunk->offset + chunk->size, reading->request->context);
    reading->is_first_chunk = !continues_run(reading, chunk);
    if (reading->is_first_chunk) {
        if (replay->run)
            rt_replay_end_run(replay);
        if (rt_summary_add_run(summary, chunk))
            return -ENOMEM;
        rt_replay_start_run(replay, chunk->first_time);
        replay->sampled = true;
    } else if (chunk->starts_run) {
        follows_gap = chunk->sequence != reading->sequence + 1;
    }
    if (follows_gap && !reading->is_first_chunk && summary->damage_count == reading->damage_count)
        note_missing_piece(reading, chunk);
    if (follows_gap)
        rt_replay_add_gap(replay, (struct rt_gap){replay->run->end, chunk->first_time});
    reading->damage_count = summary->damage_count;
    if (chunk->starts_epoch || chunk->starts_run) {
        rt_transitions_flush(replay);
        rt_resolver_start_epoch(&replay->resolver, reading->reader);
        rt_condense(replay);
        summary->epochs++;
    }
    replay->run->end = RT_MAX(replay->run->end, chunk->last_time);
    reading->sequence = chunk->sequence;
    reading->chunk_begin = chunk->first_time;
    summary->chunks++;
    summary->major = chunk->major;
    summary->minor = RT_MAX(summary->minor, chunk->minor);
    return replay->sweep && !replay->failure ? rt_sweep_start_chunk(replay->sweep, chunk->last_time) : 0;
}

static void note_traced(struct reading *reading, const struct rt_run *run)
{
    struct rt_analysis *analysis = reading->analysis;
    analysis->traces_gc |= rt_run_traces(run, "gc");
    analysis->traces_kernel |= rt_run_has_option(run, "--kernel");
    analysis->traces_c_calls |= rt_run_traces(run, "c-calls");
    for (enum rt_profile_kind kind = RT_PROFILE_CALLS; kind <= RT_PROFILE_PROBES; kind++) {
        /* One word asks for both profiles of memory, and a run without a list doesn't say that nothing
         * leaked. */
        if (kind == RT_PROFILE_LEAKED)
            continue;
        const struct rt_profile_type *type = rt_profile_type(kind);
        if ((type->option ? rt_run_has_option(run, type->option) : rt_run_traces(run, type->trace)) ||
            (kind == RT_PROFILE_CALLS && rt_run_traces(run, "c-calls"))) {
            analysis->recorded[kind] = true;
            rt_replay_offer(&reading->replay, kind);
        }
    }
}

static void start_epoch(struct reading *reading, const struct rt_run *run)
{
    struct rt_replay *replay = &reading->replay;
    if (reading->is_first_chunk)
        rt_replay_start_run(replay, run->start);
    reading->is_first_chunk = false;
    replay->sampled = run->sample_period != 0;
    rt_replay_restate(replay, reading->chunk_begin);
    note_traced(reading, run);
}

/* How many events of the recording this one stands for. */
static uint64_t weight_of(const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_SAMPLE:
        return event->sample.count;
    case RT_EVENT_CALL_STACK:
        return !event->call_stack.restated;
    case RT_EVENT_FIBER:
        return !event->fiber.restated;
    case RT_EVENT_THREAD_STATE:
        return !event->state.restated;
    case RT_EVENT_SPAN_BEGIN:
        return !event->span_begin.restated;
    default:
        return 1;
    }
}

/* The replay follows spans by itself only for a sweep or a timeline. */
static void follow_requests(struct rt_replay *replay, const struct rt_event *event)
{
    if (replay->needs.requests && !replay->sweep && !replay->needs.timeline && replay->recent_thread)
        rt_spans_event(replay, replay->recent_thread, event);
}

static int take_event(struct reading *reading, const struct rt_event *event)
{
    struct rt_analysis *analysis = reading->analysis;
    struct rt_summary *summary = &analysis->summary;
    if (reading->replay.needs.inventory && rt_inventory_note(&summary->inventory, reading->reader, event))
        return -ENOMEM;
    if (event->kind <= RT_EVENT_UNKNOWN) {
        summary->events[event->kind] = rt_add_capped(summary->events[event->kind], weight_of(event));
        if (event->thread || rt_event_is_stock(event->kind))
            rt_replay_event(&reading->replay, event);
        if (event->thread && (event->kind == RT_EVENT_SPAN_BEGIN || event->kind == RT_EVENT_SPAN_END))
            follow_requests(&reading->replay, event);
        if (event->thread && event->kind != RT_EVENT_LOST)
            return 0;
    } else if (event->kind == RT_EVENT_CHUNK) {
        return start_chunk(reading, event->chunk);
    } else if (event->kind == RT_EVENT_DAMAGE) {
        rt_summary_add_damage(summary, reading->input->name, event->damage);
        return 0;
    } else if (event->kind == RT_EVENT_RUN) {
        start_epoch(reading, event->run);
    }
    return rt_summary_note(summary, &analysis->names, &analysis->selection, reading->reader, event);
}

static int failure_of(const struct reading *reading, int result)
{
    return result ? result : reading->analysis->names.failed ? -ENOMEM : reading->replay.failure;
}

/* Takes all the calls and returns that follow the one just taken. */
static int take_calls(struct reading *reading)
{
    struct rt_replay *replay = &reading->replay;
    uint64_t *events = reading->analysis->summary.events;
    struct rt_call run[CALLS_AT_ONCE];
    size_t count;
    while (!failure_of(reading, 0) && (count = rt_reader_calls(reading->reader, run, RT_COUNT(run)))) {
        size_t returns = 0;
        for (size_t index = 0; index < count; index++)
            returns += !run[index].method;
        events[RT_EVENT_RETURN] += returns;
        events[RT_EVENT_CALL] += count - returns;
        if (reading->request->sink)
            rt_sink_calls(replay, replay->recent_thread, run, count);
        else
            rt_calls_run(replay, replay->recent_thread, run, count);
    }
    return failure_of(reading, 0);
}

static int explain(const struct reading *reading, int failure, struct rt_error *error)
{
    const char *spooled = reading->request->needs.write_group ? "list of stacks" : "timeline";
    switch (failure) {
    case 0:
        return 0;
    case -ENOMEM:
        return rt_fail_memory(error);
    case -EOVERFLOW:
        return rt_fail(error, failure,
                       "its times or counts add up to more than 2^63, which no real capture's do");
    case -E2BIG:
        return rt_fail(error, failure,
                       "the %s is far too large for a capture of this size; choose a part with --since and "
                       "--until, or allow more with --max-memory",
                       spooled);
    default:
        return rt_fail(error, failure, "can't keep the %s in %s: %s; set TMPDIR to another folder", spooled,
                       rt_spool_directory(), strerror(-failure));
    }
}

static int read_events(struct reading *reading, int fd, struct rt_error *error)
{
    int result = rt_reader_new(fd, &reading->reader, error);
    if (result)
        return result;
    rt_reader_read_from(reading->reader, reading->input->source, reading->input->context);
    if (reading->input->size)
        rt_reader_stop_at(reading->reader, reading->input->size);
    struct rt_event event;
    while ((result = rt_reader_next(reading->reader, &event, error)) > 0) {
        result = failure_of(reading, take_event(reading, &event));
        if (!result && reading->request->observe)
            result = show_observer(reading, &event);
        else if (!result && (event.kind == RT_EVENT_CALL || event.kind == RT_EVENT_RETURN))
            result = take_calls(reading);
        if (result) {
            explain(reading, result, error);
            break;
        }
    }
    reading->analysis->summary.bytes += rt_reader_offset(reading->reader);
    rt_reader_free(reading->reader);
    reading->reader = NULL;
    return result;
}

static int read_input(struct reading *reading, const struct rt_input *input, struct rt_error *error)
{
    int fd = input->fd >= 0 || input->source ? input->fd : open(input->name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && !input->source) {
        int code = rt_errno();
        return rt_fail(error, code, "can't open %s: %s", input->name, strerror(-code));
    }
    reading->input = input;
    int result = read_events(reading, fd, error);
    if (fd != input->fd)
        close(fd);
    return result ? rt_fail(error, result, "%s: %s", input->name, error->message) : 0;
}

static bool is_count(enum rt_profile_kind kind)
{
    return rt_profile_type(kind)->unit != RT_UNIT_NANOSECONDS;
}

/* Counts have no place in time, so a timeline of them is drawn from the finished profile. But the system
 * calls that were counted are still there to be shown beside it. */
static bool keeps_times(enum rt_profile_kind kind, enum rt_timeline_need need)
{
    return !is_count(kind) || (need == RT_TIMELINE_EXACT && rt_profile_type(kind)->origin == RT_FROM_HITS);
}

void rt_analysis_list_recorded(struct rt_analysis *analysis)
{
    const uint64_t *events = analysis->summary.events;
    bool *recorded = analysis->recorded;
    recorded[RT_PROFILE_WALL] = recorded[RT_PROFILE_CPU];
    recorded[RT_PROFILE_CALL_COUNT] = recorded[RT_PROFILE_CALLS];
    recorded[RT_PROFILE_ALLOC] |= events[RT_EVENT_ALLOC] != 0;
    recorded[RT_PROFILE_RETAINED] |= events[RT_EVENT_RETAINED] != 0;
    recorded[RT_PROFILE_MALLOC] |= events[RT_EVENT_MALLOC] != 0;
    recorded[RT_PROFILE_LEAKED] |= events[RT_EVENT_LEAKED] != 0;
    recorded[RT_PROFILE_RAISE] |= events[RT_EVENT_RAISE] != 0;
    recorded[RT_PROFILE_SPANS] |= events[RT_EVENT_SPAN_BEGIN] || events[RT_EVENT_SPAN_END];
    recorded[RT_PROFILE_SYSCALLS] |= events[RT_EVENT_SYSCALL] != 0;
    recorded[RT_PROFILE_PROBES] |= events[RT_EVENT_PROBE] != 0;
    for (enum rt_profile_kind kind = RT_PROFILE_CPU; kind < RT_PROFILE_KIND_COUNT; kind++)
        recorded[kind] |= rt_summary_imports(&analysis->summary, kind);
    analysis->traces_gc |= events[RT_EVENT_GC] != 0;
    analysis->traces_kernel |= events[RT_EVENT_KERNEL_STACK] != 0;
}

static int finish(struct reading *reading)
{
    struct rt_analysis *analysis = reading->analysis;
    struct rt_profile *profile = &analysis->profile;
    if (reading->replay.run)
        rt_replay_end_run(&reading->replay);
    if (profile->kind == RT_PROFILE_DEFAULT)
        profile->kind = RT_PROFILE_CPU;
    rt_analysis_list_recorded(analysis);
    rt_sorter_finish(&analysis->kernel_stacks);
    int result = failure_of(reading, 0);
    if (!result)
        result = rt_summary_finish(&analysis->summary, &analysis->selection);
    if (!result && rt_selection_picks_threads(&analysis->selection))
        result = rt_profile_select(profile, &analysis->summary, reading->replay.needs.by_thread);
    if (!result && reading->replay.origin == RT_FROM_OBJECTS)
        result = rt_objects_finish(&reading->replay);
    if (!result)
        result = rt_collector_finish(&reading->replay);
    if (!result)
        result = rt_hits_list(&analysis->hits, &reading->replay.hit_sums, &analysis->summary);
    if (!result && reading->replay.sweep)
        result = rt_sweep_finish(reading->replay.sweep, &analysis->spans);
    if (!result && reading->request->needs.timeline == RT_TIMELINE_ALL &&
        (is_count(profile->kind) || rt_profile_is_timeless(analysis)))
        result = rt_chart_counts(analysis);
    else if (!result && reading->replay.needs.timeline &&
             keeps_times(profile->kind, reading->replay.needs.timeline))
        result = rt_timeline_finish(&analysis->timeline, &analysis->summary,
                                    reading->replay.origin == RT_FROM_CALLS);
    else
        rt_timeline_free(&analysis->timeline);
    return !result && profile->kind == RT_PROFILE_SPANS ? rt_span_profile_finish(&reading->replay) : result;
}

static int run(struct reading *reading, struct rt_error *error)
{
    const struct rt_request *request = reading->request;
    const struct rt_selection *selection = &request->selection;
    struct rt_analysis *analysis = reading->analysis;
    if (selection->until && selection->until <= selection->since)
        return rt_fail(error, -EINVAL, "--until must be later than --since; both count from the start");
    analysis->selection = *selection;
    struct rt_needs needs = request->needs;
    if (needs.timeline && !keeps_times(selection->profile, needs.timeline)) {
        needs.by_thread = true;
        needs.timeline = RT_TIMELINE_NONE;
    }
    analysis->profile =
        (struct rt_profile){.kind = needs.states_only ? RT_PROFILE_WALL : selection->profile,
                            .by_thread = needs.by_thread || rt_selection_picks_threads(selection),
                            .step_limit = needs.steps};
    analysis->merged = rt_names_add_marker(&analysis->names, "[merged]", RT_CATEGORY_OTHER);
    if (rt_stacks_init(&analysis->stacks))
        return rt_fail_memory(error);
    analysis->timeline.sink = request->sink;
    if (request->sink)
        request->sink->replay = &reading->replay;
    int result = rt_replay_init(&reading->replay, analysis, &needs, error);
    for (size_t index = 0; !result && index < request->input_count; index++)
        result = read_input(reading, &request->inputs[index], error);
    return result ? result : explain(reading, finish(reading), error);
}

int rt_analyze(const struct rt_request *request, struct rt_analysis **analysis, struct rt_error *error)
{
    struct reading reading = {.request = request, .analysis = rt_allocate(1, sizeof **analysis)};
    int result = reading.analysis ? run(&reading, error) : rt_fail_memory(error);
    rt_replay_free(&reading.replay);
    if (request->sink)
        request->sink->replay = NULL;
    if (result)
        rt_analysis_free(reading.analysis);
    *analysis = result ? NULL : reading.analysis;
    return result;
}

void rt_analysis_free(struct rt_analysis *analysis)
{
    if (!analysis)
        return;
    rt_names_free(&analysis->names);
    rt_stacks_free(&analysis->stacks);
    rt_summary_free(&analysis->summary);
    rt_profile_free(&analysis->profile);
    rt_timeline_free(&analysis->timeline);
    rt_free(analysis->condensed);
    rt_tallies_free(&analysis->classes);
    rt_tallies_free(&analysis->requests);
    rt_pauses_free(&analysis->pauses);
    rt_span_sums_free(&analysis->spans);
    rt_hits_free(&analysis->hits);
    rt_sorter_free(&analysis->kernel_stacks);
    rt_free(analysis);
}

struct rt_text rt_analysis_class_name(const struct rt_analysis *analysis, uint32_t location)
{
    struct rt_text name =
        rt_names_text(&analysis->names, rt_names_function_at(&analysis->names, location)->name);
    return (struct rt_text){name.bytes + 1, name.size - 2};
}

static bool is_built_in(const struct rt_names *names, uint32_t location)
{
    const struct rt_function *function = rt_names_function_at(names, location);
    return function->category == RT_CATEGORY_C || function->category == RT_CATEGORY_GC ||
           (function->category == RT_CATEGORY_STDLIB && rt_names_text(names, function->file).bytes[0] == '<');
}

uint32_t rt_analysis_own_code(const struct rt_analysis *analysis, uint32_t stack)
{
    const struct rt_node *nodes = analysis->stacks.nodes;
    uint32_t node = stack;
    for (int step = 0; node && step < MOST_BUILT_IN_FRAMES; step++, node = nodes[node].parent)
        if (!is_built_in(&analysis->names, nodes[node].location))
            return node;
    return stack;
}
