/* Finding and filling in a process's channel. */
#ifndef RT_TRACE_CHANNELS_H
#define RT_TRACE_CHANNELS_H

#include "agent/channel.h"
#include "target/process.h"

struct rt_found_channel {
    struct rt_channel *channel; /* for the caller to unmap */
    int number;                 /* of the process's own descriptor */
};

/* One for which an agent awaits orders. */
bool rt_channel_find_offer(const struct rt_handle *process, struct rt_found_channel *found);
/* One that was made for an attach, by this recorder or an earlier one, and that no agent has taken. */
bool rt_channel_find_spare(const struct rt_handle *process, struct rt_found_channel *found);
/* False if the agent has stopped waiting. */
bool rt_channel_give_orders(struct rt_channel *channel, const struct rt_orders *orders);

/* Whether another recorder is tracing the process. Takes a moment if one has. */
bool rt_channel_is_busy(const struct rt_handle *process);

#endif
