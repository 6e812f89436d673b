/* The recorder's side of tracing one native program: the channels that its libraries offer, and the rings
 * that its threads claim in them. */
#ifndef RT_TRACE_NATIVE_LINK_H
#define RT_TRACE_NATIVE_LINK_H

#include "trace/native_thread.h"

struct rt_native_channel {
    struct rt_rings *shared;
    enum rt_role role;
    uint32_t ring_count; /* 0 until the library has taken its orders */
    uint32_t stage;      /* these two as they were before the last reading */
    uint64_t requests;
    uint64_t requests_done;
    uint64_t dropped;
    struct rt_ring_reader readers[RT_RINGS_LIMIT];
};

/* Zeroed but for the settings and the target of `process` is ready to use. */
struct rt_native_link {
    struct rt_native_process process;
    struct rt_native_channel **channels;
    size_t channel_count;
    size_t channel_capacity;
    struct rt_native_thread **threads;
    size_t thread_count;
    size_t thread_capacity;
    struct rt_map by_tid; /* an index plus 1 */
    uint32_t serial;      /* of the last channel */
    unsigned roles;       /* a bit for each that has been seen */
    size_t rounds;
    /* In a Ruby, a thread writes both to its rings here and to the agent's, and its events must be written in
     * order. So the agent's feed leads: no record is read that is stamped after `ruby_stamp`, unless that is
     * 0. */
    uint64_t ruby_stamp;
    uint64_t next_stamp; /* none of the records that have been looked at is earlier */
    uint64_t slots_read; /* for the feed, since the last drain */
    uint64_t asked_at;   /* the stamp by which the channels' `requests` were made, or 0 if there are none */
    uint64_t alive_at;
    uint64_t next_attendance;
    uint64_t waited;
    enum rt_stage early_end; /* why a library left before it was told to, or 0 */
};

/* Takes up the offers that there are. */
void rt_native_link_answer(struct rt_native_link *link);
/* Does what is due. Returns whether there was anything. */
bool rt_native_link_drain(struct rt_native_link *link);
/* Learns how far the rings are filled. */
void rt_native_link_look(struct rt_native_link *link);
/* Reads those of the records at the last look that are stamped up to then. Cheap if there are none. */
void rt_native_link_read_until(struct rt_native_link *link, uint64_t stamp);
void rt_native_link_settle(struct rt_native_link *link);
void rt_native_link_begin_epoch(struct rt_native_link *link);
/* A Ruby has come up in the process, and the lanes for calls are its own from now on. */
void rt_native_link_end_calls(struct rt_native_link *link);
void rt_native_link_close(struct rt_native_link *link);

#endif
