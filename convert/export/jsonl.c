/* JSON lines: an event a line, with names for ids. The first analysis has found each thread's last name and
 * whether it is selected. This watches a second one, which numbers runs, processes and threads in the same
 * way. */
#include "budget.h"
#include "converter.h"
#include "fail.h"
#include "jsonl_streamer.h"
#include "reread.h"

#include <stdio.h>

static struct rt_window window_of(const struct rt_analysis *analysis, const struct rt_run_summary *run)
{
    const struct rt_selection *selection = &analysis->selection;
    uint64_t until = selection->until ? run->start + selection->until : UINT64_MAX;
    return (struct rt_window){selection->since ? run->start + selection->since : 0, until,
                              !selection->since && until >= run->end};
}

static uint64_t list_key(const struct rt_observation *seen)
{
    return rt_pair((uint32_t)seen->summary->run_count * 2 + (seen->event->kind == RT_EVENT_LEAKED),
                   seen->event->retained.process);
}

static uint32_t piece_of(const struct rt_observation *seen)
{
    return (uint32_t)seen->summary->events[RT_EVENT_END] + 1;
}

/* Each piece lists anew what a process holds, and only the last list counts. */
static int note_list(const struct rt_observation *seen, void *observer)
{
    struct rt_streamer *streamer = observer;
    if (!rt_event_is_stock(seen->event->kind))
        return 0;
    const struct rt_run_summary *run = &seen->summary->runs[seen->summary->run_count - 1];
    return rt_window_covers(window_of(streamer->first, run), seen->event->time)
               ? rt_map_put(&streamer->last_lists, list_key(seen), piece_of(seen))
               : 0;
}

/* A thread learns of breaks at its next event, so that they cost nothing for threads that are long gone. */
static struct rt_followed_thread *follow(struct rt_streamer *streamer, uint32_t index)
{
    struct rt_streamed_thread *thread = &streamer->threads[index];
    if (thread->breaks != streamer->breaks) {
        rt_followed_free(&thread->followed);
        thread->followed.is_fiber_unknown = streamer->awaits_restatement;
        thread->breaks = streamer->breaks;
    }
    return &thread->followed;
}

static bool selects(const struct rt_streamer *streamer, const struct rt_observation *seen,
                    struct rt_event_owner owner)
{
    enum rt_event_kind kind = seen->event->kind;
    if (kind == RT_EVENT_KERNEL_CALL || kind == RT_EVENT_BRANCH)
        return false; /* it belongs to no kernel stack */
    if (kind == RT_EVENT_PROCESS_EXIT)
        return rt_jsonl_selects_process(streamer, owner);
    if (rt_event_is_stock(kind))
        return rt_jsonl_selects_thread(streamer, owner) &&
               rt_map_get(&streamer->last_lists, list_key(seen)) == piece_of(seen);
    return !seen->event->thread || kind == RT_EVENT_LOST ||
           (owner.thread != RT_NOBODY && rt_jsonl_selects_thread(streamer, owner));
}

static void put_event(struct rt_streamer *streamer, const struct rt_observation *seen)
{
    const struct rt_event *event = seen->event;
    struct rt_event_owner owner =
        rt_event_is_stock(event->kind)
            ? rt_jsonl_find_owner(streamer, seen, event->retained.process, event->retained.thread)
        : event->kind == RT_EVENT_PROCESS_EXIT
            ? rt_jsonl_find_owner(streamer, seen, event->process_exit.process, 0)
            : rt_jsonl_find_owner(streamer, seen, 0, event->thread);
    if (streamer->has_changed || !selects(streamer, seen, owner))
        return;
    if (event->kind == RT_EVENT_KERNEL_STACK) {
        rt_jsonl_start_group(streamer, owner, event);
        return;
    }
    struct rt_buffer *out = &streamer->output->buffer;
    size_t size = out->size;
    uint64_t moment = rt_event_moment(event);
    bool has_time = event->kind != RT_EVENT_AMOUNT || event->amount.timed;
    const char *kind = rt_event_name(event->kind);
    struct rt_followed_thread *thread =
        event->thread && owner.thread != RT_NOBODY ? follow(streamer, owner.thread) : NULL;
    rt_jsonl_start_line(streamer, out, kind ? kind : "unknown", true, has_time ? &moment : NULL, owner);
    if (rt_jsonl_describe(&streamer->line, thread, streamer->window, event))
        rt_jsonl_end_line(out);
    else
        out->size = size;
}

static int start_chunk(struct rt_streamer *streamer, const struct rt_observation *seen)
{
    const struct rt_chunk *chunk = seen->event->chunk;
    bool is_new_run = seen->summary->run_count != streamer->run_count;
    if (seen->summary->run_count > streamer->first->summary.run_count) {
        streamer->has_changed = true;
        return 0;
    }
    if (is_new_run) {
        streamer->run = &streamer->first->summary.runs[streamer->run_count++];
        streamer->is_run_described = false;
        streamer->line.start = streamer->run->start;
        streamer->window = window_of(streamer->first, streamer->run);
        for (size_t index = 0; index < sizeof chunk->id; index++)
            snprintf(&streamer->run_id[2 * index], 3, "%02x", chunk->id[index]);
        streamer->run_id[2 * sizeof chunk->id] = '"';
    }
    if (is_new_run || chunk->follows_gap || chunk->sequence != streamer->sequence + 1) {
        streamer->breaks++;
        streamer->awaits_restatement = true;
    }
    streamer->sequence = chunk->sequence;
    return chunk->starts_epoch || chunk->starts_run ? rt_line_start_epoch(&streamer->line, seen->reader) : 0;
}

