/* Stretches from samples or, in a run that has none, from changes of state and GC pauses. */
#include "budget.h"
#include "parts.h"
#include "replay.h"

struct stretch {
    uint64_t begin;
    uint64_t end;
    enum rt_state state;
    uint32_t stack; /* the reader's, or 0 */
    uint32_t count;
};

/* How many of a stretch's samples fall before `time`. The parts of a stretch add up to the whole. */
static uint64_t samples_before(const struct stretch *stretch, uint64_t time)
{
    return rt_samples_before(stretch->begin, stretch->end, stretch->count, time);
}

static uint32_t stack_of(struct rt_replay *replay, const struct stretch *stretch)
{
    struct rt_resolver *resolver = &replay->resolver;
    uint32_t stack = rt_replay_stack(replay, stretch->stack);
    if (stretch->state == RT_STATE_GC)
        return rt_resolver_push(resolver, stack, replay->gc);
    return stretch->state == RT_STATE_GVL_WAIT ? rt_resolver_push(resolver, stack, replay->gvl_wait) : stack;
}

static void account(struct rt_replay *replay, struct rt_thread_replay *thread, struct stretch stretch)
{
    struct rt_analysis *analysis = replay->analysis;
    /* Time is counted once, even if a crafted file says otherwise. */
    stretch.begin = RT_MAX(stretch.begin, thread->states.accounted);
    thread->states.accounted = stretch.end = RT_MAX(stretch.end, stretch.begin);
    analysis->recorded[RT_PROFILE_CPU] = true;

    uint64_t begin = stretch.begin;
    uint64_t end = stretch.end;
    if ((begin == end && !stretch.count) || !rt_replay_clip(replay, &begin, &end))
        return;
    if (begin < end && replay->needs.timeline == RT_TIMELINE_ALL)
        rt_replay_show_flat(replay, thread, RT_TRACK_STATES, replay->states[stretch.state], begin, end);
    bool on_processor = stretch.state == RT_STATE_CPU || stretch.state == RT_STATE_GC;
    if (replay->origin != RT_FROM_SAMPLES || !(on_processor || analysis->profile.kind == RT_PROFILE_WALL))
        return;
    uint32_t stack = stack_of(replay, &stretch);
    if (!rt_resolver_selects(&replay->resolver, stack))
        return;

    bool has_label = replay->needs.labels && rt_has_labels(analysis->profile.kind);
    struct rt_row row = {
        .stack =
            has_label ? rt_resolver_push(&replay->resolver, stack, replay->states[stretch.state]) : stack,
        .thread = thread->index,
        .value = end - begin,
        .count =
            samples_before(&stretch, end) - (begin > stretch.begin ? samples_before(&stretch, begin) : 0),
        .waiting = stretch.state == RT_STATE_BLOCKED ? end - begin : 0,
    };
    rt_replay_check(replay, rt_profile_add(&analysis->profile, &row));
    rt_replay_check(replay, rt_parts_note(replay->needs.parts, &row, begin, end));
    analysis->summary.threads[thread->index].time[stretch.state] += row.value;
    if (replay->needs.timeline == RT_TIMELINE_ALL && begin < end)
        rt_replay_show(replay, rt_replay_track(replay, thread, RT_TRACK_SAMPLES), stack, begin, end);
}

/* The state that the last event announced has lasted until `time`. */
static void advance(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    struct rt_state_replay *states = &thread->states;
    if (!states->known || time <= states->since)
        return;
    /* Without samples, the track of states shows the same. */
    if (replay->sampled || replay->needs.timeline != RT_TIMELINE_ALL)
        rt_replay_show_flat(replay, thread, RT_TRACK_GVL,
                            states->state == RT_STATE_CPU ? replay->holds_gvl : replay->states[states->state],
                            states->since, time);
    if (!replay->sampled)
        account(replay, thread, (struct stretch){states->since, time, states->state});
    states->since = time;
}

static void add_pause(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    advance(replay, thread, rt_pause_begin(event));
    account(replay, thread,
            (struct stretch){rt_pause_begin(event), event->time, RT_STATE_GC, event->gc.stack});
}

void rt_states_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    if (event->kind == RT_EVENT_SAMPLE) {
        replay->sampled = true;
        rt_replay_offer(replay, RT_PROFILE_CPU);
        account(replay, thread,
                (struct stretch){event->sample.begin, event->sample.begin + event->sample.weight,
                                 (enum rt_state)event->sample.state, event->sample.stack,
                                 event->sample.count});
    } else if (event->kind == RT_EVENT_GC) {
        if (!replay->sampled)
            add_pause(replay, thread, event);
    } else if (event->state.unknown) {
        rt_states_stop(replay, thread, event->time);
    } else if (!thread->states.known || thread->states.state != event->state.state) {
        /* A restated state changes nothing, and must not cut into a pause that is still to be reported. */
        advance(replay, thread, event->time);
        thread->states.known = true;
        thread->states.state = (enum rt_state)event->state.state;
        thread->states.since = event->time;
    }
}

void rt_states_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    advance(replay, thread, time);
    thread->states.known = false;
}
