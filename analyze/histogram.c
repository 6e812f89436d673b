#include "histogram.h"

static unsigned bucket_of(uint64_t value)
{
    if (value < 8)
        return (unsigned)value;
    unsigned shift = 60 - (unsigned)__builtin_clzll(value);
    return shift * 8 + (unsigned)(value >> shift);
}

static uint64_t lowest_in(unsigned bucket)
{
    return bucket < 8 ? bucket : (uint64_t)(8 + bucket % 8) << (bucket / 8 - 1);
}

void rt_histogram_add(struct rt_histogram *histogram, uint64_t value, uint64_t weight)
{
    histogram->weights[bucket_of(value < INT64_MAX ? value : INT64_MAX)] += weight;
    histogram->total += weight;
}

uint64_t rt_histogram_cutoff(const struct rt_histogram *histogram, uint64_t limit)
{
    unsigned bucket = 0;
    for (uint64_t left = histogram->total; left > limit; bucket++)
        left -= histogram->weights[bucket];
    return lowest_in(bucket);
}
