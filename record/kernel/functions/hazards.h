/* The kernel functions that mustn't or can't be followed, by name. */
#ifndef RT_FUNCTIONS_HAZARDS_H
#define RT_FUNCTIONS_HAZARDS_H

#include <stdbool.h>

/* Whether it is part of the way from a traced function to a BPF program. */
bool rt_function_is_tracing(const char *name);
/* Whether it is where a return probe has a function return to. */
bool rt_function_is_return_hook(const char *name);
/* Tracing's own, or one that the programs' helpers call, or that runs where they can't. */
bool rt_function_is_unsafe(const char *name);
bool rt_function_never_returns(const char *name);
/* Whether the kernel lists BPF programs or trampolines under this "[module]". */
bool rt_module_is_generated(const char *module);
/* Whether the symbol isn't a function's at all. */
bool rt_function_is_fake(const char *name);

#endif
