/* The BPF programs that follow the chosen functions, and all that holds them to the kernel. That is only
 * descriptors, so nothing outlives the recorder. A zeroed struct is empty. */
#ifndef RT_FUNCTIONS_PROGRAMS_H
#define RT_FUNCTIONS_PROGRAMS_H

#include "kernel/functions/choice.h"
#include "kernel/functions/links.h"
#include "kernel/tap.h"

struct rt_function_programs {
    struct bpf_object *object;
    struct bpf_link *preparer;
    struct rt_links links;
};

/* Close them whether or not this succeeds. Marks the functions that the kernel refuses. */
int rt_function_programs_open(struct rt_function_programs *programs, const struct rt_tap_context *context,
                              struct rt_function_choice *choice, const struct rt_function_orders *orders,
                              struct rt_error *error);
void rt_function_programs_close(struct rt_function_programs *programs);

struct rt_function_counts rt_function_programs_left_out(const struct rt_function_programs *programs);

#endif
