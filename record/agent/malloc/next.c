#include "agent/malloc/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define ALIGNMENT _Alignof(max_align_t)

/* Starting a thread allocates, so all of this is over before there is a second one. It is volatile because
 * glibc declares dlsym a leaf, which would let the compiler assume that it never calls back. */
static volatile enum {
    UNKNOWN,
    SEARCHING,
    FOUND
} progress;
_Alignas(ALIGNMENT) char rt_reserve[RT_RESERVE_SIZE];
static size_t reserve_used;

static void *refuse(size_t size)
{
    (void)size;
    errno = ENOMEM;
    return NULL;
}

static void *refuse_aligned(size_t alignment, size_t size)
{
    (void)alignment;
    return refuse(size);
}

static int refuse_posix(void **block, size_t alignment, size_t size)
{
    (void)block, (void)alignment, (void)size;
    return ENOMEM;
}

static void *allocate_early(size_t size)
{
    if (size >= RT_RESERVE_SIZE - reserve_used)
        return refuse(size);
    void *block = rt_reserve + reserve_used;
    reserve_used += (size / ALIGNMENT + 1) * ALIGNMENT;
    return block;
}

static void *allocate_zeros_early(size_t count, size_t size)
{
    return size && count > SIZE_MAX / size ? refuse(size) : allocate_early(count * size);
}

static void *reallocate_early(void *block, size_t size)
{
    return block ? refuse(size) : allocate_early(size);
}

/* A block that we never saw, from an allocator that was called by another name. */
static void free_early(void *block)
{
    if (block && rt_next_find() && rt_next.free != free_early)
        rt_next.free(block);
}

struct rt_allocator rt_next = {allocate_early, allocate_zeros_early, reallocate_early, refuse_posix,
                               refuse_aligned, refuse_aligned,       refuse,           refuse,
                               free_early};

/* The block's size isn't kept, but what follows it in the reserve can be read. */
void *rt_reserve_move(void *block, size_t size)
{
    size_t readable = (size_t)(rt_reserve + RT_RESERVE_SIZE - (char *)block);
    void *moved = rt_next.malloc(size);
    return moved ? memmove(moved, block, size < readable ? size : readable) : NULL;
}

/* What the C library lacks, as musl does pvalloc, goes on being refused. */
static void find(void *function, const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    if (found)
        memcpy(function, &found, sizeof found);
    else
        dlerror();
}

bool rt_next_find(void)
{
    if (progress != UNKNOWN)
        return progress == FOUND;
    progress = SEARCHING;
    int saved_errno = errno;
    struct rt_allocator found = rt_next;
    find(&found.malloc, "malloc");
    find(&found.calloc, "calloc");
    find(&found.realloc, "realloc");
    find(&found.posix_memalign, "posix_memalign");
    find(&found.aligned_alloc, "aligned_alloc");
    find(&found.memalign, "memalign");
    find(&found.valloc, "valloc");
    find(&found.pvalloc, "pvalloc");
    find(&found.free, "free");
    rt_next = found;
    errno = saved_errno;
    progress = FOUND;
    return true;
}
