/* Which kernel functions are followed, and how: what the globs name, less what mustn't or can't be. */
#ifndef RT_FUNCTIONS_CHOICE_H
#define RT_FUNCTIONS_CHOICE_H

#include "kernel/functions/types.h"
#include "kernel/places/places.h"
#include "kernel/wishes.h"

enum rt_attach_mode {
    RT_ATTACH_MULTI,
    RT_ATTACH_KPROBE,
    RT_ATTACH_FENTRY,
};

struct rt_function {
    uint64_t address;
    char *name;
    char *module; /* without brackets; NULL for the kernel itself */
    struct rt_signature signature;
    const char *obstacle; /* why it is skipped, or NULL */
    int refusal;          /* the errno with which the kernel wouldn't attach it, or 0 */
};

/* In the order of addresses. */
struct rt_function_list {
    struct rt_function *items;
    size_t count;
    size_t capacity;
};

/* A zeroed struct is empty. */
struct rt_function_choice {
    struct rt_places *places;
    struct rt_kernel_types types;
    enum rt_attach_mode mode;
    uint32_t probe_source; /* perf's type for kprobes */
    uint64_t return_hook;  /* the address to which their return probes divert a return, or 0 */
    struct rt_function_list followed;
    struct rt_function_list skipped;
    struct rt_buffer warnings; /* each ends in a newline */
};

const char *rt_attach_mode_name(enum rt_attach_mode mode);

/* Free the choice whether or not these succeed. The first reads the kernel's types and picks the mode. If it
 * fails with ENOSYS, the kernel lacks that mode, and the second still works. */
int rt_function_choice_begin(struct rt_function_choice *choice, const struct rt_kernel_wishes *wishes,
                             struct rt_error *error);
int rt_function_choice_make(struct rt_function_choice *choice, const struct rt_kernel_wishes *wishes,
                            struct rt_error *error);
void rt_function_choice_free(struct rt_function_choice *choice);

/* "12 kernel functions (1 entry) with kprobes; 3 skipped", without those that the kernel refused. */
struct rt_error rt_function_choice_describe(const struct rt_function_choice *choice);

#endif
