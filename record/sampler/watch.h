/* Samples one process: takes the running threads' stacks from a back end, reads the resting threads'
 * itself, and writes both when the ledger has weighed them. */
#ifndef RT_SAMPLER_WATCH_H
#define RT_SAMPLER_WATCH_H

#include "sampler/census.h"
#include "sampler/stacker.h"

/* A thread that was caught on a processor. */
struct rt_catch {
    uint64_t time; /* of the run */
    uint64_t nominal;
    pid_t tid;
    struct rt_task_clocks clocks;
    uint64_t thread;    /* 0 if the task wasn't running a Ruby thread */
    bool precedes_tick; /* and so serves as that tick's look at the thread */
    bool holds_gvl;
    struct rt_glimpse glimpse;
};

struct rt_watch {
    uint32_t id; /* never reused */
    struct rt_census census;
    struct rt_stacker stacker;
    const char *unseen;        /* if not NULL, the back end misses some CPU time, which goes to this marker */
    struct rt_error why_blind; /* if it misses all */

    uint64_t ticks;
    uint64_t last_tick;
    uint64_t last_catch;
    uint64_t reaped_cpu; /* of its children, as last read */
    size_t next_visit;   /* an index of the census's threads */
    bool had_drops;      /* a back end lost some of this window's catches, maybe of this process */
};

/* After its stacker has been opened. */
void rt_watch_open(struct rt_watch *watch, uint32_t id, uint64_t period, uint64_t tick);
void rt_watch_close(struct rt_watch *watch);

void rt_watch_add_catch(struct rt_watch *watch, const struct rt_catch *caught);
/* Looks at the threads. `count` is the number of samples that this tick stands for: 0 between two samples. */
void rt_watch_tick(struct rt_watch *watch, uint32_t count);
/* Writes all that was seen. With `is_final`, the threads' recorded lives end here. */
void rt_watch_settle(struct rt_watch *watch, bool is_final);
void rt_watch_begin_epoch(struct rt_watch *watch);

/* Since the process was born, as far as is known. */
uint64_t rt_watch_process_cpu(const struct rt_watch *watch);

#endif
