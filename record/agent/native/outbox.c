#include "agent/native/outbox.h"

#include "budget.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    /* The fast path returns here this often, to see what the recorder wants. */
    SLOTS_PER_CHECK = 4096,
    EVENTS_PER_CLAIM = 1 << 16, /* after one has failed */
    STACK_LIMIT = RT_RINGS_PAYLOAD_LIMIT - sizeof(struct rt_stack_record),
};

static uint64_t capacity_of(const struct rt_outbox *outbox)
{
    return outbox->mask + 1;
}

/* One slot is kept back, for the record that says that the rest was dropped. */
static uint64_t room(const struct rt_outbox *outbox)
{
    uint64_t used = outbox->head - atomic_load_explicit(&outbox->ring->tail, memory_order_acquire);
    return used < outbox->mask ? outbox->mask - used : 0;
}

static bool await_room(struct rt_outbox *outbox, uint64_t slots)
{
    struct rt_rings *channel = outbox->place.channel;
    if (room(outbox) >= slots)
        return true;
    if (!rt_session.orders.waits_when_full || rt_patience_is_spent(channel->heartbeat))
        return false;
    struct rt_hush hush;
    rt_hush_begin(&hush);
    uint64_t start = rt_now();
    /* Going on with less would only lead to the next wait. */
    for (struct rt_patience patience = {0}; room(outbox) < RT_MAX(slots, capacity_of(outbox) / 16);)
        if (channel->should_stop || !rt_patience_nap(&patience, channel->heartbeat))
            break;
    channel->waited += rt_now() - start;
    rt_hush_end(&hush);
    return room(outbox) >= slots;
}

static void commit(struct rt_outbox *outbox, unsigned kind, uint64_t stamp, uint32_t value, size_t size)
{
    rt_outbox_commit(outbox, (struct rt_slot){stamp, value, (uint32_t)size << RT_RECORD_BITS | kind},
                     rt_slots_for(size));
}

void rt_outbox_drop(struct rt_outbox *outbox)
{
    if (outbox->is_broken)
        return;
    outbox->is_broken = outbox->is_fresh = true;
    outbox->limit = 0;
    outbox->place.channel->dropped++;
    commit(outbox, RT_RECORD_LOSS, rt_session_stamp(), 0, 0);
}

static void set_state(struct rt_outbox *outbox, enum rt_ring_state state)
{
    int saved_errno = errno;
    syscall(SYS_prctl, PR_GET_NAME, outbox->ring->name, 0, 0, 0);
    errno = saved_errno;
    *(state == RT_RING_OPEN ? &outbox->ring->opened : &outbox->ring->ended) = rt_session_stamp();
    outbox->place.channel->states[outbox->place.index] = state;
}

static bool claim(struct rt_outbox *outbox)
{
    struct rt_place place;
    uint32_t put_off = outbox->claims_put_off;
    *outbox = (struct rt_outbox){.claims_put_off = put_off ? put_off - 1 : EVENTS_PER_CLAIM};
    if ((put_off && rt_session_is_open()) || !rt_session_claim(&place)) {
        rt_session_count_drops(1);
        return false;
    }
    uint64_t capacity = RT_RINGS_SLOTS / place.channel->ring_count;
    *outbox = (struct rt_outbox){.slots = place.channel->slots + place.index * capacity,
                                 .mask = capacity - 1,
                                 .ring = &place.channel->rings[place.index],
                                 .place = place,
                                 .is_fresh = true};
    outbox->ring->tid = (uint32_t)syscall(SYS_gettid);
    set_state(outbox, RT_RING_OPEN);
    return true;
}

static bool has_ring(const struct rt_outbox *outbox)
{
    return outbox->ring && outbox->place.session == rt_session.number && rt_session_is_open();
}

