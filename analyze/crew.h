/* Inside the analysis: other threads that read ahead in a regular file, each a long stretch of epochs into an
 * analysis of its own. When the first reading comes to such a stretch it takes the result (seam.h), or if
 * anything is amiss reads the stretch itself. So the others never meet damage, and never fail anything.
 *
 * Each holds a copy of the stacks that it meets. So that more samples of the same stacks take no more memory,
 * a worker stops when it is full, and later stretches are short enough for it. */
#ifndef RT_CREW_H
#define RT_CREW_H

#include "reading.h"

/* Zeroed but for `fd` has no workers. */
struct rt_crew {
    int fd;
    struct rt_worker *workers; /* in the order of their stretches */
    size_t count;
    size_t next; /* those before it are gone */
    uint64_t next_attempt;
    uint64_t longest_stretch; /* 0 until a worker has become full */
    bool has_worked;
};

/* Stops the workers that are left. */
void rt_crew_free(struct rt_crew *crew);

/* A selected time may have too few epochs to share out evenly. Then a processor that is left over still helps
 * by decompressing. Call it for each reader of a regular file. */
void rt_crew_assist(struct rt_reading *reading);
/* If no worker is left, shares out what lies between the chunk that `reading` has just begun and `end`. */
void rt_crew_plan(struct rt_crew *crew, const struct rt_reading *reading, const struct rt_chunk *chunk,
                  uint64_t end);
/* Comes before a chunk's `event` is taken. It may move the reading on: `event` is then the next to take.
 * Returns as rt_reader_next does. */
int rt_crew_meet(struct rt_crew *crew, struct rt_reading *reading, struct rt_event *event);

#endif
