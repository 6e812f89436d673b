#include "malloc/heap.h"

#include "budget.h"

#include <math.h>

/* A sample stands for a fractional number of blocks, which is kept in this many parts. */
#define PARTS 1024
/* No allocator grants more, so a larger size comes from a damaged ring. */
#define LARGEST_SIZE (UINT64_C(1) << 47)
/* In `places`: the block's free has been read, and its allocation hasn't. */
#define FREED_EARLY UINT32_MAX

struct amount {
    uint64_t bytes;
    uint64_t parts;
};

/* The live blocks that one thread allocated at one stack. */
struct site {
    struct amount amount;
    uint64_t blocks;
    uint32_t thread;
    uint32_t stack; /* in an unused site, the next of those */
};

struct block {
    uint64_t size;
    uint32_t site; /* in an unused block, the next of those */
};

/* Both arrays count from 1. */
struct rt_heap {
    struct rt_journal *journal;
    uint64_t interval;
    bool has_lost_track;
    bool has_listed;
    uint64_t spare_parts[2]; /* of allocations and of frees: what rounding has left over */

    struct rt_map places; /* by id, in `blocks` */
    struct block *blocks;
    size_t block_capacity;
    uint32_t block_count;
    uint32_t unused_block;

    struct rt_map site_ids; /* by thread and stack */
    struct site *sites;
    size_t site_capacity;
    uint32_t site_count;
    uint32_t unused_site;
};

struct rt_heap *rt_heap_open(struct rt_journal *journal, uint64_t interval)
{
    struct rt_heap *heap = rt_allocate(1, sizeof *heap);
    if (heap)
        *heap = (struct rt_heap){journal, interval};
    return heap;
}

void rt_heap_lose_track(struct rt_heap *heap)
{
    rt_map_free(&heap->places);
    rt_map_free(&heap->site_ids);
    rt_free(heap->blocks);
    rt_free(heap->sites);
    *heap = (struct rt_heap){heap->journal, heap->interval, true, heap->has_listed};
}

void rt_heap_close(struct rt_heap *heap)
{
    if (heap)
        rt_heap_lose_track(heap);
    rt_free(heap);
}

/* A block stands for the inverse of its chance of being sampled, which record/agent/malloc/hooks.c explains.
 */
static struct amount estimate(const struct rt_heap *heap, uint64_t size)
{
    size = RT_MIN(size, LARGEST_SIZE);
    if (!heap->interval)
        return (struct amount){size, PARTS};
    double blocks = fmin(-1 / expm1(-(double)(size + 1) / (double)heap->interval), (double)LARGEST_SIZE);
    return (struct amount){(uint64_t)fmin(round(blocks * (double)size), (double)RT_MAX_TIME),
                           (uint64_t)round(blocks * PARTS)};
}

static void write_change(struct rt_heap *heap, enum rt_event_kind kind, const struct rt_heap_change *change,
                         uint32_t stack)
{
    if (!change->thread)
        return;
    struct amount amount = estimate(heap, change->size);
    uint64_t *spare = &heap->spare_parts[kind == RT_EVENT_FREE];
    *spare += amount.parts;
    rt_writer_event(heap->journal->writer,
                    &(struct rt_event){kind, change->thread, change->time,
                                       .blocks = {amount.bytes, *spare / PARTS, heap->interval != 0, stack}});
    *spare %= PARTS;
    heap->journal->traced++;
}

/* These two return 0 when out of memory. */
static uint32_t find_site(struct rt_heap *heap, uint32_t thread, uint32_t stack)
{
    uint32_t id = rt_map_get(&heap->site_ids, rt_pair(thread, stack));
    if (id)
        return id;
    id = heap->unused_site;
    if (id)
        heap->unused_site = heap->sites[id].stack;
    else if (RT_RESERVE(heap->sites, heap->site_capacity, (size_t)heap->site_count + 2))
        return 0;
    else
        id = ++heap->site_count;
    heap->sites[id] = (struct site){.thread = thread, .stack = stack};
    return rt_map_put(&heap->site_ids, rt_pair(thread, stack), id) ? 0 : id;
}

