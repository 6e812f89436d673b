/* The writer's frames for each address, for as long as its epoch lasts. A zeroed struct is empty. */
#ifndef RT_NATIVE_FRAME_CACHE_H
#define RT_NATIVE_FRAME_CACHE_H

#include "map.h"

#include <rtrace/writer.h>

struct rt_frame_cache {
    const struct rt_writer *writer;
    uint64_t writers_ended;
    uint32_t epoch;
    struct rt_map starts; /* in `frames`, plus 1 */
    uint32_t *frames;
    size_t count;
    size_t capacity;
};

/* When a writer is freed. An image may outlive it, and the next writer have its address and its epoch. */
void rt_frame_cache_end_writer(void);
void rt_frame_cache_free(struct rt_frame_cache *cache);
/* The frames, ending with 0; or NULL. Valid until the next call. */
const uint32_t *rt_frame_cache_get(struct rt_frame_cache *cache, const struct rt_writer *writer,
                                   uint64_t address);
/* After rt_frame_cache_get found none. `frames` ends with 0. */
void rt_frame_cache_put(struct rt_frame_cache *cache, uint64_t address, const uint32_t *frames);

#endif
