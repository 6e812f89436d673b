/* rt-analyze top: the functions that cost most. */
#include "budget.h"
#include "command.h"
#include "escape.h"
#include "ranking.h"
#include "table.h"

#include <errno.h>
#include <inttypes.h>

struct listing {
    struct rt_cost *costs;
    size_t count;
    size_t shown;
    struct rt_buffer label;
};

typedef int listing_writer(const struct rt_report *report, struct listing *listing);

static int with_listing(const struct rt_report *report, listing_writer *writer)
{
    struct listing listing = {0};
    int result = rt_rank_costs(report->analysis, &listing.costs, &listing.count);
    listing.shown = rt_report_rows(report, listing.count);
    if (!result)
        result = writer(report, &listing);
    if (!result && listing.label.failed)
        result = -ENOMEM;
    rt_free(listing.costs);
    rt_buffer_free(&listing.label);
    return result;
}

void rt_put_rest_text(const struct rt_report *report, size_t count)
{
    if (rt_report_rows(report, count) < count)
        rt_buffer_printf(&report->output->buffer, "\n%s more; -n 0 lists all.\n",
                         rt_format_count(count - rt_report_rows(report, count)).text);
}

static int list_classes_text(const struct rt_report *report, struct rt_buffer *label)
{
    const struct rt_analysis *analysis = report->analysis;
    struct rt_text_table table = rt_text_table_start("rrl", "COUNT||CLASS");
    rt_buffer_put_byte(&report->output->buffer, '\n');
    for (size_t index = 0; index < rt_report_rows(report, analysis->classes.count); index++) {
        const struct rt_tally *tally = &analysis->classes.items[index];
        struct rt_text name = rt_analysis_class_name(analysis, (uint32_t)tally->id);
        label->size = 0;
        rt_buffer_put(label, name.bytes, name.size);
        rt_text_table_add(&table, rt_format_count(tally->count).text);
        rt_text_table_add(&table, rt_format_share(tally->count, analysis->profile.total).text);
        rt_text_table_add(&table, rt_buffer_string(label));
    }
    int result = rt_text_table_finish(&table, report->output);
    rt_put_rest_text(report, analysis->classes.count);
    return result;
}

static int list_text(const struct rt_report *report, struct listing *listing)
{
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_profile *profile = &analysis->profile;
    enum rt_unit unit = rt_profile_type(profile->kind)->unit;
    struct rt_buffer *out = &report->output->buffer;
    rt_profile_describe(profile, out);
    rt_buffer_put_string(out, listing->count ? "\n\n" : "\n");
    if (!listing->count)
        return 0;

    /* With --lines the path is part of the name. */
    bool has_calls = profile->kind == RT_PROFILE_CALLS;
    bool has_blocks = unit == RT_UNIT_BYTES;
    char headings[64];
    snprintf(headings, sizeof headings, "SELF||TOTAL||%sFUNCTION|%s",
             has_calls    ? "CALLS|"
             : has_blocks ? "BLOCKS|"
                          : "",
             analysis->selection.lines ? "" : "FILE");
    struct rt_text_table table =
        rt_text_table_start(has_calls || has_blocks ? "rrrrrll" : "rrrrll", headings);
    for (const struct rt_cost *cost = listing->costs; cost < listing->costs + listing->shown; cost++) {
        uint32_t file = analysis->selection.lines ? 0 : analysis->names.locations[cost->location].file;
        rt_analysis_label(analysis, cost->location, &listing->label);
        rt_text_table_add(&table, rt_format_value(cost->self, unit).text);
        rt_text_table_add(&table, rt_format_share(cost->self, profile->total).text);
        rt_text_table_add(&table, rt_format_value(cost->total, unit).text);
        rt_text_table_add(&table, rt_format_share(cost->total, profile->total).text);
        uint64_t count = has_blocks ? cost->blocks : cost->count;
        if (has_calls || has_blocks)
            rt_text_table_add(&table, count ? rt_format_count(count).text : "-");
        rt_text_table_add(&table, rt_buffer_string(&listing->label));
        rt_text_table_add(&table, rt_names_text(&analysis->names, file).bytes);
    }
    int result = rt_text_table_finish(&table, report->output);
    rt_put_rest_text(report, listing->count);
    return result || !analysis->classes.count ? result : list_classes_text(report, &listing->label);
}

