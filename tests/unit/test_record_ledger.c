/* The ledger's arithmetic, on sightings and clocks whose right answers are worked out by hand. */
#include "sampler/ledger.h"

#include "budget.h"
#include "units.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define MS RT_MILLISECOND

enum {
    STACK_A = 1,
    STACK_B,
    STACK_WAIT,
    STACK_LOST,
    STACK_MISSED,
    STACK_COUNT
};

struct books {
    struct rt_ledger ledger;
    struct rt_task_account tasks[2];
    struct rt_thread_account threads[2];
    struct rt_task_account *task_list[2];
    struct rt_thread_account *thread_list[2];
    uint64_t ends[2];
    uint64_t last_time;
    uint64_t by_stack[2][STACK_COUNT];
    uint64_t by_state[2][RT_STATE_COUNT];
};

static int open_books(void **state)
{
    struct books *books = *state = calloc(1, sizeof *books);
    for (int index = 0; index < 2; index++) {
        books->task_list[index] = books->threads[index].task = &books->tasks[index];
        books->thread_list[index] = books->tasks[index].tenant = &books->threads[index];
    }
    books->ledger = (struct rt_ledger){10 * MS, 10 * MS, books->task_list, 1, books->thread_list, 1};
    return 0;
}

static int close_books(void **state)
{
    struct books *books = *state;
    rt_free(books->threads[0].sightings);
    rt_free(books->threads[1].sightings);
    free(books);
    return 0;
}

static void take(void *context, struct rt_thread_account *thread, struct rt_event *event)
{
    struct books *books = context;
    ptrdiff_t index = thread - books->threads;
    assert_true(event->sample.begin >= books->ends[index]);
    books->ends[index] = event->sample.begin + event->sample.weight;
    books->last_time = event->time;
    uint32_t stack = event->sample.stack == RT_LEDGER_MISSED ? STACK_MISSED : event->sample.stack;
    books->by_stack[index][stack] += event->sample.weight;
    books->by_state[index][event->sample.state] += event->sample.weight;
}

static void see(struct books *books, int thread, int times, uint32_t stack, enum rt_state state)
{
    while (times--)
        rt_ledger_add(&books->ledger, &books->threads[thread],
                      (struct rt_sighting){0, 10 * MS, stack, 1, state,
                                           state == RT_STATE_CPU ? &books->tasks[thread] : NULL});
}

static void settle(struct books *books, uint64_t now, bool is_final)
{
    rt_ledger_settle(&books->ledger, now, is_final, take, books);
}

static void assert_near(uint64_t value, uint64_t expected)
{
    assert_in_range(value + 1000, expected, expected + 2000);
}

static void clocks_give_the_totals_and_sightings_the_shares(void **state)
{
    struct books *books = *state;
    see(books, 0, 30, STACK_A, RT_STATE_CPU);
    see(books, 0, 60, STACK_WAIT, RT_STATE_BLOCKED);
    see(books, 0, 10, STACK_B, RT_STATE_CPU);
    books->tasks[0].cpu_owed = 440 * MS;
    settle(books, 1000 * MS, true);
    assert_near(books->by_stack[0][STACK_A], 330 * MS);
    assert_near(books->by_stack[0][STACK_B], 110 * MS);
    assert_near(books->by_stack[0][STACK_WAIT], 560 * MS);
    assert_int_equal(books->ends[0], 1000 * MS);
}

static void unseen_cpu_waits_for_a_sighting_and_never_goes_to_a_wait(void **state)
{
    struct books *books = *state;
    see(books, 0, 100, STACK_WAIT, RT_STATE_BLOCKED);
    books->tasks[0].cpu_owed = 8 * MS;
    settle(books, 1000 * MS, false);
    assert_int_equal(books->by_state[0][RT_STATE_CPU], 0);
    see(books, 0, 1, STACK_A, RT_STATE_CPU);
    see(books, 0, 99, STACK_WAIT, RT_STATE_BLOCKED);
    books->tasks[0].cpu_owed += 5 * MS;
    settle(books, 2000 * MS, true);
    assert_near(books->by_stack[0][STACK_A], 13 * MS);
    assert_near(books->by_stack[0][STACK_WAIT], 1987 * MS);
}

static void cpu_that_is_never_seen_has_no_stack(void **state)
{
    struct books *books = *state;
    see(books, 0, 100, STACK_WAIT, RT_STATE_BLOCKED);
    books->tasks[0].cpu_owed = 8 * MS;
    settle(books, 1000 * MS, true);
    assert_near(books->by_stack[0][0], 8 * MS);
    assert_near(books->by_state[0][RT_STATE_CPU], 8 * MS);
}

static void time_in_the_queue_and_stolen_time_are_runnable(void **state)
{
    struct books *books = *state;
    books->tasks[0].queued_owed = 300 * MS;
    see(books, 0, 50, STACK_A, RT_STATE_CPU);
    books->tasks[0].cpu_owed = 500 * MS;
    settle(books, 1000 * MS, true);
    assert_near(books->by_state[0][RT_STATE_RUNNABLE], 500 * MS);
    assert_near(books->by_stack[0][STACK_A], 1000 * MS);
}

