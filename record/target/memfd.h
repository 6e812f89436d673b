/* A process's memfds, which are the only files of its that the recorder writes. */
#ifndef RT_TARGET_MEMFD_H
#define RT_TARGET_MEMFD_H

#include "target/process.h"

/* Whether a path from /proc is that of a memfd with this name. */
bool rt_is_memfd(const char *path, const char *name);

/* Calls `visit` for each that has this name, with a descriptor that is open for reading and writing during
 * the visit, and the process's own number for it. Stops at a result other than 0, which it returns. */
int rt_memfd_each(const struct rt_handle *process, const char *name,
                  int (*visit)(void *context, int fd, int number), void *context);

#endif
