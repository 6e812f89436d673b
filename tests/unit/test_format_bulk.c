/* Calls and returns in bulk, which must be written and read exactly as they are one at a time. */
#include "format_support.h"
#include "io.h"
#include "map.h"
#include "seeking.h"
#include "splice.h"

#include <stdio.h>
#include <unistd.h>

enum {
    MOST_CALLS = 3000, /* in one burst */
};

/* Two writers that are told the same, the first an event at a time and the second in bulk, and with another
 * thread to compress. */
static struct rt_writer *writers[2];
static struct rt_buffer files[2];
static uint64_t seed;

static uint64_t pick(uint64_t bound)
{
    return random_below(&seed, bound);
}

static void define_methods(uint32_t count)
{
    for (uint32_t id = 1; id <= count; id++) {
        char name[16];
        snprintf(name, sizeof name, "m%u", id);
        for (size_t side = 0; side < 2; side++)
            named_method(writers[side], name);
    }
}

static void start(uint32_t unit, uint32_t methods)
{
    for (size_t index = 0; index < 2; index++) {
        files[index] = (struct rt_buffer){0};
        struct rt_writer_options options = {.size = sizeof options,
                                            .write = append_to_buffer,
                                            .context = &files[index],
                                            .id = {1},
                                            .time_unit = unit,
                                            .epoch_events = 2000,
                                            .synopsis_from = 1,
                                            .jobs = 1 + index};
        assert_int_equal(rt_writer_new(&options, &(struct rt_run){0}, &writers[index], NULL), 0);
        struct rt_thread thread = {.process = rt_writer_process(writers[index], &(struct rt_process){0})};
        rt_writer_thread(writers[index], &thread);
        rt_writer_thread(writers[index], &thread);
    }
    define_methods(methods);
}

static void write_calls(uint32_t thread, const struct rt_call *calls, size_t count, int expected)
{
    for (const struct rt_call *call = calls; call < calls + count; call++)
        rt_writer_event(writers[0], call->method ? EVENT(thread, call->time, CALL, .call = {call->method})
                                                 : EVENT(thread, call->time, RETURN));
    assert_int_equal(rt_writer_error(writers[0], NULL), expected);
    assert_int_equal(rt_writer_calls(writers[1], thread, calls, count), expected);
    assert_int_equal(rt_writer_is_full(writers[1]), rt_writer_is_full(writers[0]));
}

static void write_event(const struct rt_event *event)
{
    for (size_t side = 0; side < 2; side++)
        assert_int_equal(rt_writer_event(writers[side], event), 0);
}

/* Returns the capture that both wrote. The caller frees it. */
static struct rt_buffer finish(void)
{
    for (size_t side = 0; side < 2; side++) {
        rt_writer_finish(writers[side], 0, "done");
        rt_writer_free(writers[side]);
    }
    assert_int_equal(files[1].size, files[0].size);
    assert_true(!files[0].size || memcmp(files[1].bytes, files[0].bytes, files[0].size) == 0);
    rt_buffer_free(&files[1]);
    return files[0];
}

/* Mostly short steps, with ties, steps back, and steps around and beyond the longest that one byte holds. */
static uint64_t next_time(uint64_t time, uint32_t unit)
{
    switch (pick(40)) {
    case 0:
        return time - pick(RT_MIN(time, 50) + 1);
    case 1:
        return time + (253 + pick(5)) * unit;
    case 2:
        return time + pick(100000) * unit;
    default:
        return time + pick(6 * unit);
    }
}

/* Methods on both sides of the ids at which a code takes another byte. */
static uint32_t next_method(uint32_t methods)
{
    static const uint32_t edges[] = {1, 64, 65, 16320, 16321};
    uint32_t method = pick(4) ? 1 + pick(methods) : edges[pick(RT_COUNT(edges))];
    return pick(2) ? RT_MIN(method, methods) : 0;
}

/* Bursts of calls on two threads, with events of the same lane and of the others among them. */
static struct rt_buffer tell(uint32_t unit, uint32_t methods, size_t bursts, size_t most)
{
    static struct rt_call calls[MOST_CALLS];
    start(unit, methods);
    for (uint64_t time = 0; bursts; bursts--) {
        uint32_t thread = 1 + pick(2);
        size_t count = pick(pick(2) ? most : 4);
        for (size_t index = 0; index < count; index++) {
            time = bursts % 3 ? next_time(time, unit) : time + pick(6 * unit);
            calls[index] = (struct rt_call){time, next_method(methods)};
        }
        write_calls(thread, calls, count, 0);
        uint64_t during = count ? calls[pick(count)].time : time;
        const struct rt_event *others[] = {
            EVENT(thread, during, THREAD_STATE), EVENT(thread, during, MARK), EVENT(thread, during, SAMPLE),
            EVENT(thread, time, FIBER, .fiber = {pick(3)}), EVENT(thread, time, LOST)};
        write_event(others[pick(RT_COUNT(others))]);
        if (pick(8))
            continue;
        for (size_t side = 0; side < 2; side++)
            assert_int_equal(rt_writer_flush(writers[side], time), 0);
        define_methods(methods);
    }
    return finish();
}

