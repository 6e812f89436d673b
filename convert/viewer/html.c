/* One HTML file that holds the viewer, every profile of the capture, and its timeline. */
#include "budget.h"
#include "document.h"
#include "embedding.h"
#include "fail.h"
#include "reread.h"
#include "tree_json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MOST_PARTS 250000

/* What a run takes up on its own clock. */
struct extent {
    uint64_t begin;
    uint64_t end;
};

struct exporter {
    struct rt_embedding embedding;
    struct rt_conversion *conversion;
    const struct rt_summary *summary;
    const struct rt_request *request;
    struct rt_error *error;
    struct extent *extents;            /* by run */
    struct rt_thread_summary *threads; /* with their times */
    struct rt_pause_sum pauses;
    struct rt_buffer comparison;
};

void rt_embedding_note(struct rt_embedding *embedding, const char *format, ...)
{
    struct rt_buffer *note = &embedding->conversion->note;
    rt_buffer_put_string(note, note->size ? "; " : "");
    size_t start = note->size;
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(note, format, arguments);
    va_end(arguments);
    rt_buffer_printf(&embedding->warnings, "In making this file: %s.\n",
                     note->failed ? "" : rt_buffer_string(note) + start);
    embedding->has_merged = true;
}

/* Fails if the inputs are no longer what they were, as then its indexes would mean other threads. */
static int analyze(struct exporter *exporter, enum rt_profile_kind kind, const struct rt_needs *needs,
                   struct rt_analysis **analysis)
{
    struct rt_request request = *exporter->request;
    request.selection = exporter->conversion->analysis->selection;
    request.selection.profile = kind;
    request.needs = *needs;
    int result = rt_analyze_again(&request, analysis, exporter->error);
    if (result || !rt_needs_profile(needs))
        return result;
    const struct rt_summary *summary = &(*analysis)->summary;
    return summary->thread_count == exporter->summary->thread_count &&
                   summary->run_count == exporter->summary->run_count
               ? 0
               : rt_fail_changed(exporter->error);
}

static void extend_runs(struct exporter *exporter, const struct rt_analysis *analysis)
{
    for (size_t run = 0; run < analysis->summary.run_count; run++) {
        struct extent *extent = &exporter->extents[run];
        extent->begin = RT_MIN(extent->begin, analysis->summary.runs[run].earliest);
        extent->end = RT_MAX(extent->end, analysis->summary.runs[run].end);
    }
    for (size_t index = 0; index < analysis->timeline.track_count; index++) {
        const struct rt_track *track = &analysis->timeline.tracks[index];
        if (track->kind == RT_TRACK_COUNTS)
            continue;
        struct extent *extent = &exporter->extents[analysis->summary.threads[track->thread].run];
        extent->end = RT_MAX(extent->end, track->end - track->shift);
    }
}

/* The profiles are worth having even where the timeline's temporary file can't be. */
static bool can_do_without_timeline(struct exporter *exporter, enum rt_profile_kind kind, int failure)
{
    if (!failure || failure == -ENOMEM || failure == -EOVERFLOW || failure == -ESTALE ||
        exporter->conversion->full)
        return false;
    exporter->error->message[0] = 0;
    exporter->conversion->full_would_fail = true;
    rt_embedding_note(&exporter->embedding, "left %s off the timeline, which %s",
                      kind == RT_PROFILE_CALLS ? "the calls" : "all but calls",
                      failure == -E2BIG ? "would be far too large" : "needs room in TMPDIR");
    return true;
}

/* What rt-analyze says on stderr of the profile. */
static void warn_of_spans(struct rt_buffer *out, const struct rt_analysis *analysis)
{
    if (analysis->spans_without_begin)
        rt_buffer_printf(out, "Left out %s spans whose beginning isn't in the capture.\n",
                         rt_format_count(analysis->spans_without_begin).text);
    if (analysis->spans_without_name)
        rt_buffer_printf(
            out, "There are more than %s names of spans, so %s spans are called [other spans].\n",
            rt_format_count(RT_MOST_SPAN_NAMES).text, rt_format_count(analysis->spans_without_name).text);
}

static int add_profile(struct exporter *exporter, enum rt_profile_kind kind, enum rt_timeline_need timeline)
{
    struct rt_parts parts = {exporter->summary, exporter->conversion->full ? 0 : MOST_PARTS,
                             rt_profile_type(kind)->origin == RT_FROM_SAMPLES &&
                                 exporter->summary->events[RT_EVENT_SAMPLE]};
    struct rt_needs needs = {.by_thread = true, .timeline = timeline, .parts = &parts};
    struct rt_analysis *analysis;
    int result = analyze(exporter, kind, &needs, &analysis);
    if (timeline && can_do_without_timeline(exporter, kind, result)) {
        rt_parts_free(&parts);
        needs.timeline = RT_TIMELINE_NONE;
        result = analyze(exporter, kind, &needs, &analysis);
    }
    if (!result && kind == RT_PROFILE_WALL && exporter->summary->thread_count)
        memcpy(exporter->threads, analysis->summary.threads,
               exporter->summary->thread_count * sizeof *exporter->threads);
    if (!result && exporter->conversion->analysis->recorded[kind])
        result = rt_embed_profile(&exporter->embedding, analysis, &parts);
    rt_parts_free(&parts);
    if (!result && kind == RT_PROFILE_SPANS)
        warn_of_spans(&exporter->embedding.warnings, analysis);
    if (!result && needs.timeline) {
        extend_runs(exporter, analysis);
        result = rt_embed_lanes(&exporter->embedding, analysis);
    }
    rt_analysis_free(analysis);
    return result;
}

