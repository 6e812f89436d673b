/* What rt-record tells the user while it records, and at the end. */
#ifndef RT_REPORT_H
#define RT_REPORT_H

#include "outlet.h"
#include "tree.h"

/* Updates the status line, if there is a terminal for one. */
void rt_report_status(const struct rt_outlet *outlet, const struct rt_journal *journal, uint64_t now);
void rt_report_clear_status(void);

/* For --last: how to get a dump, and that one has been written. */
void rt_report_flight(const struct rt_outlet *outlet);
void rt_report_dump(const struct rt_outlet *outlet, const char *reason, uint64_t time);

/* In place of the summary, if the end record could not be written. */
void rt_report_remains(const struct rt_outlet *outlet);
/* `run` is 0 unless there are several; with `goes_on`, another follows. */
void rt_report_summary(const struct rt_outlet *outlet, const struct rt_tree *tree, uint64_t duration,
                       uint64_t run, bool goes_on);

#endif
