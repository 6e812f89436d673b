/* The threads and processes that hits come from, and their keys in the capture. Those of the tree share its
 * rolls with the other sources. A stray has its own: it is an outsider, or was gone before it could be found.
 */
#ifndef RT_KERNEL_CROWD_H
#define RT_KERNEL_CROWD_H

#include "kernel/programs.h"

struct rt_hit_slot {
    uint64_t ruby_thread; /* its address, or 0 */
    uint64_t expiry;      /* no later hit names it */
    uint32_t stack;
    bool migrates;
    bool is_lost;
};

struct rt_crowd_thread {
    uint32_t serial;
    uint32_t program;
    struct rt_crowd_process *process;
    pid_t pid;
    struct rt_visitor visitor; /* as of its latest stack */
    char name[RT_COMM_SIZE];
    uint64_t tenant; /* the latest Ruby thread to have it to itself */
    bool has_events; /* since the taps last finished with it */

    /* Until the roll settles. */
    struct rt_roll *roll;
    struct rt_roll_entry *entry;
    uint64_t visited_as;

    struct rt_hit_slot slots[RT_SLOT_COUNT];
};

/* Zeroed but for the first member is empty. */
struct rt_crowd {
    struct rt_programs *programs;
    struct rt_serials threads;
    struct rt_serials processes;
    struct rt_serials bequests; /* for threads that haven't been met */
};

void rt_crowd_free(struct rt_crowd *crowd);

void rt_crowd_meet(struct rt_crowd *crowd, const struct rt_hit_thread *record, uint64_t time);
/* Fills one of the thread's slots. */
void rt_crowd_take_stack(struct rt_crowd *crowd, struct rt_crowd_thread *thread,
                         const struct rt_hit_stack *record, uint64_t time);
void rt_crowd_take_bequest(struct rt_crowd *crowd, const struct rt_crowd_thread *parent,
                           const struct rt_hit_bequest *record, uint64_t time);
/* The key for an event at this time, of its `visitor`; 0 while it is paused. */
uint32_t rt_crowd_key(struct rt_crowd *crowd, struct rt_crowd_thread *thread, uint64_t time);

/* These two free what has ended. */
void rt_crowd_end_thread(struct rt_crowd *crowd, struct rt_crowd_thread *thread, uint64_t time);
void rt_crowd_end_process(struct rt_crowd *crowd, uint32_t serial, uint64_t time);

/* Once all that came before has been taken. */
void rt_crowd_note_pause(struct rt_crowd *crowd, const struct rt_target *target);
/* Before that target's roll settles. */
void rt_crowd_let_go(struct rt_crowd *crowd, const struct rt_target *target);
/* Before all of the tree's do. It settles the strays' too. */
void rt_crowd_settle(struct rt_crowd *crowd, bool is_final);
/* `read_until` is the time of the last record that was taken. */
void rt_crowd_begin_epoch(struct rt_crowd *crowd, uint64_t read_until);

#endif
