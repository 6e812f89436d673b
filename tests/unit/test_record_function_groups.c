/* From a record of the BPF programs to events, on a kernel of a few symbols; and --print's way out. */
#include "format_support.h"
#include "io.h"
#include "kernel/functions/echo.h"
#include "kernel/functions/events.h"

#include <fcntl.h>
#include <rtrace/kernel_group.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each is at its number times 0x100. */
enum symbol {
    SYSCALL = 1,
    OUTER,
    BETWEEN,
    MIDDLE,
    MIDDLE_COLD,
    LEAF,
    HOOK,
    DISPATCHER,
    END,
};

#define AT(symbol, offset) (UINT64_C(0xffffffff81000000) + (symbol)*UINT64_C(0x100) + (offset))
#define NOWHERE UINT64_C(0xffffffffc0001000)

static const char *const symbol_names[] = {NULL,
                                           "syscall",
                                           "outer",
                                           "between",
                                           "middle",
                                           "middle.cold",
                                           "leaf",
                                           "kretprobe_trampoline",
                                           "kretprobe_dispatcher",
                                           "_etext"};

static struct rt_function functions[] = {
    {AT(OUTER, 0), "outer", .signature = {.result_kind = RT_RESULT_SIGNED, .result_size = 4}},
    {AT(MIDDLE, 0), "middle", .signature.result_kind = RT_RESULT_POINTER},
    {AT(LEAF, 0), "leaf", .signature.result_kind = RT_RESULT_POINTER},
};
static struct rt_function_choice choice = {.followed = {functions, RT_COUNT(functions)}};
static struct rt_assembly_rules rules;
static struct rt_buffer record;
static struct rt_function_group group;

static int open_kernel(void **state)
{
    (void)state;
    char root[] = "/tmp/rtrace-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    int folder = open(root, O_DIRECTORY);
    mkdirat(folder, "proc", 0700);
    int file = openat(folder, "proc/kallsyms", O_WRONLY | O_CREAT, 0600);
    for (enum symbol symbol = SYSCALL; symbol <= END; symbol++)
        dprintf(file, "%lx t %s\n", AT(symbol, 0), symbol_names[symbol]);
    int result = rt_places_open(&choice.places, &(struct rt_places_options){.root = root}, NULL);
    unlinkat(folder, "proc/kallsyms", 0);
    unlinkat(folder, "proc", AT_REMOVEDIR);
    rmdir(root);
    rt_close(&file);
    rt_close(&folder);
    rules = (struct rt_assembly_rules){choice.places, &choice.followed, AT(HOOK, 0)};
    rt_buffer_put(&record, &(struct rt_function_record){0}, sizeof(struct rt_function_record));
    return result;
}

static int close_kernel(void **state)
{
    (void)state;
    rt_places_close(choice.places);
    rt_buffer_free(&record);
    return 0;
}

/* Each is within the one before, and the outermost lasts from 1,000 to 2,000. */
static void put_call(uint32_t function, uint64_t caller, uint16_t failure)
{
    struct rt_function_call call = {.begin = 1000 + 100 * function,
                                    .end = 2000 - 100 * function,
                                    .result = failure == RT_FAILURE_NULL ? 0 : -(uint64_t)failure,
                                    .caller = (uint32_t)caller,
                                    .function = function,
                                    .size = sizeof call,
                                    .failure = failure,
                                    .depth = (uint8_t)function};
    rt_buffer_put(&record, &call, sizeof call);
}

static void put_scene(const uint64_t *addresses, uint32_t count, const struct rt_raw_branch *branches,
                      uint32_t branch_count)
{
    rt_buffer_put(&record, &(struct rt_function_scene){0, count, branch_count},
                  sizeof(struct rt_function_scene));
    rt_buffer_put(&record, addresses, count * sizeof *addresses);
    if (branch_count)
        rt_buffer_put(&record, branches, branch_count * sizeof *branches);
    ((struct rt_function_record *)record.bytes)->path_size = record.size - sizeof(struct rt_function_record);
}

#define PUT_STACK(...) put_scene((uint64_t[]){__VA_ARGS__}, RT_COUNT(((uint64_t[]){__VA_ARGS__})), NULL, 0)

static bool assemble(size_t size)
{
    return rt_function_group_assemble(&group, &rules, (const void *)record.bytes, size);
}

