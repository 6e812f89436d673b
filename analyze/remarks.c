/* Puts marks, logs, counters, raised exceptions and probe hits on the timeline. */
#include "escape.h"
#include "moments.h"
#include "replay.h"
#include "text.h"

static uint32_t text_of(const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_RAISE:
        return event->raise.class_name;
    case RT_EVENT_MARK:
        return event->mark.name;
    case RT_EVENT_LOG:
        return event->log.text;
    case RT_EVENT_PROBE:
        return event->probe.name;
    default:
        return event->counter.name;
    }
}

static void show(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event,
                 struct rt_moment moment)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_buffer *text = &replay->decoded;
    replay->decoded.size = replay->escaped.size = 0;
    rt_text_decode(text, rt_reader_string(replay->resolver.reader, text_of(event)));
    if (event->kind != RT_EVENT_LOG) {
        rt_escape_printable(&replay->escaped, text->bytes, text->size, NULL);
        text = &replay->escaped;
    }
    if (event->kind == RT_EVENT_PROBE && event->probe.arguments) {
        rt_buffer_put_byte(text, 0);
        rt_text_decode(text, rt_reader_string(replay->resolver.reader, event->probe.arguments));
    }
    analysis->names.failed |= replay->decoded.failed || replay->escaped.failed;
    moment.text = (struct rt_text){text->bytes, text->size};
    uint32_t track = rt_replay_track(replay, thread, RT_TRACK_MOMENTS);
    if (moment.time < replay->run->earliest)
        replay->run->earliest = moment.time;
    if (track)
        rt_replay_check(replay, rt_moments_add(&analysis->timeline, track, &moment));
}

void rt_remarks_probe(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event,
                      uint32_t caller)
{
    show(replay, thread, event, (struct rt_moment){event->kind, rt_event_moment(event), .place = caller});
}

void rt_remarks_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    struct rt_analysis *analysis = replay->analysis;
    struct rt_moment moment = {event->kind, event->time};
    if (replay->needs.timeline != RT_TIMELINE_ALL || !rt_replay_covers(replay, event->time))
        return;
    if (event->kind == RT_EVENT_COUNTER) {
        moment.value = event->counter.value;
    } else if (event->kind == RT_EVENT_RAISE) {
        uint32_t stack = rt_replay_stack(replay, event->raise.stack);
        if (!rt_resolver_selects(&replay->resolver, stack))
            return;
        moment.place = analysis->stacks.nodes[rt_analysis_own_code(analysis, stack)].location;
    }
    show(replay, thread, event, moment);
}