static void dropped_sightings_do_not_inflate_the_rest(void **state)
{
    struct books *books = *state;
    see(books, 0, 20, STACK_A, RT_STATE_CPU);
    books->tasks[0].cpu_owed = 1000 * MS;
    books->ledger.lost_stack = STACK_LOST;
    settle(books, 1000 * MS, true);
    assert_near(books->by_stack[0][STACK_A], 200 * MS);
    assert_near(books->by_stack[0][STACK_LOST], 800 * MS);
}

static void fair_sightings_stand_for_the_unfair_ones_up_to_a_point(void **state)
{
    struct books *books = *state;
    see(books, 0, 20, STACK_A, RT_STATE_CPU);
    books->tasks[0].excused = 800 * MS;
    books->tasks[0].cpu_owed = 1000 * MS;
    settle(books, 1000 * MS, false);
    assert_near(books->by_stack[0][STACK_A], 1000 * MS);
    assert_int_equal(books->ledger.missed, 0);

    see(books, 0, 1, STACK_B, RT_STATE_CPU);
    books->tasks[0].excused += 990 * MS;
    books->tasks[0].cpu_owed += 1000 * MS;
    settle(books, 2000 * MS, true);
    assert_near(books->by_stack[0][STACK_B], 10 * MS);
    assert_near(books->by_stack[0][STACK_MISSED], 990 * MS);
    assert_int_equal(books->ledger.missed, 99);
}

static void a_short_thread_stands_for_its_unseen_peers(void **state)
{
    struct books *books = *state;
    books->ledger.task_count = books->ledger.thread_count = 2;
    see(books, 0, 10, STACK_A, RT_STATE_CPU);
    books->tasks[0].cpu_owed = 90 * MS;
    see(books, 1, 1, STACK_B, RT_STATE_CPU);
    books->tasks[1].cpu_owed = 2 * MS;
    books->tasks[1].has_ended = books->threads[1].has_ended = true;
    books->threads[1].end = 4 * MS;
    books->ledger.pool = 6 * MS;
    settle(books, 100 * MS, false);
    assert_near(books->by_stack[0][STACK_A], 90 * MS);
    assert_near(books->by_stack[1][STACK_B], 8 * MS);
}

static void nothing_of_a_thread_is_dated_after_its_end(void **state)
{
    struct books *books = *state;
    see(books, 0, 3, STACK_WAIT, RT_STATE_BLOCKED);
    books->tasks[0].queued_owed = 2 * MS;
    books->threads[0].has_ended = true;
    books->threads[0].end = 32 * MS;
    settle(books, 900 * MS, false);
    assert_int_equal(books->by_state[0][RT_STATE_RUNNABLE], 2 * MS);
    assert_int_equal(books->last_time, 32 * MS);
}

static void cpu_that_no_thread_can_stand_for_is_counted(void **state)
{
    struct books *books = *state;
    books->ledger.pool = 310 * MS;
    settle(books, 1000 * MS, true);
    assert_int_equal(books->ledger.missed_in_short_threads, 30);
}

static void any_sightings_fill_a_life_without_overlap(void **state)
{
    struct books *books = *state;
    unsigned seed = 1;
    for (uint64_t window = 1; window <= 2000; window++) {
        for (int turn = rand_r(&seed) % 6; turn > 0; turn--) {
            books->tasks[0].queued_owed += (int64_t)(rand_r(&seed) % 4 ? 0 : 20 * MS);
            see(books, 0, rand_r(&seed) % 3, STACK_A,
                (enum rt_state)(rand_r(&seed) % 2 ? RT_STATE_CPU : RT_STATE_BLOCKED));
        }
        books->tasks[0].cpu_owed += rand_r(&seed) % (int)(110 * MS);
        settle(books, window * 100 * MS, window == 2000);
        assert_true(books->ends[0] <= window * 100 * MS);
    }
    uint64_t total = 0;
    for (int each = 0; each < RT_STATE_COUNT; each++)
        total += books->by_state[0][each];
    assert_int_equal(total, books->ends[0]);
    assert_in_range(total, 199990 * MS, 200000 * MS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_books, close_books)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(clocks_give_the_totals_and_sightings_the_shares),
        TEST(unseen_cpu_waits_for_a_sighting_and_never_goes_to_a_wait),
        TEST(cpu_that_is_never_seen_has_no_stack),
        TEST(time_in_the_queue_and_stolen_time_are_runnable),
        TEST(dropped_sightings_do_not_inflate_the_rest),
        TEST(fair_sightings_stand_for_the_unfair_ones_up_to_a_point),
        TEST(a_short_thread_stands_for_its_unseen_peers),
        TEST(nothing_of_a_thread_is_dated_after_its_end),
        TEST(cpu_that_no_thread_can_stand_for_is_counted),
        TEST(any_sightings_fill_a_life_without_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
