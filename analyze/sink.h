/* What an analysis does only if its timeline has a sink: a fast way from calls to slices, and a look at what
 * is still open while the reader waits for more. */
#ifndef RT_SINK_H
#define RT_SINK_H

#include "replay.h"

/* In place of rt_calls_run. It may leave the calls out of the profile. */
void rt_sink_calls(struct rt_replay *replay, struct rt_thread_replay *thread, const struct rt_call *run,
                   size_t count);

/* The timeline lags one event behind a thread's calls. This brings it up to the last. In calls.c. */
void rt_calls_show_open(struct rt_replay *replay, struct rt_thread_replay *thread);

/* The rest is for use between chunks, from the input's `source`, or once the analysis is done. */

/* Gives a track to all that is open and has none yet. */
void rt_sink_catch_up(const struct rt_sink *sink);

/* The time up to which whatever is open on that thread is known to last; 0 if nothing can be open. */
uint64_t rt_sink_present(const struct rt_sink *sink, uint32_t thread);

/* Gives the slices of the track that the sink hasn't had yet, as if the capture ended here, until `reader`
 * fails. */
int rt_sink_read_open(const struct rt_sink *sink, uint32_t track, rt_slice_reader *reader, void *context);

#endif
