#include "witness.h"

#include "target/procfs.h"
#include "units.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void rt_witness_start(struct rt_witness *witness)
{
    *witness = (struct rt_witness){0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    /* Another program, so that `pkill rt-record` doesn't reach it. */
    pid_t pid;
    if (posix_spawn(&pid, "/bin/cat", &actions, &attributes, (char *[]){"cat", NULL}, (char *[]){NULL}) == 0)
        *witness = (struct rt_witness){pid, ends[1]};
    else
        close(ends[1]);
    close(ends[0]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
}

void rt_witness_stop(struct rt_witness *witness)
{
    if (!witness->pid)
        return;
    close(witness->lifeline);
    kill(witness->pid, SIGKILL);
    waitpid(witness->pid, NULL, 0);
    witness->pid = 0;
}

bool rt_witness_saw(struct rt_witness *witness, int signal_number)
{
    if (!witness->pid)
        return false;
    /* The sender goes through the group one by one. */
    nanosleep(&(struct timespec){.tv_nsec = 20 * RT_MILLISECOND}, NULL);
    char path[32];
    struct rt_status status;
    snprintf(path, sizeof path, "/proc/%d/status", witness->pid);
    if (rt_procfs_status(AT_FDCWD, path, &status) || !(status.pending_signals >> (signal_number - 1) & 1))
        return false;
    rt_witness_stop(witness);
    rt_witness_start(witness);
    return true;
}
