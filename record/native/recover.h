/* Finds a frame's caller where the rules can't: by reading the code, and checking what that suggests. A stack
 * is littered with the return addresses of calls that are over, so looking like one is never enough. Both
 * functions change the state only if they succeed, and may void any region or rule. */
#ifndef RT_NATIVE_RECOVER_H
#define RT_NATIVE_RECOVER_H

#include "native/regions.h"
#include "native/step.h"

/* For a rule that needs the frame pointer, when that isn't known. `function` is in the process. */
bool rt_recover_frame_pointer(struct rt_space *space, struct rt_stack_memory *memory,
                              const struct rt_rule *rule, uint64_t function, struct rt_frame_state *state);
/* For code that has no rule. `function` may be 0. */
bool rt_recover_caller(struct rt_space *space, struct rt_stack_memory *memory, uint64_t function,
                       struct rt_frame_state *state);

#endif
