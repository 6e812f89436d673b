/* The parts of --probe that need no kernel: names of files, operands, and pauses from hits that have gaps. */
#include "format_support.h"
#include "io.h"
#include "kernel/probes/pauses.h"
#include "kernel/probes/spec.h"
#include "kernel/probes/tracepoints.h"
#include "machine/probe_points.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void short_names_take_only_a_version(void **state)
{
    (void)state;
    assert_true(rt_short_name_matches("libc", "/lib/libc.so.6"));
    assert_true(rt_short_name_matches("c", "/lib/libc-2.31.so"));
    assert_true(rt_short_name_matches("ruby", "/usr/bin/ruby3.1"));
    assert_true(rt_short_name_matches("ruby", "/lib/libruby-3.1.so.3.1.2"));
    assert_true(rt_short_name_matches("libs*", "/lib/libssl.so.3"));
    assert_false(rt_short_name_matches("libc", "/lib/libcrypt.so.1"));
    assert_false(rt_short_name_matches("libc", "/lib/libc-client.so.2007"));
    assert_false(rt_short_name_matches("ruby", "/ruby/bin/ruby.rb"));
}

static void odd_operands_are_refused(void **state)
{
    (void)state;
    static const char *const operands[] = {
        "",
        "%",
        "$",
        "%xmm0",
        "%fs:8",
        "8",
        "$table",
        "(%eax)",
        "8(%rip)",
        "a(%rax)",
        "(%rax",
        "(%rax,%rbx,3)",
        "(%rax,%rbx,",
        "a+b(%rip)",
        "a@GOTPCREL(%rip)",
        "-(%rax)",
    };
    struct rt_probe_fetch fetch;
    char symbol[8];
    for (size_t index = 0; index < sizeof operands / sizeof *operands; index++)
        assert_false(rt_machine_parse_operand(operands[index], 8, &fetch, symbol, sizeof symbol));
    assert_true(rt_machine_parse_operand("table-8(%rip)", 8, &fetch, symbol, sizeof symbol));
    assert_string_equal(symbol, "table");
    assert_int_equal(fetch.displacement, -8);
}

struct edge {
    enum rt_gc_edge edge;
    uint64_t time;
    uint32_t losses;
};

/* The pauses as "END:MARK+SWEEP ", with a * for one that starts a cycle, and then how many warnings there
 * were. */
static void assert_pauses(const struct edge *edges, const char *expected)
{
    static struct rt_probe_record record = {.head.thread = 1};
    struct rt_buffer file = {0};
    struct rt_journal journal = {start_capture(&file), UINT64_MAX};
    struct rt_probe_pauses pauses = {&journal};
    for (; edges->edge; edges++) {
        record.losses = edges->losses;
        struct rt_hit hit = {&record.head, offsetof(struct rt_probe_record, payload), edges->time, 1};
        rt_probe_pauses_take(&pauses, &hit, edges->edge);
    }
    rt_probe_pauses_free(&pauses);
    struct rt_buffer found = {0};
    struct reading reading = finish_and_read(journal.writer, &file);
    for (const struct fact *fact = reading.facts; fact < reading.facts + reading.count; fact++) {
        if (fact->kind == RT_EVENT_GC)
            rt_buffer_printf(&found, "%d:%d+%d%s ", (int)fact->time, (int)fact->values[1],
                             (int)fact->values[2], fact->values[4] & RT_GC_STARTS_CYCLE ? "*" : "");
    }
    rt_buffer_printf(&found, "%u said", journal.notices.count);
    assert_string_equal(rt_buffer_string(&found), expected);
    rt_buffer_free(&found);
    reading_free(&reading);
    rt_interner_free(&journal.notices);
}

static void marking_holds_the_first_sweep(void **state)
{
    (void)state;
    assert_pauses((const struct edge[]){{RT_GC_MARK_BEGINS, 10},
                                        {RT_GC_SWEEP_BEGINS, 40},
                                        {RT_GC_SWEEP_ENDS, 45},
                                        {RT_GC_MARK_ENDS, 50},
                                        {RT_GC_SWEEP_BEGINS, 100},
                                        {RT_GC_SWEEP_ENDS, 107},
                                        {0}},
                  "50:35+5* 107:0+7 1 said");
}

static void a_lost_hit_makes_no_pause(void **state)
{
    (void)state;
    assert_pauses((const struct edge[]){{RT_GC_SWEEP_BEGINS, 10},
                                        {RT_GC_SWEEP_ENDS, 500, 2},
                                        {RT_GC_MARK_BEGINS, 600, 2},
                                        {RT_GC_MARK_ENDS, 900, 4},
                                        {RT_GC_SWEEP_BEGINS, 910, 4},
                                        {RT_GC_SWEEP_ENDS, 913, 4},
                                        {0}},
                  "913:0+3 1 said");
}

static void an_end_without_its_beginning_makes_no_pause(void **state)
{
    (void)state;
    assert_pauses((const struct edge[]){{RT_GC_SWEEP_ENDS, 10}, {RT_GC_MARK_ENDS, 20}, {0}}, "0 said");
}

static void a_system_call_has_only_its_arguments(void **state)
{
    (void)state;
    static const char format[] =
        "name: sys_enter_rmdir\nID: 7\nformat:\n"
        "\tfield:int __syscall_nr;\toffset:8;\tsize:4;\tsigned:1;\n"
        "\tfield:const char * pathname;\toffset:16;\tsize:8;\tsigned:0;\n"
        "\tfield:__data_loc char[] __pathname_val;\toffset:24;\tsize:4;\tsigned:0;\n";
    char folder[] = "/tmp/rtrace-events-XXXXXX";
    assert_non_null(mkdtemp(folder));
    int events = open(folder, O_RDONLY | O_DIRECTORY);
    assert_int_equal(mkdirat(events, "syscalls", 0700), 0);
    int file = openat(events, "syscalls/format", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(rt_write_all(file, format, strlen(format)), 0);
    struct rt_probe_site site = {0};
    int result = rt_tracefs_describe(events, "syscalls/.", &site, NULL);
    unlinkat(events, "syscalls/format", 0);
    unlinkat(events, "syscalls", AT_REMOVEDIR);
    rmdir(folder);
    rt_close(&file);
    rt_close(&events);
    assert_int_equal(result, 0);
    assert_int_equal(site.plan.count, 1);
    assert_string_equal(site.arguments[0].name, "pathname");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_names_take_only_a_version),
        cmocka_unit_test(odd_operands_are_refused),
        cmocka_unit_test(a_system_call_has_only_its_arguments),
        cmocka_unit_test(marking_holds_the_first_sweep),
        cmocka_unit_test(a_lost_hit_makes_no_pause),
        cmocka_unit_test(an_end_without_its_beginning_makes_no_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
