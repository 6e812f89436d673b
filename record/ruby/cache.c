#include "ruby/cache.h"

#include "budget.h"
#include "units.h"

enum {
    CACHE_BYTES = 6 << 20,
    MOST_BYTES = 64 << 20, /* it is emptied only between samples, and each frame may have 32 MB of lines */
    GC_MODE_MASK = 3,
    GC_MODE_MARKING = 1,
    CHECKS_TO_SETTLE = 8,
    TRUSTED_GENERATIONS = 32
};

/* Code that was freed or moved is never asked for again, and nothing else tells it apart. */
static const uint64_t sweep_interval = 60 * RT_SECOND;

void rt_cache_free(struct rt_cache *cache)
{
    for (size_t index = 0; index < cache->count; index++)
        rt_code_free(cache->codes[index]);
    rt_free(cache->codes);
    rt_map_free(&cache->slots);
    *cache = (struct rt_cache){.ruby = cache->ruby, .generation = cache->generation};
}

static bool is_marking(struct rt_gc_state state)
{
    return (state.flags & GC_MODE_MASK) == GC_MODE_MARKING;
}

static uint64_t key_of(uint64_t iseq, uint64_t entry)
{
    return iseq ^ entry * 0x9e3779b97f4a7c15;
}

static struct rt_code *look_up(const struct rt_cache *cache, uint64_t iseq, uint64_t entry)
{
    uint32_t slot = rt_map_get(&cache->slots, key_of(iseq, entry));
    struct rt_code *code = slot ? cache->codes[slot - 1] : NULL;
    return code && code->iseq == iseq && code->entry == entry ? code : NULL;
}

/* Frees what hasn't been asked for since the last time. */
static void sweep(struct rt_cache *cache)
{
    size_t kept = 0;
    for (size_t index = 0; index < cache->count; index++) {
        struct rt_code *code = cache->codes[index];
        uint64_t key = key_of(code->iseq, code->entry);
        bool is_listed = rt_map_get(&cache->slots, key) == index + 1;
        if (is_listed && code->is_used && !rt_map_put(&cache->slots, key, (uint32_t)kept + 1)) {
            code->is_used = false;
            cache->codes[kept++] = code;
            continue;
        }
        if (is_listed)
            rt_map_remove(&cache->slots, key);
        cache->bytes -= code->size;
        rt_code_free(code);
    }
    cache->count = kept;
}

void rt_cache_begin(struct rt_cache *cache, struct rt_gc_state state)
{
    while (cache->doubted_count)
        cache->doubted[--cache->doubted_count]->is_being_checked = false;
    if (cache->bytes > CACHE_BYTES)
        rt_cache_free(cache);
    uint64_t now = rt_read_clock(CLOCK_MONOTONIC_COARSE);
    if (now >= cache->next_sweep) {
        cache->next_sweep = now + sweep_interval;
        sweep(cache);
    }
    cache->gc_count = state.count;
    if (!cache->ruby->gc_flags) {
        cache->generation++;
        return;
    }
    /* A cycle is counted when it starts. What is seen before its marking and moving are over may yet go. */
    bool is_settled = !rt_ruby_is_collecting(cache->ruby, state) && !is_marking(state);
    cache->generation = (state.count + 1) * 2 + is_settled;
}

void rt_cache_forget_provisional(struct rt_cache *cache)
{
    for (size_t index = 0; index < cache->count; index++) {
        const struct rt_code *code = cache->codes[index];
        if (code->is_provisional && look_up(cache, code->iseq, code->entry) == code)
            rt_map_remove(&cache->slots, key_of(code->iseq, code->entry));
    }
}

static bool holds(const struct rt_cache *cache, const struct rt_code *code)
{
    return code->last_generation >= cache->generation && code->first_gc_count <= cache->gc_count;
}

