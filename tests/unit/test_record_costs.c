/* A target's memory and records can ask for far more than their size. What they get is bounded. */
#include "budget.h"
#include "ruby/cache.h"
#include "ruby/threads.h"
#include "trace/retained.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

static void a_far_place_takes_no_more_memory_than_a_near_one(void **state)
{
    (void)state;
    static const uint32_t places[] = {1, 63, 64, 1 << 27, UINT32_MAX};
    struct rt_retained retained = {0};
    size_t before = rt_budget_used();
    for (size_t index = 0; index < RT_COUNT(places); index++)
        assert_true(rt_retained_add(&retained, places[index], (struct rt_origin){1, 2, 3}));
    assert_in_range(rt_budget_used() - before, 1, 64 << 10);
    rt_retained_remove(&retained, 2);
    rt_retained_remove(&retained, 1 << 26);
    for (size_t index = 0; index < RT_COUNT(places); index++) {
        assert_int_equal(retained.counts[1], RT_COUNT(places) - index);
        rt_retained_remove(&retained, places[index]);
    }
    assert_int_equal(retained.counts[1], 0);
    rt_retained_free(&retained);
}

/* A Ruby whose structs are in this process. */
static struct rt_ruby own_ruby(void)
{
    struct rt_ruby ruby = {getpid()};
    assert_int_equal(rt_layout_built_in("3.4.8", &ruby.layout, 1), 1);
    return ruby;
}

static void set(uint64_t *words, uint32_t offset, uint64_t value)
{
    memcpy((char *)words + offset, &value, value > UINT32_MAX ? 8 : 4);
}

static void a_circle_of_ractors_is_walked_once(void **state)
{
    (void)state;
    static uint64_t ractors[3][128];
    struct rt_ruby ruby = own_ruby();
    uint32_t node = ruby.layout.ractor_node;
    ruby.main_ractor = (uintptr_t)ractors[0];
    for (size_t back_to = 0; back_to < RT_COUNT(ractors); back_to++) {
        for (size_t index = 0; index < RT_COUNT(ractors); index++) {
            set(ractors[index], node, (uintptr_t)ractors[index == 2 ? back_to : index + 1] + node);
            set(ractors[index], node + 8, (uintptr_t)ractors[(index + 2) % 3] + node);
        }
        struct rt_scheduler scheduler = {0};
        assert_false(rt_scheduler_read(&scheduler, &ruby));
        assert_int_equal(scheduler.ractor_count, RT_COUNT(ractors));
        rt_scheduler_free(&scheduler);
    }
}

enum {
    POSITIONS = 1 << 18,
    FRAMES = 100, /* each with 2 MB of lines */
};

static void one_stack_of_huge_methods_has_a_limit(void **state)
{
    (void)state;
    static uint64_t iseqs[FRAMES][5], body[64], label[5], entries[POSITIONS * 2], index[POSITIONS / 32];
    struct rt_ruby ruby = own_ruby();
    const struct rt_layout *layout = &ruby.layout;
    label[0] = layout->type_string;
    set(label, layout->string_size, 1);
    set(label, layout->string_embedded, 'a');
    /* Each position is on a line of its own. */
    memset(index + 6, 0xff, sizeof index - 6 * sizeof *index);
    for (uint32_t position = 0; position < POSITIONS; position++) {
        set(entries, position * layout->line_entry_size + layout->line_entry_line, position);
        if (position < 54)
            index[position / 9] |= (uint64_t)(position + 1) << position % 9 * 7;
    }
    set(body, layout->body_code_size, POSITIONS);
    set(body, layout->body_line_count, POSITIONS);
    set(body, layout->body_lines, (uintptr_t)entries);
    set(body, layout->body_line_index, (uintptr_t)index);
    set(body, layout->body_label, (uintptr_t)label);
    set(body, layout->body_path, (uintptr_t)label);

    struct rt_cache cache = {&ruby};
    size_t before = rt_budget_used();
    size_t named = 0;
    rt_cache_begin(&cache, (struct rt_gc_state){0});
    for (size_t frame = 0; frame < FRAMES; frame++) {
        iseqs[frame][0] = layout->type_internal | layout->internal_iseq << layout->internal_shift;
        set(iseqs[frame], layout->iseq_body, (uintptr_t)body);
        named += rt_cache_get(&cache, (uintptr_t)iseqs[frame], 0) != NULL;
    }
    assert_in_range(named, 20, FRAMES - 1);
    assert_in_range(rt_budget_used() - before, 40 << 20, 70 << 20);
    rt_cache_begin(&cache, (struct rt_gc_state){0});
    assert_non_null(rt_cache_get(&cache, (uintptr_t)iseqs[FRAMES - 1], 0));
    rt_cache_free(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_far_place_takes_no_more_memory_than_a_near_one),
        cmocka_unit_test(a_circle_of_ractors_is_walked_once),
        cmocka_unit_test(one_stack_of_huge_methods_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
