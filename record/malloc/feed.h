/* The recorder's side of --trace malloc: takes the records of a process's rings to its heap, and says when
 * that is listed. native_link.c and native_thread.c do the reading. */
#ifndef RT_MALLOC_FEED_H
#define RT_MALLOC_FEED_H

#include "trace/native_link.h"

/* For a ring of RT_ROLE_MALLOC. False if the record makes no sense, or memory ran out. */
bool rt_malloc_take(struct rt_ring_reader *reader, unsigned kind, uint32_t value);
/* Writes what is still allocated, or says why that isn't known. The rings must have been read. */
void rt_malloc_take_stock(struct rt_native_link *link);
/* The same for the last time; then frees the heap. */
void rt_malloc_end(struct rt_native_link *link);
/* No process has told of any block. The command may have been over before it was seen. */
void rt_malloc_explain_silence(const struct rt_settings *settings, struct rt_journal *journal, bool was_seen);

#endif
