#include "target/watchdog.h"

#include "units.h"

#include <signal.h>
#include <time.h>

static timer_t timer;
static bool is_open;
static bool owes_stop;
static sigset_t continuing;
static uint64_t due; /* 0 while it is disarmed */

bool rt_watchdog_open(void)
{
    if (is_open)
        return true;
    /* A stop discards any pending SIGCONT. One is kept pending, so that its absence shows a stop. */
    sigemptyset(&continuing);
    sigaddset(&continuing, SIGCONT);
    sigprocmask(SIG_BLOCK, &continuing, NULL);
    raise(SIGCONT);
    is_open =
        timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT}, &timer) == 0;
    return is_open;
}

void rt_watchdog_check(void)
{
    if (!due || rt_now() < due)
        return;
    due = 0;
    bool has_fired = false;
    bool has_other = false;
    for (siginfo_t info; sigtimedwait(&continuing, &info, &(struct timespec){0}) == SIGCONT;) {
        has_fired |= info.si_code == SI_TIMER;
        has_other |= info.si_code != SI_TIMER;
    }
    /* If the user sends SIGCONT before the SIGTSTP is unblocked, the kernel discards that, as it should. */
    if (has_fired && !has_other)
        owes_stop = raise(SIGTSTP) == 0;
    else if (has_other)
        raise(SIGCONT);
}

void rt_watchdog_finish(void)
{
    sigset_t pending;
    if (owes_stop && sigpending(&pending) == 0 && !sigismember(&pending, SIGCONT))
        raise(SIGSTOP);
    owes_stop = false;
}

void rt_watchdog_set(long nanoseconds)
{
    rt_watchdog_check();
    due = nanoseconds ? rt_now() + (uint64_t)nanoseconds : 0;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = nanoseconds}, NULL);
}
