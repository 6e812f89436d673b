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
    listing.shown = report->limit ? (size_t)RT_MIN(report->limit, listing.count) : listing.count;
    if (!result)
        result = writer(report, &listing);
    if (!result && listing.label.failed)
        result = -ENOMEM;
    rt_free(listing.costs);
    rt_buffer_free(&listing.label);
    return result;
}

static int list_text(const struct rt_report *report, struct listing *listing)
{
    static const char *const headings[] = {"SELF", "", "TOTAL", "", "FUNCTION", "FILE"};
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_profile *profile = &analysis->profile;
    enum rt_unit unit = rt_profile_type(profile->kind)->unit;
    struct rt_buffer *out = &report->output->buffer;
    rt_profile_describe(profile, out);
    rt_buffer_put_string(out, listing->count ? "\n\n" : "\n");
    if (!listing->count)
        return 0;

    /* With --lines the path is part of the name. */
    struct rt_text_table table = {.alignment = "rrrrll"};
    for (size_t column = 0; column < RT_COUNT(headings); column++)
        rt_text_table_add(&table, column == 5 && analysis->selection.lines ? "" : headings[column]);
    for (const struct rt_cost *cost = listing->costs; cost < listing->costs + listing->shown; cost++) {
        uint32_t file = analysis->selection.lines ? 0 : analysis->names.locations[cost->location].file;
        rt_analysis_label(analysis, cost->location, &listing->label);
        rt_text_table_add(&table, rt_format_value(cost->self, unit).text);
        rt_text_table_add(&table, rt_format_share(cost->self, profile->total).text);
        rt_text_table_add(&table, rt_format_value(cost->total, unit).text);
        rt_text_table_add(&table, rt_format_share(cost->total, profile->total).text);
        rt_text_table_add(&table, rt_buffer_string(&listing->label));
        rt_text_table_add(&table, rt_names_text(&analysis->names, file).bytes);
    }
    int result = rt_text_table_finish(&table, report->output);
    if (listing->shown < listing->count)
        rt_buffer_printf(out, "\n%s more; -n 0 lists all.\n",
                         rt_format_count(listing->count - listing->shown).text);
    return result;
}

static int list_json(const struct rt_report *report, struct listing *listing)
{
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_profile_type *type = rt_profile_type(analysis->profile.kind);
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out,
                     "{\n  \"profile\": \"%s\",\n  \"unit\": \"%s\",\n  \"total\": %" PRIu64
                     ",\n  \"count\": %" PRIu64 ",\n  \"functions\": [",
                     type->name, rt_unit_name(type->unit), analysis->profile.total, analysis->profile.count);
    for (size_t index = 0; index < listing->shown && !rt_output_drain(report->output); index++) {
        const struct rt_cost *cost = &listing->costs[index];
        const struct rt_location *location = &analysis->names.locations[cost->location];
        const struct rt_function *function = &analysis->names.functions[location->function];
        rt_analysis_label(analysis, cost->location, &listing->label);
        rt_json_next_item(out, index);
        rt_buffer_put_string(out, "{\"name\": ");
        rt_escape_json(out, listing->label.bytes, listing->label.size);
        rt_buffer_put_string(out, ", \"file\": ");
        rt_put_json_string(out, &analysis->names, location->file);
        rt_buffer_printf(out,
                         ", \"line\": %" PRId32 ", \"category\": \"%s\", \"self\": %" PRIu64
                         ", \"total\": %" PRIu64 ", \"count\": %" PRIu64 "}",
                         analysis->selection.lines ? location->line : function->line,
                         rt_category_name(function->category), cost->self, cost->total, cost->count);
    }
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
    .write_text = write_text,
    .write_json = write_json,
};
