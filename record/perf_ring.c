#include "perf_ring.h"

#include "io.h"
#include "perf_event.h"

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int rt_perf_open(struct perf_event_attr attributes, pid_t tid, int processor)
{
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.use_clockid = 1;
    attributes.clockid = CLOCK_MONOTONIC;
    return rt_perf_event_open(attributes, tid, processor);
}

bool rt_perf_ring_map(struct rt_perf_ring *ring, size_t size)
{
    void *pages = mmap(NULL, size + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
    ring->control = pages == MAP_FAILED ? NULL : pages;
    ring->size = size;
    return ring->control;
}

void rt_perf_ring_close(struct rt_perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, ring->size + (size_t)getpagesize());
    rt_close(&ring->fd);
}

void rt_perf_ring_read(const struct rt_perf_ring *ring,
                       void (*visit)(void *context, const struct perf_event_header *record), void *context)
{
    static uint64_t wrapped[(UINT16_MAX + 1) / 8];
    if (!ring->control)
        return;
    const char *data = (const char *)ring->control + getpagesize();
    uint64_t head = atomic_load_explicit((_Atomic uint64_t *)&ring->control->data_head, memory_order_acquire);
    for (uint64_t tail = ring->control->data_tail; tail < head;) {
        size_t offset = tail % ring->size;
        const struct perf_event_header *header = (const void *)(data + offset);
        size_t size = header->size;
        if (offset + size > ring->size) {
            memcpy(wrapped, header, ring->size - offset);
            memcpy((char *)wrapped + ring->size - offset, data, offset + size - ring->size);
            header = (const void *)wrapped;
        }
        visit(context, header);
        tail += size;
        atomic_store_explicit((_Atomic uint64_t *)&ring->control->data_tail, tail, memory_order_release);
    }
}
