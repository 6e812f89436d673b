/* rt-analyze info: what was recorded, where, and how completely, and what in it is private. */
#include "budget.h"
#include "command.h"
#include "escape.h"
#include "traced.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#define LONGEST_SHOWN 200

/* "2024-03-01T12:00:00Z", or "" if it is unknown. */
static struct rt_figure format_start(const struct rt_run_summary *run)
{
    struct rt_figure figure = {{0}};
    time_t seconds =
        (time_t)(run->origin_unix / RT_SECOND + (run->origin_unix % RT_SECOND + run->start) / RT_SECOND);
    struct tm fields;
    if (!run->origin_unix || !gmtime_r(&seconds, &fields) ||
        !strftime(figure.text, sizeof figure.text, "%Y-%m-%dT%H:%M:%SZ", &fields))
        figure.text[0] = '\0';
    return figure;
}

static const char *event_name(int kind)
{
    return kind == RT_EVENT_UNKNOWN ? "unknown" : rt_event_name((enum rt_event_kind)kind);
}

static void put_text(const struct rt_report *report, const char *before, uint32_t string)
{
    struct rt_text text = rt_names_text(&report->analysis->names, string);
    rt_buffer_put_string(&report->output->buffer, before);
    rt_escape_printable(&report->output->buffer, text.bytes, text.size, NULL);
    rt_output_drain(report->output);
}

static void put_history_text(const struct rt_report *report, const struct rt_run_summary *run)
{
    struct rt_buffer *out = &report->output->buffer;
    put_text(report, run->traced ? "\n           traced: " : "", run->traced);
    if (run->start)
        rt_buffer_printf(out, "\n           begins %s into the recording",
                         rt_format_duration(run->start).text);
    if (run->pieces > 1)
        rt_buffer_printf(out, "\n           in %s pieces", rt_format_count(run->pieces).text);
    for (unsigned bit = 0; rt_edit_types[bit].word; bit++)
        if (run->edits >> bit & 1)
            rt_buffer_printf(out, "\n           %s", rt_edit_types[bit].description);
}

static void put_runs_text(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    for (const struct rt_run_summary *run = summary->runs; run < summary->runs + summary->run_count; run++) {
        rt_buffer_printf(out, "Run:       %s", rt_format_duration(run->end - run->start).text);
        if (run->origin_unix)
            rt_buffer_printf(out, " from %s", format_start(run).text);
        if (run->sample_period)
            rt_buffer_printf(out, ", sampled at %.4g Hz", (double)RT_SECOND / (double)run->sample_period);
        put_text(report, run->end_reason ? ", ended: " : "", run->end_reason);
        put_history_text(report, run);
        rt_buffer_put_byte(out, '\n');
    }
}

static void put_process_text(const struct rt_report *report, const struct rt_process_summary *process)
{
    struct rt_buffer *out = &report->output->buffer;
    if (process->pid)
        rt_buffer_printf(out, "  %" PRIu32, process->pid);
    else
        rt_buffer_put_string(out, "  (no pid)");
    if (process->namespace_pid && process->namespace_pid != process->pid)
        rt_buffer_printf(out, " (%" PRIu32 " in its namespace)", process->namespace_pid);
    put_text(report, "  ", process->command);
    put_text(report, "\n    ", process->runtime);
    put_text(report, process->jit ? " with " : "", process->jit);
    rt_buffer_printf(out, "%s%" PRIu32 " thread%s", process->runtime ? ", " : "", process->thread_count,
                     process->thread_count == 1 ? "" : "s");
    if (process->exited && process->exit_kind != RT_EXIT_UNKNOWN)
        rt_buffer_printf(out, ", %s %" PRIu32,
                         process->exit_kind == RT_EXIT_CODE ? "exited with" : "killed by signal",
                         process->exit_value);
    else if (process->exited)
        rt_buffer_put_string(out, ", exited");
    rt_buffer_put_byte(out, '\n');
}

static void put_meta_text(const struct rt_report *report, const char *heading, enum rt_meta_scope scope)
{
    const struct rt_summary *summary = &report->analysis->summary;
    for (size_t index = 0; index < summary->meta_count; index++) {
        if (summary->meta[index].scope != scope)
            continue;
        rt_buffer_put_string(&report->output->buffer, heading);
        heading = "";
        put_text(report, "  ", summary->meta[index].key);
        put_text(report, ": ", summary->meta[index].value);
        rt_buffer_put_byte(&report->output->buffer, '\n');
    }
}

