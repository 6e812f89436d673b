#include "budget.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Precedes each block, so that freeing knows how much to give back. */
struct prefix {
    _Alignas(max_align_t) size_t size;
};

static atomic_size_t limit = SIZE_MAX;
static atomic_size_t used;
static atomic_bool exceeded;
static atomic_bool starved;

void rt_budget_set(size_t bytes)
{
    limit = bytes;
    exceeded = false;
}

size_t rt_budget_limit(void)
{
    return limit;
}

size_t rt_budget_used(void)
{
    return used;
}

bool rt_budget_exceeded(void)
{
    return exceeded;
}

bool rt_budget_starved(void)
{
    return starved;
}

/* Charges for a block and returns its whole size, or 0 if it is refused. `credit` is the block it replaces.
 */
static size_t charge(size_t count, size_t size, size_t credit)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        return 0;
    bytes += sizeof(struct prefix);
    if (atomic_fetch_add(&used, bytes) + bytes - credit > limit) {
        used -= bytes;
        exceeded = true;
        return 0;
    }
    return bytes;
}

static void *settle(struct prefix *prefix, size_t bytes, size_t credit)
{
    used -= prefix ? credit : bytes;
    if (!prefix) {
        starved = true;
        return NULL;
    }
    prefix->size = bytes;
    return prefix + 1;
}

void *rt_allocate(size_t count, size_t size)
{
    size_t bytes = charge(count, size, 0);
    return bytes ? settle(calloc(1, bytes), bytes, 0) : NULL;
}

void *rt_reallocate(void *block, size_t count, size_t size)
{
    struct prefix *old = block ? (struct prefix *)block - 1 : NULL;
    size_t credit = old ? old->size : 0;
    size_t bytes = charge(count, size, credit);
    return bytes ? settle(realloc(old, bytes), bytes, credit) : NULL;
}

void rt_free(void *block)
{
    if (!block)
        return;
    struct prefix *prefix = (struct prefix *)block - 1;
    used -= prefix->size;
    free(prefix);
}

char *rt_duplicate(const void *bytes, size_t size)
{
    char *copy = size < SIZE_MAX ? rt_allocate(size + 1, 1) : NULL;
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

int rt_grow_untouched(void *array_pointer, size_t *capacity, size_t needed, size_t size)
{
    char *array;
    memcpy(&array, array_pointer, sizeof array);
    size_t larger = RT_MAX(needed, *capacity + *capacity / 2 + 8);
    array = rt_reallocate(array, larger, size);
    if (!array)
        return -ENOMEM;
    memcpy(array_pointer, &array, sizeof array);
    *capacity = larger;
    return 0;
}

int rt_grow(void *array_pointer, size_t *capacity, size_t needed, size_t size)
{
    size_t before = *capacity;
    if (rt_grow_untouched(array_pointer, capacity, needed, size))
        return -ENOMEM;
    char *array;
    memcpy(&array, array_pointer, sizeof array);
    memset(array + before * size, 0, (*capacity - before) * size);
    return 0;
}
