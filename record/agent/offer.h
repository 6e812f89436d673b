/* How an agent that was loaded at the start, or that a fork copied, meets the recorder: it makes a channel,
 * rings the doorbell, and waits for the recorder to find the descriptor. With no recorder, the ring fails at
 * once. Nothing here allocates. */
#ifndef RT_AGENT_OFFER_H
#define RT_AGENT_OFFER_H

#include "agent/channel.h"

/* Saves the hooks a look-up of the address. */
#define RT_HIDDEN __attribute__((visibility("hidden")))
#define RT_EXPORTED __attribute__((visibility("default")))

/* Which recorder wants to hear from which processes. */
struct rt_invitation {
    char doorbell[RT_DOORBELL_SIZE];
    uint64_t trusted_filters;
    uint64_t only_parent; /* these two are pids, or 0 for any */
    uint64_t only_process;
};

/* False if the environment holds none. */
bool rt_invitation_read(struct rt_invitation *invitation);
bool rt_invitation_is_ours(const struct rt_invitation *invitation);

/* Returns a new channel's descriptor, or -1. */
int rt_offer_make(struct rt_channel_type type);
/* Rings the doorbell and waits, not for long, for orders. Returns the descriptor or -1. Does nothing under
 * more seccomp filters than are trusted. */
int rt_offer_to(struct rt_channel_type type, const char *doorbell, uint64_t trusted_filters);

#endif
