/* Chrome's trace event JSON: a complete ("X") event for each slice and an instant or a counter for each
 * moment, on a thread of its own for each track. */
#include "budget.h"
#include "converter.h"
#include "escape.h"
#include "json_number.h"
#include "trace_events.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define MOST_SLICES 500000
#define MOST_MOMENTS 100000

/* Times are microseconds, and viewers add them as doubles. Eighths are exact both in binary and in
 * nanoseconds, so no rounding can make a slice stick out of its parent. */
#define TICK 125
#define TICKS_PER_MICROSECOND 8
/* DevTools leaves events at time 0 out of a trace's bounds. */
#define FIRST_TICK TICKS_PER_MICROSECOND

struct exporter {
    const struct rt_analysis *analysis;
    struct rt_output *output;
    uint64_t event_count;
    struct rt_buffer label;
    struct rt_trace_arguments arguments;

    struct rt_trace_ids claimed; /* each of a thread's tracks takes a tid, in the scope of its pid */
    uint32_t *pids;              /* by process; 0 until it is announced */

    const struct rt_track *track;
    char ids[48]; /* the track's "pid" and "tid" members */
};

static struct rt_buffer *start_event(struct exporter *exporter)
{
    struct rt_buffer *out = &exporter->output->buffer;
    rt_buffer_put_string(out, exporter->event_count++ ? ",\n{" : "\n{");
    rt_buffer_put_string(out, exporter->ids);
    return out;
}

static struct rt_buffer *start_metadata(struct exporter *exporter, const char *name, const char *key)
{
    struct rt_buffer *out = start_event(exporter);
    rt_buffer_printf(
        out, ",\"ph\":\"M\",\"cat\":\"__metadata\",\"ts\":0,\"name\":\"%s\",\"args\":{\"%s\":", name, key);
    return out;
}

static void put_name(struct exporter *exporter, const char *what)
{
    struct rt_buffer *out = start_metadata(exporter, what, "name");
    rt_escape_json(out, exporter->label.bytes, exporter->label.size);
    rt_buffer_put_string(out, "}}");
    out->failed |= exporter->label.failed;
}

static int announce_track(struct exporter *exporter, size_t index)
{
    const struct rt_analysis *analysis = exporter->analysis;
    const struct rt_track *track = exporter->track = &analysis->timeline.tracks[index];
    const struct rt_thread_summary *thread = &analysis->summary.threads[track->thread];
    const struct rt_process_summary *process = &analysis->summary.processes[thread->process];
    uint32_t *pid = &exporter->pids[thread->process];
    bool is_new_process = !*pid;
    if (is_new_process)
        *pid = rt_trace_claim_id(&exporter->claimed, RT_TRACE_PIDS, process->pid);
    uint32_t tid = rt_trace_claim_id(&exporter->claimed, *pid, thread->tid);
    snprintf(exporter->ids, sizeof exporter->ids, "\"pid\":%" PRIu32 ",\"tid\":%" PRIu32, *pid, tid);

    if (is_new_process) {
        rt_trace_process_name(analysis, thread->process, *pid, &exporter->label);
        put_name(exporter, "process_name");
    }
    exporter->label.size = 0;
    rt_track_label(track, &analysis->summary, &analysis->names, &exporter->label);
    put_name(exporter, "thread_name");
    rt_buffer_printf(start_metadata(exporter, "thread_sort_index", "sort_index"), "%zu}}", index);
    return *pid && tid ? 0 : -ENOMEM;
}

static uint64_t to_ticks(uint64_t time)
{
    return (time + TICK / 2) / TICK + FIRST_TICK;
}

static void put_ticks(struct rt_buffer *out, const char *key, uint64_t ticks)
{
    static const char *const eighths[] = {"", ".125", ".25", ".375", ".5", ".625", ".75", ".875"};
    rt_buffer_put_string(out, key);
    rt_put_number(out, ticks / TICKS_PER_MICROSECOND);
    rt_buffer_put_string(out, eighths[ticks % TICKS_PER_MICROSECOND]);
}

/* For the importer, which takes only stacks. It is outside of "args", which viewers show. */
static void put_exact_times(struct rt_buffer *out, const struct rt_slice *slice)
{
    if (slice->begin % TICK == 0 && slice->end % TICK == 0)
        return;
    rt_buffer_put_string(out, ",\"ns\":[");
    rt_put_number(out, slice->begin + (uint64_t)FIRST_TICK * TICK);
    rt_buffer_put_byte(out, ',');
    rt_put_number(out, slice->end - slice->begin);
    rt_buffer_put_byte(out, ']');
}

static void put_arguments(struct exporter *exporter)
{
    struct rt_buffer *out = &exporter->output->buffer;
    for (size_t index = 0; index < exporter->arguments.count; index++) {
        const struct rt_trace_argument *argument = &exporter->arguments.items[index];
        rt_buffer_put_string(out, index ? ",\"" : "\"");
        rt_buffer_put_string(out, argument->key);
        rt_buffer_put_string(out, "\":");
        if (argument->text.bytes)
            rt_escape_json(out, argument->text.bytes, argument->text.size);
        else
            rt_put_signed(out, argument->number);
    }
}

