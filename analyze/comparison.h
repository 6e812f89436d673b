/* Compares the profiles of two analyses: what grew, what shrank, and whether that is a regression.
 * evidence.c finds the runs, matching.c pairs the functions, changes.c measures them with statistics.c, and
 * comparison.c gives the verdict. docs/diff.md has the method. */
#ifndef RT_COMPARISON_H
#define RT_COMPARISON_H

#include "evidence.h"

#define RT_USUAL_THRESHOLD 0.10
#define RT_USUAL_FLOOR (-1.0) /* a hundredth of a time, and no share of a count */
/* A count below this, in a run, is never judged. */
#define RT_FEWEST_COUNTED 10

struct rt_comparison_rules {
    double threshold; /* the growth that is allowed, as a part of a function's own base value */
    double floor;     /* the part of the total below which a function isn't judged */
};

enum rt_verdict {
    RT_VERDICT_PASS,
    RT_VERDICT_REGRESSION,
    RT_VERDICT_INCONCLUSIVE,
};

/* What a run's values are divided by before they are compared. */
enum rt_basis {
    RT_BASIS_RUN,
    RT_BASIS_REQUEST,
    RT_BASIS_SHARE,
};

/* Changes are parts of the base value: 0.1 for a tenth more, and infinite for what is new. */
struct rt_change_estimate {
    double per_run[RT_SIDE_COUNT];  /* means, in the profile's unit */
    double compared[RT_SIDE_COUNT]; /* means, on the comparison's basis */
    double change;                  /* for a function in a timed profile, net of the common shift */
    double gross;                   /* of a function: with that shift, as the fastest runs show it */
    double low;
    double high;
    double detectable; /* the smallest growth that would have stood out from the noise */
    double excess;     /* the change, on the comparison's basis */
    int direction;     /* 1 or -1 if the change stands out from the noise; else 0 */
};

struct rt_function_change {
    uint32_t location; /* in the merged names */
    uint32_t rank;     /* of its name */
    struct rt_change_estimate self;
    struct rt_change_estimate total;
    bool is_judged; /* its self value is above the floor */
    bool is_regression;
    bool lags;      /* it would be one, but that the others may have got faster instead */
    uint32_t stack; /* the merged stack that has most of its change */
};

struct rt_comparison {
    struct rt_comparison_rules rules; /* with the floor that was used */
    struct rt_evidence sides[RT_SIDE_COUNT];
    struct rt_matching matching; /* the merged analysis's profile is that of all new runs */
    enum rt_basis basis;
    bool is_timed;    /* or imported counts, which mostly stand for time */
    bool is_exact;    /* both sides are */
    bool is_mismatch; /* the profiles are of different kinds, so nothing was measured */

    enum rt_verdict verdict;
    struct rt_buffer reasons;        /* a line of plain ASCII for each reason why it is inconclusive */
    struct rt_change_estimate total; /* per run, per request, or with shares per second */
    bool total_regressed;
    double shift; /* the common change that was taken out of the functions' own */

    /* Those whose self or total value is above the floor: the regressions, worst first, then the others by
     * the size of their change. */
    struct rt_function_change *functions;
    size_t function_count;
    size_t regression_count;

    double *stack_values[RT_SIDE_COUNT]; /* by merged node: the mean in and below it, on the basis */
};

/* What both analyses must have been made with. Their selection must be without lines. */
#define RT_COMPARISON_NEEDS ((struct rt_needs){.by_thread = true, .requests = true})

/* The analyses must outlive the comparison. Free it with rt_comparison_free. */
int rt_compare(const struct rt_analysis *base, const struct rt_analysis *new,
               struct rt_comparison_rules rules, struct rt_comparison **comparison, struct rt_error *error);
void rt_comparison_free(struct rt_comparison *comparison);

/* Counts of whole runs or of requests don't depend on the machine. Anything else does, or on the load. */
static inline bool rt_is_relative(const struct rt_comparison *comparison)
{
    return comparison->is_timed || comparison->basis == RT_BASIS_SHARE;
}

/* "pass", "regression", "inconclusive" */
const char *rt_verdict_name(enum rt_verdict verdict);
/* "run", "request", "share" */
const char *rt_basis_name(enum rt_basis basis);

#endif
