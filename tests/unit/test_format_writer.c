/* The writer: order, epochs, limits, misuse and failed output. */
#include "format_support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static struct rt_buffer file;
static struct rt_writer *writer;

#define EMIT(...) assert_int_equal(rt_writer_event(writer, EVENT(__VA_ARGS__)), 0)

static int start(void **state)
{
    (void)state;
    file = (struct rt_buffer){0};
    writer = start_capture(&file);
    return 0;
}

static void flush(uint64_t through)
{
    assert_int_equal(rt_writer_flush(writer, through), 0);
}

static void discard(void)
{
    rt_writer_free(writer);
    rt_buffer_free(&file);
}

/* The writer has failed for good. Starts another. */
static void assert_failed(int code)
{
    struct rt_error error = {""};
    size_t size = file.size;
    assert_int_equal(rt_writer_error(writer, &error), code);
    assert_true(error.message[0]);
    assert_int_equal(named_method(writer, "late"), 0);
    assert_int_equal(rt_writer_event(writer, EVENT(1, 0, RETURN)), code);
    assert_int_equal(rt_writer_flush(writer, 0), code);
    assert_int_equal(rt_writer_finish(writer, 0, "done"), code);
    assert_int_equal(file.size, size);
    discard();
    start(NULL);
}

/* Finishes the capture and compares its events from chunk `first` on, each as "time kind names". */
static void assert_events(size_t first, const char *expected)
{
    struct reading reading = finish_and_read(writer, &file);
    struct rt_buffer text = {0};
    for (size_t index = 0; index < reading.count; index++) {
        const struct fact *fact = &reading.facts[index];
        if (fact->chunk >= first && fact->thread)
            rt_buffer_printf(&text, "%d %s %s|", (int)fact->time, rt_event_name(fact->kind), fact->names);
    }
    assert_string_equal(rt_buffer_string(&text), expected);
    rt_buffer_free(&text);
    reading_free(&reading);
}

static void a_tie_keeps_start_first_and_exit_last(void **state)
{
    (void)state;
    EMIT(1, 5, SAMPLE);
    EMIT(1, 5, RETURN);
    EMIT(1, 5, THREAD_START);
    EMIT(1, 1, THREAD_EXIT);
    assert_events(0, "5 thread_start |5 return |5 sample |5 thread_exit |");
}

static void a_late_event_is_moved_up(void **state)
{
    (void)state;
    EMIT(1, 50, RETURN);
    EMIT(1, 40, FIBER);
    EMIT(1, 30, THREAD_STATE);
    flush(60);
    EMIT(1, 20, SAMPLE);
    assert_events(0, "30 thread_state |50 return |50 fiber |50 sample |");
}

/* Replaces the writer with one whose time unit is 16 ns, and whose epochs last 30 s. */
static void use_defaults(void)
{
    discard();
    struct rt_writer_options options = {.size = sizeof options, .write = append_to_buffer, .context = &file};
    assert_int_equal(rt_writer_new(&options, &(struct rt_run){0}, &writer, NULL), 0);
    rt_writer_thread(writer,
                     &(struct rt_thread){.process = rt_writer_process(writer, &(struct rt_process){0})});
}

static void rounding_keeps_a_pause_after_time_zero(void **state)
{
    (void)state;
    use_defaults();
    EMIT(1, 31, GC, .gc = {31, 10, 21});
    struct reading reading = finish_and_read(writer, &file);
    assert_int_equal(reading.facts[0].time, 16);
    assert_memory_equal(reading.facts[0].values, ((uint64_t[]){16, 10, 6}), 3 * sizeof(uint64_t));
    reading_free(&reading);
}

