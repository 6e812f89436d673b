/* How each function changed. A machine that runs slower slows them all, so a time is measured against the
 * functions that kept in step with each other in the same run. */
#include "changes.h"

#include "budget.h"
#include "ranking.h"
#include "statistics.h"
#include "units.h"

#include <math.h>
#include <string.h>

/* The chance that any function seems to grow when none did, if the noise is as assumed. */
#define FALSE_ALARMS 0.01
/* Totals overlap and decide nothing, so each has a fixed part of that chance. */
#define TOTALS_WEIGHT 0.01

/* How far a function strays from the others between runs, beyond the luck of sampling; and how many runs'
 * worth of belief that has. When to collect garbage and whom to wake are less steady than code is. */
#define CODE_NOISE 0.07
#define RUNTIME_NOISE 0.15
#define ASSUMED_FREEDOM 30
/* How much of the machine's slowing a function feels: all of it, give or take this, until the runs say
 * otherwise. */
#define SENSITIVITY_SPREAD 0.5

/* Now and then a function is far slower for the whole of one process. Of a side's runs, one in this many may
 * be such an accident, if it lies so many standard errors above the others. */
#define RUNS_PER_ACCIDENT 5
#define ACCIDENT_ERRORS 4.0

/* Traced times have no samples, but a thread loses its processor for about this long at a time. */
#define TRACED_GRAIN ((double)RT_MILLISECOND)
#define EXACT_GRAIN 1e-9

#define FEWEST_VOTING_SAMPLES 15 /* on each side, to have a say in the common shift */
#define MOST_STEADY_ERRORS 2.5
#define SAME_PACE 0.1 /* how far a logarithm of the value per second may move and count as unchanged */

/* Arrays by run have the base's runs first. */
struct measurer {
    struct rt_comparison *comparison;
    size_t first[RT_SIDE_COUNT];
    size_t counts[RT_SIDE_COUNT];
    size_t run_count;
    size_t location_count; /* 0 included, which stands for the whole profile */
    double *selves;        /* by location, then by run */
    double *totals;
    bool *is_steady;   /* by location */
    double *factors;   /* by run: to the basis */
    double *grains;    /* by run: the value of a sample */
    double *reference; /* by run: the sum of the steady functions */
    double *scales;    /* by run: scratch space */
    double *scaled;
    double reference_noise; /* the steady functions' variances, each weighted by its squared value */
};

/* Two amounts, ready to be compared. */
struct contest {
    struct rt_amount sides[RT_SIDE_COUNT];
    double compared[RT_SIDE_COUNT]; /* the means of the same runs, merely put on the basis */
    double runs[RT_SIDE_COUNT];
    double freedom;
    bool is_exact;
};

int rt_load_merged_profile(struct rt_comparison *comparison, enum rt_side side, uint32_t position)
{
    const struct rt_evidence *evidence = &comparison->sides[side];
    const struct rt_profile *source = &evidence->analysis->profile;
    struct rt_profile *profile = &comparison->matching.merged->profile;
    rt_profile_clear(profile);
    profile->kind = source->kind;
    for (size_t index = 0; index < source->row_count; index++) {
        struct rt_row row = source->rows[index];
        uint32_t own = rt_evidence_run_of(evidence, &row);
        row.stack = comparison->matching.nodes[side][row.stack];
        if (own && (!position || own == position) && rt_profile_add(profile, &row))
            return -ENOMEM;
    }
    return 0;
}

