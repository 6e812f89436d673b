/* Finding, filling in and reading a process's channel. */
#ifndef RT_TRACE_CHANNELS_H
#define RT_TRACE_CHANNELS_H

#include "agent/channel.h"
#include "settings.h"
#include "target/stint.h"
#include "tree.h"

/* Full rings take a small part of this, and an agent waits for a small part of it. */
#define RT_READING_STINT ((struct rt_stint){30 * RT_SECOND})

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

/* The rest serves the channels of native programs too. */

bool rt_channel_waits_when_full(const struct rt_settings *settings);
/* Copies the record at `*tail`, which isn't a call or a return, since the target could change it between two
 * looks. False if it makes no sense. */
bool rt_channel_take_record(const struct rt_slot *slots, uint64_t capacity, uint64_t *tail, uint64_t head,
                            struct rt_slot *slot, struct rt_buffer *payload);
/* What a counter in the channel has gained. */
uint64_t rt_channel_gain(uint64_t *seen, uint64_t now);
/* The target decides how much the recorder holds for it, and how much work its records make, so there are
 * limits. The stint is that of one reading of the rings. */
bool rt_channel_is_too_costly(struct rt_stint *stint);
/* At the end: tells the user if the trace is cut short, or its times are off. */
void rt_channel_tell_outcome(const struct rt_target *target, bool is_spoiled, uint32_t stage,
                             uint64_t waited);

#endif