/* Reads the witnesses of the doubted codes. Those that pass hold for this sample; the rest are forgotten. */
static void check_doubted(struct rt_cache *cache)
{
    enum {
        MOST = RT_COUNT(cache->doubted) * RT_WITNESS_COUNT
    };
    struct rt_read reads[MOST];
    uint8_t bytes[MOST * RT_WITNESS_SIZE];
    size_t count = 0;
    uint8_t *into = bytes;
    for (size_t index = 0; index < cache->doubted_count; index++) {
        const struct rt_witnesses *witnesses = &cache->doubted[index]->witnesses;
        for (size_t each = 0; each < witnesses->count; into += witnesses->sizes[each++])
            reads[count++] = (struct rt_read){witnesses->addresses[each], witnesses->sizes[each], into};
    }
    rt_memory_read_many(cache->ruby->pid, reads, count);

    const struct rt_read *read = reads;
    for (size_t index = 0; index < cache->doubted_count; index++) {
        struct rt_code *code = cache->doubted[index];
        uint64_t hash = 0;
        for (const struct rt_read *end = read + code->witnesses.count; read < end && read < reads + count;
             read++)
            hash = rt_witness_hash(hash, read->into, read->is_done ? read->size : 0);
        code->is_being_checked = false;
        if (hash != code->witnesses.hash) {
            rt_map_remove(&cache->slots, key_of(code->iseq, code->entry));
            continue;
        }
        /* A frame of Ruby code is found by two addresses and checked against a third. Once such code has
         * proved long-lived, other code can't take over all three within a few collections. */
        bool is_lasting = code->iseq && code->witnesses.entry_hash && code->checks_passed >= CHECKS_TO_SETTLE;
        code->last_generation =
            cache->generation + (is_lasting && cache->ruby->gc_flags ? TRUSTED_GENERATIONS : 0);
        if (++code->checks_passed == CHECKS_TO_SETTLE && code->witnesses.entry_hash) {
            code->witnesses.hash = code->witnesses.entry_hash;
            code->witnesses.count = 1;
        }
    }
    cache->doubted_count = 0;
}

static void doubt(struct rt_cache *cache, struct rt_code *code)
{
    code->is_being_checked = true;
    cache->doubted[cache->doubted_count++] = code;
    if (cache->doubted_count == RT_COUNT(cache->doubted))
        check_doubted(cache);
}

bool rt_cache_expect(struct rt_cache *cache, uint64_t iseq, uint64_t entry)
{
    struct rt_code *code = look_up(cache, iseq, entry);
    if (code && code->last_generation < cache->generation && !code->is_being_checked)
        doubt(cache, code);
    return code != NULL;
}

struct rt_code *rt_cache_find(struct rt_cache *cache, uint64_t iseq, uint64_t entry)
{
    struct rt_code *code = look_up(cache, iseq, entry);
    if (code)
        code->is_used = true;
    if (code && !holds(cache, code)) {
        rt_cache_expect(cache, iseq, entry);
        check_doubted(cache);
    }
    return code && holds(cache, code) ? code : NULL;
}

struct rt_code *rt_cache_get(struct rt_cache *cache, uint64_t iseq, uint64_t entry)
{
    struct rt_code *code = rt_cache_find(cache, iseq, entry);
    if (code || cache->bytes > MOST_BYTES || RT_RESERVE(cache->codes, cache->capacity, cache->count + 1))
        return code;
    code = rt_code_read(cache->ruby, iseq, entry);
    if (!code)
        return NULL;
    /* What it replaces stays in `codes`, because this sample's frames may point to it. */
    cache->codes[cache->count++] = code;
    cache->bytes += code->size;
    code->is_used = true;
    if (rt_map_put(&cache->slots, key_of(iseq, entry), (uint32_t)cache->count))
        return NULL;

    /* A cycle that began after the sample and is still marking has freed nothing. */
    struct rt_gc_state state = rt_ruby_read_gc(cache->ruby);
    uint64_t gc_count = state.count - (state.count > cache->gc_count && is_marking(state));
    code->first_gc_count = code->age == RT_AGE_OLD ? 0 : gc_count - RT_MIN(code->age, gc_count);
    if (gc_count == cache->gc_count) {
        code->last_generation = cache->generation;
    } else {
        /* It may have been freed while it was being read. */
        doubt(cache, code);
        check_doubted(cache);
    }
    return holds(cache, code) ? code : NULL;
}
