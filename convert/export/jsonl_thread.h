/* What is in force on a thread: its state, fiber, open calls and open spans. With it the end of a call or a
 * span can be given a name and a duration, and a restatement that is news can be told from one that isn't.
 * A zeroed struct has nothing open. Functions that return int give 0 or -ENOMEM. */
#ifndef RT_JSONL_THREAD_H
#define RT_JSONL_THREAD_H

#include "buffer.h"
#include "map.h"

#include <rtrace/capture.h>

#define RT_UNKNOWN_BEGIN UINT64_MAX

struct rt_followed_call {
    uint64_t begin; /* or RT_UNKNOWN_BEGIN */
    uint32_t location;
    uint32_t marks; /* the resolver's, of the stack that it ends */
};

struct rt_followed_fiber {
    uint64_t id;
    struct rt_followed_call *calls; /* outermost first */
    size_t depth;
    size_t capacity;
};

struct rt_followed_span {
    uint64_t id;
    uint64_t begin;
    struct rt_buffer name; /* plain text */
};

struct rt_followed_thread {
    bool knows_state;
    enum rt_state state;
    bool is_fiber_unknown;
    uint64_t fiber;
    uint64_t accounted[RT_MEASURE_WALL + 1]; /* by measure: the end of the last amount that lasts */

    struct rt_followed_fiber *fibers; /* only those with open calls, and maybe the current one */
    size_t fiber_capacity;
    struct rt_map fiber_positions; /* by id, plus 1 */
    struct rt_followed_span *spans;
    size_t span_capacity;
    struct rt_map span_positions;
};

/* Leaves it zeroed. */
void rt_followed_free(struct rt_followed_thread *thread);
void rt_followed_forget_calls(struct rt_followed_thread *thread);

/* Finds or adds it. NULL when out of memory; valid until the next of these calls. */
struct rt_followed_fiber *rt_followed_fiber(struct rt_followed_thread *thread, uint64_t id);
/* Drops the fiber if it has no open calls, so that a million finished ones take no memory. */
int rt_followed_leave_fiber(struct rt_followed_thread *thread, uint64_t id);

/* NULL if it isn't open. */
struct rt_followed_span *rt_followed_span(const struct rt_followed_thread *thread, uint64_t id);
/* Replaces any with that id. */
int rt_followed_begin_span(struct rt_followed_thread *thread, uint64_t id, uint64_t begin,
                           struct rt_text name);
int rt_followed_end_span(struct rt_followed_thread *thread, struct rt_followed_span *span);

#endif
