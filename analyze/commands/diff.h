/* rt-analyze diff: the one command that reads two captures apart. diff.c runs it and writes JSON, and
 * diff_report.c writes for people. */
#ifndef RT_DIFF_H
#define RT_DIFF_H

#include "command.h"
#include "comparison.h"
#include "frontend.h"

#define RT_DIFF_USUAL_LIMIT 10

struct rt_diff_settings {
    bool markdown;
    struct rt_comparison_rules rules;
};

/* For a group whose settings are a struct rt_diff_settings. */
extern const struct rt_option rt_diff_options[];

/* Compares the frontend's operands, and returns the exit status. `limit` is 0 for all rows. */
int rt_run_diff(struct rt_frontend *frontend, const struct rt_diff_settings *settings, bool json,
                uint64_t limit);

/* The report's analysis is the comparison's merged one. Returns 0 or a negative errno. */
int rt_write_diff_report(const struct rt_report *report, const struct rt_comparison *comparison,
                         bool markdown);

#endif
