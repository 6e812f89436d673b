/* The registers of a thread that ptrace has halted. */
#ifndef RT_MACHINE_REGISTERS_H
#define RT_MACHINE_REGISTERS_H

#include "machine/machine.h"

/* Its pthread_t, or 0. */
uint64_t rt_machine_thread_pointer(pid_t tid);

/* Whether it is in, or on its way out of, a system call that does nothing but wait. */
bool rt_machine_is_in_wait(pid_t tid);

/* Whether it was running its own code, rather than making a system call. */
bool rt_machine_was_interrupted(pid_t tid);

#endif
