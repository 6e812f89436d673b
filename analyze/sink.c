#include "sink.h"

#include "budget.h"

#define SLICES_AT_ONCE 512

/* Whether calls and returns are all that can change the thread's track until `end`. */
static bool is_plain(const struct rt_replay *replay, const struct rt_thread_replay *thread, uint64_t end)
{
    return replay->analysis->profile.kind == RT_PROFILE_CALLS && !replay->resolver.filters &&
           !replay->resolver.lines && !rt_thread_is(thread, RT_STATE_GVL_WAIT) &&
           rt_replay_covers(replay, thread->calls.clock) && rt_replay_covers(replay, end);
}

/* The thread's track if that shows just its open calls, up to its clock. */
static struct rt_track *track_in_step(struct rt_replay *replay, struct rt_thread_replay *thread)
{
    struct rt_call_replay *calls = &thread->calls;
    rt_calls_show_open(replay, thread);
    if (!calls->track || replay->failure)
        return NULL;
    struct rt_track *track = &replay->analysis->timeline.tracks[calls->track - 1];
    bool is_in_step = calls->stack ? track->end == calls->clock : track->end <= calls->clock;
    return is_in_step && track->stack == calls->stack ? track : NULL;
}

static inline uint32_t location_of(struct rt_replay *replay, uint32_t method)
{
    const struct rt_id_cache *known = &replay->resolver.methods;
    if (method < known->capacity && known->values[method])
        return known->values[method];
    uint32_t node = rt_resolver_call(&replay->resolver, 0, method);
    return replay->analysis->stacks.nodes[node].location;
}

/* Only the stack that is left at the end is looked up, which is what makes this fast. */
static void run_on_track(struct rt_replay *replay, struct rt_thread_replay *thread, struct rt_track *track,
                         const struct rt_call *run, size_t count)
{
    struct rt_slice ended[SLICES_AT_ONCE];
    struct rt_slice *shown = track->shown;
    size_t ended_count = 0;
    size_t depth = track->depth;
    size_t kept = depth;
    size_t floor = depth && shown[0].location == replay->lost;
    uint64_t clock = thread->calls.clock;
    for (const struct rt_call *call = run; call < run + count; call++) {
        clock = RT_MAX(clock, call->time);
        if (call->method) {
            shown[depth] =
                (struct rt_slice){clock, clock, location_of(replay, call->method), (uint32_t)depth};
            depth++;
        } else if (depth > floor) {
            ended[ended_count] = shown[--depth];
            ended[ended_count++].end = clock;
            kept = RT_MIN(kept, depth);
        }
    }
    for (; track->depth > kept; track->depth--)
        track->stack = replay->analysis->stacks.nodes[track->stack].parent;
    for (; track->depth < depth; track->depth++)
        track->stack = rt_resolver_push(&replay->resolver, track->stack, shown[track->depth].location);
    thread->calls.stack = track->stack;
    thread->calls.clock = track->end = clock;
    struct rt_sink *sink = replay->analysis->timeline.sink;
    if (ended_count && !replay->analysis->names.failed)
        rt_replay_check(replay, sink->take_slices(sink, thread->calls.track, ended, ended_count, NULL));
}

void rt_sink_calls(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_call *run,
                   size_t count)
{
    bool is_fit =
        thread->calls.traced && count <= SLICES_AT_ONCE && is_plain(replay, thread, run[count - 1].time);
    struct rt_track *track = is_fit ? track_in_step(replay, thread) : NULL;
    if (!track)
        rt_calls_run(replay, thread, run, count);
    else if (RT_RESERVE(track->shown, track->shown_capacity, track->depth + count))
        rt_replay_check(replay, -ENOMEM);
    else
        run_on_track(replay, thread, track, run, count);
}

static struct rt_thread_replay *find_thread(const struct rt_replay *replay, uint32_t index)
{
    bool is_followed = replay && replay->run && index >= replay->first_thread &&
                       index - replay->first_thread < replay->thread_capacity;
    return is_followed ? &replay->threads[index - replay->first_thread] : NULL;
}

/* Where the state that the thread's last change announced belongs. */
static enum rt_track_kind state_track(const struct rt_replay *replay)
{
    return replay->sampled ? RT_TRACK_GVL : RT_TRACK_STATES;
}

void rt_sink_catch_up(const struct rt_sink *sink)
{
    struct rt_replay *replay = sink->replay;
    for (size_t index = 0; replay && replay->run && index < replay->thread_capacity; index++) {
        struct rt_thread_replay *thread = &replay->threads[index];
        rt_calls_show_open(replay, thread);
        if (thread->states.known)
            rt_replay_track(replay, thread, state_track(replay));
    }
}

uint64_t rt_sink_present(const struct rt_sink *sink, uint32_t index)
{
    const struct rt_replay *replay = sink->replay;
    const struct rt_thread_replay *thread = find_thread(replay, index);
    if (!thread)
        return 0;
    const struct rt_summary *summary = &replay->analysis->summary;
    uint32_t process = summary->threads[index].process;
    uint64_t time = RT_MIN(replay->run->end, replay->until);
    if (process != RT_NO_PROCESS && summary->processes[process].exited)
        time = RT_MIN(time, summary->processes[process].exit_time);
    return thread->gaps_seen < replay->gap_count ? RT_MIN(time, replay->gaps[thread->gaps_seen].begin) : time;
}

/* What the thread has been doing on this track since its last event, as a slice with no location if nothing.
 */
static struct rt_slice latest_state(const struct rt_replay *replay, const struct rt_thread_replay *thread,
                                    uint32_t track_id, uint64_t present)
{
    const struct rt_track *track = &replay->analysis->timeline.tracks[track_id - 1];
    struct rt_slice slice = {RT_MAX(track->end, replay->since), present};
    if (track_id == thread->calls.track && track->depth && rt_thread_is(thread, RT_STATE_GVL_WAIT)) {
        slice.location = track->shown[track->depth - 1].location == replay->gvl_wait ? 0 : replay->gvl_wait;
        slice.depth = (uint32_t)track->depth;
    } else if (track->kind == state_track(replay) && thread->states.known) {
        bool holds_gvl = track->kind == RT_TRACK_GVL && thread->states.state == RT_STATE_CPU;
        slice.location = holds_gvl ? replay->holds_gvl : replay->states[thread->states.state];
        slice.begin = RT_MAX(slice.begin, thread->states.since);
    }
    return slice.begin < slice.end ? slice : (struct rt_slice){0};
}

int rt_sink_read_open(const struct rt_sink *sink, uint32_t track_id, rt_slice_reader *reader, void *context)
{
    const struct rt_replay *replay = sink->replay;
    if (!replay)
        return 0;
    const struct rt_track *track = &replay->analysis->timeline.tracks[track_id - 1];
    const struct rt_thread_replay *thread = find_thread(replay, track->thread);
    uint64_t present = rt_sink_present(sink, track->thread);
    struct rt_slice latest = thread ? latest_state(replay, thread, track_id, present) : (struct rt_slice){0};
    bool goes_on = thread && thread->calls.track == track_id && thread->calls.stack;
    int result = latest.location && latest.depth ? reader(&latest, context) : 0;
    for (size_t depth = track->depth; !result && depth--;) {
        struct rt_slice slice = track->shown[depth];
        slice.end = goes_on ? RT_MAX(track->end, present) : track->end;
        result = reader(&slice, context);
    }
    return !result && latest.location && !latest.depth ? reader(&latest, context) : result;
}
