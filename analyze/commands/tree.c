/* rt-analyze tree: who calls whom, and at what cost. */
#include "budget.h"
#include "command.h"
#include "outline.h"
#include "table.h"

#include <inttypes.h>

/* Indentation starts again after this many levels, or deep stacks would be mostly spaces. */
#define LEVELS_ACROSS 24

static void name_row(const struct rt_analysis *analysis, const struct rt_outline_row *row,
                     struct rt_buffer *label, struct rt_buffer *cell)
{
    uint32_t indent = row->depth % LEVELS_ACROSS;
    rt_analysis_label(analysis, row->location, label);
    cell->size = 0;
    if (row->depth >= LEVELS_ACROSS)
        rt_buffer_printf(cell, "+%" PRIu32 " ", row->depth - indent);
    rt_buffer_printf(cell, "%*s%s", (int)(2 * indent), "", rt_buffer_string(label));
    if (row->levels > 1)
        rt_buffer_printf(cell, "  (nested %s deep)", rt_format_count(row->levels).text);
}

static int list_text(const struct rt_report *report, const struct rt_outline *outline)
{
    const struct rt_profile *profile = &report->analysis->profile;
    enum rt_unit unit = rt_profile_type(profile->kind)->unit;
    bool has_calls = profile->kind == RT_PROFILE_CALLS;
    struct rt_text_table table = has_calls ? rt_text_table_start("rrrrl", "TOTAL||SELF|CALLS|FUNCTION")
                                           : rt_text_table_start("rrrl", "TOTAL||SELF|FUNCTION");
    struct rt_buffer label = {0};
    struct rt_buffer cell = {0};
    for (const struct rt_outline_row *row = outline->rows; row < outline->rows + outline->count; row++) {
        rt_text_table_add(&table, rt_format_value(row->total, unit).text);
        rt_text_table_add(&table, rt_format_share(row->total, profile->total).text);
        rt_text_table_add(&table, row->self ? rt_format_value(row->self, unit).text : "-");
        if (has_calls)
            rt_text_table_add(&table, row->count ? rt_format_count(row->count).text : "-");
        name_row(report->analysis, row, &label, &cell);
        rt_text_table_add(&table, rt_buffer_string(&cell));
    }
    table.cells.failed |= label.failed || cell.failed;
    rt_buffer_free(&label);
    rt_buffer_free(&cell);
    int result = rt_text_table_finish(&table, report->output);
    rt_put_rest_text(report, outline->count + outline->omitted_count);
    return result;
}

static int write_text(const struct rt_report *report)
{
    struct rt_outline outline;
    int result = rt_outline_build(report->analysis, report->limit, !report->full, &outline);
    rt_profile_describe(&report->analysis->profile, &report->output->buffer);
    rt_buffer_put_string(&report->output->buffer, outline.count ? "\n\n" : "\n");
    if (!result && outline.count)
        result = list_text(report, &outline);
    rt_free(outline.rows);
    return result;
}

/* The list is flat because JSON parsers refuse deep nesting. */
static int write_json(const struct rt_report *report)
{
    struct rt_buffer *out = &report->output->buffer;
    struct rt_buffer label = {0};
    struct rt_outline outline;
    int result = rt_outline_build(report->analysis, report->limit, !report->full, &outline);
    rt_buffer_put_string(out, "{\n");
    rt_put_profile_json(out, &report->analysis->profile);
    rt_buffer_printf(out, ",\n  \"omitted_nodes\": %zu,\n  \"nodes\": [", outline.omitted_count);
    for (size_t index = 0; !result && index < outline.count; index++) {
        const struct rt_outline_row *row = &outline.rows[index];
        rt_json_next_item(out, index);
        rt_buffer_printf(out, "{\"depth\": %" PRIu32 ", ", row->depth);
        rt_put_location_json(out, report->analysis, row->location, &label);
        rt_buffer_printf(out,
                         ", \"self\": %" PRIu64 ", \"total\": %" PRIu64 ", \"count\": %" PRIu64
                         ", \"omitted\": %" PRIu64 ", \"levels\": %" PRIu32 "}",
                         row->self, row->total, row->count, row->omitted, row->levels);
        result = rt_output_drain(report->output);
    }
    rt_buffer_put_string(out, "]\n}\n");
    rt_buffer_free(&label);
    rt_free(outline.rows);
    return result;
}

const struct rt_command rt_tree_command = {
    .name = "tree",
    .description = "who calls whom, with counts, total and self values",
    .usual_limit = 200,
    .write_text = write_text,
    .write_json = write_json,
};
