/* rt-analyze errors: the kernel's stacks in time order, and how many there are of each error. */
#include "budget.h"
#include "command.h"
#include "escape.h"
#include "table.h"

#include <inttypes.h>

struct listing {
    const struct rt_report *report;
    bool is_json;
    uint64_t count;
};

enum {
    ENOUGH = 1
};

static int list_stack(const struct rt_sorted *item, const char *text, void *context)
{
    struct listing *listing = context;
    const struct rt_report *report = listing->report;
    if (!report->analysis->summary.threads[item->tag].selected)
        return 0;
    if (listing->is_json)
        rt_json_next_item(&report->output->buffer, listing->count);
    rt_buffer_put(&report->output->buffer, text, item->size);
    return ++listing->count == report->limit ? ENOUGH : rt_output_drain(report->output);
}

static int list_stacks(struct listing *listing)
{
    int result = rt_sorter_read(&listing->report->analysis->kernel_stacks, list_stack, listing);
    return result == ENOUGH ? 0 : result;
}

static uint32_t function_of(const struct rt_analysis *analysis, const struct rt_hit_sum *sum)
{
    return rt_names_function_at(&analysis->names, sum->key.what)->name;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static int list_errors(const struct rt_report *report)
{
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_hit_sums *sums = &analysis->hits.by_detail;
    struct rt_text_table table = rt_text_table_start("rll", "COUNT|ERROR|ENTRY FUNCTION");
    for (size_t index = 0; index < sums->count; index++) {
        const struct rt_hit_sum *sum = &sums->items[index];
        rt_text_table_add(&table, rt_format_count(sum->count).text);
        rt_text_table_add(&table, rt_hit_sum_detail(sums, sum).bytes);
        rt_text_table_add(&table, rt_names_text(&analysis->names, function_of(analysis, sum)).bytes);
    }
    rt_buffer_put_byte(&report->output->buffer, '\n');
    return rt_text_table_finish(&table, report->output);
}

static int list_functions(const struct rt_report *report)
{
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_hit_sums *sums = &analysis->hits.by_name;
    struct rt_text_table table = rt_text_table_start("rrrrl", "COUNT|ERRORS|MEAN|MAX|ENTRY FUNCTION");
    for (size_t index = 0; index < sums->count; index++) {
        const struct rt_hit_sum *sum = &sums->items[index];
        rt_text_table_add(&table, rt_format_count(sum->count).text);
        rt_text_table_add(&table, sum->errors ? rt_format_count(sum->errors).text : "-");
        rt_text_table_add(&table, rt_format_duration(sum->time / sum->count).text);
        rt_text_table_add(&table, rt_format_duration(sum->longest).text);
        rt_text_table_add(&table, rt_names_text(&analysis->names, function_of(analysis, sum)).bytes);
    }
    rt_buffer_put_byte(&report->output->buffer, '\n');
    return rt_text_table_finish(&table, report->output);
}

static void put_total(const struct rt_report *report, uint64_t listed)
{
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_hit_sum *all = &analysis->hits.all;
    struct rt_buffer *out = &report->output->buffer;
    if (!analysis->traces_kernel) {
        rt_buffer_put_string(
            out, "Kernel functions weren't traced in this capture; record with rt-record --kernel GLOB.\n");
        return;
    }
    rt_buffer_printf(
        out, "Kernel stacks: %s during %s of recording",
        all->count ? rt_format_count(all->count).text : "none",
        rt_format_duration(rt_summary_selected_duration(&analysis->summary, &analysis->selection)).text);
    if (all->count)
        rt_buffer_printf(out, "; %s failed", all->errors ? rt_format_count(all->errors).text : "none");
    rt_buffer_put_byte(out, '\n');
    if (listed < all->count)
        rt_buffer_printf(out, "Showing the first %s; -n 0 shows all.\n", rt_format_count(listed).text);
    if (!analysis->summary.events[RT_EVENT_KERNEL_STACK])
        rt_buffer_put_string(
            out, "By default only calls that fail are kept; rt-record --successes keeps the others too.\n");
}

static void put_gaps(const struct rt_report *report)
{
    const struct rt_analysis *analysis = report->analysis;
    struct rt_buffer *out = &report->output->buffer;
    uint64_t incomplete = analysis->incomplete_kernel_stacks;
    uint64_t strays = analysis->stray_kernel_parts;
    if (incomplete || strays)
        rt_buffer_printf(out,
                         "\nThe capture has %s incomplete kernel stack%s, and %s row%s outside any stack.\n",
                         rt_format_count(incomplete).text, plural(incomplete), rt_format_count(strays).text,
                         plural(strays));
    rt_put_hit_losses_text(out, analysis);
}

static int write_text(const struct rt_report *report)
{
    const struct rt_analysis *analysis = report->analysis;
    struct listing listing = {report};
    int result = list_stacks(&listing);
    if (result)
        return result;
    put_total(report, listing.count);
    if (!analysis->summary.events[RT_EVENT_KERNEL_STACK] && analysis->failed_syscalls)
        rt_buffer_printf(&report->output->buffer,
                         "It has %s failed system call%s, which rt-analyze syscalls lists.\n",
                         rt_format_count(analysis->failed_syscalls).text, plural(analysis->failed_syscalls));
    if (analysis->hits.by_detail.count)
        result = list_errors(report);
    if (!result && analysis->hits.by_name.count)
        result = list_functions(report);
    put_gaps(report);
    return result;
}

static void put_sums_json(struct rt_buffer *out, const struct rt_analysis *analysis)
{
    const struct rt_hit_sums *errors = &analysis->hits.by_detail;
    const struct rt_hit_sums *functions = &analysis->hits.by_name;
    rt_buffer_put_string(out, "  \"errors\": [");
    for (size_t index = 0; index < errors->count; index++) {
        const struct rt_hit_sum *sum = &errors->items[index];
        struct rt_text error = rt_hit_sum_detail(errors, sum);
        rt_json_next_item(out, index);
        rt_buffer_put_string(out, "{\"error\": ");
        rt_escape_json(out, error.bytes, error.size);
        rt_buffer_put_string(out, ", \"function\": ");
        rt_put_json_string(out, &analysis->names, function_of(analysis, sum));
        rt_buffer_printf(out, ", \"count\": %" PRIu64 "}", sum->count);
    }
    rt_buffer_put_string(out, "],\n  \"functions\": [");
    for (size_t index = 0; index < functions->count; index++) {
        const struct rt_hit_sum *sum = &functions->items[index];
        rt_json_next_item(out, index);
        rt_buffer_put_string(out, "{\"name\": ");
        rt_put_json_string(out, &analysis->names, function_of(analysis, sum));
        rt_buffer_printf(out,
                         ", \"count\": %" PRIu64 ", \"error_count\": %" PRIu64 ", \"total_ns\": %" PRIu64
                         ", \"longest_ns\": %" PRIu64 "}",
                         sum->count, sum->errors, sum->time, sum->longest);
    }
    rt_buffer_put_string(out, "],\n");
}

static int write_json(const struct rt_report *report)
{
    const struct rt_analysis *analysis = report->analysis;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(
        out,
        "{\n  \"traced\": %s,\n  \"count\": %" PRIu64 ", \"error_count\": %" PRIu64
        ", \"incomplete\": %" PRIu64 ", \"stray_rows\": %" PRIu64 ", \"failed_syscalls\": %" PRIu64 ",\n  ",
        analysis->traces_kernel ? "true" : "false", analysis->hits.all.count, analysis->hits.all.errors,
        analysis->incomplete_kernel_stacks, analysis->stray_kernel_parts, analysis->failed_syscalls);
    rt_put_hit_losses_json(out, analysis);
    rt_buffer_put_string(out, ",\n");
    put_sums_json(out, analysis);
    rt_buffer_put_string(out, "  \"stacks\": [");
    int result = list_stacks(&(struct listing){report, true});
    rt_buffer_put_string(out, "]\n}\n");
    return result;
}

const struct rt_command rt_errors_command = {
    .name = "errors",
    .description = "kernel functions that failed, each below the stack that called it",
    .needs = {.write_group = rt_kernel_group_print},
    .write_group_json = rt_put_kernel_group_json,
    .write_text = write_text,
    .write_json = write_json,
};