static int put_slice(const struct rt_slice *slice, uint64_t count, const struct rt_slice_detail *detail,
                     void *context)
{
    struct exporter *exporter = context;
    if (rt_trace_slice_arguments(exporter->analysis, detail, &exporter->arguments))
        return -ENOMEM;
    struct rt_buffer *out = start_event(exporter);
    put_ticks(out, ",\"ph\":\"X\",\"ts\":", to_ticks(slice->begin));
    put_ticks(out, ",\"dur\":", to_ticks(slice->end) - to_ticks(slice->begin));
    const char *category = rt_trace_category(exporter->track->kind);
    if (strcmp(category, "stack") == 0)
        put_exact_times(out, slice);
    rt_buffer_put_string(out, ",\"cat\":\"");
    rt_buffer_put_string(out, category);
    rt_buffer_put_string(out, "\",\"name\":");
    rt_analysis_label(exporter->analysis, slice->location, &exporter->label);
    rt_escape_json(out, exporter->label.bytes, exporter->label.size);
    rt_buffer_put_string(out, ",\"args\":{");
    put_arguments(exporter);
    uint32_t file = rt_trace_file(exporter->analysis, exporter->track->kind, slice->location);
    if (file) {
        rt_buffer_put_string(out, "\"file\":");
        rt_put_json_string(out, &exporter->analysis->names, file);
    }
    if (count > 1)
        rt_buffer_printf(out, "%s\"merged\":%" PRIu64, file ? "," : "", count);
    rt_buffer_put_string(out, "}}");
    return exporter->label.failed ? -ENOMEM : rt_output_drain(exporter->output);
}

static int put_moment(const struct rt_moment *moment, void *context)
{
    struct exporter *exporter = context;
    struct rt_buffer *out = start_event(exporter);
    bool is_plotted = rt_trace_is_plotted(moment);
    put_ticks(out, is_plotted ? ",\"ph\":\"C\",\"ts\":" : ",\"ph\":\"I\",\"s\":\"t\",\"ts\":",
              to_ticks(moment->time));
    rt_buffer_printf(out, ",\"cat\":\"%s\",\"name\":", rt_event_name(moment->kind));
    struct rt_text name = rt_moment_name(moment);
    rt_escape_json(out, name.bytes, name.size);
    rt_buffer_put_string(out, ",\"args\":{");
    if (is_plotted) {
        rt_buffer_put_string(out, "\"value\":");
        rt_put_double(out, moment->value);
    } else if (rt_trace_instant_arguments(exporter->analysis, moment, &exporter->arguments)) {
        return -ENOMEM;
    } else {
        put_arguments(exporter);
    }
    rt_buffer_put_string(out, "}}");
    return rt_output_drain(exporter->output);
}

static int put_tracks(struct exporter *exporter, struct rt_conversion *conversion)
{
    const struct rt_analysis *analysis = exporter->analysis;
    const struct rt_timeline *timeline = &analysis->timeline;
    struct rt_merging merging = {0};
    struct rt_thinning thinning = {0};
    int result = conversion->full ? 0 : rt_slices_plan(analysis, MOST_SLICES, &merging);
    if (!result && !conversion->full)
        result = rt_moments_plan(timeline, MOST_MOMENTS, &thinning);
    for (size_t index = 0; !result && index < timeline->track_count; index++) {
        result = announce_track(exporter, index);
        if (!result && exporter->track->kind == RT_TRACK_MOMENTS)
            result = rt_moments_walk(timeline, exporter->track, &thinning, put_moment, exporter);
        else if (!result)
            result = rt_slices_walk(analysis, exporter->track, &merging, put_slice, exporter);
    }
    rt_merging_describe(&merging, timeline, &conversion->note);
    if (thinning.dropped)
        rt_buffer_printf(
            &conversion->note,
            "%sleft out %s of the most frequent marks, logs, exceptions, probe hits and counter values",
            conversion->note.size ? "; " : "", rt_format_count(thinning.dropped).text);
    return result;
}

static int write_chrome(struct rt_conversion *conversion)
{
    const struct rt_analysis *analysis = conversion->analysis;
    struct rt_buffer *out = &conversion->output->buffer;
    struct exporter exporter = {.analysis = analysis,
                                .output = conversion->output,
                                .pids = rt_allocate(analysis->summary.process_count, sizeof(uint32_t))};
    rt_buffer_put_string(out, "{\"traceEvents\":[");
    int result = exporter.pids ? put_tracks(&exporter, conversion) : -ENOMEM;
    rt_buffer_printf(out,
                     "\n],\"displayTimeUnit\":\"ms\",\"otherData\":{\"profile\":\"%s\",\"note\":\"%s\"}}\n",
                     rt_profile_type(analysis->profile.kind)->name, rt_buffer_string(&conversion->note));
    rt_buffer_free(&exporter.label);
    rt_buffer_free(&exporter.arguments.label);
    rt_map_free(&exporter.claimed.taken);
    rt_free(exporter.pids);
    return result;
}

const struct rt_converter rt_chrome_converter = {
    .name = "chrome",
    .suffix = ".trace.json",
    .description = "a timeline for Perfetto and Chrome's DevTools",
    .needs = {.timeline = RT_TIMELINE_ALL},
    .write = write_chrome,
};
