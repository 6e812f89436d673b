#include "launch.h"

#include "fail.h"
#include "io.h"
#include "privileges.h"
#include "target/procfs.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the child sends back if it can't exec. A successful exec just closes the channel. */
struct refusal {
    int status;
    struct rt_error error;
};

static void describe_exec_failure(const char *program, struct refusal *refusal)
{
    refusal->status = errno == ENOENT ? RT_STATUS_NOT_FOUND : RT_STATUS_NOT_RUNNABLE;
    if (errno != ENOENT || strchr(program, '/'))
        rt_error_set(&refusal->error, "can't run %s: %s", program, strerror(errno));
    else if (getenv("SUDO_UID"))
        rt_error_set(
            &refusal->error,
            "%s: command not found. sudo replaces PATH; to keep yours, use: sudo -E env PATH=\"$PATH\" "
            "rt-record ...",
            program);
    else
        rt_error_set(&refusal->error, "%s: command not found", program);
}

static _Noreturn void run_child(int channel, char **command, bool stdout_is_taken, const char *needed_file)
{
    struct refusal refusal = {RT_STATUS_FAILED};
    int result = rt_privileges_give_up(&refusal.error);
    if (!result && needed_file && access(needed_file, R_OK))
        result = rt_fail(&refusal.error, -EACCES,
                         "the command runs as you, and you can't read %s; move rtrace to where you can",
                         needed_file);
    char go;
    if (rt_read_some(channel, &go, 1) != 1)
        _exit(RT_STATUS_FAILED);
    if (!result) {
        if (stdout_is_taken)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(command[0], command);
        describe_exec_failure(command[0], &refusal);
    }
    rt_write_all(channel, &refusal, sizeof refusal);
    _exit(refusal.status);
}

int rt_launch_fork(struct rt_launch *launch, char **command, bool stdout_is_taken, const char *needed_file,
                   struct rt_error *error)
{
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel))
        return rt_fail(error, -EIO, "can't start the command: %s", strerror(errno));
    pid_t pid = fork();
    if (pid == 0) {
        close(channel[0]);
        run_child(channel[1], command, stdout_is_taken, needed_file);
    }
    int result = pid < 0 ? rt_fail(error, -EIO, "can't start the command: %s", strerror(errno)) : 0;
    close(channel[1]);
    if (result)
        close(channel[0]);
    else
        *launch = (struct rt_launch){.pid = pid, .channel = channel[0]};
    /* If it were ignored, the kernel would throw the command's status away. */
    signal(SIGCHLD, SIG_DFL);
    return result;
}

static uint64_t read_reaped_cpu(pid_t zombie)
{
    int directory = rt_procfs_open(zombie);
    uint64_t cpu = rt_procfs_reaped_cpu(directory);
    rt_close(&directory);
    return cpu;
}

/* Collects the command if it has exited, and any orphans of its that the recorder has inherited. */
static void reap(struct rt_launch *launch, int flags)
{
    while (launch->pid && !(launch->has_exited && !(flags & WNOHANG))) {
        /* A thread that is being traced also reports its stops, which are not ours to take. */
        siginfo_t info = {0};
        int status;
        if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | flags) || !info.si_pid || info.si_code == CLD_TRAPPED)
            return;
        if (info.si_pid == launch->pid && !launch->has_exited)
            launch->reaped_cpu = read_reaped_cpu(launch->pid);
        if (waitpid(info.si_pid, &status, __WALL) < 0)
            return;
        if (info.si_pid == launch->bystander.pid)
            launch->bystander.pid = 0;
        if (info.si_pid == launch->pid && !launch->has_exited) {
            launch->has_exited = true;
            launch->wait_status = status;
            rt_bystander_stop(&launch->bystander);
        }
    }
}

int rt_launch_release(struct rt_launch *launch, struct rt_error *error)
{
    struct refusal refusal;
    rt_bystander_start(&launch->bystander);
    send(launch->channel, "g", 1, MSG_NOSIGNAL);
    bool was_refused = rt_read_some(launch->channel, &refusal, sizeof refusal) == sizeof refusal;
    rt_close(&launch->channel);
    if (!was_refused)
        return 0;
    reap(launch, 0);
    *error = refusal.error;
    return refusal.status;
}

void rt_launch_cancel(struct rt_launch *launch)
{
    if (!launch->pid || launch->channel < 0)
        return;
    rt_close(&launch->channel);
    reap(launch, 0);
}

bool rt_launch_poll(struct rt_launch *launch)
{
    reap(launch, WNOHANG);
    return launch->has_exited;
}

void rt_launch_signal(struct rt_launch *launch, int signal_number)
{
    /* Until it is reaped, its pid can't become another process's. */
    if (launch->pid && !launch->has_exited &&
        !(rt_bystander_saw(&launch->bystander, signal_number) && getpgid(launch->pid) == getpgrp()))
        kill(launch->pid, signal_number);
}

int rt_launch_status(const struct rt_launch *launch)
{
    return WIFSIGNALED(launch->wait_status) ? 128 + WTERMSIG(launch->wait_status)
                                            : WEXITSTATUS(launch->wait_status);
}
