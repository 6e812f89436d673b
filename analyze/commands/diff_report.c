/* A comparison for people: on a terminal, or as a comment for a pull request. */
#include "budget.h"
#include "change_text.h"
#include "diff.h"
#include "escape.h"
#include "table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PATH_FRAMES 6
#define HEADINGS "BASE|NEW|CHANGE|INTERVAL|DETECTABLE|FUNCTION"

struct writer {
    const struct rt_report *report;
    const struct rt_comparison *comparison;
    struct rt_buffer *out;
    bool markdown;
    struct rt_text_table table;
    struct rt_buffer cell;
    int failure;
};

struct section {
    const char *title;
    bool (*has)(const struct rt_function_change *function);
    bool by_total;
    bool shows_paths;
};

static bool has_regressed(const struct rt_function_change *function)
{
    return function->is_regression;
}

static bool has_grown(const struct rt_function_change *function)
{
    return function->is_judged && function->self.direction > 0 && !function->is_regression;
}

static bool has_shrunk(const struct rt_function_change *function)
{
    return function->is_judged && function->self.direction < 0;
}

static bool has_other_total(const struct rt_function_change *function)
{
    return function->total.direction != 0;
}

static bool is_within_noise(const struct rt_function_change *function)
{
    return function->is_judged && !function->self.direction && function->self.low < function->self.high;
}

static const struct section sections[] = {
    {"Regressions, by self value", has_regressed, .shows_paths = true},
    {"Grew, by self value", has_grown},
    {"Shrank, by self value", has_shrunk},
    {"Grew or shrank, by total value (with callees)", has_other_total, .by_total = true},
    {"Within the noise, by self value", is_within_noise},
};

static void put_name(const struct writer *writer, struct rt_buffer *out, uint32_t string, bool in_table)
{
    struct rt_text text = rt_names_text(&writer->report->analysis->names, string);
    if (writer->markdown)
        rt_escape_markdown(out, text.bytes, text.size, in_table);
    else
        rt_buffer_put(out, text.bytes, text.size);
}

static const struct rt_function *function_at(const struct writer *writer, uint32_t location)
{
    return rt_names_function_at(&writer->report->analysis->names, location);
}

static void put_interval(struct rt_buffer *out, const struct rt_change_estimate *estimate)
{
    if (estimate->low == estimate->high)
        rt_buffer_put_string(out, "exact");
    else if (isinf(estimate->high))
        rt_buffer_printf(out, "%s or more", rt_format_change(estimate->low).text);
    else
        rt_buffer_printf(out, "%s to %s", rt_format_change(estimate->low).text,
                         rt_format_change(estimate->high).text);
}

static void add_cell(struct writer *writer, const char *cell)
{
    if (writer->markdown)
        rt_buffer_printf(writer->out, "| %s ", cell);
    else
        rt_text_table_add(&writer->table, cell);
}

/* The file's name, without the bracket that closes "(eval at /app/x.rb:7)" or "<internal:/lib/x.rb>". */
static struct rt_text shorten(const char *path)
{
    const char *slash = strrchr(path, '/');
    struct rt_text name = rt_text_of(slash ? slash + 1 : path);
    if (slash && name.size && strchr("(<", path[0]) && strchr(")>", name.bytes[name.size - 1]))
        name.size--;
    return name;
}

static void add_row(struct writer *writer, uint32_t location, const struct rt_change_estimate *estimate)
{
    const struct rt_function *function = function_at(writer, location);
    struct rt_buffer *cell = &writer->cell;
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        add_cell(writer, rt_format_compared(writer->comparison, estimate->compared[side]).text);
    add_cell(writer, rt_format_change(estimate->change).text);
    cell->size = 0;
    put_interval(cell, estimate);
    add_cell(writer, rt_buffer_string(cell));
    add_cell(writer, isinf(estimate->detectable) ? "-" : rt_format_change(estimate->detectable).text);
    cell->size = 0;
    put_name(writer, cell, function->name, true);
    if (function->file) {
        const char *path = rt_names_text(&writer->report->analysis->names, function->file).bytes;
        struct rt_text file = shorten(path);
        rt_buffer_put_string(cell, " (");
        if (writer->markdown)
            rt_escape_markdown(cell, file.bytes, file.size, true);
        else
            rt_buffer_put(cell, file.bytes, file.size);
        rt_buffer_put_byte(cell, ')');
    }
    add_cell(writer, rt_buffer_string(cell));
    rt_buffer_put_string(writer->out, writer->markdown ? "|\n" : "");
}

