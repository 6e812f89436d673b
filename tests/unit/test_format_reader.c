/* The reader on files that no writer makes: the limits, broken rules, and things that aren't captures. */
#include "format_support.h"

#include "columns.h"
#include "events.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

enum {
    MALFORMED = 1, /* an outcome, beside 0 and a negative errno */
    FIRST = RT_CHUNK_STARTS_EPOCH | RT_CHUNK_STARTS_PIECE,
};

static struct rt_buffer file;
static struct rt_buffer payload;
static struct rt_rows rows;

#define VALUES(...) \
    (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)
#define BLOCK(type, ...) put_block(RT_BLOCK_##type, VALUES(__VA_ARGS__))
#define ROW(type, ...) put_rows(RT_BLOCK_##type, 1, VALUES(__VA_ARGS__))

static void put_block(enum rt_block_type type, const uint64_t *varints, size_t count)
{
    while (count--)
        rt_buffer_put_varint(&rows.body, *varints++);
    rt_put_block(&payload, type, &rows.body);
}

static void put_rows(enum rt_block_type type, size_t copies, const uint64_t *row, size_t count)
{
    while (copies--)
        rt_rows_add(&rows, row, count);
    rt_rows_put(&rows, type, &payload);
}

/* Starts a payload with one entry in each table up to `last`. */
static void begin(enum rt_block_type last)
{
    rt_buffer_clear(&payload);
    BLOCK(SIZES, 0, 0, 0, 0);
    if (last >= RT_BLOCK_STRINGS)
        ROW(STRINGS, 1, 0, 'm');
    if (last >= RT_BLOCK_METHODS)
        ROW(METHODS, 1);
    if (last >= RT_BLOCK_FRAMES)
        ROW(FRAMES, 1);
    if (last >= RT_BLOCK_STACKS)
        ROW(STACKS, 1, 1);
}

/* Reads the file and empties it. */
static int file_outcome(void)
{
    struct reading reading = read_bytes(file.bytes, file.size);
    rt_buffer_clear(&file);
    reading_free(&reading);
    return reading.damages[RT_DAMAGE_MALFORMED] ? MALFORMED : reading.result;
}

/* Of the payload as a file's only chunk, which covers the times 10 to 100. */
static int outcome(void)
{
    append_chunk(&file, (struct rt_header){.flags = FIRST, .first_time = 10, .last_time = 100}, &payload);
    return file_outcome();
}

