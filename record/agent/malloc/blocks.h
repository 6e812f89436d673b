/* The recorded blocks that are still allocated, by address. Each has an id that no other block of the process
 * ever has. So the recorder can pair a free with its allocation in whatever order it reads the threads'
 * rings, and however soon the address is reused. A forked child starts with none. Any thread may call these;
 * none calls malloc. */
#ifndef RT_AGENT_MALLOC_BLOCKS_H
#define RT_AGENT_MALLOC_BLOCKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct rt_block {
    uintptr_t address;
    uint64_t id; /* never 0 */
    uint64_t size;
};

enum {
    RT_FILTER_BITS = 17
};

/* How many blocks hash to each place. A count that has reached the most stays there. */
extern _Atomic uint8_t rt_block_filter[1 << RT_FILTER_BITS] __attribute__((visibility("hidden")));

static inline uint64_t rt_block_hash(uintptr_t address)
{
    return address * UINT64_C(0x9e3779b97f4a7c15);
}

static inline _Atomic uint8_t *rt_block_count(uintptr_t address)
{
    return &rt_block_filter[rt_block_hash(address) >> (64 - RT_FILTER_BITS)];
}

/* If not, the block is certainly unknown. This is all that the free of an unsampled block costs. */
static inline bool rt_blocks_may_have(const void *address)
{
    return atomic_load_explicit(rt_block_count((uintptr_t)address), memory_order_relaxed);
}

/* Gives the block an id unless it has one. False if there is no memory. `*replaced` is one that was at the
 * same address, and so must have been freed unseen, or has id 0. */
bool rt_blocks_add(struct rt_block *block, struct rt_block *replaced);
/* Removes the block and returns it; with id 0 if it is unknown. */
struct rt_block rt_blocks_take(const void *address);

#endif
