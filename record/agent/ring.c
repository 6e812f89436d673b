/* Writes records, and waits or drops when the ring is full. */
#include "agent/agent.h"

#include "budget.h"

enum {
    /* The fast path returns here this often, to see what the recorder wants. */
    CALLS_PER_CHECK = 1024,
    /* After a drop or a wait, going on with less would only lead to the next. */
    ROOM_TO_RESUME = RT_RING_SLOTS / 2,
    ROOM_AFTER_WAIT = RT_RING_SLOTS / 64,
};

bool rt_ring_nap(struct rt_patience *patience, struct rt_channel *channel)
{
    return (!channel->should_stop || channel->stage == RT_STAGE_SETTLING) &&
           rt_patience_nap(patience, channel->heartbeat);
}

bool rt_ring_wait(struct rt_patience *patience, struct rt_channel *channel)
{
    if (!rt_agent.orders.waits_when_full && channel->stage != RT_STAGE_SETTLING)
        return false;
    uint64_t start = rt_now();
    bool has_napped = rt_ring_nap(patience, channel);
    if (has_napped)
        channel->waited += rt_now() - start;
    return has_napped;
}

/* One slot is kept back, for the record that says that the rest was dropped. */
static uint64_t room(void)
{
    uint64_t used = rt_live.head - atomic_load_explicit(&rt_live.channel->tail, memory_order_acquire);
    return used < RT_RING_SLOTS ? RT_RING_SLOTS - 1 - used : 0;
}

static bool await_room(uint64_t slots)
{
    if (room() >= slots)
        return true;
    for (struct rt_patience patience = {0}; room() < RT_MAX(slots, ROOM_AFTER_WAIT);)
        if (!rt_ring_wait(&patience, rt_live.channel))
            return false;
    return true;
}

static void write_record(enum rt_record kind, uint64_t time, uint32_t value, const void *payload, size_t size)
{
    struct rt_slot *slots = rt_live.channel->slots;
    slots[rt_live.head % RT_RING_SLOTS] =
        (struct rt_slot){time, value, (uint32_t)size << RT_RECORD_BITS | kind};
    if (size)
        rt_slots_write(slots, RT_RING_SLOTS, rt_live.head + 1, payload, size);
    rt_live.head += rt_slots_for(size);
    atomic_store_explicit(&rt_live.channel->head, rt_live.head, memory_order_release);
}

static void count_drop(void)
{
    _Atomic uint64_t *dropped = &rt_live.channel->dropped;
    atomic_store_explicit(dropped, atomic_load_explicit(dropped, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

void rt_ring_drop(void)
{
    if (rt_agent.is_broken)
        return;
    rt_agent.is_broken = true;
    count_drop();
    write_record(RT_RECORD_LOSS, rt_stamp(), 0, NULL, 0);
    rt_contexts_forget();
}

bool rt_ring_open(void)
{
    if (rt_agent.is_broken && !await_room(ROOM_TO_RESUME)) {
        count_drop();
        return false;
    }
    rt_agent.is_broken = false;
    if (!await_room(1)) {
        rt_ring_drop();
        return false;
    }
    uint64_t slots = room();
    rt_live.limit = rt_live.head + RT_MIN(slots, CALLS_PER_CHECK);
    return true;
}

bool rt_ring_put(enum rt_record kind, uint64_t time, uint32_t value, const void *payload, size_t size)
{
    /* With a slot more, for the call that may have needed this. */
    if (rt_agent.is_broken || size > RT_PAYLOAD_LIMIT || !await_room(rt_slots_for(size) + 1)) {
        rt_ring_drop();
        return false;
    }
    write_record(kind, time, value, payload, size);
    return true;
}

bool rt_ring_try(enum rt_record kind, uint32_t value, const void *payload, size_t size)
{
    if (!await_room(rt_slots_for(size) + 1))
        return false;
    write_record(kind, rt_stamp(), value, payload, size);
    return true;
}
