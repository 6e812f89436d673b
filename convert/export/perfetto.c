/* Perfetto's protocol buffer: track events, with nothing merged. Each track of the timeline is a sequence of
 * packets with a clock and interned names of its own, so it is written straight from the spool. */
#include "budget.h"
#include "converter.h"
#include "escape.h"
#include "perfetto_packets.h"
#include "trace_events.h"

#include <errno.h>

/* Perfetto 47 drops a slice below 255 levels without a word, and its end then closes another. So a track goes
 * on in further ones, of this many levels each. */
#define LEVELS 250

/* Unlike Chrome's, Perfetto's tids are unique in the whole trace. */
#define ALL_TIDS 1
/* A sequence has slices of just one. */
#define CATEGORY_IID 1

struct shown_process {
    uint32_t pid;
    uint64_t uuid; /* 0 until it is described */
};

struct exporter {
    const struct rt_analysis *analysis;
    struct rt_packets packets;
    uint64_t last_uuid;
    struct rt_trace_ids claimed;
    struct shown_process *processes;
    struct rt_buffer label;
    struct rt_buffer printable;
    struct rt_trace_arguments arguments;
    uint32_t *interned_in; /* by location, which is its iid: the last sequence that has it */
    bool has_warned;

    struct rt_interner counters; /* each the index of a process and a name */
    uint64_t *counter_uuids;
    size_t counter_capacity;

    const struct rt_track *track;
    uint32_t process; /* the track's */
    uint64_t thread_uuid;
    uint64_t *ends; /* of the open slices */
    size_t depth, end_capacity;
    uint64_t *deep_uuids; /* of the tracks that it goes on in */
    size_t deep_count, deep_capacity;
};

/* An event, and room for what it points to. */
struct event {
    Perfetto__TrackEvent message;
    Perfetto__DebugAnnotation annotations[RT_MOST_ARGUMENTS];
    Perfetto__DebugAnnotation *pointers[RT_MOST_ARGUMENTS];
};

static ProtobufCBinaryData bytes_of(struct rt_text text)
{
    return rt_packet_bytes(text.bytes, text.size);
}

/* When out of memory, these two make the next packet fail. */
static ProtobufCBinaryData contents(struct exporter *exporter, const struct rt_buffer *buffer)
{
    if (buffer->failed)
        exporter->packets.failure = -ENOMEM;
    return rt_packet_bytes(buffer->bytes, buffer->size);
}

static ProtobufCBinaryData printable(struct exporter *exporter, const char *bytes, size_t size)
{
    exporter->printable.size = 0;
    rt_escape_printable(&exporter->printable, bytes, size, NULL);
    return contents(exporter, &exporter->printable);
}

/* Returns the new track's uuid. A failure shows at the next event. */
static uint64_t describe(struct exporter *exporter, Perfetto__TrackDescriptor *descriptor)
{
    RT_SET(*descriptor, uuid, ++exporter->last_uuid);
    rt_packets_put_descriptor(&exporter->packets, descriptor);
    return descriptor->uuid;
}

static uint64_t describe_child(struct exporter *exporter, uint64_t parent, ProtobufCBinaryData name,
                               bool is_counter)
{
    Perfetto__CounterDescriptor counter = PERFETTO__COUNTER_DESCRIPTOR__INIT;
    Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;
    if (parent)
        RT_SET(descriptor, parent_uuid, parent);
    RT_SET(descriptor, name, name);
    descriptor.counter = is_counter ? &counter : NULL;
    return describe(exporter, &descriptor);
}

static void describe_process(struct exporter *exporter, uint32_t index)
{
    struct shown_process *shown = &exporter->processes[index];
    struct rt_buffer *name = &exporter->label;
    shown->pid = rt_trace_claim_id(&exporter->claimed, RT_TRACE_PIDS,
                                   exporter->analysis->summary.processes[index].pid);
    rt_trace_process_name(exporter->analysis, index, shown->pid, name);
    Perfetto__ProcessDescriptor process = PERFETTO__PROCESS_DESCRIPTOR__INIT;
    RT_SET(process, pid, (int32_t)shown->pid);
    RT_SET(process, process_name, printable(exporter, name->bytes, name->size));
    Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;
    descriptor.process = &process;
    shown->uuid = describe(exporter, &descriptor);
}

