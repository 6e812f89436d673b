/* Distinct ids with a count each, in the order first seen. A zeroed struct is empty. */
#ifndef RT_TALLIES_H
#define RT_TALLIES_H

#include "map.h"

/* Sums of counts stop here, however large a crafted file makes them. */
static inline uint64_t rt_add_capped(uint64_t sum, uint64_t more)
{
    return more > INT64_MAX - sum ? INT64_MAX : sum + more;
}

struct rt_tally {
    uint64_t id;
    uint64_t count;
};

struct rt_tallies {
    struct rt_tally *items;
    size_t count;
    size_t capacity;
    struct rt_map positions;
};

void rt_tallies_free(struct rt_tallies *tallies);
/* Returns 0 or -ENOMEM. */
int rt_tallies_add(struct rt_tallies *tallies, uint64_t id, uint64_t count);
/* Largest count first. Nothing may be added afterwards. */
void rt_tallies_sort(struct rt_tallies *tallies);

#endif