static void put_path(const struct writer *writer, const struct rt_function_change *function)
{
    const struct rt_node *nodes = writer->report->analysis->stacks.nodes;
    rt_buffer_put_string(writer->out, writer->markdown ? "- " : "  ");
    uint32_t node = function->stack;
    for (int depth = 0; node && depth < PATH_FRAMES; depth++, node = nodes[node].parent) {
        rt_buffer_put_string(writer->out, !depth ? "" : writer->markdown ? " from " : "\n    from ");
        put_name(writer, writer->out, function_at(writer, nodes[node].location)->name, false);
    }
    rt_buffer_put_string(writer->out, node ? " ...\n" : "\n");
}

static int compare_totals(const void *first, const void *second)
{
    const struct rt_function_change *left = first;
    const struct rt_function_change *right = second;
    if (fabs(left->total.excess) != fabs(right->total.excess))
        return fabs(left->total.excess) > fabs(right->total.excess) ? -1 : 1;
    return left->rank < right->rank ? -1 : 1;
}

static void put_rows(struct writer *writer, const struct section *section,
                     const struct rt_function_change *functions, size_t count)
{
    size_t shown = rt_report_rows(writer->report, count);
    if (writer->markdown)
        rt_buffer_printf(writer->out,
                         "\n**%s**\n\n| Base | New | Change | Interval | Detectable | Function |\n"
                         "|--:|--:|--:|--:|--:|---|\n",
                         section->title);
    else
        rt_buffer_printf(writer->out, "\n%s:\n", section->title);
    if (!writer->markdown)
        writer->table = rt_text_table_start("rrrrrl", HEADINGS);
    for (const struct rt_function_change *function = functions; function < functions + shown; function++)
        add_row(writer, function->location, section->by_total ? &function->total : &function->self);
    if (!writer->markdown)
        writer->failure = rt_text_table_finish(&writer->table, writer->report->output);
    if (shown < count)
        rt_buffer_printf(writer->out, "%s%s more; -n 0 lists all.\n", writer->markdown ? "\n" : "",
                         rt_format_count(count - shown).text);
    if (section->shows_paths)
        rt_buffer_printf(writer->out, "\nThe call path that grew most:\n%s", writer->markdown ? "\n" : "");
    for (size_t index = 0; section->shows_paths && index < shown; index++)
        put_path(writer, &functions[index]);
}

static void put_section(struct writer *writer, const struct section *section)
{
    const struct rt_comparison *comparison = writer->comparison;
    struct rt_function_change *chosen = rt_allocate(comparison->function_count + 1, sizeof *chosen);
    size_t count = 0;
    if (!chosen) {
        writer->failure = -ENOMEM;
        return;
    }
    for (size_t index = 0; index < comparison->function_count; index++)
        if (section->has(&comparison->functions[index]))
            chosen[count++] = comparison->functions[index];
    if (section->by_total)
        qsort(chosen, count, sizeof *chosen, compare_totals);
    if (count)
        put_rows(writer, section, chosen, count);
    rt_free(chosen);
}

static void start_line(const struct writer *writer)
{
    rt_buffer_put_string(writer->out, writer->markdown ? "- " : "");
}

static void put_verdict(const struct writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    struct rt_buffer *out = writer->out;
    double threshold = 100 * comparison->rules.threshold;
    rt_buffer_put_string(out, writer->markdown ? "### " : "");
    if (comparison->verdict == RT_VERDICT_INCONCLUSIVE)
        rt_buffer_put_string(out, "Inconclusive\n");
    else if (comparison->verdict == RT_VERDICT_PASS)
        rt_buffer_printf(out, "Pass: nothing was found to grow by more than %g%%\n", threshold);
    else if (comparison->regression_count)
        rt_buffer_printf(out, "Regression: %zu function%s grew by more than %g%%\n",
                         comparison->regression_count, comparison->regression_count == 1 ? "" : "s",
                         threshold);
    else
        rt_buffer_printf(out,
                         "Regression: the total grew by more than %g%%, though no one function stands out\n",
                         threshold);
    rt_buffer_put_string(out, writer->markdown && comparison->reasons.size ? "\n" : "");
    for (size_t at = 0, size; at < comparison->reasons.size; at += size) {
        size = strcspn(comparison->reasons.bytes + at, "\n") + 1;
        rt_buffer_printf(out, "%s%.*s", writer->markdown ? "- Because " : "  because ", (int)size,
                         comparison->reasons.bytes + at);
    }
    rt_buffer_put_byte(out, '\n');
}

