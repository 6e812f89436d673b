#include "trace/channels.h"

#include "target/mappings.h"
#include "target/memfd.h"
#include "units.h"

#include <unistd.h>

enum {
    LOOKS_FOR_A_HEARTBEAT = 20
};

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
