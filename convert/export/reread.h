/* For the converters that read their inputs more than once. */
#ifndef RT_REREAD_H
#define RT_REREAD_H

#include "analysis.h"

/* rt_analyze, from the start of each input. */
int rt_analyze_again(const struct rt_request *request, struct rt_analysis **analysis, struct rt_error *error);

/* Says that a second reading disagrees with the first, and returns -ESTALE. */
int rt_fail_changed(struct rt_error *error);

#endif
