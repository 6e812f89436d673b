/* Other threads and synopses change no answer: random runs are read both ways. */
#include "format_support.h"
#include "io.h"
#include "random_run.h"
#include "ranking.h"
#include "rtf/rewrite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CHUNKS = 60,
    DURATION = CHUNKS * RANDOM_RUN_CHUNK_TIME,
};

static const struct rt_request requests[] = {
    {.needs = {.by_thread = true, .labels = true, .lines = true}},
    {.needs = {.costs_only = true}},
    {.selection = {RT_PROFILE_WALL}, .needs = {.states_only = true}},
    {.selection = {RT_PROFILE_CALL_COUNT, .thread = "worker"}},
    {.selection = {.ignore = "m3", .lines = true}},
    {.selection = {RT_PROFILE_ALLOC, .classes = true}},
    {.selection = {RT_PROFILE_SYSCALLS}},
    {.selection = {RT_PROFILE_RETAINED}},
};

static uint64_t seed_count(void)
{
    return getenv("RT_THOROUGH") ? 400 : 30;
}

/* Frees the bytes. */
static FILE *store(struct rt_buffer *bytes)
{
    FILE *file = tmpfile();
    assert_int_equal(rt_write_all(fileno(file), bytes->bytes, bytes->size), 0);
    rt_buffer_free(bytes);
    return file;
}

static FILE *store_run(uint64_t seed, bool has_synopses)
{
    struct rt_buffer bytes = {0};
    append_random_run(&bytes, (struct random_run){seed, CHUNKS, 20, has_synopses});
    return store(&bytes);
}

static struct rt_analysis *analyze(FILE *file, struct rt_request request)
{
    struct rt_analysis *analysis;
    struct rt_error error;
    request.inputs = &(struct rt_input){"file", fileno(file)};
    request.input_count = 1;
    lseek(fileno(file), 0, SEEK_SET);
    if (rt_analyze(&request, &analysis, &error))
        fail_msg("%s", error.message);
    return analysis;
}

static const char *text(const struct rt_analysis *analysis, uint64_t string)
{
    return rt_names_text(&analysis->names, (uint32_t)string).bytes;
}

static void describe_rows(const struct rt_analysis *analysis, struct rt_buffer *out)
{
    const struct rt_profile *profile = &analysis->profile;
    struct rt_buffer label = {0};
    rt_buffer_printf(out, "profile %d %" PRIu64 " %" PRIu64 "\n", profile->kind, profile->total,
                     profile->count);
    for (size_t index = 0; index < profile->row_count; index++) {
        const struct rt_row *row = &profile->rows[index];
        const struct rt_thread_summary *thread = &analysis->summary.threads[row->thread];
        for (uint32_t node = row->stack; node; node = analysis->stacks.nodes[node].parent) {
            rt_names_label(&analysis->names, analysis->stacks.nodes[node].location, true, &label);
            rt_buffer_printf(out, "%s < ", rt_buffer_string(&label));
        }
        rt_buffer_printf(out, "%u: %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
                         profile->by_thread ? thread->tid : 0, row->value, row->count, row->waiting);
    }
    rt_buffer_free(&label);
}

static void describe_costs(const struct rt_analysis *analysis, struct rt_buffer *out)
{
    struct rt_cost *costs;
    size_t count;
    assert_int_equal(rt_rank_costs(analysis, &costs, &count), 0);
    rt_buffer_printf(out, "total %" PRIu64 " %" PRIu64 "\n", analysis->profile.total,
                     analysis->profile.count);
    for (const struct rt_cost *cost = costs; cost < costs + count; cost++)
        rt_buffer_printf(out, "%s %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
                         text(analysis, rt_names_function_at(&analysis->names, cost->location)->name),
                         cost->self, cost->total, cost->count);
    rt_free(costs);
}

