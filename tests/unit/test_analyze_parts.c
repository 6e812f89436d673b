/* The parts of analyze/ that have rules of their own: encodings, cutoffs, the spool and merging. */
#include "format_support.h"
#include "histogram.h"
#include "parts.h"
#include "slices.h"
#include "text.h"

static void assert_decodes(const char *encoding, const char *bytes, const char *expected)
{
    struct rt_buffer out = {0};
    rt_text_decode(&out, (struct rt_text){bytes, strlen(bytes), encoding});
    assert_string_equal(rt_buffer_string(&out), expected);
    rt_buffer_free(&out);
}

static void known_encodings_become_utf8(void **state)
{
    (void)state;
    assert_decodes("ISO-8859-1", "caf\xe9", "caf\xc3\xa9");
    assert_decodes("Windows-1252", "\x80", "\xe2\x82\xac");
    assert_decodes("Windows-1258", "a", "a");
    assert_decodes("Shift_JIS", "\x93\xfa\\~", "\xe6\x97\xa5\\~");
    assert_decodes("EUC-JP", "\xc6\xfc", "\xe6\x97\xa5");
}

static void other_text_keeps_its_bytes(void **state)
{
    (void)state;
    assert_decodes(NULL, "\xff", "\xff");
    assert_decodes("BINARY", "caf\xc3\xa9", "caf\xc3\xa9");
    assert_decodes("Shift_JIS", "cut\x93", "cut\x93");
    assert_decodes("ISO-8859-1//TRANSLIT", "\xe9", "\xe9");
    assert_decodes("UTF-7", "+AOk-", "+AOk-");
}

static void a_cutoff_keeps_nearly_as_many_as_it_may(void **state)
{
    (void)state;
    struct rt_histogram histogram = {0};
    for (uint64_t value = 1; value <= 1000; value++)
        rt_histogram_add(&histogram, value, 1);
    assert_int_equal(rt_histogram_cutoff(&histogram, 1000), 0);
    for (uint64_t limit = 0; limit < 1000; limit++) {
        uint64_t ideal = 1001 - limit;
        assert_in_range(rt_histogram_cutoff(&histogram, limit), ideal, ideal + ideal / 8);
    }
    rt_histogram_add(&histogram, UINT64_MAX, 5);
    assert_int_equal(rt_histogram_cutoff(&histogram, 4), UINT64_C(1) << 63);
}

/* The squares of 1 to 10,000, out of order and in two halves. */
static void percentiles_are_real_values_within_a_hundredth(void **state)
{
    (void)state;
    struct rt_distribution halves[2] = {0};
    for (uint64_t index = 0; index < 10000; index++) {
        uint64_t root = index * 7919 % 10000 + 1;
        assert_int_equal(rt_distribution_add(&halves[index % 2], root * root), 0);
    }
    assert_int_equal(rt_distribution_merge(&halves[0], &halves[1]), 0);
    assert_int_equal(halves[0].total, UINT64_C(10000) * 10001 * 20001 / 6);
    assert_in_range(halves[0].cluster_count, 1, 27 * 128);
    for (unsigned percent = 1; percent <= 100; percent++) {
        uint64_t found = rt_distribution_percentile(&halves[0], percent);
        uint64_t root = UINT64_C(100) * percent;
        assert_in_range(found, root * root, root * root + root * root / 100);
        while (root * root < found)
            root++;
        assert_int_equal(found, root * root);
    }
    assert_int_equal(rt_distribution_add(&halves[0], INT64_MAX), -EOVERFLOW);
    rt_distribution_free(&halves[0]);
    rt_distribution_free(&halves[1]);
}

static int check_slice(const struct rt_slice *slice, void *context)
{
    uint64_t *next = context;
    assert_int_equal(slice->begin, *next);
    assert_int_equal(slice->end, *next + 7);
    *next += 2;
    return 0;
}

static void spooled_lists_interleave_and_can_be_amended(void **state)
{
    (void)state;
    const uint64_t count = 2 * (3 * RT_SPOOL_BLOCK) + 1;
    struct rt_spool spool = {0};
    struct rt_slice_list lists[2] = {0};
    for (uint64_t index = 0; index < count; index++)
        assert_int_equal(rt_spool_append(&spool, &lists[index % 2], &(struct rt_slice){.begin = index}), 0);
    for (uint64_t index = 0; index < count; index++)
        assert_int_equal(rt_spool_set_ends(&spool, &lists[index % 2], (uint64_t[]){index / 2}, 1, index + 7),
                         0);
    for (uint64_t list = 0; list < 2; list++) {
        uint64_t next = list;
        assert_int_equal(rt_spool_read(&spool, &lists[list], check_slice, &next), 0);
        assert_int_equal(next, count + 1 - list);
        rt_slice_list_free(&lists[list]);
    }
    rt_spool_close(&spool);
}

