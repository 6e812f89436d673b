/* The malloc family, in front of the real one.
 *
 * Each thread has a budget of bytes that it may allocate unrecorded, which is always 0 if every block is
 * wanted. Budgets are drawn from an exponential distribution, so a block's chance of being sampled depends on
 * nothing but its size. A block costs one byte more than its size, which gives empty ones a chance too. */
#include "agent/malloc/next.h"
#include "agent/malloc/report.h"
#include "agent/offer.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define RARE __attribute__((noinline))

/* How much a thread allocates before it asks again whether anyone records. */
#define IDLE_BUDGET 4096

static _Thread_local struct {
    uint64_t budget;
    uint64_t random;
    bool has_drawn; /* the budget came by chance, so the block that exhausts it is a sample */
    bool is_busy;   /* what is allocated meanwhile is our own, or part of a block that is being recorded */
} self __attribute__((tls_model("initial-exec")));

/* SplitMix64. */
static uint64_t next_random(void)
{
    if (!self.random) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        self.random = rt_block_hash((uintptr_t)&self) + (uint64_t)now.tv_nsec;
    }
    uint64_t value = self.random += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* Minus the logarithm of a uniform fraction, to about 1e-9. The program may not have loaded libm. */
static double draw_exponential(void)
{
    uint64_t bits = next_random() | 1;
    int zeros = __builtin_clzll(bits);
    double fraction = (double)(bits << zeros) * 0x1p-64;
    double ratio = (1 - fraction) / (1 + fraction);
    double series = 0;
    for (int power = 17; power > 0; power -= 2)
        series = series * ratio * ratio + 1.0 / power;
    return zeros * 0.6931471805599453 + 2 * ratio * series;
}

static uint64_t draw_budget(uint64_t interval)
{
    double budget = interval ? draw_exponential() * (double)interval : 0;
    return budget < 0x1p63 ? (uint64_t)budget : INT64_MAX;
}

static inline bool fits_budget(size_t size)
{
    if (__builtin_expect(size >= self.budget, 0))
        return false;
    self.budget -= size + 1;
    return true;
}

/* One call of the family that is more than passed on. */
struct call {
    bool is_nested;
    bool is_recorded;
    uint64_t size;
    const void *caller;
    uint64_t
        budget; /* for afterwards: until then it is 0, so that nested calls come here and see `is_busy` */
};

static void choose(struct call *call)
{
    uint64_t interval;
    if (!rt_report_is_wanted(&interval)) {
        self.has_drawn = false;
        /* This early in a program's start, it is too soon to tell. */
        call->budget = environ ? IDLE_BUDGET : 0;
        return;
    }
    if (!self.has_drawn)
        call->budget = draw_budget(interval);
    self.has_drawn = true;
    call->is_recorded = call->size >= call->budget;
    call->budget = call->is_recorded ? draw_budget(interval) : call->budget - call->size - 1;
}

static struct call enter(size_t size)
{
    struct call call = {.is_nested = self.is_busy || !rt_next_find(), .size = size, .budget = self.budget};
    if (!call.is_nested) {
        self.is_busy = true;
        self.budget = 0;
    }
    return call;
}

static inline __attribute__((always_inline)) struct call begin_allocating(size_t size)
{
    bool fits = fits_budget(size);
    struct call call = enter(size);
    if (!call.is_nested && !fits) {
        call.caller = __builtin_return_address(0);
        int saved_errno = errno;
        choose(&call);
        errno = saved_errno;
    }
    return call;
}

static void record(const struct call *call, void *address)
{
    struct rt_block block = {(uintptr_t)address, 0, call->size};
    struct rt_block replaced;
    if (!rt_blocks_add(&block, &replaced))
        rt_report_loss();
    if (replaced.id)
        rt_report_free(&replaced);
    if (block.id && !rt_report_allocation(&block, call->caller))
        rt_blocks_take(address);
}

