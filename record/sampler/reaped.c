#include "sampler/reaped.h"

#include "budget.h"
#include "tree.h"
#include "units.h"

#include <unistd.h>

static const uint64_t reading_interval = 200 * RT_MILLISECOND;
/* The kernel's totals are in hundredths of a second, and a watched child's exit takes a little too. */
static const int64_t worth_telling = 100 * RT_MILLISECOND;

/* 0 once it is gone. */
static uint64_t read_total(const struct rt_watch *watch)
{
    uint64_t ticks[2];
    rt_procfs_stat_fields(watch->census.target->handle.directory, RT_STAT_REAPED_TIMES, ticks,
                          RT_COUNT(ticks));
    return (ticks[0] + ticks[1]) * (RT_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

void rt_reaped_begin_watch(struct rt_watch *watch)
{
    watch->reaped_cpu = read_total(watch);
}

void rt_reaped_end_watch(struct rt_reaped *reaped, const struct rt_watch *watch)
{
    const struct rt_target *target = watch->census.target;
    if (!target->is_root || rt_tree_find(target->tree, target->handle.status.parent))
        reaped->unexplained -= (int64_t)(rt_watch_process_cpu(watch) + watch->reaped_cpu);
}

uint64_t rt_reaped_update(struct rt_reaped *reaped, const struct rt_watches *watches, uint64_t now)
{
    if (reaped->is_off || now < reaped->next_reading)
        return 0;
    reaped->next_reading = now + reading_interval;
    /* Only now has the tree seen the end of every child that the last reading included. */
    int64_t missing = reaped->unexplained >= worth_telling ? reaped->unexplained : 0;
    reaped->unexplained -= missing;
    for (size_t index = 0; index < watches->count; index++) {
        struct rt_watch *watch = watches->list[index];
        uint64_t total = read_total(watch);
        if (total > watch->reaped_cpu) {
            reaped->unexplained += (int64_t)(total - watch->reaped_cpu);
            watch->reaped_cpu = total;
        }
    }
    return (uint64_t)missing;
}