static void put_tallies_text(const struct rt_report *report, const char *heading,
                             const struct rt_tallies *tallies)
{
    for (size_t index = 0; index < tallies->count; index++) {
        rt_buffer_printf(&report->output->buffer, "%s  %s", index ? "" : heading,
                         rt_format_count(tallies->items[index].count).text);
        put_text(report, " x ", tallies->items[index].id);
        rt_buffer_put_byte(&report->output->buffer, '\n');
    }
}

/* Gives the module's path, and in `*build_id` that or "". */
static struct rt_text module_at(const struct rt_interner *modules, uint32_t id, const char **build_id)
{
    size_t size;
    *build_id = rt_interner_get(modules, id, &size);
    size_t skipped = strlen(*build_id) + 1;
    return (struct rt_text){*build_id + skipped, size - skipped};
}

static void put_modules_text(const struct rt_report *report)
{
    const struct rt_interner *modules = &report->analysis->summary.inventory.modules;
    struct rt_buffer *out = &report->output->buffer;
    size_t rows = rt_report_rows(report, modules->count);
    rt_buffer_put_string(out, rows ? "\nModules, with their build ids:\n" : "");
    for (uint32_t id = 1; id <= rows && !rt_output_drain(report->output); id++) {
        const char *build_id;
        struct rt_text path = module_at(modules, id, &build_id);
        rt_buffer_printf(out, "  %-40s  ", *build_id ? build_id : "none");
        rt_escape_printable(out, path.bytes, path.size, NULL);
        rt_buffer_put_byte(out, '\n');
    }
    if (rows < modules->count)
        rt_buffer_printf(out, "  and %s more, which --full lists\n",
                         rt_format_count(modules->count - rows).text);
}

static void put_topic_text(const struct rt_report *report, enum rt_topic topic)
{
    const struct rt_interner *found = &report->analysis->summary.inventory.found[topic];
    struct rt_buffer *out = &report->output->buffer;
    size_t rows = rt_report_rows(report, found->count);
    rt_buffer_printf(out, "  %s:\n", rt_topic_types[topic].title);
    for (uint32_t id = 1; id <= rows && !rt_output_drain(report->output); id++) {
        size_t size;
        const char *bytes = rt_interner_get(found, id, &size);
        size_t shown = report->limit ? RT_MIN(size, LONGEST_SHOWN) : size;
        rt_buffer_put_string(out, "    ");
        rt_escape_printable(out, bytes, shown, NULL);
        rt_buffer_put_string(out, shown < size ? "... (--full shows the rest)\n" : "\n");
    }
    if (rows < found->count)
        rt_buffer_printf(out, "    and %s more, which --full lists\n",
                         rt_format_count(found->count - rows).text);
}

static void put_private_text(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    bool has_any = false;
    for (enum rt_topic topic = 0; topic < RT_TOPIC_COUNT; topic++) {
        if (!summary->inventory.found[topic].count)
            continue;
        rt_buffer_put_string(out, has_any ? "" : "\nPrivate text, which anyone with the file can read:\n");
        put_topic_text(report, topic);
        has_any = true;
    }
    if (summary->damage_count)
        rt_buffer_put_string(out, "\nDamaged parts of the file may hold private text that can't be listed.");
    rt_buffer_put_string(out, has_any || summary->damage_count
                                  ? "\nTo remove it: rt-convert FILE --to rtf --redact -o shared.rtf\n"
                                  : "\nThere is no private text for rt-convert --redact to remove.\n");
    rt_buffer_put_string(
        out,
        "A redacted file still has the names of methods and classes, paths inside a project or gem,\n"
        "versions, times, pids, counters' values, and the names and results of calls into the kernel.\n");
    if (summary->inventory.modules.count)
        rt_buffer_put_string(out, "It also has the file names and build ids of the modules.\n");
}

