#include "trace/channels.h"

#include "budget.h"
#include "target/mappings.h"
#include "target/memfd.h"
#include "units.h"

#include <unistd.h>

enum {
    LOOKS_FOR_A_HEARTBEAT = 20
};

static const uint64_t wait_worth_telling = 100 * RT_MILLISECOND;
static const size_t memory_limit = (size_t)4 << 30;

struct search {
    const struct rt_handle *process;
    bool wants_offer;
    struct rt_found_channel *found;
};

static int consider(void *context, int fd, int number)
{
    struct search *search = context;
    if (!search->wants_offer && !(fcntl(fd, F_GET_SEALS) & F_SEAL_SEAL) &&
        ftruncate(fd, sizeof(struct rt_channel)) == 0)
        fcntl(fd, F_ADD_SEALS, RT_CHANNEL_SEALS);
    struct rt_channel *channel = rt_channel_map(fd);
    if (!channel)
        return 0;
    /* Orders that were never taken are withdrawn, unless they are the parent's, which shares them. */
    uint32_t ordered = RT_STAGE_ORDERED;
    if (!search->wants_offer && channel->orders.pid == search->process->status.namespace_id)
        atomic_compare_exchange_strong(&channel->stage, &ordered, RT_STAGE_EMPTY);
    if (channel->stage != (search->wants_offer ? RT_STAGE_OFFERED : RT_STAGE_EMPTY)) {
        rt_channel_unmap(channel);
        return 0;
    }
    *search->found = (struct rt_found_channel){channel, number};
    return 1;
}

bool rt_channel_find_offer(const struct rt_handle *process, struct rt_found_channel *found)
{
    return rt_memfd_each(process, RT_CHANNEL_NAME, consider, &(struct search){process, true, found}) > 0;
}

bool rt_channel_find_spare(const struct rt_handle *process, struct rt_found_channel *found)
{
    return rt_memfd_each(process, RT_CHANNEL_NAME, consider, &(struct search){process, false, found}) > 0;
}

bool rt_channel_give_orders(struct rt_channel *channel, const struct rt_orders *orders)
{
    uint32_t stage = channel->stage;
    channel->should_stop = 0;
    channel->orders = *orders;
    return stage < RT_STAGE_ORDERED &&
           atomic_compare_exchange_strong(&channel->stage, &stage, RT_STAGE_ORDERED);
}

static int is_beating(void *context, const struct rt_mapping *mapping)
{
    pid_t pid = *(const pid_t *)context;
    uint64_t heartbeat = mapping->range.start + offsetof(struct rt_channel, heartbeat);
    uint32_t should_stop;
    if (!rt_is_memfd(mapping->path, RT_CHANNEL_NAME) ||
        !rt_memory_read(pid, mapping->range.start + offsetof(struct rt_channel, should_stop), &should_stop,
                        sizeof should_stop) ||
        should_stop)
        return 0;
    uint64_t first = rt_memory_word(pid, heartbeat);
    for (int look = 0; look < LOOKS_FOR_A_HEARTBEAT; look++) {
        nanosleep(&(struct timespec){.tv_nsec = 5 * RT_MILLISECOND}, NULL);
        uint64_t next = rt_memory_word(pid, heartbeat);
        if (next != first)
            return next != 0;
    }
    return 0;
}

bool rt_channel_is_busy(const struct rt_handle *process)
{
    pid_t pid = process->pid;
    return rt_mappings_each(process, is_beating, &pid) > 0;
}

bool rt_channel_waits_when_full(const struct rt_settings *settings)
{
    return settings->on_full ? settings->on_full == RT_ON_FULL_WAIT : settings->command != NULL;
}

bool rt_channel_take_record(const struct rt_slot *slots, uint64_t capacity, uint64_t *tail, uint64_t head,
                            struct rt_slot *slot, struct rt_buffer *payload)
{
    const volatile struct rt_slot *shared = &slots[*tail & (capacity - 1)];
    *slot = (struct rt_slot){shared->time, shared->value, shared->tag};
    size_t size = slot->tag >> RT_RECORD_BITS;
    rt_buffer_clear(payload);
    if (rt_slot_kind(slot->tag) < RT_RECORD_NAME || size > RT_PAYLOAD_LIMIT ||
        rt_slots_for(size) > RT_MIN(head - *tail, capacity) || !rt_buffer_reserve(payload, size + 1))
        return false;
    rt_slots_read(slots, capacity, *tail + 1, payload->bytes, size);
    payload->size = size;
    *tail += rt_slots_for(size);
    return true;
}

uint64_t rt_channel_gain(uint64_t *seen, uint64_t now)
{
    uint64_t gained = now > *seen ? RT_MIN(now - *seen, UINT32_MAX) : 0;
    *seen = now;
    return gained;
}

bool rt_channel_is_too_costly(struct rt_stint *stint)
{
    return rt_budget_used() > memory_limit || rt_stint_is_over(stint);
}

void rt_channel_tell_outcome(const struct rt_target *target, bool is_spoiled, uint32_t stage, uint64_t waited)
{
    struct rt_journal *journal = target->tree->journal;
    pid_t pid = target->handle.pid;
    if (is_spoiled)
        rt_journal_notice(journal,
                          "what the agent in process %d wrote made no sense, or was too much to handle, so "
                          "its trace ends early",
                          pid);
    else if (stage == RT_STAGE_GAVE_UP)
        rt_journal_notice(journal,
                          "the recorder was silent for so long that the agent in process %d left, so its "
                          "trace ends early",
                          pid);
    else if (stage == RT_STAGE_CONFINED)
        rt_journal_notice(
            journal,
            "process %d prepared for a seccomp filter, which might kill it for the agent's system "
            "calls, so its trace ends there; if it only refuses calls, use --trust-seccomp",
            pid);
    if (waited > wait_worth_telling)
        rt_journal_notice(journal,
                          "process %d waited %s in all for the recorder, which makes some calls look longer; "
                          "--on-full drop never waits",
                          pid, rt_format_duration(waited).text);
}
