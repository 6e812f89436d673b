#include "reading.h"

#include "budget.h"
#include "decoder.h"
#include "fail.h"
#include "seeking.h"
#include "sink.h"
#include "traced.h"
#include "units.h"

#include <stdio.h>
#include <string.h>

#define CALLS_AT_ONCE 512

bool rt_keeps_times(enum rt_profile_kind kind, enum rt_timeline_need need)
{
    const struct rt_profile_type *type = rt_profile_type(kind);
    return type->unit == RT_UNIT_NANOSECONDS || (need == RT_TIMELINE_EXACT && type->origin == RT_FROM_HITS);
}

int rt_reading_start(struct rt_reading *reading, const struct rt_request *request, struct rt_error *error)
{
    const struct rt_selection *selection = &request->selection;
    struct rt_analysis *analysis = rt_allocate(1, sizeof *analysis);
    *reading = (struct rt_reading){request, analysis};
    if (!analysis)
        return rt_fail_memory(error);
    if (selection->until && selection->until <= selection->since)
        return rt_fail(error, -EINVAL, "--until must be later than --since; both count from the start");
    analysis->selection = *selection;
    struct rt_needs needs = request->needs;
    if (needs.timeline && !rt_keeps_times(selection->profile, needs.timeline)) {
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
    return rt_replay_init(&reading->replay, analysis, &needs, error);
}

void rt_reading_free(struct rt_reading *reading)
{
    rt_replay_free(&reading->replay);
    rt_reader_free(reading->reader);
    if (reading->request->sink)
        reading->request->sink->replay = NULL;
    rt_analysis_free(reading->analysis);
}

void rt_reading_tell_progress(const struct rt_reading *reading, uint64_t bytes)
{
    if (reading->request->progress)
        reading->request->progress(reading->analysis->summary.bytes + bytes, reading->request->context);
}

/* A piece of a rotated recording carries its run on, though it is in a file of its own. */
static bool continues_run(const struct rt_reading *reading, const struct rt_chunk *chunk)
{
    const struct rt_run_summary *run = reading->replay.run;
    return run && (!chunk->starts_run ||
                   (memcmp(run->id, chunk->id, sizeof run->id) == 0 && chunk->sequence > reading->sequence));
}

static int show_observer(const struct rt_reading *reading, const struct rt_event *event)
{
    const struct rt_request *request = reading->request;
    struct rt_observation observation = {event, reading->input, reading->reader, &reading->analysis->summary};
    return request->observe ? request->observe(&observation, request->observer) : 0;
}

/* To the reader each piece is whole, but the run that they are taken for is not. */
static void note_missing_piece(struct rt_reading *reading, const struct rt_chunk *chunk)
{
    struct rt_damage damage = {RT_DAMAGE_MISSING, chunk->offset};
    snprintf(damage.description, sizeof damage.description,
             "a piece of the recording is missing, from %.3f s to %.3f s",
             (double)reading->replay.run->end / RT_SECOND, (double)chunk->first_time / RT_SECOND);
    rt_summary_add_damage(&reading->analysis->summary, reading->input->name, &damage);
    rt_replay_check(&reading->replay,
                    show_observer(reading, &(struct rt_event){RT_EVENT_DAMAGE, .damage = &damage}));
}

static int start_chunk(struct rt_reading *reading, const struct rt_chunk *chunk)
{
    struct rt_summary *summary = &reading->analysis->summary;
    struct rt_replay *replay = &reading->replay;
    bool follows_gap = chunk->follows_gap;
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
    reading->chunk_offset = chunk->offset;
    reading->chunk_begin = chunk->first_time;
    reading->analysis->timeline.bytes_read = summary->bytes + chunk->offset + chunk->size;
    summary->chunks++;
    summary->major = chunk->major;
    summary->minor = RT_MAX(summary->minor, chunk->minor);
    return replay->sweep && !replay->failure ? rt_sweep_start_chunk(replay->sweep, chunk->last_time) : 0;
}

static void note_traced(struct rt_reading *reading, const struct rt_run *run)
{
    struct rt_analysis *analysis = reading->analysis;
    analysis->traces_gc |= rt_run_traces(run, "gc") || rt_run_probes_gc(run);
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

static void start_epoch(struct rt_reading *reading, const struct rt_run *run)
{
    struct rt_replay *replay = &reading->replay;
    if (reading->is_first_chunk)
        rt_replay_start_run(replay, run->start);
    reading->is_first_chunk = false;
    replay->sampled = run->sample_period != 0;
    rt_replay_restate(replay, reading->chunk_begin);
    note_traced(reading, run);
}

/* The replay follows spans by itself only for a sweep or a timeline. */
static void follow_requests(struct rt_replay *replay, const struct rt_event *event)
{
    if (replay->needs.requests && !replay->sweep && !replay->needs.timeline && replay->recent_thread)
        rt_spans_event(replay, replay->recent_thread, event);
}

static int take_event(struct rt_reading *reading, const struct rt_event *event)
{
    struct rt_analysis *analysis = reading->analysis;
    struct rt_summary *summary = &analysis->summary;
    if (event->kind == RT_EVENT_CHUNK) {
        /* First, because it may set the budget anew, which forgets that it was exceeded. */
        rt_reading_tell_progress(reading, event->chunk->offset + event->chunk->size);
        /* A chunk may have text and no event. */
        if (reading->replay.needs.inventory)
            rt_decoder_read_tables(rt_reader_decoder(reading->reader));
    }
    if (reading->replay.needs.inventory &&
        (rt_inventory_note(&summary->inventory, reading->reader, event) ||
         (event->kind == RT_EVENT_END && rt_inventory_note_synopsis(&summary->inventory, reading->reader))))
        return -ENOMEM;
    if (event->kind <= RT_EVENT_UNKNOWN) {
        summary->events[event->kind] = rt_add_capped(summary->events[event->kind], rt_event_count(event));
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

int rt_reading_failure(const struct rt_reading *reading, int result)
{
    return result ? result : reading->analysis->names.failed ? -ENOMEM : reading->replay.failure;
}

/* Takes all the calls and returns that follow the one just taken. */
static int take_calls(struct rt_reading *reading)
{
    struct rt_replay *replay = &reading->replay;
    uint64_t *events = reading->analysis->summary.events;
    struct rt_call run[CALLS_AT_ONCE];
    size_t count;
    while (!rt_reading_failure(reading, 0) &&
           (count = rt_reader_calls(reading->reader, run, RT_COUNT(run)))) {
        size_t returns = 0;
#pragma GCC unroll 8
        for (size_t index = 0; index < count; index++)
            returns += !run[index].method;
        events[RT_EVENT_RETURN] += returns;
        events[RT_EVENT_CALL] += count - returns;
        rt_calls_nest(replay, &replay->recent_thread->calls, count - returns, returns);
        if (reading->request->sink)
            rt_sink_calls(replay, replay->recent_thread, run, count);
        else
            rt_calls_run(replay, replay->recent_thread, run, count);
    }
    return rt_reading_failure(reading, 0);
}

int rt_reading_take(struct rt_reading *reading, const struct rt_event *event)
{
    int result = rt_reading_failure(reading, take_event(reading, event));
    if (!result && reading->request->observe)
        return show_observer(reading, event);
    return !result && (event->kind == RT_EVENT_CALL || event->kind == RT_EVENT_RETURN) ? take_calls(reading)
                                                                                       : result;
}