static int describe_thread(struct exporter *exporter, uint32_t index)
{
    const struct rt_analysis *analysis = exporter->analysis;
    const struct rt_thread_summary *summary = &analysis->summary.threads[index];
    exporter->process = summary->process;
    if (!exporter->processes[summary->process].uuid)
        describe_process(exporter, summary->process);
    Perfetto__ThreadDescriptor thread = PERFETTO__THREAD_DESCRIPTOR__INIT;
    RT_SET(thread, pid, (int32_t)exporter->processes[summary->process].pid);
    RT_SET(thread, tid, (int32_t)rt_trace_claim_id(&exporter->claimed, ALL_TIDS, summary->tid));
    if (summary->name)
        RT_SET(thread, thread_name, bytes_of(rt_names_text(&analysis->names, summary->name)));
    Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;
    descriptor.thread = &thread;
    exporter->thread_uuid = describe(exporter, &descriptor);
    return thread.pid && thread.tid ? 0 : -ENOMEM;
}

/* The part of the current track from this depth on. */
static uint64_t describe_track(struct exporter *exporter, size_t depth)
{
    const struct rt_analysis *analysis = exporter->analysis;
    exporter->label.size = 0;
    rt_track_label(exporter->track, &analysis->summary, &analysis->names, &exporter->label);
    if (depth)
        rt_buffer_printf(&exporter->label, ": from depth %zu", depth);
    return describe_child(exporter, exporter->thread_uuid, contents(exporter, &exporter->label), false);
}

static void start_event(Perfetto__TrackEvent *message, Perfetto__TrackEvent__Type type)
{
    *message = (Perfetto__TrackEvent)PERFETTO__TRACK_EVENT__INIT;
    RT_SET(*message, type, type);
}

/* At most one argument is plain, and no event with one has a plain name. */
static void annotate(struct exporter *exporter, struct event *event)
{
    for (size_t index = 0; index < exporter->arguments.count; index++) {
        const struct rt_trace_argument *argument = &exporter->arguments.items[index];
        Perfetto__DebugAnnotation *annotation = event->pointers[index] = &event->annotations[index];
        *annotation = (Perfetto__DebugAnnotation)PERFETTO__DEBUG_ANNOTATION__INIT;
        annotation->name = (char *)argument->key;
        if (argument->is_plain)
            RT_SET(*annotation, string_value, printable(exporter, argument->text.bytes, argument->text.size));
        else if (argument->text.bytes)
            RT_SET(*annotation, string_value, bytes_of(argument->text));
        else
            RT_SET(*annotation, int_value, argument->number);
    }
    event->message.debug_annotations = event->pointers;
    event->message.n_debug_annotations = exporter->arguments.count;
}

static void choose_track(const struct exporter *exporter, Perfetto__TrackEvent *message, size_t depth)
{
    if (depth >= LEVELS)
        RT_SET(*message, track_uuid, exporter->deep_uuids[depth / LEVELS - 1]);
}

static int end_slices(struct exporter *exporter, size_t depth)
{
    while (exporter->depth > depth) {
        Perfetto__TrackEvent message;
        start_event(&message, PERFETTO__TRACK_EVENT__TYPE__SLICE_END);
        choose_track(exporter, &message, --exporter->depth);
        rt_packets_put_event(&exporter->packets, exporter->ends[exporter->depth], &message, NULL);
    }
    return exporter->packets.failure;
}

/* For the first slice of a location in a sequence. */
static int put_with_names(struct exporter *exporter, const struct rt_slice *slice,
                          Perfetto__TrackEvent *message)
{
    const struct rt_names *names = &exporter->analysis->names;
    const struct rt_function *function = rt_names_function_at(names, slice->location);
    Perfetto__InternedName category = PERFETTO__INTERNED_NAME__INIT;
    RT_SET(category, iid, CATEGORY_IID);
    RT_SET(category, name, bytes_of(rt_text_of(rt_trace_category(exporter->track->kind))));
    Perfetto__InternedName name = PERFETTO__INTERNED_NAME__INIT;
    rt_analysis_label(exporter->analysis, slice->location, &exporter->label);
    RT_SET(name, iid, slice->location);
    RT_SET(name, name, contents(exporter, &exporter->label));
    Perfetto__SourceLocation source = PERFETTO__SOURCE_LOCATION__INIT;
    RT_SET(source, iid, slice->location);
    RT_SET(source, file_name, bytes_of(rt_names_text(names, function->file)));
    int32_t line =
        exporter->analysis->selection.lines ? names->locations[slice->location].line : function->line;
    if (line > 0)
        RT_SET(source, line_number, (uint32_t)line);

    Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
    interned.event_categories = (Perfetto__InternedName *[]){&category};
    interned.n_event_categories = exporter->interned_in[0] != exporter->packets.sequence;
    interned.event_names = (Perfetto__InternedName *[]){&name};
    interned.n_event_names = 1;
    interned.source_locations = (Perfetto__SourceLocation *[]){&source};
    interned.n_source_locations = message->has_source_location_iid != 0;
    /* No location is 0, so that place is the category's. */
    exporter->interned_in[0] = exporter->interned_in[slice->location] = exporter->packets.sequence;
    return rt_packets_put_event(&exporter->packets, slice->begin, message, &interned);
}

