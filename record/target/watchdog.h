/* SIGSTOP can't be blocked, and a recorder that it stopped in the middle of a halt would hold the target's
 * thread for good. So a timer sends SIGCONT, and the stop is put off until the thread has been let go: it
 * comes again as a SIGTSTP, which the caller keeps blocked meanwhile. */
#ifndef RT_TARGET_WATCHDOG_H
#define RT_TARGET_WATCHDOG_H

#include <stdbool.h>

/* May be called again. From here on SIGCONT stays blocked, which doesn't lessen its effect. */
bool rt_watchdog_open(void);
/* Has it go off this long from now; 0 disarms it. Checks first. */
void rt_watchdog_set(long nanoseconds);
/* If it has undone a stop, raises the SIGTSTP. */
void rt_watchdog_check(void);
/* Call once SIGTSTP is unblocked. Stops the recorder if that was ignored, as it is outside a shell's jobs. */
void rt_watchdog_finish(void);

#endif
