/* The registers of a thread that ptrace has halted, or that the kernel has sampled. */
#ifndef RT_MACHINE_REGISTERS_H
#define RT_MACHINE_REGISTERS_H

#include "machine/frame_state.h"
#include "machine/machine.h"

/* Its pthread_t, or 0. */
uint64_t rt_machine_thread_pointer(pid_t tid);

/* Being on the way out of a system call counts as being in it. */
enum rt_whereabouts {
    RT_IN_OWN_CODE,
    RT_IN_WAIT,           /* a system call that does nothing but wait */
    RT_IN_SCHEDULER_CALL, /* a brief one, which has the kernel see whether the thread's slice is over */
    RT_IN_OTHER_CALL
};
enum rt_whereabouts rt_machine_whereabouts(pid_t tid);

/* If the halt has made a system call fail that the kernel wouldn't restart, has it restart after all. */
void rt_machine_mend_interruption(pid_t tid);

bool rt_machine_read_state(pid_t tid, struct rt_frame_state *state);
/* The same from a copy of the kernel's struct pt_regs. */
void rt_machine_state_from_kernel(const void *saved, struct rt_frame_state *state);
/* And from the RT_REGISTER_COUNT values that a perf event gives for this mask. */
uint64_t rt_machine_perf_registers(void);
void rt_machine_state_from_perf(const uint64_t *values, struct rt_frame_state *state);

#endif
