/* Finds how large an item must be to be among the largest so many, in one pass and fixed memory.
 * A zeroed struct is empty. */
#ifndef RT_HISTOGRAM_H
#define RT_HISTOGRAM_H

#include <stdint.h>

struct rt_histogram {
    uint64_t weights[64 * 8]; /* eight buckets to each power of two */
    uint64_t total;
};

void rt_histogram_add(struct rt_histogram *histogram, uint64_t value, uint64_t weight);
/* A low value such that the items at or above it weigh at most `limit`; 0 if all of them together do. */
uint64_t rt_histogram_cutoff(const struct rt_histogram *histogram, uint64_t limit);

#endif
