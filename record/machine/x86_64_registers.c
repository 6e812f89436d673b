#include "machine/registers.h"

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

uint64_t rt_machine_thread_pointer(pid_t tid)
{
    struct user_regs_struct registers;
    return ptrace(PTRACE_GETREGS, tid, NULL, &registers) ? 0 : registers.fs_base;
}
