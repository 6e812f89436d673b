/* A profile's call tree as a list to read: the heaviest nodes, each before its callees, heaviest first. */
#ifndef RT_OUTLINE_H
#define RT_OUTLINE_H

#include "analysis.h"

struct rt_outline_row {
    uint32_t location;
    uint32_t depth;  /* 0 at a root */
    uint32_t levels; /* the most calls of it, one inside the other, that were folded into this row */
    uint64_t total;
    uint64_t self;
    uint64_t count;   /* as in the profile's rows */
    uint64_t omitted; /* the total of the callees that aren't listed */
};

struct rt_outline {
    struct rt_outline_row *rows; /* the caller frees them with rt_free */
    size_t count;
    size_t omitted_count;
};

/* Lists at most `limit` nodes, or all if it is 0. If `folds`, a function that calls itself is one node.
 * Returns 0 or -ENOMEM. */
int rt_outline_build(const struct rt_analysis *analysis, uint64_t limit, bool folds,
                     struct rt_outline *outline);

#endif
