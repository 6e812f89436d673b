#include "distribution.h"

#include "budget.h"

#include <errno.h>
#include <string.h>

#define SIGNIFICANT_BITS 8

void rt_distribution_free(struct rt_distribution *distribution)
{
    rt_free(distribution->clusters);
    *distribution = (struct rt_distribution){0};
}

/* The bits in which the values of this one's cluster differ. */
static uint64_t spread_of(uint64_t value)
{
    return value ? UINT64_MAX >> __builtin_clzll(value) >> SIGNIFICANT_BITS : 0;
}

static int add_cluster(struct rt_distribution *distribution, struct rt_cluster more)
{
    uint64_t spread = spread_of(more.largest);
    size_t count = distribution->cluster_count;
    size_t at = 0;
    for (size_t after = count; at < after;) {
        size_t middle = (at + after) / 2;
        if (distribution->clusters[middle].largest < (more.largest & ~spread))
            at = middle + 1;
        else
            after = middle;
    }
    if (at == count || distribution->clusters[at].largest > (more.largest | spread)) {
        if (RT_RESERVE(distribution->clusters, distribution->capacity, count + 1))
            return -ENOMEM;
        memmove(distribution->clusters + at + 1, distribution->clusters + at, (count - at) * sizeof more);
        distribution->clusters[at] = (struct rt_cluster){0};
        distribution->cluster_count++;
    }
    struct rt_cluster *cluster = &distribution->clusters[at];
    cluster->largest = RT_MAX(cluster->largest, more.largest);
    cluster->count += more.count;
    distribution->count += more.count;
    return 0;
}

int rt_distribution_add(struct rt_distribution *distribution, uint64_t value)
{
    struct rt_distribution one = {1, value, &(struct rt_cluster){value, 1}, 1};
    return rt_distribution_merge(distribution, &one);
}

int rt_distribution_merge(struct rt_distribution *distribution, const struct rt_distribution *more)
{
    if (more->total > INT64_MAX - distribution->total)
        return -EOVERFLOW;
    distribution->total += more->total;
    int result = 0;
    for (size_t index = 0; !result && index < more->cluster_count; index++)
        result = add_cluster(distribution, more->clusters[index]);
    return result;
}

uint64_t rt_distribution_percentile(const struct rt_distribution *distribution, unsigned percent)
{
    uint64_t rank = (distribution->count * percent + 99) / 100;
    uint64_t seen = 0;
    for (size_t index = 0; index < distribution->cluster_count; index++) {
        seen += distribution->clusters[index].count;
        if (seen >= rank)
            return distribution->clusters[index].largest;
    }
    return 0;
}
