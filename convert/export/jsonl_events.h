/* The keys of each kind of event in jsonl, and which events a selection keeps. */
#ifndef RT_JSONL_EVENTS_H
#define RT_JSONL_EVENTS_H

#include "jsonl_line.h"
#include "jsonl_thread.h"

/* --since and --until on a run's clock. */
struct rt_window {
    uint64_t since;
    uint64_t until;
    bool is_whole; /* they leave out none of the run */
};

static inline bool rt_window_covers(struct rt_window window, uint64_t time)
{
    return time >= window.since && time < window.until;
}

/* Appends the event's own keys to a line that has the common ones, and brings `thread` up to date; that is
 * NULL for an event of the whole recording. Returns whether the line is to be kept. A kernel stack and its
 * parts are for the caller to select. */
bool rt_jsonl_describe(struct rt_line *line, struct rt_followed_thread *thread, struct rt_window window,
                       const struct rt_event *event);

#endif
