#include "comparison.h"

#include "budget.h"
#include "changes.h"
#include "fail.h"
#include "units.h"

#include <math.h>
#include <stdlib.h>

#define TIMED_FLOOR 0.01
#define FEWEST_REQUESTS 20 /* in each run */
#define LEAST_COMMON_SHARE 0.05
#define SHORTEST_TRACED_TIME (250 * RT_MILLISECOND)
/* Twice the work can show as somewhat less, and a busy machine can add three quarters to the same work. */
#define NEARLY_DOUBLED 0.8
/* What twice the work can shrink to, in a function with no others to tell the machine's speed by. */
#define SUSPECT_GROWTH 0.5
/* So that exactly a tenth more doesn't exceed 10% by rounding. */
#define ROUNDING 1e-9

static enum rt_basis choose_basis(const struct rt_evidence sides[RT_SIDE_COUNT])
{
    if (!sides[RT_BASE].is_excerpt && !sides[RT_NEW].is_excerpt)
        return RT_BASIS_RUN;
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        for (size_t index = 0; index < sides[side].run_count; index++)
            if (sides[side].runs[index].requests < FEWEST_REQUESTS)
                return RT_BASIS_SHARE;
    return RT_BASIS_REQUEST;
}

/* Whether the two have next to no code in common, not even a caller. */
static int doubt_kinship(struct rt_comparison *comparison)
{
    const struct rt_analysis *merged = comparison->matching.merged;
    double *const *values = comparison->stack_values;
    double(*selves)[RT_SIDE_COUNT] = rt_allocate((size_t)merged->names.location_count + 1, sizeof *selves);
    uint8_t *seen = selves ? rt_allocate((size_t)merged->names.location_count + 1, sizeof *seen) : NULL;
    for (uint32_t node = 1; seen && node < merged->stacks.count; node++) {
        const struct rt_node *at = &merged->stacks.nodes[node];
        for (int side = 0; side < RT_SIDE_COUNT; side++) {
            selves[at->location][side] += values[side][node];
            selves[merged->stacks.nodes[at->parent].location][side] -= values[side][node];
            seen[at->location] |= (uint8_t)((values[side][node] > 0) << side);
        }
    }
    bool is_kin = values[RT_BASE][0] <= 0 || values[RT_NEW][0] <= 0;
    for (int side = 0; seen && side < RT_SIDE_COUNT; side++) {
        double common = 0;
        for (uint32_t location = 1; location <= merged->names.location_count; location++)
            common += seen[location] == (1 << RT_BASE | 1 << RT_NEW) ? selves[location][side] : 0;
        is_kin |= common >= LEAST_COMMON_SHARE * values[side][0];
    }
    if (!is_kin)
        rt_buffer_put_string(&comparison->reasons,
                             "they have almost no functions in common; are they of the same program?\n");
    int result = seen ? 0 : -ENOMEM;
    rt_free(selves);
    rt_free(seen);
    return result;
}

static bool exceeds(const struct rt_change_estimate *estimate, double threshold)
{
    return estimate->direction > 0 && estimate->change > threshold + ROUNDING;
}

static void find_regressions(struct rt_comparison *comparison)
{
    double threshold = comparison->rules.threshold;
    for (size_t index = 0; index < comparison->function_count; index++) {
        struct rt_function_change *function = &comparison->functions[index];
        bool has_grown = function->is_judged && exceeds(&function->self, threshold);
        function->is_regression = has_grown && function->self.gross > threshold + ROUNDING;
        function->lags = has_grown && !function->is_regression;
        comparison->regression_count += function->is_regression;
    }
    /* More per second may be only more load. */
    comparison->total_regressed = comparison->basis != RT_BASIS_SHARE &&
                                  exceeds(&comparison->total, threshold) &&
                                  comparison->total.per_run[RT_NEW] >= RT_FEWEST_COUNTED;
}

/* Whether the first process of any run ended with anything but success. */
static bool has_failed(const struct rt_summary *summary)
{
    for (size_t index = 0; index < summary->process_count; index++) {
        const struct rt_process_summary *process = &summary->processes[index];
        if ((!index || process[-1].run != process->run) && process->exited && process->exit_value)
            return true;
    }
    return false;
}

/* Whether a function that takes most of the time grew greatly, though not beyond the noise. */
static bool has_suspect(const struct rt_comparison *comparison)
{
    for (size_t index = 0; comparison->is_timed && index < comparison->function_count; index++) {
        const struct rt_change_estimate *self = &comparison->functions[index].self;
        double least = fmax(SUSPECT_GROWTH, comparison->rules.threshold + ROUNDING);
        if (self->per_run[RT_NEW] > comparison->total.per_run[RT_NEW] / 2 && self->change >= least &&
            self->compared[RT_NEW] >= self->compared[RT_BASE] * (1 + least))
            return true;
    }
    return false;
}