bool rt_outbox_open(struct rt_outbox *outbox)
{
    outbox->limit = 0;
    if (!has_ring(outbox) && !claim(outbox))
        return false;
    struct rt_rings *channel = outbox->place.channel;
    uint64_t generation = rt_session.generation;
    if (channel->should_stop || rt_silence_is_final(&outbox->silence, channel->heartbeat)) {
        rt_session_end(channel->should_stop ? RT_STAGE_DONE : RT_STAGE_GAVE_UP);
        return false;
    }
    if (outbox->is_broken && !await_room(outbox, capacity_of(outbox) / 2)) {
        channel->dropped++;
        return false;
    }
    outbox->is_broken = false;
    if (!await_room(outbox, 2)) {
        rt_outbox_drop(outbox);
        return false;
    }
    uint64_t slots = room(outbox) - 1;
    outbox->generation = generation;
    outbox->limit = outbox->head + RT_MIN(slots, SLOTS_PER_CHECK);
    return true;
}

static bool reserve(struct rt_outbox *outbox, size_t size)
{
    if (!outbox->is_broken && size <= RT_RINGS_PAYLOAD_LIMIT && await_room(outbox, rt_slots_for(size) + 1))
        return true;
    rt_outbox_drop(outbox);
    return false;
}

bool rt_outbox_put(struct rt_outbox *outbox, unsigned kind, uint64_t stamp, uint32_t value,
                   const void *payload, size_t size)
{
    if (!reserve(outbox, size))
        return false;
    rt_slots_write(outbox->slots, capacity_of(outbox), outbox->head + 1, payload, size);
    commit(outbox, kind, stamp, value, size);
    return true;
}

/* A thread's descriptor lies just above its stack, and the kernel's random bytes above the first thread's. */
static uint64_t end_of_stack(uint64_t start)
{
    uint64_t descriptor = rt_machine_own_thread_pointer();
    uint64_t random_bytes = getauxval(AT_RANDOM);
    return descriptor > start && (descriptor < random_bytes || random_bytes < start)
               ? descriptor
               : RT_MAX(random_bytes, start);
}

/* This may be a signal's or a coroutine's stack, which ends anywhere. So the kernel copies what hasn't proved
 * to be the thread's own, and stops at a page that can't be read. Returns how much was copied. */
static size_t copy_stack(struct rt_outbox *outbox, uint64_t index, uint64_t start, size_t size, uint64_t end)
{
    struct rt_range *readable = &outbox->readable;
    if (start >= readable->start && start + size <= readable->end) {
        rt_slots_write(outbox->slots, capacity_of(outbox), index, (const void *)start, size);
        return size;
    }
    size_t first = rt_before_wrap(capacity_of(outbox), index, size);
    struct iovec into[] = {{&outbox->slots[index & outbox->mask], first}, {outbox->slots, size - first}};
    struct iovec from = {(void *)start, size};
    int saved_errno = errno;
    ssize_t copied = process_vm_readv((pid_t)outbox->ring->tid, into, RT_COUNT(into), &from, 1, 0);
    errno = saved_errno;
    if (copied == (ssize_t)size && start + size >= (readable->end == end ? readable->start : end))
        *readable = (struct rt_range){start, end};
    return copied > 0 ? (size_t)copied : 0;
}

bool rt_outbox_put_stack(struct rt_outbox *outbox, unsigned kind, uint64_t stamp, uint32_t value,
                         struct rt_stack_record *record, uint64_t until)
{
    rt_machine_read_own_state(&record->state);
    uint64_t start = record->state.registers[RT_REGISTER_SP];
    uint64_t end = end_of_stack(start);
    size_t size = RT_MIN((until > start ? RT_MIN(until, end) : end) - start, STACK_LIMIT);
    if (!reserve(outbox, sizeof *record + size))
        return false;
    rt_slots_write(outbox->slots, capacity_of(outbox), outbox->head + 1, record, sizeof *record);
    size = copy_stack(outbox, outbox->head + rt_slots_for(sizeof *record), start, size, end);
    commit(outbox, kind, stamp, value, sizeof *record + size);
    return true;
}

void rt_outbox_close(struct rt_outbox *outbox)
{
    if (has_ring(outbox))
        set_state(outbox, RT_RING_ENDED);
    *outbox = (struct rt_outbox){0};
}
