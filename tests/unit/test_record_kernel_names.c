/* The kernel's frames, from addresses and from the text of /proc/PID/stack. */
#include "format_support.h"
#include "native/naming.h"

#include <stdio.h>
#include <stdlib.h>

static void assert_stack(struct rt_writer *writer, struct rt_buffer *file, uint32_t stack,
                         const char *expected)
{
    rt_writer_event(writer, EVENT(1, 10, SAMPLE, .sample = {0, 10, stack, RT_STATE_CPU, 1}));
    struct reading reading = finish_and_read(writer, file);
    const char *names = "";
    for (size_t index = 0; index < reading.count; index++)
        if (reading.facts[index].kind == RT_EVENT_SAMPLE)
            names = reading.facts[index].names;
    assert_string_equal(names, expected);
    reading_free(&reading);
}

static void names_the_lines_of_a_stack(void **state)
{
    (void)state;
    struct rt_buffer file = {0};
    struct rt_writer *writer = start_capture(&file);
    const char *text =
        "[<0>] nfs_wait.isra.0+0x1f/0x40 [nfs]\n[<0>] 0xffffffffc0001000\n[<0>] vfs_read+0xcf/0x320\n";
    assert_stack(writer, &file, rt_kernel_push_text(writer, push_frame(writer, 0, "read", 0), text),
                 "nfs_wait;[unknown];vfs_read;read;");
}

static uint64_t address_of(const char *ending)
{
    FILE *list = fopen("/proc/kallsyms", "r");
    char line[1024];
    uint64_t address = 0;
    while (list && !address && fgets(line, sizeof line, list))
        address = strstr(line, ending) ? strtoull(line, NULL, 16) : 0;
    if (list)
        fclose(list);
    return address;
}

static void names_addresses_or_says_why_not(void **state)
{
    (void)state;
    /* The first is not a return address, and the last is in no function. */
    uint64_t addresses[] = {address_of(" schedule\n"), address_of(" vfs_read\n") + 1, 4096};
    struct rt_kernel_names *names;
    struct rt_error error;
    int result = rt_kernel_names_open(&names, &error);
    if (!*addresses) {
        assert_true(result < 0);
        assert_contains(error.message, "/proc/kallsyms");
        return;
    }
    assert_int_equal(result, 0);
    struct rt_buffer file = {0};
    struct rt_writer *writer = start_capture(&file);
    uint32_t stack = rt_kernel_push(names, writer, 0, addresses, RT_COUNT(addresses));
    assert_int_equal(rt_kernel_push(names, writer, 0, addresses, RT_COUNT(addresses)), stack);
    rt_kernel_names_close(names);
    assert_stack(writer, &file, stack, "schedule;vfs_read;[unknown];");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_the_lines_of_a_stack),
        cmocka_unit_test(names_addresses_or_says_why_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