#define assert_outcome(expected, last, addition) \
    do {                                         \
        begin(RT_BLOCK_##last);                  \
        addition;                                \
        assert_int_equal(outcome(), expected);   \
    } while (0)

static void put_string(size_t size)
{
    static const char bytes[RT_MAX_STRING + 1];
    rt_buffer_put(&rows.columns[2], bytes, size);
    ROW(STRINGS, size);
}

static void limits_of_tables(void **state)
{
    (void)state;
    assert_outcome(0, SIZES, put_string(RT_MAX_STRING));
    assert_outcome(-E2BIG, SIZES, put_string(RT_MAX_STRING + 1));
    assert_outcome(0, FRAMES, put_rows(RT_BLOCK_STACKS, RT_MAX_DEPTH, VALUES(1, 1)));
    assert_outcome(-E2BIG, FRAMES, put_rows(RT_BLOCK_STACKS, RT_MAX_DEPTH + 1, VALUES(1, 1)));
    assert_outcome(0, STRINGS, put_rows(RT_BLOCK_META, RT_MAX_META, VALUES(0, 1)));
    assert_outcome(-E2BIG, STRINGS, put_rows(RT_BLOCK_META, RT_MAX_META + 1, VALUES(0, 1)));
    assert_outcome(0, METHODS, ROW(FRAMES, 1, UINT32_MAX));
    assert_outcome(MALFORMED, METHODS, ROW(FRAMES, 1, UINT32_MAX + UINT64_C(1)));
    assert_outcome(0, SIZES, ROW(THREADS, UINT32_MAX, UINT32_MAX));
    assert_outcome(MALFORMED, SIZES, ROW(THREADS, 1, UINT32_MAX + UINT64_C(1)));
    assert_outcome(-E2BIG, SIZES, BLOCK(THREADS, RT_MAX_ENTRIES + 1, 0));
    assert_outcome(-E2BIG, METHODS, BLOCK(FRAMES, RT_MAX_ENTRIES + 1, 0));
}

static void a_table_fills_up_across_chunks(void **state)
{
    (void)state;
    begin(RT_BLOCK_METHODS);
    assert_true(rt_buffer_reserve(&rows.columns[0], RT_MAX_ENTRIES));
    memset(rows.columns[0].bytes, 1, RT_MAX_ENTRIES);
    rows.count = rows.columns[0].size = RT_MAX_ENTRIES;
    rt_rows_put(&rows, RT_BLOCK_FRAMES, &payload);
    append_chunk(&file, (struct rt_header){.flags = FIRST}, &payload);
    rt_buffer_clear(&payload);
    BLOCK(SIZES, 1, 1, RT_MAX_ENTRIES, 0);
    ROW(FRAMES, 1);
    append_chunk(&file, (struct rt_header){.sequence = 1}, &payload);
    struct reading reading = read_bytes(file.bytes, file.size);
    rt_buffer_clear(&file);
    assert_int_equal(reading.result, -E2BIG);
    assert_int_equal(reading.chunks, 2);
    assert_int_equal(reading.damage_count, 0);
    reading_free(&reading);
}

static void a_count_alone_allocates_nothing(void **state)
{
    (void)state;
    rt_budget_set(rt_budget_used() + (1 << 20));
    assert_outcome(MALFORMED, METHODS, BLOCK(FRAMES, RT_MAX_ENTRIES, 0));
    assert_outcome(MALFORMED, SIZES, BLOCK(THREADS, RT_MAX_ENTRIES, 0));
    assert_outcome(MALFORMED, SIZES, BLOCK(EVENTS, 1, 1, 1, UINT64_MAX, 10, 0));
    rt_buffer_clear(&payload);
    BLOCK(SIZES, RT_MAX_ENTRIES, 0, 0, 0);
    append_chunk(&file, (struct rt_header){.sequence = 5}, &payload);
    assert_int_equal(file_outcome(), MALFORMED);
    assert_false(rt_budget_exceeded());
    rt_budget_set(SIZE_MAX);
}

static void broken_tables_are_malformed(void **state)
{
    (void)state;
    assert_outcome(0, STACKS, (void)0);
    assert_outcome(MALFORMED, SIZES, ROW(STRINGS, 0, 0, 'm'));
    assert_outcome(MALFORMED, SIZES, ROW(STRINGS, 2, 0, 'm'));
    assert_outcome(MALFORMED, SIZES, ROW(STRINGS, 1, 1, 'm'));
    assert_outcome(MALFORMED, STRINGS, ROW(METHODS, 2));
    assert_outcome(MALFORMED, STRINGS, ROW(METHODS, 1, 2));
    assert_outcome(MALFORMED, METHODS, ROW(FRAMES, 2));
    assert_outcome(MALFORMED, FRAMES, BLOCK(STACKS, 1, 2, 0, 1, 0, 1, 1, 1)); /* its own parent */
    assert_outcome(MALFORMED, FRAMES, ROW(STACKS, 2, 1));
    assert_outcome(MALFORMED, FRAMES, ROW(STACKS, 1, 0));
    assert_outcome(MALFORMED, FRAMES, ROW(STACKS, 1, 2));
    assert_outcome(MALFORMED, FRAMES, BLOCK(STACKS, 1, 2, 1, 1, 1, 0, 1, 1)); /* columns out of order */
    assert_outcome(MALFORMED, FRAMES, ROW(FRAMES, 1));
    assert_outcome(MALFORMED, FRAMES, ROW(METHODS, 1));
    assert_outcome(MALFORMED, STRINGS, ROW(META, 0, 0, 1));
    assert_outcome(MALFORMED, STRINGS, ROW(RUN, 0, 0, 101));
    assert_outcome(MALFORMED, STRINGS, ROW(PROCESSES, 0, 1));
    assert_outcome(MALFORMED, STRINGS, ROW(THREADS, 1, 1, 1, 1, 2));
    assert_outcome(MALFORMED, SIZES, rt_buffer_put(&payload, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02", 11));
    assert_outcome(0, SIZES, rt_buffer_put(&payload, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 11));
    rt_buffer_clear(&payload);
    ROW(STRINGS, 1, 0, 'm');
    assert_int_equal(outcome(), MALFORMED);
    rt_buffer_clear(&payload);
    BLOCK(SIZES, 1, 0, 0, 0);
    assert_int_equal(outcome(), MALFORMED);
}

/* An events block of one event, with one field set to a value below 128. */
static void put_event(uint64_t thread, uint64_t time, uint64_t code, uint64_t field, uint64_t value)
{
    BLOCK(EVENTS, thread, 1, 1, 1, time, 3, 0, 1, code, 1, 1, 0, RT_KIND_COLUMNS * code + 3 * !code + field,
          1, value);
}

/* The same with any value, at time 50. */
static void put_wide_event(uint64_t thread, uint64_t code, uint64_t field, uint64_t value)
{
    char bytes[RT_VARINT_BYTES];
    uint64_t size = (uint64_t)(rt_varint_encode(bytes, value) - bytes);
    BLOCK(EVENTS, thread, 1, 1, 1, 50, 3, 0, 1, code, 1, 1, 0, RT_KIND_COLUMNS * code + field, size, value);
}

/* Kinds, fields and limits are numbered as in schema/format.md. Each table has one entry. */
static void the_largest_values_of_traced_events(void **state)
{
    (void)state;
    static const struct {
        uint64_t thread, kind, field, largest;
    } cases[] = {
        {1, 7, 3, 1},
        {1, 12, 0, 1},
        {1, 12, 1, 1},
        {1, 13, 0, UINT64_C(1) << 60},
        {1, 13, 1, 1},
        {1, 13, 2, 1},
        {0, 14, 0, UINT64_C(1) << 60},
        {0, 14, 1, 1},
        {0, 14, 2, 1},
        {0, 14, 3, UINT32_MAX},
        {0, 14, 4, UINT32_MAX},
        {1, 15, 1, 50},
        {1, 15, 2, 1},
        {1, 15, 3, 1},
        {1, 16, 1, 1},
        {1, 16, 2, 1},
        {1, 17, 0, 1},
        {1, 18, 0, 1},
        {1, 19, 1, 1},
    };
    for (size_t index = 0; index < RT_COUNT(cases); index++) {
        uint64_t thread = cases[index].thread;
        uint64_t kind = cases[index].kind;
        uint64_t field = cases[index].field;
        assert_outcome(0, STACKS, put_wide_event(thread, kind, field, cases[index].largest));
        assert_outcome(MALFORMED, STACKS, put_wide_event(thread, kind, field, cases[index].largest + 1));
        assert_outcome(MALFORMED, STACKS, put_wide_event(!thread, kind, field, 0));
    }
}

static void broken_events_are_malformed(void **state)
{
    (void)state;
    /* Thread, time, code, field and value: one that is allowed, and its neighbour that isn't. */
    static const uint64_t pairs[][2][5] = {
        {{1, 10, RT_EVENT_RETURN}, {1, 9, RT_EVENT_RETURN}},
        {{1, 100, RT_EVENT_RETURN}, {1, 101, RT_EVENT_RETURN}},
        {{UINT32_MAX, 10, RT_EVENT_RETURN}, {UINT32_MAX + UINT64_C(1), 10, RT_EVENT_RETURN}},
        {{1, 10, RT_EVENT_CALL}, {1, 10, RT_EVENT_CALL + 1}},
        {{0, 10, RT_EVENT_CALL - 1}, {0, 10, RT_EVENT_CALL}},
        {{0, 10, RT_EVENT_NOTICE}, {1, 10, RT_EVENT_NOTICE}},
        {{0, 10, RT_EVENT_NOTICE, 0, 1}, {0, 10, RT_EVENT_NOTICE, 0, 2}},
        {{1, 10, RT_EVENT_CALL_STACK, 1, 1}, {1, 10, RT_EVENT_CALL_STACK, 1, 2}},
        {{1, 10, RT_EVENT_SAMPLE, 0, 10}, {1, 10, RT_EVENT_SAMPLE, 0, 9}},
        {{1, 10, RT_EVENT_SAMPLE, 0, 100}, {1, 10, RT_EVENT_SAMPLE, 0, 101}},
        {{1, 20, RT_EVENT_GC, 0, 10}, {1, 20, RT_EVENT_GC, 0, 11}},
        {{1, 20, RT_EVENT_GC, 1, 0}, {1, 20, RT_EVENT_GC, 1, 1}},
        {{1, 10, RT_EVENT_THREAD_STATE, 0, 4}, {1, 10, RT_EVENT_THREAD_STATE, 0, 5}},
        {{0, 10, RT_EVENT_PROCESS_EXIT, 1, 2}, {0, 10, RT_EVENT_PROCESS_EXIT, 1, 3}},
    };
    for (size_t index = 0; index < 2 * RT_COUNT(pairs); index++) {
        const uint64_t *row = pairs[index / 2][index % 2];
        assert_outcome(index % 2 ? MALFORMED : 0, STACKS, put_event(row[0], row[1], row[2], row[3], row[4]));
    }
    assert_outcome(MALFORMED, SIZES, BLOCK(EVENTS, 1, 0, 0));
    assert_outcome(0, SIZES, BLOCK(EVENTS, 1, RT_MAX_TIME_UNIT, 0));
    assert_outcome(MALFORMED, SIZES, BLOCK(EVENTS, 1, RT_MAX_TIME_UNIT + 1, 0));
    uint64_t lanes[3 + 3 * (RT_MAX_LANES + 1)] = {1, 1, RT_MAX_LANES};
    assert_outcome(0, SIZES, put_block(RT_BLOCK_EVENTS, lanes, RT_COUNT(lanes)));
    lanes[2]++;
    assert_outcome(MALFORMED, SIZES, put_block(RT_BLOCK_EVENTS, lanes, RT_COUNT(lanes)));
}

static void put_header(struct rt_header header)
{
    uint8_t bytes[RT_HEADER_SIZE];
    header.major = RT_FORMAT_MAJOR;
    rt_header_encode(&header, bytes);
    rt_buffer_put(&file, bytes, sizeof bytes);
}

/* A header within the limits gets as far as missing its payload. */
static void limits_of_a_header(void **state)
{
    (void)state;
    for (uint32_t excess = 0; excess < 2; excess++) {
        const struct rt_header headers[] = {
            {.packed_size = RT_MAX_PAYLOAD + excess},
            {.packed_size = RT_MAX_PAYLOAD, .payload_size = RT_MAX_PAYLOAD + excess},
            {.packed_size = 100, .payload_size = 100 * RT_MAX_EXPANSION + excess},
            {.packed_size = 100, .last_time = RT_MAX_TIME + excess},
        };
        for (size_t index = 0; index < RT_COUNT(headers); index++) {
            put_header(headers[index]);
            assert_int_equal(file_outcome(), excess ? -E2BIG : -ENODATA);
        }
    }
}

/* Of a chunk that claims `error` bytes more than it holds, with `extra` bytes of a skippable frame after its
 * own. */
static int frame_outcome(int error, size_t extra)
{
    char packed[256];
    size_t size = ZSTD_compress(packed, sizeof packed / 2, payload.bytes, payload.size, 1);
    memcpy(packed + size, "\x50\x2a\x4d\x18\0\0\0", 8);
    put_header((struct rt_header){.flags = FIRST,
                                  .packed_size = size + extra,
                                  .payload_size = payload.size + error,
                                  .packed_checksum = rt_checksum(packed, size + extra)});
    rt_buffer_put(&file, packed, size + extra);
    return file_outcome();
}

static void a_payload_is_one_frame_of_the_stated_size(void **state)
{
    (void)state;
    begin(RT_BLOCK_SIZES);
    assert_int_equal(frame_outcome(0, 0), 0);
    assert_int_equal(frame_outcome(1, 0), MALFORMED);
    assert_int_equal(frame_outcome(-1, 0), MALFORMED);
    assert_int_equal(frame_outcome(0, 8), MALFORMED);
    append_chunk(&file, (struct rt_header){.flags = FIRST, .first_time = 1}, &payload);
    assert_int_equal(file_outcome(), MALFORMED);
    put_header((struct rt_header){.flags = FIRST});
    assert_int_equal(file_outcome(), MALFORMED);
}

static void headers_inside_each_others_payloads_are_refused(void **state)
{
    (void)state;
    while (file.size < 2 << 20)
        put_header((struct rt_header){.packed_size = 1 << 20});
    assert_int_equal(file_outcome(), -E2BIG);
}

static void pieces_join_without_damage(void **state)
{
    (void)state;
    begin(RT_BLOCK_STACKS);
    put_event(0, 0, RT_EVENT_END, 0, 1);
    for (uint32_t piece = 3; piece < 6; piece++)
        append_chunk(
            &file,
            (struct rt_header){.sequence = 2 * piece, .epoch = piece, .flags = FIRST | RT_CHUNK_ENDS_PIECE},
            &payload);
    struct reading reading = read_bytes(file.bytes, file.size);
    rt_buffer_clear(&file);
    assert_int_equal(reading.count, 3);
    assert_int_equal(reading.damage_count, 0);
    reading_free(&reading);
}

static void assert_error(struct reading reading, int code, const char *message)
{
    assert_int_equal(reading.result, code);
    assert_contains(reading.error.message, message);
    assert_int_equal(reading.damage_count, 0);
    reading_free(&reading);
}

static void other_files_are_named(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"{\\rtf1\\ansi Hello}", "Rich Text"},
        {"{\"traceEvents\": []}", "JSON"},
        {"\x1f\x8b\x08", "gunzip"},
        {"\x28\xb5\x2f\xfd", "unzstd"},
        {"<svg>", "flame graph"},
        {"version https://git-lfs.github.com/spec/v1", "git lfs pull"},
        {"WWWWWWWWWWWWWWWWWWWWWWWW", "not an rtrace capture"},
    };
    for (size_t index = 0; index < RT_COUNT(files); index++)
        assert_error(read_bytes(files[index][0], strlen(files[index][0])), -EILSEQ, files[index][1]);
    assert_error(read_bytes("", 0), -ENODATA, "empty");

    int endless = open("/dev/zero", O_RDONLY);
    int folder = open(".", O_RDONLY);
    assert_error(read_descriptor(endless), -EILSEQ, "not an rtrace capture");
    assert_error(read_descriptor(folder), -EISDIR, strerror(EISDIR));
    close(endless);
    close(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_of_tables),
        cmocka_unit_test(a_table_fills_up_across_chunks),
        cmocka_unit_test(a_count_alone_allocates_nothing),
        cmocka_unit_test(broken_tables_are_malformed),
        cmocka_unit_test(the_largest_values_of_traced_events),
        cmocka_unit_test(broken_events_are_malformed),
        cmocka_unit_test(limits_of_a_header),
        cmocka_unit_test(a_payload_is_one_frame_of_the_stated_size),
        cmocka_unit_test(headers_inside_each_others_payloads_are_refused),
        cmocka_unit_test(pieces_join_without_damage),
        cmocka_unit_test(other_files_are_named),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rt_buffer_free(&file);
    rt_buffer_free(&payload);
    rt_rows_free(&rows);
    return failures;
}
