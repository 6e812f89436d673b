/* One process's threads, the kernel's tasks that run them, and which is on which. */
#ifndef RT_SAMPLER_CENSUS_H
#define RT_SAMPLER_CENSUS_H

#include "ruby/objects.h"
#include "ruby/threads.h"
#include "sampler/ledger.h"
#include "target/task.h"
#include "tree.h"

#include <time.h>

struct rt_census_task {
    struct rt_task_account account; /* first, so that the ledger's pointers are pointers to this */
    struct rt_task task;
    struct rt_task_clocks clocks; /* as last read */
    bool has_run_ruby;
    unsigned stray_catches; /* with no Ruby thread on it, since it last had one */
    uint64_t read_at;       /* the census's `listed_at`, when they were */
    uint64_t looked_at;     /* when its state was last read */
    bool is_running;        /* or ready to, at that time */
};

struct rt_census_thread {
    struct rt_thread_account account; /* likewise */
    struct rt_ruby_thread ruby;       /* as last read; its address is 0 for a thread that isn't Ruby's */
    uint64_t address; /* that one, or in a process with no Ruby its task's, as the roll has it */
    uint64_t pthread;
    uint64_t start;
    uint64_t last_alive;
    uint64_t last_visit;
    uint64_t caught_at; /* last, on a processor */
    bool is_listed;
    bool is_main;

    /* Its stack at rest, which holds for as long as its task's clocks stay as they were. */
    bool is_resting;
    uint32_t resting_stack;
    struct rt_task_clocks resting_clocks;

    /* For the capture. */
    struct rt_roll_entry *entry;
    pid_t tid;
    bool is_written;
};

struct rt_census {
    struct rt_journal *journal;
    struct rt_target *target;
    struct rt_ledger ledger; /* its arrays are the census's */
    size_t task_capacity;
    size_t thread_capacity;
    struct rt_map tasks_by_tid; /* these three give an index plus 1 */
    struct rt_map tasks_by_namespace_tid;
    struct rt_map threads_by_address;

    struct rt_scheduler scheduler;
    struct rt_addresses listed;
    size_t alive_count;
    uint64_t listed_digest;
    uint64_t listed_at; /* when the list of threads was last known to be right */
    unsigned stock_count;
    bool has_process_clock;
    clockid_t process_clock;
    uint64_t process_cpu;
    uint64_t first_process_cpu;
};

static inline struct rt_census_thread *rt_census_thread(const struct rt_census *census, size_t index)
{
    return (struct rt_census_thread *)census->ledger.threads[index];
}

static inline struct rt_census_task *rt_census_task_of(const struct rt_census_thread *thread)
{
    return (struct rt_census_task *)thread->account.task;
}

/* Whether there are so many threads that looking at all of them each time would cost too much. */
static inline bool rt_census_is_crowd(const struct rt_census *census)
{
    return census->alive_count > 64;
}

/* Takes stock of what is there at `now`; time before that isn't recorded. */
void rt_census_open(struct rt_census *census, struct rt_journal *journal, struct rt_target *target,
                    uint64_t period, uint64_t tick, uint64_t now);
void rt_census_close(struct rt_census *census);

/* Reads the scheduler, and the list of threads if it has changed or `is_thorough`. False if it couldn't. */
bool rt_census_update(struct rt_census *census, uint64_t now, bool is_thorough);
/* Reads the process's CPU clock. Call it before the tasks'. */
void rt_census_read_process_clock(struct rt_census *census);
/* Books what the task's clocks have gained. */
void rt_census_book_clocks(struct rt_census *census, struct rt_census_task *task,
                           struct rt_task_clocks clocks);
/* Reads and books them. False once the task is gone. */
bool rt_census_read_clocks(struct rt_census *census, struct rt_census_task *task);
/* Before a settlement: every task's clocks, new tasks' too, and now and then every thread's name. */
void rt_census_take_stock(struct rt_census *census, uint64_t now);
/* After a settlement: frees the threads and tasks that have ended. */
void rt_census_prune(struct rt_census *census);

/* The Ruby thread at `address`, or NULL. */
struct rt_census_thread *rt_census_known_thread(const struct rt_census *census, uint64_t address);

/* These find or add. They return NULL for what is gone, or when memory runs out. */
struct rt_census_task *rt_census_find_task(struct rt_census *census, pid_t tid);
/* The Ruby thread at `address`; or, for 0, whichever thread `task` belongs to. It was alive at `time`. */
struct rt_census_thread *rt_census_find_thread(struct rt_census *census, uint64_t address,
                                               struct rt_census_task *task, uint64_t time);
/* The same in a process with no Ruby. `task` is NULL if that has exited. */
struct rt_census_thread *rt_census_find_native_thread(struct rt_census *census, pid_t tid,
                                                      struct rt_census_task *task, uint64_t time);

/* Reads the thread again, and returns the task that it is on now, if any. */
struct rt_census_task *rt_census_refresh_thread(struct rt_census *census, struct rt_census_thread *thread,
                                                bool *is_readable);

#endif
