/* The arithmetic of comparing two noisy amounts. It knows nothing of captures. docs/diff.md has the method.
 */
#ifndef RT_STATISTICS_H
#define RT_STATISTICS_H

#include <stddef.h>

/* The value that Student's t exceeds with this probability, which is above 0 and at most a half. */
double rt_student_quantile(double probability, double freedom);

double rt_mean(const double *values, size_t count);
/* The sum of the squares of each value's distance from their mean, in units of that mean. */
double rt_relative_squares(const double *values, size_t count);
void rt_sort_values(double *values, size_t count);
/* Sorts the values. Of two in the middle it gives the one nearer to 0. */
double rt_median(double *values, size_t count);

/* What Yuen's test needs, which a few disturbed runs can't sway. */
struct rt_trimmed {
    double mean;    /* of the values that were kept */
    double squares; /* of the distances from the mean, with the others moved in to the nearest value kept */
    double kept;
};

/* Cuts so many of the lowest and of the highest values, which must leave one. Overwrites the values. */
struct rt_trimmed rt_trim(double *values, size_t count, size_t lowest, size_t highest);

/* A mean over runs, with its two kinds of noise: its variance is mean * grain + mean^2 * spread. */
struct rt_amount {
    double mean;
    double grain;  /* what one sample adds to the mean; above 0 */
    double spread; /* from run to run, divided by the number of runs */
};

/* How many standard errors `new` lies above `ratio` times `base`; negative if below. This is the root of the
 * negative binomial deviance, which unlike a difference of logarithms holds down to no samples at all. */
double rt_excess(struct rt_amount base, struct rt_amount new, double ratio);

/* The ratio at which rt_excess is `errors`: a confidence limit, lower if `errors` is positive. It may be 0 or
 * infinite. */
double rt_ratio_limit(struct rt_amount base, struct rt_amount new, double errors);

/* The smallest ratio of new.mean to base.mean that would lie `errors` above 1. It may be infinite. */
double rt_smallest_ratio(struct rt_amount base, struct rt_amount new, double errors);

#endif