/* All that outputs take their order from. */
static void describe_ids(const struct rt_analysis *analysis, struct rt_buffer *out)
{
    for (uint32_t id = 1; id <= analysis->names.location_count; id++) {
        const struct rt_function *function = rt_names_function_at(&analysis->names, id);
        rt_buffer_printf(out, "location %u %u %d %d %d\n", analysis->names.locations[id].function,
                         function->name, function->line, function->category,
                         analysis->names.locations[id].line);
    }
    for (uint32_t id = 1; id < analysis->stacks.count; id++)
        rt_buffer_printf(out, "node %u %u\n", (unsigned)analysis->stacks.nodes[id].parent,
                         (unsigned)analysis->stacks.nodes[id].location);
}

static void describe_warnings(const struct rt_analysis *analysis, struct rt_buffer *out)
{
    const struct rt_summary *summary = &analysis->summary;
    for (const struct rt_tallies *tallies = &summary->lost; tallies <= &summary->notices; tallies++)
        for (size_t index = 0; index < tallies->count; index++)
            rt_buffer_printf(out, "%s x %" PRIu64 "\n", text(analysis, tallies->items[index].id),
                             tallies->items[index].count);
    for (size_t index = 0; index < rt_summary_damage_kept(summary); index++)
        rt_buffer_printf(out, "%s\n", summary->damage[index].damage.description);
    for (const struct rt_run_summary *run = summary->runs; run < summary->runs + summary->run_count; run++)
        rt_buffer_printf(out, "run %" PRIu64 " %" PRIu64 " %" PRIu64 " %u %s\n", run->start, run->end,
                         run->pieces, run->edits, text(analysis, run->end_reason));
}

/* A public text that only some epochs leave unused is "other" text to a full reading alone. */
static void describe_private_text(const struct rt_inventory *inventory, struct rt_buffer *out)
{
    for (size_t topic = 0; topic < RT_TOPIC_COUNT; topic++) {
        for (uint32_t id = 1; id <= inventory->found[topic].count; id++) {
            const char *found = rt_interner_get(&inventory->found[topic], id, NULL);
            if (topic != RT_TOPIC_OTHER || strncmp(found, "Text", 4) != 0)
                rt_buffer_printf(out, "private %zu %s\n", topic, found);
        }
    }
}

static void describe_summary(const struct rt_analysis *analysis, struct rt_buffer *out)
{
    const struct rt_summary *summary = &analysis->summary;
    rt_buffer_printf(out, "%" PRIu64 " chunks, %" PRIu64 " epochs, %zu pairs\n", summary->chunks,
                     summary->epochs, summary->meta_count);
    for (size_t kind = 0; kind < RT_COUNT(summary->events); kind++)
        if (summary->events[kind])
            rt_buffer_printf(out, "kind %zu: %" PRIu64 "\n", kind, summary->events[kind]);
    for (size_t kind = 0; kind < RT_PROFILE_KIND_COUNT; kind++)
        rt_buffer_printf(out, "recorded %zu: %d\n", kind, analysis->recorded[kind]);
    for (size_t index = 0; index < summary->process_count; index++) {
        const struct rt_process_summary *process = &summary->processes[index];
        rt_buffer_printf(out, "process %zu %u %s %u %d %" PRIu64 "\n", index, process->pid,
                         text(analysis, process->command), process->thread_count, process->exited,
                         process->exit_time);
    }
    for (size_t index = 0; index < summary->thread_count; index++) {
        const struct rt_thread_summary *thread = &summary->threads[index];
        rt_buffer_printf(out, "thread %zu %u %u %s %d", index, thread->process, thread->tid,
                         text(analysis, thread->name), thread->selected);
        for (size_t state = 0; analysis->profile.kind == RT_PROFILE_WALL && state < RT_STATE_COUNT; state++)
            rt_buffer_printf(out, " %" PRIu64, thread->time[state]);
        rt_buffer_put_byte(out, '\n');
    }
    describe_private_text(&summary->inventory, out);
}

