/* rt-analyze syscalls and probes: which were made or hit, how they went, and who made them. */
#include "budget.h"
#include "command.h"
#include "escape.h"
#include "table.h"
#include "traced.h"

#include <inttypes.h>

/* A loss may be of any kind of hit, so none of these says that it was of the report's kind. */
static const struct {
    const char *reason;
    const char *meaning;
} losses[] = {
    {RT_HITS_DROPPED,
     "dropped when the kernel's buffer filled; trace less, or raise rt-record's --ring-size"},
    {RT_HITS_MISSED, "skipped by the kernel, for interrupting another or for lack of memory"},
    {RT_HITS_WITHOUT_STACK, "counted without a whole stack, which shows as [lost] or [unknown]"},
};

enum listing {
    BY_NAME,
    BY_DETAIL,
    BY_CALLER,
};

static const struct rt_hit_sums *sums_of(const struct rt_report *report, enum listing listing)
{
    const struct rt_hits *hits = &report->analysis->hits;
    return listing == BY_NAME ? &hits->by_name : listing == BY_DETAIL ? &hits->by_detail : &hits->by_caller;
}

static uint32_t name_of(const struct rt_report *report, const struct rt_hit_sum *sum)
{
    return rt_names_function_at(&report->analysis->names, sum->key.what)->name;
}

static uint64_t mean_of(const struct rt_hit_sum *sum)
{
    return sum->count > sum->unfinished ? sum->time / (sum->count - sum->unfinished) : 0;
}

static uint64_t count_lost(const struct rt_analysis *analysis, const char *reason)
{
    const struct rt_tallies *lost = &analysis->summary.lost;
    for (size_t index = 0; index < lost->count; index++)
        if (rt_text_is(rt_names_text(&analysis->names, (uint32_t)lost->items[index].id), reason))
            return lost->items[index].count;
    return 0;
}

static uint64_t count_folded(const struct rt_hit_sums *sums)
{
    uint64_t folded = 0;
    for (size_t index = 0; index < sums->count; index++)
        folded += sums->items[index].key.is_folded ? sums->items[index].count : 0;
    return folded;
}

/* Text. */

static void add_count(struct rt_text_table *table, uint64_t count)
{
    rt_text_table_add(table, count ? rt_format_count(count).text : "-");
}

static void add_outcomes(struct rt_text_table *table, const struct rt_hit_sum *sum, bool has_unfinished)
{
    const uint64_t times[] = {sum->time, mean_of(sum), sum->longest};
    add_count(table, sum->errors);
    if (has_unfinished)
        add_count(table, sum->unfinished);
    for (size_t index = 0; index < RT_COUNT(times); index++)
        rt_text_table_add(table, sum->count > sum->unfinished ? rt_format_duration(times[index]).text : "-");
}

/* The last cell of a row: its detail or its caller. */
static void add_subject(struct rt_text_table *table, const struct rt_report *report, enum listing listing,
                        const struct rt_hit_sum *sum)
{
    struct rt_buffer label = {0};
    struct rt_text detail = rt_hit_sum_detail(sums_of(report, listing), sum);
    if (listing == BY_CALLER)
        rt_names_label(&report->analysis->names, sum->key.caller, true, &label);
    else if (sum->key.is_folded)
        rt_buffer_put_string(&label, "[other arguments]");
    else
        rt_escape_printable(&label, detail.bytes, detail.size, NULL);
    rt_text_table_add(table, rt_buffer_string(&label));
    table->cells.failed |= label.failed;
    rt_buffer_free(&label);
}

static struct rt_text_table start_table(enum listing listing, bool are_calls, bool has_unfinished)
{
    if (!are_calls)
        return listing == BY_NAME ? rt_text_table_start("rrl", "HITS||PROBE")
                                  : rt_text_table_start("rrll", "HITS||PROBE|ARGUMENTS");
    if (listing == BY_DETAIL)
        return rt_text_table_start("rll", "COUNT|CALL|ERROR");
    if (listing == BY_CALLER)
        return rt_text_table_start("rrrrrll", "COUNT|ERRORS|TOTAL|MEAN|MAX|CALL|CALLER");
    return has_unfinished ? rt_text_table_start("rrrrrrl", "COUNT|ERRORS|UNFINISHED|TOTAL|MEAN|MAX|CALL")
                          : rt_text_table_start("rrrrrl", "COUNT|ERRORS|TOTAL|MEAN|MAX|CALL");
}

