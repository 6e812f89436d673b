/* What rt-record tells the user while it records, and at the end. */
#ifndef RT_REPORT_H
#define RT_REPORT_H

#include "destination.h"
#include "settings.h"
#include "tree.h"

/* Updates the status line, if there is a terminal for one. */
void rt_report_status(const struct rt_settings *settings, const struct rt_journal *journal, uint64_t now);
void rt_report_clear_status(void);

void rt_report_summary(const struct rt_settings *settings, const struct rt_tree *tree,
                       struct rt_destination *destination, uint64_t duration);

#endif