static int tabulate_run(struct measurer *measurer, enum rt_side side, size_t index)
{
    struct rt_comparison *comparison = measurer->comparison;
    const struct rt_evidence *evidence = &comparison->sides[side];
    const struct rt_compared_run *own = &evidence->runs[index];
    size_t run = measurer->first[side] + index;
    struct rt_cost *costs = rt_allocate(measurer->location_count, sizeof *costs);
    int result = costs ? rt_load_merged_profile(comparison, side, (uint32_t)index + 1) : -ENOMEM;
    if (!result)
        result = rt_add_costs(comparison->matching.merged, costs);
    for (size_t location = 1; !result && location < measurer->location_count; location++) {
        measurer->selves[location * measurer->run_count + run] = (double)costs[location].self;
        measurer->totals[location * measurer->run_count + run] = (double)costs[location].total;
    }
    rt_free(costs);
    measurer->selves[run] = own->total;
    measurer->factors[run] = rt_basis_factor(comparison->basis, own);
    if (rt_evidence_is_exact(evidence))
        measurer->grains[run] = comparison->basis == RT_BASIS_SHARE ? 1 : EXACT_GRAIN;
    else if (comparison->is_timed && !rt_evidence_is_sampled(evidence))
        measurer->grains[run] = TRACED_GRAIN;
    else
        measurer->grains[run] = fmax(own->total, 1) / fmax(own->count, 1);
    return result;
}

static double side_mean(const struct measurer *measurer, const double *values, int side)
{
    return rt_mean(values + measurer->first[side], measurer->counts[side]);
}

static double noise_of(const struct measurer *measurer, size_t location)
{
    const struct rt_names *names = &measurer->comparison->matching.merged->names;
    if (!rt_is_relative(measurer->comparison))
        return 0;
    enum rt_category category = rt_names_function_at(names, (uint32_t)location)->category;
    return pow(category == RT_CATEGORY_GC || category == RT_CATEGORY_WAITING ? RUNTIME_NOISE : CODE_NOISE, 2);
}

/* The values times `scales`, with the variance from run to run that is `assumed` or that they show. Those
 * above their side's ceiling are left out; `ceilings` may be NULL. */
static struct contest set_up(const struct measurer *measurer, const double *values, const double *scales,
                             double assumed, const double *ceilings)
{
    const struct rt_comparison *comparison = measurer->comparison;
    struct contest contest = {0};
    double squares = 0;
    double sampling = 0; /* the part of those that the luck of sampling accounts for */
    double freedom = 0;
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        struct rt_amount *amount = &contest.sides[side];
        size_t kept = 0;
        for (size_t index = 0, run = measurer->first[side]; index < measurer->counts[side]; index++, run++) {
            double scaled = values[run] * scales[run];
            if (ceilings && scaled > ceilings[side])
                continue;
            measurer->scaled[kept++] = scaled;
            amount->grain += measurer->grains[run] * scales[run];
            contest.compared[side] += values[run] * measurer->factors[run];
        }
        double runs = contest.runs[side] = (double)kept;
        contest.compared[side] /= runs;
        amount->grain = amount->grain > 0 ? amount->grain / (runs * runs) : EXACT_GRAIN;
        amount->mean = rt_mean(measurer->scaled, kept);
        squares += rt_relative_squares(measurer->scaled, kept);
        sampling += amount->mean > 0 ? (runs - 1) * amount->grain * runs / amount->mean : 0;
        freedom += amount->mean > 0 ? runs - 1 : 0;
    }
    /* Less noise than was assumed may be luck, and is believed slowly. More is believed at once. */
    bool is_counted = comparison->is_exact && comparison->basis == RT_BASIS_RUN;
    double belief = is_counted ? 0 : ASSUMED_FREEDOM;
    double shown = freedom > 0 ? (squares - sampling) / freedom : assumed;
    contest.freedom = fmax(belief + freedom, 1);
    contest.is_exact = is_counted && squares <= 0;
    double variance = fmax(fmax(shown, (belief * assumed + freedom * shown) / contest.freedom), 0);
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        contest.sides[side].spread = variance / contest.runs[side];
        /* Requests differ, and those that were recorded are a sample of them. */
        if (comparison->basis == RT_BASIS_REQUEST)
            contest.sides[side].spread += 1 / comparison->sides[side].sum.requests;
    }
    return contest;
}

