#include "statistics.h"

#include <math.h>
#include <stdlib.h>

#define HALVINGS 48
#define WIDEST_LOGARITHM 24.0 /* a ratio beyond e^24 counts as infinite */
#define FRACTION_TERMS 200
#define FITTING_STEPS 8

/* The regularized incomplete beta function, by its continued fraction (Abramowitz and Stegun, 26.5.8). */
static double incomplete_beta(double x, double a, double b)
{
    double fraction = 1;
    for (int term = FRACTION_TERMS; term > 0; term--) {
        double half = floor(term / 2.0);
        double above = term % 2 ? -(a + half) * (a + b + half) : half * (b - half);
        fraction = 1 + above * x / ((a + term - 1) * (a + term)) / fraction;
    }
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / a / fraction;
}

static double student_tail(double value, double freedom)
{
    double x = freedom / (freedom + value * value);
    double a = freedom / 2;
    /* The fraction converges quickly only on one side of the distribution's mean. */
    return (x < (a + 1) / (a + 2.5) ? incomplete_beta(x, a, 0.5) : 1 - incomplete_beta(1 - x, 0.5, a)) / 2;
}

/* Where a function that falls, over all positive numbers, passes `target`. */
static double solve(double (*falling)(double, const void *), const void *context, double target)
{
    double low = -WIDEST_LOGARITHM;
    double high = WIDEST_LOGARITHM;
    if (falling(exp(low), context) <= target)
        return 0;
    if (falling(exp(high), context) >= target)
        return INFINITY;
    for (int step = 0; step < HALVINGS; step++) {
        double middle = (low + high) / 2;
        *(falling(exp(middle), context) > target ? &low : &high) = middle;
    }
    return exp((low + high) / 2);
}

static double tail_at(double value, const void *freedom)
{
    return student_tail(value, *(const double *)freedom);
}

double rt_student_quantile(double probability, double freedom)
{
    return solve(tail_at, &freedom, probability);
}

double rt_mean(const double *values, size_t count)
{
    double sum = 0;
    for (size_t index = 0; index < count; index++)
        sum += values[index];
    return count ? sum / (double)count : 0;
}

double rt_relative_squares(const double *values, size_t count)
{
    double mean = rt_mean(values, count);
    double sum = 0;
    for (size_t index = 0; mean > 0 && index < count; index++)
        sum += pow(values[index] / mean - 1, 2);
    return sum;
}

static int compare_values(const void *first, const void *second)
{
    double left = *(const double *)first;
    double right = *(const double *)second;
    return (left > right) - (left < right);
}

void rt_sort_values(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_values);
}

double rt_median(double *values, size_t count)
{
    if (!count)
        return 0;
    rt_sort_values(values, count);
    double lower = values[(count - 1) / 2];
    double upper = values[count / 2];
    return fabs(lower) < fabs(upper) ? lower : upper;
}

static double deviance(struct rt_amount amount, double expected)
{
    double seen = amount.mean / amount.grain;
    double due = expected / amount.grain;
    double spread = amount.spread;
    if (spread <= 0)
        return 2 * ((seen > 0 ? seen * log(seen / due) : 0) - (seen - due));
    /* In this form nothing cancels, however fine the grain. */
    double own = seen > 0 ? seen * (log1p(1 / (spread * due)) - log1p(1 / (spread * seen))) : 0;
    return 2 * (own + (log1p(spread * due) - log1p(spread * seen)) / spread);
}

double rt_excess(struct rt_amount base, struct rt_amount new, double ratio)
{
    new.mean /= ratio;
    new.grain /= ratio;
    double common = (base.mean + new.mean) / 2;
    if (common <= 0)
        return 0;
    /* The mean that both would most likely have, if they had the same. */
    for (int step = 0; step < FITTING_STEPS; step++) {
        double base_weight = 1 / (base.grain + common * base.spread);
        double new_weight = 1 / (new.grain + common *new.spread);
        common = (base.mean * base_weight + new.mean *new_weight) / (base_weight + new_weight);
    }
    return copysign(sqrt(fmax(deviance(base, common) + deviance(new, common), 0)), new.mean - base.mean);
}

static double excess_at(double ratio, const void *context)
{
    const struct rt_amount *pair = context;
    return rt_excess(pair[0], pair[1], ratio);
}

double rt_ratio_limit(struct rt_amount base, struct rt_amount new, double errors)
{
    return solve(excess_at, (struct rt_amount[]){base, new}, errors);
}

static double shortfall_at(double ratio, const void *context)
{
    const struct rt_amount *pair = context;
    return -rt_excess(pair[0], (struct rt_amount){pair[0].mean * ratio, pair[1].grain, pair[1].spread}, 1);
}

double rt_smallest_ratio(struct rt_amount base, struct rt_amount new, double errors)
{
    return solve(shortfall_at, (struct rt_amount[]){base, new}, -errors);
}

struct rt_trimmed rt_trim(double *values, size_t count, size_t lowest, size_t highest)
{
    size_t kept = count - lowest - highest;
    rt_sort_values(values, count);
    struct rt_trimmed trimmed = {rt_mean(values + lowest, kept), .kept = (double)kept};
    for (size_t index = 0; index < count; index++)
        values[index] = fmin(fmax(values[index], values[lowest]), values[lowest + kept - 1]);
    double center = rt_mean(values, count);
    for (size_t index = 0; index < count; index++)
        trimmed.squares += pow(values[index] - center, 2);
    return trimmed;
}