static uint32_t add_block(struct rt_heap *heap, struct block block)
{
    uint32_t place = heap->unused_block;
    if (place)
        heap->unused_block = heap->blocks[place].site;
    else if (heap->block_count == FREED_EARLY - 1 ||
             RT_RESERVE(heap->blocks, heap->block_capacity, (size_t)heap->block_count + 2))
        return 0;
    else
        place = ++heap->block_count;
    heap->blocks[place] = block;
    return place;
}

static bool keep(struct rt_heap *heap, const struct rt_heap_change *change, uint32_t stack)
{
    uint32_t id = find_site(heap, change->thread, stack);
    uint32_t place = id ? add_block(heap, (struct block){change->size, id}) : 0;
    if (!place || rt_map_put(&heap->places, change->id, place))
        return false;
    struct amount amount = estimate(heap, change->size);
    struct site *site = &heap->sites[id];
    site->amount.bytes += amount.bytes;
    site->amount.parts += amount.parts;
    site->blocks++;
    return true;
}

static void forget(struct rt_heap *heap, uint64_t id, uint32_t place)
{
    rt_map_remove(&heap->places, id);
    if (place == FREED_EARLY)
        return;
    struct block *block = &heap->blocks[place];
    struct amount amount = estimate(heap, block->size);
    struct site *site = &heap->sites[block->site];
    site->amount.bytes -= amount.bytes;
    site->amount.parts -= amount.parts;
    site->blocks--;
    block->site = heap->unused_block;
    heap->unused_block = place;
}

static void run_out_of_memory(struct rt_heap *heap)
{
    rt_heap_lose_track(heap);
    heap->journal->is_out_of_memory = true;
}

void rt_heap_allocate(struct rt_heap *heap, const struct rt_heap_change *change, uint32_t stack)
{
    write_change(heap, RT_EVENT_MALLOC, change, stack);
    uint32_t place = rt_map_get(&heap->places, change->id);
    if (place)
        forget(heap, change->id, place);
    else if (!heap->has_lost_track && !keep(heap, change, stack))
        run_out_of_memory(heap);
}

void rt_heap_free(struct rt_heap *heap, const struct rt_heap_change *change)
{
    write_change(heap, RT_EVENT_FREE, change, 0);
    uint32_t place = rt_map_get(&heap->places, change->id);
    if (place)
        forget(heap, change->id, place);
    else if (!heap->has_lost_track && rt_map_put(&heap->places, change->id, FREED_EARLY))
        run_out_of_memory(heap);
}

void rt_heap_begin_epoch(struct rt_heap *heap)
{
    rt_map_free(&heap->site_ids);
    heap->unused_site = 0;
    for (uint32_t id = 1; id <= heap->site_count; id++) {
        struct site *site = &heap->sites[id];
        if (!site->blocks) {
            site->stack = heap->unused_site;
            heap->unused_site = id;
            continue;
        }
        site->stack = rt_writer_carry_stack(heap->journal->writer, site->stack);
        if (rt_map_put(&heap->site_ids, rt_pair(site->thread, site->stack), id))
            run_out_of_memory(heap);
    }
}

bool rt_heap_write_leaks(struct rt_heap *heap, uint32_t process, uint64_t time)
{
    struct rt_event event = {RT_EVENT_LEAKED, .time = time, .leaked.process = process};
    bool has_any = false;
    for (uint32_t id = 1; id <= heap->site_count; id++) {
        const struct site *site = &heap->sites[id];
        if (!site->blocks || !site->thread)
            continue;
        event.leaked.bytes = RT_MIN(site->amount.bytes, RT_MAX_TIME);
        event.leaked.count = (site->amount.parts + PARTS / 2) / PARTS;
        event.leaked.samples = heap->interval ? (uint32_t)site->blocks : 0;
        event.leaked.stack = site->stack;
        event.leaked.thread = site->thread;
        rt_writer_event(heap->journal->writer, &event);
        has_any = true;
    }
    /* Even when nothing is known, an earlier piece's list must not pass for the last word. */
    if (!has_any && (!heap->has_lost_track || heap->has_listed))
        rt_writer_event(heap->journal->writer, &event);
    heap->has_listed |= !heap->has_lost_track;
    return !heap->has_lost_track;
}
