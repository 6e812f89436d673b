/* rt-analyze spans: how long the program's own spans took, and why. */
#include "budget.h"
#include "command.h"
#include "escape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PART_COUNT (RT_STATE_COUNT + 1) /* the last is unknown */
#define HOLDERS_IN_TEXT 5
#define FEWEST_SAMPLES 3
#define FRAMES_IN_JSON 64

/* A function that ran while a span waited for the GVL, or else a thread that held it. */
struct holder {
    uint32_t location; /* 0 if unknown */
    uint32_t stack;    /* the heaviest in which it ran */
    uint32_t thread;
    bool has_other_threads;
    uint64_t time;
};

struct holders {
    struct holder *items; /* the caller frees them with rt_free */
    size_t count;
    uint64_t unknown; /* the time for which no thread is known to have held it */
};

static int compare_holders(const void *first, const void *second)
{
    const struct holder *left = first;
    const struct holder *right = second;
    if (left->time != right->time)
        return left->time > right->time ? -1 : 1;
    return rt_pair(left->location, left->thread) < rt_pair(right->location, right->thread) ? -1 : 1;
}

static int list_holders(const struct rt_analysis *analysis, const struct rt_span_sum *sum,
                        struct holders *holders)
{
    struct rt_map positions = {0};
    *holders = (struct holders){rt_allocate(sum->holders.count, sizeof *holders->items),
                                .unknown = sum->split.states[RT_STATE_GVL_WAIT]};
    int result = holders->items ? 0 : -ENOMEM;
    for (size_t index = 0; !result && index < sum->holders.count; index++) {
        const struct rt_tally *tally = &sum->holders.items[index];
        uint32_t thread = (uint32_t)(tally->id >> 32);
        uint32_t stack = (uint32_t)tally->id;
        uint32_t location = analysis->stacks.nodes[rt_analysis_own_code(analysis, stack)].location;
        uint64_t key = rt_pair(location, location ? 0 : thread);
        uint32_t position = rt_map_get(&positions, key);
        if (!position) {
            holders->items[holders->count++] = (struct holder){location, stack, thread};
            result = rt_map_put(&positions, key, position = (uint32_t)holders->count);
        }
        holders->items[position - 1].has_other_threads |= holders->items[position - 1].thread != thread;
        holders->items[position - 1].time += tally->count;
        holders->unknown -= RT_MIN(tally->count, holders->unknown);
    }
    if (!result)
        qsort(holders->items, holders->count, sizeof *holders->items, compare_holders);
    rt_map_free(&positions);
    return result;
}

static const char *name_of(const struct rt_analysis *analysis, uint32_t location)
{
    return rt_names_text(&analysis->names, rt_names_function_at(&analysis->names, location)->name).bytes;
}

static const char *source_of(const struct rt_split *split)
{
    if (split->exact && split->sampled)
        return "both";
    return split->exact ? "events" : split->sampled ? "samples" : "none";
}

/* Divides `steps` among the parts of the whole, with the largest remainders rounded up. */
static void apportion(const uint64_t parts[PART_COUNT], uint64_t whole, uint64_t steps,
                      uint64_t shares[PART_COUNT])
{
    double remainders[PART_COUNT];
    uint64_t left = steps;
    for (int part = 0; part < PART_COUNT; part++) {
        double share = (double)parts[part] / (double)whole * (double)steps;
        shares[part] = RT_MIN((uint64_t)share, left);
        remainders[part] = share - (double)shares[part];
        left -= shares[part];
    }
    for (int round = 0; left && round < PART_COUNT; round++, left--) {
        int largest = 0;
        for (int part = 1; part < PART_COUNT; part++)
            largest = remainders[part] > remainders[largest] ? part : largest;
        shares[largest]++;
        remainders[largest] = -1;
    }
}