static int take(struct rt_streamer *streamer, const struct rt_observation *seen)
{
    const struct rt_event *event = seen->event;
    if (rt_jsonl_put_part(streamer, seen))
        return 0;
    rt_jsonl_release_group(streamer, 0);
    streamer->group.key = 0;
    switch (event->kind) {
    case RT_EVENT_CHUNK:
        return start_chunk(streamer, seen);
    case RT_EVENT_RUN:
        streamer->breaks += streamer->awaits_restatement;
        streamer->awaits_restatement = false;
        rt_jsonl_put_run(streamer, event->run);
        return 0;
    case RT_EVENT_PROCESS:
        rt_jsonl_put_process(streamer, rt_jsonl_find_owner(streamer, seen, event->process->key, 0));
        return 0;
    case RT_EVENT_THREAD:
        rt_jsonl_put_thread(streamer, rt_jsonl_find_owner(streamer, seen, 0, event->thread_info->key));
        return 0;
    case RT_EVENT_DAMAGE:
        rt_jsonl_put_damage(streamer, seen);
        return 0;
    default:
        put_event(streamer, seen);
        return 0;
    }
}

static int observe(const struct rt_observation *seen, void *observer)
{
    struct rt_streamer *streamer = observer;
    int result = take(streamer, seen);
    if (!result && streamer->has_changed)
        return -ESTALE;
    if (streamer->line.is_too_deep)
        return -ERANGE;
    return result ? result : streamer->line.names.failed ? -ENOMEM : rt_output_drain(streamer->output);
}

static int read_again(const struct rt_request *request, int (*watch)(const struct rt_observation *, void *),
                      struct rt_streamer *streamer, struct rt_error *error)
{
    struct rt_request watched = *request;
    watched.observe = watch;
    watched.observer = streamer;
    struct rt_analysis *analysis;
    int result = rt_analyze_again(&watched, &analysis, error);
    rt_analysis_free(analysis);
    return result;
}

static int stream(struct rt_streamer *streamer, const struct rt_request *request, struct rt_error *error)
{
    const struct rt_summary *all = &streamer->first->summary;
    if (!streamer->threads || !streamer->processes)
        return rt_fail_memory(error);
    for (size_t index = 0; index < all->thread_count; index++)
        streamer->processes[all->threads[index].process].has_selected_thread |= all->threads[index].selected;
    int result = rt_line_init(&streamer->line, &request->selection, error);
    if (!result && (all->events[RT_EVENT_RETAINED] || all->events[RT_EVENT_LEAKED]))
        result = read_again(request, note_list, streamer, error);
    if (!result)
        result = read_again(request, observe, streamer, error);
    if (!result)
        rt_jsonl_release_group(streamer, 0);
    if (streamer->has_changed)
        return rt_fail_changed(error);
    /* The analysis would blame its own temporary file. */
    if (streamer->output->failure)
        error->message[0] = 0;
    return result ? result : streamer->line.names.failed ? rt_fail_memory(error) : 0;
}

static int stream_jsonl(struct rt_conversion *conversion, const struct rt_request *request,
                        struct rt_error *error)
{
    if (request->selection.profile)
        return rt_fail(
            error, -EINVAL,
            "--profile doesn't apply to jsonl, which has the events of every profile; choose among "
            "them by the key \"kind\"");
    if (request->selection.classes)
        return rt_fail(error, -EINVAL,
                       "--classes doesn't apply to jsonl, in which objects have the key \"class\"");
    const struct rt_summary *all = &conversion->analysis->summary;
    struct rt_streamer streamer = {.first = conversion->analysis,
                                   .output = conversion->output,
                                   .threads = rt_allocate(all->thread_count, sizeof *streamer.threads),
                                   .processes = rt_allocate(all->process_count, sizeof *streamer.processes)};
    int result = stream(&streamer, request, error);
    for (size_t index = 0; streamer.threads && index < all->thread_count; index++)
        rt_followed_free(&streamer.threads[index].followed);
    rt_free(streamer.threads);
    rt_free(streamer.processes);
    rt_line_free(&streamer.line);
    rt_map_free(&streamer.last_lists);
    rt_buffer_free(&streamer.owner_keys);
    rt_buffer_free(&streamer.group.head);
    rt_buffer_free(&streamer.group.parts);
    return result;
}

const struct rt_converter rt_jsonl_converter = {
    .name = "jsonl",
    .suffix = ".jsonl",
    .description = "an event a line, for jq, DuckDB or Spark",
    .needs = {.summary_only = true},
    .stream = stream_jsonl,
};
