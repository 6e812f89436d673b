/* Closes descriptors on other threads. Detaching a probe waits for the whole kernel to let go of it, which
 * takes tens of milliseconds, and the ring would overflow meanwhile. */
#ifndef RT_PROBES_CLOSER_H
#define RT_PROBES_CLOSER_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Zeroed is idle. Its threads have the privileges of whoever first hands it something. */
struct rt_closer {
    bool is_open;
    int pipe[2];
    pthread_t threads[16];
    size_t thread_count;
};

/* Takes over the descriptor, which may be negative. */
void rt_closer_take(struct rt_closer *closer, int fd);
/* How many wait for their turn. */
size_t rt_closer_backlog(const struct rt_closer *closer);
/* Returns once all are closed. */
void rt_closer_finish(struct rt_closer *closer);

#endif
