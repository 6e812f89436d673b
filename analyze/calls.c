/* Stretches from calls and returns: a stack for each fiber, mended where the events don't balance. */
#include "budget.h"
#include "parts.h"
#include "replay.h"
#include "sink.h"

static void forget_fibers(struct rt_call_replay *calls)
{
    rt_free(calls->suspended);
    rt_map_free(&calls->suspended_positions);
}

void rt_calls_free(struct rt_call_replay *calls)
{
    forget_fibers(calls);
    rt_map_free(&calls->fiber_tracks);
}

static uint32_t find_track(struct rt_replay *replay, struct rt_thread_replay *thread)
{
    struct rt_call_replay *calls = &thread->calls;
    if (!calls->fiber)
        return rt_replay_track(replay, thread, RT_TRACK_CALLS);
    uint32_t track = rt_map_get(&calls->fiber_tracks, calls->fiber);
    if (track)
        return track;
    if (calls->fiber_tracks.count == RT_FIBER_TRACKS)
        return rt_replay_track(replay, thread, RT_TRACK_OTHER_FIBERS);
    int result = rt_timeline_add_track(&replay->analysis->timeline, thread->index, RT_TRACK_CALLS,
                                       (uint32_t)calls->fiber_tracks.count + 1, &track);
    rt_replay_check(replay, result ? result : rt_map_put(&calls->fiber_tracks, calls->fiber, track));
    return track;
}

static void show(struct rt_replay *replay, struct rt_thread_replay *thread, uint32_t stack, uint64_t begin,
                 uint64_t end)
{
    if (!thread->calls.track && stack)
        thread->calls.track = find_track(replay, thread);
    rt_replay_show(replay, thread->calls.track, stack, begin, end);
}

/* The thread has been in `stack` since its last event. Even a stretch of no length goes to the timeline,
 * where it is a call of no length, or what keeps two calls of one method apart. */
static inline void spend(struct rt_replay *replay, struct rt_thread_replay *thread, uint32_t stack,
                         uint64_t time)
{
    struct rt_profile *profile = &replay->analysis->profile;
    uint64_t begin = thread->calls.clock;
    uint64_t end = thread->calls.clock = RT_MAX(time, begin);
    if (profile->kind != RT_PROFILE_CALLS || !rt_replay_clip(replay, &begin, &end))
        return;
    if (!rt_resolver_selects(&replay->resolver, stack))
        stack = 0;
    struct rt_row row = {stack, thread->index, end - begin,
                         .waiting = rt_thread_is(thread, RT_STATE_BLOCKED) ? end - begin : 0};
    if (stack && begin < end) {
        rt_replay_check(replay, rt_profile_add(profile, &row));
        rt_replay_check(replay, rt_parts_note(replay->needs.parts, &row, begin, end));
    }
    if (replay->needs.timeline)
        show(replay, thread, stack, begin, end);
}

/* What happens outside every traced call is no part of the time in calls. */
static uint32_t with_leaf(struct rt_replay *replay, const struct rt_thread_replay *thread, uint32_t leaf)
{
    return thread->calls.stack ? rt_resolver_push(&replay->resolver, thread->calls.stack, leaf) : 0;
}

static inline void advance(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    bool waits = time > thread->calls.clock && rt_thread_is(thread, RT_STATE_GVL_WAIT);
    spend(replay, thread, waits ? with_leaf(replay, thread, replay->gvl_wait) : thread->calls.stack, time);
}

void rt_calls_rest(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    advance(replay, thread, time);
}

static uint32_t lost_stack(struct rt_replay *replay)
{
    return rt_resolver_push(&replay->resolver, 0, replay->lost);
}

static void start_from_lost(struct rt_replay *replay, struct rt_call_replay *calls)
{
    calls->stack = lost_stack(replay);
    calls->depth = 0;
}

static bool is_lost(const struct rt_replay *replay, uint32_t stack)
{
    const struct rt_node *node = &replay->analysis->stacks.nodes[stack];
    return !node->parent && node->location == replay->lost;
}

/* As `advance`, before the stack is replaced. Not knowing it for no time at all is nothing to show. */
static void settle(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    if (time > thread->calls.clock || !is_lost(replay, thread->calls.stack))
        advance(replay, thread, time);
}

void rt_calls_show_open(struct rt_replay *replay, struct rt_thread_replay *thread)
{
    if (thread->calls.traced)
        settle(replay, thread, thread->calls.clock);
}

