/* From a thread's registers and machine stack to the addresses of its frames, by .eh_frame. */
#ifndef RT_NATIVE_UNWIND_H
#define RT_NATIVE_UNWIND_H

#include "machine/frame_state.h"
#include "native/space.h"

struct rt_machine_stack {
    struct rt_frame_state state; /* at least the stack pointer and the program counter are known */
    uint64_t start;              /* the address of the first byte of the copy */
    const uint8_t *bytes;        /* a page that couldn't be copied is zeros */
    size_t size;
    uint64_t
        still_from; /* what the copy lacks may be read from the process from here up; UINT64_MAX for none */
    bool is_at_return; /* the program counter is a return address, not that of an interrupted instruction */
};

struct rt_native_frame {
    uint64_t address;             /* within the instruction that it runs */
    uint64_t function;            /* as rt_space_function gives it */
    uint64_t stack_pointer;       /* in this frame */
    const struct rt_image *image; /* NULL for JIT code */
};

/* Zeroed is empty. */
struct rt_native_stack {
    struct rt_native_frame *frames; /* the innermost first */
    size_t depth;
    size_t capacity;
    bool is_complete; /* it reaches the entry point of the program, the thread or the coroutine */
};

void rt_native_stack_free(struct rt_native_stack *stack);

/* Stops rather than guess. Refreshes the space when it meets an address that it doesn't know, or finds that a
 * library has gone. False when out of memory. */
bool rt_unwind(struct rt_space *space, const struct rt_machine_stack *from, struct rt_native_stack *stack);

#endif
