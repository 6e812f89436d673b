#include "native/frame_cache.h"

#include "budget.h"

#include <string.h>

enum {
    FRAME_LIMIT = 1 << 20
};

static uint64_t writers_ended;

void rt_frame_cache_end_writer(void)
{
    writers_ended++;
}

void rt_frame_cache_free(struct rt_frame_cache *cache)
{
    rt_map_free(&cache->starts);
    rt_free(cache->frames);
    *cache = (struct rt_frame_cache){0};
}

const uint32_t *rt_frame_cache_get(struct rt_frame_cache *cache, const struct rt_writer *writer,
                                   uint64_t address)
{
    uint32_t epoch = rt_writer_epoch(writer);
    if (cache->writer != writer || cache->writers_ended != writers_ended || cache->epoch != epoch ||
        cache->count > FRAME_LIMIT) {
        rt_frame_cache_free(cache);
        cache->writer = writer;
        cache->writers_ended = writers_ended;
        cache->epoch = epoch;
    }
    uint32_t start = rt_map_get(&cache->starts, address);
    return start ? cache->frames + start - 1 : NULL;
}

void rt_frame_cache_put(struct rt_frame_cache *cache, uint64_t address, const uint32_t *frames)
{
    size_t count = 1;
    while (frames[count - 1])
        count++;
    if (RT_RESERVE(cache->frames, cache->capacity, cache->count + count) ||
        rt_map_put(&cache->starts, address, (uint32_t)cache->count + 1))
        return;
    memcpy(cache->frames + cache->count, frames, count * sizeof *frames);
    cache->count += count;
}