/* The profile whose analysis gives every lane but the calls. It is made even if there are no samples. */
static enum rt_profile_kind timeline_profile(const struct rt_summary *summary)
{
    static const enum rt_profile_kind imported[] = {RT_PROFILE_WALL, RT_PROFILE_CPU, RT_PROFILE_TIME};
    for (size_t index = 0; !summary->events[RT_EVENT_SAMPLE] && index < RT_COUNT(imported); index++)
        if (summary->amounts[imported[index]].timed)
            return imported[index];
    return RT_PROFILE_WALL;
}

static int add_profiles(struct exporter *exporter)
{
    const bool *recorded = exporter->conversion->analysis->recorded;
    enum rt_profile_kind shown = timeline_profile(exporter->summary);
    int result = recorded[RT_PROFILE_CALLS] ? add_profile(exporter, RT_PROFILE_CALLS, RT_TIMELINE_EXACT) : 0;
    if (!result)
        result = add_profile(exporter, shown, RT_TIMELINE_ALL);
    for (enum rt_profile_kind kind = RT_PROFILE_CPU; !result && kind < RT_PROFILE_KIND_COUNT; kind++)
        if (recorded[kind] && kind != shown && kind != RT_PROFILE_CALLS &&
            (kind != RT_PROFILE_CALL_COUNT || !rt_calls_give_counts(exporter->summary)))
            result = add_profile(exporter, kind, RT_TIMELINE_NONE);
    return result;
}

static int add_pauses(struct exporter *exporter)
{
    struct rt_analysis *analysis;
    int result = analyze(exporter, RT_PROFILE_DEFAULT, &(struct rt_needs){.pauses = true}, &analysis);
    if (!result)
        exporter->pauses = analysis->pauses.all;
    rt_analysis_free(analysis);
    return result;
}

/* Lays the runs one after another. Each gets the shift from its clock to the timeline, and the part of the
 * timeline that --since and --until leave of it. */
static int put_runs(const struct exporter *exporter, struct rt_buffer *out, struct rt_overview *overview)
{
    const struct rt_selection *selection = &overview->analysis->selection;
    uint64_t offset = 0;
    rt_buffer_put_string(out, "\"runs\":[");
    for (size_t run = 0; run < exporter->summary->run_count; run++) {
        struct extent whole = exporter->extents[run];
        uint64_t start = exporter->summary->runs[run].start;
        uint64_t begin = selection->since ? RT_MIN(start + selection->since, whole.end) : whole.begin;
        uint64_t end = selection->until ? RT_MIN(start + selection->until, whole.end) : whole.end;
        if (whole.end - whole.begin > INT64_MAX - offset)
            return rt_fail(exporter->error, -EOVERFLOW,
                           "its runs last more than 2^63 ns in all, which no real capture's do");
        uint64_t shift = offset - whole.begin;
        rt_buffer_printf(out,
                         "%s{\"shift\":%" PRId64 ",\"begin\":%" PRIu64 ",\"end\":%" PRIu64 ",\"isCut\":%s}",
                         run ? "," : "", (int64_t)shift, begin + shift, end + shift,
                         selection->until && end == start + selection->until ? "true" : "false");
        overview->begin = run ? overview->begin : begin + shift;
        overview->end = end + shift;
        offset += whole.end - whole.begin;
    }
    rt_buffer_put_byte(out, ']');
    return 0;
}

static void put_references(const struct exporter *exporter, struct rt_buffer *out)
{
    const struct rt_embedding *embedding = &exporter->embedding;
    const char *separator = "";
    rt_buffer_put_string(out, ",\"threads\":[");
    for (size_t index = 0; index < exporter->summary->thread_count; index++) {
        if (!exporter->summary->threads[index].selected)
            continue;
        rt_buffer_printf(out, "%s{\"id\":%zu,\"run\":%" PRIu32 "}", separator, index,
                         exporter->summary->threads[index].run);
        separator = ",";
    }
    rt_buffer_put_string(out, "],\"lanes\":[");
    for (size_t index = 0; index < embedding->lane_count; index++)
        rt_buffer_printf(out, "%s{\"boxes\":%" PRIu32 ",\"names\":%" PRIu32 "}", index ? "," : "",
                         embedding->lanes[index].boxes, embedding->lanes[index].names);
    rt_buffer_put_string(out, "],\"profiles\":{");
    rt_buffer_put(out, embedding->profiles.bytes, embedding->profiles.size);
    rt_buffer_put_byte(out, '}');
    out->failed |= embedding->profiles.failed || embedding->warnings.failed || exporter->comparison.failed;
}

