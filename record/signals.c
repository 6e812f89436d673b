#include "signals.h"

#include "budget.h"
#include "io.h"
#include "units.h"

#include <linux/sched.h>
#include <linux/sched/types.h>
#include <poll.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static sigset_t taken;
static int watch = -1;
static int signals = -1;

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

bool rt_signals_watch(int fd)
{
    rt_close(&watch);
    rt_close(&signals);
    if (fd < 0)
        return true;
    watch = epoll_create1(EPOLL_CLOEXEC);
    signals = signalfd(-1, &taken, SFD_CLOEXEC);
    if (epoll_ctl(watch, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET}) == 0 && signals >= 0)
        return true;
    rt_close(&watch);
    return false;
}

int rt_signals_wait(uint64_t timeout)
{
    struct timespec span = {(time_t)(timeout / RT_SECOND), (long)(timeout % RT_SECOND)};
    if (watch >= 0 && timeout) {
        struct pollfd both[] = {{watch, POLLIN}, {signals, POLLIN}};
        ppoll(both, RT_COUNT(both), &span, NULL);
        if (both[0].revents)
            epoll_wait(watch, &(struct epoll_event){0}, 1, 0);
        if (!both[1].revents)
            return 0;
        span = (struct timespec){0};
    }
    int number = sigtimedwait(&taken, NULL, &span);
    return number > 0 ? number : 0;
}
