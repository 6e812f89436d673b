/* The budget, buffers, the map and the interner. */
#include "format_support.h"

#include "interner.h"

#include <stdio.h>

/* Every test ends with all its memory given back. */
static int lift_limit(void **state)
{
    (void)state;
    rt_budget_set(SIZE_MAX);
    return rt_budget_used() != 0;
}

static void the_budget_refuses_and_refunds(void **state)
{
    (void)state;
    assert_null(rt_allocate(SIZE_MAX / 2 + 2, 2));
    assert_null(rt_allocate(SIZE_MAX, 1));
    assert_null(rt_duplicate("", SIZE_MAX));
    rt_budget_set(1000);
    char *block = rt_duplicate("abc", 2);
    /* Growing is charged for the difference only. */
    block = rt_reallocate(rt_reallocate(block, 600, 1), 900, 1);
    assert_string_equal(block, "ab");
    assert_false(rt_budget_exceeded());
    size_t used = rt_budget_used();
    assert_null(rt_reallocate(block, 1000, 1));
    assert_null(rt_allocate(100, 1));
    assert_true(rt_budget_exceeded());
    assert_int_equal(rt_budget_used(), used);
    assert_string_equal(block, "ab");
    rt_free(block);
    rt_free(NULL);
}

static void a_growing_array_is_zeroed(void **state)
{
    (void)state;
    size_t *array = NULL;
    size_t capacity = 0;
    for (size_t index = 0; index < 1000; index++) {
        if (RT_RESERVE(array, capacity, index + 1) || !array) {
            fail();
            return;
        }
        assert_int_equal(array[index], 0);
        array[index] = ~index;
    }
    assert_int_equal(RT_RESERVE(array, capacity, SIZE_MAX / 4), -ENOMEM);
    assert_int_equal(array[999], ~(size_t)999);
    rt_free(array);
}

static void a_buffer_appends(void **state)
{
    (void)state;
    struct rt_buffer buffer = {0};
    rt_buffer_put(&buffer, NULL, 0);
    assert_string_equal(rt_buffer_string(&buffer), "");
    const uint64_t values[] = {0, 127, 128, UINT64_MAX};
    for (size_t index = 0; index < RT_COUNT(values); index++)
        rt_buffer_put_varint(&buffer, values[index]);
    assert_int_equal(buffer.size, 14);
    assert_memory_equal(buffer.bytes, "\0\x7f\x80\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 14);
    for (int width = 1; width < 600; width++) {
        rt_buffer_free(&buffer);
        rt_buffer_put_string(&buffer, "<");
        rt_buffer_printf(&buffer, "%*d", width, 7);
        rt_buffer_put_byte(&buffer, '>');
        assert_int_equal(strlen(rt_buffer_string(&buffer)), width + 2);
        assert_string_equal(buffer.bytes + width, "7>");
    }
    rt_buffer_free(&buffer);
}

static void a_buffer_remembers_a_failure(void **state)
{
    (void)state;
    struct rt_buffer buffer = {0};
    assert_false(rt_buffer_reserve(&buffer, SIZE_MAX));
    rt_budget_set(0);
    assert_string_equal(rt_buffer_string(&buffer), "");
    rt_buffer_clear(&buffer);
    rt_budget_set(1000);
    rt_buffer_put_string(&buffer, "a");
    assert_false(buffer.failed);
    rt_buffer_printf(&buffer, "%2000d", 1);
    rt_buffer_put_string(&buffer, "b");
    assert_true(buffer.failed);
    assert_string_equal(rt_buffer_string(&buffer), "ab");
    rt_buffer_free(&buffer);
}

/* Small maps wrap around often, which is where removal goes wrong. */
static void the_map_agrees_with_an_array(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (uint32_t keys = 1; keys < 200; keys++) {
        struct rt_map map = {0};
        uint32_t model[200] = {0};
        size_t count = 0;
        for (uint32_t turn = 1; turn < 1000; turn++) {
            uint32_t key = random_below(&seed, keys);
            assert_int_equal(rt_map_get(&map, rt_pair(key, 0)), model[key]);
            count -= model[key] != 0;
            model[key] = random_below(&seed, 3) ? turn : 0;
            count += model[key] != 0;
            if (model[key])
                assert_int_equal(rt_map_put(&map, rt_pair(key, 0), turn), 0);
            else
                rt_map_remove(&map, rt_pair(key, 0));
            assert_int_equal(map.count, count);
        }
        rt_map_free(&map);
    }
}

static void the_interner_tells_bytes_apart(void **state)
{
    (void)state;
    static const char zeros[40];
    struct rt_interner interner = {0};
    assert_int_equal(rt_interner_find(&interner, NULL, 0), 0);
    for (size_t turn = 0; turn < 2 * sizeof zeros; turn++) {
        size_t size = turn % sizeof zeros;
        assert_int_equal(rt_interner_add(&interner, size ? zeros : NULL, size), size + 1);
        size_t stored;
        assert_memory_equal(rt_interner_get(&interner, size + 1, &stored), zeros, size + 1);
        assert_int_equal(stored, size);
    }
    assert_int_equal(interner.count, sizeof zeros);
    assert_int_equal(rt_interner_find(&interner, zeros, sizeof zeros), 0);
    rt_interner_free(&interner);
}

static void the_interner_outlives_a_failure(void **state)
{
    (void)state;
    struct rt_interner interner = {0};
    char name[16];
    size_t failures = 0;
    rt_budget_set(0);
    for (uint32_t id = 1; id <= 2000; id++) {
        size_t size = (size_t)snprintf(name, sizeof name, "name %u", id);
        for (; !rt_interner_add(&interner, name, size); failures++) {
            assert_int_equal(rt_interner_find(&interner, name, size), 0);
            rt_budget_set(rt_budget_limit() + 16);
        }
    }
    assert_true(failures);
    for (uint32_t id = 1; id <= 2000; id++) {
        assert_int_equal(
            rt_interner_find(&interner, name, (size_t)snprintf(name, sizeof name, "name %u", id)), id);
        assert_string_equal(rt_interner_get(&interner, id, NULL), name);
    }
    rt_interner_free(&interner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_budget_refuses_and_refunds, lift_limit),
        cmocka_unit_test_teardown(a_growing_array_is_zeroed, lift_limit),
        cmocka_unit_test_teardown(a_buffer_appends, lift_limit),
        cmocka_unit_test_teardown(a_buffer_remembers_a_failure, lift_limit),
        cmocka_unit_test_teardown(the_map_agrees_with_an_array, lift_limit),
        cmocka_unit_test_teardown(the_interner_tells_bytes_apart, lift_limit),
        cmocka_unit_test_teardown(the_interner_outlives_a_failure, lift_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
