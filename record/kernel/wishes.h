/* The part of rt-record's command line that asks for system calls, probes and kernel functions. Each tap
 * makes sense of its own words. */
#ifndef RT_KERNEL_WISHES_H
#define RT_KERNEL_WISHES_H

#include "options.h"

#include <stdint.h>

/* The values of an option that may be repeated. */
struct rt_patterns {
    const char **list;
    size_t count;
    size_t capacity;
};

rt_option_parser rt_option_pattern;

/* Its strings point into argv. Zeroed asks for nothing. */
struct rt_kernel_wishes {
    struct rt_patterns syscalls; /* each a list with commas, as are `errors` and `ignored_errors` */
    struct rt_patterns probes;
    struct rt_patterns entries;
    struct rt_patterns allowed;
    struct rt_patterns denied;
    struct rt_patterns errors;
    struct rt_patterns ignored_errors;
    struct rt_patterns commands;
    const char *attach; /* NULL to choose */
    const char *vmlinux;
    const char *branches;  /* the kinds that --lbr names, or NULL without it */
    uint64_t branch_limit; /* these three are 0 unless given */
    uint64_t slower_than;
    uint64_t ring_size;
    bool successes;
    bool calls;
    bool arguments;
    bool dry_run;
    bool print;
    bool all_processes;
};

extern const struct rt_option rt_kernel_options[];

/* Refuses options that mean nothing without another. */
int rt_kernel_wishes_check(const struct rt_kernel_wishes *wishes, struct rt_error *error);
void rt_kernel_wishes_free(struct rt_kernel_wishes *wishes);

/* Whether one of them is the word "list". */
bool rt_patterns_ask_for_list(const struct rt_patterns *patterns);

static inline bool rt_kernel_is_wanted(const struct rt_kernel_wishes *wishes)
{
    return wishes->syscalls.count || wishes->probes.count || wishes->entries.count;
}

static inline bool rt_kernel_is_system_wide(const struct rt_kernel_wishes *wishes)
{
    return wishes->all_processes || wishes->commands.count;
}

/* Whether something is to be printed, and nothing recorded. */
static inline bool rt_kernel_only_lists(const struct rt_kernel_wishes *wishes)
{
    return wishes->dry_run || rt_patterns_ask_for_list(&wishes->syscalls) ||
           rt_patterns_ask_for_list(&wishes->probes);
}

#endif
