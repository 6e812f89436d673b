#include "diff.h"

#include "budget.h"
#include "console.h"
#include "escape.h"
#include "fail.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_FRAMES 64

/* The sign is required, since 0.5 could mean a half or half a percent. */
static int parse_percentage(const char *value, void *field, struct rt_error *error)
{
    char *end;
    double percent = strtod(value, &end);
    if (end == value || end != value + strspn(value, "0123456789.") || !isfinite(percent) ||
        (strcmp(end, "%") != 0 && (*end || percent > 0)))
        return rt_fail(error, -EINVAL, "expected a percentage with its sign, such as 10%% or 0.5%%");
    *(double *)field = percent / 100;
    return 0;
}

#define FIELD(name) offsetof(struct rt_diff_settings, name)

const struct rt_option rt_diff_options[] = {
    {"threshold", 0, "N%", parse_percentage, FIELD(rules.threshold),
     "how much a function may grow (default: 10%)"},
    {"floor", 0, "N%", parse_percentage, FIELD(rules.floor),
     "don't judge functions below this share of the total\n(default: 1% of a time; a count of 10)"},
    {"markdown", 0, NULL, rt_option_flag, FIELD(markdown), "print a comment for a pull request"},
    {0},
};

/* JSON has no infinity. */
static void put_member(struct rt_buffer *out, const char *before, const char *key, double value)
{
    rt_buffer_printf(out, "%s\"%s\": ", before, key);
    if (!isfinite(value))
        rt_buffer_put_string(out, "null");
    else
        rt_buffer_printf(out, value == floor(value) ? "%.0f" : "%.12g", value);
}

static void put_estimate(struct rt_buffer *out, const struct rt_change_estimate *estimate)
{
    put_member(out, "", "base", estimate->per_run[RT_BASE]);
    put_member(out, ", ", "new", estimate->per_run[RT_NEW]);
    put_member(out, ", ", "base_compared", estimate->compared[RT_BASE]);
    put_member(out, ", ", "new_compared", estimate->compared[RT_NEW]);
    put_member(out, ", ", "change", estimate->change);
    put_member(out, ", ", "low", estimate->low);
    put_member(out, ", ", "high", estimate->high);
    put_member(out, ", ", "detectable", estimate->detectable);
    rt_buffer_printf(out, ", \"direction\": %d", estimate->direction);
}

static void put_function(const struct rt_report *report, const struct rt_function_change *function)
{
    const struct rt_analysis *merged = report->analysis;
    struct rt_buffer *out = &report->output->buffer;
    struct rt_buffer label = {0};
    rt_buffer_put_byte(out, '{');
    rt_put_location_json(out, merged, function->location, &label);
    rt_buffer_free(&label);
    rt_buffer_put_string(out, ", ");
    put_estimate(out, &function->self);
    rt_buffer_printf(out, ", \"judged\": %s, \"total\": {", function->is_judged ? "true" : "false");
    put_estimate(out, &function->total);
    rt_buffer_put_string(out, "}, \"path\": [");
    uint32_t frames[MOST_FRAMES];
    size_t depth = 0;
    for (uint32_t node = function->stack; node && depth < MOST_FRAMES;
         node = merged->stacks.nodes[node].parent)
        frames[depth++] = merged->stacks.nodes[node].location;
    while (depth--) {
        rt_put_json_string(out, &merged->names, rt_names_function_at(&merged->names, frames[depth])->name);
        rt_buffer_put_string(out, depth ? ", " : "");
    }
    rt_buffer_put_string(out, "]}");
}

static void put_functions(const struct rt_report *report, const struct rt_comparison *comparison,
                          size_t count)
{
    for (size_t index = 0; index < count && !rt_output_drain(report->output); index++) {
        rt_json_next_item(&report->output->buffer, index);
        put_function(report, &comparison->functions[index]);
    }
}

