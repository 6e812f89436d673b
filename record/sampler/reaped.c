#include "sampler/reaped.h"

#include "budget.h"
#include "tree.h"
#include "units.h"

static const uint64_t reading_interval = 200 * RT_MILLISECOND;
/* The kernel's totals are in hundredths of a second, and a watched child's exit takes a little too. */
static const int64_t worth_telling = 100 * RT_MILLISECOND;

/* Returns by how much the watch's total has grown. */
static int64_t read_total(struct rt_watch *watch)
{
    const struct rt_target *target = watch->census.target;
    uint64_t before = watch->reaped_cpu;
    uint64_t total = target->reaped_cpu ? target->reaped_cpu : rt_procfs_reaped_cpu(target->handle.directory);
    watch->reaped_cpu = RT_MAX(before, total);
    return (int64_t)(watch->reaped_cpu - before);
}

void rt_reaped_begin_watch(struct rt_watch *watch)
{
    read_total(watch);
}

void rt_reaped_end_watch(struct rt_reaped *reaped, struct rt_watch *watch)
{
    const struct rt_target *target = watch->census.target;
    reaped->parting += read_total(watch);
    if (!target->is_root || rt_tree_find(target->tree, target->handle.status.parent))
        reaped->unexplained -= (int64_t)(rt_watch_process_cpu(watch) + watch->reaped_cpu);
}

static uint64_t take_missing(struct rt_reaped *reaped)
{
    int64_t missing = reaped->unexplained >= worth_telling ? reaped->unexplained : 0;
    reaped->unexplained -= missing;
    return (uint64_t)missing;
}

static void take_parting(struct rt_reaped *reaped)
{
    reaped->unexplained += reaped->parting;
    reaped->parting = 0;
}

uint64_t rt_reaped_update(struct rt_reaped *reaped, const struct rt_watches *watches, uint64_t now)
{
    if (reaped->is_off || now < reaped->next_reading)
        return 0;
    reaped->next_reading = now + reading_interval;
    /* Only now has the tree seen the end of every child that the last reading included. */
    uint64_t missing = take_missing(reaped);
    take_parting(reaped);
    for (size_t index = 0; index < watches->count; index++)
        reaped->unexplained += read_total(watches->list[index]);
    return missing;
}

uint64_t rt_reaped_conclude(struct rt_reaped *reaped)
{
    take_parting(reaped);
    return reaped->is_off ? 0 : take_missing(reaped);
}