static int put_slice(const struct rt_slice *slice, uint64_t count, const struct rt_slice_detail *detail,
                     void *context)
{
    (void)count;
    struct exporter *exporter = context;
    end_slices(exporter, slice->depth);
    size_t depth = exporter->depth;
    if (RT_RESERVE(exporter->ends, exporter->end_capacity, depth + 1) ||
        RT_RESERVE(exporter->deep_uuids, exporter->deep_capacity, depth / LEVELS) ||
        rt_trace_slice_arguments(exporter->analysis, detail, &exporter->arguments))
        return -ENOMEM;
    exporter->ends[exporter->depth++] = slice->end;
    if (depth / LEVELS > exporter->deep_count)
        exporter->deep_uuids[exporter->deep_count++] = describe_track(exporter, depth);

    struct event event;
    start_event(&event.message, PERFETTO__TRACK_EVENT__TYPE__SLICE_BEGIN);
    choose_track(exporter, &event.message, depth);
    annotate(exporter, &event);
    event.message.category_iids = (uint64_t[]){CATEGORY_IID};
    event.message.n_category_iids = 1;
    RT_SET(event.message, name_iid, slice->location);
    if (rt_trace_file(exporter->analysis, exporter->track->kind, slice->location))
        RT_SET(event.message, source_location_iid, slice->location);
    if (exporter->interned_in[slice->location] != exporter->packets.sequence)
        return put_with_names(exporter, slice, &event.message);
    return rt_packets_put_event(&exporter->packets, slice->begin, &event.message, NULL);
}

static int put_counter(struct exporter *exporter, const struct rt_moment *moment)
{
    struct rt_buffer *key = &exporter->label;
    key->size = 0;
    rt_buffer_put(key, &exporter->process, sizeof exporter->process);
    rt_buffer_put(key, moment->text.bytes, moment->text.size);
    uint32_t id = key->failed ? 0 : rt_interner_add(&exporter->counters, key->bytes, key->size);
    if (!id || RT_RESERVE(exporter->counter_uuids, exporter->counter_capacity, (size_t)id + 1))
        return -ENOMEM;
    if (!exporter->counter_uuids[id])
        exporter->counter_uuids[id] = describe_child(exporter, exporter->processes[exporter->process].uuid,
                                                     bytes_of(moment->text), true);
    Perfetto__TrackEvent message;
    start_event(&message, PERFETTO__TRACK_EVENT__TYPE__COUNTER);
    RT_SET(message, track_uuid, exporter->counter_uuids[id]);
    RT_SET(message, double_counter_value, moment->value);
    return rt_packets_put_event(&exporter->packets, moment->time, &message, NULL);
}

/* Their names may all differ, so those aren't interned; compression takes care of the ones that repeat. */
static int put_instant(struct exporter *exporter, uint64_t time, const char *category,
                       ProtobufCBinaryData name)
{
    struct event event;
    start_event(&event.message, PERFETTO__TRACK_EVENT__TYPE__INSTANT);
    annotate(exporter, &event);
    event.message.categories = (char *[]){(char *)category};
    event.message.n_categories = 1;
    RT_SET(event.message, name, name);
    return rt_packets_put_event(&exporter->packets, time, &event.message, NULL);
}

static int put_moment(const struct rt_moment *moment, void *context)
{
    struct exporter *exporter = context;
    if (rt_trace_is_plotted(moment))
        return put_counter(exporter, moment);
    if (rt_trace_instant_arguments(exporter->analysis, moment, &exporter->arguments))
        return -ENOMEM;
    struct rt_text name = rt_moment_name(moment);
    return put_instant(exporter, moment->time, rt_event_name(moment->kind),
                       moment->kind == RT_EVENT_LOG ? printable(exporter, name.bytes, name.size)
                                                    : bytes_of(name));
}

static int put_track(struct exporter *exporter, const struct rt_track *track)
{
    const struct rt_analysis *analysis = exporter->analysis;
    bool is_new_thread = !exporter->track || exporter->track->thread != track->thread;
    int result = is_new_thread ? describe_thread(exporter, track->thread) : 0;
    exporter->track = track;
    exporter->deep_count = 0;
    if (!result)
        result = rt_packets_start_sequence(&exporter->packets, describe_track(exporter, 0));
    if (!result && track->kind == RT_TRACK_MOMENTS)
        return rt_moments_walk(&analysis->timeline, track, &(struct rt_thinning){0}, put_moment, exporter);
    if (!result)
        result = rt_slices_walk(analysis, track, &(struct rt_merging){0}, put_slice, exporter);
    return result ? result : end_slices(exporter, 0);
}

