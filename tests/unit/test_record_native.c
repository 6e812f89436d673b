/* The names of JIT code, the suffixes of symbols, and the guard around libdw. */
#include "budget.h"
#include "format_support.h"
#include "io.h"
#include "native/demangle.h"
#include "native/guard.h"
#include "native/jit_names.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* This process, as if it had a root of its own with a map in it. */
struct jit {
    char folder[32];
    char file[64];
    int root;
    struct rt_handle self;
    struct rt_jit_names names;
};

static int open_jit(void **state)
{
    static struct jit jit;
    jit = (struct jit){"/tmp/rtrace-jit-XXXXXX"};
    *state = &jit;
    if (!mkdtemp(jit.folder) || rt_handle_open(&jit.self, getpid(), NULL))
        return -1;
    snprintf(jit.file, sizeof jit.file, "tmp/perf-%d.map", getpid());
    jit.root = open(jit.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return mkdirat(jit.root, "tmp", 0700);
}

static int close_jit(void **state)
{
    struct jit *jit = *state;
    rt_jit_names_free(&jit->names);
    rt_handle_close(&jit->self);
    unlinkat(jit->root, jit->file, 0);
    unlinkat(jit->root, "tmp", AT_REMOVEDIR);
    rt_close(&jit->root);
    return rmdir(jit->folder);
}

static void write_map(const struct jit *jit, int flags, const char *text)
{
    int fd = openat(jit->root, jit->file, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);
    assert_int_equal(rt_write_all(fd, text, strlen(text)), 0);
    rt_close(&fd);
}

static const char *name_at(struct jit *jit, uint64_t address)
{
    jit->names.next_look = 0;
    const char *name = rt_jit_name(&jit->names, &jit->self, jit->root, address);
    return name ? name : "";
}

static void a_later_function_replaces_many(void **state)
{
    struct jit *jit = *state;
    for (unsigned index = 1; index < 100; index++) {
        char line[32];
        snprintf(line, sizeof line, "%x 10 small\n", 0x1000 + 0x20 * index);
        write_map(jit, O_APPEND, line);
    }
    assert_string_equal(name_at(jit, 0x1c00), "small");
    assert_string_equal(name_at(jit, 0x1c10), "");
    write_map(jit, O_APPEND, "1000 1000 large\n");
    assert_string_equal(name_at(jit, 0x1c00), "large");
    assert_string_equal(name_at(jit, 0x1c10), "large");
    assert_string_equal(name_at(jit, 0x2000), "");
}

static void a_map_that_is_written_afresh_is_read_afresh(void **state)
{
    struct jit *jit = *state;
    write_map(jit, O_TRUNC, "0x1000 0x10 old\n0x2000 0x10 gone\n");
    assert_string_equal(name_at(jit, 0x1000), "old");
    write_map(jit, O_TRUNC, "0x1000 0x10 one with a much longer name\n");
    assert_string_equal(name_at(jit, 0x1000), "one with a much longer name");
    assert_string_equal(name_at(jit, 0x2000), "");
    write_map(jit, O_TRUNC, "0x1000 0x10 short\n");
    assert_string_equal(name_at(jit, 0x1000), "short");
}

static void only_a_compilers_suffixes_are_dropped(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"work.cold.1", "work"},     {"work.llvm.1234", "work"},
        {"work.localalias", "work"}, {"shop.part.Price", "shop.part.Price"},
        {"shop.llvm", "shop.llvm"},  {"_ZN15shop..cold..Box4openE", "shop..cold..Box::open"},
    };
    for (size_t index = 0; index < RT_COUNT(cases); index++) {
        struct rt_buffer name = {0};
        rt_demangle(&name, cases[index][0]);
        assert_string_equal(rt_buffer_string(&name), cases[index][1]);
        rt_buffer_free(&name);
    }
    assert_true(rt_symbol_is_part("work.constprop.0.part.1"));
    assert_false(rt_symbol_is_part("shop.part.Price"));
}

static void take_a_gigabyte(void *is_taken)
{
    void *memory = mmap(NULL, 1 << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *(bool *)is_taken = memory != MAP_FAILED && !munmap(memory, 1 << 30);
}

static void memory_is_limited_only_under_the_guard(void **state)
{
    (void)state;
    bool is_taken = true;
    assert_true(rt_guard_run(RT_GUARD_UNWINDING, take_a_gigabyte, &is_taken));
    assert_false(is_taken);
    take_a_gigabyte(&is_taken);
    assert_true(is_taken);
}

static void read_at(void *address)
{
    errno = *(volatile int *)address;
}

static void abort_with(void *number)
{
    errno = (int)(intptr_t)number;
    abort();
}

/* The signal that ends a child, or 0 if the guard got it out of the work. */
static int signal_from(void (*work)(void *), uintptr_t argument)
{
    pid_t child = fork();
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL);
        signal(SIGABRT, SIG_DFL);
        _exit(rt_guard_run(RT_GUARD_DEBUG_INFO, work, (void *)argument));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}

static void only_what_a_lack_of_memory_causes_is_survived(void **state)
{
    (void)state;
    assert_int_equal(signal_from(read_at, 64), 0);
    assert_int_equal(signal_from(read_at, 1 << 20), SIGSEGV);
    assert_int_equal(signal_from(abort_with, ENOMEM), 0);
    assert_int_equal(signal_from(abort_with, 0), SIGABRT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_later_function_replaces_many, open_jit, close_jit),
        cmocka_unit_test_setup_teardown(a_map_that_is_written_afresh_is_read_afresh, open_jit, close_jit),
        cmocka_unit_test(only_a_compilers_suffixes_are_dropped),
        /* Before this process uses the guard, so that each child's handlers are put in after cmocka's. */
        cmocka_unit_test(only_what_a_lack_of_memory_causes_is_survived),
        cmocka_unit_test(memory_is_limited_only_under_the_guard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