static struct contest set_up_plain(const struct measurer *measurer, size_t location)
{
    return set_up(measurer, &measurer->selves[location * measurer->run_count], measurer->factors,
                  noise_of(measurer, location), NULL);
}

/* Each side's highest values are set aside, and then let back in unless they lie far above the others. */
static struct contest set_up_without_accidents(const struct measurer *measurer, const double *values,
                                               const double *scales, double assumed)
{
    double ceilings[RT_SIDE_COUNT];
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        size_t count = measurer->counts[side];
        for (size_t index = 0, run = measurer->first[side]; index < count; index++, run++)
            measurer->scaled[index] = values[run] * scales[run];
        rt_sort_values(measurer->scaled, count);
        ceilings[side] = measurer->scaled[count - 1 - count / RUNS_PER_ACCIDENT];
    }
    struct contest others = set_up(measurer, values, scales, assumed, ceilings);
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        struct rt_amount usual = others.sides[side];
        struct rt_amount one = {0, usual.grain * others.runs[side], usual.spread * others.runs[side]};
        double limit =
            usual.mean > 0 ? usual.mean * rt_smallest_ratio(usual, one, ACCIDENT_ERRORS) : INFINITY;
        ceilings[side] = fmax(ceilings[side], limit);
    }
    return set_up(measurer, values, scales, assumed, ceilings);
}

/* Shares can't tell whether one half of the functions grew or the other half shrank. Unless the first half
 * kept its value per second, it is taken to have grown. */
static double settle_shares(const struct rt_evidence *sides, double *votes, size_t count)
{
    double median = rt_median(votes, count);
    if (!count || count % 2)
        return median;
    const struct rt_compared_run *base = &sides[RT_BASE].sum;
    const struct rt_compared_run *new = &sides[RT_NEW].sum;
    double pace = log(new->total / new->seconds) - log(base->total / base->seconds);
    return votes[count / 2 - (fabs(votes[count / 2] + pace) < SAME_PACE ? 0 : 1)];
}

/* The median of the functions' changes. Except among shares, "no change" has a vote, which settles a tie. */
static int find_shift(const struct measurer *measurer, double *ratio)
{
    double *votes = rt_allocate(measurer->location_count, sizeof *votes);
    size_t count = 1;
    if (!votes)
        return -ENOMEM;
    for (size_t location = 1; location < measurer->location_count; location++) {
        struct contest contest = set_up_plain(measurer, location);
        const struct rt_amount *base = &contest.sides[RT_BASE];
        const struct rt_amount *new = &contest.sides[RT_NEW];
        if (fmin(base->mean / base->grain, new->mean / new->grain) >= FEWEST_VOTING_SAMPLES)
            votes[count++] = log(new->mean / base->mean);
    }
    const struct rt_comparison *comparison = measurer->comparison;
    *ratio = exp(comparison->basis == RT_BASIS_SHARE ? settle_shares(comparison->sides, votes + 1, count - 1)
                                                     : rt_median(votes, count));
    rt_free(votes);
    return 0;
}

static int find_reference(struct measurer *measurer)
{
    double ratio;
    if (find_shift(measurer, &ratio))
        return -ENOMEM;
    for (size_t location = 1; location < measurer->location_count; location++) {
        const double *values = &measurer->selves[location * measurer->run_count];
        /* Judged by sampling and assumed noise alone, since the machine's own is still in these values. */
        struct contest contest = set_up_plain(measurer, location);
        for (int side = 0; side < RT_SIDE_COUNT; side++)
            contest.sides[side].spread = noise_of(measurer, location) / (double)measurer->counts[side];
        if (fabs(rt_excess(contest.sides[RT_BASE], contest.sides[RT_NEW], ratio)) > MOST_STEADY_ERRORS)
            continue;
        measurer->is_steady[location] = true;
        measurer->reference_noise +=
            noise_of(measurer, location) * pow(rt_mean(values, measurer->run_count), 2);
        for (size_t run = 0; run < measurer->run_count; run++)
            measurer->reference[run] += values[run];
    }
    return 0;
}

