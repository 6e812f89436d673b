/* One step of unwinding: applying a rule to a frame's registers, to get those of its caller. */
#ifndef RT_NATIVE_STEP_H
#define RT_NATIVE_STEP_H

#include "native/rules.h"
#include "native/unwind.h"

enum {
    RT_STACK_PAGE = 4096,
    RT_STACK_WINDOW_PAGES = 4,
};

/* A thread's stack: the copy, and the pages last read from the process. Set `window_size` to 0 at first. */
struct rt_stack_memory {
    const struct rt_machine_stack *copy;
    pid_t pid;
    uint64_t window_start;
    size_t window_size;
    uint8_t window[RT_STACK_WINDOW_PAGES * RT_STACK_PAGE];
};

/* False also for the zeros of a page that wasn't copied. */
bool rt_stack_word(struct rt_stack_memory *memory, uint64_t address, uint64_t *word);

static inline bool rt_state_knows(const struct rt_frame_state *state, uint64_t number)
{
    return number < RT_REGISTER_COUNT && (state->known >> number & 1);
}

/* They return false, and leave the state in no useful condition, unless they find the caller's stack pointer
 * and program counter. A register that becomes unknown keeps its last value. */
bool rt_step(struct rt_stack_memory *memory, const struct rt_rule *rule, struct rt_frame_state *state);
bool rt_step_over_signal(struct rt_stack_memory *memory, struct rt_frame_state *state);

#endif
