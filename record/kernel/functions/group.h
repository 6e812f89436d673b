/* Makes sense of one record from the kernel: lays the path of followed calls over the real stack, takes our
 * own frames and branches out, and finds the call trace. */
#ifndef RT_FUNCTIONS_GROUP_H
#define RT_FUNCTIONS_GROUP_H

#include "kernel/functions/choice.h"

struct rt_function_frame {
    const struct rt_function_call *call; /* NULL if it wasn't followed */
    uint64_t address;                    /* that it will be returned to, or else its function's own */
    bool is_return_address;
};

/* It points into the record. */
struct rt_function_group {
    struct rt_function_frame frames[RT_FUNCTION_ADDRESSES + RT_FUNCTION_DEPTH]; /* outermost first */
    size_t frame_count;
    const struct rt_function_call *entry;
    const struct rt_function_call *calls; /* the first; go on with rt_call_after */
    size_t call_count;
    struct rt_raw_branch branches[RT_FUNCTION_BRANCHES]; /* oldest first */
    size_t branch_count;
};

struct rt_assembly_rules {
    const struct rt_places *places;
    const struct rt_function_list *functions;
    uint64_t return_hook;
    bool has_trampolines;  /* fentry's */
    uint64_t branch_limit; /* 0 for none */
};

static inline const struct rt_function_call *rt_call_after(const struct rt_function_call *call)
{
    return (const struct rt_function_call *)((const char *)call + call->size);
}

/* False if the record is malformed. */
bool rt_function_group_assemble(struct rt_function_group *group, const struct rt_assembly_rules *rules,
                                const struct rt_function_record *record, size_t size);

#endif
