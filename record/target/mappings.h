/* The files that a process has mapped. */
#ifndef RT_TARGET_MAPPINGS_H
#define RT_TARGET_MAPPINGS_H

#include "target/memory.h"
#include "target/process.h"

struct rt_mapping {
    struct rt_range range;
    uint64_t offset;
    uint64_t inode;
    bool is_executable;
    const char *path; /* valid during the visit; never to be opened as it stands */
};

/* Stops at a result other than 0, which it returns. Returns a negative errno if the map can't be read. */
int rt_mappings_each(const struct rt_handle *process,
                     int (*visit)(void *context, const struct rt_mapping *mapping), void *context);
/* The same, with the mappings that no file backs. Their path is empty, or a name such as [vdso]. */
int rt_mappings_each_of_all(const struct rt_handle *process,
                            int (*visit)(void *context, const struct rt_mapping *mapping), void *context);

#endif
