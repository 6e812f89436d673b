/* rt-analyze threads: how each thread's time divides among the five states. */
#include "command.h"
#include "table.h"

#include <inttypes.h>

static uint64_t wall_time(const struct rt_thread_summary *thread)
{
    uint64_t sum = 0;
    for (int state = 0; state < RT_STATE_COUNT; state++)
        sum += thread->time[state];
    return sum;
}

static void add_time(struct rt_text_table *table, uint64_t time)
{
    rt_text_table_add(table, time ? rt_format_duration(time).text : "-");
}

static int write_text(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_text_table table =
        rt_text_table_start("rrrrrrrrl", "PID|TID|WALL|CPU|GC|GVL WAIT|BLOCKED|RUNNABLE|NAME");
    for (size_t index = 0; index < summary->thread_count; index++) {
        const struct rt_thread_summary *thread = &summary->threads[index];
        /* With --focus, most of a server's threads would be rows of dashes. */
        if (!thread->selected || !wall_time(thread))
            continue;
        rt_text_table_add_number(&table, summary->processes[thread->process].pid);
        rt_text_table_add_number(&table, thread->tid);
        add_time(&table, wall_time(thread));
        for (int state = 0; state < RT_STATE_COUNT; state++)
            add_time(&table, thread->time[state]);
        rt_text_table_add(&table, rt_names_text(&report->analysis->names, thread->name).bytes);
    }
    return rt_text_table_finish(&table, report->output);
}

void rt_put_thread_json(struct rt_buffer *out, const struct rt_analysis *analysis, size_t index)
{
    const struct rt_thread_summary *thread = &analysis->summary.threads[index];
    rt_buffer_printf(out, "\"pid\": %" PRIu32 ", \"tid\": %" PRIu32 ", \"name\": ",
                     analysis->summary.processes[thread->process].pid, thread->tid);
    rt_put_json_string(out, &analysis->names, thread->name);
    rt_buffer_printf(out, ", \"namespace_tid\": %" PRIu32 ", \"run\": %" PRIu32, thread->namespace_tid,
                     thread->run);
}

static int write_json(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    size_t listed = 0;
    rt_buffer_put_string(out, "{\n  \"threads\": [");
    for (size_t index = 0; index < summary->thread_count && !rt_output_drain(report->output); index++) {
        const struct rt_thread_summary *thread = &summary->threads[index];
        if (!thread->selected)
            continue;
        rt_json_next_item(out, listed++);
        rt_buffer_put_byte(out, '{');
        rt_put_thread_json(out, report->analysis, index);
        for (int state = 0; state < RT_STATE_COUNT; state++)
            rt_buffer_printf(out, ", \"%s_ns\": %" PRIu64, rt_state_name((enum rt_state)state),
                             thread->time[state]);
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_string(out, "]\n}\n");
    return 0;
}

const struct rt_command rt_threads_command = {
    .name = "threads",
    .description = "each thread's time on CPU, in GC, waiting for the GVL, blocked and runnable",
    .needs = {.states_only = true},
    .write_text = write_text,
    .write_json = write_json,
};