/* "280 ms = 1 CPU + 5 blocked + 274 waiting for the GVL", in figures that add up as they are printed. */
static void put_equation(struct rt_buffer *out, const struct rt_span_sum *sum)
{
    static const int order[PART_COUNT] = {RT_STATE_CPU,     RT_STATE_GC,       RT_STATE_RUNNABLE,
                                          RT_STATE_BLOCKED, RT_STATE_GVL_WAIT, RT_STATE_COUNT};
    static const char *const labels[PART_COUNT] = {"CPU",     "GC",       "waiting for the GVL",
                                                   "blocked", "runnable", "unknown"};
    uint64_t parts[PART_COUNT];
    uint64_t shares[PART_COUNT];
    memcpy(parts, sum->split.states, sizeof sum->split.states);
    parts[RT_STATE_COUNT] = sum->durations.total - rt_split_known(&sum->split);

    struct rt_figure mean = rt_format_duration(sum->durations.total / sum->durations.count);
    const char *point = strchr(mean.text, '.');
    int places = point ? (int)strcspn(point + 1, " ") : 0;
    double scale = places == 2 ? 100 : places ? 10 : 1;
    uint64_t steps = (uint64_t)(strtod(mean.text, NULL) * scale + 0.5);
    rt_buffer_printf(out, "  %s%s", sum->durations.count > 1 ? "on average, " : "", mean.text);
    if (!steps)
        return;
    apportion(parts, sum->durations.total, steps, shares);
    const char *sign = "=";
    for (const int *part = order; part < order + PART_COUNT; part++) {
        if (!shares[*part])
            continue;
        rt_buffer_printf(out, " %s %.*f %s", sign, places, (double)shares[*part] / scale, labels[*part]);
        sign = "+";
    }
}

static uint64_t longest_period(const struct rt_summary *summary)
{
    uint64_t period = 0;
    for (size_t index = 0; index < summary->run_count; index++)
        period = RT_MAX(period, summary->runs[index].sample_period);
    return period;
}

static void put_source_text(struct rt_buffer *out, const struct rt_span_sum *sum, uint64_t period)
{
    const struct rt_split *split = &sum->split;
    /* A sample's share of a short span may belong to what the thread did just before or after it. */
    bool is_rough = sum->durations.total / sum->durations.count / FEWEST_SAMPLES < period;
    if (split->exact && split->sampled)
        rt_buffer_printf(out, "  (%s traced, the rest from samples)\n",
                         rt_format_share(split->exact, split->exact + split->sampled).text);
    else if (split->refined > split->exact / 1000)
        rt_buffer_printf(out, "  (traced; %s from samples)\n",
                         split->refined > split->states[RT_STATE_RUNNABLE] ? "GC and runnable" : "runnable");
    else if (split->exact)
        rt_buffer_put_string(out, "  (traced)\n");
    else if (split->sampled && is_rough)
        rt_buffer_printf(out, "  (a rough guess, from samples %s apart)\n", rt_format_duration(period).text);
    else
        rt_buffer_put_string(out, split->sampled ? "  (from samples)\n" : "  (no states were recorded)\n");
}

/* The nearest caller that is another function of the program's own. */
static uint32_t caller_of(const struct rt_analysis *analysis, uint32_t stack)
{
    const struct rt_node *nodes = analysis->stacks.nodes;
    stack = rt_analysis_own_code(analysis, stack);
    const struct rt_function *callee = rt_names_function_at(&analysis->names, nodes[stack].location);
    for (int step = 0; stack && step < FRAMES_IN_JSON; step++) {
        stack = rt_analysis_own_code(analysis, nodes[stack].parent);
        if (rt_names_function_at(&analysis->names, nodes[stack].location) != callee)
            return nodes[stack].location;
    }
    return 0;
}

static void describe_holder(const struct rt_analysis *analysis, const struct holder *holder,
                            struct rt_buffer *cell)
{
    cell->size = 0;
    if (holder->location)
        rt_analysis_label(analysis, holder->location, cell);
    else
        rt_buffer_put_string(cell, "[unknown]");
    uint32_t caller = holder->location ? caller_of(analysis, holder->stack) : 0;
    if (caller)
        rt_buffer_printf(cell, ", under %s", name_of(analysis, caller));
    rt_buffer_put_string(cell, ", on ");
    rt_summary_thread_label(&analysis->summary, &analysis->names, holder->thread, cell);
    rt_buffer_put_string(cell, holder->has_other_threads ? " and others" : "");
}

