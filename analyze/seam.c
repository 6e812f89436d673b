#include "seam.h"

#include "budget.h"
#include "ranking.h"

#include <string.h>

/* Open calls that take more steps than this to compare are taken to differ. */
#define MOST_STEPS (1 << 22)

struct rt_seam_thread {
    /* At the seam. Of the calls, only what isn't an id or a pointer may be used. */
    struct rt_call_replay calls;
    struct rt_state_replay states;
    uint64_t open_calls; /* their fingerprint */

    /* Since then. */
    bool is_heard_of;
    bool has_loss;
    bool has_exited;
    uint64_t earliest_call; /* the earliest time that bears on its calls */
    uint64_t earliest_state;
    uint64_t latest;
};

/* What the later reading's ids are in the other. */
struct translation {
    uint32_t *locations;
    uint32_t *stacks;
    uint32_t *threads;
};

void rt_seam_free(struct rt_seam *seam)
{
    rt_free(seam->threads);
}

bool rt_seam_suits(const struct rt_reading *reading)
{
    const struct rt_needs *needs = &reading->replay.needs;
    return rt_reading_wants_sums(reading) && !needs->inventory && !needs->pauses_too &&
           (needs->summary_only || rt_needs_profile(needs));
}

bool rt_seam_allows(const struct rt_reading *later, const struct rt_event *event)
{
    if (event->kind == RT_EVENT_CHUNK)
        return !event->chunk->starts_run && !event->chunk->follows_gap && rt_seam_suits(later);
    return event->kind != RT_EVENT_DAMAGE && event->kind != RT_EVENT_AMOUNT &&
           !rt_event_is_stock(event->kind);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return rt_hash((uint64_t[]){hash, value}, 2 * sizeof hash);
}

static uint64_t mix_text(uint64_t hash, const struct rt_names *names, uint32_t string)
{
    struct rt_text text = rt_names_text(names, string);
    return mix(hash, rt_hash(text.bytes, text.size));
}

/* It goes by what makes locations distinct, since their ids differ from one reading to another. */
static uint64_t fingerprint_stack(const struct rt_analysis *analysis, uint32_t stack, size_t *steps)
{
    const struct rt_names *names = &analysis->names;
    uint64_t hash = 0;
    for (; stack && *steps < MOST_STEPS; stack = analysis->stacks.nodes[stack].parent) {
        const struct rt_location *location = &names->locations[analysis->stacks.nodes[stack].location];
        const struct rt_function *function = &names->functions[location->function];
        const uint32_t strings[] = {function->name, function->file, function->module, location->file};
        for (size_t index = 0; index < RT_COUNT(strings); index++) {
            hash = mix_text(hash, names, strings[index]);
            *steps += 1 + rt_names_text(names, strings[index]).size / 64;
        }
        hash = mix(hash, (uint32_t)location->line);
        if (function->module && function->file == function->module)
            hash = mix(mix_text(hash, names, function->build_id), function->offset);
    }
    return hash;
}

/* 0 if no fiber has any. The entry of the running fiber is a leftover. */
static uint64_t fingerprint_calls(const struct rt_analysis *analysis, const struct rt_call_replay *calls,
                                  size_t *steps)
{
    uint64_t sum = fingerprint_stack(analysis, calls->stack, steps);
    for (size_t index = 0; index < calls->suspended_positions.count; index++) {
        const struct rt_suspended_fiber *fiber = &calls->suspended[index];
        if (fiber->id != calls->fiber)
            sum += mix(fiber->id,
                       fiber->losses == calls->losses ? fingerprint_stack(analysis, fiber->stack, steps) : 0);
    }
    return sum;
}

void rt_seam_mark(struct rt_seam *seam, struct rt_reading *later)
{
    struct rt_replay *replay = &later->replay;
    struct rt_analysis *analysis = later->analysis;
    size_t steps = 0;
    *seam = (struct rt_seam){.is_marked = true, .sampled = replay->sampled, .kind = analysis->profile.kind};
    seam->is_spoiled = RT_RESERVE(seam->threads, seam->thread_capacity, replay->thread_capacity);
    for (size_t index = 0; !seam->is_spoiled && index < replay->thread_capacity; index++) {
        const struct rt_thread_replay *thread = &replay->threads[index];
        seam->threads[index] = (struct rt_seam_thread){thread->calls, thread->states,
                                                       fingerprint_calls(analysis, &thread->calls, &steps)};
    }
    /* Without a run block, its summary would have nothing to say of the run. */
    seam->is_spoiled |= steps >= MOST_STEPS || !replay->is_restated;
    seam->was_unsampled = !replay->sampled;
    rt_transitions_flush(replay);
    rt_profile_clear(&analysis->profile);
    rt_summary_clear_sums(&analysis->summary);
}