static int put_index(struct exporter *exporter)
{
    struct rt_embedding *embedding = &exporter->embedding;
    struct rt_conversion *conversion = exporter->conversion;
    struct rt_lane *lanes = rt_allocate(embedding->lane_count, sizeof *lanes);
    if (!lanes)
        return -ENOMEM;
    if (embedding->lane_count)
        qsort(embedding->lanes, embedding->lane_count, sizeof *embedding->lanes, rt_compare_lanes);
    for (size_t index = 0; index < embedding->lane_count; index++)
        lanes[index] = embedding->lanes[index].lane;
    /* rt-view needs that room too. */
    if (embedding->has_merged && !conversion->full_would_fail) {
        rt_buffer_put_string(&embedding->warnings, "rt-view shows the capture in full detail.\n");
        rt_buffer_put_string(&conversion->note, "; rt-view shows any capture in full detail");
    }
    struct rt_overview overview = {
        .analysis = conversion->analysis,
        .times = exporter->threads,
        .is_untimed = embedding->is_untimed,
        .title = rt_conversion_title(conversion),
        .lanes = lanes,
        .lane_count = embedding->lane_count,
        .pauses = conversion->analysis->traces_gc ? &exporter->pauses : NULL,
        .warnings = &embedding->warnings,
        .comparison = conversion->comparison ? &exporter->comparison : NULL,
    };
    struct rt_buffer *out = &embedding->json;
    rt_buffer_put_byte(out, '{');
    int result = put_runs(exporter, out, &overview);
    put_references(exporter, out);
    rt_buffer_put_string(out, ",\"overview\":");
    rt_json_overview(out, &overview);
    rt_buffer_put_byte(out, '}');
    rt_free(lanes);
    return result ? result : rt_pack_put(&embedding->pack, RT_PACK_INDEX, out);
}

static int put_data(struct exporter *exporter)
{
    struct rt_conversion *conversion = exporter->conversion;
    for (size_t run = 0; run < exporter->summary->run_count; run++)
        exporter->extents[run] =
            (struct extent){exporter->summary->runs[run].start, exporter->summary->runs[run].end};
    int result = add_profiles(exporter);
    if (!result && conversion->analysis->traces_gc)
        result = add_pauses(exporter);
    if (!result && conversion->comparison)
        result = rt_json_comparison(&exporter->comparison, conversion->comparison,
                                    conversion->full ? 0 : RT_VIEWER_STACKS);
    if (!result)
        result = put_index(exporter);
    return result ? result : rt_pack_finish(&exporter->embedding.pack);
}

static void free_exporter(struct exporter *exporter)
{
    struct rt_embedding *embedding = &exporter->embedding;
    for (size_t index = 0; index < embedding->lane_count; index++)
        rt_free((char *)embedding->lanes[index].lane.counter);
    rt_free(embedding->lanes);
    rt_pack_free(&embedding->pack);
    rt_buffer_free(&embedding->json);
    rt_buffer_free(&embedding->profiles);
    rt_buffer_free(&embedding->warnings);
    rt_buffer_free(&exporter->comparison);
    rt_free(exporter->extents);
    rt_free(exporter->threads);
}

static int write_html(struct rt_conversion *conversion, const struct rt_request *request,
                      struct rt_error *error)
{
    const struct rt_summary *summary = &conversion->analysis->summary;
    struct rt_buffer *out = &conversion->output->buffer;
    struct exporter exporter = {{conversion, summary},
                                conversion,
                                summary,
                                request,
                                error,
                                rt_allocate(summary->run_count, sizeof *exporter.extents),
                                rt_allocate(summary->thread_count, sizeof *exporter.threads)};
    rt_document_begin(out, rt_conversion_title(conversion), false);
    rt_buffer_put_string(out, "<script type=\"application/octet-stream\" id=\"embedded-data\">\n");
    int result = rt_pack_init(&exporter.embedding.pack, conversion->output);
    if (!result)
        result = exporter.extents && exporter.threads ? put_data(&exporter) : -ENOMEM;
    rt_buffer_put_string(out, "</script>\n");
    rt_document_end(out);
    free_exporter(&exporter);
    return result;
}

const struct rt_converter rt_html_converter = {
    .name = "html",
    .suffix = ".html",
    .description = "a viewer with the timeline and every profile, in one file",
    .can_compare = true,
    .needs = {.costs_only = true},
    .stream = write_html,
};