static void every_fiber_with_open_calls_is_restated(void **state)
{
    (void)state;
    enum {
        FIBERS = 60
    };
    size_t depths[FIBERS] = {0};
    uint64_t seed = 1;
    for (int turn = 0; turn < 1000; turn++) {
        uint64_t fiber = random_below(&seed, FIBERS);
        bool calls = depths[fiber] < 5 && random_below(&seed, 2);
        EMIT(1, 1, FIBER, .fiber = {fiber << 40});
        if (calls)
            EMIT(1, 1, CALL, .call = {named_method(writer, "m")});
        else
            EMIT(1, 1, RETURN);
        depths[fiber] = calls ? depths[fiber] + 1 : depths[fiber] - (depths[fiber] > 0);
    }
    flush(1000);
    flush(2000);
    struct reading reading = finish_and_read(writer, &file);
    size_t restated[FIBERS] = {0};
    for (size_t index = 0; index < reading.count; index++)
        if (reading.facts[index].chunk == 2 && reading.facts[index].kind == RT_EVENT_CALL_STACK)
            restated[reading.facts[index].values[0] >> 40] += strlen(reading.facts[index].names) / 2;
    assert_memory_equal(restated, depths, sizeof depths);
    reading_free(&reading);
}

static void calls_before_a_loss_are_restated_as_lost(void **state)
{
    (void)state;
    EMIT(1, 1, CALL, .call = {named_method(writer, "before")});
    EMIT(1, 2, LOST, .lost = {1});
    EMIT(1, 3, RETURN);
    EMIT(1, 4, CALL, .call = {named_method(writer, "after")});
    flush(1000);
    assert_events(1, "1000 call_stack after;[lost];|");
}

static void stating_another_fiber_leaves_the_running_one_known(void **state)
{
    (void)state;
    EMIT(1, 1, LOST, .lost = {1});
    EMIT(1, 2, CALL_STACK, .call_stack = {0, 0});
    EMIT(1, 2, CALL_STACK, .call_stack = {9, push_frame(writer, 0, "other", 0)});
    EMIT(1, 3, CALL, .call = {named_method(writer, "own")});
    flush(1000);
    assert_events(1, "1000 call_stack own;|1000 call_stack other;|");
}

static void a_restated_span_still_began_when_it_did(void **state)
{
    (void)state;
    const uint64_t epoch = 30000000000;
    use_defaults();
    EMIT(1, 31, SPAN_BEGIN, .span_begin = {.id = 7, .earlier = 31, .restated = 1});
    EMIT(1, 100, SPAN_BEGIN, .span_begin = {.id = 8});
    flush(epoch + 5);
    EMIT(1, 2 * epoch + 50, RETURN); /* ahead of the flush, so the restatement is moved up */
    flush(2 * epoch + 5);
    struct reading reading = finish_and_read(writer, &file);
    const uint64_t expected[][3] = {{16, 7, 16},
                                    {96, 8, 0},
                                    {epoch, 7, epoch},
                                    {epoch, 8, epoch - 96},
                                    {2 * epoch + 48},
                                    {2 * epoch + 48, 7, 2 * epoch + 48},
                                    {2 * epoch + 48, 8, 2 * epoch - 48}};
    assert_int_equal(reading.count, RT_COUNT(expected) + 1);
    for (size_t index = 0; index < RT_COUNT(expected); index++) {
        assert_int_equal(reading.facts[index].time, expected[index][0]);
        assert_memory_equal(reading.facts[index].values, &expected[index][1], 2 * sizeof(uint64_t));
    }
    reading_free(&reading);
}

static void spans_outlive_a_loss_but_not_their_thread(void **state)
{
    (void)state;
    assert_int_equal(rt_writer_thread(writer, &(struct rt_thread){.process = 1}), 2);
    EMIT(1, 1, SPAN_BEGIN, .span_begin = {1, .name = rt_writer_string(writer, rt_text_of("kept"))});
    EMIT(2, 1, SPAN_BEGIN, .span_begin = {1, .name = rt_writer_string(writer, rt_text_of("gone"))});
    EMIT(1, 2, LOST, .lost = {1});
    EMIT(2, 2, THREAD_EXIT);
    flush(1000);
    assert_events(1, "1000 call_stack [lost];|1000 span_begin kept;|");
}

