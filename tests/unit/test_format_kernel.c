/* The events from the kernel: their lane, `late`, their size on disk, and a stack's parts. */
#include "format_support.h"

#include "events.h"

#include <rtrace/kernel_group.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LATE,
    DURATION
};

static void a_late_event_keeps_its_moment(void **state)
{
    (void)state;
    struct rt_buffer file = {0};
    struct rt_writer *writer = start_capture(&file);
    rt_writer_event(writer, EVENT(1, 500, MARK));
    rt_writer_flush(writer, 500);
    rt_writer_event(writer, EVENT(1, 300, SYSCALL, .syscall = {0, 300}));
    rt_writer_event(writer, EVENT(1, 450, PROBE, .probe = {50}));
    rt_writer_event(writer, EVENT(1, 700, KERNEL_STACK, .kernel_stack = {20, 5}));
    rt_writer_event(writer, EVENT(1, 600, PROBE));
    struct reading reading = finish_and_read(writer, &file);
    const uint64_t expected[][2] = {{500, 200}, {500, 100}, {700, 20}, {700, 100}};
    for (size_t index = 0; index < RT_COUNT(expected); index++) {
        assert_int_equal(reading.facts[index + 1].time, expected[index][0]);
        assert_int_equal(reading.facts[index + 1].values[LATE], expected[index][1]);
    }
    assert_int_equal(reading.facts[1].values[DURATION], 300);
    reading_free(&reading);
}

static void nothing_begins_before_time_0(void **state)
{
    (void)state;
    const struct rt_event *impossible[] = {EVENT(1, 100, SYSCALL, .syscall = {60, 41}),
                                           EVENT(1, 100, KERNEL_STACK, .kernel_stack = {0, 101}),
                                           EVENT(1, 100, PROBE, .probe = {101})};
    uint64_t first;
    uint64_t last;
    for (size_t index = 0; index < RT_COUNT(impossible); index++)
        assert_false(rt_event_extent(impossible[index], &first, &last));
    /* A probe has its strings where the others have a duration. */
    assert_true(rt_event_extent(EVENT(1, 100, PROBE, .probe = {100, 7, 7}), &first, &last));
    assert_true(rt_event_extent(EVENT(1, 100, SYSCALL, .syscall = {60, 40}), &first, &last));
    assert_true(first == 100 && last == 100);
}

static void on_a_tie_they_come_after_marks_and_before_samples(void **state)
{
    (void)state;
    const enum rt_event_kind order[] = {RT_EVENT_MARK, RT_EVENT_SYSCALL, RT_EVENT_SAMPLE};
    struct rt_buffer file = {0};
    struct rt_writer *writer = start_capture(&file);
    for (size_t index = RT_COUNT(order); index--;)
        rt_writer_event(writer, &(struct rt_event){order[index], 1, 10});
    struct reading reading = finish_and_read(writer, &file);
    for (size_t index = 0; index < RT_COUNT(order); index++)
        assert_int_equal(reading.facts[index].kind, order[index]);
    reading_free(&reading);
}

static size_t payload_size_with(int64_t result)
{
    struct rt_buffer file = {0};
    struct rt_buffer payload = {0};
    struct rt_writer *writer = start_capture(&file);
    rt_writer_event(writer, EVENT(1, 10, SYSCALL, .syscall.result = (uint64_t)result));
    rt_writer_event(writer, EVENT(1, 10, KERNEL_CALL, .kernel_call.result = (uint64_t)result));
    rt_writer_finish(writer, 10, "done");
    rt_writer_free(writer);
    unpack_chunk(file.bytes, &payload);
    size_t size = payload.size;
    rt_buffer_free(&payload);
    rt_buffer_free(&file);
    return size;
}

static void an_error_is_as_short_as_a_count(void **state)
{
    (void)state;
    assert_int_equal(payload_size_with(-64), payload_size_with(1));
    assert_int_equal(payload_size_with(INT64_MIN), payload_size_with(1) + 18);
}

/* A new string of a megabyte. */
static uint32_t add_bulk(struct rt_writer *writer)
{
    static char bytes[RT_MAX_STRING];
    bytes[0]++;
    return rt_writer_string(writer, (struct rt_text){bytes, sizeof bytes});
}

static void the_writer_does_not_part_a_stack_from_its_calls(void **state)
{
    (void)state;
    struct rt_buffer file = {0};
    struct rt_writer *writer = start_capture(&file);
    rt_writer_event(writer, EVENT(1, 10, KERNEL_STACK, .kernel_stack = {.frames = 4, .branches = 1}));
    for (int index = 0; index < 4; index++)
        rt_writer_event(writer, EVENT(1, 10, KERNEL_CALL, .kernel_call.arguments = add_bulk(writer)));
    assert_false(rt_writer_is_full(writer));
    rt_writer_event(writer, EVENT(1, 10, BRANCH));
    assert_true(rt_writer_is_full(writer));

    /* Up to just below what is written unasked. */
    for (int index = 4; index < 31; index++)
        add_bulk(writer);
    rt_writer_event(writer, EVENT(1, 20, KERNEL_STACK, .kernel_stack.calls = UINT32_MAX));
    for (int index = 0; index < 4; index++)
        rt_writer_event(writer, EVENT(1, 20, KERNEL_CALL, .kernel_call.arguments = add_bulk(writer)));
    assert_int_equal(file.size, 0);
    /* But one that never ends can't make a chunk too large. */
    for (int index = 0; index < 8; index++)
        rt_writer_event(writer, EVENT(1, 20, KERNEL_CALL, .kernel_call.arguments = add_bulk(writer)));
    assert_int_not_equal(file.size, 0);
    assert_int_equal(rt_writer_error(writer, NULL), 0);
    rt_writer_free(writer);
    rt_buffer_free(&file);
}

