/* Random captures, read back whole, in pieces, cut, damaged and short of memory. */
#include "format_support.h"

#include "decoder.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 3,
    CHUNKS = 7,
    BURST = 40,     /* the most events of one thread in one chunk */
    SPAN = 1 << 16, /* the time that a chunk covers */
    DEPTH = 6,
    SPANS = 4, /* ids */
};

struct model {
    uint64_t fiber; /* 0 or 1 */
    char calls[2][DEPTH];
    size_t depths[2];
    bool has_state;
    uint32_t state;
    uint64_t sample_end;
    struct model_span {
        uint64_t id;
        uint64_t begin;
        char name[4];
    } spans[SPANS]; /* the open ones, oldest first */
    size_t span_count;
};

/* A capture, and what it should read as. */
struct story {
    uint64_t seed;
    struct rt_writer *writer;
    struct model threads[THREADS + 1];
    struct rt_buffer file;
    size_t offsets[CHUNKS + 1]; /* of each chunk, and of the end */
    size_t chunk;
    struct fact facts[CHUNKS * (THREADS + 1) * (BURST + 4 + SPANS) + 1];
    size_t count;
};

static struct story story;

static uint64_t pick(uint64_t bound)
{
    return random_below(&story.seed, bound);
}

static void expect(const struct rt_event *event, const char *names)
{
    struct fact *fact = &story.facts[story.count++];
    *fact = fact_of(event);
    fact->chunk = story.chunk;
    snprintf(fact->names, sizeof fact->names, "%s", names);
}

/* A stack of methods with one-letter names. Appends them to `names` as a fact has them. */
static uint32_t intern_stack(const char *letters, size_t depth, int line, char *names)
{
    uint32_t stack = 0;
    for (size_t index = 0; index < depth; index++)
        stack = push_frame(story.writer, stack, (char[]){letters[index], 0}, line);
    while (depth--)
        sprintf(names + strlen(names), line ? "%c:%d;" : "%c;", letters[depth], line);
    return stack;
}

static uint32_t random_stack(char *letters, size_t *depth, char *names)
{
    *depth = pick(DEPTH + 1);
    for (size_t index = 0; index < *depth; index++)
        letters[index] = (char)('a' + pick(4));
    return intern_stack(letters, *depth, (int)pick(3) - 1, names);
}

static uint32_t random_string(char *names)
{
    char text[] = {'s', (char)('a' + pick(20)), 0};
    sprintf(names, "%s;", text);
    return rt_writer_string(story.writer, rt_text_of(text));
}

/* An end may lack its begin, and a begin may take an id that is open. */
static struct rt_event invent_span(uint32_t key, uint64_t time, char *names)
{
    struct model *model = &story.threads[key];
    uint64_t id = pick(SPANS) << 62;
    uint32_t name = random_string(names);
    size_t kept = 0;
    for (size_t index = 0; index < model->span_count; index++)
        if (model->spans[index].id != id)
            model->spans[kept++] = model->spans[index];
    model->span_count = kept;
    if (!pick(3))
        return *EVENT(key, time, SPAN_END, .span_end = {id, name, pick(2)});
    model->spans[model->span_count++] = (struct model_span){id, time, {names[0], names[1], ';'}};
    return *EVENT(key, time, SPAN_BEGIN, .span_begin = {id, 0, name});
}

static struct rt_event invent_point(uint32_t key, uint64_t time, char *names)
{
    char letters[DEPTH];
    size_t depth;
    uint32_t text = random_string(names);
    if (key && pick(2)) {
        const struct rt_event *events[] = {EVENT(key, time, MARK, .mark = {text}),
                                           EVENT(key, time, LOG, .log = {text}),
                                           EVENT(key, time, COUNTER, .counter = {(double)time / -7, text})};
        return *events[pick(RT_COUNT(events))];
    }
    uint32_t stack = random_stack(letters, &depth, names);
    if (!key)
        return *EVENT(0, time, RETAINED, .retained = {time, text, stack, 7, UINT32_MAX});
    return pick(2) ? *EVENT(key, time, RAISE, .raise = {text, stack})
                   : *EVENT(key, time, ALLOC, .alloc = {time << 20, text, stack});
}