/* Sets `scales` to undo each run's speed, as told by the steady functions but for the one at `without`. The
 * less they tell, the less is undone. Returns the variance that remains. */
static double undo_speed(const struct measurer *measurer, size_t without)
{
    const double *own =
        measurer->is_steady[without] ? &measurer->selves[without * measurer->run_count] : NULL;
    double *levels = measurer->scales;
    double noise = measurer->reference_noise;
    if (own)
        noise -= noise_of(measurer, without) * pow(rt_mean(own, measurer->run_count), 2);
    double variance = 0;
    for (size_t run = 0; run < measurer->run_count; run++) {
        levels[run] = measurer->reference[run] - (own ? own[run] : 0);
        variance +=
            levels[run] > 0 ? measurer->grains[run] / levels[run] / (double)measurer->run_count : INFINITY;
    }
    /* A handful of samples would only add their own luck to a change that is known far better. */
    bool is_blind = variance > 1.0 / FEWEST_VOTING_SAMPLES;
    variance += is_blind ? INFINITY : fmax(noise, 0) / pow(rt_mean(levels, measurer->run_count), 2);
    double machine = pow(RT_MACHINE_NOISE, 2);
    double trust = machine / (machine + variance);
    for (size_t run = 0; run < measurer->run_count; run++)
        levels[run] *= measurer->factors[run];
    double usual = side_mean(measurer, levels, RT_BASE);
    for (size_t run = 0; run < measurer->run_count; run++)
        levels[run] = measurer->factors[run] * (levels[run] > 0 ? pow(usual / levels[run], trust) : 1);
    /* A share has lost the machine's speed already. */
    return (1 - trust) * machine * (measurer->comparison->basis == RT_BASIS_SHARE ? trust : 1);
}

/* A tight loop feels a busy machine less than code that waits for memory. Where the runs of a side differ in
 * speed they show by how much, and `scales` is made to undo only that. Returns the variance that this adds to
 * a run. */
static double weigh_speed(const struct measurer *measurer, const double *values, double noise)
{
    double speed_squares = 0;
    double products = 0;
    double sampling = 0;
    double shifts[RT_SIDE_COUNT];
    double *speeds = measurer->scaled;
    for (size_t run = 0; run < measurer->run_count; run++) {
        speeds[run] = log(measurer->scales[run] / measurer->factors[run]);
        sampling +=
            measurer->grains[run] / fmax(values[run], measurer->grains[run]) / (double)measurer->run_count;
    }
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        shifts[side] = side_mean(measurer, speeds, side);
        for (size_t index = 0, run = measurer->first[side]; index < measurer->counts[side]; index++, run++) {
            speed_squares += pow(speeds[run] - shifts[side], 2);
            products -= (speeds[run] - shifts[side]) *
                        log(fmax(values[run], measurer->grains[run]) * measurer->factors[run]);
        }
    }
    double precision = speed_squares / (noise + sampling) + 1 / pow(SENSITIVITY_SPREAD, 2);
    double sensitivity = fmin(fmax(1 + (products - speed_squares) / (noise + sampling) / precision, 0), 1);
    for (size_t run = 0; run < measurer->run_count; run++)
        measurer->scales[run] = measurer->factors[run] * exp(sensitivity * speeds[run]);
    /* What is no longer undone may be a real difference in speed between the sides. */
    double left = (1 - sensitivity) * (shifts[RT_NEW] - shifts[RT_BASE]);
    return fmin(pow(left, 2), pow(shifts[RT_NEW] - shifts[RT_BASE], 2) / precision) *
           (double)measurer->run_count / 4;
}

