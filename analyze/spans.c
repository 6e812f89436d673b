/* Matches the ends of spans to their beginnings, for the timeline, and for the sweep with all else that it
 * needs. */
#include "budget.h"
#include "replay.h"
#include "text.h"
#include "traced.h"

#define LONGEST_NAME 4096
#define NOT_SHOWN UINT64_MAX

/* An end may bring a new name, and the first is often unique to a request, so that one isn't interned. */
struct rt_open_span {
    uint64_t id;
    uint64_t number;
    uint64_t begin;
    uint64_t shown_begin;
    uint64_t slice; /* its place on its thread's track */
    struct rt_buffer name;
    bool is_outermost;
};

void rt_spans_free(struct rt_open_spans *spans)
{
    for (size_t index = 0; index < spans->capacity; index++)
        rt_buffer_free(&spans->items[index].name);
    rt_free(spans->items);
    rt_map_free(&spans->positions);
    *spans = (struct rt_open_spans){.clock = spans->clock};
}

static void tell_sweep(struct rt_replay *replay, const struct rt_thread_replay *thread,
                       struct rt_change change)
{
    change.thread = thread->index;
    if (replay->sweep && !replay->failure)
        rt_replay_check(replay, rt_sweep_add(replay->sweep, change));
}

static void set_name(struct rt_replay *replay, struct rt_open_span *span, uint32_t string)
{
    struct rt_text text = rt_reader_string(replay->resolver.reader, string);
    text.size = RT_MIN(text.size, LONGEST_NAME);
    span->name.size = 0;
    rt_text_decode(&span->name, text);
}

static uint32_t location_of(struct rt_replay *replay, struct rt_buffer *name)
{
    struct rt_names *names = &replay->analysis->names;
    struct rt_text text = {rt_buffer_string(name), name->size};
    uint32_t id = rt_interner_find(&replay->span_names, text.bytes, text.size);
    names->failed |= name->failed;
    if (id)
        return replay->span_locations[id];
    if (replay->needs.spans && !rt_resolver_selects_name(&replay->resolver, text.bytes))
        return 0;
    if (replay->span_names.count == RT_MOST_SPAN_NAMES) {
        replay->analysis->spans_without_name++;
        return replay->other_spans;
    }
    if (RT_RESERVE(replay->span_locations, replay->span_location_capacity,
                   (size_t)replay->span_names.count + 2) ||
        !(id = rt_interner_add(&replay->span_names, text.bytes, text.size))) {
        names->failed = true;
        return 0;
    }
    return replay->span_locations[id] = rt_names_add_label(names, text);
}

static void show_span(struct rt_replay *replay, struct rt_thread_replay *thread, struct rt_open_span *span,
                      bool is_unfinished)
{
    struct rt_slice slice = {span->shown_begin, thread->spans.clock};
    if (replay->failure)
        return;
    if (rt_replay_clip(replay, &slice.begin, &slice.end)) {
        rt_buffer_put_string(&span->name, is_unfinished ? " [unfinished]" : "");
        slice.location = location_of(replay, &span->name);
        replay->run->earliest = RT_MIN(replay->run->earliest, slice.begin);
    }
    rt_replay_check(replay, rt_timeline_end_span(&replay->analysis->timeline, thread->tracks[RT_TRACK_SPANS],
                                                 span->slice, &slice));
}

/* A span counts where it began. One that a cut restates began outside it, as it would with --since. */
static bool is_counted(const struct rt_replay *replay, const struct rt_open_span *span)
{
    return rt_replay_covers(replay, span->begin) &&
           (span->begin >= replay->run->start || !(replay->run->edits & RT_EDIT_CUT_START));
}

/* It ends at the thread's clock. */
static void end_span(struct rt_replay *replay, struct rt_thread_replay *thread, uint32_t position,
                     bool is_unfinished)
{
    struct rt_open_spans *spans = &thread->spans;
    struct rt_open_span span = spans->items[position - 1];
    uint32_t name = replay->sweep && is_counted(replay, &span) ? location_of(replay, &span.name) : 0;
    tell_sweep(replay, thread,
               (struct rt_change){spans->clock, span.number, .what = name,
                                  .kind = is_unfinished ? RT_CHANGE_SPAN_CUT : RT_CHANGE_SPAN_END});
    if (replay->needs.requests && span.is_outermost && !is_unfinished && is_counted(replay, &span))
        rt_replay_check(replay, rt_tallies_add(&replay->analysis->requests, thread->index, 1));
    if (span.slice != NOT_SHOWN)
        show_span(replay, thread, &span, is_unfinished);
    /* Its buffer stays in the array, for the next one. */
    spans->items[position - 1] = spans->items[--spans->count];
    rt_replay_check(replay, rt_map_put(&spans->positions, spans->items[position - 1].id, position));
    spans->items[spans->count] = span;
    rt_map_remove(&spans->positions, span.id);
}

