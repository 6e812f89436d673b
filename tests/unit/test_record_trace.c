/* The tracer's parts that need no Ruby, against the kernel and the C library. */
#include "machine/inside.h"
#include "target/seccomp.h"
#include "trace/catalog.h"
#include "trace/clock.h"
#include "units.h"
#include "wildcards.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static void random_text(char *text, size_t size, const char *alphabet, unsigned *seed)
{
    size_t length = (size_t)rand_r(seed) % size;
    for (size_t index = 0; index < length; index++)
        text[index] = alphabet[(size_t)rand_r(seed) % strlen(alphabet)];
    text[length] = '\0';
}

static void patterns_agree_with_fnmatch_but_have_only_the_star(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char pattern[7];
        char name[9];
        random_text(pattern, sizeof pattern, "ab#*", &seed);
        random_text(name, sizeof name, "ab#", &seed);
        assert_int_equal(rt_wildcards_match(pattern, strlen(pattern), name, strlen(name), RT_STAR_ONLY),
                         fnmatch(pattern, name, 0) == 0);
    }
    assert_true(rt_wildcards_match("Hash#[]", 7, "Hash#[]", 7, RT_STAR_ONLY));
    assert_false(rt_wildcards_match("Cart#empty?", 11, "Cart#empty!", 11, RT_STAR_ONLY));
}

enum {
    RULES = 6,
    FILTER_SIZE = 2 + 2 * RULES + 3,
    FATAL = 100
};

/* Random tests of the call's number and its first argument, which jump to "allow", "refuse" or "kill". */
static void random_filter(struct sock_filter code[FILTER_SIZE], unsigned *seed)
{
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    struct sock_filter *at = code;
    *at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2 * RULES, 0);
    for (int rule = 0; rule < RULES; rule++) {
        bool is_argument = rand_r(seed) % 4 == 0;
        *at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                                             is_argument ? offsetof(struct seccomp_data, args)
                                                         : offsetof(struct seccomp_data, nr));
        uint16_t test = tests[rand_r(seed) % 4];
        uint32_t operand = SYS_getppid - 2 + (uint32_t)rand_r(seed) % 5;
        uint8_t jump = (uint8_t)(2 * (RULES - 1 - rule) + rand_r(seed) % 3);
        *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, operand, jump, 0);
    }
    *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
    *at = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
}

static enum rt_verdict ask_the_kernel(struct sock_filter *code, long argument)
{
    pid_t child = fork();
    if (!child) {
        struct sock_fprog program = {FILTER_SIZE, code};
        if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
            syscall(SYS_exit_group, FATAL);
        syscall(SYS_exit_group,
                syscall(SYS_getppid, argument) < 0 ? RT_VERDICT_MAY_REFUSE : RT_VERDICT_ALLOWS);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_false(WIFEXITED(status) && WEXITSTATUS(status) == FATAL);
    return WIFSIGNALED(status) ? RT_VERDICT_MAY_KILL : (enum rt_verdict)WEXITSTATUS(status);
}

static void a_filter_is_never_worse_than_its_verdict(void **state)
{
    (void)state;
    unsigned seed = 2;
    unsigned exact[RT_VERDICT_MAY_KILL + 1] = {0};
    for (int round = 0; round < 100; round++) {
        struct sock_filter code[FILTER_SIZE];
        random_filter(code, &seed);
        enum rt_verdict verdict = rt_seccomp_judge(code, FILTER_SIZE, SYS_getppid);
        enum rt_verdict outcome = ask_the_kernel(code, round % 2 ? 0 : SYS_getppid);
        assert_true(outcome <= verdict);
        exact[verdict] += outcome == verdict;
    }
    for (int verdict = 0; verdict <= RT_VERDICT_MAY_KILL; verdict++)
        assert_true(exact[verdict] >= 10);
}

static void stamps_become_the_monotonic_time_at_which_they_were_taken(void **state)
{
    (void)state;
    struct rt_journal journal = {.origin = rt_now()};
    struct rt_handle self;
    struct rt_trace_clock clock;
    assert_int_equal(rt_handle_open(&self, getpid(), NULL), 0);
    rt_trace_clock_open(&clock, &self);
    rt_handle_close(&self);
    for (int round = 0; round < 30; round++) {
        uint64_t before = rt_journal_now(&journal);
        uint64_t stamp = clock.uses_ticks ? rt_machine_ticks() : rt_now();
        uint64_t after = rt_journal_now(&journal);
        nanosleep(&(struct timespec){.tv_nsec = 2 * RT_MILLISECOND}, NULL);
        rt_trace_clock_update(&clock, &journal);
        assert_in_range(rt_trace_time(&clock, stamp) + 20 * RT_MICROSECOND, before,
                        after + 40 * RT_MICROSECOND);
        assert_int_equal(rt_trace_time(&clock, stamp + (UINT64_C(1) << 50)), clock.now);
        assert_int_equal(rt_trace_time(&clock, stamp - (UINT64_C(1) << 50)), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_agree_with_fnmatch_but_have_only_the_star),
        cmocka_unit_test(a_filter_is_never_worse_than_its_verdict),
        cmocka_unit_test(stamps_become_the_monotonic_time_at_which_they_were_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
