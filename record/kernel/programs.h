/* The programs that hits come from, for naming their stacks. These are read apart from the tree's processes:
 * a hit may come from an outsider, or from a child before the tree has found it. */
#ifndef RT_KERNEL_PROGRAMS_H
#define RT_KERNEL_PROGRAMS_H

#include "kernel/code_log.h"
#include "kernel/ring.h"
#include "kernel/serials.h"
#include "native/naming.h"

/* Zeroed but for the first three members is empty. */
struct rt_programs {
    struct rt_hit_ring *ring;
    struct rt_tree *tree;
    struct rt_kernel_names *kernel_names; /* NULL unless its frames are wanted */
    struct rt_serials all;
    struct rt_code_log code_log;
    uint64_t next_look; /* the earliest of any */
};

void rt_programs_free(struct rt_programs *programs);

/* Opens the thread's program, unless it is known or gone. Only `program`, `owner_pid`, `stack_top`,
 * `ancestor` and `is_outsider` are used. */
void rt_programs_meet(struct rt_programs *programs, const struct rt_hit_thread *thread, uint64_t now);
/* rt_hit_ring_admit, and the same for the program that the process runs. */
int rt_programs_admit(struct rt_programs *programs, const struct rt_handle *process, struct rt_member *member,
                      uint64_t now);
/* The process has left it. */
void rt_programs_forget(struct rt_programs *programs, uint32_t serial, pid_t pid);
/* NULL if it runs no Ruby that is known. */
const struct rt_ruby *rt_programs_ruby(const struct rt_programs *programs, uint32_t serial);

/* Leaves `name` as it is if that isn't known. */
void rt_programs_name_runtime(const struct rt_programs *programs, uint32_t serial, struct rt_figure *name);

/* Looks for Rubies that have come up, and returns when it next wants to be called. */
uint64_t rt_programs_look(struct rt_programs *programs, uint64_t now);
/* Forgets those that have ended unnoticed. */
void rt_programs_settle(struct rt_programs *programs);
void rt_programs_begin_epoch(struct rt_programs *programs);

/* The stack that was copied, in the capture. Sets `*is_lost` if some of it can't be known. */
uint32_t rt_programs_name_stack(struct rt_programs *programs, uint32_t serial,
                                const struct rt_hit_stack *record, bool *is_lost);

#endif
