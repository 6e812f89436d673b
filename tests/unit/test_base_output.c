/* Escaping, messages, and reading and writing descriptors. */
#include "format_support.h"

#include "console.h"
#include "escape.h"
#include "fail.h"
#include "interner.h"
#include "io.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct rt_buffer out;

static const char *printable(const char *bytes, size_t size, const char *also)
{
    rt_buffer_clear(&out);
    rt_escape_printable(&out, bytes, size, also);
    return rt_buffer_string(&out);
}

static void only_unsafe_bytes_are_escaped(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x98\x80 a\\b", "caf\xc3\xa9 \xf0\x9f\x98\x80 a\\b"},
        {"\033[2J\r\n\t\x7f", "\\x1B[2J\\x0D\\x0A\\x09\\x7F"},
        {"\xc2\x9b", "\\xC2\\x9B"},                   /* the one-character CSI */
        {"\xe2\x80\xae", "\\xE2\\x80\\xAE"},          /* right-to-left override */
        {"\xef\xbf\xbf", "\\xEF\\xBF\\xBF"},          /* not allowed in XML */
        {"\xc0\xaf", "\\xC0\\xAF"},                   /* overlong */
        {"\xed\xa0\x80", "\\xED\\xA0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xF4\\x90\\x80\\x80"}, /* past U+10FFFF */
        {"\xe2\x82", "\\xE2\\x82"},
        {"\\xFF", "\\x5CxFF"},
    };
    for (size_t index = 0; index < RT_COUNT(cases); index++)
        assert_string_equal(printable(cases[index][0], strlen(cases[index][0]), NULL), cases[index][1]);
    assert_string_equal(printable("a;\0b", 4, ";"), "a\\x3B\\x00b");
    assert_string_equal(printable(NULL, 0, NULL), "");
}

static void distinct_bytes_stay_distinct(void **state)
{
    (void)state;
    static const char alphabet[] = "\\x5CF\xff\xc3\xa9";
    struct rt_interner seen = {0};
    /* Every string of up to five of these eight bytes. */
    for (size_t size = 0; size <= 5; size++) {
        for (size_t number = 0; number < 1U << 3 * size; number++) {
            char bytes[5];
            for (size_t index = 0; index < size; index++)
                bytes[index] = alphabet[number >> 3 * index & 7];
            printable(bytes, size, NULL);
            uint32_t fresh = seen.count + 1;
            assert_int_equal(rt_interner_add(&seen, out.bytes, out.size), fresh);
        }
    }
    rt_interner_free(&seen);
}

static void a_shell_reads_a_word_back(void **state)
{
    (void)state;
    static const char *const words[] = {"app.rtf",           "",  "a b", "it's",
                                        "$(echo x)`echo y`", "*", "~",   "a\nb\\\"#;&"};
    struct rt_buffer expected = {0};
    rt_buffer_clear(&out);
    rt_buffer_put_string(&out, "printf '<%s>'");
    for (size_t index = 0; index < RT_COUNT(words); index++) {
        rt_buffer_put_byte(&out, ' ');
        rt_escape_shell(&out, words[index]);
        rt_buffer_printf(&expected, "<%s>", words[index]);
    }
    assert_contains(rt_buffer_string(&out), " app.rtf '' 'a b' ");
    FILE *shell = popen(rt_buffer_string(&out), "r");
    char found[200] = "";
    assert_int_equal(fread(found, 1, sizeof found - 1, shell), expected.size);
    assert_int_equal(pclose(shell), 0);
    assert_string_equal(found, rt_buffer_string(&expected));
    rt_buffer_free(&expected);
}

/* Shows a status line and then a message, with `fd` as stderr. */
static void speak(int fd, const char *status, const char *message)
{
    int saved = dup(STDERR_FILENO);
    dup2(fd, STDERR_FILENO);
    rt_console_open("tool");
    rt_status("%s", status);
    rt_say("%s", message);
    dup2(saved, STDERR_FILENO);
    close(saved);
}

static const char *said(const char *message)
{
    static char text[32768];
    int fd = memfd_create("stderr", 0);
    speak(fd, "only for a terminal", message);
    ssize_t size = pread(fd, text, sizeof text - 1, 0);
    text[RT_MAX(size, 0)] = '\0';
    close(fd);
    return text;
}

