/* Sleeping until a time or a signal. */
#ifndef RT_SIGNALS_H
#define RT_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* From here on INT, TERM, HUP and CHLD arrive only through rt_signals_wait, and a closed pipe or a limit on
 * file size is an error of the write. A HUP that was being ignored, as under nohup, stays ignored. */
void rt_signals_take(void);
/* The first half of that, which `original`, unless it is NULL, can undo. */
void rt_signals_block(sigset_t *original);
/* The same for USR1. */
void rt_signals_take_requests(void);

/* Asks the scheduler to run the recorder as soon as it wakes, briefly, where the kernel has that (6.12). */
void rt_signals_wake_promptly(void);

/* After rt_signals_take: a wait also ends each time that this descriptor wakes its readers. -1 undoes it. */
bool rt_signals_watch(int fd);

/* Returns the signal, or 0 after `timeout` nanoseconds. */
int rt_signals_wait(uint64_t timeout);

#endif
