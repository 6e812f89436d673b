/* A profile of counts, or of times that have no order, in the shape of a timeline, for viewers that know
 * nothing else. */
#ifndef RT_CHART_H
#define RT_CHART_H

#include "analysis.h"

/* Replaces the timeline with a track for each thread, on which its stacks lie side by side in the order of
 * their names, a microsecond for each one counted, or as long as their times. The profile must be by thread.
 * Returns 0 or a negative errno. */
int rt_chart_counts(struct rt_analysis *analysis);

#endif
