#include "interner.h"

#include "budget.h"

#include <string.h>

void rt_interner_free(struct rt_interner *interner)
{
    rt_map_free(&interner->ids);
    rt_buffer_free(&interner->bytes);
    rt_free(interner->ends);
    *interner = (struct rt_interner){0};
}

const char *rt_interner_get(const struct rt_interner *interner, uint32_t id, size_t *size)
{
    if (size)
        *size = interner->ends[id] - interner->ends[id - 1] - 1;
    return interner->bytes.bytes + interner->ends[id - 1];
}

/* Entries whose hashes collide take the following keys. Leaves `key` at the match, or at a free key. */
static uint32_t probe(const struct rt_interner *interner, const void *bytes, size_t size, uint64_t *key)
{
    for (*key = rt_hash(bytes, size);; ++*key) {
        uint32_t id = rt_map_get(&interner->ids, *key);
        if (!id)
            return 0;
        size_t found_size;
        const char *found = rt_interner_get(interner, id, &found_size);
        if (found_size == size && (!size || memcmp(found, bytes, size) == 0))
            return id;
    }
}

uint32_t rt_interner_find(const struct rt_interner *interner, const void *bytes, size_t size)
{
    uint64_t key;
    return probe(interner, bytes, size, &key);
}

uint32_t rt_interner_add(struct rt_interner *interner, const void *bytes, size_t size)
{
    uint64_t key;
    uint32_t id = probe(interner, bytes, size, &key);
    if (id)
        return id;
    id = interner->count + 1;
    if (!id || RT_RESERVE(interner->ends, interner->capacity, (size_t)id + 1) ||
        !rt_buffer_reserve(&interner->bytes, size + 1) || rt_map_put(&interner->ids, key, id))
        return 0;
    rt_buffer_put(&interner->bytes, bytes, size);
    rt_buffer_put_byte(&interner->bytes, 0);
    interner->ends[id] = interner->bytes.size;
    return interner->count = id;
}
