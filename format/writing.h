/* Inside the writer. writer_events.c gathers events, and writer.c makes chunks, epochs and pieces of them. */
#ifndef RT_WRITING_H
#define RT_WRITING_H

#include "packer.h"
#include "roster.h"
#include "synopsis_builder.h"

#include <rtrace/writer.h>

enum {
    RT_OVERFULL_BYTES = 32 << 20 /* written unasked, to stay within RT_MAX_PAYLOAD */
};

struct rt_writer {
    struct rt_writer_options options;
    int failure;
    struct rt_error error;
    bool is_finished;
    uint64_t bytes_written;

    struct rt_header header; /* of the chunk being gathered */
    size_t gathered_bytes;
    size_t gathered_events;
    size_t gathered_samples;
    uint64_t parts_due; /* of the kernel stack that is being written */
    uint64_t epoch_start;
    uint64_t epoch_events;

    struct rt_dictionary dictionary;
    struct rt_dictionary previous_dictionary;
    struct rt_roster roster;
    struct rt_synopsis_builder synopsis;
    struct rt_member recording; /* thread 0 */
    struct rt_member *recent;   /* the thread of the last event */

    struct rt_rows rows;
    struct rt_stream_scratch scratch;
    struct rt_buffer payload;
    struct rt_packing packing;
};

static inline size_t rt_writing_unwritten(const struct rt_writer *writer)
{
    return writer->gathered_bytes + writer->dictionary.unwritten_bytes;
}

/* Keeps the first failure, be it `code` or the dictionary's. Returns it. */
int rt_writing_check(struct rt_writer *writer, int code, const char *doing);
/* The start of every call that adds something. */
int rt_writing_make_room(struct rt_writer *writer);

/* Adds an event other than a call or a return. */
int rt_writing_add_event(struct rt_writer *writer, struct rt_member *thread, const struct rt_event *given);
/* For adding calls and returns in bulk to the recent thread's lane: how many may be added, and that they
 * were. */
size_t rt_writing_room_for_calls(const struct rt_writer *writer);
void rt_writing_count_calls(struct rt_writer *writer, size_t calls, size_t returns);
void rt_writing_restate_thread(struct rt_writer *writer, struct rt_member *thread);

#endif