/* The reader doesn't mind that kernel stacks and their parts come in any order. */
static struct rt_event invent_kernel(uint32_t key, uint64_t time, char *names)
{
    char letters[DEPTH];
    size_t depth;
    uint64_t late = pick(2) * pick(time);
    uint64_t duration = pick(time - late + 1);
    uint64_t result = (pick(2) ? time : -time) << pick(64);
    uint64_t kind = pick(5);
    uint32_t first = kind < 2 || kind == 3 ? random_string(names) : 0;
    sprintf(names + strlen(names), "%s", kind < 2 ? ";" : "");
    uint32_t stack = random_stack(letters, &depth, names);
    uint32_t second = kind == 2 || kind == 3 ? random_string(names + strlen(names)) : 0;
    sprintf(names + strlen(names), "%s", kind == 2 ? ";" : "");
    const struct rt_event *events[] = {
        EVENT(key, time, SYSCALL, .syscall = {late, duration, result, first, 0, stack, pick(2)}),
        EVENT(key, time, PROBE, .probe = {late, first, 0, stack}),
        EVENT(key, time, KERNEL_STACK,
              .kernel_stack = {late, duration, stack, second, 0, 1, UINT32_MAX, 3, 4}),
        EVENT(key, time, KERNEL_CALL,
              .kernel_call = {late, duration, result, pick(9), first, stack, 5, 6, second}),
        EVENT(key, time, BRANCH, .branch = {0, UINT32_MAX, stack, 7}),
    };
    return *events[kind];
}

static struct rt_event invent(uint32_t key, uint64_t time, char *names)
{
    struct model *model = &story.threads[key];
    size_t *open = &model->depths[model->fiber];
    char letters[DEPTH];
    size_t depth;
    if (!pick(6))
        return invent_point(key, time, names);
    if (!key)
        return pick(2) ? *EVENT(0, time, NOTICE, .notice = {random_string(names)})
                       : *EVENT(0, time, LOST, .lost = {time << 30, random_string(names)});
    if (!pick(6))
        return invent_kernel(key, time, names);
    switch (pick(11)) {
    case 0:
    case 1: {
        uint64_t begin = model->sample_end + pick(time - model->sample_end);
        model->sample_end = time;
        uint32_t stack = random_stack(letters, &depth, names);
        return *EVENT(key, time, SAMPLE,
                      .sample = {begin, time - begin, stack, time % RT_STATE_COUNT, pick(3)});
    }
    case 2: {
        uint32_t reason = random_string(names);
        uint32_t stack = random_stack(letters, &depth, names);
        return *EVENT(key, time, GC, .gc = {time / 2, time / 4, time / 8, ~time, pick(4), reason, stack});
    }
    case 3:
        model->has_state = pick(4);
        model->state = pick(RT_STATE_COUNT);
        return *EVENT(key, time, THREAD_STATE, .state = {model->state, 0, !model->has_state});
    case 4:
        model->fiber = pick(2);
        return *EVENT(key, time, FIBER, .fiber = {model->fiber});
    case 5: {
        uint64_t fiber = pick(2);
        uint32_t stack = random_stack(model->calls[fiber], &model->depths[fiber], names);
        return *EVENT(key, time, CALL_STACK, .call_stack = {fiber, stack});
    }
    case 6:
    case 7:
        return invent_span(key, time, names);
    default:
        if (*open == DEPTH || pick(2)) {
            *open -= *open > 0;
            return *EVENT(key, time, RETURN);
        }
        char name[] = {(char)('A' + pick(26)), 0};
        model->calls[model->fiber][(*open)++] = name[0];
        sprintf(names, "%s;", name);
        return *EVENT(key, time, CALL, .call = {named_method(story.writer, name)});
    }
}

