/* Inside the analysis: passes over the epochs of a piece for which its synopsis can stand in. That is all of
 * them for a summary, and those outside --since and --until for sums. A reading that verifies passes over
 * nothing, and compares the synopsis with what it has counted. Functions return 0 or a negative errno. */
#ifndef RT_PASSING_H
#define RT_PASSING_H

#include "reading.h"
#include "synopsis.h"

/* Zeroed passes over nothing. */
struct rt_passing {
    struct rt_synopses synopses;
    struct rt_synopsis *synopsis; /* of the piece being read, or NULL */
    size_t after;                 /* its first epoch that isn't to be read */
    uint64_t end;                 /* the offset up to which it is to be read */

    /* The summary's, before that piece. */
    uint64_t events[RT_EVENT_UNKNOWN + 1];
    uint64_t chunks;
    uint64_t epochs;
    uint64_t damage_count;
};

/* `fd` is the reading's input, a regular file of that size. */
void rt_passing_start(struct rt_passing *passing, const struct rt_reading *reading, int fd, uint64_t size);
void rt_passing_free(struct rt_passing *passing);

/* No chunk before this offset needs the next two. */
uint64_t rt_passing_next_stop(const struct rt_passing *passing);
/* Comes before the chunk at this offset is taken, and with UINT64_MAX at the end of the file. Returns 1 if
 * the reader has left that chunk. */
int rt_passing_arrive(struct rt_passing *passing, struct rt_reading *reading, uint64_t offset);
/* Comes after a chunk's own event was taken. It may move the reader on. */
int rt_passing_enter(struct rt_passing *passing, struct rt_reading *reading);

#endif
