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

/* These two are for a process's entry in a map of task storage. The first returns 0 or a negative errno. */
int rt_bpf_store(int map, const struct rt_handle *process, const void *value, uint64_t flags);
bool rt_bpf_look_up(int map, pid_t pid, void *value);

#endif