static void enter(struct rt_replay *replay, struct rt_thread_replay *thread, uint32_t method)
{
    struct rt_profile *profile = &replay->analysis->profile;
    uint32_t stack = thread->calls.stack = rt_resolver_call(&replay->resolver, thread->calls.stack, method);
    uint64_t time = thread->calls.clock;
    if (!rt_replay_covers(replay, time) || !rt_resolver_selects(&replay->resolver, stack))
        return;
    struct rt_row row = {stack, thread->index, .value = profile->kind == RT_PROFILE_CALL_COUNT, .count = 1};
    rt_replay_check(replay, rt_profile_add(profile, &row));
    rt_replay_check(replay, rt_parts_note(replay->needs.parts, &row, time, time));
}

/* A return with no open call is from a call made before tracing began, or among the lost ones. */
uint32_t rt_calls_caller(const struct rt_replay *replay, uint32_t stack)
{
    return is_lost(replay, stack) ? stack : replay->analysis->stacks.nodes[stack].parent;
}

void rt_calls_nest(struct rt_replay *replay, struct rt_call_replay *calls, size_t entered, size_t left)
{
    if (!calls->traced)
        return;
    size_t depth = calls->depth + entered;
    calls->depth = (uint32_t)(depth - RT_MIN(depth, left));
    if (calls->depth > RT_MAX_DEPTH)
        rt_replay_check(replay, -ERANGE);
}

static void step(struct rt_replay *replay, struct rt_thread_replay *thread, struct rt_call call,
                 bool is_return)
{
    advance(replay, thread, call.time);
    if (is_return)
        thread->calls.stack = rt_calls_caller(replay, thread->calls.stack);
    else
        enter(replay, thread, call.method);
}

void rt_calls_run(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_call *run,
                  size_t count)
{
    /* Past the selected time, the stack is of no more use. */
    if (!thread->calls.traced || thread->calls.clock >= replay->until)
        return;
    bool is_plain = !replay->needs.timeline && !replay->needs.parts &&
                    !rt_thread_is(thread, RT_STATE_GVL_WAIT) && !rt_thread_is(thread, RT_STATE_BLOCKED);
    uint64_t first = thread->calls.clock;
    uint64_t last = run[count - 1].time;
    if (is_plain && rt_replay_covers(replay, first) && rt_replay_covers(replay, last))
        rt_transitions_run(replay, thread, run, count);
    else if (is_plain && RT_MAX(first, last) < replay->since)
        rt_transitions_pass(replay, thread, run, count);
    else
        for (size_t index = 0; index < count; index++)
            step(replay, thread, run[index], !run[index].method);
}

/* Fibers with no open calls are forgotten, so that a million finished ones take no memory. */
static void suspend(struct rt_replay *replay, struct rt_call_replay *calls, uint64_t fiber, uint32_t stack,
                    uint32_t depth)
{
    struct rt_map *positions = &calls->suspended_positions;
    uint32_t position = rt_map_get(positions, fiber);
    if (position && stack) {
        calls->suspended[position - 1] = (struct rt_suspended_fiber){fiber, stack, depth, calls->losses};
    } else if (position) {
        calls->suspended[position - 1] = calls->suspended[positions->count - 1];
        rt_replay_check(replay, rt_map_put(positions, calls->suspended[position - 1].id, position));
        rt_map_remove(positions, fiber);
    } else if (stack && RT_RESERVE(calls->suspended, calls->suspended_capacity, positions->count + 1)) {
        rt_replay_check(replay, -ENOMEM);
    } else if (stack) {
        calls->suspended[positions->count] = (struct rt_suspended_fiber){fiber, stack, depth, calls->losses};
        rt_replay_check(replay, rt_map_put(positions, fiber, (uint32_t)positions->count + 1));
    }
}

static void switch_fiber(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t fiber,
                         uint64_t time)
{
    struct rt_call_replay *calls = &thread->calls;
    advance(replay, thread, time);
    spend(replay, thread, 0, time);
    suspend(replay, calls, calls->fiber, calls->stack, calls->depth);
    calls->fiber = fiber;
    calls->track = 0;
    uint32_t position = rt_map_get(&calls->suspended_positions, fiber);
    calls->stack = position ? calls->suspended[position - 1].stack : 0;
    calls->depth = position ? calls->suspended[position - 1].depth : 0;
    if (position ? calls->suspended[position - 1].losses != calls->losses : calls->unknown)
        start_from_lost(replay, calls);
}

