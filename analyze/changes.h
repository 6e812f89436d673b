/* Inside a comparison: measures how the total, each function and each stack changed. It judges nothing. */
#ifndef RT_CHANGES_H
#define RT_CHANGES_H

#include "comparison.h"

/* How far a machine's speed strays from one run to another, as the deviation of a logarithm. */
#define RT_MACHINE_NOISE 0.2

/* These need the comparison's rules, sides, matching and basis, and return 0 or -ENOMEM. */

/* Fills in `functions`, unsorted, and `shift`; and unless it is relative, `total`. */
int rt_measure_functions(struct rt_comparison *comparison);
/* Fills in `total` if the comparison is relative. */
int rt_measure_total(struct rt_comparison *comparison);
/* Fills in `stack_values`, each function's `stack`, and the merged profile. */
int rt_measure_stacks(struct rt_comparison *comparison);

/* What the run's values are multiplied by, to put them on the basis. */
static inline double rt_basis_factor(enum rt_basis basis, const struct rt_compared_run *run)
{
    double divisor = basis == RT_BASIS_REQUEST ? run->requests : basis == RT_BASIS_SHARE ? run->total : 1;
    return divisor > 0 ? 1 / divisor : 0;
}

/* Replaces the merged profile with one run of a side, by its index plus 1, or with all of them for 0. */
int rt_load_merged_profile(struct rt_comparison *comparison, enum rt_side side, uint32_t position);

#endif
