/* One thread's end of its ring: writes records, and waits or drops when the ring is full. The caller keeps a
 * signal handler from entering an outbox that is in use. Zeroed is ready to use. */
#ifndef RT_AGENT_NATIVE_OUTBOX_H
#define RT_AGENT_NATIVE_OUTBOX_H

#include "agent/native/session.h"

struct rt_outbox {
    /* A slot may be written with no further check while `head` is below `limit`, in this generation. */
    uint64_t head;
    uint64_t limit;
    uint64_t generation;
    struct rt_slot *slots;
    uint64_t mask;
    struct rt_ring *ring; /* or NULL */

    struct rt_place place;
    bool is_broken; /* the last record was dropped */
    bool is_fresh;  /* the recorder knows nothing that was written before; for the caller to clear */
    uint32_t claims_put_off;
    struct rt_silence silence;
    struct rt_range readable; /* of this thread's stack */
};

/* The start of every event. Claims a ring if need be, and makes sure of room for one slot. False if the event
 * isn't to be written; if it should have been, it counts as dropped. */
bool rt_outbox_open(struct rt_outbox *outbox);
/* False, and the event counts as dropped, if it or an earlier part of it doesn't fit. Leaves room for a slot.
 */
bool rt_outbox_put(struct rt_outbox *outbox, unsigned kind, uint64_t stamp, uint32_t value,
                   const void *payload, size_t size);
/* The same, with the thread's registers, and its stack up to the address `until` or its end. The caller fills
 * in the record's `frame` and `numbers`. */
bool rt_outbox_put_stack(struct rt_outbox *outbox, unsigned kind, uint64_t stamp, uint32_t value,
                         struct rt_stack_record *record, uint64_t until);
/* Counts an event that can't be written. */
void rt_outbox_drop(struct rt_outbox *outbox);
/* Gives the ring back. The next event would claim another. */
void rt_outbox_close(struct rt_outbox *outbox);

static inline bool rt_outbox_is_ready(const struct rt_outbox *outbox)
{
    return outbox->head < outbox->limit &&
           outbox->generation == atomic_load_explicit(&rt_session.generation, memory_order_relaxed);
}

/* There must be room for the slot, and any payload must be in place. */
static inline void rt_outbox_commit(struct rt_outbox *outbox, struct rt_slot slot, uint64_t slot_count)
{
    uint64_t head = outbox->head;
    struct rt_ring *ring = outbox->ring;
    outbox->slots[head & outbox->mask] = slot;
    outbox->head = head + slot_count;
    atomic_store_explicit(&ring->head, head + slot_count, memory_order_release);
}

#endif