/* `location` is 0 for the whole profile. */
static struct contest set_up_fairly(const struct measurer *measurer, const double *table, size_t location)
{
    const double *values = &table[location * measurer->run_count];
    if (!location || !rt_is_relative(measurer->comparison))
        return set_up(measurer, values, measurer->factors, 0, NULL);
    double remaining = undo_speed(measurer, table == measurer->selves ? location : 0);
    double assumed = noise_of(measurer, location) + remaining;
    if (!measurer->comparison->is_timed)
        return set_up(measurer, values, measurer->scales, assumed, NULL);
    if (measurer->comparison->basis != RT_BASIS_SHARE)
        assumed += weigh_speed(measurer, values, assumed);
    return set_up_without_accidents(measurer, values, measurer->scales, assumed);
}

/* What set_up_fairly has multiplied a side's fastest run by. The side with more runs has more chances of a
 * fast one, so there it is the run of the same rank in proportion. */
static double fastest_scale(const struct measurer *measurer, int side)
{
    size_t count = measurer->counts[side];
    size_t fewer = RT_MIN(count, measurer->counts[!side]);
    memcpy(measurer->scaled, measurer->scales + measurer->first[side], count * sizeof *measurer->scaled);
    rt_sort_values(measurer->scaled, count);
    return measurer->scaled[count - (count + 1) / (fewer + 1)];
}

/* A busy machine only adds time, so the fastest runs tell best how much of the shift is the program's. */
static double gross_change(const struct measurer *measurer, const struct contest *contest, size_t location)
{
    const struct rt_comparison *comparison = measurer->comparison;
    bool has_speeds = location && comparison->is_timed && comparison->basis == RT_BASIS_RUN;
    double values[RT_SIDE_COUNT];
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        values[side] =
            has_speeds ? contest->sides[side].mean / fastest_scale(measurer, side) : contest->compared[side];
    return values[RT_BASE] > 0 ? values[RT_NEW] / values[RT_BASE] - 1 : values[RT_NEW] > 0 ? INFINITY : 0;
}

static struct rt_change_estimate estimate(const struct measurer *measurer, const double *table,
                                          size_t location, double weight)
{
    struct rt_change_estimate result = {0};
    struct contest contest = set_up_fairly(measurer, table, location);
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        result.per_run[side] = side_mean(measurer, &table[location * measurer->run_count], side);
        result.compared[side] = contest.compared[side];
    }
    struct rt_amount base = contest.sides[RT_BASE];
    struct rt_amount new = contest.sides[RT_NEW];
    result.excess = new.mean - base.mean;
    result.change = base.mean > 0 ? result.excess / base.mean : new.mean > 0 ? INFINITY : 0;
    result.gross = gross_change(measurer, &contest, location);
    if (contest.is_exact) {
        result.low = result.high = result.change;
        result.detectable = base.mean > 0 ? 1 / base.mean : INFINITY;
    } else {
        double errors = rt_student_quantile(FALSE_ALARMS * weight, contest.freedom);
        result.low = rt_ratio_limit(base, new, errors) - 1;
        result.high = rt_ratio_limit(base, new, -errors) - 1;
        result.detectable = rt_smallest_ratio(base, new, errors) - 1;
        /* No limit was found because there is nothing on either side. */
        result.low = base.mean > 0 || new.mean > 0 ? result.low : -1;
        result.high = base.mean > 0 ? result.high : INFINITY;
    }
    result.direction = (result.low > 0) - (result.high < 0);
    return result;
}

/* The larger of its shares of the two sides, or 0 if that is below the floor. */
static double judged_share(const struct measurer *measurer, const double *table, size_t location)
{
    const struct rt_comparison *comparison = measurer->comparison;
    double largest = 0;
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        double value = side_mean(measurer, &table[location * measurer->run_count], side);
        if (value >= (comparison->is_timed ? 1 : RT_FEWEST_COUNTED))
            largest = fmax(largest, value / side_mean(measurer, measurer->selves, side));
    }
    return largest >= comparison->rules.floor ? largest : 0;
}

