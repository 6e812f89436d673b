/* How long the caches of Ruby's code and of native frames keep what they have. */
#include "ruby/cache.h"

#include "budget.h"
#include "journal.h"
#include "native/frame_cache.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The key of code that is in no method is its iseq. */
static struct rt_code *plant(struct rt_cache *cache, uint64_t iseq)
{
    struct rt_code *code = rt_allocate(1, sizeof *code);
    *code = (struct rt_code){iseq, .size = 100, .last_generation = UINT64_MAX, .is_used = true};
    assert_int_equal(RT_RESERVE(cache->codes, cache->capacity, cache->count + 1), 0);
    cache->codes[cache->count++] = code;
    cache->bytes += code->size;
    assert_int_equal(rt_map_put(&cache->slots, iseq, (uint32_t)cache->count), 0);
    return code;
}

static void let_a_minute_pass(struct rt_cache *cache)
{
    cache->next_sweep = 0;
    rt_cache_begin(cache, (struct rt_gc_state){0});
}

static void what_is_replaced_or_no_longer_asked_for_goes(void **state)
{
    (void)state;
    static struct rt_ruby ruby;
    struct rt_cache cache = {&ruby};
    plant(&cache, 8);
    plant(&cache, 16);
    struct rt_code *replacement = plant(&cache, 16);
    let_a_minute_pass(&cache);
    assert_int_equal(cache.bytes, 200);

    assert_ptr_equal(rt_cache_find(&cache, 16, 0), replacement);
    rt_cache_begin(&cache, (struct rt_gc_state){0});
    assert_int_equal(cache.bytes, 200);
    let_a_minute_pass(&cache);
    assert_int_equal(cache.bytes, 100);
    assert_null(rt_cache_find(&cache, 8, 0));
    assert_ptr_equal(rt_cache_find(&cache, 16, 0), replacement);
    rt_cache_free(&cache);
}

static void frames_end_with_their_recording(void **state)
{
    (void)state;
    struct rt_writer *writer;
    struct rt_writer_options options = {sizeof options, .fd = -1};
    assert_int_equal(rt_writer_new(&options, &(struct rt_run){0}, &writer, NULL), 0);
    struct rt_frame_cache cache = {0};
    assert_null(rt_frame_cache_get(&cache, writer, 64));
    rt_frame_cache_put(&cache, 64, (const uint32_t[]){7, 0});
    assert_int_equal(*rt_frame_cache_get(&cache, writer, 64), 7);
    /* The same writer stands for a new one at the same address. */
    rt_journal_free(&(struct rt_journal){0});
    assert_null(rt_frame_cache_get(&cache, writer, 64));
    rt_frame_cache_free(&cache);
    rt_writer_free(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_is_replaced_or_no_longer_asked_for_goes),
                                       cmocka_unit_test(frames_end_with_their_recording)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
