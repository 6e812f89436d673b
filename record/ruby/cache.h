/* Remembers code by its address, and never answers for an address that Ruby may have reused.
 *
 * Only the collector frees or moves code, so an answer holds for as long as the collector stands still. Once
 * it has moved on, the code's witnesses are read again. Code that is first read after a collection has come
 * between the sample and now must show, by its age, that it was there when the sample was taken. */
#ifndef RT_RUBY_CACHE_H
#define RT_RUBY_CACHE_H

#include "ruby/code.h"

/* Zeroed but for `ruby` is empty. */
struct rt_cache {
    struct rt_ruby *ruby;
    struct rt_map slots; /* by address: an index in `codes`, plus 1 */
    struct rt_code **codes;
    size_t count;
    size_t capacity;
    size_t bytes;
    uint64_t next_sweep; /* by the coarse monotonic clock */

    uint64_t gc_count; /* of the sample */
    uint64_t generation;
    struct rt_code *doubted[64];
    size_t doubted_count;
};

void rt_cache_free(struct rt_cache *cache);

/* Has the methods of classes with no name read again, in case those have got one. */
void rt_cache_forget_provisional(struct rt_cache *cache);

/* Starts on a sample that was taken with the collector in this state. Earlier answers may be freed. */
void rt_cache_begin(struct rt_cache *cache, struct rt_gc_state state);

/* Announces a look-up, so that the witnesses of many frames can be read together. False if nothing is known
 * of it. */
bool rt_cache_expect(struct rt_cache *cache, uint64_t iseq, uint64_t entry);

/* NULL unless it is known and still holds. */
struct rt_code *rt_cache_find(struct rt_cache *cache, uint64_t iseq, uint64_t entry);
/* The same, but reads the code from the target if need be. */
struct rt_code *rt_cache_get(struct rt_cache *cache, uint64_t iseq, uint64_t entry);

#endif
