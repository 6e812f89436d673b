/* Puts native and kernel addresses into a capture by name. The results are the writer's ids, or 0 once it has
 * failed. They are cached for as long as its epoch lasts. */
#ifndef RT_NATIVE_NAMING_H
#define RT_NATIVE_NAMING_H

#include "native/unwind.h"

#include <rtrace/writer.h>

/* The stack `parent`, and on it the frames from index `outer` down to `inner`, with the functions that are
 * inlined in them. */
uint32_t rt_native_push_frames(struct rt_space *space, struct rt_writer *writer, uint32_t parent,
                               const struct rt_native_stack *stack, size_t outer, size_t inner);
/* A whole stack, under [truncated] unless it is complete. 0 if it is empty. */
uint32_t rt_native_intern(struct rt_space *space, struct rt_writer *writer,
                          const struct rt_native_stack *stack);

struct rt_native_description {
    struct rt_method method;
    struct rt_buffer name; /* these two hold its texts */
    struct rt_buffer file;
};

/* The same method as text, which outlasts an epoch. It goes by the map as it was last read, so a library that
 * has been unloaded since is still named. Free the description before the space is closed. */
void rt_native_describe(struct rt_space *space, uint64_t function, struct rt_native_description *description);
void rt_native_description_free(struct rt_native_description *description);

/* The kernel's symbols, as /proc/kallsyms had them when they were opened. */
struct rt_kernel_names;

/* Says why not, if their addresses are hidden. */
int rt_kernel_names_open(struct rt_kernel_names **names, struct rt_error *error);
void rt_kernel_names_close(struct rt_kernel_names *names);
/* The stack `parent`, and on it these addresses, which come innermost first. All but the first are return
 * addresses. */
uint32_t rt_kernel_push(struct rt_kernel_names *names, struct rt_writer *writer, uint32_t parent,
                        const uint64_t *addresses, size_t count);
/* The same for the text of /proc/PID/stack. */
uint32_t rt_kernel_push_text(struct rt_writer *writer, uint32_t parent, const char *text);

#endif