static void the_printer_survives_undefined_ids_and_no_memory(void **state)
{
    (void)state;
    struct rt_buffer file = {0};
    struct rt_buffer text = {0};
    struct rt_writer *writer = start_capture(&file);
    const struct rt_event events[] = {
        *EVENT(1, 2000, KERNEL_STACK, .kernel_stack = {0, 1000, 99, 99, 99, 1, 0, 2}),
        *EVENT(1, 2000, KERNEL_CALL, .kernel_call = {0, 7, 3, RT_RESULT_SIGNED, 99, 99}),
        *EVENT(1, 2000, BRANCH, .branch = {push_frame(writer, 0, "from", 0), 0x10, 99}),
    };
    rt_writer_print_kernel_stack(writer, events + 1, 2, 1, 2, &text);
    assert_int_equal(text.size, 0);
    rt_writer_print_kernel_stack(writer, events, RT_COUNT(events), 1, 2, &text);
    assert_contains(rt_buffer_string(&text), "7 ns  [3]  [unknown]\n");
    assert_contains(rt_buffer_string(&text), "from+0x10");
    assert_contains(rt_buffer_string(&text), "-> [unknown]\n  (1 row missing");
    size_t whole = text.size;
    for (size_t room = 1; room < 8192; room += 64) {
        rt_buffer_clear(&text);
        rt_budget_set(rt_budget_used() + room);
        rt_writer_print_kernel_stack(writer, events, RT_COUNT(events), 1, 2, &text);
        rt_budget_set(SIZE_MAX);
        assert_true(text.failed || text.size == whole);
    }
    rt_writer_free(writer);
    rt_buffer_free(&text);
    rt_buffer_free(&file);
}

/* Returns how many stacks there were. */
static size_t print_all(const struct rt_buffer *file)
{
    FILE *stream = tmpfile();
    struct rt_reader *reader;
    struct rt_kernel_group group = {.origin_unix = UINT64_MAX - 5};
    struct rt_buffer text = {0};
    struct rt_event event;
    size_t count = 0;
    assert_non_null(stream);
    assert_int_equal(pwrite(fileno(stream), file->bytes, file->size, 0), file->size);
    assert_int_equal(rt_reader_new(fileno(stream), &reader, NULL), 0);
    while (rt_reader_next(reader, &event, NULL) > 0) {
        if (event.kind == RT_EVENT_KERNEL_STACK)
            rt_kernel_group_begin(&group, reader, NULL, &event);
        else
            rt_kernel_group_add(&group, reader, NULL, &event);
        count += event.kind == RT_EVENT_KERNEL_STACK;
        rt_kernel_group_print(&group, &text);
    }
    for (size_t index = 0; index < text.size; index++)
        assert_true(text.bytes[index] == '\n' || (uint8_t)text.bytes[index] >= ' ');
    rt_kernel_group_free(&group);
    rt_buffer_free(&text);
    rt_reader_free(reader);
    fclose(stream);
    return count;
}

static void a_mutated_stack_prints_as_plain_text(void **state)
{
    (void)state;
    struct rt_buffer whole = {0};
    struct rt_buffer file = {0};
    struct rt_buffer payload = {0};
    struct rt_writer *writer = start_capture(&whole);
    uint32_t place = push_frame(writer, push_frame(writer, 0, "outer", 3), "inner", 4);
    uint32_t error = rt_writer_string(writer, rt_text_of("EIO"));
    rt_writer_event(writer,
                    EVENT(1, 90, KERNEL_STACK, .kernel_stack = {1, 50, place, error, error, 2, 2, 1, 1}));
    for (uint32_t index = 1; index <= 4; index++)
        rt_writer_event(writer, EVENT(1, 90, KERNEL_CALL,
                                      .kernel_call = {40, 9, 1, index, error, place, 1, index, error}));
    rt_writer_event(writer, EVENT(1, 90, BRANCH, .branch = {place, 1, place, 2}));
    rt_writer_finish(writer, 100, "done");
    rt_writer_free(writer);
    size_t printed = 0;
    for (uint64_t round = 0, seed = 1; round < 2000; round++) {
        rt_buffer_clear(&payload);
        rt_buffer_clear(&file);
        struct rt_header header = unpack_chunk(whole.bytes, &payload);
        mutate_payload(&seed, &payload);
        append_chunk(&file, header, &payload);
        printed += print_all(&file);
    }
    assert_true(printed > 100);
    rt_buffer_free(&whole);
    rt_buffer_free(&file);
    rt_buffer_free(&payload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_event_keeps_its_moment),
        cmocka_unit_test(nothing_begins_before_time_0),
        cmocka_unit_test(on_a_tie_they_come_after_marks_and_before_samples),
        cmocka_unit_test(an_error_is_as_short_as_a_count),
        cmocka_unit_test(the_writer_does_not_part_a_stack_from_its_calls),
        cmocka_unit_test(the_printer_survives_undefined_ids_and_no_memory),
        cmocka_unit_test(a_mutated_stack_prints_as_plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