static void expect_restatement(uint32_t key, uint64_t time)
{
    const struct model *model = &story.threads[key];
    if (model->has_state)
        expect(EVENT(key, time, THREAD_STATE, .state = {model->state, 1}), "");
    if (model->fiber)
        expect(EVENT(key, time, FIBER, .fiber = {1, 1}), "");
    for (uint64_t turn = 0; turn < 2; turn++) {
        uint64_t fiber = model->fiber ^ turn;
        char names[32] = "";
        intern_stack(model->calls[fiber], model->depths[fiber], 0, names);
        if (model->depths[fiber])
            expect(EVENT(key, time, CALL_STACK, .call_stack = {fiber, 0, 1}), names);
    }
    for (const struct model_span *span = model->spans; span < model->spans + model->span_count; span++)
        expect(EVENT(key, time, SPAN_BEGIN, .span_begin = {span->id, time - span->begin, 0, 1}), span->name);
}

/* Invents a thread's events in time order, and writes them a lane at a time, as lagging sources would. */
static void tell_burst(uint32_t key, uint64_t time, size_t most)
{
    struct rt_event events[BURST];
    size_t count = pick(most + 1);
    for (size_t index = 0; index < count; index++) {
        char names[64] = "";
        time += 1 + (pick(2) ? 250 + pick(10) : pick(SPAN / BURST));
        events[index] = invent(key, time, names);
        expect(&events[index], names);
    }
    for (int lane = RT_LANE_COUNT - 1; lane >= 0; lane--)
        for (const struct rt_event *event = events; event < events + count; event++)
            if (lane == (event->kind == RT_EVENT_CALL ? RT_LANE_CODE : (int)rt_kinds[event->kind].lane))
                rt_writer_event(story.writer, event);
}

/* Replaces the story, but reuses its file's memory. Returns the writer's failure. */
static int tell(uint64_t seed, size_t most)
{
    story = (struct story){.seed = seed, .file = story.file};
    rt_buffer_clear(&story.file);
    struct rt_meta meta = {RT_META_USER, rt_text_of("key"), {"\xe9", 1, "ISO-8859-1"}};
    struct rt_writer_options options = {.size = sizeof options,
                                        .write = append_to_buffer,
                                        .context = &story.file,
                                        .id = {1},
                                        .time_unit = 1,
                                        .epoch_duration = 3 * SPAN};
    int result =
        rt_writer_new(&options, &(struct rt_run){.meta = &meta, .meta_count = 1}, &story.writer, NULL);
    if (result)
        return result;
    rt_writer_process(story.writer, &(struct rt_process){.command = rt_text_of("ruby")});
    for (int index = 0; index < THREADS; index++)
        rt_writer_thread(story.writer, &(struct rt_thread){.process = 1, .name = rt_text_of("thread")});
    for (; story.chunk < CHUNKS; story.offsets[++story.chunk] = story.file.size) {
        uint64_t start = story.chunk * SPAN;
        for (uint32_t key = 1; key <= THREADS; key++) {
            if (story.chunk % 3 == 0)
                expect_restatement(key, start);
            tell_burst(key, start, most);
        }
        tell_burst(0, start, 2);
        if (story.chunk < CHUNKS - 1) {
            rt_writer_flush(story.writer, start + SPAN);
        } else {
            expect(EVENT(0, start + SPAN, END), "done;");
            result = rt_writer_finish(story.writer, start + SPAN, "done");
        }
    }
    rt_writer_free(story.writer);
    return result;
}

/* The reading holds the first `chunks` chunks but for `dropped`, whose epoch may then have lost names. */
static void assert_reads_as(const struct reading *reading, size_t chunks, size_t dropped)
{
    size_t next = 0;
    for (const struct fact *written = story.facts; written < story.facts + story.count; written++) {
        if (written->chunk >= chunks || written->chunk == dropped)
            continue;
        assert_true(next < reading->count);
        const struct fact *found = &reading->facts[next++];
        assert_int_equal(found->kind, written->kind);
        assert_int_equal(found->thread, written->thread);
        assert_int_equal(found->time, written->time);
        assert_int_equal(found->chunk, written->chunk);
        assert_memory_equal(found->values, written->values, sizeof found->values);
        const char *lost = strstr(found->names, "[lost]");
        if (lost && written->chunk > dropped && written->chunk / 3 == dropped / 3)
            assert_memory_equal(found->names, written->names, (size_t)(lost - found->names));
        else
            assert_string_equal(found->names, written->names);
    }
    assert_int_equal(reading->count, next);
}