static void begin_span(struct rt_replay *replay, struct rt_thread_replay *thread,
                       const struct rt_event *event)
{
    struct rt_open_spans *spans = &thread->spans;
    uint32_t position = rt_map_get(&spans->positions, event->span_begin.id);
    if (position && event->span_begin.restated)
        return;
    if (position)
        end_span(replay, thread, position, true);
    if (RT_RESERVE(spans->items, spans->capacity, spans->count + 1) ||
        rt_map_put(&spans->positions, event->span_begin.id, (uint32_t)spans->count + 1)) {
        rt_replay_check(replay, -ENOMEM);
        return;
    }
    struct rt_open_span *span = &spans->items[spans->count++];
    uint64_t earlier = event->span_begin.restated ? RT_MIN(event->span_begin.earlier, spans->clock) : 0;
    *span = (struct rt_open_span){
        event->span_begin.id, ++replay->span_count, spans->clock - earlier, spans->clock, NOT_SHOWN,
        span->name,           spans->count == 1};
    set_name(replay, span, event->span_begin.name);
    tell_sweep(replay, thread, (struct rt_change){span->begin, span->number, .kind = RT_CHANGE_SPAN_BEGIN});

    /* A track has parents first, so the span's place is taken now. */
    uint32_t track = replay->needs.timeline && spans->clock < replay->until
                         ? rt_replay_track(replay, thread, RT_TRACK_SPANS)
                         : 0;
    struct rt_text name = {span->name.bytes, span->name.size};
    if (track)
        rt_replay_check(replay, rt_timeline_begin_span(&replay->analysis->timeline, track, spans->clock, name,
                                                       &span->slice));
}

void rt_spans_event(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_event *event)
{
    struct rt_open_spans *spans = &thread->spans;
    spans->clock = RT_MAX(spans->clock, event->time);
    if (event->kind == RT_EVENT_SPAN_BEGIN) {
        begin_span(replay, thread, event);
        return;
    }
    uint32_t position = rt_map_get(&spans->positions, event->span_end.id);
    replay->analysis->spans_without_begin += !position;
    if (position && event->span_end.name)
        set_name(replay, &spans->items[position - 1], event->span_end.name);
    if (position)
        end_span(replay, thread, position, event->span_end.unfinished);
}

void rt_spans_note_state(struct rt_replay *replay, const struct rt_thread_replay *thread,
                         const struct rt_event *event)
{
    if (event->kind == RT_EVENT_THREAD_STATE) {
        tell_sweep(replay, thread,
                   (struct rt_change){event->time, .kind = RT_CHANGE_STATE,
                                      .state = event->state.unknown ? RT_STATE_UNKNOWN : event->state.state});
    } else if (event->kind == RT_EVENT_GC) {
        uint32_t stack =
            rt_resolver_push(&replay->resolver, rt_replay_stack(replay, event->gc.stack), replay->gc);
        tell_sweep(replay, thread,
                   (struct rt_change){rt_pause_begin(event), .what = stack, .kind = RT_CHANGE_PAUSE_BEGIN});
        tell_sweep(replay, thread, (struct rt_change){event->time, .kind = RT_CHANGE_PAUSE_END});
    } else if (event->kind == RT_EVENT_SAMPLE && event->sample.weight) {
        uint32_t stack = rt_resolver_sampled_stack(&replay->resolver, event->sample.stack);
        if (event->sample.state == RT_STATE_GC)
            stack = rt_resolver_push(&replay->resolver, stack, replay->gc);
        tell_sweep(replay, thread,
                   (struct rt_change){event->sample.begin, .what = stack, .kind = RT_CHANGE_SAMPLE,
                                      .state = event->sample.state});
        tell_sweep(replay, thread,
                   (struct rt_change){event->sample.begin + event->sample.weight, .kind = RT_CHANGE_SAMPLE,
                                      .state = RT_STATE_UNKNOWN});
    }
}

void rt_spans_stop(struct rt_replay *replay, struct rt_thread_replay *thread, uint64_t time)
{
    struct rt_open_spans *spans = &thread->spans;
    spans->clock = RT_MAX(spans->clock, time);
    while (spans->count)
        end_span(replay, thread, (uint32_t)spans->count, true);
    rt_spans_free(spans);
    tell_sweep(replay, thread, (struct rt_change){time, .kind = RT_CHANGE_STATE, .state = RT_STATE_UNKNOWN});
}