static bool bears_on_calls(enum rt_event_kind kind)
{
    return kind == RT_EVENT_CALL || kind == RT_EVENT_RETURN || kind == RT_EVENT_CALL_STACK ||
           kind == RT_EVENT_FIBER || kind == RT_EVENT_GC || kind == RT_EVENT_THREAD_STATE ||
           kind == RT_EVENT_LOST || kind == RT_EVENT_THREAD_EXIT;
}

void rt_seam_note(struct rt_seam *seam, const struct rt_reading *later, const struct rt_event *event)
{
    const struct rt_thread_replay *recent = later->replay.recent_thread;
    seam->was_unsampled |= !later->replay.sampled;
    if (event->kind > RT_EVENT_UNKNOWN || !event->thread)
        return;
    if (!recent || RT_RESERVE(seam->threads, seam->thread_capacity, (size_t)recent->index + 1)) {
        seam->is_spoiled = true;
        return;
    }
    struct rt_seam_thread *thread = &seam->threads[recent->index];
    if (!thread->is_heard_of)
        thread->earliest_call = thread->earliest_state = UINT64_MAX;
    thread->is_heard_of = true;
    thread->has_loss |= event->kind == RT_EVENT_LOST;
    thread->has_exited |= event->kind == RT_EVENT_THREAD_EXIT;
    uint64_t begin = event->kind == RT_EVENT_SAMPLE ? event->sample.begin
                     : event->kind == RT_EVENT_GC   ? rt_pause_begin(event)
                                                    : event->time;
    if (bears_on_calls(event->kind))
        thread->earliest_call = RT_MIN(thread->earliest_call, begin);
    if (event->kind == RT_EVENT_SAMPLE || event->kind == RT_EVENT_GC || event->kind == RT_EVENT_THREAD_STATE)
        thread->earliest_state = RT_MIN(thread->earliest_state, begin);
    seam->is_spoiled |= event->time < thread->latest;
    thread->latest = event->time;
}

/* Of two clocks that only keep later times from going back. */
static bool hold_alike(uint64_t one, uint64_t other, uint64_t earliest)
{
    return one == other || RT_MAX(one, other) <= earliest;
}

static bool calls_fit(const struct rt_seam_thread *later, const struct rt_reading *reading,
                      const struct rt_thread_replay *thread, size_t *steps)
{
    const struct rt_call_replay *calls = &thread->calls;
    if (calls->fiber != later->calls.fiber || calls->unknown != later->calls.unknown ||
        fingerprint_calls(reading->analysis, calls, steps) != later->open_calls)
        return false;
    /* An epoch says nothing of a thread that is outside all calls. Only a loss would tell it from a new one.
     */
    if (!later->calls.traced)
        return (!calls->traced || (!calls->unknown && !later->has_loss)) &&
               hold_alike(calls->clock, later->calls.clock, later->earliest_call);
    /* A thread that rests has been in its stack for longer than an epoch can tell, which is made up for. */
    return calls->traced &&
           (calls->clock == later->calls.clock ||
            (calls->clock < later->calls.clock && later->calls.clock < later->earliest_call &&
             !rt_thread_is(thread, RT_STATE_GVL_WAIT)));
}

static bool states_fit(const struct rt_seam *seam, const struct rt_seam_thread *later,
                       const struct rt_reading *reading, const struct rt_state_replay *states)
{
    if (states->known != later->states.known || (states->known && states->state != later->states.state))
        return false;
    if (reading->replay.origin != RT_FROM_SAMPLES)
        return true;
    bool counts_states = seam->was_unsampled && states->known;
    return (!counts_states || states->since == later->states.since) &&
           hold_alike(states->accounted, later->states.accounted,
                      RT_MIN(later->earliest_state, counts_states ? states->since : UINT64_MAX));
}

