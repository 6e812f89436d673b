/* Turns one process's sightings into samples whose weights add up to what the clocks measured.
 *
 * Sightings say where a thread was; clocks say for how long. At each settlement, the CPU time that the kernel
 * counted for a task is shared evenly among the sightings on it, and what is left of a thread's elapsed time
 * among its sightings at rest. Weighing each sighting by the time since the one before would be simpler, and
 * wrong: the first in a burst of work would get the end of the previous burst. */
#ifndef RT_SAMPLER_LEDGER_H
#define RT_SAMPLER_LEDGER_H

#include <rtrace/capture.h>

/* A kernel thread's time that no sample stands for yet. */
struct rt_task_account {
    int64_t cpu_owed;
    int64_t queued_owed;
    uint64_t claimed;                 /* the nominal time of this window's sightings on it */
    uint64_t excused;                 /* and of those that were dropped as unfair */
    double scale;                     /* from nominal to measured time; set during a settlement */
    struct rt_thread_account *tenant; /* the thread that has it to itself, if any */
    bool has_ended;
};

struct rt_sighting {
    uint64_t time;
    uint64_t nominal; /* the time it would stand for if sampling were perfectly regular */
    uint32_t stack;
    uint32_t count;
    enum rt_state state;
    struct rt_task_account *task; /* on a processor: where, if known */

    /* The ledger's own. */
    bool is_measured; /* `nominal` comes from a clock */
    uint64_t weight;
};

struct rt_thread_account {
    uint64_t cursor; /* samples stand for its life up to here; at first, its start */
    uint64_t end;    /* if it has ended */
    bool has_ended;
    bool is_cpu_only; /* its waits are not watched */
    struct rt_task_account *task;

    /* The last stacks seen, for time that a clock shows and no sighting does. */
    uint32_t last_stack;
    uint32_t last_cpu_stack;
    uint64_t last_cpu_time;
    uint32_t last_wait_stack;
    enum rt_state last_wait_state; /* RT_STATE_CPU if it was never seen at rest */

    struct rt_sighting *sightings;
    size_t count;
    size_t capacity;
};

/* The ledger owns neither the accounts nor the arrays of them. */
struct rt_ledger {
    uint64_t period; /* between sightings of a running thread */
    uint64_t tick;   /* between looks at the others */
    struct rt_task_account **tasks;
    size_t task_count;
    struct rt_thread_account **threads;
    size_t thread_count;

    /* CPU time of the process that belongs to no task with a sighting: mostly threads that came and went. */
    int64_t pool;
    /* If sightings were dropped in this window, the stack that their time goes to; otherwise 0. */
    uint32_t lost_stack;

    /* Counts of sightings that the clocks say are missing, for the caller to take and reset. */
    uint64_t missed;
    uint64_t missed_in_short_threads;
    bool is_out_of_memory;
};

void rt_ledger_add(struct rt_ledger *ledger, struct rt_thread_account *thread, struct rt_sighting sighting);

/* The nominal time that the task's sightings in this window may stand for. */
uint64_t rt_ledger_covered(const struct rt_ledger *ledger, const struct rt_task_account *task);

/* Lets the thread's last sighting at rest stand for this much more. */
void rt_ledger_extend_wait(struct rt_ledger *ledger, struct rt_thread_account *thread, uint64_t time,
                           uint64_t nominal);

/* In place of a stack, for the time of the sightings that count as `missed`. */
#define RT_LEDGER_MISSED UINT32_MAX

/* Gets each thread's samples in order, with all but `thread` filled in. */
typedef void rt_ledger_emit(void *context, struct rt_thread_account *thread, struct rt_event *sample);

/* Closes the window at `now`. With `is_final`, the threads that haven't ended do so now. */
void rt_ledger_settle(struct rt_ledger *ledger, uint64_t now, bool is_final, rt_ledger_emit *emit,
                      void *context);

#endif
