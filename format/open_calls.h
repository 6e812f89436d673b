/* The calls that are open in each fiber of one thread, which the writer follows in order to restate them in
 * each new epoch. Zeroed is a thread in fiber 0 with nothing open. */
#ifndef RT_OPEN_CALLS_H
#define RT_OPEN_CALLS_H

#include "dictionary.h"
#include "registry.h"

struct rt_open_fiber {
    struct rt_registry_key key;
    uint32_t *methods; /* outermost first */
    size_t depth;
    size_t capacity;
    bool is_partial; /* its outer calls were lost */
};

struct rt_open_calls {
    struct rt_open_fiber current;
    struct rt_registry suspended; /* only the fibers with open calls */
    bool has_loss;                /* so a fiber that turns up may have calls that we don't know of */
    bool has_dropped;             /* likewise, but only for ids up to the following */
    uint64_t highest_dropped;
};

static inline struct rt_open_fiber *rt_open_calls_suspended(const struct rt_open_calls *calls, size_t index)
{
    return rt_registry_at(&calls->suspended, index, sizeof(struct rt_open_fiber));
}

void rt_open_calls_free(struct rt_open_calls *calls);

/* These return 0, -ENOMEM, or -E2BIG past RT_MAX_DEPTH. */
int rt_open_calls_push(struct rt_open_fiber *fiber, uint32_t method);
int rt_open_calls_follow(struct rt_open_fiber *fiber, const struct rt_call *calls, size_t count);
int rt_open_calls_switch(struct rt_open_calls *calls, uint64_t fiber);
int rt_open_calls_replace(struct rt_open_calls *calls, uint64_t fiber, const struct rt_dictionary *dictionary,
                          uint32_t stack);
/* After a loss, only the calls made from here on are known. */
void rt_open_calls_forget(struct rt_open_calls *calls);

/* Moves a fiber's methods into a new epoch's dictionary, and returns them as a stack: under [lost], if its
 * outer calls are unknown. */
uint32_t rt_open_calls_carry(struct rt_open_fiber *fiber, struct rt_dictionary *to,
                             const struct rt_dictionary *from);

#endif
