/* speedscope's JSON: a "sampled" profile for each thread unless the profile is `calls`, and an "evented" one
 * for each traced track. */
#include "budget.h"
#include "console.h"
#include "converter.h"
#include "escape.h"
#include "simplify.h"
#include "slices.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* What the app loads in a few seconds. */
#define MOST_SLICES 500000
#define MOST_STEPS 100000
#define MOST_STACKS 20000
#define MOST_FRAMES 1500000
/* The app recurses, and in Chromium overflows its stack at about 4,000 levels. */
#define MOST_LEVELS 2500

struct open_frame {
    uint32_t frame;
    uint64_t end;
};

struct exporter {
    const struct rt_analysis *analysis;
    struct rt_output *output;
    struct rt_buffer label;
    uint32_t levels; /* 0 for any number */
    bool was_too_deep;

    uint32_t *frame_ids; /* by location, plus 1 */
    uint32_t *locations; /* by frame */
    uint32_t frame_count;

    size_t profile_count;
    size_t heaviest; /* the profile to show first */
    uint64_t heaviest_weight;

    uint64_t weight; /* of the profile being written */
    uint64_t event_count;
    struct open_frame *open;
    size_t depth;
    size_t open_capacity;
    struct rt_path path;
};

static uint32_t frame_of(struct exporter *exporter, uint32_t location)
{
    if (!exporter->frame_ids[location]) {
        exporter->locations[exporter->frame_count++] = location;
        exporter->frame_ids[location] = exporter->frame_count;
    }
    return exporter->frame_ids[location] - 1;
}

/* Its name is in `label`. */
static void start_profile(struct exporter *exporter, const char *type, enum rt_unit unit, uint32_t thread)
{
    const struct rt_summary *summary = &exporter->analysis->summary;
    struct rt_buffer *out = &exporter->output->buffer;
    if (summary->process_count > 1)
        rt_buffer_printf(&exporter->label, ", pid %" PRIu32,
                         summary->processes[summary->threads[thread].process].pid);
    if (summary->run_count > 1)
        rt_buffer_printf(&exporter->label, ", run %" PRIu32, summary->threads[thread].run + 1);
    rt_buffer_printf(out,
                     "%s\n{\"type\":\"%s\",\"unit\":\"%s\",\"name\":", exporter->profile_count ? "," : "",
                     type, unit == RT_UNIT_COUNT ? "none" : rt_unit_name(unit));
    rt_escape_json(out, exporter->label.bytes, exporter->label.size);
    exporter->weight = exporter->event_count = 0;
}

static void finish_profile(struct exporter *exporter, uint64_t end)
{
    rt_buffer_printf(&exporter->output->buffer, "],\"startValue\":0,\"endValue\":%" PRIu64 "}", end);
    if (exporter->weight > exporter->heaviest_weight) {
        exporter->heaviest = exporter->profile_count;
        exporter->heaviest_weight = exporter->weight;
    }
    exporter->profile_count++;
}

static void put_event(struct exporter *exporter, const char *start, uint32_t frame, uint64_t time)
{
    struct rt_buffer *out = &exporter->output->buffer;
    rt_buffer_put_string(out, exporter->event_count++ ? ",\n" : "\n");
    rt_buffer_put_string(out, start);
    rt_put_number(out, frame);
    rt_buffer_put_string(out, ",\"at\":");
    rt_put_number(out, time);
    rt_buffer_put_byte(out, '}');
}

static void close_frames(struct exporter *exporter, size_t depth)
{
    while (exporter->depth > depth) {
        const struct open_frame *open = &exporter->open[--exporter->depth];
        put_event(exporter, "{\"type\":\"C\",\"frame\":", open->frame, open->end);
    }
}

static int put_slice(const struct rt_slice *slice, uint64_t count, const struct rt_slice_detail *detail,
                     void *context)
{
    struct exporter *exporter = context;
    (void)count;
    (void)detail;
    close_frames(exporter, slice->depth);
    if (RT_RESERVE(exporter->open, exporter->open_capacity, exporter->depth + 1))
        return -ENOMEM;
    uint32_t frame = frame_of(exporter, slice->location);
    exporter->open[exporter->depth++] = (struct open_frame){frame, slice->end};
    exporter->weight += slice->depth ? 0 : slice->end - slice->begin;
    put_event(exporter, "{\"type\":\"O\",\"frame\":", frame, slice->begin);
    return rt_output_drain(exporter->output);
}

