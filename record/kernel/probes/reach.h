/* Keeps uprobes on the recorded processes, and on no others, as they fork, exec and load libraries. No
 * process is held up for that, so it says when hits may have come first. */
#ifndef RT_PROBES_REACH_H
#define RT_PROBES_REACH_H

#include "kernel/probes/links.h"
#include "kernel/serials.h"

struct rt_probe_attachment {
    struct rt_probe_file *file;
    struct rt_descriptors links;
};

/* The files that are attached for one process, or for all. */
struct rt_probe_cover {
    struct rt_probe_attachment *list;
    size_t count;
    size_t capacity;
};

/* Zero it but for the first three members. */
struct rt_probe_reach {
    const struct rt_tap_context *context;
    struct rt_probe_catalog *catalog;
    struct rt_probe_links *links;
    struct rt_serials processes;    /* by pid */
    struct rt_probe_cover everyone; /* under --all-processes and --comm, the only one */
    uint32_t command_pid;           /* of a launched one */
    uint64_t next_look;
    uint64_t next_check; /* for files that are being written over */
    int failure;         /* the first to attach, until it has been reported */
    struct rt_error cause;
};

/* These two are for before the clock starts. */
int rt_probe_reach_admit(struct rt_probe_reach *reach, pid_t pid, struct rt_error *error);
int rt_probe_reach_admit_everyone(struct rt_probe_reach *reach, struct rt_error *error);

/* A process has joined the tree. */
void rt_probe_reach_follow(struct rt_probe_reach *reach, pid_t pid);
/* Does what is due, and returns when it next wants to be called. */
uint64_t rt_probe_reach_update(struct rt_probe_reach *reach, uint64_t now);
/* At the end: says what is still unsaid, and begins to detach. */
void rt_probe_reach_conclude(struct rt_probe_reach *reach);
void rt_probe_reach_free(struct rt_probe_reach *reach);

#endif
