/* The hooks of -finstrument-functions, and what else they must hear of. All are about the calling thread. */
#ifndef RT_AGENT_NATIVE_CALLS_H
#define RT_AGENT_NATIVE_CALLS_H

#include <stdint.h>

/* Before a longjmp to this stack pointer. */
void rt_calls_jump(uint64_t target);
/* The child will run on this thread's memory, and its calls aren't this thread's. */
void rt_calls_before_vfork(void);
/* Around dlclose. */
void rt_calls_begin_unload(void);
void rt_calls_end_unload(void);

#endif