static void past_the_limit_the_older_spans_are_not_restated(void **state)
{
    (void)state;
    for (uint64_t id = 0; id < 32768; id++)
        EMIT(1, 1, SPAN_BEGIN, .span_begin = {id});
    flush(1000);
    EMIT(1, 1001, SPAN_BEGIN, .span_begin = {32768});
    EMIT(1, 1002, SPAN_END, .span_end = {0});
    EMIT(1, 1002, SPAN_END, .span_end = {16384});
    flush(2000);
    struct reading reading = finish_and_read(writer, &file);
    uint64_t next[] = {0, 0, 16385};
    for (const struct fact *fact = reading.facts; fact < reading.facts + reading.count; fact++)
        if (fact->kind == RT_EVENT_SPAN_BEGIN)
            assert_int_equal(fact->values[0], next[fact->chunk]++);
    assert_memory_equal(next, ((uint64_t[]){32768, 32769, 32769}), sizeof next);
    reading_free(&reading);
}

static void a_fiber_dropped_at_the_limit_comes_back_under_lost(void **state)
{
    (void)state;
    uint32_t method = named_method(writer, "m");
    for (uint64_t id = 0; id < 40000; id++) {
        EMIT(1, 1, FIBER, .fiber = {id});
        EMIT(1, 1, CALL, .call = {method});
    }
    EMIT(1, 2, FIBER, .fiber = {5});
    EMIT(1, 2, CALL, .call = {named_method(writer, "again")});
    flush(1000);
    struct reading reading = finish_and_read(writer, &file);
    size_t restated = 0;
    for (const struct fact *fact = reading.facts; fact < reading.facts + reading.count; fact++) {
        if (fact->kind != RT_EVENT_CALL_STACK)
            continue;
        restated++;
        assert_true(fact->values[0] == 5 || fact->values[0] >= 16384);
        assert_string_equal(fact->names, fact->values[0] == 5 ? "again;[lost];" : "m;");
    }
    assert_int_equal(restated, 40000 - 16384 + 1);
    reading_free(&reading);
}

static void threads_that_take_turns_do_not_add_up_in_memory(void **state)
{
    (void)state;
    size_t early = 0;
    for (uint32_t turn = 1; turn < 40; turn++) {
        assert_int_equal(rt_writer_thread(writer, &(struct rt_thread){.process = 1}), turn + 1);
        for (size_t index = 0; index < 20000; index++)
            EMIT(turn, 0, RETURN);
        /* Of the threads that have had their turn, half go on with very little, and half with nothing. */
        for (uint32_t key = 1; key < turn; key += 2)
            EMIT(key, 0, RETURN);
        flush(0);
        early = turn == 4 ? rt_budget_used() : early;
    }
    assert_true(rt_budget_used() < early + 35 * 2048);
    discard();
}

static void the_room_of_one_large_chunk_is_given_back(void **state)
{
    (void)state;
    size_t before = rt_budget_used();
    for (size_t index = 0; index < 500000; index++)
        EMIT(1, 0, RETURN);
    flush(0);
    assert_true(rt_budget_used() > before + (1 << 20));
    assert_int_equal(rt_writer_end_epoch(writer, 0), 0);
    flush(0);
    assert_true(rt_budget_used() < before + (64 << 10));
    discard();
}

static void a_process_is_restated_until_its_last_thread_exits(void **state)
{
    (void)state;
    EMIT(0, 1, PROCESS_EXIT, .process_exit = {1});
    flush(1000);
    assert_int_equal(rt_writer_thread(writer, &(struct rt_thread){1, 1, .name = rt_text_of("renamed")}), 1);
    EMIT(1, 1001, THREAD_EXIT);
    flush(2000);
    struct reading reading = finish_and_read(writer, &file);
    assert_int_equal(reading.threads, 2);
    assert_int_equal(reading.processes, 2);
    reading_free(&reading);
}

