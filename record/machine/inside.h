/* What the agent needs of the processor, inside the target. The recorder shares the counter. */
#ifndef RT_MACHINE_INSIDE_H
#define RT_MACHINE_INSIDE_H

#include "machine/machine.h"

/* The kernel's name for the clock source that rt_machine_ticks reads. */
#define RT_MACHINE_CLOCK_SOURCE "tsc"

static inline uint64_t rt_machine_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* The calling thread's pthread_t. */
static inline uint64_t rt_machine_own_thread_pointer(void)
{
    uint64_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

/* Touches the next four pages of the stack, each with the stack pointer on it: only then does Ruby take a
 * fault for an overflow. */
static inline void rt_machine_probe_stack(void)
{
    __asm__ volatile(".rept 4\n"
                     "sub $4096, %%rsp\n"
                     "testb $0, (%%rsp)\n"
                     ".endr\n"
                     "add $16384, %%rsp"
                     :
                     :
                     : "cc", "memory");
}

/* Calls the function on another stack, whose top is aligned to 16 bytes. */
void rt_machine_call_on_stack(void *argument, void (*function)(void *argument), void *top);

#endif
