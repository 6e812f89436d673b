/* One thread of a native process. Reads the rings that it writes, one for each library, in the order of time,
 * and writes their events. */
#ifndef RT_TRACE_NATIVE_THREAD_H
#define RT_TRACE_NATIVE_THREAD_H

#include "target/stint.h"
#include "trace/fibers.h"
#include "trace/native_code.h"

/* What the threads of a process share. */
struct rt_native_process {
    const struct rt_settings *settings;
    struct rt_target *target;
    struct rt_trace_clock clock;
    struct rt_native_code *code; /* NULL until a library comes that sends addresses */
    struct rt_buffer payload;
    struct rt_heap *heap; /* NULL until a library tells of malloc */
    bool has_lost_blocks;
    bool is_spoiled; /* a record made no sense, or cost too much; nothing more is read */
    struct rt_stint stint;
};

struct rt_native_thread;

struct rt_ring_reader {
    struct rt_native_thread *thread; /* NULL while the ring is free */
    struct rt_ring_reader *next;     /* of that thread */
    struct rt_ring *ring;
    struct rt_slot *slots;
    uint64_t capacity;
    enum rt_role role;
    uint64_t head; /* as last seen */
    uint64_t tail;
    uint64_t time; /* of the last record */
    bool has_ended;
    uint32_t *names; /* the catalog's, by the ring's ids */
};

struct rt_native_thread {
    struct rt_native_process *process;
    uint32_t tid; /* in its own namespace */
    struct rt_ring_reader *readers;
    size_t reader_count;
    uint64_t alive_at;
    bool is_dead;

    struct rt_traced_threads threads; /* of this one alone, since a loss is one thread's */
    struct rt_traced_thread *traced;
    struct rt_fibers *fibers; /* NULL unless its calls are traced */
    struct rt_buffer open_calls;
};

/* NULL when out of memory. */
struct rt_native_thread *rt_native_thread_open(struct rt_native_process *process, uint32_t tid,
                                               uint64_t time);
/* Its readers must have been removed. If it isn't dead, it has lived until `time`. */
void rt_native_thread_close(struct rt_native_thread *thread, uint64_t time);

/* The reader's first members, up to `role`, are the caller's to fill in. */
void rt_native_thread_add_reader(struct rt_native_thread *thread, struct rt_ring_reader *reader);
/* What is open in the ring ends, unfinished, at `time`. */
void rt_native_thread_remove_reader(struct rt_ring_reader *reader, uint64_t time);

/* Reads up to the readers' heads, but no record that is stamped after `horizon`. Returns how many slots. */
uint64_t rt_native_thread_read(struct rt_native_thread *thread, uint64_t horizon);
/* That of its earliest unread record, or UINT64_MAX. */
uint64_t rt_native_thread_next_stamp(const struct rt_native_thread *thread);
/* Before a flush. */
void rt_native_thread_settle(struct rt_native_thread *thread, uint64_t time);
/* Its open calls end here, and no later ones are written. */
void rt_native_thread_end_calls(struct rt_native_thread *thread, uint64_t time);

#endif
