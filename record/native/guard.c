#include "native/guard.h"

#include "budget.h"
#include "io.h"
#include "units.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    DATA_FIELD = 5,        /* of /proc/PID/statm, from 0 */
    NULL_REACH = 64 << 10, /* nothing is mapped below this */
};

/* How far the memory outside the budget may grow: in one call, and since the first. */
static const uint64_t step_limit = 512 << 20;
static const uint64_t total_limits[] = {
    [RT_GUARD_DEBUG_INFO] = UINT64_C(3) << 30, [RT_GUARD_UNWINDING] = UINT64_C(4) << 30};

static _Thread_local sigjmp_buf *way_out;
static struct sigaction usual_on_fault;
static struct sigaction usual_on_abort;
static Dwarf_OOM usual_on_no_memory;
static bool has_given_up;

/* The private memory that RLIMIT_DATA counts, less the budget's. 0 if it can't be read. */
static uint64_t measure(void)
{
    char text[160] = {0};
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
    rt_close(&fd);
    uint64_t bytes = 0;
    char *rest = text;
    for (int field = 0; is_read && field <= DATA_FIELD; field++)
        bytes = strtoull(rest, &rest, 10) * PAGE;
    return bytes - RT_MIN(bytes, rt_budget_used());
}

/* Gives the limit to restore, if it has set a lower one. */
static const struct rlimit *lower_limit(enum rt_guard_purpose purpose)
{
    static uint64_t first, latest, measured_at;
    static struct rlimit usual;
    uint64_t now = rt_read_clock(CLOCK_MONOTONIC_COARSE);
    if (now != measured_at) {
        measured_at = now;
        latest = getrlimit(RLIMIT_DATA, &usual) ? 0 : measure();
        first = first ? first : latest;
    }
    struct rlimit lower = {rt_budget_used() + RT_MIN(latest + step_limit, first + total_limits[purpose]),
                           usual.rlim_max};
    return latest && lower.rlim_cur < usual.rlim_cur && !setrlimit(RLIMIT_DATA, &lower) ? &usual : NULL;
}

static __attribute__((noreturn)) void on_no_memory(void)
{
    if (way_out)
        siglongjmp(*way_out, 1);
    usual_on_no_memory();
}

/* libdw uses some pointers without testing them, and asserts that one allocation succeeds. Any other fault
 * may mean that memory is corrupt, and stays fatal. */
static void on_signal(int number, siginfo_t *details, void *context)
{
    (void)context;
    bool is_fault = number == SIGSEGV && details->si_code == SEGV_MAPERR;
    bool is_from_abort = number == SIGABRT && details->si_code == SI_TKILL;
    if (way_out && (is_fault ? (uintptr_t)details->si_addr < NULL_REACH : is_from_abort && errno == ENOMEM))
        siglongjmp(*way_out, 1);
    sigaction(number, number == SIGSEGV ? &usual_on_fault : &usual_on_abort, NULL);
    if (!is_fault)
        raise(number);
}

static void catch_signals(void)
{
    static bool is_catching;
    static const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_NODEFER};
    if (is_catching)
        return;
    is_catching = true;
    sigaction(SIGSEGV, &action, &usual_on_fault);
    sigaction(SIGABRT, &action, &usual_on_abort);
}

static bool attempt(void (*work)(void *argument), void *argument)
{
    sigjmp_buf here;
    if (sigsetjmp(here, false)) {
        way_out = NULL;
        return false;
    }
    way_out = &here;
    errno = 0;
    work(argument);
    way_out = NULL;
    return true;
}

bool rt_guard_run(enum rt_guard_purpose purpose, void (*work)(void *argument), void *argument)
{
    catch_signals();
    const struct rlimit *usual = lower_limit(purpose);
    bool is_done = attempt(work, argument);
    bool is_short = errno == ENOMEM;
    if (usual)
        setrlimit(RLIMIT_DATA, usual);
    has_given_up |= !is_done || is_short;
    return is_done;
}

bool rt_guard_has_given_up(void)
{
    return has_given_up;
}

void rt_guard_adopt(Dwarf *dwarf)
{
    if (dwarf)
        usual_on_no_memory = dwarf_new_oom_handler(dwarf, on_no_memory);
}
