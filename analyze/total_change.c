/* How the total changed. Nothing within a run tells a slower program from a slower machine, so only the
 * spread among several runs can. */
#include "budget.h"
#include "changes.h"
#include "statistics.h"

#include <math.h>
#include <stdlib.h>

#define FALSE_ALARMS 0.0075
/* A few runs may agree by luck, so two more are imagined, with the noise of a usual machine. */
#define USUAL_NOISE 0.08
#define USUAL_FREEDOM 2
/* Between one side's runs and the other's, if they didn't take turns, the machine may have drifted by as much
 * as one run differs from another, and at least by this. */
#define LEAST_DRIFT 0.03
/* A busy machine only ever adds time, so the slowest runs say least about the program. */
#define SLOWEST_FIFTHS 2
/* But it may add to either run of a pair, so one difference in this many is cut from each end. */
#define PAIRS_PER_CUT 10
#define SINGLE_PAIR_ERRORS 2.0

struct point {
    uint64_t began;
    size_t index; /* on its side */
    enum rt_side side;
    double logarithm;
};

/* A difference of logarithms. */
struct interval {
    double middle;
    double reach;
};

static int compare_beginnings(const void *first, const void *second)
{
    const struct point *left = first;
    const struct point *right = second;
    if (left->began != right->began)
        return left->began < right->began ? -1 : 1;
    if (left->index != right->index)
        return left->index < right->index ? -1 : 1;
    return (int)left->side - (int)right->side;
}

static bool take_turns(const struct point *points, size_t count)
{
    for (size_t index = 0; index + 1 < count; index += 2)
        if (!points[index].began || points[index].side == points[index + 1].side)
            return false;
    return count % 2 == 0;
}

/* Each run against its neighbour, which cancels a machine's slow changes of speed. */
static struct interval compare_neighbours(const struct point *points, size_t count, double *values)
{
    for (size_t pair = 0; pair < count / 2; pair++) {
        const struct point *first = &points[2 * pair];
        values[pair] = (first[1].logarithm - first->logarithm) * (first->side == RT_BASE ? 1 : -1);
    }
    size_t cut = count / 2 / PAIRS_PER_CUT;
    struct rt_trimmed trimmed = rt_trim(values, count / 2, cut, cut);
    double freedom = trimmed.kept - 1 + USUAL_FREEDOM;
    double variance = (trimmed.squares + USUAL_FREEDOM * 2 * pow(USUAL_NOISE, 2)) / freedom / trimmed.kept;
    return (struct interval){trimmed.mean, rt_student_quantile(FALSE_ALARMS, freedom) * sqrt(variance)};
}

static struct interval compare_sides(const struct point *points, size_t count, double *values, bool may_drift)
{
    size_t base_count = 0;
    for (size_t index = 0; index < count; index++)
        base_count += points[index].side == RT_BASE;
    /* Both lose the same part of their runs, or the side with more would seem the faster. */
    size_t fewer = base_count < count - base_count ? base_count : count - base_count;
    double slowest = floor((double)fewer * SLOWEST_FIFTHS / 5) / (double)fewer;
    struct rt_trimmed sides[RT_SIDE_COUNT];
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        size_t own = 0;
        for (size_t index = 0; index < count; index++)
            if ((int)points[index].side == side)
                values[own++] = points[index].logarithm;
        sides[side] = rt_trim(values, own, 0, (size_t)lround(slowest * (double)own));
    }
    const struct rt_trimmed *base = &sides[RT_BASE];
    const struct rt_trimmed *new = &sides[RT_NEW];
    double freedom = base->kept + new->kept - 2 + USUAL_FREEDOM;
    double shown = (base->squares + new->squares) / freedom;
    double variance = shown + USUAL_FREEDOM * pow(USUAL_NOISE, 2) / freedom;
    double drift = may_drift ? fmax(shown, pow(LEAST_DRIFT, 2)) : 0;
    double error = sqrt(variance * (1 / base->kept + 1 / new->kept) + drift);
    return (struct interval){new->mean - base->mean, rt_student_quantile(FALSE_ALARMS, freedom) * error};
}

static struct interval compare_runs(struct point *points, size_t count, double *values)
{
    qsort(points, count, sizeof *points, compare_beginnings);
    if (!take_turns(points, count))
        return compare_sides(points, count, values, true);
    struct interval paired = compare_neighbours(points, count, values);
    struct interval unpaired = compare_sides(points, count, values, false);
    /* To choose the narrower would favour whichever is narrow by luck. */
    double weight = unpaired.reach / (paired.reach + unpaired.reach);
    return (struct interval){weight * paired.middle + (1 - weight) * unpaired.middle,
                             weight * paired.reach + (1 - weight) * unpaired.reach};
}

/* Shares always add up to the same, so there the total is taken per second. */
static double total_of(enum rt_basis basis, const struct rt_compared_run *run)
{
    if (basis == RT_BASIS_SHARE)
        return run->seconds > 0 ? run->total / run->seconds : 0;
    return run->total * rt_basis_factor(basis, run);
}

static void bound(struct rt_comparison *comparison, struct point *points, size_t count, double *values)
{
    struct rt_change_estimate *total = &comparison->total;
    double base = total->compared[RT_BASE];
    total->excess = total->compared[RT_NEW] - base;
    total->change = base > 0 ? total->excess / base : total->excess > 0 ? INFINITY : 0;
    bool is_repeated = comparison->sides[RT_BASE].run_count > 1 && comparison->sides[RT_NEW].run_count > 1;
    struct interval interval = {log1p(total->change), SINGLE_PAIR_ERRORS * sqrt(2) * RT_MACHINE_NOISE};
    if (is_repeated)
        interval = compare_runs(points, count, values);
    /* The change is that of the plain means, which trimming may have left behind. */
    total->low = fmin(expm1(interval.middle - interval.reach), total->change);
    total->high = fmax(expm1(interval.middle + interval.reach), total->change);
    total->detectable = is_repeated ? expm1(interval.reach) : INFINITY;
    total->direction = is_repeated ? (total->low > 0) - (total->high < 0) : 0;
}

int rt_measure_total(struct rt_comparison *comparison)
{
    size_t most = comparison->sides[RT_BASE].run_count + comparison->sides[RT_NEW].run_count;
    struct point *points = rt_allocate(most, sizeof *points);
    double *values = points ? rt_allocate(most, sizeof *values) : NULL;
    size_t count = 0;
    for (int side = 0; values && side < RT_SIDE_COUNT; side++) {
        const struct rt_evidence *evidence = &comparison->sides[side];
        double sum = 0;
        for (size_t index = 0; index < evidence->run_count; index++) {
            double value = total_of(comparison->basis, &evidence->runs[index]);
            points[count++] =
                (struct point){evidence->runs[index].began, index, (enum rt_side)side, log1p(value)};
            sum += value;
        }
        comparison->total.compared[side] = sum / (double)evidence->run_count;
        comparison->total.per_run[side] = evidence->sum.total / (double)evidence->run_count;
    }
    int result = values ? 0 : -ENOMEM;
    if (values)
        bound(comparison, points, count, values);
    rt_free(points);
    rt_free(values);
    return result;
}