enum {
    ROWS = 1,
    COSTS = 2,
    SUMMARY = 4,
    ORDER = 8,
};

struct lines {
    struct rt_buffer text;
    char **items;
    size_t count;
    size_t capacity;
};

static int compare_lines(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

/* Frees the analysis. */
static struct lines describe(struct rt_analysis *analysis, unsigned parts)
{
    struct lines lines = {0};
    describe_warnings(analysis, &lines.text);
    if (parts & SUMMARY)
        describe_summary(analysis, &lines.text);
    if (parts & ROWS)
        describe_rows(analysis, &lines.text);
    if (parts & COSTS)
        describe_costs(analysis, &lines.text);
    if (parts & ROWS && parts & ORDER)
        describe_ids(analysis, &lines.text);
    rt_analysis_free(analysis);
    rt_buffer_string(&lines.text);
    for (char *line = lines.text.bytes, *end; (end = strchr(line, '\n')); line = end + 1) {
        assert_int_equal(RT_RESERVE(lines.items, lines.capacity, lines.count + 1), 0);
        lines.items[lines.count++] = line;
        *end = '\0';
    }
    if (lines.count && !(parts & ORDER))
        qsort(lines.items, lines.count, sizeof *lines.items, compare_lines);
    return lines;
}

/* Frees both. */
static void assert_alike(struct rt_analysis *expected, struct rt_analysis *actual, unsigned parts,
                         uint64_t seed, size_t request)
{
    struct lines both[] = {describe(expected, parts), describe(actual, parts)};
    for (size_t index = 0; index < RT_MAX(both[0].count, both[1].count); index++) {
        const char *wanted = index < both[0].count ? both[0].items[index] : "the end";
        const char *found = index < both[1].count ? both[1].items[index] : "the end";
        if (strcmp(wanted, found) != 0)
            fail_msg("seed %" PRIu64 ", request %zu: expected '%s', found '%s'", seed, request, wanted,
                     found);
    }
    for (size_t side = 0; side < 2; side++) {
        rt_buffer_free(&both[side].text);
        rt_free(both[side].items);
    }
}

static unsigned parts_of(const struct rt_request *request)
{
    return SUMMARY | (request->needs.costs_only ? COSTS : ROWS);
}

/* Returns how many stretches other threads read. */
static uint64_t compare_jobs(FILE *file, struct rt_request request, uint64_t seed, size_t number)
{
    struct rt_analysis *alone = analyze(file, request);
    request.jobs = 2 + seed % 3;
    request.least_stretch = 1000;
    struct rt_analysis *shared = analyze(file, request);
    uint64_t seams = shared->seams;
    assert_int_equal(alone->seams, 0);
    assert_int_equal(alone->summary.bytes, shared->summary.bytes);
    assert_alike(alone, shared, parts_of(&request) | ORDER, seed, number);
    return seams;
}

static void other_threads_change_nothing(void **state)
{
    (void)state;
    uint64_t shared[RT_COUNT(requests)][4] = {0};
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        FILE *file = store_run(seed, true);
        for (size_t index = 0; index < RT_COUNT(requests); index++) {
            struct rt_request request = requests[index];
            if ((seed + index) % 7 == 0)
                request.selection = (struct rt_selection){request.selection.profile, 54321, DURATION - 98765};
            request.most_rows = (seed + index) % 5 ? 0 : 10 + seed;
            shared[index][seed % 4] += compare_jobs(file, request, seed, index);
        }
        fclose(file);
    }
    for (size_t index = 0; index < RT_COUNT(requests); index++)
        for (size_t style = 0; style < 4; style++)
            assert_true(shared[index][style] > 0);
}

