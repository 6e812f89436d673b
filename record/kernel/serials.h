/* Structs that are found by the serial number that they begin with. Zeroed is empty. */
#ifndef RT_KERNEL_SERIALS_H
#define RT_KERNEL_SERIALS_H

#include "map.h"

struct rt_serials {
    void **items;
    size_t count;
    size_t capacity;
    struct rt_map positions; /* in `items`, plus 1 */
};

/* Frees the structs too. */
void rt_serials_free(struct rt_serials *serials);

void *rt_serials_find(const struct rt_serials *serials, uint32_t serial);
/* A new struct that is zeroed but for its number, or NULL when out of memory. */
void *rt_serials_add(struct rt_serials *serials, uint32_t serial, size_t size);
/* Frees it. The last of `items` takes its place. */
void rt_serials_remove(struct rt_serials *serials, void *item);

#endif
