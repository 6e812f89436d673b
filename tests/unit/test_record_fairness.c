/* Which halts count as samples, for moments that a crowded and a quiet processor would give. */
#include "sampler/fairness.h"

#include "units.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CALLED RT_SECOND

static const uint64_t before = CALLED - RT_MILLISECOND;
static const uint64_t at_once = CALLED + 10 * RT_MICROSECOND;
static const uint64_t later = CALLED + RT_MILLISECOND;

static void a_thread_that_was_queued_before_the_tick_or_has_just_woken_was_not_running(void **state)
{
    (void)state;
    struct rt_fairness fairness = {CALLED};
    assert_int_equal(rt_fairness_judge(&fairness, before, RT_IN_OWN_CODE), RT_NOT_RUNNING);
    assert_int_equal(rt_fairness_judge(&fairness, before, RT_IN_OTHER_CALL), RT_NOT_RUNNING);
    assert_int_equal(rt_fairness_judge(&fairness, at_once, RT_IN_WAIT), RT_NOT_RUNNING);
}

static void a_clock_call_counts_only_if_the_tick_fell_in_it(void **state)
{
    (void)state;
    struct rt_fairness fairness = {CALLED};
    assert_int_equal(rt_fairness_judge(&fairness, at_once, RT_IN_SCHEDULER_CALL), RT_FAIR);
    assert_int_equal(rt_fairness_judge(&fairness, later, RT_IN_SCHEDULER_CALL), RT_UNFAIR);
    assert_int_equal(rt_fairness_judge(&fairness, later, RT_IN_OWN_CODE), RT_FAIR);
}

static void a_long_call_counts_unless_the_recorder_is_often_late_elsewhere(void **state)
{
    (void)state;
    struct rt_fairness fairness = {CALLED};
    for (int round = 0; round < 100; round++)
        assert_int_equal(rt_fairness_judge(&fairness, later, RT_IN_OTHER_CALL), RT_FAIR);
    for (int round = 0; round < 100; round++)
        rt_fairness_judge(&fairness, round % 2 ? later : at_once, RT_IN_OWN_CODE);
    assert_int_equal(rt_fairness_judge(&fairness, later, RT_IN_OTHER_CALL), RT_UNFAIR);
    assert_int_equal(rt_fairness_judge(&fairness, at_once, RT_IN_OTHER_CALL), RT_FAIR);
    for (int round = 0; round < 100; round++)
        rt_fairness_judge(&fairness, at_once, RT_IN_OWN_CODE);
    assert_int_equal(rt_fairness_judge(&fairness, later, RT_IN_OTHER_CALL), RT_FAIR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_that_was_queued_before_the_tick_or_has_just_woken_was_not_running),
        cmocka_unit_test(a_clock_call_counts_only_if_the_tick_fell_in_it),
        cmocka_unit_test(a_long_call_counts_unless_the_recorder_is_often_late_elsewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
