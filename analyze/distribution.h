/* Percentiles of any number of durations, in bounded memory. A zeroed struct is empty. Functions that return
 * int give 0 or -ENOMEM. */
#ifndef RT_DISTRIBUTION_H
#define RT_DISTRIBUTION_H

#include <stddef.h>
#include <stdint.h>

/* Values that are within 1/128 of each other. */
struct rt_cluster {
    uint64_t largest;
    uint64_t count;
};

struct rt_distribution {
    uint64_t count;
    uint64_t total;
    struct rt_cluster *clusters; /* in rising order */
    size_t cluster_count;
    size_t capacity;
};

void rt_distribution_free(struct rt_distribution *distribution);
/* These two give -EOVERFLOW if the total would pass 2^63. */
int rt_distribution_add(struct rt_distribution *distribution, uint64_t value);
int rt_distribution_merge(struct rt_distribution *distribution, const struct rt_distribution *more);

/* One of the values that were added: the percentile by nearest rank, or one less than 1% above it. 100 gives
 * the largest. 0 if there are none. */
uint64_t rt_distribution_percentile(const struct rt_distribution *distribution, unsigned percent);

#endif
