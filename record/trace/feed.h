/* Reads one agent's rings and writes their events. */
#ifndef RT_TRACE_FEED_H
#define RT_TRACE_FEED_H

#include "target/stint.h"
#include "trace/fibers.h"
#include "trace/retained.h"

struct rt_feed {
    const struct rt_settings *settings;
    struct rt_journal *journal;
    struct rt_target *target;
    struct rt_channel *channel;
    struct rt_trace_clock clock;
    struct rt_native_link *native; /* whose rings are read in step with this one; or NULL */
    bool is_paused;
    bool is_spoiled; /* a record made no sense, or cost too much; nothing more is read */
    struct rt_stint stint;

    uint64_t tail;
    uint64_t side_tail;
    uint64_t time; /* of the last record */
    uint64_t dropped;
    uint64_t side_dropped;
    uint64_t side_time;  /* of the last turn */
    uint64_t side_given; /* the tail that the agent knows */
    uint64_t side_gap;   /* turns were dropped before this slot */
    uint64_t unseen;
    struct rt_buffer payload;

    size_t next_renewal; /* the catalog's size from which it is made anew */
    struct rt_catalog *catalog;
    struct rt_traced_threads threads;
    struct rt_traced_thread *thread; /* of the last context, or NULL */
    struct rt_fibers fibers;
    struct rt_retained retained;
    bool is_settled;    /* `retained` has been written */
    bool has_collected; /* just before that */
};

/* The channel stays the caller's. `matched` is as for the catalog. */
void rt_feed_open(struct rt_feed *feed, const struct rt_settings *settings, struct rt_target *target,
                  struct rt_channel *channel, bool *matched);
/* Reads what is there, or with `stops_when_full` only until the writer has enough for a chunk. Returns how
 * many slots that was. */
uint64_t rt_feed_read(struct rt_feed *feed, bool stops_when_full);
/* Before a flush. `alive_at` is when the threads were last listed, before the last read. */
void rt_feed_settle(struct rt_feed *feed, uint64_t alive_at);
void rt_feed_begin_epoch(struct rt_feed *feed);
/* Writes what is still allocated, unless it has been written for the last time. Returns whether there was
 * any. */
bool rt_feed_write_retained(struct rt_feed *feed, uint64_t time);
/* The same, for the last time. */
void rt_feed_end_retained(struct rt_feed *feed, uint64_t time);
void rt_feed_pause(struct rt_feed *feed, uint64_t time);
/* Tracing ended at `time`. */
void rt_feed_close(struct rt_feed *feed, uint64_t time);

#endif