static bool threads_fit(const struct rt_seam *seam, const struct rt_reading *reading,
                        const struct rt_reading *later)
{
    static const struct rt_thread_replay new_thread;
    const struct rt_replay *replay = &reading->replay;
    bool follows_calls = replay->is_default || replay->origin == RT_FROM_CALLS;
    size_t steps = 0;
    for (size_t index = 0; index < seam->thread_capacity; index++) {
        const struct rt_seam_thread *marked = &seam->threads[index];
        if (!marked->is_heard_of)
            continue;
        const struct rt_thread_replay *thread =
            rt_replay_peek(replay, later->analysis->summary.threads[index].key);
        thread = thread ? thread : &new_thread;
        /* A gap would end what is open, at the thread's next event. */
        bool has_gap_due = thread->gaps_seen < replay->gap_count || thread->awaits_restatement;
        if ((has_gap_due && (thread->calls.traced || thread->states.known || thread->calls.fiber)) ||
            (follows_calls && !calls_fit(marked, reading, thread, &steps)) ||
            !states_fit(seam, marked, reading, &thread->states))
            return false;
    }
    return steps < MOST_STEPS;
}

/* Until anything is offered, the default is already being made as this. */
static enum rt_profile_kind settled(enum rt_profile_kind kind)
{
    return kind == RT_PROFILE_DEFAULT ? RT_PROFILE_CPU : kind;
}

bool rt_seam_fits(const struct rt_seam *seam, const struct rt_reading *reading,
                  const struct rt_reading *later)
{
    const struct rt_replay *replay = &reading->replay;
    const struct rt_profile *profile = &reading->analysis->profile;
    const struct rt_profile *more = &later->analysis->profile;
    bool has_kind = (seam->kind == profile->kind && more->kind == profile->kind) ||
                    (settled(seam->kind) == RT_PROFILE_CPU && more->kind == RT_PROFILE_CPU &&
                     settled(profile->kind) == RT_PROFILE_CPU);
    return seam->is_marked && !seam->is_spoiled && has_kind && rt_seam_suits(reading) &&
           replay->is_restated && replay->sampled == seam->sampled && replay->since == later->replay.since &&
           replay->until == later->replay.until && more->total <= INT64_MAX - profile->total &&
           more->count <= INT64_MAX - profile->count && more->blocks <= INT64_MAX - profile->blocks &&
           threads_fit(seam, reading, later);
}

/* In the order of their ids, so that new ones get those that one reading would have given them. */
static int join_stacks(struct rt_reading *reading, const struct rt_analysis *from, struct translation *ids)
{
    struct rt_names *names = &reading->analysis->names;
    uint32_t *functions = rt_allocate((size_t)from->names.function_count + 1, sizeof *functions);
    if (!functions)
        return -ENOMEM;
    for (uint32_t id = 1; id <= from->names.strings.count && !names->failed; id++)
        rt_names_copy_string(names, &from->names, id);
    for (uint32_t id = 1; id <= from->names.function_count && !names->failed; id++)
        functions[id] = rt_names_copy_function(names, &from->names, id);
    for (uint32_t id = 1; id <= from->names.location_count && !names->failed; id++) {
        const struct rt_location *location = &from->names.locations[id];
        ids->locations[id] =
            rt_names_add_location(names, functions[location->function],
                                  rt_names_copy_string(names, &from->names, location->file), location->line);
    }
    for (uint32_t id = 1; id < from->stacks.count && !names->failed; id++) {
        const struct rt_node *node = &from->stacks.nodes[id];
        ids->stacks[id] = rt_resolver_push(&reading->replay.resolver, ids->stacks[node->parent],
                                           ids->locations[node->location]);
    }
    rt_free(functions);
    return names->failed ? -ENOMEM : 0;
}

static int join_profile(struct rt_analysis *analysis, const struct rt_analysis *from,
                        const struct translation *ids)
{
    struct rt_profile *profile = &analysis->profile;
    uint64_t total = profile->total + from->profile.total;
    uint64_t count = profile->count + from->profile.count;
    int result = 0;
    profile->kind = from->profile.kind;
    for (size_t index = 0; !result && index < from->profile.row_count; index++) {
        struct rt_row row = from->profile.rows[index];
        row.stack = ids->stacks[row.stack];
        row.thread = profile->by_thread ? ids->threads[row.thread] : 0;
        result = rt_profile_add(profile, &row);
    }
    if (result || !from->condensed)
        return result;
    if (RT_RESERVE(analysis->condensed, analysis->condensed_capacity,
                   (size_t)analysis->names.location_count + 1))
        return -ENOMEM;
    for (size_t id = 1; id < from->condensed_capacity && id <= from->names.location_count; id++) {
        struct rt_cost *cost = &analysis->condensed[ids->locations[id]];
        cost->self += from->condensed[id].self;
        cost->total += from->condensed[id].total;
        cost->count += from->condensed[id].count;
    }
    profile->total = total;
    profile->count = count;
    return 0;
}