static void put_total(const struct writer *writer)
{
    const struct rt_comparison *comparison = writer->comparison;
    start_line(writer);
    rt_comparison_describe(comparison, writer->out);
    bool is_by_share = comparison->basis == RT_BASIS_SHARE;
    if (is_by_share || (comparison->is_timed && isinf(comparison->total.detectable))) {
        rt_buffer_printf(writer->out, " (judging the total takes %s)\n",
                         is_by_share ? "spans, to count requests" : "several runs a side");
        return;
    }
    rt_buffer_put_string(writer->out, " (");
    put_interval(writer->out, &comparison->total);
    if (isfinite(comparison->total.detectable) && comparison->total.low < comparison->total.high)
        rt_buffer_printf(writer->out, "; detectable: %s",
                         rt_format_change(comparison->total.detectable).text);
    rt_buffer_put_string(writer->out, ")\n");
}

static void put_side(const struct writer *writer, const char *name, const struct rt_evidence *evidence)
{
    rt_buffer_printf(writer->out, "%s: %zu run%s", name, evidence->run_count,
                     evidence->run_count == 1 ? "" : "s");
    if (rt_evidence_is_sampled(evidence) || !(writer->comparison->is_timed || rt_evidence_is_exact(evidence)))
        rt_buffer_printf(writer->out, ", %s samples", rt_format_count((uint64_t)evidence->sum.count).text);
    if (writer->comparison->basis == RT_BASIS_REQUEST)
        rt_buffer_printf(writer->out, ", %s requests",
                         rt_format_count((uint64_t)evidence->sum.requests).text);
}

/* Or a pass would stand, unexplained, above a function that grew by more than the threshold. */
static void put_laggards(const struct writer *writer)
{
    size_t count = 0;
    for (size_t index = 0; index < writer->comparison->function_count; index++)
        count += writer->comparison->functions[index].lags;
    if (!count)
        return;
    start_line(writer);
    rt_buffer_printf(writer->out,
                     "%zu function%s past the threshold only net of that, which is no regression: the others "
                     "may have got faster.\n",
                     count, count == 1 ? " is" : "s are");
}

static void put_method(const struct writer *writer)
{
    static const char *const bases[] = {"per run", "per request", "as shares of the total"};
    const struct rt_comparison *comparison = writer->comparison;
    struct rt_buffer *out = writer->out;
    start_line(writer);
    put_side(writer, "Base", &comparison->sides[RT_BASE]);
    put_side(writer, ". New", &comparison->sides[RT_NEW]);
    rt_buffer_printf(out, ". Functions are compared %s", bases[comparison->basis]);
    if (comparison->rules.floor > 0)
        rt_buffer_printf(out, ", from %g%% up", 100 * comparison->rules.floor);
    else if (!comparison->is_timed)
        rt_buffer_printf(out, ", from a count of %d up", RT_FEWEST_COUNTED);
    rt_buffer_put_string(out, ".\n");
    if (rt_is_relative(comparison)) {
        start_line(writer);
        rt_buffer_printf(out, "Their changes are net of the %s that most have in common.\n",
                         rt_format_change(comparison->shift).text);
        put_laggards(writer);
    }
    const struct rt_function_change *keenest = NULL;
    for (size_t index = 0; index < comparison->function_count; index++) {
        const struct rt_function_change *function = &comparison->functions[index];
        if (function->is_judged &&
            function->self.detectable < (keenest ? keenest->self.detectable : INFINITY))
            keenest = function;
    }
    if (!keenest)
        return;
    start_line(writer);
    rt_buffer_printf(out, "The smallest change that this data could have shown is %s, in ",
                     keenest->self.low == keenest->self.high
                         ? "a count of one"
                         : rt_format_change(keenest->self.detectable).text);
    if (keenest->self.low == keenest->self.high)
        rt_buffer_put_string(out, "any count that doesn't vary between runs");
    else
        put_name(writer, out, function_at(writer, keenest->location)->name, false);
    rt_buffer_put_string(out, ".\n");
}

int rt_write_diff_report(const struct rt_report *report, const struct rt_comparison *comparison,
                         bool markdown)
{
    struct writer writer = {report, comparison, &report->output->buffer, markdown};
    put_verdict(&writer);
    if (comparison->is_mismatch)
        return 0;
    put_total(&writer);
    put_method(&writer);
    for (size_t index = 0; !writer.failure && index < RT_COUNT(sections); index++)
        put_section(&writer, &sections[index]);
    int result = writer.cell.failed ? -ENOMEM : writer.failure;
    rt_buffer_free(&writer.cell);
    return result;
}
