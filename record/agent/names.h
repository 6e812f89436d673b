/* Gives ids to methods, code and classes, and sends each name once. The objects that an id stands for are
 * pinned, so that no other can take their address, and let go when all ids are forgotten now and then. */
#ifndef RT_AGENT_NAMES_H
#define RT_AGENT_NAMES_H

#include "agent/agent.h"
#include "ruby/code.h"

enum rt_key_kind {
    RT_KEY_CALL,   /* an iseq, and its method entry plus 1 */
    RT_KEY_C_CALL, /* an owner and an ID */
    RT_KEY_CODE,   /* an iseq, and its method entry or 0 */
    RT_KEY_C_CODE, /* a method entry and 0 */
    RT_KEY_CLASS,  /* a class and 0 */
};

struct rt_key {
    uint64_t object; /* 0 in an empty slot */
    uint64_t detail;
    uint32_t id;
    uint32_t kind;
    struct rt_code *code; /* for RT_KEY_CODE */
};

struct rt_keys {
    struct rt_key *slots; /* never full */
    size_t mask;
    uint32_t count;
};

extern RT_HIDDEN struct rt_keys rt_keys;

/* The key's slot, or the empty one where it belongs. */
static inline struct rt_key *rt_key_find(const struct rt_keys *keys, uint64_t object, uint64_t detail)
{
    size_t index = (object ^ detail << 21) * 0x9e3779b97f4a7c15 >> 40;
    for (;; index++) {
        struct rt_key *key = &keys->slots[index & keys->mask];
        if ((key->object == object && key->detail == detail) || !key->object)
            return key;
    }
}

/* Valid until the next call. Its id is RT_NAME_UNKNOWN if the name can't be read or sent. */
const struct rt_key *rt_names_get(enum rt_key_kind kind, uint64_t object, uint64_t detail, bool is_block);

/* Between events: starts afresh if the ids are old or many. False if the recorder couldn't be told. */
bool rt_names_refresh(void);
void rt_names_forget(void);
void rt_names_mark(void);

/* The decoder needs more stack than a program that is close to an overflow has left. Keeps errno. */
void rt_on_own_stack(void (*function)(void *argument), void *argument);

#endif
