/* Gives ids to methods, code and classes, and sends each name once.
 *
 * A name is found by addresses, which no other object may take meanwhile. So instructions and classes with a
 * name are pinned, until all ids are forgotten now and then. Nothing else is: a method entry or a singleton
 * class would keep the program's objects alive. Keys that hold any other class are dropped at each
 * collection. */
#ifndef RT_AGENT_NAMES_H
#define RT_AGENT_NAMES_H

#include "agent/agent.h"
#include "ruby/code.h"

enum rt_key_kind {
    RT_KEY_EMPTY,
    RT_KEY_DROPPED,
    RT_KEY_CALL,
    RT_KEY_CODE,
    RT_KEY_C_METHOD,
    RT_KEY_CLASS,
};

/* What doesn't apply is 0. */
struct rt_key {
    uint64_t iseq;
    uint64_t owner;
    uint64_t method; /* its ID */
    uint16_t kind;
    bool is_pinned;
    uint32_t id;
    struct rt_code *code; /* for RT_KEY_CODE */
};

struct rt_keys {
    struct rt_key *slots; /* never full */
    size_t mask;
    size_t used; /* with the dropped ones */
};

extern RT_HIDDEN struct rt_keys rt_keys;

static inline struct rt_key rt_key_for(enum rt_key_kind kind, uint64_t iseq, uint64_t entry)
{
    const struct rt_layout *layout = RT_LAYOUT;
    if (!entry)
        return (struct rt_key){iseq, .kind = kind};
    return (struct rt_key){iseq, rt_word(entry + layout->entry_owner),
                           rt_word(rt_word(entry + layout->entry_definition) + layout->definition_name),
                           kind};
}

/* The key's slot, or the empty one where it belongs. */
static inline struct rt_key *rt_key_find(const struct rt_keys *keys, struct rt_key wanted)
{
    size_t index = (wanted.iseq ^ wanted.owner << 9 ^ wanted.method << 21) * 0x9e3779b97f4a7c15 >> 40;
    for (;; index++) {
        struct rt_key *key = &keys->slots[index & keys->mask];
        if (__builtin_expect(key->method == wanted.method && key->owner == wanted.owner &&
                                 key->iseq == wanted.iseq && key->kind == wanted.kind,
                             1) ||
            key->kind == RT_KEY_EMPTY)
            return key;
    }
}

/* 0 if it has none yet. */
static inline uint32_t rt_key_id(struct rt_key key)
{
    return rt_key_find(&rt_keys, key)->id;
}

/* Valid until the next call. Its id is RT_NAME_UNKNOWN if the name can't be sent. `entry` is the one that the
 * key was made from, if it has an iseq. */
const struct rt_key *rt_names_get(struct rt_key key, uint64_t entry, bool is_block);

static inline uint32_t rt_names_of_class(VALUE klass)
{
    return rt_names_get((struct rt_key){.owner = klass, .kind = RT_KEY_CLASS}, 0, false)->id;
}

/* Between events: starts afresh if the ids are old or many. False if the recorder couldn't be told. */
bool rt_names_refresh(void);
/* The recorder is told at the next event. */
void rt_names_forget(void);
void rt_names_mark(void);

/* The decoder needs more stack than a program that is close to an overflow has left. Keeps errno. */
void rt_on_own_stack(void (*function)(void *argument), void *argument);

#endif
