/* The hash table: 64-bit keys to nonzero 32-bit values, which are usually indexes into an array of the
 * caller's. A zeroed struct is an empty map. Hashes are seeded afresh in each process, so input can't be
 * crafted to collide; for the same reason there is no iteration, whose order would vary. */
#ifndef RT_MAP_H
#define RT_MAP_H

#include <stddef.h>
#include <stdint.h>

struct rt_map {
    struct rt_map_slot *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
};

static inline uint64_t rt_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

void rt_map_free(struct rt_map *map);
/* Empties it, and keeps its room if that was well used. */
void rt_map_clear(struct rt_map *map);
/* 0 if the key is absent. */
uint32_t rt_map_get(const struct rt_map *map, uint64_t key);
/* Adds or replaces. Returns 0 or -ENOMEM. */
int rt_map_put(struct rt_map *map, uint64_t key, uint32_t value);
void rt_map_remove(struct rt_map *map, uint64_t key);

/* Differs from process to process: never store it or let it order output. */
uint64_t rt_hash(const void *bytes, size_t size);

#endif
