#include "map.h"

#include "budget.h"

#include <errno.h>
#include <string.h>
#include <time.h>

/* Packed, because tables of stacks hold millions. An empty slot has the value 0. */
struct __attribute__((packed)) rt_map_slot {
    uint64_t key;
    uint32_t value;
};

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    seed = ((uint64_t)now.tv_nsec << 32) ^ (uint64_t)now.tv_sec ^ (uintptr_t)&now;
}

static inline uint64_t mix(uint64_t value)
{
    value = (value ^ seed) * 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93;
    return value ^ (value >> 32);
}

static inline uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

uint64_t rt_hash(const void *bytes, size_t size)
{
    const char *start = bytes;
    uint64_t hash = mix(size);
    uint64_t last = 0;
    if (size < sizeof last) {
        for (size_t at = 0; at < size; at++)
            last = last << 8 | (uint8_t)start[at];
        return mix(hash ^ last);
    }
    /* The last word may overlap the one before. */
    for (size_t at = 0; at < size - sizeof last; at += sizeof last)
        hash = mix(hash ^ word_at(start + at));
    return mix(hash ^ word_at(start + size - sizeof last));
}

/* The key's slot, or the empty one where it belongs. */
static inline struct rt_map_slot *find(const struct rt_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t index = mix(key) & mask;
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

static int grow(struct rt_map *map)
{
    struct rt_map larger = {.capacity = map->capacity ? map->capacity * 2 : 16, .count = map->count};
    larger.slots = rt_allocate(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return -ENOMEM;
    for (size_t index = 0; index < map->capacity; index++)
        if (map->slots[index].value)
            *find(&larger, map->slots[index].key) = map->slots[index];
    rt_free(map->slots);
    *map = larger;
    return 0;
}

void rt_map_free(struct rt_map *map)
{
    rt_free(map->slots);
    *map = (struct rt_map){0};
}

void rt_map_clear(struct rt_map *map)
{
    if (map->count < map->capacity / 8)
        rt_map_free(map);
    if (map->count)
        memset(map->slots, 0, map->capacity * sizeof *map->slots);
    map->count = 0;
}

uint32_t rt_map_get(const struct rt_map *map, uint64_t key)
{
    return map->count ? find(map, key)->value : 0;
}

int rt_map_put(struct rt_map *map, uint64_t key, uint32_t value)
{
    if (map->count * 4 >= map->capacity * 3 && grow(map))
        return -ENOMEM;
    struct rt_map_slot *slot = find(map, key);
    map->count += !slot->value;
    *slot = (struct rt_map_slot){key, value};
    return 0;
}

void rt_map_remove(struct rt_map *map, uint64_t key)
{
    struct rt_map_slot *slot = map->count ? find(map, key) : NULL;
    if (!slot || !slot->value)
        return;
    /* Pull back the entries that probed past this slot, so that no tombstone is needed. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot - map->slots);
    for (size_t next = (hole + 1) & mask; map->slots[next].value; next = (next + 1) & mask) {
        size_t home = mix(map->slots[next].key) & mask;
        if (((next - home) & mask) >= ((next - hole) & mask)) {
            map->slots[hole] = map->slots[next];
            hole = next;
        }
    }
    map->slots[hole].value = 0;
    map->count--;
}
