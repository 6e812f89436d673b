/* One process's recorded blocks of native memory, and the events that tell of them. Blocks are known by the
 * ids that the agent gave them. Threads have rings of their own, so a block's free may be read before its
 * allocation. */
#ifndef RT_MALLOC_HEAP_H
#define RT_MALLOC_HEAP_H

#include "journal.h"

/* What a thread did to a block. */
struct rt_heap_change {
    uint64_t time;
    uint64_t id;
    uint64_t size;
    uint32_t thread; /* its key; 0 to leave the event out, as while the recording is paused */
};

struct rt_heap;

/* `interval` is the agent's mean number of bytes between samples, or 0. NULL when out of memory. */
struct rt_heap *rt_heap_open(struct rt_journal *journal, uint64_t interval);
void rt_heap_close(struct rt_heap *heap);

/* `stack` is the writer's. Running out of memory is told to the journal. */
void rt_heap_allocate(struct rt_heap *heap, const struct rt_heap_change *change, uint32_t stack);
void rt_heap_free(struct rt_heap *heap, const struct rt_heap_change *change);
/* Some frees may never be told, so from now on nothing can be called leaked. */
void rt_heap_lose_track(struct rt_heap *heap);

/* Must follow each flush that begins an epoch. */
void rt_heap_begin_epoch(struct rt_heap *heap);
/* Writes what is still allocated, for the process with this key. Returns false if that isn't known. */
bool rt_heap_write_leaks(struct rt_heap *heap, uint32_t process, uint64_t time);

#endif