/* These don't weaken a regression that was found, but they leave room for one that wasn't. */
static void doubt_pass(struct rt_comparison *comparison)
{
    const struct rt_evidence *base = &comparison->sides[RT_BASE];
    const struct rt_evidence *new = &comparison->sides[RT_NEW];
    const struct rt_change_estimate *total = &comparison->total;
    struct rt_buffer *reasons = &comparison->reasons;
    bool is_single = base->run_count == 1 || new->run_count == 1;
    if (total->change >= NEARLY_DOUBLED && total->per_run[RT_NEW] >= RT_FEWEST_COUNTED &&
        (total->change > comparison->rules.threshold + ROUNDING || (is_single && comparison->is_timed)))
        rt_buffer_printf(reasons, "the total grew greatly, but no one function stands out; %s\n",
                         comparison->basis == RT_BASIS_SHARE
                             ? "record spans, to tell slower requests from more of them"
                             : "record more runs a side, to tell a slower program from a slower machine");
    else if (has_suspect(comparison))
        rt_buffer_put_string(reasons,
                             "the function that takes most of the time grew greatly, but within the noise; "
                             "record more runs a side\n");
    if (comparison->is_timed && !rt_evidence_is_sampled(new) &&
        fmin(base->sum.total, new->sum.total) < (double)SHORTEST_TRACED_TIME)
        rt_buffer_printf(reasons, "under %s was traced, which is too little to time; record for longer\n",
                         rt_format_duration(SHORTEST_TRACED_TIME).text);
    if (comparison->basis == RT_BASIS_RUN &&
        has_failed(&base->analysis->summary) != has_failed(&new->analysis->summary))
        rt_buffer_put_string(reasons,
                             "the command failed on one side only, and may not have done all its work\n");
    if (!comparison->is_timed && base->sum.total <= 0 && new->sum.total <= 0 &&
        rt_selection_narrows(&new->analysis->selection))
        rt_buffer_put_string(reasons, "nothing on either side matches the selection\n");
}

static void judge(struct rt_comparison *comparison)
{
    if (!comparison->reasons.size)
        find_regressions(comparison);
    if (comparison->regression_count || comparison->total_regressed) {
        comparison->verdict = RT_VERDICT_REGRESSION;
        return;
    }
    if (!comparison->reasons.size)
        doubt_pass(comparison);
    comparison->verdict = comparison->reasons.size ? RT_VERDICT_INCONCLUSIVE : RT_VERDICT_PASS;
}

static int compare_functions(const void *first, const void *second)
{
    const struct rt_function_change *left = first;
    const struct rt_function_change *right = second;
    if (left->is_regression != right->is_regression)
        return left->is_regression ? -1 : 1;
    if (fabs(left->self.excess) != fabs(right->self.excess))
        return fabs(left->self.excess) > fabs(right->self.excess) ? -1 : 1;
    if (fabs(left->total.excess) != fabs(right->total.excess))
        return fabs(left->total.excess) > fabs(right->total.excess) ? -1 : 1;
    return left->rank < right->rank ? -1 : 1;
}

static int sort_functions(struct rt_comparison *comparison)
{
    uint32_t *ranks = rt_names_rank(&comparison->matching.merged->names);
    if (!ranks)
        return -ENOMEM;
    for (size_t index = 0; index < comparison->function_count; index++)
        comparison->functions[index].rank = ranks[comparison->functions[index].location];
    if (comparison->function_count)
        qsort(comparison->functions, comparison->function_count, sizeof *comparison->functions,
              compare_functions);
    rt_free(ranks);
    return 0;
}

static int measure_and_judge(struct rt_comparison *comparison)
{
    const struct rt_analysis *base = comparison->sides[RT_BASE].analysis;
    const struct rt_analysis *new = comparison->sides[RT_NEW].analysis;
    comparison->basis = choose_basis(comparison->sides);
    comparison->is_mismatch = base->profile.kind != new->profile.kind;
    comparison->is_timed = rt_profile_type(new->profile.kind)->unit == RT_UNIT_NANOSECONDS ||
                           rt_profile_type(new->profile.kind)->origin == RT_FROM_AMOUNTS;
    comparison->is_exact =
        rt_evidence_is_exact(&comparison->sides[RT_BASE]) && rt_evidence_is_exact(&comparison->sides[RT_NEW]);
    if (comparison->rules.floor < 0)
        comparison->rules.floor = comparison->is_timed ? TIMED_FLOOR : 0;
    rt_evidence_doubt(comparison->sides, &comparison->reasons);
    if (!comparison->is_mismatch &&
        (rt_match(&comparison->matching, (const struct rt_analysis *[]){base, new}) ||
         rt_measure_functions(comparison) || (rt_is_relative(comparison) && rt_measure_total(comparison)) ||
         rt_measure_stacks(comparison) || (!comparison->reasons.size && doubt_kinship(comparison))))
        return -ENOMEM;
    judge(comparison);
    rt_buffer_string(&comparison->reasons);
    if (comparison->reasons.failed)
        return -ENOMEM;
    return comparison->is_mismatch ? 0 : sort_functions(comparison);
}

int rt_compare(const struct rt_analysis *base, const struct rt_analysis *new,
               struct rt_comparison_rules rules, struct rt_comparison **comparison, struct rt_error *error)
{
    struct rt_comparison *made = rt_allocate(1, sizeof *made);
    *comparison = NULL;
    if (!made)
        return rt_fail_memory(error);
    made->rules = rules;
    int result = rt_evidence_gather(&made->sides[RT_BASE], base, error);
    if (!result)
        result = rt_evidence_gather(&made->sides[RT_NEW], new, error);
    if (!result && measure_and_judge(made))
        result = rt_fail_memory(error);
    if (result)
        rt_comparison_free(made);
    else
        *comparison = made;
    return result;
}

void rt_comparison_free(struct rt_comparison *comparison)
{
    if (!comparison)
        return;
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        rt_evidence_free(&comparison->sides[side]);
        rt_free(comparison->stack_values[side]);
    }
    rt_matching_free(&comparison->matching);
    rt_buffer_free(&comparison->reasons);
    rt_free(comparison->functions);
    rt_free(comparison);
}

const char *rt_verdict_name(enum rt_verdict verdict)
{
    static const char *const verdict_names[] = {"pass", "regression", "inconclusive"};
    return verdict_names[verdict];
}

const char *rt_basis_name(enum rt_basis basis)
{
    static const char *const basis_names[] = {"run", "request", "share"};
    return basis_names[basis];
}
