#include "trace_events.h"

#include "json_number.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

/* Above any real pid or tid. */
#define FIRST_SPARE_ID 5000000

uint32_t rt_trace_claim_id(struct rt_trace_ids *ids, uint32_t scope, uint32_t wanted)
{
    if (!wanted || wanted >= FIRST_SPARE_ID || rt_map_get(&ids->taken, rt_pair(scope, wanted)))
        return FIRST_SPARE_ID + ids->made_up++;
    return rt_map_put(&ids->taken, rt_pair(scope, wanted), 1) ? 0 : wanted;
}

void rt_trace_process_name(const struct rt_analysis *analysis, uint32_t process, uint32_t shown_pid,
                           struct rt_buffer *out)
{
    uint32_t pid = analysis->summary.processes[process].pid;
    struct rt_text command = rt_names_text(&analysis->names, analysis->summary.processes[process].command);
    out->size = 0;
    rt_buffer_put(out, command.bytes, command.size);
    if ((pid && shown_pid != pid) || !command.size)
        rt_buffer_printf(out, "%s(pid %" PRIu32 ")", command.size ? " " : "", pid);
}

const char *rt_trace_category(enum rt_track_kind kind)
{
    if (kind == RT_TRACK_GC)
        return "gc";
    if (rt_track_has_details(kind))
        return kind == RT_TRACK_SYSCALLS ? "syscall" : "kernel";
    return kind == RT_TRACK_SPANS ? "span" : rt_track_has_stacks(kind) ? "stack" : "state";
}

uint32_t rt_trace_file(const struct rt_analysis *analysis, enum rt_track_kind kind, uint32_t location)
{
    return rt_track_has_details(kind) ? 0 : rt_names_function_at(&analysis->names, location)->file;
}

bool rt_trace_is_plotted(const struct rt_moment *moment)
{
    return moment->kind == RT_EVENT_COUNTER && isfinite(moment->value);
}

static void add(struct rt_trace_arguments *arguments, struct rt_trace_argument argument)
{
    arguments->items[arguments->count++] = argument;
}

static void add_location(const struct rt_analysis *analysis, const char *key, uint32_t location, bool lines,
                         struct rt_trace_arguments *arguments)
{
    struct rt_buffer *label = &arguments->label;
    rt_names_label(&analysis->names, location, lines, label);
    const char *bytes = rt_buffer_string(label);
    add(arguments, (struct rt_trace_argument){key, {bytes, label->size}});
}

int rt_trace_slice_arguments(const struct rt_analysis *analysis, const struct rt_slice_detail *detail,
                             struct rt_trace_arguments *arguments)
{
    arguments->count = 0;
    if (!detail)
        return 0;
    add_location(analysis, "caller", detail->caller, true, arguments);
    add(arguments, (struct rt_trace_argument){"duration_ns", .number = (int64_t)detail->duration});
    if (detail->has_result)
        add(arguments, (struct rt_trace_argument){"result", .number = detail->result});
    if (detail->error)
        add(arguments, (struct rt_trace_argument){"error", rt_names_text(&analysis->names, detail->error)});
    return arguments->label.failed ? -ENOMEM : 0;
}

int rt_trace_instant_arguments(const struct rt_analysis *analysis, const struct rt_moment *moment,
                               struct rt_trace_arguments *arguments)
{
    arguments->count = 0;
    if (moment->kind == RT_EVENT_COUNTER) {
        add(arguments, (struct rt_trace_argument){"value", rt_text_of(rt_non_finite_name(moment->value))});
    } else if (moment->kind == RT_EVENT_RAISE) {
        add_location(analysis, "in", (uint32_t)moment->place, analysis->selection.lines, arguments);
    } else if (moment->kind == RT_EVENT_PROBE) {
        add_location(analysis, "caller", (uint32_t)moment->place, true, arguments);
        size_t start = rt_moment_name(moment).size + 1;
        if (start <= moment->text.size)
            add(arguments, (struct rt_trace_argument){"arguments",
                                                      {moment->text.bytes + start, moment->text.size - start},
                                                      .is_plain = true});
    }
    return arguments->label.failed ? -ENOMEM : 0;
}
