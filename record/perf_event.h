/* Opening the kernel's perf events, and the processors to open them on. */
#ifndef RT_PERF_EVENT_H
#define RT_PERF_EVENT_H

#include <linux/perf_event.h>
#include <sys/types.h>

/* Fills in the size. Returns a descriptor or a negative errno: -ENODEV for all tasks on a processor that is
 * offline, though one task's event can be opened there. */
int rt_perf_event_open(struct perf_event_attr attributes, pid_t tid, int processor);

/* Calls `visit` for each number of a list such as "0-3,8,10-11", and stops at a result other than 0. */
int rt_each_processor(const char *list, int (*visit)(void *context, int processor), void *context);
/* The same for all that this machine has, online or not. */
int rt_each_present_processor(int (*visit)(void *context, int processor), void *context);

#endif