static void put_circumstances(struct rt_buffer *out, const struct rt_comparison *comparison)
{
    const struct rt_profile_type *type = rt_profile_type(comparison->sides[RT_NEW].analysis->profile.kind);
    rt_buffer_printf(out, ",\n  \"profile\": \"%s\",\n  \"unit\": \"%s\",\n  \"basis\": \"%s\"", type->name,
                     rt_unit_name(type->unit), rt_basis_name(comparison->basis));
    put_member(out, ",\n  ", "threshold", comparison->rules.threshold);
    put_member(out, ",\n  ", "floor", comparison->rules.floor);
    put_member(out, ",\n  ", "shift", comparison->shift);
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        const struct rt_evidence *evidence = &comparison->sides[side];
        rt_buffer_printf(out, ",\n  \"%s\": {\"runs\": %zu", side == RT_BASE ? "base" : "new",
                         evidence->run_count);
        put_member(out, ", ", "count", evidence->sum.count);
        put_member(out, ", ", "requests", evidence->sum.requests);
        rt_buffer_put_byte(out, '}');
    }
}

static int write_json(const struct rt_report *report, const struct rt_comparison *comparison)
{
    struct rt_buffer *out = &report->output->buffer;
    const struct rt_buffer *reasons = &comparison->reasons;
    rt_buffer_printf(out, "{\n  \"verdict\": \"%s\",\n  \"reasons\": [",
                     rt_verdict_name(comparison->verdict));
    for (size_t at = 0, size; at < reasons->size; at += size + 1) {
        size = strcspn(reasons->bytes + at, "\n");
        rt_json_next_item(out, at);
        rt_escape_json(out, reasons->bytes + at, size);
    }
    rt_buffer_put_byte(out, ']');
    put_circumstances(out, comparison);
    if (comparison->is_mismatch) {
        rt_buffer_put_string(out, ",\n  \"total\": null");
    } else {
        rt_buffer_put_string(out, ",\n  \"total\": {");
        put_estimate(out, &comparison->total);
        rt_buffer_printf(out, ", \"regressed\": %s}", comparison->total_regressed ? "true" : "false");
    }
    rt_buffer_put_string(out, ",\n  \"regressions\": [");
    put_functions(report, comparison, comparison->regression_count);
    if (comparison->total_regressed && !comparison->regression_count) {
        rt_buffer_put_string(out, "\n    {\"name\": \"[total]\", ");
        put_estimate(out, &comparison->total);
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_string(out, "],\n  \"functions\": [");
    put_functions(report, comparison, rt_report_rows(report, comparison->function_count));
    rt_buffer_put_string(out, "]\n}\n");
    return 0;
}

int rt_run_diff(struct rt_frontend *frontend, const struct rt_diff_settings *settings, bool json,
                uint64_t limit)
{
    static const int statuses[] = {[RT_VERDICT_PASS] = RT_STATUS_DONE,
                                   [RT_VERDICT_REGRESSION] = RT_STATUS_FAULT_FOUND,
                                   [RT_VERDICT_INCONCLUSIVE] = RT_STATUS_INCONCLUSIVE};
    char **files = frontend->operands;
    if (!files[0] || !files[1] || files[2]) {
        rt_say("diff takes two captures, as in: rt-analyze diff base.rtf new.rtf\n"
               "For several runs a side, join them first: cat base-*.rtf >base.rtf");
        return RT_STATUS_ERROR;
    }
    if (json && settings->markdown) {
        rt_say("choose one of --json and --markdown");
        return RT_STATUS_ERROR;
    }
    frontend->operands++;
    struct rt_compared compared;
    int status = RT_STATUS_ERROR;
    if (rt_frontend_compare(frontend, files[0], settings->rules, &compared)) {
        const struct rt_comparison *comparison = compared.comparison;
        struct rt_output output = rt_frontend_output(STDOUT_FILENO);
        struct rt_report report = {comparison->matching.merged, &output, limit};
        int result = json ? write_json(&report, comparison)
                          : rt_write_diff_report(&report, comparison, settings->markdown);
        if (rt_frontend_finish(&output, NULL, result) == RT_STATUS_DONE)
            status = statuses[comparison->verdict];
    }
    rt_compared_free(&compared);
    return status;
}
