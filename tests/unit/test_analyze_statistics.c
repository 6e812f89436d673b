/* The arithmetic of diff, against printed tables, cases worked by hand, and seeded noise. */
#include "budget.h"
#include "format_support.h"
#include "statistics.h"

#include <math.h>

#define TRIALS 20000
#define PI 3.14159265358979323846

static void assert_near(double actual, double expected, double tolerance)
{
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%.8g is not within %g of %.8g", actual, tolerance, expected);
}

static void quantiles_are_those_of_the_tables(void **state)
{
    (void)state;
    static const double table[][3] = {{0.025, 1, 12.706}, {0.05, 5, 2.015},    {0.025, 10, 2.228},
                                      {0.005, 8, 3.355},  {0.001, 30, 3.385},  {0.0005, 20, 3.850},
                                      {0.25, 3, 0.765},   {0.025, 120, 1.980}, {0.001, 100000, 3.090}};
    for (size_t row = 0; row < RT_COUNT(table); row++)
        assert_near(rt_student_quantile(table[row][0], table[row][1]), table[row][2], 0.0006);
    /* One and two degrees of freedom have closed forms, which reach far into the tail. */
    assert_near(rt_student_quantile(1e-6, 1), 1 / tan(PI * 1e-6), 0.01);
    assert_near(rt_student_quantile(1e-6, 2), (1 - 2e-6) / sqrt(2e-6 * (1 - 1e-6)), 0.0001);
}

static void summaries_match_hand_work(void **state)
{
    (void)state;
    assert_near(rt_relative_squares((double[]){90, 100, 110}, 3), 0.02, 1e-12);
    assert_near(rt_relative_squares((double[]){0, 0}, 2), 0, 0);
    assert_near(rt_median((double[]){9, -1, 3}, 3), 3, 0);
    assert_near(rt_median((double[]){0.7, 0, 0.7, 0}, 4), 0, 0);
    assert_near(rt_median((double[]){-0.7, 0}, 2), 0, 0);
    /* Moved in, these are 2, 2, 3, 7, 7, whose mean is 4.2. */
    struct rt_trimmed trimmed = rt_trim((double[]){100, 2, 1, 7, 3}, 5, 1, 1);
    assert_near(trimmed.mean, 4, 1e-12);
    assert_near(trimmed.kept, 3, 0);
    assert_near(trimmed.squares, 2 * 4.84 + 1.44 + 2 * 7.84, 1e-9);
}

/* The expected values are SciPy's: mstats.trimmed_mean and mstats.winsorize, with limits (0, 0.4). */
static void trimming_may_take_only_the_highest(void **state)
{
    (void)state;
    double seconds[] = {3.29, 3.34, 3.55, 3.61, 3.08, 3.58, 4.19, 4.28, 4.97, 3.12};
    struct rt_trimmed trimmed = rt_trim(seconds, RT_COUNT(seconds), 0, 4);
    assert_near(trimmed.mean, 3.326667, 1e-6);
    assert_near(trimmed.kept, 6, 0);
    assert_near(trimmed.squares, 0.373160, 1e-6);
    trimmed = rt_trim((double[]){3, 1}, 2, 0, 0);
    assert_near(trimmed.mean, 2, 0);
    assert_near(trimmed.squares, 2, 0);
}

static struct rt_amount samples(double count)
{
    return (struct rt_amount){count, 1, 0};
}

static void without_spread_it_is_the_g_test(void **state)
{
    (void)state;
    /* 2 (30 ln 1.5 + 10 ln 0.5) = 10.465, and 2 * 20 ln 2 = 27.726. */
    assert_near(rt_excess(samples(10), samples(30), 1), sqrt(10.465), 1e-4);
    assert_near(rt_excess(samples(30), samples(10), 1), -sqrt(10.465), 1e-4);
    assert_near(rt_excess(samples(0), samples(20), 1), sqrt(27.726), 1e-4);
    assert_near(rt_excess(samples(10), samples(30), 3), 0, 1e-6);
    assert_near(rt_excess(samples(0), samples(0), 1), 0, 0);
    /* 100 samples against 20 at a tenth of the rate: 2 (100 ln (11/12) + 20 ln (11/6)) = 6.8432. */
    assert_near(rt_excess(samples(100), (struct rt_amount){200, 10, 0}, 1), sqrt(6.8432), 1e-4);
}

static void with_many_samples_only_the_spread_counts(void **state)
{
    (void)state;
    struct rt_amount base = {1e9, 1e-9, 0.01};
    struct rt_amount new = {2e9, 1e-9, 0.01};
    /* The gamma deviance: 2 ln (1.5^2 / 2) / 0.01 = 23.557. It is 4 where (1 + r)^2 / 4r = e^0.02. */
    assert_near(rt_excess(base, new, 1), sqrt(23.557), 1e-4);
    assert_near(rt_smallest_ratio(base, new, 2), 1.32753, 1e-4);
    assert_near(rt_ratio_limit(base, new, 2), 2 / 1.32753, 1e-4);
    assert_near(rt_ratio_limit(base, new, -2), 2 * 1.32753, 1e-4);
}

static void limits_are_open_where_a_side_is_empty(void **state)
{
    (void)state;
    /* 2 * 20 ln (1 + 1/r) = 4 */
    assert_near(rt_ratio_limit(samples(0), samples(20), 2), 1 / expm1(0.1), 1e-6);
    assert_true(isinf(rt_ratio_limit(samples(0), samples(20), -2)));
    assert_near(rt_ratio_limit(samples(20), samples(0), 2), 0, 0);
    assert_true(isinf(rt_smallest_ratio(samples(0), samples(20), 2)));
}

static double draw_uniform(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return ((double)(*seed >> 11) + 0.5) / 0x1p53;
}

/* A run whose true value strays by a tenth, and is then sampled. */
static struct rt_amount draw_run(uint64_t *seed, double mean, double grain)
{
    double radius = sqrt(-2 * log(draw_uniform(seed)));
    double left = mean * exp(0.1 * radius * cos(2 * PI * draw_uniform(seed))) / grain;
    struct rt_amount amount = {-grain, grain, 0.01};
    while (left > 0) {
        left += log(draw_uniform(seed));
        amount.mean += grain;
    }
    return amount;
}

static void limits_miss_the_truth_as_often_as_they_say(void **state)
{
    (void)state;
    static const double cases[][3] = {{20, 1, 1}, {200, 1, 1}, {200, 10, 1}, {100, 1, 2}};
    uint64_t seed = 1;
    for (size_t row = 0; row < RT_COUNT(cases); row++) {
        double ratio = cases[row][2];
        int misses = 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            struct rt_amount base = draw_run(&seed, cases[row][0], 1);
            misses += rt_excess(base, draw_run(&seed, cases[row][0] * ratio, cases[row][1]), ratio) > 2.326;
        }
        assert_near((double)misses / TRIALS, 0.01, 0.0035);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_those_of_the_tables),
        cmocka_unit_test(summaries_match_hand_work),
        cmocka_unit_test(trimming_may_take_only_the_highest),
        cmocka_unit_test(without_spread_it_is_the_g_test),
        cmocka_unit_test(with_many_samples_only_the_spread_counts),
        cmocka_unit_test(limits_are_open_where_a_side_is_empty),
        cmocka_unit_test(limits_miss_the_truth_as_often_as_they_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
