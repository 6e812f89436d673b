#include "machine/registers.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

uint64_t rt_machine_thread_pointer(pid_t tid)
{
    struct user_regs_struct registers;
    return ptrace(PTRACE_GETREGS, tid, NULL, &registers) ? 0 : registers.fs_base;
}

enum rt_whereabouts rt_machine_whereabouts(pid_t tid)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers))
        return RT_IN_OTHER_CALL;
    switch (registers.orig_rax) {
    case SYS_futex:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_wait4:
    case SYS_waitid:
        return RT_IN_WAIT;
    case SYS_clock_gettime:
    case SYS_getrusage:
    case SYS_times:
    case SYS_sched_yield:
        return RT_IN_SCHEDULER_CALL;
    default:
        return (int64_t)registers.orig_rax < 0 ? RT_IN_OWN_CODE : RT_IN_OTHER_CALL;
    }
}

void rt_machine_mend_interruption(pid_t tid)
{
    /* The kernel's own code for a call that fails only if a signal's handler runs. */
    const unsigned long long restart_unless_handled = -514ULL;
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) || (int64_t)registers.rax != -EINTR)
        return;
    switch (registers.orig_rax) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
    /* These fail so on a socket that has a timeout. */
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax), restart_unless_handled);
        break;
    default:
        break;
    }
}

/* The kernel's struct is the start of ptrace's. */
void rt_machine_state_from_kernel(const void *saved, struct rt_frame_state *state)
{
    struct user_regs_struct from;
    memcpy(&from, saved, offsetof(struct user_regs_struct, ss));
    /* That call is the last instruction of a signal's trampoline, and what follows is no part of it. */
    if (from.orig_rax == SYS_rt_sigreturn)
        from.rip--;
    *state = (struct rt_frame_state){{from.rax, from.rdx, from.rcx, from.rbx, from.rsi, from.rdi, from.rbp,
                                      from.rsp, from.r8, from.r9, from.r10, from.r11, from.r12, from.r13,
                                      from.r14, from.r15, from.rip},
                                     RT_ALL_REGISTERS};
}

bool rt_machine_read_state(pid_t tid, struct rt_frame_state *state)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers))
        return false;
    rt_machine_state_from_kernel(&registers, state);
    return true;
}

uint64_t rt_machine_perf_registers(void)
{
    return ((2U << PERF_REG_X86_IP) - 1) | 0xFFU << PERF_REG_X86_R8;
}

void rt_machine_state_from_perf(const uint64_t *values, struct rt_frame_state *state)
{
    static const enum rt_register first[] = {RT_REGISTER_AX, RT_REGISTER_BX, RT_REGISTER_CX,
                                             RT_REGISTER_DX, RT_REGISTER_SI, RT_REGISTER_DI,
                                             RT_REGISTER_FP, RT_REGISTER_SP, RT_REGISTER_PC};
    size_t count = sizeof first / sizeof *first;
    for (size_t index = 0; index < RT_REGISTER_COUNT; index++)
        state->registers[index < count ? first[index] : RT_REGISTER_R8 + index - count] = values[index];
    state->known = RT_ALL_REGISTERS;
}