static int put_evented(struct exporter *exporter, struct rt_conversion *conversion)
{
    const struct rt_analysis *analysis = exporter->analysis;
    struct rt_merging merging = {.levels = exporter->levels};
    int result = conversion->full ? 0 : rt_slices_plan(analysis, MOST_SLICES, &merging);
    for (size_t index = 0; !result && index < analysis->timeline.track_count; index++) {
        const struct rt_track *track = &analysis->timeline.tracks[index];
        exporter->label.size = 0;
        rt_track_label(track, &analysis->summary, &analysis->names, &exporter->label);
        start_profile(exporter, "evented", RT_UNIT_NANOSECONDS, track->thread);
        rt_buffer_put_string(&exporter->output->buffer, ",\"events\":[");
        result = rt_slices_walk(analysis, track, &merging, put_slice, exporter);
        close_frames(exporter, 0);
        /* It opens on stacks, if there are any. */
        if (!rt_track_has_stacks(track->kind))
            exporter->weight = 0;
        finish_profile(exporter, track->end);
    }
    exporter->was_too_deep |= merging.was_too_deep;
    rt_merging_describe(&merging, &analysis->timeline, &conversion->note);
    return result;
}

static void put_frame(struct exporter *exporter, char before, uint32_t location)
{
    rt_buffer_put_byte(&exporter->output->buffer, (uint8_t)before);
    rt_put_number(&exporter->output->buffer, frame_of(exporter, location));
}

/* A stack that is too deep keeps its leaf and its outermost frames. */
static int put_stack(struct exporter *exporter, uint32_t stack)
{
    struct rt_path *path = &exporter->path;
    if (rt_stacks_path(&exporter->analysis->stacks, stack, path))
        return -ENOMEM;
    bool is_too_deep = exporter->levels && path->depth > exporter->levels;
    size_t whole = is_too_deep ? exporter->levels - 2 : path->depth;
    for (size_t level = 0; level < whole; level++)
        put_frame(exporter, level ? ',' : '[', path->locations[path->depth - 1 - level]);
    if (is_too_deep) {
        put_frame(exporter, ',', exporter->analysis->merged);
        put_frame(exporter, ',', path->locations[0]);
        exporter->was_too_deep = true;
    }
    rt_buffer_put_byte(&exporter->output->buffer, ']');
    return rt_output_drain(exporter->output);
}

static int put_thread(struct exporter *exporter, const struct rt_step *steps, size_t count)
{
    const struct rt_analysis *analysis = exporter->analysis;
    struct rt_buffer *out = &exporter->output->buffer;
    exporter->label.size = 0;
    rt_summary_thread_label(&analysis->summary, &analysis->names, steps->thread, &exporter->label);
    if (analysis->summary.amounts[analysis->profile.kind].untimed ||
        rt_profile_type(analysis->profile.kind)->origin == RT_FROM_AMOUNTS)
        rt_buffer_put_string(&exporter->label, ": in no order of time");
    start_profile(exporter, "sampled", rt_profile_type(analysis->profile.kind)->unit, steps->thread);
    rt_buffer_put_string(out, ",\"samples\":[");
    int result = 0;
    for (size_t index = 0; !result && index < count; index++) {
        rt_buffer_put_string(out, index ? ",\n" : "\n");
        result = put_stack(exporter, steps[index].stack);
    }
    rt_buffer_put_string(out, "],\"weights\":[");
    for (size_t index = 0; !result && index < count; index++) {
        rt_buffer_put_string(out, index ? "," : "");
        rt_put_number(out, steps[index].value);
        exporter->weight += steps[index].value;
        result = rt_output_drain(exporter->output);
    }
    finish_profile(exporter, exporter->weight);
    return result;
}

static int make_loadable(struct rt_conversion *conversion)
{
    const struct rt_profile *profile = &conversion->analysis->profile;
    struct rt_buffer *note = &conversion->note;
    enum rt_origin origin = rt_profile_type(profile->kind)->origin;
    size_t shortened = 0;
    int result = origin == RT_FROM_CALLS ? rt_conversion_limit_depth(conversion) : 0;
    if (!result && !conversion->full)
        result =
            rt_simplify(conversion->analysis, (struct rt_size_limit){MOST_STACKS, MOST_FRAMES}, &shortened);
    if (shortened)
        rt_buffer_printf(
            note, "%smerged the callers of the %s lightest stacks, so that speedscope can load the file",
            note->size ? "; " : "", rt_format_count(shortened).text);
    else if (!profile->step_limit && origin == RT_FROM_SAMPLES)
        rt_buffer_put_string(
            note, "merged equal stacks, so that speedscope can load the file: they are not in time order");
    return result;
}