/* Returns `block`, which is what the call allocated, or NULL. `freed` has id 0 unless it freed a recorded
 * one. */
static void *leave(const struct call *call, void *block, struct rt_block freed)
{
    if (call->is_nested)
        return block;
    int saved_errno = errno;
    if (freed.id)
        rt_report_free(&freed);
    if (block && call->is_recorded)
        record(call, block);
    errno = saved_errno;
    self.budget = call->budget;
    self.is_busy = false;
    return block;
}

static void *finish(const struct call *call, void *block)
{
    return leave(call, block, (struct rt_block){0});
}

/* Before the block is given back, since another thread may then get its address at once. */
static struct rt_block take(const struct call *call, void *block)
{
    return block && !call->is_nested && rt_blocks_may_have(block) ? rt_blocks_take(block)
                                                                  : (struct rt_block){0};
}

static RARE void *malloc_slowly(size_t size)
{
    struct call call = begin_allocating(size);
    return finish(&call, rt_next.malloc(size));
}

RT_EXPORTED void *malloc(size_t size)
{
    return fits_budget(size) ? rt_next.malloc(size) : malloc_slowly(size);
}

static RARE void *calloc_slowly(size_t count, size_t size)
{
    struct call call = begin_allocating(count * size);
    return finish(&call, rt_next.calloc(count, size));
}

/* If the product overflows, the allocator refuses and nothing is recorded. */
RT_EXPORTED void *calloc(size_t count, size_t size)
{
    return fits_budget(count * size) ? rt_next.calloc(count, size) : calloc_slowly(count, size);
}

static RARE void free_slowly(void *block)
{
    struct call call = enter(0);
    struct rt_block freed = take(&call, block);
    rt_next.free(block);
    leave(&call, NULL, freed);
}

RT_EXPORTED void free(void *block)
{
    if (rt_is_in_reserve(block))
        return;
    if (rt_blocks_may_have(block))
        free_slowly(block);
    else
        rt_next.free(block);
}

static void put_back(struct rt_block *block)
{
    int saved_errno = errno;
    struct rt_block replaced;
    if (!rt_blocks_add(block, &replaced))
        rt_report_loss();
    errno = saved_errno;
}

static RARE void *realloc_slowly(void *block, size_t size)
{
    struct call call = begin_allocating(size);
    struct rt_block freed = take(&call, block);
    void *moved = rt_next.realloc(block, size);
    /* With size 0, NULL means that the block was freed. */
    if (moved || !size || !freed.id)
        return leave(&call, moved, freed);
    put_back(&freed);
    return finish(&call, NULL);
}

static void *reallocate(void *block, size_t size)
{
    if (rt_is_in_reserve(block))
        return rt_reserve_move(block, size);
    return !rt_blocks_may_have(block) && fits_budget(size) ? rt_next.realloc(block, size)
                                                           : realloc_slowly(block, size);
}

RT_EXPORTED void *realloc(void *block, size_t size)
{
    return reallocate(block, size);
}

/* Not passed on by this name: libc's would call realloc, and so come here twice. */
RT_EXPORTED void *reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes))
        return reallocate(block, bytes);
    errno = ENOMEM;
    return NULL;
}

RT_EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    struct call call = begin_allocating(size);
    int result = rt_next.posix_memalign(block, alignment, size);
    finish(&call, result ? NULL : *block);
    return result;
}

RT_EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    struct call call = begin_allocating(size);
    return finish(&call, rt_next.aligned_alloc(alignment, size));
}

RT_EXPORTED void *memalign(size_t alignment, size_t size)
{
    struct call call = begin_allocating(size);
    return finish(&call, rt_next.memalign(alignment, size));
}

RT_EXPORTED void *valloc(size_t size)
{
    struct call call = begin_allocating(size);
    return finish(&call, rt_next.valloc(size));
}

RT_EXPORTED void *pvalloc(size_t size)
{
    struct call call = begin_allocating(size);
    return finish(&call, rt_next.pvalloc(size));
}
