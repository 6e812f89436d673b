/* How long the recorder keeps Ruby's code, native frames, and the origins of objects. */
#include "ruby/cache.h"

#include "budget.h"
#include "journal.h"
#include "native/frame_cache.h"
#include "trace/retained.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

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

static void origins_go_with_their_last_object(void **state)
{
    (void)state;
    struct rt_retained retained = {0};
    /* Of each thread's two objects, only those of every thousandth stay. */
    for (uint32_t thread = 1; thread <= 50000; thread++) {
        uint32_t place = thread % 1000 ? 0 : thread / 1000 * 2;
        for (uint32_t each = 0; each < 2; each++)
            assert_true(rt_retained_add(&retained, place + each, (struct rt_origin){thread, 1, 1}));
    }
    assert_in_range(retained.origins.count, 51, 1200);
    /* The first two places, and those of the threads up to 25,000. */
    for (uint32_t place = 0; place < 52; place++)
        rt_retained_remove(&retained, place);
    uint64_t expected = 26000;
    for (uint32_t id = 1; id <= retained.origins.count; id++) {
        struct rt_origin origin;
        memcpy(&origin, rt_interner_get(&retained.origins, id, NULL), sizeof origin);
        assert_int_equal(retained.counts[id], origin.thread == expected ? 2 : 0);
        expected += origin.thread == expected ? 1000 : 0;
    }
    assert_int_equal(expected, 51000);
    rt_retained_free(&retained);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_is_replaced_or_no_longer_asked_for_goes),
                                       cmocka_unit_test(frames_end_with_their_recording),
                                       cmocka_unit_test(origins_go_with_their_last_object)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
