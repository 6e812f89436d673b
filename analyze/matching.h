/* Puts the functions and stacks of two analyses into one table, so that the same code has the same id in
 * both, whatever its line, checkout folder, gem version or Ruby version. */
#ifndef RT_MATCHING_H
#define RT_MATCHING_H

#include "analysis.h"

enum rt_side {
    RT_BASE,
    RT_NEW,
    RT_SIDE_COUNT,
};

struct rt_matching {
    /* It has only names and stacks. A function is named and placed as on the new side, if it is there. */
    struct rt_analysis *merged;
    uint32_t *nodes[RT_SIDE_COUNT]; /* by a side's node: the merged one, or 0 if its profile doesn't use it */
};

/* The profiles must be by thread, and without lines. Returns 0 or -ENOMEM; free the matching either way. */
int rt_match(struct rt_matching *matching, const struct rt_analysis *const sides[RT_SIDE_COUNT]);
void rt_matching_free(struct rt_matching *matching);

#endif