static void a_message_cannot_forge_another(void **state)
{
    (void)state;
    assert_string_equal(said(""), "tool: \n");
    assert_string_equal(said("done\n"), "tool: done\n");
    assert_string_equal(said("a\033[2J\r\ntool: b %s"), "tool: a\\x1B[2J\\x0D\n  tool: b %s\n");
}

static void a_long_message_needs_no_memory(void **state)
{
    (void)state;
    static char message[10000];
    memset(message, 0xff, sizeof message - 1);
    rt_budget_set(0);
    const char *text = said(message);
    assert_false(rt_budget_exceeded());
    rt_budget_set(SIZE_MAX);
    assert_in_range(strlen(text), 4 * 4000, 4 * 4096 + 7);
    assert_string_equal(text + strlen(text) - 5, "\\xFF\n");
}

static void the_status_line_fits_and_gives_way(void **state)
{
    (void)state;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(master >= 0 && !grantpt(master) && !unlockpt(master));
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    setenv("TERM", "xterm", 1);
    char status[100];
    char expected[120];
    /* A terminal of no known size has 80 columns, and the accent straddles the 79th byte. */
    snprintf(status, sizeof status, "\033%74s\xc3\xa9 and more", "x");
    snprintf(expected, sizeof expected, "\r\\x1B%74s\033[K\r\033[Ktool: done\r\n", "x");
    speak(terminal, status, "done");
    close(terminal);
    char found[200] = "";
    for (ssize_t size = 0, count = 1; count > 0; size += count)
        count = rt_read_some(master, found + size, sizeof found - 1 - size);
    assert_string_equal(found, expected);
    close(master);
}

static void an_error_can_quote_itself(void **state)
{
    (void)state;
    struct rt_error error;
    assert_int_equal(rt_fail_memory(&error), -ENOMEM);
    assert_int_equal(rt_fail(&error, -EIO, "app.rtf: %s", error.message), -EIO);
    assert_string_equal(error.message, "app.rtf: out of memory");
}

static void a_full_pipe_is_waited_for(void **state)
{
    (void)state;
    static char bytes[1 << 20];
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        rt_close(&ends[0]);
        _exit(rt_write_all(ends[1], bytes, sizeof bytes) != 0);
    }
    rt_close(&ends[1]);
    assert_int_equal(ends[1], -1);
    size_t total = 0;
    for (ssize_t count; (count = rt_read_some(ends[0], bytes, 1000)) > 0;)
        total += (size_t)count;
    assert_int_equal(total, sizeof bytes);
    assert_int_equal(waitpid(child, NULL, 0), child);
    rt_close(&ends[0]);
}

static void a_file_is_read_up_to_a_limit(void **state)
{
    (void)state;
    static const char bytes[10000] = "start";
    char path[] = "/tmp/rtrace-test-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(rt_write_all(fd, bytes, sizeof bytes), 0);
    close(fd);
    assert_int_equal(rt_read_file(AT_FDCWD, path, sizeof bytes - 1, &out), -EFBIG);
    assert_int_equal(rt_read_file(AT_FDCWD, path, sizeof bytes, &out), 0);
    assert_int_equal(out.size, sizeof bytes);
    assert_memory_equal(out.bytes, bytes, sizeof bytes);
    unlink(path);
    assert_int_equal(rt_read_file(AT_FDCWD, path, 1, &out), -ENOENT);
    assert_int_equal(rt_read_file(AT_FDCWD, "/dev/zero", 100000, &out), -EFBIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_unsafe_bytes_are_escaped),
        cmocka_unit_test(distinct_bytes_stay_distinct),
        cmocka_unit_test(a_shell_reads_a_word_back),
        cmocka_unit_test(a_message_cannot_forge_another),
        cmocka_unit_test(a_long_message_needs_no_memory),
        cmocka_unit_test(the_status_line_fits_and_gives_way),
        cmocka_unit_test(an_error_can_quote_itself),
        cmocka_unit_test(a_full_pipe_is_waited_for),
        cmocka_unit_test(a_file_is_read_up_to_a_limit),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rt_buffer_free(&out);
    return failures;
}
