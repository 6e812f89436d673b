/* The allocator that the program would use without us: libc's, or another that is loaded after us. */
#ifndef RT_AGENT_MALLOC_NEXT_H
#define RT_AGENT_MALLOC_NEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_allocator {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
    void (*free)(void *block);
};

/* Always callable. Until rt_next_find has returned, it serves what dlsym itself allocates from the reserve.
 */
extern struct rt_allocator rt_next __attribute__((visibility("hidden")));

/* Does nothing the second time. False while it is at work further up the stack. */
bool rt_next_find(void);

enum {
    RT_RESERVE_SIZE = 16384
};

extern char rt_reserve[RT_RESERVE_SIZE] __attribute__((visibility("hidden")));

/* Such a block is never freed, and must not reach the real allocator. */
static inline bool rt_is_in_reserve(const void *block)
{
    return (uintptr_t)block - (uintptr_t)rt_reserve < RT_RESERVE_SIZE;
}

/* realloc, for such a block. */
void *rt_reserve_move(void *block, size_t size);

#endif