static void many_events_or_entries_end_an_epoch(void **state)
{
    (void)state;
    flush(999);
    for (int index = 0; index < 3999999; index++)
        rt_writer_event(writer, EVENT(1, 999, RETURN));
    assert_true(rt_writer_is_full(writer));
    flush(999);
    assert_false(rt_writer_is_full(writer));
    assert_int_equal(rt_writer_epoch(writer), 0);
    EMIT(1, 999, RETURN);
    flush(999);
    assert_int_equal(rt_writer_epoch(writer), 1);
    uint32_t method = named_method(writer, "m");
    for (int32_t line = 0; line < 1 << 19; line++)
        rt_writer_frame(writer, method, line);
    flush(999);
    assert_int_equal(rt_writer_epoch(writer), 2);
    discard();
}

/* These strings also compress far better than the format allows. */
static void more_than_a_chunk_holds_is_split(void **state)
{
    (void)state;
    static char bytes[RT_MAX_STRING + 1];
    for (size_t index = 0; index < 70; index++)
        EMIT(0, index, NOTICE,
             .notice = {rt_writer_string(writer, (struct rt_text){bytes, RT_MAX_STRING - index})});
    struct reading reading = finish_and_read(writer, &file);
    assert_int_equal(reading.count, 71);
    assert_true(reading.chunks > 1);
    reading_free(&reading);

    start(NULL);
    assert_int_equal(rt_writer_string(writer, (struct rt_text){bytes, sizeof bytes}), 0);
    assert_failed(-E2BIG);
    discard();
}

static void the_limit_on_depth(void **state)
{
    (void)state;
    uint32_t method = named_method(writer, "m");
    for (uint32_t depth = 0; depth < RT_MAX_DEPTH; depth++)
        EMIT(1, 1, CALL, .call = {method});
    flush(1000);
    struct reading reading = read_bytes(file.bytes, file.size);
    assert_int_equal(reading.count, RT_MAX_DEPTH);
    reading_free(&reading);
    rt_writer_event(writer, EVENT(1, 1, CALL, .call = {named_method(writer, "m")}));
    assert_failed(-E2BIG);

    uint32_t stack = 0;
    for (uint32_t depth = 0; depth < RT_MAX_DEPTH; depth++)
        stack = push_frame(writer, stack, "m", 0);
    assert_int_equal(stack, RT_MAX_DEPTH);
    assert_int_equal(push_frame(writer, stack, "m", 0), 0);
    assert_failed(-E2BIG);
    discard();
}

static void the_largest_values_survive(void **state)
{
    (void)state;
    EMIT(1, RT_MAX_TIME, GC, .gc = {RT_MAX_TIME, RT_MAX_TIME, 0, UINT64_MAX, UINT32_MAX});
    EMIT(1, 0, SAMPLE, .sample = {0, RT_MAX_TIME, 0, RT_STATE_RUNNABLE, UINT32_MAX});
    EMIT(1, RT_MAX_TIME, SAMPLE, .sample = {RT_MAX_TIME});
    flush(RT_MAX_TIME);
    struct reading reading = finish_and_read(writer, &file);
    const uint64_t sample[8] = {0, RT_MAX_TIME, 0, RT_STATE_RUNNABLE, UINT32_MAX};
    const uint64_t pause[8] = {RT_MAX_TIME, RT_MAX_TIME, 0, UINT64_MAX, UINT32_MAX};
    assert_memory_equal(reading.facts[0].values, sample, sizeof sample);
    assert_memory_equal(reading.facts[1].values, pause, sizeof pause);
    assert_int_equal(reading.facts[2].time, RT_MAX_TIME);
    reading_free(&reading);
}

static void the_limits_on_a_run(void **state)
{
    (void)state;
    discard();
    static struct rt_meta meta[RT_MAX_META + 1];
    for (size_t index = 0; index < RT_MAX_META; index++)
        meta[index].key = rt_text_of("key");
    const struct {
        struct rt_run run;
        int code;
    } cases[] = {
        {{.meta = meta, .meta_count = RT_MAX_META + 1}, -E2BIG},
        {{.meta = meta + RT_MAX_META, .meta_count = 1}, -EINVAL},
        {{.start = RT_MAX_TIME + 1}, -E2BIG},
        {{.sample_period = RT_MAX_TIME + 1}, -E2BIG},
        {{UINT64_MAX, UINT64_MAX, RT_MAX_TIME, RT_MAX_TIME, meta, RT_MAX_META}, 0},
    };
    struct rt_writer_options options = {.write = append_to_buffer, .context = &file};
    assert_int_equal(rt_writer_new(&options, &(struct rt_run){0}, &writer, NULL), -EINVAL);
    options.size = sizeof options;
    for (size_t index = 0; index < RT_COUNT(cases); index++) {
        assert_int_equal(rt_writer_new(&options, &cases[index].run, &writer, NULL), cases[index].code);
        assert_int_equal(!writer, cases[index].code != 0);
    }
    assert_events(0, "");
}