/* The first one makes their track. */
static void put_warning(struct exporter *exporter, const char *category, struct rt_text text, uint64_t count)
{
    if (!count)
        return;
    if (!exporter->has_warned) {
        ProtobufCBinaryData name = bytes_of(rt_text_of("lost events and warnings, of the whole capture"));
        rt_packets_start_sequence(&exporter->packets, describe_child(exporter, 0, name, false));
        exporter->has_warned = true;
    }
    exporter->arguments.items[0] =
        (struct rt_trace_argument){"count", .number = (int64_t)RT_MIN(count, INT64_MAX)};
    exporter->arguments.count = 1;
    put_instant(exporter, 0, category, printable(exporter, text.bytes, text.size));
}

/* Whoever is sent the trace never sees what rt-convert said of it. */
static int put_warnings(struct exporter *exporter)
{
    const struct rt_analysis *analysis = exporter->analysis;
    const struct rt_summary *summary = &analysis->summary;
    for (size_t index = 0; index < summary->lost.count; index++)
        put_warning(exporter, "lost", rt_names_text(&analysis->names, summary->lost.items[index].id),
                    summary->lost.items[index].count);
    put_warning(exporter, "lost", rt_text_of("spans that fit on no track"), analysis->timeline.crowded_out);
    put_warning(exporter, "lost", rt_text_of("spans whose beginning isn't in the capture"),
                analysis->spans_without_begin);
    put_warning(exporter, "lost", rt_text_of("events of kinds that this version doesn't know"),
                summary->events[RT_EVENT_UNKNOWN]);
    for (size_t index = 0; index < summary->notices.count; index++)
        put_warning(exporter, "notice", rt_names_text(&analysis->names, summary->notices.items[index].id),
                    summary->notices.items[index].count);
    size_t kept = rt_summary_damage_kept(summary);
    for (size_t index = 0; index < kept; index++)
        put_warning(exporter, "damage", rt_text_of(summary->damage[index].damage.description), 1);
    put_warning(exporter, "damage", rt_text_of("further damage"), summary->damage_count - kept);
    put_warning(exporter, "damage", rt_text_of("parts of one recording overlap or are out of order"),
                summary->returning_runs);
    return exporter->packets.failure;
}

static int put_trace(struct exporter *exporter)
{
    const struct rt_timeline *timeline = &exporter->analysis->timeline;
    /* Perfetto refuses a file with nothing in it. */
    int result = rt_packets_start_sequence(&exporter->packets, 0);
    for (size_t index = 0; !result && index < timeline->track_count; index++)
        result = put_track(exporter, &timeline->tracks[index]);
    if (!result)
        result = put_warnings(exporter);
    return result ? result : rt_packets_flush(&exporter->packets);
}

static int write_perfetto(struct rt_conversion *conversion)
{
    const struct rt_analysis *analysis = conversion->analysis;
    struct exporter exporter = {
        .analysis = analysis,
        .processes = rt_allocate(analysis->summary.process_count, sizeof *exporter.processes),
        .interned_in = rt_allocate((size_t)analysis->names.location_count + 1, sizeof *exporter.interned_in),
    };
    int result = rt_packets_init(&exporter.packets, conversion->output);
    if (!result)
        result = exporter.processes && exporter.interned_in ? put_trace(&exporter) : -ENOMEM;
    rt_merging_describe(&(struct rt_merging){0}, &analysis->timeline, &conversion->note);
    rt_packets_free(&exporter.packets);
    rt_map_free(&exporter.claimed.taken);
    rt_buffer_free(&exporter.label);
    rt_buffer_free(&exporter.printable);
    rt_buffer_free(&exporter.arguments.label);
    rt_interner_free(&exporter.counters);
    rt_free(exporter.processes);
    rt_free(exporter.interned_in);
    rt_free(exporter.counter_uuids);
    rt_free(exporter.ends);
    rt_free(exporter.deep_uuids);
    return result;
}

const struct rt_converter rt_perfetto_converter = {
    .name = "perfetto",
    .suffix = ".pftrace",
    .description = "a timeline for Perfetto, with nothing merged: for very large traces",
    .is_binary = true,
    .needs = {.timeline = RT_TIMELINE_ALL},
    .write = write_perfetto,
};
