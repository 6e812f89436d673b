#include "registry.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void rt_registry_free(struct rt_registry *registry)
{
    rt_buffer_free(&registry->records);
    rt_map_free(&registry->positions);
    *registry = (struct rt_registry){0};
}

static int note_position(struct rt_registry *registry, size_t index, size_t size)
{
    const struct rt_registry_key *key = rt_registry_at(registry, index, size);
    return rt_map_put(&registry->positions, key->id, (uint32_t)index + 1);
}

int rt_registry_add(struct rt_registry *registry, const void *record, size_t size)
{
    if (!rt_buffer_reserve(&registry->records, size))
        return -ENOMEM;
    struct rt_registry_key *key = memcpy(rt_registry_at(registry, registry->count, size), record, size);
    key->turn = registry->turns++;
    if (note_position(registry, registry->count, size))
        return -ENOMEM;
    registry->records.size = ++registry->count * size;
    return 0;
}

bool rt_registry_take(struct rt_registry *registry, uint64_t id, void *record, size_t size)
{
    size_t position = rt_map_get(&registry->positions, id);
    if (!position)
        return false;
    void *slot = rt_registry_at(registry, position - 1, size);
    memcpy(record, slot, size);
    rt_map_remove(&registry->positions, id);
    registry->records.size = --registry->count * size;
    if (position <= registry->count) {
        memcpy(slot, rt_registry_at(registry, registry->count, size), size);
        /* The map has just lost a key, so it needs no memory. */
        note_position(registry, position - 1, size);
    }
    return true;
}

void rt_registry_pop(struct rt_registry *registry, void *record, size_t size)
{
    const struct rt_registry_key *last = rt_registry_at(registry, registry->count - 1, size);
    rt_registry_take(registry, last->id, record, size);
}

static int compare_turns(const void *left, const void *right)
{
    uint64_t first = ((const struct rt_registry_key *)left)->turn;
    uint64_t second = ((const struct rt_registry_key *)right)->turn;
    return (first < second) - (first > second);
}

int rt_registry_sort(struct rt_registry *registry, size_t size)
{
    if (registry->count)
        qsort(registry->records.bytes, registry->count, size, compare_turns);
    for (size_t index = 0; index < registry->count; index++)
        if (note_position(registry, index, size))
            return -ENOMEM;
    return 0;
}