static int put_holders_text(const struct rt_report *report, const struct rt_span_sum *sum)
{
    uint64_t waited = sum->split.states[RT_STATE_GVL_WAIT];
    struct rt_buffer *out = &report->output->buffer;
    struct rt_buffer cell = {0};
    struct holders holders;
    int result = list_holders(report->analysis, sum, &holders);
    uint64_t rest = waited - holders.unknown;
    rt_buffer_put_string(out, "  while it waited, the GVL's holder ran:\n");
    for (size_t index = 0; index < holders.count && (index < HOLDERS_IN_TEXT || !report->limit); index++) {
        describe_holder(report->analysis, &holders.items[index], &cell);
        rt_buffer_printf(out, "  %8s  %s\n", rt_format_share(holders.items[index].time, waited).text,
                         rt_buffer_string(&cell));
        rest -= RT_MIN(rest, holders.items[index].time);
    }
    if (rest)
        rt_buffer_printf(out, "  %8s  other functions\n", rt_format_share(rest, waited).text);
    if (holders.unknown > waited / 2000)
        rt_buffer_printf(out, "  %8s  no known holder\n", rt_format_share(holders.unknown, waited).text);
    out->failed |= cell.failed;
    rt_buffer_free(&cell);
    rt_free(holders.items);
    return result;
}

static int put_span_text(const struct rt_report *report, const struct rt_span_sum *sum)
{
    const struct rt_distribution *durations = &sum->durations;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out, "%s: %s span%s", name_of(report->analysis, sum->name),
                     rt_format_count(durations->count).text, durations->count == 1 ? "" : "s");
    if (durations->count)
        rt_buffer_printf(out, ", p50 %s, p99 %s, longest %s, %s in all",
                         rt_format_duration(rt_distribution_percentile(durations, 50)).text,
                         rt_format_duration(rt_distribution_percentile(durations, 99)).text,
                         rt_format_duration(rt_distribution_percentile(durations, 100)).text,
                         rt_format_duration(durations->total).text);
    if (sum->unfinished)
        rt_buffer_printf(out, "; %s unfinished, open for %s", rt_format_count(sum->unfinished).text,
                         rt_format_duration(sum->unfinished_time).text);
    rt_buffer_put_byte(out, '\n');
    if (!durations->count || !durations->total)
        return 0;
    put_equation(out, sum);
    put_source_text(out, sum, longest_period(&report->analysis->summary));
    /* A wait too short to show in the equation needs no explaining. */
    return sum->split.states[RT_STATE_GVL_WAIT] > durations->total / 1000 ? put_holders_text(report, sum) : 0;
}

static int write_text(const struct rt_report *report)
{
    const struct rt_span_sums *sums = &report->analysis->spans;
    struct rt_buffer *out = &report->output->buffer;
    const uint64_t *events = report->analysis->summary.events;
    int result = 0;
    if (!sums->count)
        rt_buffer_put_string(out, events[RT_EVENT_SPAN_BEGIN] || events[RT_EVENT_SPAN_END]
                                      ? "No spans.\n"
                                      : "No spans. A program makes them with Rtrace.span(\"name\") { ... }, "
                                        "after require \"rtrace\", and --trace spans records them.\n");
    for (size_t index = 0; !result && index < rt_report_rows(report, sums->count); index++) {
        rt_buffer_put_string(out, index ? "\n" : "");
        result = put_span_text(report, &sums->items[index]);
        result = result ? result : rt_output_drain(report->output);
    }
    rt_put_rest_text(report, sums->count);
    return result;
}