static void impossible_events_are_refused(void **state)
{
    (void)state;
    const struct rt_event *events[] = {
        EVENT(2, 0, RETURN),
        EVENT(0, 0, RETURN),
        EVENT(0, 0, SAMPLE),
        EVENT(1, 0, NOTICE),
        EVENT(0, 0, END),
        EVENT(1, 0, CHUNK),
        EVENT(1, 0, UNKNOWN),
        EVENT(1, RT_MAX_TIME + 1, RETURN),
        EVENT(1, 0, CALL, .call = {0}),
        EVENT(1, 0, CALL, .call = {1}),
        EVENT(1, 0, SAMPLE, .sample = {.begin = 9}),
        EVENT(1, 0, SAMPLE, .sample = {.begin = 10, .stack = 1}),
        EVENT(1, 0, SAMPLE, .sample = {.begin = 10, .state = RT_STATE_COUNT}),
        EVENT(1, 0, SAMPLE, .sample = {.begin = 10, .weight = RT_MAX_TIME - 9}),
        EVENT(1, 0, SAMPLE, .sample = {.begin = 10, .weight = UINT64_MAX}),
        EVENT(1, 5, GC, .gc = {6}),
        EVENT(1, 5, GC, .gc = {5, 3, 3}),
        EVENT(1, 0, FIBER, .fiber = {.restated = 2}),
        EVENT(1, 5, SPAN_BEGIN, .span_begin = {.earlier = 6, .restated = 1}),
        EVENT(1, 0, RETAINED),
        EVENT(0, 0, ALLOC),
        EVENT(1, 0, ALLOC, .alloc = {RT_MAX_TIME + 1}),
        EVENT(1, 0, ALLOC, .alloc = {.class_name = 1}),
        EVENT(1, 0, ALLOC, .alloc = {.stack = 1}),
        EVENT(1, 0, COUNTER, .counter = {.name = 1}),
        EVENT(0, 0, LOST, .lost = {RT_MAX_TIME + 1}),
        EVENT(0, 0, LOST, .lost = {.reason = 1}),
        EVENT(0, 0, PROCESS_EXIT, .process_exit = {2}),
        EVENT(0, 0, PROCESS_EXIT, .process_exit = {1, RT_EXIT_SIGNAL + 1}),
    };
    for (size_t index = 0; index < RT_COUNT(events); index++) {
        EMIT(1, 10, SAMPLE, .sample = {0, 10});
        assert_int_equal(rt_writer_event(writer, events[index]), -EINVAL);
        assert_failed(-EINVAL);
    }
    discard();
}

static void assert_refused(uint32_t id)
{
    assert_int_equal(id, 0);
    assert_failed(-EINVAL);
}

