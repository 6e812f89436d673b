/* A run of random events, as a recorder might write it: threads that come, rest and go, in many short epochs.
 */
#ifndef RT_RANDOM_RUN_H
#define RT_RANDOM_RUN_H

#include "buffer.h"

enum {
    RANDOM_RUN_CHUNK_TIME = 10000
};

struct random_run {
    uint64_t
        seed; /* also chooses whether there are samples, calls, losses, system calls and several pieces */
    unsigned chunks;
    unsigned most_events; /* of a thread in a chunk */
    bool has_synopses;    /* changes nothing else */
};

void append_random_run(struct rt_buffer *file, struct random_run run);

#endif
