/* The kernel's software perf events, and the ring that one writes its records to. */
#ifndef RT_PERF_RING_H
#define RT_PERF_RING_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/types.h>

/* Its times are CLOCK_MONOTONIC. Returns a descriptor or a negative errno. */
int rt_perf_open(struct perf_event_attr attributes, pid_t tid, int processor);

struct rt_perf_ring {
    int processor;
    int fd;
    struct perf_event_mmap_page *control; /* NULL until it is mapped */
    size_t size;                          /* of the data, which follows that page */
};

/* `size` is a power of two. */
bool rt_perf_ring_map(struct rt_perf_ring *ring, size_t size);
void rt_perf_ring_close(struct rt_perf_ring *ring);
/* Visits each new record, which is valid until the visit returns. */
void rt_perf_ring_read(const struct rt_perf_ring *ring,
                       void (*visit)(void *context, const struct perf_event_header *record), void *context);

#endif
