#include "signals.h"

#include "units.h"

#include <linux/sched.h>
#include <linux/sched/types.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

static sigset_t taken;

void rt_signals_take_requests(void)
{
    sigset_t requests;
    sigemptyset(&requests);
    sigaddset(&requests, SIGUSR1);
    sigprocmask(SIG_BLOCK, &requests, NULL);
    sigaddset(&taken, SIGUSR1);
}

void rt_signals_block(sigset_t *original)
{
    /* A blocked signal is kept even if it is ignored, as INT is for a job that a script starts with &. */
    sigaddset(&taken, SIGINT);
    sigaddset(&taken, SIGTERM);
    sigaddset(&taken, SIGCHLD);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN)
        sigaddset(&taken, SIGHUP);
    sigprocmask(SIG_BLOCK, &taken, original);
}

void rt_signals_take(void)
{
    rt_signals_block(NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Under `stty tostop`, a message from the background would stop the recorder. */
    signal(SIGTTOU, SIG_IGN);
}

void rt_signals_wake_promptly(void)
{
    /* A short slice doesn't give it a larger share. Without one it may get a processor only when the target
     * blocks, and then sees the target at such moments only. */
    struct sched_attr attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) ||
        attributes.sched_policy != SCHED_NORMAL)
        return;
    attributes.sched_runtime = 300 * RT_MICROSECOND;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int rt_signals_wait(uint64_t timeout)
{
    struct timespec span = {(time_t)(timeout / RT_SECOND), (long)(timeout % RT_SECOND)};
    int number = sigtimedwait(&taken, NULL, &span);
    return number > 0 ? number : 0;
}
