/* Calls and allocates before and after it installs a seccomp filter. That kills it for any system call that
 * it doesn't need itself, unless there is an argument. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void *volatile latest;

static __attribute__((noinline)) void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    free(latest = malloc(10));
}

int main(int argc, char **argv)
{
    (void)argv;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(SYS_write), ALLOW(SYS_exit_group),
        BPF_STMT(BPF_RET | BPF_K, argc > 1 ? SECCOMP_RET_ALLOW : SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    descend(2);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program))
        return 1;
    descend(2000);
    return write(STDOUT_FILENO, "alive\n", 6) != 6;
}
