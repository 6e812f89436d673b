/* rt-analyze gc: the garbage collector's pauses, and who caused them. */
#include "command.h"
#include "table.h"

#include <inttypes.h>

static void add_figures(struct rt_text_table *table, const struct rt_pause_sum *sum, uint64_t whole)
{
    rt_text_table_add(table, rt_format_duration(sum->time).text);
    rt_text_table_add(table, rt_format_share(sum->time, whole).text);
    rt_text_table_add(table, rt_format_count(sum->pauses).text);
    rt_text_table_add(table, rt_format_count(sum->cycles).text);
    rt_text_table_add(table, rt_format_count(sum->major_cycles).text);
}

static int list_reasons(const struct rt_report *report)
{
    const struct rt_pauses *pauses = &report->analysis->pauses;
    struct rt_text_table table = rt_text_table_start("rrrrrl", "PAUSED||PAUSES|STARTED|MAJOR|REASON");
    for (size_t index = 0; index < rt_report_rows(report, pauses->reasons.count); index++) {
        const struct rt_pause_sum *reason = &pauses->reasons.items[index];
        add_figures(&table, reason, pauses->all.time);
        rt_text_table_add(&table, reason->what ? rt_names_text(&report->analysis->names, reason->what).bytes
                                               : "[unknown]");
    }
    int result = rt_text_table_finish(&table, report->output);
    rt_put_rest_text(report, pauses->reasons.count);
    return result;
}

static int list_causes(const struct rt_report *report)
{
    const struct rt_pauses *pauses = &report->analysis->pauses;
    const struct rt_names *names = &report->analysis->names;
    struct rt_text_table table = rt_text_table_start("rrrrrl", "PAUSED||PAUSES|STARTED|MAJOR|CAUSED BY");
    struct rt_buffer label = {0};
    for (size_t index = 0; index < rt_report_rows(report, pauses->causes.count); index++) {
        const struct rt_pause_sum *cause = &pauses->causes.items[index];
        add_figures(&table, cause, pauses->all.time);
        rt_names_label(names, cause->what, true, &label);
        if (cause->leaf)
            rt_buffer_printf(&label, ", in %s",
                             rt_names_text(names, names->functions[cause->leaf].name).bytes);
        rt_text_table_add(&table, rt_buffer_string(&label));
    }
    table.cells.failed |= label.failed;
    rt_buffer_free(&label);
    int result = rt_text_table_finish(&table, report->output);
    rt_put_rest_text(report, pauses->causes.count);
    return result;
}

static int write_text(const struct rt_report *report)
{
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_pause_sum *all = &analysis->pauses.all;
    const struct rt_distribution *durations = &analysis->pauses.durations;
    struct rt_buffer *out = &report->output->buffer;
    if (!all->pauses) {
        rt_buffer_put_string(
            out, analysis->traces_gc ? "No GC pauses.\n"
                                     : "GC wasn't traced in this capture; record with rt-record --trace gc.\n"
                                       "rt-analyze threads estimates the time in GC from samples.\n");
        return 0;
    }
    rt_buffer_printf(out, "Collections:  %s (%s major)\n", rt_format_count(all->cycles).text,
                     rt_format_count(all->major_cycles).text);
    rt_buffer_printf(
        out, "Paused:       %s during %s of recording: %s marking, %s sweeping\n",
        rt_format_duration(all->time).text,
        rt_format_duration(rt_summary_selected_duration(&analysis->summary, &analysis->selection)).text,
        rt_format_duration(all->mark).text, rt_format_duration(all->sweep).text);
    rt_buffer_printf(out, "Pauses:       %s: p50 %s, p99 %s, longest %s\n\n",
                     rt_format_count(all->pauses).text,
                     rt_format_duration(rt_distribution_percentile(durations, 50)).text,
                     rt_format_duration(rt_distribution_percentile(durations, 99)).text,
                     rt_format_duration(rt_distribution_percentile(durations, 100)).text);
    int result = list_reasons(report);
    rt_buffer_put_byte(out, '\n');
    return result ? result : list_causes(report);
}

static void put_sum_json(struct rt_buffer *out, const struct rt_pause_sum *sum)
{
    rt_buffer_printf(out,
                     "\"count\": %" PRIu64 ", \"major_count\": %" PRIu64 ", \"pauses\": %" PRIu64
                     ", \"pause_ns\": %" PRIu64 ", \"mark_ns\": %" PRIu64 ", \"sweep_ns\": %" PRIu64,
                     sum->cycles, sum->major_cycles, sum->pauses, sum->time, sum->mark, sum->sweep);
}

void rt_put_percentiles_json(struct rt_buffer *out, const struct rt_distribution *durations)
{
    rt_buffer_printf(out, "\"p50_ns\": %" PRIu64 ", \"p99_ns\": %" PRIu64 ", \"longest_ns\": %" PRIu64,
                     rt_distribution_percentile(durations, 50), rt_distribution_percentile(durations, 99),
                     rt_distribution_percentile(durations, 100));
}

static void list_json(const struct rt_report *report, const struct rt_pause_sums *sums, bool are_causes)
{
    const struct rt_names *names = &report->analysis->names;
    struct rt_buffer *out = &report->output->buffer;
    struct rt_buffer label = {0};
    rt_buffer_printf(out, ",\n  \"%s\": [", are_causes ? "causes" : "reasons");
    for (size_t index = 0; index < rt_report_rows(report, sums->count) && !rt_output_drain(report->output);
         index++) {
        const struct rt_pause_sum *sum = &sums->items[index];
        rt_json_next_item(out, index);
        rt_buffer_put_byte(out, '{');
        if (are_causes) {
            rt_put_location_json(out, report->analysis, sum->what, &label);
            rt_buffer_put_string(out, ", \"in\": ");
            rt_put_json_string(out, names, names->functions[sum->leaf].name);
        } else {
            rt_buffer_put_string(out, "\"reason\": ");
            rt_put_json_string(out, names, sum->what);
        }
        rt_buffer_put_string(out, ", ");
        put_sum_json(out, sum);
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_byte(out, ']');
    rt_buffer_free(&label);
}

static int write_json(const struct rt_report *report)
{
    const struct rt_pauses *pauses = &report->analysis->pauses;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out, "{\n  \"traced\": %s,\n  ", report->analysis->traces_gc ? "true" : "false");
    put_sum_json(out, &pauses->all);
    rt_buffer_put_string(out, ",\n  ");
    rt_put_percentiles_json(out, &pauses->durations);
    list_json(report, &pauses->reasons, false);
    list_json(report, &pauses->causes, true);
    rt_buffer_put_string(out, "\n}\n");
    return 0;
}

const struct rt_command rt_gc_command = {
    .name = "gc",
    .description = "the garbage collector's pauses, and who caused them",
    .needs = {.pauses = true, .lines = true},
    .usual_limit = 20,
    .write_text = write_text,
    .write_json = write_json,
};
