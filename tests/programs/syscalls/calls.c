/* Makes known system calls from known functions.   calls MODE [COUNT]
 * It waits for a byte of input before it starts, and for the end of the input before it exits. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

static FRAME int ask_parent(void)
{
    return getppid() < 0;
}

/* These two reach the same instruction with the same stack pointer. */
static FRAME int left(void)
{
    return ask_parent() + 1;
}

static FRAME int right(void)
{
    return ask_parent() + 2;
}

static FRAME void alternate(long count)
{
    for (long index = 0; index < count; index++)
        (void)(index % 3 ? left() : right());
}

static FRAME void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
}

static void ignore(int number)
{
    (void)number;
}

static FRAME void refuse_chdir(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_chdir, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) || chdir("/") == 0)
        exit(1);
}

/* Children that are gone in a moment, a signal handler, a call that doesn't exist and one that is refused. */
static FRAME void be_varied(char *program)
{
    for (int round = 0; round < 20; round++) {
        if (fork() == 0) {
            (void)open("missing", O_RDONLY);
            if (round % 2)
                execl(program, program, "brief", NULL);
            _exit(0);
        }
        wait(NULL);
    }
    if (signal(SIGUSR1, ignore) == SIG_ERR || raise(SIGUSR1) || syscall(999) != -1)
        exit(1);
    refuse_chdir();
    nap();
}

int main(int argc, char **argv)
{
    char byte;
    if (argc < 2 || strcmp(argv[1], "brief") == 0 || read(STDIN_FILENO, &byte, 1) != 1)
        return 0;
    if (strcmp(argv[1], "varied") == 0)
        be_varied(argv[0]);
    alternate(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
    (void)getpriority(PRIO_PROCESS, 0);
    if (write(STDOUT_FILENO, "done\n", 5) != 5)
        return 1;
    while (read(STDIN_FILENO, &byte, 1) > 0) {
    }
    return 0;
}
