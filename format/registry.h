/* Records of one size, found by id, that remember the order in which they came: a thread's suspended fibers,
 * or its open spans. Zeroed is empty. Every call is given the records' size. */
#ifndef RT_REGISTRY_H
#define RT_REGISTRY_H

#include "buffer.h"
#include "map.h"

/* A program may abandon fibers and spans without end, so a registry's owner drops the older half at this. */
enum {
    RT_REGISTRY_FULL = 1 << 15
};

/* The first member of each record. */
struct rt_registry_key {
    uint64_t id;
    uint64_t turn; /* set by rt_registry_add */
};

struct rt_registry {
    struct rt_buffer records;
    size_t count;
    struct rt_map positions; /* by id: its index, plus 1 */
    uint64_t turns;
};

void rt_registry_free(struct rt_registry *registry);

/* Valid until the registry changes. */
static inline void *rt_registry_at(const struct rt_registry *registry, size_t index, size_t size)
{
    return registry->records.bytes + index * size;
}

/* Moves the record with this id out, if there is one. */
bool rt_registry_take(struct rt_registry *registry, uint64_t id, void *record, size_t size);

/* These return 0 or -ENOMEM. */
/* Copies in a record whose id is not there yet. */
int rt_registry_add(struct rt_registry *registry, const void *record, size_t size);
/* Puts the newest record first, until the next change. */
int rt_registry_sort(struct rt_registry *registry, size_t size);

/* Moves the last record out. There must be one. */
void rt_registry_pop(struct rt_registry *registry, void *record, size_t size);

#endif
