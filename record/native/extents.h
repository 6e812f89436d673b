/* Ranges of addresses, each with a value, that are gathered, sorted once and then searched. A zeroed struct
 * is empty. */
#ifndef RT_NATIVE_EXTENTS_H
#define RT_NATIVE_EXTENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_extent {
    uint64_t start;
    uint64_t end;
    uint64_t value;
};

struct rt_extents {
    struct rt_extent *items;
    size_t count;
    size_t capacity;
};

void rt_extents_free(struct rt_extents *extents);
/* Ignores an empty range. False if there is no room for more. */
bool rt_extents_add(struct rt_extents *extents, uint64_t start, uint64_t end, uint64_t value);
/* By start, and then by value. */
void rt_extents_sort(struct rt_extents *extents);
/* How many start at the address or below it. */
size_t rt_extents_count_up_to(const struct rt_extents *extents, uint64_t address);
/* The last that holds the address, among the few that start closest below it; or NULL. */
const struct rt_extent *rt_extents_find(const struct rt_extents *extents, uint64_t address);

#endif