static int list_text(const struct rt_report *report, enum listing listing, bool are_calls)
{
    const struct rt_hit_sum *all = &report->analysis->hits.all;
    const struct rt_hit_sums *sums = sums_of(report, listing);
    bool has_unfinished = false;
    if (!sums->count)
        return 0;
    for (size_t index = 0; listing == BY_NAME && index < rt_report_rows(report, sums->count); index++)
        has_unfinished |= sums->items[index].unfinished != 0;
    struct rt_text_table table = start_table(listing, are_calls, has_unfinished);
    for (size_t index = 0; index < rt_report_rows(report, sums->count); index++) {
        const struct rt_hit_sum *sum = &sums->items[index];
        add_count(&table, sum->count);
        if (!are_calls)
            rt_text_table_add(&table, rt_format_share(sum->count, all->count).text);
        else if (listing != BY_DETAIL)
            add_outcomes(&table, sum, has_unfinished);
        rt_text_table_add(&table, rt_names_text(&report->analysis->names, name_of(report, sum)).bytes);
        if (listing != BY_NAME)
            add_subject(&table, report, listing, sum);
    }
    rt_buffer_put_byte(&report->output->buffer, '\n');
    int result = rt_text_table_finish(&table, report->output);
    rt_put_rest_text(report, sums->count);
    return result;
}

void rt_put_hit_losses_text(struct rt_buffer *out, const struct rt_analysis *analysis)
{
    const char *heading = "\nOf all the capture's system calls, probe hits and kernel stacks:\n";
    for (size_t index = 0; index < RT_COUNT(losses); index++) {
        uint64_t count = count_lost(analysis, losses[index].reason);
        if (!count)
            continue;
        rt_buffer_printf(out, "%s  %s %s %s\n", heading, rt_format_count(count).text,
                         count == 1 ? "was" : "were", losses[index].meaning);
        heading = "";
    }
}

static int write_text(const struct rt_report *report, enum rt_profile_kind kind)
{
    const struct rt_analysis *analysis = report->analysis;
    const struct rt_profile_type *type = rt_profile_type(kind);
    const struct rt_hit_sum *all = &analysis->hits.all;
    struct rt_buffer *out = &report->output->buffer;
    bool are_calls = kind == RT_PROFILE_SYSCALLS;
    if (!analysis->recorded[kind]) {
        rt_buffer_printf(out, "%s weren't traced in this capture; record with rt-record %s.\n", type->title,
                         are_calls ? "--syscalls all" : "--probe SPEC");
        return 0;
    }
    rt_buffer_printf(
        out, "%s: %s during %s of recording", type->title,
        all->count ? rt_format_count(all->count).text : "none",
        rt_format_duration(rt_summary_selected_duration(&analysis->summary, &analysis->selection)).text);
    if (are_calls && all->count)
        rt_buffer_printf(out, "; %s failed", all->errors ? rt_format_count(all->errors).text : "none");
    if (all->unfinished)
        rt_buffer_printf(out, ", %s unfinished", rt_format_count(all->unfinished).text);
    rt_buffer_put_byte(out, '\n');
    int result = 0;
    for (enum listing listing = BY_NAME; !result && listing <= BY_CALLER; listing++)
        result = list_text(report, listing, are_calls);
    uint64_t folded = count_folded(&analysis->hits.by_detail);
    if (folded)
        rt_buffer_printf(
            out,
            "\nThere were too many different arguments to keep. %s hits with the rarest are "
            "[other arguments],\nand the other rows may lack some of those; a narrower selection "
            "keeps more.\n",
            rt_format_count(folded).text);
    rt_put_hit_losses_text(out, analysis);
    return result;
}

/* JSON. */

static void put_figures_json(struct rt_buffer *out, const struct rt_hit_sum *sum, bool has_outcomes)
{
    rt_buffer_printf(out, "\"count\": %" PRIu64, sum->count);
    if (has_outcomes)
        rt_buffer_printf(
            out,
            ", \"error_count\": %" PRIu64 ", \"unfinished\": %" PRIu64 ", \"total_ns\": %" PRIu64
            ", \"mean_ns\": %" PRIu64 ", \"longest_ns\": %" PRIu64 ", \"unfinished_ns\": %" PRIu64,
            sum->errors, sum->unfinished, sum->time, mean_of(sum), sum->longest, sum->unfinished_time);
}