static void misuse_is_refused(void **state)
{
    (void)state;
    assert_refused(named_method(writer, ""));
    assert_refused(
        rt_writer_method(writer, &(struct rt_method){rt_text_of("m"), .kind = RT_METHOD_OTHER + 1}));
    assert_refused(rt_writer_frame(writer, 0, 1));
    assert_refused(rt_writer_frame(writer, 1, 1));
    assert_refused(rt_writer_stack(writer, 0, 1));
    assert_refused(push_frame(writer, 1, "m", 1));
    assert_refused(rt_writer_carry_stack(writer, push_frame(writer, 0, "m", 1)));
    assert_refused(rt_writer_process(writer, &(struct rt_process){.key = 2}));
    assert_refused(rt_writer_thread(writer, &(struct rt_thread){.key = 2, .process = 1}));
    assert_refused(rt_writer_thread(writer, &(struct rt_thread){.process = 2}));
    EMIT(0, 0, PROCESS_EXIT, .process_exit = {1});
    assert_refused(rt_writer_thread(writer, &(struct rt_thread){.process = 1}));

    EMIT(1, 0, THREAD_EXIT);
    rt_writer_event(writer, EVENT(1, 0, RETURN));
    assert_failed(-EINVAL);
    rt_writer_flush(writer, RT_MAX_TIME + 1);
    assert_failed(-EINVAL);
    rt_writer_finish(writer, RT_MAX_TIME + 1, "done");
    assert_failed(-EINVAL);
    assert_int_equal(rt_writer_finish(writer, 0, NULL), 0);
    rt_writer_finish(writer, 0, NULL);
    assert_failed(-EINVAL);
    discard();
}

static void assert_output_fails(int fd, int code)
{
    discard();
    struct rt_writer_options options = {.size = sizeof options, .fd = fd};
    assert_int_equal(rt_writer_new(&options, &(struct rt_run){0}, &writer, NULL), 0);
    assert_int_equal(rt_writer_flush(writer, 1), code);
    struct rt_error error;
    rt_writer_error(writer, &error);
    assert_contains(error.message, strerror(-code));
    assert_int_equal(rt_writer_bytes_written(writer), 0);
    assert_failed(code);
    close(fd);
}

static void a_failed_write_names_its_cause(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    signal(SIGPIPE, SIG_IGN);
    assert_output_fails(ends[1], -EPIPE);
    assert_output_fails(open("/dev/full", O_WRONLY), -ENOSPC);
    discard();
}

static void runs_get_different_ids(void **state)
{
    (void)state;
    struct rt_buffer other_file = {0};
    struct rt_writer *other = start_capture(&other_file);
    flush(1);
    assert_int_equal(rt_writer_flush(other, 1), 0);
    assert_true(rt_is_capture(file.bytes, 16) && !rt_is_capture(file.bytes, 15));
    assert_memory_not_equal(file.bytes + 24, other_file.bytes + 24, 16);
    rt_writer_free(other);
    rt_buffer_free(&other_file);
    discard();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_tie_keeps_start_first_and_exit_last, start),
        cmocka_unit_test_setup(a_late_event_is_moved_up, start),
        cmocka_unit_test_setup(rounding_keeps_a_pause_after_time_zero, start),
        cmocka_unit_test_setup(every_fiber_with_open_calls_is_restated, start),
        cmocka_unit_test_setup(calls_before_a_loss_are_restated_as_lost, start),
        cmocka_unit_test_setup(stating_another_fiber_leaves_the_running_one_known, start),
        cmocka_unit_test_setup(a_restated_span_still_began_when_it_did, start),
        cmocka_unit_test_setup(spans_outlive_a_loss_but_not_their_thread, start),
        cmocka_unit_test_setup(past_the_limit_the_older_spans_are_not_restated, start),
        cmocka_unit_test_setup(a_fiber_dropped_at_the_limit_comes_back_under_lost, start),
        cmocka_unit_test_setup(threads_that_take_turns_do_not_add_up_in_memory, start),
        cmocka_unit_test_setup(the_room_of_one_large_chunk_is_given_back, start),
        cmocka_unit_test_setup(a_process_is_restated_until_its_last_thread_exits, start),
        cmocka_unit_test_setup(many_events_or_entries_end_an_epoch, start),
        cmocka_unit_test_setup(more_than_a_chunk_holds_is_split, start),
        cmocka_unit_test_setup(the_limit_on_depth, start),
        cmocka_unit_test_setup(the_largest_values_survive, start),
        cmocka_unit_test_setup(the_limits_on_a_run, start),
        cmocka_unit_test_setup(impossible_events_are_refused, start),
        cmocka_unit_test_setup(misuse_is_refused, start),
        cmocka_unit_test_setup(a_failed_write_names_its_cause, start),
        cmocka_unit_test_setup(runs_get_different_ids, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
