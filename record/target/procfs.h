/* Parsing the small text files under /proc. */
#ifndef RT_TARGET_PROCFS_H
#define RT_TARGET_PROCFS_H

#include "buffer.h"

#include <sys/types.h>

/* Of a process or one of its threads. */
struct rt_status {
    char state; /* R, S, D, T, t, Z, ... */
    pid_t process;
    pid_t parent;
    pid_t tracer;
    pid_t namespace_id;       /* its pid or tid in its own namespace */
    unsigned namespace_depth; /* how many pid namespaces it is below the recorder's */
    uid_t uids[3];            /* real, effective, saved */
    gid_t gids[3];
    uint64_t capabilities;    /* effective */
    uint64_t pending_signals; /* bit 0 is signal 1 */
    unsigned seccomp;         /* its mode, or 0 */
};

/* As proc(5) numbers them. */
enum rt_stat_field {
    RT_STAT_FLAGS = 9,
    RT_STAT_REAPED_TIMES = 16, /* user, then system, in clock ticks */
    RT_STAT_START_TIME = 22,   /* in clock ticks since the boot */
    RT_STAT_STACK_TOP = 28,
};

/* Opens the directory of a process or a thread. Returns -1 and sets errno if it can't. */
int rt_procfs_open(pid_t id);

/* From the `stat` file in that directory; 0 if it can't be read. */
uint64_t rt_procfs_stat_field(int directory, enum rt_stat_field wanted);
/* The CPU time of the children that a process has reaped, or 0 once it has itself been reaped. */
uint64_t rt_procfs_reaped_cpu(int directory);
/* Reads a `status` file. Returns 0 or a negative errno. */
int rt_procfs_status(int at, const char *path, struct rt_status *status);
/* The number that a file such as a sysctl holds, or `fallback`. */
long rt_procfs_number(const char *path, long fallback);

/* Calls `visit` with each of the process's tids, and stops at a result other than 0, which it returns. */
int rt_procfs_each_task(int process_directory, int (*visit)(void *context, pid_t tid), void *context);

/* The same for the children of one of its tasks. It fails by itself only for lack of descriptors. */
int rt_procfs_each_child(int process_directory, pid_t tid, int (*visit)(void *context, pid_t child),
                         void *context);

/* The recorder takes pids from /proc and gives them to system calls, so both must mean the same. */
bool rt_procfs_is_ours(void);

#endif
