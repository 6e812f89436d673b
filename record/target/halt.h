/* Stopping one running thread for microseconds, with ptrace. The recorder is its tracer only meanwhile, so
 * signals reach the target as usual, and the kernel lets the thread go if the recorder dies. */
#ifndef RT_TARGET_HALT_H
#define RT_TARGET_HALT_H

#include "target/process.h"

/* 0 if the process's threads may be halted; otherwise names the cause and the cure. */
int rt_halt_check(const struct rt_handle *process, struct rt_error *error);

/* Halts the thread, calls back, and lets it go on. The callback may only copy: no output, nothing that waits.
 * A system call that the halt broke off is made again, unless the callback has sent the thread elsewhere.
 * False, with errno set, if it couldn't be halted: ESRCH if it is gone. */
bool rt_halt_task(pid_t pid, pid_t tid, void (*while_halted)(void *context), void *context);

/* A thread that is deep in the kernel can't halt, and can't be let go until it has. rt_halt_task waits for
 * it, unless the recorder is told to quit. Call this after each SIGCHLD, to let such a thread go. */
void rt_halt_release_stragglers(void);

#endif
