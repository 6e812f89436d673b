/* Allocation against one budget for the whole process, so that no input can make a tool use up the
 * machine. Memory from here goes back through rt_free, never free. Thread-safe. */
#ifndef RT_BUDGET_H
#define RT_BUDGET_H

#include <stdbool.h>
#include <stddef.h>

#define RT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RT_MAX(a, b) ((a) > (b) ? (a) : (b))

/* There is no limit until a program sets one. */
void rt_budget_set(size_t bytes);
size_t rt_budget_limit(void);
size_t rt_budget_used(void);
/* Whether the budget, rather than the system, has refused an allocation since it was last set. */
bool rt_budget_exceeded(void);
/* Whether the system has ever refused one. */
bool rt_budget_starved(void);

/* Zeroed memory for `count` items, or NULL. */
void *rt_allocate(size_t count, size_t size);
/* As realloc: the added bytes are not zeroed, and on failure the old block stays valid. */
void *rt_reallocate(void *block, size_t count, size_t size);
void rt_free(void *block);
/* A NUL-terminated copy of `size` bytes, or NULL. */
char *rt_duplicate(const void *bytes, size_t size);

/* Makes room for `needed` items in a growing array, zeroing the new ones. Returns 0 or -ENOMEM. */
#define RT_RESERVE(array, capacity, needed) \
    ((size_t)(needed) <= (capacity) ? 0     \
                                    : rt_grow(&(array), &(capacity), needed, sizeof(__typeof__(*(array)))))
int rt_grow(void *array_pointer, size_t *capacity, size_t needed, size_t size);
/* The same, but the new elements are not zeroed, and so take no memory until they are used. */
int rt_grow_untouched(void *array_pointer, size_t *capacity, size_t needed, size_t size);

#endif
