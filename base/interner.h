/* Gives each distinct run of bytes a dense id, counting from 1 in the order first seen, and keeps a copy.
 * A zeroed struct is an empty interner. */
#ifndef RT_INTERNER_H
#define RT_INTERNER_H

#include "buffer.h"
#include "map.h"

struct rt_interner {
    struct rt_map ids;      /* by hash */
    struct rt_buffer bytes; /* every entry, each followed by a NUL */
    size_t *ends;           /* ends[id]: where the next entry starts */
    size_t capacity;
    uint32_t count;
};

void rt_interner_free(struct rt_interner *interner);
/* The id, or 0 when out of memory. It is new if it is above the `count` from before the call. `bytes` must
 * not point into this interner. */
uint32_t rt_interner_add(struct rt_interner *interner, const void *bytes, size_t size);
/* The id, or 0 if these bytes were never added. */
uint32_t rt_interner_find(const struct rt_interner *interner, const void *bytes, size_t size);
/* NUL-terminated, unaligned, and valid until the next add. `size` may be NULL. */
const char *rt_interner_get(const struct rt_interner *interner, uint32_t id, size_t *size);

#endif