static void other_threads_change_nothing_in_damaged_and_joined_files(void **state)
{
    (void)state;
    uint64_t seams = 0;
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        struct rt_buffer bytes = {0};
        uint64_t dice = seed;
        append_random_run(&bytes, (struct random_run){seed, CHUNKS, 20});
        bytes.size -= seed % 3 ? 0 : random_below(&dice, bytes.size / 2);
        append_random_run(&bytes, (struct random_run){seed + seed % 7, CHUNKS, 20});
        for (uint64_t count = random_below(&dice, 4); count; count--)
            bytes.bytes[random_below(&dice, bytes.size)] ^= 1;
        bytes.size -= seed % 2 ? 0 : random_below(&dice, 2000);
        FILE *file = store(&bytes);
        for (size_t index = 0; index < 3; index++)
            seams += compare_jobs(file, requests[index], seed, index);
        fclose(file);
    }
    assert_true(seams > seed_count());
}

static void condensed_costs_are_joined(void **state)
{
    (void)state;
    struct rt_buffer bytes = {0};
    append_random_run(&bytes, (struct random_run){1, 120, 2000});
    FILE *file = store(&bytes);
    struct rt_analysis *analysis = analyze(file, requests[1]);
    assert_non_null(analysis->condensed);
    rt_analysis_free(analysis);
    assert_true(compare_jobs(file, requests[1], 0, 1) > 0);
    fclose(file);
}

/* Each epoch has 20,000 stacks of its own. */
static FILE *store_many_samples(bool ends_with_a_call)
{
    struct rt_buffer bytes = {0};
    struct rt_writer *writer = start_capture(&bytes);
    uint64_t seed = 1;
    for (uint64_t time = 0; time < 8000; time++) {
        uint32_t stack = 0;
        for (int depth = 0; depth < 20; depth++)
            stack = push_frame(writer, stack, (char[]){(char)('a' + random_below(&seed, 26)), 0}, 0);
        rt_writer_event(writer, EVENT(1, time + 1, SAMPLE, .sample = {time, 1, stack, RT_STATE_CPU, 1}));
        if (time % 500 == 499)
            rt_writer_flush(writer, time + 1);
    }
    if (ends_with_a_call)
        rt_writer_event(writer, EVENT(1, 8000, CALL, .call = {named_method(writer, "a")}));
    assert_int_equal(rt_writer_finish(writer, 8010, "done"), 0);
    rt_writer_free(writer);
    return store(&bytes);
}

/* A call makes the default profile another, of which the samples are no part. */
static void condensed_samples_cost_the_same(void **state)
{
    (void)state;
    for (int has_call = 0; has_call < 2; has_call++) {
        FILE *file = store_many_samples(has_call);
        struct rt_analysis *condensed = analyze(file, requests[1]);
        struct rt_analysis *whole = analyze(file, (struct rt_request){0});
        assert_int_equal(condensed->profile.total, has_call ? 10 : 8000);
        assert_true(condensed->stacks.count < whole->stacks.count / 2);
        assert_alike(whole, condensed, COSTS, 0, 1);
        assert_true(compare_jobs(file, requests[1], 0, 1) > 0 || has_call);
        fclose(file);
    }
}

/* Each of the 16 chunks has 500 rows. */
static void a_thread_that_is_full_gets_shorter_stretches(void **state)
{
    (void)state;
    FILE *file = store_many_samples(false);
    assert_int_equal(compare_jobs(file, (struct rt_request){0}, 0, 0), 1);
    assert_true(compare_jobs(file, (struct rt_request){.most_rows = 1000}, 0, 0) > 1);
    fclose(file);
}

static void other_threads_need_no_larger_budget(void **state)
{
    (void)state;
    FILE *file = store_run(4, false);
    struct rt_input input = {"file", fileno(file)};
    size_t successes = 0;
    for (size_t budget = 256 << 10; budget < 4 << 20; budget += budget / 8) {
        int results[2];
        for (unsigned side = 0; side < 2; side++) {
            struct rt_analysis *analysis;
            lseek(input.fd, 0, SEEK_SET);
            rt_budget_set(rt_budget_used() + budget);
            results[side] =
                rt_analyze(&(struct rt_request){&input, 1, .jobs = 1 + 15 * side, .least_stretch = 1000},
                           &analysis, &(struct rt_error){0});
            rt_budget_set(SIZE_MAX);
            rt_analysis_free(analysis);
        }
        assert_int_equal(results[0], results[1]);
        successes += !results[0];
    }
    assert_in_range(successes, 1, 22);
    fclose(file);
}

