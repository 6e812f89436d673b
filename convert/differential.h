/* A comparison as one profile, for a picture whose widths are the new side's. A stack that is only in the
 * base would have no width, so those are put under a root of their own, at the same scale. */
#ifndef RT_DIFFERENTIAL_H
#define RT_DIFFERENTIAL_H

#include "comparison.h"

struct rt_differential {
    const struct rt_comparison *comparison;
    uint32_t first_vanished; /* this node, "[only in base]", and all later ones */
    double *vanished;        /* their base values, from the first on */
    size_t capacity;
    double scale; /* from a compared value to the profile's */
};

/* Adds to the stacks and the profile of the comparison's merged analysis. Returns 0 or a negative errno; free
 * the differential either way. */
int rt_differential_build(struct rt_differential *differential, struct rt_comparison *comparison);
void rt_differential_free(struct rt_differential *differential);

/* What a side has in and below a node, on the comparison's basis. */
double rt_differential_value(const struct rt_differential *differential, uint32_t node, enum rt_side side);

#endif
