/* The threads that one agent has shown, with their turns at the GVL and their open spans. */
#ifndef RT_TRACE_THREADS_H
#define RT_TRACE_THREADS_H

#include "agent/channel.h"
#include "settings.h"
#include "tree.h"

struct rt_traced_thread {
    struct rt_roll_entry *entry;
    enum rt_holder holder;
    uint64_t last_time;
    uint64_t handle; /* in the GVL's hook */
    bool has_begun;  /* so another beginning is another thread's */
    bool has_exited; /* and so is another turn */
    bool has_ended;  /* its block has returned */
    bool is_leaving; /* during rt_traced_prune */
    bool has_state;
    enum rt_state state;

    /* For fibers.c. */
    struct rt_fiber *fiber; /* that it runs, or NULL */
    uint64_t fiber_id;      /* as last written */
    uint64_t fiber_count;
    bool has_calls;
    bool had_loss;
};

struct rt_open_span {
    uint64_t id;
    struct rt_traced_thread *thread;
    uint64_t begin;
    bool has_hung; /* and that has been told */
};

/* Zeroed but for the first four members is empty. */
struct rt_traced_threads {
    const struct rt_settings *settings;
    struct rt_target *target;
    uint64_t since; /* when tracing last began */
    uint64_t main_thread;
    struct rt_traced_thread **list;
    size_t count;
    size_t capacity;
    struct rt_map by_address; /* these two give an index plus 1 */
    struct rt_map by_handle;
    struct rt_map host_tids; /* by tid in the namespace */
    struct rt_open_span *spans;
    size_t span_count;
    size_t span_capacity;
};

/* The thread of a context record. NULL if memory ran out. */
struct rt_traced_thread *rt_traced_find(struct rt_traced_threads *threads,
                                        const struct rt_context_record *record, bool is_new, uint64_t time);

/* A kernel thread, by its tid in its own namespace. NULL if memory ran out. */
struct rt_traced_thread *rt_traced_add_task(struct rt_traced_threads *threads, uint32_t tid, uint64_t time);

static inline uint32_t rt_traced_key(struct rt_traced_threads *threads, struct rt_traced_thread *thread)
{
    struct rt_roll *roll = &threads->target->roll;
    return thread->holder == RT_HELD_BY_NATIVE ? rt_roll_key_on_task(roll, thread->entry, thread->last_time)
                                               : rt_roll_key(roll, thread->entry);
}

/* What ends for all threads at `time` has ended earlier for one that is dead. */
static inline uint64_t rt_traced_until(const struct rt_traced_thread *thread, uint64_t time)
{
    bool is_alive = !thread->has_ended && thread->entry->dead_by == UINT64_MAX;
    return is_alive && time > thread->last_time ? time : thread->last_time;
}

/* Fills in the thread's key, and writes the event. */
void rt_traced_write(struct rt_traced_threads *threads, struct rt_traced_thread *thread,
                     struct rt_event *event);

void rt_traced_take_turn(struct rt_traced_threads *threads, const struct rt_side_slot *slot, uint64_t time);
/* From here on no thread's state is known, until its next turn. */
void rt_traced_forget_states(struct rt_traced_threads *threads, uint64_t time);

/* Writes a span's beginning or end, a mark, a log or a counter. `number` is as in rt_text_record. */
void rt_traced_say(struct rt_traced_threads *threads, struct rt_traced_thread *thread, enum rt_record kind,
                   uint64_t number, struct rt_text text, uint64_t time);
void rt_traced_abandon_spans(struct rt_traced_threads *threads, uint64_t time);
/* For --dump-slower-than: tells the journal of slow spans whose end can't be waited for. */
void rt_traced_check_open_spans(struct rt_traced_threads *threads, uint64_t time);

/* Marks the threads that were dead by `time`, or all, as `is_leaving`. Returns whether there are any. */
bool rt_traced_choose_leavers(struct rt_traced_threads *threads, uint64_t time, bool is_final);
/* Frees those. The ones that aren't known to be dead have lived until `time`. */
void rt_traced_prune(struct rt_traced_threads *threads, uint64_t time);
void rt_traced_free(struct rt_traced_threads *threads);

#endif