static void restate(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    struct rt_call_replay *calls = &thread->calls;
    uint32_t stack = rt_resolver_call_stack(&replay->resolver, event->call_stack.stack);
    uint32_t depth = rt_reader_stack(replay->resolver.reader, event->call_stack.stack).depth;
    if (event->call_stack.fiber != calls->fiber) {
        suspend(replay, calls, event->call_stack.fiber, stack, depth);
        return;
    }
    /* Where nothing changes the clock stays, because a pause that spans this moment may yet be reported. */
    if (stack != calls->stack) {
        settle(replay, thread, event->time);
        calls->stack = stack;
    }
    calls->depth = depth;
    calls->unknown = false;
}

static void lose_track(struct rt_replay *replay, struct rt_call_replay *calls)
{
    calls->unknown = true;
    calls->losses++;
    start_from_lost(replay, calls);
}

static void add_pause(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    advance(replay, thread, rt_pause_begin(event));
    spend(replay, thread, with_leaf(replay, thread, replay->gc), event->time);
}

/* Whether the thread's calls are to be followed, starting with this event if they weren't. */
static bool start(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    struct rt_call_replay *calls = &thread->calls;
    if (event->kind == RT_EVENT_FIBER)
        calls->fiber = event->fiber.id;
    else if (event->kind == RT_EVENT_LOST)
        calls->unknown = true;
    else if (event->kind == RT_EVENT_THREAD_START)
        calls->unknown = false;
    if (event->kind != RT_EVENT_CALL && event->kind != RT_EVENT_RETURN && event->kind != RT_EVENT_CALL_STACK)
        return false;
    /* To say that no calls are open is not yet to trace any. */
    if (event->kind == RT_EVENT_CALL_STACK && !event->call_stack.stack && !calls->unknown)
        return false;
    replay->analysis->recorded[RT_PROFILE_CALLS] = true;
    rt_replay_offer(replay, RT_PROFILE_CALLS);
    if (replay->origin != RT_FROM_CALLS)
        return false;
    calls->traced = true;
    calls->clock = RT_MAX(calls->clock, event->time);
    calls->stack = calls->unknown ? lost_stack(replay) : 0;
    return true;
}

void rt_calls_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    struct rt_call_replay *calls = &thread->calls;
    if (!calls->traced && !start(replay, thread, event))
        return;
    switch (event->kind) {
    case RT_EVENT_CALL:
        step(replay, thread, (struct rt_call){event->time, event->call.method}, false);
        rt_calls_nest(replay, calls, 1, 0);
        break;
    case RT_EVENT_RETURN:
        step(replay, thread, (struct rt_call){event->time}, true);
        rt_calls_nest(replay, calls, 0, 1);
        break;
    case RT_EVENT_CALL_STACK:
        restate(replay, thread, event);
        break;
    case RT_EVENT_FIBER:
        if (event->fiber.id != calls->fiber)
            switch_fiber(replay, thread, event->fiber.id, event->time);
        break;
    case RT_EVENT_GC:
        add_pause(replay, thread, event);
        break;
    case RT_EVENT_THREAD_STATE:
        if (event->state.unknown ? thread->states.known
                                 : !rt_thread_is(thread, (enum rt_state)event->state.state))
            settle(replay, thread, event->time);
        break;
    case RT_EVENT_LOST:
        advance(replay, thread, event->time);
        lose_track(replay, calls);
        break;
    default:
        break;
    }
}

void rt_calls_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    struct rt_call_replay *calls = &thread->calls;
    if (calls->traced) {
        settle(replay, thread, time);
        spend(replay, thread, 0, time);
    }
    forget_fibers(calls);
    *calls = (struct rt_call_replay){.clock = calls->clock, .fiber_tracks = calls->fiber_tracks};
}

void rt_calls_skip(struct rt_replay *replay, struct rt_thread_replay *thread, struct rt_gap gap)
{
    struct rt_call_replay *calls = &thread->calls;
    if (!calls->traced) {
        calls->unknown = true;
        return;
    }
    advance(replay, thread, gap.begin);
    calls->clock = RT_MAX(calls->clock, gap.end);
    lose_track(replay, calls);
}
