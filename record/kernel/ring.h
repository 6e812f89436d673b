/* The kernel's side of the hits, as the recorder holds it: the ring, the other maps that all taps share, and
 * the programs of bpf/members.bpf.c. Only descriptors hold them, so they go when the recorder does. */
#ifndef RT_KERNEL_RING_H
#define RT_KERNEL_RING_H

#include "hits.h"
#include "settings.h"
#include "tree.h"

struct bpf_object;

/* Zeroed but for the first three members is closed. */
struct rt_hit_ring {
    const struct rt_settings *settings;
    /* Returns whether to go on to the next record. */
    bool (*take)(void *context, const struct rt_hit_head *record, size_t size);
    void *context;

    volatile struct rt_hit_state *state;
    int fd;
    int members; /* these two are maps */
    int programs;
    int64_t clock_offset; /* of the recorder's time namespace */

    struct bpf_object *object;
    struct bpf_link *links[5];
    struct ring_buffer *reader;
    uint32_t last_serial;
    uint64_t dropped; /* as far as they have been booked */
    uint64_t missed;
};

/* Close it whatever the result. */
int rt_hit_ring_open(struct rt_hit_ring *ring, struct rt_error *error);
void rt_hit_ring_close(struct rt_hit_ring *ring);

/* Has another object, which isn't loaded yet, use the same maps. */
int rt_hit_ring_share(const struct rt_hit_ring *ring, struct bpf_object *object, struct rt_error *error);

/* Has a process recorded that the kernel didn't see being born, and fills in `member`'s serial numbers.
 * Returns 0, -EEXIST if it is recorded already, or another negative errno. */
int rt_hit_ring_admit(struct rt_hit_ring *ring, const struct rt_handle *process, struct rt_member *member);

/* Gives `take` the records that are there. Returns whether it was told to stop. */
bool rt_hit_ring_read(struct rt_hit_ring *ring);
void rt_hit_ring_book_losses(struct rt_hit_ring *ring, struct rt_journal *journal);

#endif