void rt_put_location_json(struct rt_buffer *out, const struct rt_analysis *analysis, uint32_t id,
                          struct rt_buffer *label)
{
    const struct rt_location *location = &analysis->names.locations[id];
    const struct rt_function *function = &analysis->names.functions[location->function];
    rt_analysis_label(analysis, id, label);
    out->failed |= label->failed;
    rt_buffer_put_string(out, "\"name\": ");
    rt_escape_json(out, label->bytes, label->size);
    rt_buffer_put_string(out, ", \"file\": ");
    rt_put_json_string(out, &analysis->names, location->file);
    rt_buffer_printf(out, ", \"line\": %" PRId32 ", \"category\": \"%s\"",
                     location->line ? location->line : function->line, rt_category_name(function->category));
    if (!function->module)
        return;
    rt_buffer_put_string(out, ", \"module\": ");
    rt_put_json_string(out, &analysis->names, function->module);
    rt_buffer_put_string(out, ", \"build_id\": ");
    rt_put_json_string(out, &analysis->names, function->build_id);
    rt_buffer_printf(out, ", \"offset\": %" PRIu64, function->offset);
}

void rt_put_profile_json(struct rt_buffer *out, const struct rt_profile *profile)
{
    const struct rt_profile_type *type = rt_profile_type(profile->kind);
    rt_buffer_printf(
        out, "  \"profile\": \"%s\",\n  \"unit\": \"%s\",\n  \"total\": %" PRIu64 ",\n  \"count\": %" PRIu64,
        type->name, rt_unit_name(type->unit), profile->total, profile->count);
    if (type->origin == RT_FROM_BLOCKS)
        rt_buffer_printf(out, ",\n  \"blocks\": %" PRIu64, profile->blocks);
}

static void list_classes_json(const struct rt_report *report)
{
    const struct rt_tallies *classes = &report->analysis->classes;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_put_string(out, "],\n  \"classes\": [");
    for (size_t index = 0; index < rt_report_rows(report, classes->count) && !rt_output_drain(report->output);
         index++) {
        struct rt_text name = rt_analysis_class_name(report->analysis, (uint32_t)classes->items[index].id);
        rt_json_next_item(out, index);
        rt_buffer_put_string(out, "{\"name\": ");
        rt_escape_json(out, name.bytes, name.size);
        rt_buffer_printf(out, ", \"total\": %" PRIu64 "}", classes->items[index].count);
    }
}

void rt_put_cost_json(struct rt_buffer *out, const struct rt_analysis *analysis, const struct rt_cost *cost,
                      struct rt_buffer *label)
{
    rt_buffer_put_byte(out, '{');
    rt_put_location_json(out, analysis, cost->location, label);
    rt_buffer_printf(out, ", \"self\": %" PRIu64 ", \"total\": %" PRIu64 ", \"count\": %" PRIu64, cost->self,
                     cost->total, cost->count);
    if (rt_profile_type(analysis->profile.kind)->origin == RT_FROM_BLOCKS)
        rt_buffer_printf(out, ", \"blocks\": %" PRIu64, cost->blocks);
    rt_buffer_put_byte(out, '}');
}

static int list_json(const struct rt_report *report, struct listing *listing)
{
    const struct rt_analysis *analysis = report->analysis;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_put_string(out, "{\n");
    rt_put_profile_json(out, &analysis->profile);
    rt_buffer_put_string(out, ",\n  \"functions\": [");
    for (size_t index = 0; index < listing->shown && !rt_output_drain(report->output); index++) {
        rt_json_next_item(out, index);
        rt_put_cost_json(out, analysis, &listing->costs[index], &listing->label);
    }
    if (rt_profile_type(analysis->profile.kind)->origin == RT_FROM_OBJECTS)
        list_classes_json(report);
    rt_buffer_put_string(out, "]\n}\n");
    return 0;
}

static int write_text(const struct rt_report *report)
{
    return with_listing(report, list_text);
}

static int write_json(const struct rt_report *report)
{
    return with_listing(report, list_json);
}

const struct rt_command rt_top_command = {
    .name = "top",
    .description = "the functions that cost most",
    .needs = {.costs_only = true},
    .usual_limit = 20,
    .write_text = write_text,
    .write_json = write_json,
};