static void list_json(const struct rt_report *report, const char *key, enum listing listing, bool are_calls)
{
    const struct rt_hit_sums *sums = sums_of(report, listing);
    struct rt_buffer *out = &report->output->buffer;
    struct rt_buffer label = {0};
    rt_buffer_printf(out, ",\n  \"%s\": [", key);
    for (size_t index = 0; index < rt_report_rows(report, sums->count) && !rt_output_drain(report->output);
         index++) {
        const struct rt_hit_sum *sum = &sums->items[index];
        struct rt_text detail = rt_hit_sum_detail(sums, sum);
        rt_json_next_item(out, index);
        rt_buffer_printf(out, "{\"%s\": ", listing == BY_NAME ? "name" : are_calls ? "call" : "probe");
        rt_put_json_string(out, &report->analysis->names, name_of(report, sum));
        if (listing == BY_CALLER) {
            rt_buffer_put_string(out, ", ");
            rt_put_location_json(out, report->analysis, sum->key.caller, &label);
        } else if (listing == BY_DETAIL) {
            rt_buffer_printf(out, ", \"%s\": ", are_calls ? "error" : "arguments");
            if (sum->key.is_folded)
                rt_buffer_put_string(out, "null");
            else
                rt_escape_json(out, detail.bytes, detail.size);
        }
        rt_buffer_put_string(out, ", ");
        put_figures_json(out, sum, are_calls && listing != BY_DETAIL);
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_byte(out, ']');
    rt_buffer_free(&label);
}

void rt_put_hit_losses_json(struct rt_buffer *out, const struct rt_analysis *analysis)
{
    const char *separator = "";
    rt_buffer_put_string(out, "\"lost\": {");
    for (size_t index = 0; index < RT_COUNT(losses); index++) {
        uint64_t count = count_lost(analysis, losses[index].reason);
        if (!count)
            continue;
        rt_buffer_printf(out, "%s\"%s\": %" PRIu64, separator, losses[index].reason, count);
        separator = ", ";
    }
    rt_buffer_put_byte(out, '}');
}

static void start_json(const struct rt_report *report, enum rt_profile_kind kind)
{
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out, "{\n  \"traced\": %s,\n  ", report->analysis->recorded[kind] ? "true" : "false");
    put_figures_json(out, &report->analysis->hits.all, kind == RT_PROFILE_SYSCALLS);
    rt_buffer_put_string(out, ",\n  ");
    rt_put_hit_losses_json(out, report->analysis);
}

static int write_syscalls_text(const struct rt_report *report)
{
    return write_text(report, RT_PROFILE_SYSCALLS);
}

static int write_syscalls_json(const struct rt_report *report)
{
    start_json(report, RT_PROFILE_SYSCALLS);
    list_json(report, "calls", BY_NAME, true);
    list_json(report, "errors", BY_DETAIL, true);
    list_json(report, "callers", BY_CALLER, true);
    rt_buffer_put_string(&report->output->buffer, "\n}\n");
    return 0;
}

static int write_probes_text(const struct rt_report *report)
{
    return write_text(report, RT_PROFILE_PROBES);
}

static int write_probes_json(const struct rt_report *report)
{
    start_json(report, RT_PROFILE_PROBES);
    list_json(report, "probes", BY_NAME, false);
    list_json(report, "arguments", BY_DETAIL, false);
    rt_buffer_printf(&report->output->buffer, ",\n  \"folded\": %" PRIu64 "\n}\n",
                     count_folded(&report->analysis->hits.by_detail));
    return 0;
}

const struct rt_command rt_syscalls_command = {
    .name = "syscalls",
    .description = "system calls: their counts and times, their errors, and who made them",
    .needs = {.hits = RT_PROFILE_SYSCALLS},
    .usual_limit = 20,
    .write_text = write_syscalls_text,
    .write_json = write_syscalls_json,
};

const struct rt_command rt_probes_command = {
    .name = "probes",
    .description = "how often each probe was hit, and with which arguments",
    .needs = {.hits = RT_PROFILE_PROBES},
    .usual_limit = 20,
    .write_text = write_probes_text,
    .write_json = write_probes_json,
};