static int write_text(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out, "Capture:   format %u.%u, %s, %s\n", summary->major, summary->minor,
                     rt_format_size(summary->bytes).text,
                     summary->damage_count   ? "incomplete"
                     : summary->unread_bytes ? "finished"
                                             : "complete");
    if (summary->unread_bytes)
        rt_buffer_put_string(out,
                             "           not checked: this is what its writer noted; --full reads it all\n");
    if (summary->run_count > 1)
        rt_buffer_printf(out, "Duration:  %s in %zu runs\n",
                         rt_format_duration(rt_summary_duration(summary)).text, summary->run_count);
    put_runs_text(report);
    rt_buffer_printf(out, "Events:    %s sample", rt_format_count(summary->events[RT_EVENT_SAMPLE]).text);
    for (int kind = RT_EVENT_UNKNOWN; kind >= 0; kind--)
        if (summary->events[kind] && kind != RT_EVENT_SAMPLE)
            rt_buffer_printf(out, ", %s %s", rt_format_count(summary->events[kind]).text, event_name(kind));
    rt_buffer_put_string(out, summary->process_count ? "\n\nProcesses:\n" : "\n");
    for (size_t index = 0; index < summary->process_count; index++)
        put_process_text(report, &summary->processes[index]);
    put_modules_text(report);
    put_meta_text(report, "\nMetadata:\n", RT_META_USER);
    put_meta_text(report, "\nSystem:\n", RT_META_SYSTEM);
    put_tallies_text(report, "\nLost while recording:\n", &summary->lost);
    put_tallies_text(report, "\nNotices:\n", &summary->notices);
    rt_buffer_put_string(out, summary->damage_count ? "\nMissing:\n" : "");
    rt_put_damage_text(out, summary);
    put_private_text(report);
    return 0;
}

static void put_string(const struct rt_report *report, const char *before, uint32_t string)
{
    rt_buffer_put_string(&report->output->buffer, before);
    rt_put_json_string(&report->output->buffer, &report->analysis->names, string);
    rt_output_drain(report->output);
}

static void put_meta_json(const struct rt_report *report, const char *key, enum rt_meta_scope scope)
{
    const struct rt_summary *summary = &report->analysis->summary;
    const char *separator = "";
    rt_buffer_printf(&report->output->buffer, "  \"%s\": {", key);
    for (size_t index = 0; index < summary->meta_count; index++) {
        if (summary->meta[index].scope != scope)
            continue;
        put_string(report, separator, summary->meta[index].key);
        put_string(report, ": ", summary->meta[index].value);
        separator = ", ";
    }
    rt_buffer_put_string(&report->output->buffer, "},\n");
}

static void put_run_json(const struct rt_report *report, const struct rt_run_summary *run)
{
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_put_string(out, "{\"id\": \"");
    for (size_t index = 0; index < sizeof run->id; index++)
        rt_buffer_printf(out, "%02x", run->id[index]);
    rt_buffer_printf(out,
                     "\", \"started\": \"%s\", \"duration_ns\": %" PRIu64 ", \"sample_period_ns\": %" PRIu64,
                     format_start(run).text, run->end - run->start, run->sample_period);
    put_string(report, ", \"end_reason\": ", run->end_reason);
    put_string(report, ", \"traced\": ", run->traced);
    rt_buffer_printf(out, ", \"start_ns\": %" PRIu64 ", \"pieces\": %" PRIu64 ", \"rewritten\": \"",
                     run->start, run->pieces);
    rt_put_edits(out, run->edits);
    rt_buffer_put_string(out, "\"}");
}

static void put_process_json(const struct rt_report *report, const struct rt_process_summary *process)
{
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out, "{\"pid\": %" PRIu32, process->pid);
    put_string(report, ", \"command\": ", process->command);
    put_string(report, ", \"runtime\": ", process->runtime);
    put_string(report, ", \"jit\": ", process->jit);
    rt_buffer_printf(
        out,
        ", \"namespace_pid\": %" PRIu32 ", \"parent_pid\": %" PRIu32 ", \"run\": %" PRIu32 ", \"exited\": %s",
        process->namespace_pid, process->parent_pid, process->run, process->exited ? "true" : "false");
    if (process->exit_kind != RT_EXIT_UNKNOWN)
        rt_buffer_printf(out, ", \"%s\": %" PRIu32,
                         process->exit_kind == RT_EXIT_CODE ? "exit_code" : "exit_signal",
                         process->exit_value);
    rt_buffer_put_byte(out, '}');
}