static void the_spool_is_bounded_by_the_budget(void **state)
{
    (void)state;
    struct rt_spool spool = {0};
    struct rt_slice_list list = {0};
    int result = 0;
    rt_budget_set(rt_budget_used() + 100000);
    while (!result && list.count < 1000000)
        result = rt_spool_append(&spool, &list, &(struct rt_slice){0});
    rt_budget_set(SIZE_MAX);
    assert_int_equal(result, -E2BIG);
    rt_slice_list_free(&list);
    rt_spool_close(&spool);
}

struct seen {
    uint64_t ends[16]; /* of the open slice at each depth */
    uint64_t cursor;
    uint32_t depth;
    uint64_t slices;
    uint64_t stood_for;
    uint64_t total;
};

static int check_nesting(const struct rt_slice *slice, uint64_t count, const struct rt_slice_detail *detail,
                         void *context)
{
    assert_null(detail);
    struct seen *seen = context;
    assert_true(slice->depth <= seen->depth);
    assert_true(slice->begin >= (slice->depth < seen->depth ? seen->ends[slice->depth] : seen->cursor));
    assert_true(!slice->depth || slice->end <= seen->ends[slice->depth - 1]);
    seen->ends[slice->depth] = slice->end;
    seen->cursor = slice->begin;
    seen->depth = slice->depth + 1;
    seen->slices++;
    seen->stood_for += count;
    seen->total += slice->depth ? 0 : slice->end - slice->begin;
    return 0;
}

/* Returns how long the track was not idle. */
static uint64_t show_random_stacks(struct rt_analysis *analysis, uint64_t seed)
{
    static const char *const frames[] = {"a", "b", "c"};
    uint32_t track;
    uint32_t stack = 0;
    uint64_t busy = 0;
    assert_int_equal(rt_stacks_init(&analysis->stacks), 0);
    assert_int_equal(rt_timeline_add_track(&analysis->timeline, 0, RT_TRACK_CALLS, 0, &track), 0);
    for (uint64_t step = 0, time = 0, depth = 0; step < 20000; step++) {
        bool descends = !depth || (depth < 10 && random_below(&seed, 2));
        uint32_t location = rt_names_add_marker(&analysis->names, frames[random_below(&seed, 3)], 0);
        stack = descends ? rt_stacks_push(&analysis->stacks, stack, location)
                         : analysis->stacks.nodes[stack].parent;
        depth = descends ? depth + 1 : depth - 1;
        uint64_t duration = random_below(&seed, UINT64_C(1) << random_below(&seed, 12));
        assert_int_equal(
            rt_timeline_show(&analysis->timeline, track, &analysis->stacks, stack, time, time + duration), 0);
        time += duration;
        busy += stack ? duration : 0;
    }
    assert_int_equal(rt_timeline_show(&analysis->timeline, track, &analysis->stacks, 0, 0, 0), 0);
    return busy;
}

static void merging_keeps_nesting_and_the_total(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct rt_analysis *analysis = rt_allocate(1, sizeof *analysis);
        uint64_t busy = show_random_stacks(analysis, seed);
        uint64_t limit = UINT64_C(10) << seed;
        struct rt_merging merging = {.levels = seed % 3 ? 0 : 5};
        struct seen seen = {0};
        assert_int_equal(rt_slices_plan(analysis, limit, &merging), 0);
        assert_int_equal(rt_slices_walk(analysis, analysis->timeline.tracks, &merging, check_nesting, &seen),
                         0);
        assert_int_equal(seen.total, busy);
        assert_int_equal(seen.stood_for, analysis->timeline.tracks[0].slices.count);
        assert_int_equal(seen.slices, seen.stood_for - merging.merged + merging.made);
        assert_in_range(seen.slices, 1, limit + 2);
        rt_analysis_free(analysis);
    }
}

/* On the finest grid, each of these would be added to 800 cells. */
static void parts_that_overlap_get_a_coarser_grid(void **state)
{
    (void)state;
    const uint64_t length = 100000000;
    struct rt_summary summary = {.threads = &(struct rt_thread_summary){.selected = true}, .thread_count = 1};
    struct rt_parts parts = {&summary, 1000};
    for (int index = 0; index < 2000; index++)
        assert_int_equal(rt_parts_add(&parts, (struct rt_part){1, 0, 0, length, length, 1}), 0);
    rt_parts_finish(&parts, (uint32_t[]){0, 0});
    assert_in_range(parts.step, length / 10, length);
    struct rt_part sum = {0};
    for (size_t index = 0; index < parts.count; index++) {
        sum.value += parts.items[index].value;
        sum.count += parts.items[index].count;
    }
    assert_int_equal(sum.value, 2000 * length);
    assert_int_equal(sum.count, 2000);
    rt_parts_free(&parts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_encodings_become_utf8),
        cmocka_unit_test(other_text_keeps_its_bytes),
        cmocka_unit_test(a_cutoff_keeps_nearly_as_many_as_it_may),
        cmocka_unit_test(percentiles_are_real_values_within_a_hundredth),
        cmocka_unit_test(spooled_lists_interleave_and_can_be_amended),
        cmocka_unit_test(the_spool_is_bounded_by_the_budget),
        cmocka_unit_test(merging_keeps_nesting_and_the_total),
        cmocka_unit_test(parts_that_overlap_get_a_coarser_grid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
