/* The code that a launched command and its descendants have mapped of late, as the kernel announces it. A
 * program such as ls is gone before its own map can be read. */
#ifndef RT_KERNEL_CODE_LOG_H
#define RT_KERNEL_CODE_LOG_H

#include "native/space.h"

/* Zeroed is one that hears of nothing. */
struct rt_code_log {
    pid_t pid;
    int root; /* the command's; valid once `pid` is set */
    struct rt_perf_ring *rings;
    size_t ring_count;
    size_t ring_capacity;
    struct rt_code_entry *entries; /* by time */
    size_t count;
};

/* Before the command's exec. If it can't, the log stays empty. */
void rt_code_log_open(struct rt_code_log *log, const struct rt_handle *command);
void rt_code_log_close(struct rt_code_log *log);

/* Makes room in the kernel's buffers. */
void rt_code_log_read(struct rt_code_log *log);
/* Adds to the space what the process had mapped at this time of the kernel's clock. False if nothing is
 * known. */
bool rt_code_log_tell(struct rt_code_log *log, pid_t pid, uint64_t time, struct rt_space *space);

#endif