static void put_lists_json(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_put_string(out, "  \"run_details\": [");
    for (size_t index = 0; index < summary->run_count; index++) {
        rt_json_next_item(out, index);
        put_run_json(report, &summary->runs[index]);
    }
    rt_buffer_put_string(out, "],\n  \"processes\": [");
    for (size_t index = 0; index < summary->process_count; index++) {
        rt_json_next_item(out, index);
        put_process_json(report, &summary->processes[index]);
    }
    rt_buffer_put_string(out, "],\n  \"threads\": [");
    for (size_t index = 0; index < summary->thread_count && !rt_output_drain(report->output); index++) {
        rt_json_next_item(out, index);
        rt_buffer_put_byte(out, '{');
        rt_put_thread_json(out, report->analysis, index);
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_string(out, "],\n");
}

static void put_modules_json(const struct rt_report *report)
{
    const struct rt_interner *modules = &report->analysis->summary.inventory.modules;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_put_string(out, "  \"modules\": [");
    for (uint32_t id = 1; id <= modules->count && !rt_output_drain(report->output); id++) {
        const char *build_id;
        struct rt_text path = module_at(modules, id, &build_id);
        rt_json_next_item(out, id - 1);
        rt_buffer_put_string(out, "{\"path\": ");
        rt_escape_json(out, path.bytes, path.size);
        rt_buffer_printf(out, ", \"build_id\": \"%s\"}", build_id);
    }
    rt_buffer_put_string(out, "],\n");
}

static void put_counts_json(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_put_string(out, "  \"events\": {");
    for (int kind = 0; kind <= RT_EVENT_UNKNOWN; kind++)
        if (event_name(kind))
            rt_buffer_printf(out, "%s\"%s\": %" PRIu64, kind ? ", " : "", event_name(kind),
                             summary->events[kind]);
    rt_buffer_put_string(out, "},\n  \"lost\": {");
    for (size_t index = 0; index < summary->lost.count; index++) {
        put_string(report, index ? ", " : "", summary->lost.items[index].id);
        rt_buffer_printf(out, ": %" PRIu64, summary->lost.items[index].count);
    }
    rt_buffer_put_string(out, "},\n  \"notices\": [");
    for (size_t index = 0; index < summary->notices.count; index++)
        put_string(report, index ? ", " : "", summary->notices.items[index].id);
    rt_buffer_put_string(out, "],\n");
}

static void put_private_json(const struct rt_report *report)
{
    struct rt_buffer *out = &report->output->buffer;
    size_t listed = 0;
    rt_buffer_put_string(out, "  \"private\": {");
    for (enum rt_topic topic = 0; topic < RT_TOPIC_COUNT; topic++) {
        const struct rt_interner *found = &report->analysis->summary.inventory.found[topic];
        if (!found->count)
            continue;
        rt_json_next_item(out, listed++);
        rt_buffer_printf(out, "\"%s\": {\"count\": %" PRIu32 ", \"values\": [", rt_topic_types[topic].key,
                         found->count);
        for (uint32_t id = 1; id <= rt_report_rows(report, found->count) && !rt_output_drain(report->output);
             id++) {
            size_t size;
            const char *bytes = rt_interner_get(found, id, &size);
            rt_buffer_put_string(out, id > 1 ? ", " : "");
            rt_escape_json(out, bytes, size);
        }
        rt_buffer_put_string(out, "]}");
    }
    rt_buffer_put_string(out, "},\n");
}

static int write_json(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out,
                     "{\n  \"format_version\": \"%u.%u\",\n  \"runs\": %zu,\n  \"duration_ns\": %" PRIu64
                     ",\n  \"bytes\": %" PRIu64 ",\n  \"chunks\": %" PRIu64 ",\n  \"epochs\": %" PRIu64 ",\n",
                     summary->major, summary->minor, summary->run_count, rt_summary_duration(summary),
                     summary->bytes, summary->chunks, summary->epochs);
    put_string(report, "  \"end_reason\": ",
               summary->run_count ? summary->runs[summary->run_count - 1].end_reason : 0);
    rt_buffer_put_string(out, ",\n");
    put_meta_json(report, "meta", RT_META_USER);
    put_meta_json(report, "system", RT_META_SYSTEM);
    put_lists_json(report);
    put_modules_json(report);
    put_counts_json(report);
    put_private_json(report);
    rt_buffer_printf(out, "  \"checked\": %s,\n", summary->unread_bytes ? "false" : "true");
    rt_put_damage_json(out, summary);
    rt_buffer_put_string(out, "\n}\n");
    return 0;
}

const struct rt_command rt_info_command = {
    .name = "info",
    .description = "what was recorded, where and how completely, and what in it is private",
    .needs = {.summary_only = true, .trusts_synopses = true, .inventory = true},
    .usual_limit = 20,
    .write_text = write_text,
    .write_json = write_json,
};