static struct rt_selection some_time(uint64_t *dice)
{
    uint64_t grain = random_below(dice, 3) ? 1 : RANDOM_RUN_CHUNK_TIME;
    uint64_t since = random_below(dice, 8) ? random_below(dice, DURATION / grain) * grain : 0;
    uint64_t until = since + (1 + random_below(dice, DURATION / 10 / grain)) * grain;
    return (struct rt_selection){.since = since, .until = !since || random_below(dice, 8) ? until : 0};
}

static void a_synopsis_gives_the_summary(void **state)
{
    (void)state;
    struct rt_request request = {.needs = {.summary_only = true, .trusts_synopses = true, .inventory = true}};
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        struct rt_buffer bytes = {0};
        append_random_run(&bytes, (struct random_run){seed + 1, 5, 20, seed % 2});
        bytes.size -= seed % 4 ? 0 : 100;
        append_random_run(&bytes, (struct random_run){seed, CHUNKS, 20, true});
        append_random_run(&bytes, (struct random_run){seed + 2, 5, 20, seed % 3});
        FILE *file = store(&bytes);
        struct rt_analysis *quick = analyze(file, request);
        struct rt_analysis *whole = analyze(file, (struct rt_request){.needs = {true, .inventory = true}});
        assert_true(quick->summary.unread_bytes > quick->summary.bytes / 2);
        assert_int_equal(whole->summary.unread_bytes, 0);
        assert_int_equal(whole->summary.bytes, quick->summary.bytes);
        assert_alike(whole, quick, SUMMARY, seed, 0);
        fclose(file);
    }
}

static void text_in_a_chunk_without_events_is_listed(void **state)
{
    (void)state;
    struct rt_buffer bytes = {0};
    struct rt_writer *writer = start_capture(&bytes);
    rt_writer_flush(writer, 1);
    rt_writer_string(writer, rt_text_of("secret"));
    rt_writer_end_epoch(writer, 2);
    assert_int_equal(rt_writer_finish(writer, 3, "done"), 0);
    rt_writer_free(writer);
    FILE *file = store(&bytes);
    struct rt_analysis *analysis = analyze(file, (struct rt_request){.needs = {true, .inventory = true}});
    assert_true(rt_interner_find(&analysis->summary.inventory.found[RT_TOPIC_OTHER], "secret", 6));
    rt_analysis_free(analysis);
    fclose(file);
}

static void a_stretch_of_time_is_the_same_without_the_other_epochs(void **state)
{
    (void)state;
    uint64_t unread = 0;
    uint64_t all = 0;
    for (uint64_t seed = 0, dice = 1; seed < seed_count(); seed++) {
        FILE *files[] = {store_run(seed, false), store_run(seed, true)};
        for (size_t index = 0; index < RT_COUNT(requests); index++) {
            struct rt_request request = requests[index];
            struct rt_selection time = some_time(&dice);
            request.selection.since = time.since;
            request.selection.until = time.until;
            struct rt_analysis *quick = analyze(files[1], request);
            unread += quick->summary.unread_bytes;
            all += quick->summary.bytes;
            assert_alike(analyze(files[0], request), quick, parts_of(&request), seed, index);
        }
        fclose(files[0]);
        fclose(files[1]);
    }
    assert_true(unread > all / 2);
}

