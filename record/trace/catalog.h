/* The names and stacks that one agent has sent. The agent's ids restart now and then, and the writer's with
 * each epoch; the catalog's outlast both. */
#ifndef RT_TRACE_CATALOG_H
#define RT_TRACE_CATALOG_H

#include "agent/channel.h"
#include "journal.h"
#include "settings.h"

struct rt_known_name {
    uint32_t method; /* the writer's ids, or 0 until they are asked for in this epoch */
    uint32_t string;
    uint32_t flags; /* enum rt_name_flags */
    enum rt_method_kind kind;
    bool is_wanted; /* by --only; always, without it */
};

struct rt_known_stack {
    uint32_t parent;
    uint32_t name;
    int32_t line;
    uint32_t stack; /* the writer's, or 0 */
    bool is_wanted; /* one of its names is */
};

struct rt_catalog {
    struct rt_journal *journal;
    const struct rt_patterns *only;
    bool *matched; /* for each of those patterns; the caller's */
    bool failed;   /* out of memory */

    struct rt_interner records; /* a name is its record's id here */
    struct rt_known_name *names;
    size_t name_capacity;
    uint32_t unknown;
    uint32_t truncated;
    uint32_t *by_agent_id;
    size_t agent_id_count;
    size_t agent_id_capacity;

    struct rt_interner stack_keys; /* a stack is its key's id here; 0 is the empty one */
    struct rt_known_stack *stacks;
    size_t stack_capacity;

    /* The agent's last stack. */
    struct rt_known_site {
        uint32_t name;
        int32_t line;
        uint32_t stack; /* up to and with this frame */
    } sites[RT_SITE_LIMIT];
    size_t depth;
};

void rt_catalog_open(struct rt_catalog *catalog, struct rt_journal *journal, const struct rt_patterns *only,
                     bool *matched);
void rt_catalog_close(struct rt_catalog *catalog);
/* With `keeps_stacks` false, stacks other than the last become void. */
void rt_catalog_begin_epoch(struct rt_catalog *catalog, bool keeps_stacks);
/* A name that the recorder has found itself, in UTF-8. */
uint32_t rt_catalog_add(struct rt_catalog *catalog, const struct rt_method *method);
/* Valid until the next name is added. */
struct rt_text rt_catalog_text(const struct rt_catalog *catalog, uint32_t name);
/* Takes a name from another catalog. */
uint32_t rt_catalog_copy_name(struct rt_catalog *catalog, const struct rt_catalog *from, uint32_t name);
/* The same of a stack. `copies` has an item for each of the other's stacks, which is 0 until that is taken.
 */
uint32_t rt_catalog_copy_stack(struct rt_catalog *catalog, const struct rt_catalog *from, uint32_t stack,
                               uint32_t *copies);

/* These take the agent's records, and return false for one that makes no sense. */
bool rt_catalog_define(struct rt_catalog *catalog, uint32_t agent_id, const char *payload, size_t size);
bool rt_catalog_set_stack(struct rt_catalog *catalog, uint32_t kept, const struct rt_site_record *sites,
                          size_t count);

/* [unknown] for an id that was never defined. */
static inline uint32_t rt_catalog_name(const struct rt_catalog *catalog, uint32_t agent_id)
{
    if (agent_id - 1 < catalog->agent_id_count)
        return catalog->by_agent_id[agent_id - 1];
    return agent_id == RT_NAME_TRUNCATED ? catalog->truncated : catalog->unknown;
}

static inline uint32_t rt_catalog_last_stack(const struct rt_catalog *catalog)
{
    return catalog->depth ? catalog->sites[catalog->depth - 1].stack : 0;
}

/* The writer's ids. */
uint32_t rt_catalog_intern_method(struct rt_catalog *catalog, uint32_t name);
uint32_t rt_catalog_string(struct rt_catalog *catalog, uint32_t name);
uint32_t rt_catalog_stack(struct rt_catalog *catalog, uint32_t stack);

static inline uint32_t rt_catalog_method(struct rt_catalog *catalog, uint32_t name)
{
    uint32_t method = catalog->names[name].method;
    return method ? method : rt_catalog_intern_method(catalog, name);
}

#endif
