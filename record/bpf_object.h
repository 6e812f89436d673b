/* What all the recorder's uses of libbpf have in common. */
#ifndef RT_BPF_OBJECT_H
#define RT_BPF_OBJECT_H

#include "target/process.h"

struct bpf_object;

/* Opens an object that is built in, without loading it. `is_verbose` shows libbpf's and the verifier's logs.
 */
int rt_bpf_open(const char *name, const void *bytes, size_t size, bool is_verbose, struct bpf_object **object,
                struct rt_error *error);
/* Says why `doing` failed with this negative errno, and returns one. */
int rt_bpf_explain(int code, const char *doing, struct rt_error *error);

/* For what can't be found out by trying. */
bool rt_linux_is_since(unsigned long major, unsigned long minor);

/* Whether making a task's storage takes the allocator's locks, so that it would stop the machine if it were
 * done under one. From Linux 6.4 it comes from a reserve of BPF's own. */
static inline bool rt_bpf_storage_locks(void)
{
    return !rt_linux_is_since(6, 4);
}

/* These two are for a process's entry in a map of task storage. The first returns 0 or a negative errno. */
int rt_bpf_store(int map, const struct rt_handle *process, const void *value, uint64_t flags);
bool rt_bpf_look_up(int map, pid_t pid, void *value);

#endif