static int put_sampled(struct exporter *exporter, struct rt_conversion *conversion)
{
    struct rt_step *steps = NULL;
    size_t count = 0;
    int result = make_loadable(conversion);
    if (!result)
        result = rt_profile_steps_by_thread(&exporter->analysis->profile,
                                            exporter->analysis->summary.thread_count, &steps, &count);
    for (size_t first = 0, next = 0; !result && first < count; first = next) {
        while (next < count && steps[next].thread == steps[first].thread)
            next++;
        result = put_thread(exporter, steps + first, next - first);
    }
    rt_free(steps);
    return result;
}

static void put_frames(struct exporter *exporter)
{
    const struct rt_analysis *analysis = exporter->analysis;
    struct rt_buffer *out = &exporter->output->buffer;
    for (uint32_t frame = 0; frame < exporter->frame_count && !rt_output_drain(exporter->output); frame++) {
        const struct rt_location *location = &analysis->names.locations[exporter->locations[frame]];
        int32_t line =
            analysis->selection.lines ? location->line : analysis->names.functions[location->function].line;
        rt_analysis_label(analysis, exporter->locations[frame], &exporter->label);
        rt_buffer_put_string(out, frame ? ",\n{\"name\":" : "\n{\"name\":");
        rt_escape_json(out, exporter->label.bytes, exporter->label.size);
        if (location->file) {
            rt_buffer_put_string(out, ",\"file\":");
            rt_put_json_string(out, &analysis->names, location->file);
        }
        if (location->file && line)
            rt_buffer_printf(out, ",\"line\":%" PRId32, line);
        rt_buffer_put_byte(out, '}');
    }
}

static int put_document(struct exporter *exporter, struct rt_conversion *conversion)
{
    struct rt_buffer *out = &conversion->output->buffer;
    rt_buffer_put_string(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                              "\"exporter\":\"rtrace@" RT_VERSION "\",\"profiles\":[");
    int result = exporter->analysis->profile.kind == RT_PROFILE_CALLS ? 0 : put_sampled(exporter, conversion);
    if (!result && exporter->analysis->profile.kind != RT_PROFILE_SPANS)
        result = put_evented(exporter, conversion);
    if (exporter->was_too_deep)
        rt_buffer_printf(&conversion->note, "%smerged the frames below depth %d, which speedscope can't load",
                         conversion->note.size ? "; " : "", MOST_LEVELS);
    /* The app opens no file without a profile. */
    if (!exporter->profile_count)
        rt_buffer_put_string(out, "{\"type\":\"sampled\",\"unit\":\"nanoseconds\",\"name\":\"nothing\","
                                  "\"samples\":[],\"weights\":[],\"startValue\":0,\"endValue\":0}");
    rt_buffer_put_string(out, "],\n\"shared\":{\"frames\":[");
    put_frames(exporter);

    struct rt_text title = rt_conversion_title(conversion);
    exporter->label.size = 0;
    rt_buffer_put(&exporter->label, title.bytes, title.size);
    if (conversion->note.size)
        rt_buffer_printf(&exporter->label, " (%s)", rt_buffer_string(&conversion->note));
    rt_buffer_printf(out, "]},\n\"activeProfileIndex\":%zu,\"name\":", exporter->heaviest);
    rt_escape_json(out, exporter->label.bytes, exporter->label.size);
    rt_buffer_put_string(out, "}\n");
    return !result && exporter->label.failed ? -ENOMEM : result;
}

static int write_speedscope(struct rt_conversion *conversion)
{
    size_t location_count = (size_t)conversion->analysis->names.location_count + 1;
    struct exporter exporter = {.analysis = conversion->analysis,
                                .output = conversion->output,
                                .levels = conversion->full ? 0 : MOST_LEVELS,
                                .frame_ids = rt_allocate(location_count, sizeof(uint32_t)),
                                .locations = rt_allocate(location_count, sizeof(uint32_t))};
    int result = exporter.frame_ids && exporter.locations ? put_document(&exporter, conversion) : -ENOMEM;
    rt_buffer_free(&exporter.label);
    rt_free(exporter.frame_ids);
    rt_free(exporter.locations);
    rt_free(exporter.open);
    rt_free(exporter.path.locations);
    return result;
}

const struct rt_converter rt_speedscope_converter = {
    .name = "speedscope",
    .suffix = ".speedscope.json",
    .description = "for the speedscope viewer",
    .needs = {.by_thread = true, .steps = MOST_STEPS, .timeline = RT_TIMELINE_EXACT},
    .write = write_speedscope,
};
