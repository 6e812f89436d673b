/* What the agent needs of the processor, inside the target. The recorder shares the counter. */
#ifndef RT_MACHINE_INSIDE_H
#define RT_MACHINE_INSIDE_H

#include "machine/frame_state.h"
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

/* The calling function's own registers, as far as unwinding needs them. */
static inline __attribute__((always_inline)) void rt_machine_read_own_state(struct rt_frame_state *state)
{
    __asm__ volatile("mov %%rbx, 3*8(%0)\n"
                     "mov %%rbp, 6*8(%0)\n"
                     "mov %%rsp, 7*8(%0)\n"
                     "mov %%r12, 12*8(%0)\n"
                     "mov %%r13, 13*8(%0)\n"
                     "mov %%r14, 14*8(%0)\n"
                     "mov %%r15, 15*8(%0)\n"
                     "lea 0(%%rip), %%rax\n"
                     "mov %%rax, 16*8(%0)"
                     :
                     : "D"(state->registers)
                     : "rax", "memory");
    state->known = 1 << RT_REGISTER_BX | 1 << RT_REGISTER_FP | 1 << RT_REGISTER_SP | 15 << RT_REGISTER_R12 |
                   1 << RT_REGISTER_PC;
}

/* Where a function that is called with this stack pointer will return to. */
static inline uint64_t rt_machine_return_address_below(uint64_t stack_pointer)
{
    return ((const uint64_t *)stack_pointer)[-1];
}

/* The stack pointer that a longjmp to this jmp_buf restores. glibc scrambles it, and musl doesn't. */
static inline uint64_t rt_machine_jump_target(const void *buffer, bool is_scrambled)
{
    uint64_t word = ((const uint64_t *)buffer)[6];
    if (is_scrambled)
        __asm__("ror $17, %0\n"
                "xor %%fs:0x30, %0"
                : "+r"(word));
    return word;
}

/* Defines an exported function with no arguments, which jumps to the one that `chooser` returns. It leaves no
 * frame, as a function that returns twice needs. */
#define RT_MACHINE_DEFINE_DETOUR(name, chooser)        \
    __asm__(".pushsection .text\n"                     \
            ".globl " #name "\n"                       \
            ".type " #name ", @function\n" #name ":\n" \
            ".cfi_startproc\n"                         \
            "endbr64\n"                                \
            "push %rax\n"                              \
            ".cfi_adjust_cfa_offset 8\n"               \
            "call " #chooser "\n"                      \
            "pop %rcx\n"                               \
            ".cfi_adjust_cfa_offset -8\n"              \
            "jmp *%rax\n"                              \
            ".cfi_endproc\n"                           \
            ".size " #name ", . - " #name "\n"         \
            ".popsection")

/* Calls the function on another stack, whose top is aligned to 16 bytes. */
void rt_machine_call_on_stack(void *argument, void (*function)(void *argument), void *top);

#endif
