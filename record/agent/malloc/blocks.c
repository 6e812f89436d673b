#include "agent/malloc/blocks.h"

#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>

enum {
    SHARD_BITS = 6,
    SHARD_COUNT = 1 << SHARD_BITS,
    FIRST_CAPACITY = 128,
    PAGE = 4096,
};

/* A table with linear probing, which zeros leave empty and unlocked. It can't be base/map.h, which calls
 * malloc. */
struct shard {
    _Alignas(64) pthread_mutex_t lock;
    struct rt_block *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
    uint64_t serial;
};

_Atomic uint8_t rt_block_filter[1 << RT_FILTER_BITS];
static _Alignas(PAGE) struct shard shards[SHARD_COUNT];
static _Atomic bool is_prepared;

_Static_assert(sizeof shards % PAGE == 0, "only the shards are wiped");

/* A child gets zeros, so it needs no fork handler, and can't inherit a lock that another thread held. */
static void *map_wiped(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (madvise(memory, size, MADV_WIPEONFORK) == 0)
        return memory;
    munmap(memory, size);
    return NULL;
}

static bool prepare(void)
{
    if (!is_prepared && madvise(shards, sizeof shards, MADV_WIPEONFORK) == 0)
        is_prepared = true;
    return is_prepared;
}

/* By the bits that also lead the filter's index, so that a shard's lock covers its counts. */
static struct shard *lock_shard(uintptr_t address)
{
    struct shard *shard = &shards[rt_block_hash(address) >> (64 - SHARD_BITS)];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

static void count_in_filter(uintptr_t address, int change)
{
    _Atomic uint8_t *place = rt_block_count(address);
    uint8_t count = atomic_load_explicit(place, memory_order_relaxed);
    if (count != UINT8_MAX)
        atomic_store_explicit(place, (uint8_t)(count + change), memory_order_relaxed);
}

static size_t home_of(const struct shard *shard, uintptr_t address)
{
    return rt_block_hash(address) << SHARD_BITS >> (64 - __builtin_ctzl(shard->capacity));
}

/* The block's slot, or the empty one where it belongs. */
static size_t find_slot(const struct shard *shard, uintptr_t address)
{
    size_t index = home_of(shard, address);
    while (shard->slots[index].address && shard->slots[index].address != address)
        index = (index + 1) & (shard->capacity - 1);
    return index;
}

static bool make_room(struct shard *shard)
{
    if (4 * (shard->count + 1) <= 3 * shard->capacity)
        return true;
    struct rt_block *old = shard->slots;
    size_t old_capacity = shard->capacity;
    size_t capacity = old ? 2 * old_capacity : FIRST_CAPACITY;
    struct rt_block *slots = map_wiped(capacity * sizeof *slots);
    if (!slots)
        return false;
    shard->slots = slots;
    shard->capacity = capacity;
    if (!old)
        return true;
    for (size_t index = 0; index < old_capacity; index++)
        if (old[index].address)
            slots[find_slot(shard, old[index].address)] = old[index];
    munmap(old, old_capacity * sizeof *old);
    return true;
}

bool rt_blocks_add(struct rt_block *block, struct rt_block *replaced)
{
    *replaced = (struct rt_block){0};
    if (!prepare())
        return false;
    struct shard *shard = lock_shard(block->address);
    bool has_room = make_room(shard);
    if (has_room) {
        struct rt_block *slot = &shard->slots[find_slot(shard, block->address)];
        if (!block->id)
            block->id = ++shard->serial << SHARD_BITS | (uint64_t)(shard - shards);
        *replaced = *slot;
        *slot = *block;
        shard->count += !replaced->id;
        count_in_filter(block->address, !replaced->id);
    }
    pthread_mutex_unlock(&shard->lock);
    return has_room;
}

/* Moves up the blocks that a search would no longer reach across the hole. */
static void empty_slot(struct shard *shard, size_t hole)
{
    size_t mask = shard->capacity - 1;
    for (size_t index = (hole + 1) & mask; shard->slots[index].address; index = (index + 1) & mask) {
        if (((index - home_of(shard, shard->slots[index].address)) & mask) >= ((index - hole) & mask)) {
            shard->slots[hole] = shard->slots[index];
            hole = index;
        }
    }
    shard->slots[hole] = (struct rt_block){0};
    shard->count--;
}

struct rt_block rt_blocks_take(const void *address)
{
    struct shard *shard = lock_shard((uintptr_t)address);
    size_t index = shard->count ? find_slot(shard, (uintptr_t)address) : 0;
    struct rt_block block = shard->count ? shard->slots[index] : (struct rt_block){0};
    if (block.id) {
        empty_slot(shard, index);
        count_in_filter(block.address, -1);
    }
    pthread_mutex_unlock(&shard->lock);
    return block;
}
