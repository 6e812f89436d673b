/* --lbr: has the processors keep a record of their last branches in the kernel. A zeroed struct is off. */
#ifndef RT_FUNCTIONS_BRANCHES_H
#define RT_FUNCTIONS_BRANCHES_H

#include <rtrace/error.h>
#include <stddef.h>
#include <stdint.h>

struct rt_branch_counters {
    int *fds;
    size_t count;
    size_t capacity;
};

/* From "any_call,any_return" to perf's branch_sample_type. */
int rt_branch_kinds_parse(const char *list, uint64_t *kinds, struct rt_error *error);

/* Close them whether or not this succeeds. */
int rt_branch_counters_open(struct rt_branch_counters *counters, uint64_t kinds, struct rt_error *error);
void rt_branch_counters_close(struct rt_branch_counters *counters);

#endif