static void assert_whole(struct reading reading)
{
    assert_int_equal(reading.result, 0);
    assert_int_equal(reading.damage_count, 0);
    assert_int_equal(reading.processes, 3);
    assert_int_equal(reading.threads, 3 * THREADS);
    assert_reads_as(&reading, CHUNKS, SIZE_MAX);
    reading_free(&reading);
}

static size_t chunk_at(size_t offset)
{
    size_t chunk = 0;
    while (story.offsets[chunk + 1] <= offset)
        chunk++;
    return chunk;
}

static void what_is_written_is_read(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        assert_int_equal(tell(seed, BURST), 0);
        assert_whole(read_bytes(story.file.bytes, story.file.size));
    }
}

/* A packet socket, unlike a pipe, never joins two writes into one read. */
static void input_may_come_in_small_pieces(void **state)
{
    (void)state;
    assert_int_equal(tell(1, BURST), 0);
    for (int is_pipe = 0; is_pipe < 2; is_pipe++) {
        int ends[2];
        assert_int_equal(is_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
        pid_t child = fork();
        assert_true(child >= 0);
        if (!child) {
            close(ends[0]);
            for (size_t at = 0, size; at < story.file.size; at += size) {
                size = 1 + pick(RT_MIN(7, story.file.size - at));
                if (write(ends[1], story.file.bytes + at, size) < 0)
                    break;
            }
            _exit(0);
        }
        close(ends[1]);
        assert_whole(read_descriptor(ends[0]));
        close(ends[0]);
        assert_int_equal(waitpid(child, NULL, 0), child);
    }
}

static void a_cut_leaves_the_chunks_before_it(void **state)
{
    (void)state;
    assert_int_equal(tell(2, 6), 0);
    for (size_t size = 0; size < story.file.size; size++) {
        size_t whole = chunk_at(size);
        struct reading reading = read_bytes(story.file.bytes, size);
        assert_int_equal(reading.result, whole ? 0 : -ENODATA);
        assert_int_equal(reading.damages[RT_DAMAGE_CUT], size > story.offsets[whole]);
        assert_int_equal(reading.damages[RT_DAMAGE_UNFINISHED], whole > 0);
        assert_int_equal(reading.damage_count, (size > story.offsets[whole]) + (whole > 0));
        assert_reads_as(&reading, whole, SIZE_MAX);
        reading_free(&reading);
    }
}

static void a_changed_byte_costs_only_its_chunk(void **state)
{
    (void)state;
    assert_int_equal(tell(3, 6), 0);
    for (size_t offset = 0; offset < story.file.size; offset++) {
        char original = story.file.bytes[offset];
        story.file.bytes[offset] ^= (char)(1 + pick(255));
        struct reading reading = read_bytes(story.file.bytes, story.file.size);
        story.file.bytes[offset] = original;
        size_t chunk = chunk_at(offset);
        bool in_header = offset - story.offsets[chunk] < RT_HEADER_SIZE;
        assert_int_equal(reading.result, 0);
        assert_int_equal(reading.damages[in_header ? RT_DAMAGE_JUNK : RT_DAMAGE_CHECKSUM], 1);
        assert_int_equal(reading.damages[RT_DAMAGE_MISSING], in_header && chunk < CHUNKS - 1);
        assert_int_equal(reading.damages[RT_DAMAGE_UNFINISHED], chunk == CHUNKS - 1);
        assert_reads_as(&reading, CHUNKS, chunk);
        reading_free(&reading);
    }
}

static void a_mutated_payload_yields_only_valid_ids(void **state)
{
    (void)state;
    struct rt_buffer payload = {0};
    struct rt_buffer file = {0};
    size_t malformed = 0;
    for (uint64_t round = 0; round < 4000; round++) {
        if (round % 200 == 0)
            assert_int_equal(tell(round, 6), 0);
        size_t chunk = pick(CHUNKS);
        struct rt_header header = unpack_chunk(story.file.bytes + story.offsets[chunk], &payload);
        for (uint64_t count = 1 + pick(3); count; count--)
            mutate_payload(&story.seed, &payload);
        rt_buffer_clear(&file);
        rt_buffer_put(&file, story.file.bytes, story.offsets[chunk]);
        append_chunk(&file, header, &payload);
        rt_buffer_put(&file, story.file.bytes + story.offsets[chunk + 1],
                      story.file.size - story.offsets[chunk + 1]);
        struct reading reading = read_bytes(file.bytes, file.size);
        assert_true(reading.result == 0 || reading.result == -E2BIG);
        /* Nothing was dropped before the mutated chunk's end, so up to there an invalid id shows as [lost].
         */
        for (size_t index = 0; index < reading.count && reading.facts[index].chunk <= chunk; index++)
            assert_null(strstr(reading.facts[index].names, "[lost]"));
        malformed += reading.damages[RT_DAMAGE_MALFORMED] > 0;
        reading_free(&reading);
    }
    assert_in_range(malformed, 1000, 3900);
    rt_buffer_free(&payload);
    rt_buffer_free(&file);
}

/* The budget rises in small steps, so that each allocation that raises the peak gets its turn to fail. */
static void a_writer_short_of_memory_leaves_whole_chunks(void **state)
{
    (void)state;
    assert_int_equal(tell(4, 6), 0);
    size_t used = rt_budget_used();
    int result = -ENOMEM;
    for (size_t allowed = 0; result; allowed += 16) {
        rt_budget_set(used + allowed);
        result = tell(4, 6);
        rt_budget_set(SIZE_MAX);
        assert_true(result == 0 || result == -ENOMEM);
        assert_int_equal(rt_budget_used(), used);
        struct reading reading = read_bytes(story.file.bytes, story.file.size);
        assert_int_equal(reading.damage_count, result && story.file.size);
        assert_reads_as(&reading, reading.chunks, SIZE_MAX);
        reading_free(&reading);
    }
}

static void a_reader_short_of_memory_says_so(void **state)
{
    (void)state;
    assert_int_equal(tell(5, 6), 0);
    size_t partial = 0;
    /* The reader's first two allocations are most of what it needs, so only the last stretch takes small
     * steps. */
    size_t enough = 0;
    for (int result = -ENOMEM; result; enough += 4096) {
        rt_budget_set(rt_budget_used() + enough);
        struct reading reading = read_bytes(story.file.bytes, story.file.size);
        result = reading.result;
        assert_true(result == 0 || result == -ENOMEM);
        reading_free(&reading);
    }
    for (size_t allowed = enough - 4 * 4096; allowed < enough; allowed += 16) {
        rt_budget_set(rt_budget_used() + allowed);
        struct reading reading = read_bytes(story.file.bytes, story.file.size);
        assert_true(reading.result == 0 || reading.result == -ENOMEM);
        assert_int_equal(reading.damage_count, 0);
        assert_reads_as(&reading, reading.count ? reading.facts[reading.count - 1].chunk + 1 : 0, SIZE_MAX);
        partial += reading.result && reading.count;
        reading_free(&reading);
    }
    rt_budget_set(SIZE_MAX);
    assert_true(partial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(input_may_come_in_small_pieces),
        cmocka_unit_test(a_cut_leaves_the_chunks_before_it),
        cmocka_unit_test(a_changed_byte_costs_only_its_chunk),
        cmocka_unit_test(a_mutated_payload_yields_only_valid_ids),
        cmocka_unit_test(a_writer_short_of_memory_leaves_whole_chunks),
        cmocka_unit_test(a_reader_short_of_memory_says_so),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rt_buffer_free(&story.file);
    return failures;
}
