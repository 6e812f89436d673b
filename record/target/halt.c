#include "target/halt.h"

#include "budget.h"
#include "fail.h"
#include "machine/registers.h"
#include "target/watchdog.h"
#include "units.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Sleeping and waking would take longer than the halt, and the thread would stand still for that too. */
static const uint64_t spin_time = 100 * RT_MICROSECOND;
static const long wait_slice = 10 * RT_MILLISECOND;
static const long watchdog_time = 30 * RT_MILLISECOND;

enum outcome {
    PENDING,
    HALTED,
    GONE
};

struct tracee {
    pid_t pid;
    pid_t tid;
};

static struct tracee stragglers[16];
static size_t straggler_count;

int rt_halt_check(const struct rt_handle *process, struct rt_error *error)
{
    int result = rt_handle_check_access(process, error);
    if (result)
        return result;
    /* There is no pid 0, so any other answer comes from a filter. */
    if (ptrace(PTRACE_SEIZE, 0, NULL, NULL) && errno != ESRCH)
        return rt_fail(error, -EPERM,
                       "no permission to use ptrace: a seccomp filter forbids it; in a container, add "
                       "--cap-add SYS_PTRACE");
    struct rt_status status;
    if (rt_procfs_status(process->directory, "status", &status) == 0 && status.tracer &&
        status.tracer != getpid())
        return rt_fail(error, -EBUSY,
                       "process %d already has a tracer, pid %d, such as a debugger or strace; detach that, "
                       "or run rt-record with sudo, where it needs no ptrace",
                       process->pid, status.tracer);
    return 0;
}

static int read_status(pid_t tid, struct rt_status *status)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    return rt_procfs_status(AT_FDCWD, path, status);
}

/* Gives the signal that the thread was about to take, if that is why it halted. */
static enum outcome look(pid_t tid, int *signal_number)
{
    /* WNOWAIT, because collecting the stop would make the kernel forget that signal if the recorder died. */
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL))
        return GONE;
    if (!info.si_pid)
        return PENDING;
    if (info.si_code == CLD_TRAPPED) {
        *signal_number = info.si_status >> 8 ? 0 : info.si_status;
        return HALTED;
    }
    /* A dead thread waits for its tracer. Only the recorder's own child is for someone else here to collect.
     */
    struct rt_status status;
    if (read_status(tid, &status) || status.process != tid || status.parent != getpid())
        waitpid(tid, NULL, WNOHANG | __WALL);
    return GONE;
}

/* A thread that calls exec takes over the process's id, and is still ours to let go. */
static bool follow_exec(struct tracee *tracee)
{
    if (tracee->tid == tracee->pid || ptrace(PTRACE_INTERRUPT, tracee->pid, NULL, NULL))
        return false;
    tracee->tid = tracee->pid;
    return true;
}

static bool is_told_to_quit(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP);
}

/* Returns PENDING only if it is no use waiting, and there is room for a straggler. */
static enum outcome await_halt(struct tracee *tracee, int *signal_number)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (uint64_t start = rt_now();;) {
        enum outcome outcome = look(tracee->tid, signal_number);
        if (outcome == HALTED || (outcome == GONE && !follow_exec(tracee)))
            return outcome;
        if (rt_now() - start < spin_time || follow_exec(tracee))
            continue;
        rt_watchdog_set(watchdog_time);
        if (sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = wait_slice}) >= 0 || errno != EAGAIN)
            continue;
        /* A main thread is replaced when another calls exec, and isn't reported dead until all others are. */
        struct rt_status status;
        if ((read_status(tracee->tid, &status) || status.tracer != getpid()) && !follow_exec(tracee))
            return GONE;
        if ((status.state == 'Z' || is_told_to_quit()) && straggler_count < RT_COUNT(stragglers))
            return PENDING;
    }
}

/* It fails if the thread was killed meanwhile, which then has to be collected. */
static bool let_go(pid_t tid, int signal_number)
{
    return ptrace(PTRACE_DETACH, tid, NULL, (void *)(intptr_t)signal_number) == 0;
}

bool rt_halt_task(pid_t pid, pid_t tid, void (*while_halted)(void *context), void *context)
{
    if (!rt_watchdog_open())
        return false;
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    sigaddset(&held, SIGCHLD);
    sigaddset(&held, SIGTSTP);
    sigaddset(&held, SIGTTIN);
    sigaddset(&held, SIGTTOU);
    sigprocmask(SIG_BLOCK, &held, &before);

    /* If it were ignored, nothing would say that a thread has halted. */
    static bool is_prepared;
    if (!is_prepared)
        is_prepared = signal(SIGCHLD, SIG_DFL) != SIG_ERR;
    rt_watchdog_set(watchdog_time);
    bool is_seized = ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0;
    int failure = is_seized ? ESRCH : errno;
    bool was_halted = false;
    if (is_seized) {
        int signal_number = 0;
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
        struct tracee tracee = {pid, tid};
        enum outcome outcome = await_halt(&tracee, &signal_number);
        was_halted = outcome == HALTED && tracee.tid == tid;
        if (was_halted)
            while_halted(context);
        if (outcome == HALTED)
            rt_machine_mend_interruption(tracee.tid);
        rt_watchdog_check();
        while (outcome == HALTED && !let_go(tracee.tid, signal_number))
            outcome = await_halt(&tracee, &signal_number);
        if (outcome == PENDING)
            stragglers[straggler_count++] = tracee;
    }
    rt_watchdog_set(0);
    sigprocmask(SIG_SETMASK, &before, NULL);
    rt_watchdog_finish();
    errno = failure;
    return was_halted;
}

void rt_halt_release_stragglers(void)
{
    for (size_t index = straggler_count; index--;) {
        int signal_number = 0;
        follow_exec(&stragglers[index]);
        enum outcome outcome = look(stragglers[index].tid, &signal_number);
        if (outcome == GONE || (outcome == HALTED && let_go(stragglers[index].tid, signal_number)))
            stragglers[index] = stragglers[--straggler_count];
    }
}