/* A followed frame has a star. */
static void assert_frames(const char *expected)
{
    assert_true(assemble(record.size));
    struct rt_buffer text = {0};
    for (const struct rt_function_frame *frame = group.frames; frame < group.frames + group.frame_count;
         frame++) {
        uint64_t symbol = (frame->address - AT(0, 0)) / 0x100;
        rt_buffer_printf(&text, "%s%s", frame->call ? "*" : "", symbol < END ? symbol_names[symbol] : "?");
        rt_buffer_printf(&text, frame->is_return_address ? "+%x " : " ", (unsigned)(frame->address % 0x100));
    }
    assert_string_equal(rt_buffer_string(&text), expected);
    rt_buffer_free(&text);
}

static void the_path_is_laid_over_the_stack(void **state)
{
    (void)state;
    put_call(0, AT(SYSCALL, 0x10), ENOMEM);
    put_call(1, AT(BETWEEN, 0x30), ENOMEM);
    put_call(2, AT(MIDDLE_COLD, 0x40), RT_FAILURE_NULL);
    PUT_STACK(AT(DISPATCHER, 9), AT(MIDDLE_COLD, 0x40), AT(BETWEEN, 0x30), NOWHERE, AT(OUTER, 0x20),
              AT(SYSCALL, 0x10));
    assert_frames("syscall+10 *outer+20 ?+0 between+30 *middle.cold+40 *leaf ");
}

static void functions_that_jumped_keep_their_places(void **state)
{
    (void)state;
    put_call(0, AT(SYSCALL, 0x10), EIO);
    put_call(1, AT(SYSCALL, 0x10), EIO);
    put_call(2, AT(BETWEEN, 0x30), EIO);
    PUT_STACK(AT(BETWEEN, 0x30), AT(SYSCALL, 0x10));
    assert_frames("syscall+10 *outer *middle between+30 *leaf ");
}

static void an_untraced_call_of_the_same_function_stays_above(void **state)
{
    (void)state;
    put_call(0, AT(SYSCALL, 0x10), EIO);
    put_call(1, AT(MIDDLE, 0x50), EIO);
    put_call(2, AT(MIDDLE, 0x60), EIO);
    PUT_STACK(AT(MIDDLE, 0x60), AT(MIDDLE, 0x50), AT(OUTER, 0x20), AT(SYSCALL, 0x10));
    assert_frames("syscall+10 *outer+20 middle+50 *middle+60 *leaf ");
}

static void a_cut_stack_keeps_the_whole_path(void **state)
{
    (void)state;
    put_call(0, AT(SYSCALL, 0x10), EIO);
    put_call(1, AT(BETWEEN, 0x30), EIO);
    put_call(2, AT(MIDDLE, 0x60), EIO);
    PUT_STACK(AT(MIDDLE, 0x60));
    assert_frames("*outer *middle+60 *leaf ");
}

static void trampolines_are_taken_out(void **state)
{
    (void)state;
    rules.has_trampolines = true;
    for (uint32_t function = 0; function < 3; function++)
        put_call(function, 0, EIO);
    PUT_STACK(NOWHERE, NOWHERE, AT(LEAF, 5), AT(BETWEEN, 0x30), NOWHERE, AT(MIDDLE, 9), AT(OUTER, 0x20),
              NOWHERE, AT(OUTER, 5), AT(SYSCALL, 7));
    assert_frames("syscall+7 *outer+20 *middle between+30 *leaf ");
}

static void put_branching_record(void)
{
    const struct rt_raw_branch branches[] = {
        {NOWHERE, AT(DISPATCHER, 8)},
        {AT(BETWEEN, 0x90), AT(DISPATCHER, 4)}, /* ours, by way of a helper */
        {AT(LEAF, 0x70), AT(HOOK, 0)},
        {AT(BETWEEN, 0x80), AT(LEAF, 0x22)},
        {AT(DISPATCHER, 0x80), AT(LEAF, 5)},
        {AT(MIDDLE, 0x80), AT(OUTER, 0x11)},
    };
    put_call(0, AT(SYSCALL, 0x10), ENOMEM);
    put_call(2, AT(OUTER, 0x20), RT_FAILURE_NULL);
    put_scene((uint64_t[]){AT(OUTER, 0x20), AT(SYSCALL, 0x10)}, 2, branches, RT_COUNT(branches));
    put_call(0, 0, ENOMEM);
    put_call(1, 0, 0);
    ((struct rt_function_call *)(record.bytes + record.size) - 1)->end = 0;
}

