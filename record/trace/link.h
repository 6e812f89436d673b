/* The recorder's side of tracing one Ruby: from waiting for its agent, or loading one, to telling it to stop.
 */
#ifndef RT_TRACE_LINK_H
#define RT_TRACE_LINK_H

#include "trace/feed.h"
#include "trace/inject.h"

/* What all links share. */
struct rt_link_setup {
    const struct rt_settings *settings;
    struct rt_buffer image; /* the agent's file, if running processes are to load it */
    bool *matched;          /* for each pattern of --only */
};

enum rt_link_phase {
    RT_LINK_WAITING,  /* there is no channel */
    RT_LINK_INJECTED, /* there is, and Ruby has yet to run the job */
    RT_LINK_OPEN,
    RT_LINK_OVER,
};

struct rt_link {
    const struct rt_link_setup *setup;
    struct rt_target *target;
    enum rt_link_phase phase;
    uint64_t found_at;
    uint64_t alive_at;

    struct rt_injection injection;
    enum rt_audience audience;
    uint64_t next_post;

    struct rt_channel *channel;
    struct rt_feed feed;
    bool starts_paused;
    uint32_t switches;
    uint32_t remarks;
};

void rt_link_open(struct rt_link *link, const struct rt_link_setup *setup, struct rt_target *target);
/* Takes up an agent's offer, if there is one. */
void rt_link_answer(struct rt_link *link);
/* Does what is due. Returns how many slots it has read. */
uint64_t rt_link_drain(struct rt_link *link, uint64_t now);
void rt_link_settle(struct rt_link *link);
/* Writes what is allocated at this moment. Returns whether there was any. */
bool rt_link_take_stock(struct rt_link *link);
void rt_link_begin_epoch(struct rt_link *link);
void rt_link_close(struct rt_link *link);

#endif
