/* A profile by function, or by line where lines are told apart. */
#ifndef RT_RANKING_H
#define RT_RANKING_H

#include "analysis.h"

struct rt_cost {
    uint32_t location;
    uint32_t rank;   /* of its name, which breaks ties */
    uint64_t self;   /* as the leaf */
    uint64_t total;  /* anywhere in the stack, once however often it recurs */
    uint64_t count;  /* samples in which it was the leaf, or calls of it */
    uint64_t blocks; /* of native memory, as the leaf */
};

/* Adds the profile's rows to `costs`, which are by location. Returns 0 or -ENOMEM. */
int rt_add_costs(const struct rt_analysis *analysis, struct rt_cost *costs);

/* Largest `self` first. The caller frees `*costs` with rt_free. Returns 0 or -ENOMEM. */
int rt_rank_costs(const struct rt_analysis *analysis, struct rt_cost **costs, size_t *count);

#endif