static void a_group_is_stored_and_printed(void **state)
{
    (void)state;
    put_branching_record();
    assert_true(assemble(record.size));
    struct rt_buffer file = {0};
    struct rt_writer *writer = start_capture(&file);
    struct rt_function_events events = {0};
    assert_int_equal(rt_function_events_make(&events, &group, EVENT(1, 5000, KERNEL_STACK, .reserved = {0}),
                                             &choice, writer),
                     0);
    assert_int_equal(events.count, 1 + 3 + 2 + 3);
    assert_int_equal(events.items[0].kernel_stack.duration, 1000);
    assert_int_equal(events.items[2].kernel_call.result, -ENOMEM);
    assert_int_equal(events.items[3].kernel_call.lead, 800);
    assert_int_equal(events.items[3].kernel_call.duration, 600);
    assert_int_equal(events.items[5].kernel_call.result_kind, RT_RESULT_UNKNOWN);
    assert_int_equal(events.items[5].kernel_call.depth, 1);
    for (size_t index = 0; index < events.count; index++)
        assert_int_equal(rt_writer_event(writer, &events.items[index]), 0);
    struct rt_buffer text = {0};
    rt_writer_print_kernel_stack(writer, events.items, events.count, 1, 1, &text);
    assert_contains(rt_buffer_string(&text), "[NULL]");
    assert_contains(rt_buffer_string(&text), "between+0x80");
    assert_contains(rt_buffer_string(&text), "leaf+0x22");

    struct reading reading = finish_and_read(writer, &file);
    rt_buffer_clear(&text);
    for (const struct fact *fact = reading.facts; fact < reading.facts + reading.count; fact++)
        if (fact->kind == RT_EVENT_BRANCH)
            rt_buffer_printf(&text, "%s%lx>%lx ", fact->names, fact->values[1], fact->values[3]);
    assert_string_equal(rt_buffer_string(&text),
                        "middle;outer;80>11 between;leaf;80>22 leaf;kretprobe_trampoline;70>0 ");
    reading_free(&reading);
    rt_buffer_free(&text);
    rt_function_events_free(&events);
}

static void the_limit_keeps_the_newest_branches(void **state)
{
    (void)state;
    put_branching_record();
    rules.branch_limit = 2;
    assert_true(assemble(record.size));
    assert_int_equal(group.branch_count, 2);
    assert_int_equal(group.branches[0].from, AT(BETWEEN, 0x80));
    assert_int_equal(group.branches[1].from, AT(LEAF, 0x70));
}

static void a_malformed_record_is_refused(void **state)
{
    (void)state;
    put_branching_record();
    size_t path_end = record.size - 2 * sizeof(struct rt_function_call);
    for (size_t size = 0; size <= record.size; size++)
        assert_int_equal(assemble(size),
                         size >= path_end && (size - path_end) % sizeof(struct rt_function_call) == 0);
    ((struct rt_function_call *)(record.bytes + sizeof(struct rt_function_record)))->function =
        RT_COUNT(functions);
    assert_false(assemble(record.size));
}

static void a_reader_is_never_waited_for(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct rt_echo echo;
    rt_echo_open(&echo, ends[1]);
    char page[4096] = "first";
    for (int count = 0; count < 2000; count++) {
        if (rt_echo_admit(&echo))
            rt_echo_put(&echo, page, sizeof page);
        rt_echo_flush(&echo, 0);
    }
    assert_in_range(echo.skipped, 500, 1000);
    assert_false(fcntl(ends[1], F_GETFL) & O_NONBLOCK);
    assert_int_equal(read(ends[0], page, sizeof page), sizeof page);
    assert_string_equal(page, "first");

    signal(SIGPIPE, SIG_IGN);
    close(ends[0]);
    assert_true(rt_echo_flush(&echo, 0));
    assert_int_equal(echo.failure, EPIPE);
    assert_false(rt_echo_admit(&echo));
    rt_echo_close(&echo);
    close(ends[1]);
}

#define KERNEL_TEST(name) cmocka_unit_test_setup_teardown(name, open_kernel, close_kernel)

int main(void)
{
    const struct CMUnitTest tests[] = {
        KERNEL_TEST(the_path_is_laid_over_the_stack),
        KERNEL_TEST(functions_that_jumped_keep_their_places),
        KERNEL_TEST(an_untraced_call_of_the_same_function_stays_above),
        KERNEL_TEST(a_cut_stack_keeps_the_whole_path),
        KERNEL_TEST(trampolines_are_taken_out),
        KERNEL_TEST(a_group_is_stored_and_printed),
        KERNEL_TEST(the_limit_keeps_the_newest_branches),
        KERNEL_TEST(a_malformed_record_is_refused),
        cmocka_unit_test(a_reader_is_never_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
