/* A command of rt-analyze. A new one is a file that defines one of these, and a row in main.c. */
#ifndef RT_COMMAND_H
#define RT_COMMAND_H

#include "analysis.h"
#include "output.h"

struct rt_report {
    const struct rt_analysis *analysis;
    struct rt_output *output;
    uint64_t limit; /* rows to list; 0 for all */
    bool full;      /* fold nothing */
};

/* How many of `count` rows to list. */
static inline size_t rt_report_rows(const struct rt_report *report, size_t count)
{
    return report->limit && report->limit < count ? (size_t)report->limit : count;
}

/* Returns 0 or a negative errno. */
typedef int rt_report_writer(const struct rt_report *report);

struct rt_command {
    const char *name;
    const char *description;
    struct rt_needs needs;
    uint64_t usual_limit;
    bool fails_on_damage;
    rt_group_writer *write_group_json; /* takes the place of the needs' `write_group` */
    rt_report_writer *write_text;
    rt_report_writer *write_json;
};

extern const struct rt_command rt_info_command;
extern const struct rt_command rt_verify_command;
extern const struct rt_command rt_top_command;
extern const struct rt_command rt_tree_command;
extern const struct rt_command rt_threads_command;
extern const struct rt_command rt_gc_command;
extern const struct rt_command rt_spans_command;
extern const struct rt_command rt_syscalls_command;
extern const struct rt_command rt_probes_command;
extern const struct rt_command rt_errors_command;

rt_group_writer rt_put_kernel_group_json;

/* Appends what comes before an item of a JSON array that has an item to a line. */
static inline void rt_json_next_item(struct rt_buffer *out, size_t index)
{
    rt_buffer_put_string(out, index ? ",\n    " : "\n    ");
}

/* Parts of one command's output that another repeats. */
void rt_put_damage_text(struct rt_buffer *out, const struct rt_summary *summary);
/* The members "complete", "damage_count" and "damage". */
void rt_put_damage_json(struct rt_buffer *out, const struct rt_summary *summary);
/* The members "pid", "tid", "name", "namespace_tid" and "run". */
void rt_put_thread_json(struct rt_buffer *out, const struct rt_analysis *analysis, size_t thread);
/* The members "name", "file", "line" and "category". `label` is scratch space. */
void rt_put_location_json(struct rt_buffer *out, const struct rt_analysis *analysis, uint32_t location,
                          struct rt_buffer *label);
/* One of top's "functions". */
void rt_put_cost_json(struct rt_buffer *out, const struct rt_analysis *analysis, const struct rt_cost *cost,
                      struct rt_buffer *label);
/* The members "profile", "unit", "total" and "count". */
void rt_put_profile_json(struct rt_buffer *out, const struct rt_profile *profile);
/* The members "p50_ns", "p99_ns" and "longest_ns". */
void rt_put_percentiles_json(struct rt_buffer *out, const struct rt_distribution *durations);
/* What was lost of the events from the kernel, if anything; and the member "lost". */
void rt_put_hit_losses_text(struct rt_buffer *out, const struct rt_analysis *analysis);
void rt_put_hit_losses_json(struct rt_buffer *out, const struct rt_analysis *analysis);
/* Says how many of `count` rows aren't listed, if any. */
void rt_put_rest_text(const struct rt_report *report, size_t count);

#endif