static void put_holder_json(const struct rt_report *report, const struct holder *holder,
                            struct rt_buffer *label)
{
    const struct rt_analysis *analysis = report->analysis;
    struct rt_buffer *out = &report->output->buffer;
    uint32_t frames[FRAMES_IN_JSON];
    size_t depth = 0;
    if (holder->location)
        rt_put_location_json(out, analysis, holder->location, label);
    else
        rt_buffer_put_string(out,
                             "\"name\": \"[unknown]\", \"file\": \"\", \"line\": 0, \"category\": \"other\"");
    rt_buffer_printf(out, ", \"wait_ns\": %" PRIu64 ", \"thread\": {", holder->time);
    rt_put_thread_json(out, analysis, holder->thread);
    rt_buffer_printf(out, "}, \"other_threads\": %s, \"stack\": [",
                     holder->has_other_threads ? "true" : "false");
    for (uint32_t node = holder->stack; node && depth < FRAMES_IN_JSON;
         node = analysis->stacks.nodes[node].parent)
        frames[depth++] = analysis->stacks.nodes[node].location;
    while (depth--) {
        rt_analysis_label(analysis, frames[depth], label);
        rt_escape_json(out, label->bytes, label->size);
        rt_buffer_put_string(out, depth ? ", " : "");
        rt_output_drain(report->output);
    }
    rt_buffer_put_byte(out, ']');
}

static int put_span_json(const struct rt_report *report, const struct rt_span_sum *sum)
{
    const struct rt_names *names = &report->analysis->names;
    struct rt_buffer *out = &report->output->buffer;
    struct rt_buffer label = {0};
    struct holders holders;
    int result = list_holders(report->analysis, sum, &holders);
    rt_buffer_put_string(out, "{\"name\": ");
    rt_put_json_string(out, names, rt_names_function_at(names, sum->name)->name);
    rt_buffer_printf(out, ", \"count\": %" PRIu64 ", \"total_ns\": %" PRIu64 ", ", sum->durations.count,
                     sum->durations.total);
    rt_put_percentiles_json(out, &sum->durations);
    for (int state = 0; state < RT_STATE_COUNT; state++)
        rt_buffer_printf(out, ", \"%s_ns\": %" PRIu64, rt_state_name((enum rt_state)state),
                         sum->split.states[state]);
    rt_buffer_printf(out,
                     ", \"unknown_ns\": %" PRIu64 ", \"source\": \"%s\", \"unfinished\": %" PRIu64
                     ", \"unfinished_ns\": %" PRIu64 ", \"unknown_holder_ns\": %" PRIu64
                     ", \"gvl_holders\": [",
                     sum->durations.total - rt_split_known(&sum->split), source_of(&sum->split),
                     sum->unfinished, sum->unfinished_time, holders.unknown);
    for (size_t index = 0; index < rt_report_rows(report, holders.count); index++) {
        rt_buffer_put_string(out, index ? ",\n      {" : "\n      {");
        put_holder_json(report, &holders.items[index], &label);
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_string(out, "]}");
    out->failed |= label.failed;
    rt_buffer_free(&label);
    rt_free(holders.items);
    return result ? result : rt_output_drain(report->output);
}

static int write_json(const struct rt_report *report)
{
    const struct rt_span_sums *sums = &report->analysis->spans;
    struct rt_buffer *out = &report->output->buffer;
    int result = 0;
    rt_buffer_printf(out, "{\n  \"sample_period_ns\": %" PRIu64 ",\n",
                     longest_period(&report->analysis->summary));
    rt_buffer_printf(out, "  \"unmatched_ends\": %" PRIu64 ",\n", report->analysis->spans_without_begin);
    rt_buffer_printf(out, "  \"omitted_names\": %zu,\n  \"spans\": [",
                     sums->count - rt_report_rows(report, sums->count));
    for (size_t index = 0; !result && index < rt_report_rows(report, sums->count); index++) {
        rt_json_next_item(out, index);
        result = put_span_json(report, &sums->items[index]);
    }
    rt_buffer_put_string(out, "]\n}\n");
    return result;
}

const struct rt_command rt_spans_command = {
    .name = "spans",
    .description = "how long each kind of span took, and where its time went",
    .needs = {.spans = true},
    .usual_limit = 20,
    .write_text = write_text,
    .write_json = write_json,
};