/* Returns the reading in bulk, of which only the counts are left. */
static struct reading assert_reads_the_same(const struct rt_buffer *file, size_t bulk)
{
    struct reading single = read_bytes(file->bytes, file->size);
    struct reading many = read_in_bulk(file->bytes, file->size, bulk);
    assert_int_equal(many.result, single.result);
    assert_memory_equal(many.damages, single.damages, sizeof many.damages);
    assert_int_equal(many.count, single.count);
    for (size_t index = 0; index < many.count; index++) {
        assert_int_equal(many.facts[index].kind, single.facts[index].kind);
        assert_int_equal(many.facts[index].thread, single.facts[index].thread);
        assert_int_equal(many.facts[index].time, single.facts[index].time);
        assert_string_equal(many.facts[index].names, single.facts[index].names);
    }
    reading_free(&single);
    reading_free(&many);
    return many;
}

static void bulk_and_single_agree(void **state)
{
    (void)state;
    static const uint32_t units[] = {1, 16, 10, 1000};
    static const size_t bulks[] = {1, 7, 4096};
    for (uint64_t round = 0; round < 24; round++) {
        seed = round;
        struct rt_buffer file =
            tell(units[round % 4], round < 3 ? 17000 : 200, 30, round % 5 ? 300 : MOST_CALLS);
        struct reading reading = assert_reads_the_same(&file, bulks[round % 3]);
        assert_int_equal(reading.result, 0);
        assert_int_equal(reading.damage_count, 0);
        assert_int_equal(reading.missed_calls, 0);
        rt_buffer_free(&file);
    }
}

/* Copies the calls before `until` and what bears on them, with the methods' ids reversed. Only the second
 * writer gets them spliced, and it returns how many. */
static size_t copy_calls(const struct rt_buffer *file, size_t side, uint32_t methods, uint64_t until)
{
    FILE *stored = tmpfile();
    struct rt_reader *reader;
    struct rt_splice splice = {0};
    size_t spliced = 0;
    assert_int_equal(rt_write_all(fileno(stored), file->bytes, file->size), 0);
    lseek(fileno(stored), 0, SEEK_SET);
    assert_int_equal(rt_reader_new(fileno(stored), &reader, NULL), 0);
    for (struct rt_event event; rt_reader_next(reader, &event, NULL) > 0;) {
        if (event.kind == RT_EVENT_CALL) {
            uint32_t original = event.call.method;
            event.call.method = methods + 1 - RT_MIN(original, methods);
            assert_int_equal(rt_splice_learn(&splice, original, event.call.method), 0);
        } else if (event.kind != RT_EVENT_RETURN && event.kind != RT_EVENT_FIBER &&
                   event.kind != RT_EVENT_MARK) {
            continue;
        }
        if (event.time >= until)
            continue;
        assert_int_equal(rt_writer_event(writers[side], &event), 0);
        spliced += side ? rt_splice_calls(&splice, reader, writers[side], event.thread, until) : 0;
    }
    /* The next epoch shows which calls the writer takes to be open. */
    assert_int_equal(rt_writer_end_epoch(writers[side], 0), 0);
    rt_splice_free(&splice);
    rt_reader_free(reader);
    fclose(stored);
    return spliced;
}

static void spliced_and_single_agree(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 12; round++) {
        uint32_t unit = round % 2 ? 10 : 16;
        uint32_t methods = round < 2 ? 17000 : 200;
        bool has_same_unit = round != 2;
        seed = round;
        struct rt_buffer file = tell(unit, methods, 20, MOST_CALLS);
        uint64_t until = round % 3 ? UINT64_MAX : (2000000 + pick(2000000)) * unit;
        start(has_same_unit ? unit : 1, methods);
        copy_calls(&file, 0, methods, until);
        assert_int_equal(copy_calls(&file, 1, methods, until) > 100, has_same_unit);
        rt_buffer_free(&file);
        file = finish();
        rt_buffer_free(&file);
    }
}

static void bulk_reading_stops_at_the_same_fault(void **state)
{
    (void)state;
    struct rt_buffer payload = {0};
    struct rt_buffer file = {0};
    size_t partial = 0;
    for (uint64_t round = 0; round < 1500; round++) {
        seed = round;
        struct rt_buffer whole = tell(16, round % 8 ? 3 : 70, 4, 80);
        struct rt_header header = unpack_chunk(whole.bytes, &payload);
        rt_buffer_free(&whole);
        if (round % 4)
            mutate_payload(&seed, &payload);
        else
            header.last_time = pick(header.last_time + 1);
        rt_buffer_clear(&file);
        append_chunk(&file, header, &payload);
        struct reading reading = assert_reads_the_same(&file, round % 2 ? 5 : 100);
        partial += reading.damages[RT_DAMAGE_MALFORMED] && reading.count;
    }
    assert_true(partial > 200);
    rt_buffer_free(&payload);
    rt_buffer_free(&file);
}

