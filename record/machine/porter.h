/* Running a little code in another process, so that the recorder's death at any point does it no harm. */
#ifndef RT_MACHINE_PORTER_H
#define RT_MACHINE_PORTER_H

#include "machine/machine.h"
#include "target/memory.h"

#include <stdatomic.h>

/* The porter is a few instructions that Ruby runs as a postponed job, with this as their argument. They load
 * the agent, once, and pass it on. Addresses are the target's. */
struct rt_porter {
    uint64_t dlopen;
    uint64_t dlsym;
    uint64_t dlerror;
    uint64_t entry;
    uint64_t error; /* the loader's message */
    uint32_t has_tried;
    _Atomic int32_t image_fd;
    char path[64];
    char symbol[32];
    int32_t channel_fd;
};

extern const char rt_porter_code[];
extern const char rt_porter_code_end[];

/* Instructions that every C library has. */
struct rt_gadgets {
    uint64_t system_call; /* and then return */
    uint64_t signal_return;
};

bool rt_machine_find_gadgets(pid_t pid, struct rt_range code, struct rt_gadgets *gadgets);

struct rt_remote_call {
    uint64_t function; /* or 0 for a system call */
    uint64_t number;
    uint64_t arguments[6];
    char text[32]; /* unless empty, its address is the first argument */
};

/* Has a halted thread make the call when it is let go, exactly as if it were a signal's handler: the kernel
 * then restores the thread from a frame on its own stack. One system call commits it, so the thread is never
 * left half changed. The result is lost. False if the thread is unchanged. */
bool rt_machine_post_call(pid_t tid, const struct rt_gadgets *gadgets, const struct rt_remote_call *call);

/* Whether the process checks its return addresses, and would be killed by such a call. */
bool rt_machine_has_shadow_stack(int process_directory);

/* How seccomp names this processor. */
uint32_t rt_machine_audit_arch(void);

#endif
