/* Bytes in an unlinked temporary file of bounded size: once that is full, the newest replace the oldest. A
 * place counts all the bytes that were ever put there. Functions that return int give 0 or a negative errno.
 */
#ifndef RT_SHELF_H
#define RT_SHELF_H

#include "buffer.h"
#include "spool.h"

/* Zeroed but for the capacity is ready to use. */
struct rt_shelf {
    uint64_t capacity;
    uint64_t written;
    struct rt_buffer recent; /* what follows those */
    struct rt_spool file;
};

void rt_shelf_close(struct rt_shelf *shelf);

static inline uint64_t rt_shelf_next_place(const struct rt_shelf *shelf)
{
    return shelf->written + shelf->recent.size;
}

static inline bool rt_shelf_still_has(const struct rt_shelf *shelf, uint64_t place)
{
    return place + shelf->capacity >= shelf->written;
}

int rt_shelf_put(struct rt_shelf *shelf, const void *bytes, size_t size);
/* Of what was put, and is still there. */
int rt_shelf_get(const struct rt_shelf *shelf, uint64_t place, void *bytes, size_t size);

#endif