/* Of all that a reader gives. */
static uint64_t digest(FILE *file, bool unpacks_ahead, size_t *damages)
{
    struct rt_reader *reader;
    lseek(fileno(file), 0, SEEK_SET);
    assert_int_equal(rt_reader_new(fileno(file), &reader, NULL), 0);
    if (unpacks_ahead)
        rt_reader_unpack_ahead(reader);
    uint64_t sum = 0;
    int result;
    for (struct rt_event event; (result = rt_reader_next(reader, &event, NULL)) > 0;) {
        sum = sum * 31 + event.kind;
        if (event.kind == RT_EVENT_CALL)
            sum += event.time * event.call.method;
        if (event.kind == RT_EVENT_DAMAGE)
            sum += rt_hash(event.damage->description, strlen(event.damage->description));
        *damages += event.kind == RT_EVENT_DAMAGE;
    }
    rt_reader_free(reader);
    return sum + (uint64_t)result;
}

static void unpacking_ahead_changes_nothing(void **state)
{
    (void)state;
    static struct rt_call calls[80000];
    struct rt_buffer whole = {0};
    struct rt_writer *writer = start_capture(&whole);
    uint64_t time = 0;
    seed = 1;
    /* One chunk is too small for a thread. */
    for (size_t chunk = 0; chunk < 5; chunk++) {
        uint32_t methods[] = {named_method(writer, "a"), named_method(writer, "b")};
        for (size_t index = 0; index < RT_COUNT(calls); index++)
            calls[index] = (struct rt_call){time += pick(9), index % 2 ? 0 : methods[pick(2)]};
        rt_writer_calls(writer, 1, calls, chunk == 2 ? 10 : RT_COUNT(calls));
        rt_writer_flush(writer, time);
    }
    assert_int_equal(rt_writer_finish(writer, time, "done"), 0);
    rt_writer_free(writer);
    size_t damages = 0;
    for (size_t round = 0; round < 16; round++) {
        FILE *file = tmpfile();
        off_t at = (off_t)pick(whole.size);
        assert_int_equal(rt_write_all(fileno(file), whole.bytes, round % 4 == 1 ? (size_t)at : whole.size),
                         0);
        if (round % 4 > 1)
            assert_int_equal(pwrite(fileno(file), "damage", 6, at), 6);
        assert_int_equal(digest(file, true, &damages), digest(file, false, &damages));
        fclose(file);
    }
    assert_true(damages >= 20);
    rt_buffer_free(&whole);
}

static void assert_both_fail(uint32_t thread, const struct rt_call *calls, size_t count, int code)
{
    write_calls(thread, calls, count, code);
    assert_int_equal(finish().size, 0);
}

static void bulk_writing_refuses_the_same(void **state)
{
    (void)state;
    const struct rt_call bad[] = {{5, 3}, {RT_MAX_TIME + 1, 1}, {RT_MAX_TIME + 1, 0}};
    for (size_t index = 0; index < RT_COUNT(bad); index++) {
        start(16, 2);
        assert_both_fail(1, (struct rt_call[]){{1, 1}, {2, 2}, bad[index], {6, 0}}, 4, -EINVAL);
    }
    for (uint32_t thread = 0; thread <= 3; thread += 3) {
        start(16, 2);
        assert_both_fail(thread, (struct rt_call[]){{1, 1}, {2, 0}}, 2, -EINVAL);
    }
    static struct rt_call deep[RT_MAX_DEPTH + 1];
    for (size_t index = 0; index < RT_COUNT(deep); index++)
        deep[index].method = 1;
    /* After a loss, [lost] takes one of the frames. */
    for (size_t lost = 0; lost < 2; lost++) {
        start(16, 1);
        if (lost)
            write_event(EVENT(1, 0, LOST));
        write_calls(1, deep, RT_MAX_DEPTH - lost - 1, 0);
        assert_both_fail(1, deep, 2, -E2BIG);
    }
}

static void more_calls_than_a_chunk_holds_are_split_alike(void **state)
{
    (void)state;
    static struct rt_call calls[MOST_CALLS];
    for (size_t index = 0; index < MOST_CALLS; index += 2)
        calls[index].method = 1;
    start(16, 1);
    while (!files[0].size)
        write_calls(1, calls, MOST_CALLS, 0);
    struct rt_buffer file = finish();
    rt_buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bulk_and_single_agree),
        cmocka_unit_test(spliced_and_single_agree),
        cmocka_unit_test(bulk_reading_stops_at_the_same_fault),
        cmocka_unit_test(unpacking_ahead_changes_nothing),
        cmocka_unit_test(bulk_writing_refuses_the_same),
        cmocka_unit_test(more_calls_than_a_chunk_holds_are_split_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