static FILE *cut(FILE *file, struct rt_selection selection, bool has_synopses)
{
    FILE *out = tmpfile();
    struct rt_survey survey = {.selection = selection};
    struct rt_input input = {"file", fileno(file)};
    struct rt_error error;
    if (rt_survey_read(&survey, &input, 1, &error) ||
        rt_rewrite(&(struct rt_rewrite){&survey, {1}, fileno(out)}, &error))
        fail_msg("%s", error.message);
    assert_int_equal(survey.extents[0].has_synopsis, has_synopses);
    rt_survey_free(&survey);
    return out;
}

static void a_cut_is_the_same_without_the_other_epochs(void **state)
{
    (void)state;
    for (uint64_t seed = 0, dice = 2; seed < seed_count(); seed++) {
        FILE *files[] = {store_run(seed, false), store_run(seed, true)};
        for (int round = 0; round < 2; round++) {
            struct rt_selection time = some_time(&dice);
            FILE *cuts[] = {cut(files[0], time, false), cut(files[1], time, true)};
            for (size_t index = 0; index < RT_COUNT(requests); index++)
                assert_alike(analyze(cuts[0], requests[index]), analyze(cuts[1], requests[index]),
                             parts_of(&requests[index]) & ~(unsigned)SUMMARY, seed, index);
            fclose(cuts[0]);
            fclose(cuts[1]);
        }
        fclose(files[0]);
        fclose(files[1]);
    }
}

/* Its checksums are right, so only the synopsis's own checks stand in its way. */
static void a_garbled_synopsis_does_no_harm_and_false_totals_are_found(void **state)
{
    (void)state;
    struct rt_buffer bytes = {0};
    struct rt_buffer payload = {0};
    append_random_run(&bytes, (struct random_run){1, 12, 20, true});
    size_t last = bytes.size - RT_HEADER_SIZE;
    while (!rt_is_capture(bytes.bytes + last, RT_HEADER_SIZE))
        last--;
    size_t exposed = 0;
    for (uint64_t round = 0, dice = 3; round < 20 * seed_count(); round++) {
        struct rt_buffer garbled = {0};
        rt_buffer_put(&garbled, bytes.bytes, last);
        struct rt_header header = unpack_chunk(bytes.bytes + last, &payload);
        payload.bytes[payload.size - 1 - random_below(&dice, payload.size / 2)] ^= (char)(1 << round % 8);
        append_chunk(&garbled, header, &payload);
        FILE *file = store(&garbled);
        struct rt_analysis *quick = analyze(file, (struct rt_request){.needs = {true, true, true}});
        struct rt_analysis *whole = analyze(file, (struct rt_request){.needs = {true, .inventory = true}});
        bool is_false =
            memcmp(quick->summary.events, whole->summary.events, sizeof whole->summary.events) != 0;
        assert_true(!is_false || whole->summary.damage_count);
        exposed += is_false;
        rt_analysis_free(quick);
        rt_analysis_free(whole);
        rt_analysis_free(analyze(file, (struct rt_request){.selection = {.since = 50000, .until = 60000}}));
        fclose(file);
    }
    assert_true(exposed > 0);
    rt_buffer_free(&bytes);
    rt_buffer_free(&payload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_threads_change_nothing),
        cmocka_unit_test(other_threads_change_nothing_in_damaged_and_joined_files),
        cmocka_unit_test(condensed_costs_are_joined),
        cmocka_unit_test(condensed_samples_cost_the_same),
        cmocka_unit_test(a_thread_that_is_full_gets_shorter_stretches),
        cmocka_unit_test(other_threads_need_no_larger_budget),
        cmocka_unit_test(a_synopsis_gives_the_summary),
        cmocka_unit_test(text_in_a_chunk_without_events_is_listed),
        cmocka_unit_test(a_stretch_of_time_is_the_same_without_the_other_epochs),
        cmocka_unit_test(a_cut_is_the_same_without_the_other_epochs),
        cmocka_unit_test(a_garbled_synopsis_does_no_harm_and_false_totals_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
