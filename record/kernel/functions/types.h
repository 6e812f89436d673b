/* The running kernel's BTF and its modules', each read when it is first needed. A zeroed struct has none. */
#ifndef RT_FUNCTIONS_TYPES_H
#define RT_FUNCTIONS_TYPES_H

#include "interner.h"
#include "kernel/functions/signature.h"

#include <rtrace/error.h>

struct rt_kernel_types {
    struct rt_interner modules; /* "vmlinux" is the first */
    struct rt_module_types {
        struct btf *btf;
        struct rt_map functions; /* by the hash of the name */
    } * list;
    size_t capacity;
};

int rt_kernel_types_open(struct rt_kernel_types *types, struct rt_error *error);
void rt_kernel_types_close(struct rt_kernel_types *types);

bool rt_kernel_types_have_struct(const struct rt_kernel_types *types, const char *name);
/* Those of the preempt count which say that an NMI, a hard interrupt or a soft one is being served. */
uint32_t rt_kernel_types_interrupt_bits(const struct rt_kernel_types *types);
/* `module` is NULL for the kernel itself. For `name.isra.0` it is that of `name`. It holds until the types
 * are closed. */
struct rt_signature rt_kernel_types_signature(struct rt_kernel_types *types, const char *name,
                                              const char *module);

/* A new descriptor for the kernel's own copy of a module's BTF, or a negative errno. */
int rt_module_btf_open(const char *module);

#endif