/* A function's claim on the chance of a false alarm. In time, a large one matters more; but the count that
 * matters may be a small one, and one that never varies needs none. */
static double claim_of(const struct measurer *measurer, size_t location)
{
    double share = judged_share(measurer, measurer->selves, location);
    if (measurer->comparison->is_timed || share <= 0)
        return share;
    return set_up_fairly(measurer, measurer->selves, location).is_exact ? 0 : 1;
}

static int list_functions(struct measurer *measurer)
{
    struct rt_comparison *comparison = measurer->comparison;
    size_t capacity = 0;
    double claims = 0;
    for (size_t location = 1; location < measurer->location_count; location++)
        claims += claim_of(measurer, location);
    for (size_t location = 1; location < measurer->location_count; location++) {
        if (judged_share(measurer, measurer->totals, location) <= 0)
            continue;
        if (RT_RESERVE(comparison->functions, capacity, comparison->function_count + 1))
            return -ENOMEM;
        double claim = claim_of(measurer, location);
        comparison->functions[comparison->function_count++] = (struct rt_function_change){
            .location = (uint32_t)location,
            .self =
                estimate(measurer, measurer->selves, location, claim > 0 ? claim / claims : TOTALS_WEIGHT),
            .total = estimate(measurer, measurer->totals, location, TOTALS_WEIGHT),
            .is_judged = judged_share(measurer, measurer->selves, location) > 0};
    }
    return 0;
}

/* What was in fact taken out of the changes, which is less than the steady functions' own if they tell
 * little. */
static int report_shift(struct rt_comparison *comparison)
{
    double *ratios = rt_allocate(comparison->function_count + 1, sizeof *ratios);
    size_t count = 0;
    if (!ratios)
        return -ENOMEM;
    for (size_t index = 0; index < comparison->function_count; index++) {
        const struct rt_change_estimate *self = &comparison->functions[index].self;
        if (comparison->functions[index].is_judged && self->compared[RT_BASE] > 0 &&
            self->compared[RT_NEW] > 0)
            ratios[count++] = self->compared[RT_NEW] / self->compared[RT_BASE] / (1 + self->change);
    }
    comparison->shift = count ? rt_median(ratios, count) - 1 : 0;
    rt_free(ratios);
    return 0;
}

static int measure(struct measurer *measurer)
{
    struct rt_comparison *comparison = measurer->comparison;
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        for (size_t index = 0; index < measurer->counts[side]; index++)
            if (tabulate_run(measurer, (enum rt_side)side, index))
                return -ENOMEM;
    if (!rt_is_relative(comparison)) {
        comparison->total = estimate(measurer, measurer->selves, 0, TOTALS_WEIGHT);
        return list_functions(measurer);
    }
    if (find_reference(measurer) || list_functions(measurer))
        return -ENOMEM;
    return report_shift(comparison);
}

int rt_measure_functions(struct rt_comparison *comparison)
{
    size_t base_runs = comparison->sides[RT_BASE].run_count;
    size_t runs = base_runs + comparison->sides[RT_NEW].run_count;
    size_t locations = (size_t)comparison->matching.merged->names.location_count + 1;
    struct measurer measurer = {comparison, {0, base_runs}, {base_runs, runs - base_runs}, runs, locations};
    double **by_run[] = {&measurer.factors, &measurer.grains, &measurer.reference, &measurer.scales,
                         &measurer.scaled};
    double *block = rt_allocate(2 * locations + RT_COUNT(by_run), runs * sizeof *block);
    measurer.is_steady = rt_allocate(locations, sizeof *measurer.is_steady);
    int result = -ENOMEM;
    if (block && measurer.is_steady) {
        measurer.selves = block;
        measurer.totals = block + locations * runs;
        for (size_t index = 0; index < RT_COUNT(by_run); index++)
            *by_run[index] = block + (2 * locations + index) * runs;
        result = measure(&measurer);
    }
    rt_free(block);
    rt_free(measurer.is_steady);
    return result;
}
