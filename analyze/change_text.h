/* A comparison in words and figures, for whatever shows one. All of it is plain ASCII. */
#ifndef RT_CHANGE_TEXT_H
#define RT_CHANGE_TEXT_H

#include "comparison.h"
#include "units.h"

/* "+12.5%", "-100%", or "new" */
struct rt_figure rt_format_change(double change);
/* The change from one value to another. */
struct rt_figure rt_format_growth(double base, double new);
/* A value on the comparison's basis: "1.25 s", "12,345", "2.50", or as a share "12.5%". */
struct rt_figure rt_format_compared(const struct rt_comparison *comparison, double value);

/* Appends "CPU time per run: 100 ms -> 110 ms, +10.0%". */
void rt_comparison_describe(const struct rt_comparison *comparison, struct rt_buffer *out);

#endif