static void join_thread(const struct rt_seam_thread *marked, struct rt_replay *replay,
                        struct rt_thread_replay *thread, struct rt_thread_replay *later,
                        const uint32_t *stacks)
{
    struct rt_call_replay *calls = &later->calls;
    if (marked->calls.traced && calls->clock == marked->calls.clock)
        calls->clock = thread->calls.clock;
    else if (marked->calls.traced)
        rt_calls_rest(replay, thread, marked->calls.clock);
    calls->clock = RT_MAX(calls->clock, thread->calls.clock);
    calls->traced |= thread->calls.traced && !marked->has_exited;
    calls->stack = stacks[calls->stack];
    for (size_t index = 0; index < calls->suspended_positions.count; index++)
        calls->suspended[index].stack = stacks[calls->suspended[index].stack];
    rt_calls_free(&thread->calls);
    thread->calls = *calls;
    *calls = (struct rt_call_replay){0};

    struct rt_state_replay states = later->states;
    states.accounted = RT_MAX(states.accounted, thread->states.accounted);
    if (states.since == marked->states.since && states.state == marked->states.state)
        states.since = thread->states.since;
    thread->states = states;
}

static int join_threads(const struct rt_seam *seam, struct rt_reading *reading, struct rt_reading *later,
                        const uint32_t *stacks)
{
    for (size_t index = 0; index < seam->thread_capacity && !reading->replay.failure; index++) {
        if (!seam->threads[index].is_heard_of)
            continue;
        struct rt_thread_replay *thread =
            rt_replay_find_thread(&reading->replay, (uint32_t)later->analysis->summary.threads[index].key);
        if (thread)
            join_thread(&seam->threads[index], &reading->replay, thread, &later->replay.threads[index],
                        stacks);
    }
    return reading->replay.failure;
}

static void take_place(struct rt_reading *reading, struct rt_reading *later)
{
    struct rt_analysis *analysis = reading->analysis;
    for (size_t kind = 0; kind < RT_PROFILE_KIND_COUNT; kind++)
        analysis->recorded[kind] |= later->analysis->recorded[kind];
    analysis->is_estimated |= later->analysis->is_estimated;
    analysis->traces_gc |= later->analysis->traces_gc;
    analysis->traces_kernel |= later->analysis->traces_kernel;
    analysis->traces_c_calls |= later->analysis->traces_c_calls;
    analysis->seams++;
    reading->replay.sampled = later->replay.sampled;
    reading->sequence = later->sequence;
    reading->chunk_offset = later->chunk_offset;
    reading->chunk_begin = later->chunk_begin;
    rt_reader_free(reading->reader);
    reading->reader = later->reader;
    later->reader = NULL;
    rt_resolver_start_epoch(&reading->replay.resolver, reading->reader);
}

int rt_seam_join(const struct rt_seam *seam, struct rt_reading *reading, struct rt_reading *later)
{
    struct rt_analysis *analysis = reading->analysis;
    const struct rt_analysis *from = later->analysis;
    struct translation ids = {rt_allocate((size_t)from->names.location_count + 1, sizeof *ids.locations),
                              rt_allocate(from->stacks.count, sizeof *ids.stacks),
                              rt_allocate(from->summary.thread_count, sizeof *ids.threads)};
    rt_transitions_flush(&reading->replay);
    int result = ids.locations && ids.stacks && ids.threads ? join_stacks(reading, from, &ids) : -ENOMEM;
    if (!result)
        result =
            rt_summary_merge(&analysis->summary, &analysis->names, &from->summary, &from->names, ids.threads);
    if (!result)
        result = join_profile(analysis, from, &ids);
    if (!result)
        result = join_threads(seam, reading, later, ids.stacks);
    if (!result)
        take_place(reading, later);
    rt_free(ids.locations);
    rt_free(ids.stacks);
    rt_free(ids.threads);
    return rt_reading_failure(reading, result);
}
