#include "signals.h"

#include "units.h"

#include <signal.h>
#include <stddef.h>

static sigset_t taken;

void rt_signals_take(void)
{
    sigemptyset(&taken);
    /* A blocked signal is kept even if it is ignored, as INT is for a job that a script starts with &. */
    sigaddset(&taken, SIGINT);
    sigaddset(&taken, SIGTERM);
    sigaddset(&taken, SIGCHLD);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN)
        sigaddset(&taken, SIGHUP);
    sigprocmask(SIG_BLOCK, &taken, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Under `stty tostop`, a message from the background would stop the recorder. */
    signal(SIGTTOU, SIG_IGN);
}

int rt_signals_wait(uint64_t timeout)
{
    struct timespec span = {(time_t)(timeout / RT_SECOND), (long)(timeout % RT_SECOND)};
    int number = sigtimedwait(&taken, NULL, &span);
    return number > 0 ? number : 0;
}
