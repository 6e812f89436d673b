/* The kernel's tracepoints. Those that its BTF describes are attached raw, which needs no tracefs. The rest,
 * of system calls and of modules, are found in tracefs if that is mounted. */
#ifndef RT_PROBES_TRACEPOINTS_H
#define RT_PROBES_TRACEPOINTS_H

#include "kernel/probes/spec.h"

#define RT_TRACEPOINT_GROUP "tracepoint"

/* Adds the sites that the spec means and that aren't there yet. Fails if it means none. With `shows_all`, the
 * names and pids of other processes are not kept back. */
int rt_tracepoints_find(struct rt_probe_sites *sites, const struct rt_probe_spec *spec, bool shows_all,
                        struct rt_error *error);

/* The rest is in tracefs.c. A descriptor of its folder of events, or -1. */
int rt_tracefs_open(void);
/* Calls `visit` with the path, "CATEGORY/NAME", of each event that the spec means. Stops at a result other
 * than 0, which it returns. */
int rt_tracefs_each(int events, const struct rt_probe_spec *spec,
                    int (*visit)(void *context, const char *path), void *context);
/* Gives a site the event's id and fields. */
int rt_tracefs_describe(int events, const char *path, struct rt_probe_site *site, struct rt_error *error);

#endif
