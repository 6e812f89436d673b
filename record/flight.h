/* The flight recorder's memory: the newest pieces of a run, compressed. Each is a whole capture, so those
 * that are kept make one too. Times are the run's. */
#ifndef RT_FLIGHT_H
#define RT_FLIGHT_H

#include "buffer.h"

struct rt_flight_piece {
    struct rt_buffer chunks;
    uint64_t begin;
};

/* Zeroed but for the first two members is empty. */
struct rt_flight {
    uint64_t duration;              /* to keep at least */
    uint64_t limit;                 /* of bytes, which comes first */
    struct rt_flight_piece *pieces; /* finished, oldest first */
    size_t count;
    size_t capacity;
    struct rt_flight_piece current;
    uint64_t size; /* of all of them */
};

void rt_flight_free(struct rt_flight *flight);

/* Returns 0 or -ENOMEM. */
int rt_flight_add(struct rt_flight *flight, const void *chunk, size_t size);
/* For lack of memory, it may stay the current one. */
void rt_flight_end_piece(struct rt_flight *flight, uint64_t time);

/* When the current piece should end. */
uint64_t rt_flight_piece_due(const struct rt_flight *flight);
/* Lets go of what is too old or too much. Returns whether the limit took some that the duration wanted. */
bool rt_flight_trim(struct rt_flight *flight, uint64_t now);
/* Lets go of all that it holds. */
void rt_flight_clear(struct rt_flight *flight);
/* Where what is kept begins. */
uint64_t rt_flight_begin(const struct rt_flight *flight);

#endif
