/* Each fiber's open calls. Mends the returns that Ruby leaves out, applies --only, --max-depth and
 * --min-duration, and writes what is left. */
#ifndef RT_TRACE_FIBERS_H
#define RT_TRACE_FIBERS_H

#include "trace/catalog.h"
#include "trace/clock.h"
#include "trace/threads.h"

struct rt_open_call {
    uint64_t start;
    uint32_t position;
    uint32_t name;
    uint32_t shown_depth; /* of it and its callers, how many pass --only and --max-depth */
    bool is_shown;
    bool is_wanted;  /* it or a caller matches --only */
    bool is_implied; /* it is known only to be open during its callee, so it counts as no call */
};

struct rt_fiber {
    uint64_t context;
    uint64_t id;
    struct rt_traced_thread *thread;
    bool is_known; /* `calls` are all its open calls */
    uint64_t suspended_at;
    struct rt_open_call *calls; /* from 1; the first stands for no call */
    size_t depth;
    size_t written; /* the calls above this may yet prove too short */
    size_t capacity;
};

enum {
    RT_CALL_BATCH = 1024
};

/* Zeroed but for the first members, up to `frame_words`, is empty. */
struct rt_fibers {
    struct rt_traced_threads *threads;
    struct rt_catalog *catalog;
    uint64_t min_duration;
    uint32_t max_depth;
    uint32_t frame_words;

    const uint32_t *ring_names; /* by RT_FUNCTION_IDS, if the ids are a native ring's and not the catalog's */
    struct rt_fiber **list;
    size_t count;
    size_t capacity;
    size_t count_when_pruned;
    struct rt_map by_context; /* an index plus 1 */
    struct rt_fiber *current; /* or NULL */
    bool failed;              /* out of memory, or deeper than any stack */

    struct rt_call batch[RT_CALL_BATCH]; /* of the current fiber */
    size_t batch_count;
};

uint32_t rt_fibers_max_depth(const struct rt_settings *settings);

void rt_fibers_switch(struct rt_fibers *fibers, struct rt_traced_thread *thread, uint64_t context,
                      unsigned flags, uint64_t time);
/* The names are the catalog's if there are `ring_names`. */
void rt_fibers_set_open_calls(struct rt_fibers *fibers, const struct rt_open_call_record *calls, size_t count,
                              uint64_t time);
/* Opens implied calls, outermost first, in place of all from this position up. The names are the catalog's.
 */
void rt_fibers_imply(struct rt_fibers *fibers, const uint32_t *names, size_t count, uint32_t position,
                     uint64_t time);
/* Takes the calls and returns at the start of `slots`, and returns how many those were. They are in shared
 * memory. `*time` is that of the record before, and then of the last one taken. */
size_t rt_fibers_take(struct rt_fibers *fibers, const struct rt_trace_clock *clock,
                      const struct rt_slot *slots, size_t count, uint64_t *time);

/* Writes the calls that have proved long enough by now. */
void rt_fibers_settle(struct rt_fibers *fibers, uint64_t time);
/* No fiber's calls are known from here on. With `is_loss` the capture says so; otherwise they just end. */
void rt_fibers_forget(struct rt_fibers *fibers, uint64_t time, bool is_loss);
/* Before rt_traced_prune: drops the leaving threads' fibers, and old ones with nothing open. */
void rt_fibers_prune(struct rt_fibers *fibers, bool has_leavers);
/* Moves the open calls' names into a new catalog. */
void rt_fibers_rename(struct rt_fibers *fibers, struct rt_catalog *to);
void rt_fibers_free(struct rt_fibers *fibers);

#endif
