#include "bystander.h"

#include "target/procfs.h"
#include "units.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void rt_bystander_start(struct rt_bystander *bystander)
{
    *bystander = (struct rt_bystander){0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    /* Without the first of these, it would read what is meant for the command. */
    bool is_ready = !posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO) &&
                    !posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
                    !posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    /* Another program, so that `pkill rt-record` doesn't reach it. */
    pid_t pid;
    if (is_ready &&
        posix_spawn(&pid, "/bin/cat", &actions, &attributes, (char *[]){"cat", NULL}, (char *[]){NULL}) == 0)
        *bystander = (struct rt_bystander){pid, ends[1]};
    else
        close(ends[1]);
    close(ends[0]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
}

void rt_bystander_stop(struct rt_bystander *bystander)
{
    if (!bystander->pid)
        return;
    close(bystander->lifeline);
    kill(bystander->pid, SIGKILL);
    waitpid(bystander->pid, NULL, 0);
    bystander->pid = 0;
}

bool rt_bystander_saw(struct rt_bystander *bystander, int signal_number)
{
    if (!bystander->pid)
        return false;
    /* The sender goes through the group one by one. */
    nanosleep(&(struct timespec){.tv_nsec = 20 * RT_MILLISECOND}, NULL);
    char path[32];
    struct rt_status status;
    snprintf(path, sizeof path, "/proc/%d/status", bystander->pid);
    if (rt_procfs_status(AT_FDCWD, path, &status) || !(status.pending_signals >> (signal_number - 1) & 1))
        return false;
    rt_bystander_stop(bystander);
    rt_bystander_start(bystander);
    return true;
}
