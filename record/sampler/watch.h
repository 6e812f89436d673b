/* Samples one Ruby process: takes the running threads' stacks from a back end, reads the resting threads'
 * itself, and writes both when the ledger has weighed them. */
#ifndef RT_SAMPLER_WATCH_H
#define RT_SAMPLER_WATCH_H

#include "ruby/stack.h"
#include "sampler/census.h"

/* A thread that was caught on a processor. */
struct rt_catch {
    uint64_t time; /* of the run */
    uint64_t nominal;
    pid_t tid;
    struct rt_task_clocks clocks;
    uint64_t thread;    /* 0 if the task wasn't running a Ruby thread */
    bool precedes_tick; /* and so serves as that tick's look at the thread */
    bool holds_gvl;
    bool is_unreadable;
    struct rt_stack_copy stack;
};

struct rt_watch {
    uint32_t id; /* never reused */
    struct rt_census census;
    struct rt_stack_reader reader;
    /* The last stack interned. The next one mostly starts the same way. */
    struct rt_interned_frame {
        struct rt_frame frame;
        uint32_t stack;
    } * interned;
    size_t interned_depth;
    size_t interned_capacity;

    uint64_t ticks;
    uint64_t last_tick;
    uint64_t last_catch;
    size_t next_visit; /* an index of the census's threads */
    bool had_drops;    /* a back end lost some of this window's catches, maybe of this process */
};

void rt_watch_open(struct rt_watch *watch, uint32_t id, struct rt_journal *journal, struct rt_target *target,
                   uint64_t period, uint64_t tick);
void rt_watch_close(struct rt_watch *watch);

void rt_watch_add_catch(struct rt_watch *watch, const struct rt_catch *caught);
/* Looks at the threads. `count` is the number of samples that this tick stands for: 0 between two samples. */
void rt_watch_tick(struct rt_watch *watch, uint32_t count);
/* Writes all that was seen. With `is_final`, the threads' recorded lives end here. */
void rt_watch_settle(struct rt_watch *watch, bool is_final);
void rt_watch_begin_epoch(struct rt_watch *watch);

#endif
