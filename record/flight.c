#include "flight.h"

#include "budget.h"
#include "units.h"

#include <errno.h>
#include <string.h>

/* Whole pieces are dropped, so a dump may be longer than was asked for, or smaller than the limit, by one. */
enum {
    PIECES = 8
};
static const uint64_t shortest_piece = 50 * RT_MILLISECOND;
static const uint64_t longest_piece = 30 * RT_SECOND;

static void drop(struct rt_flight *flight, size_t count)
{
    if (!count)
        return;
    for (size_t index = 0; index < count; index++) {
        flight->size -= flight->pieces[index].chunks.size;
        rt_buffer_free(&flight->pieces[index].chunks);
    }
    flight->count -= count;
    memmove(flight->pieces, flight->pieces + count, flight->count * sizeof *flight->pieces);
}

void rt_flight_clear(struct rt_flight *flight)
{
    drop(flight, flight->count);
    rt_buffer_free(&flight->current.chunks);
    flight->size = 0;
}

void rt_flight_free(struct rt_flight *flight)
{
    rt_flight_clear(flight);
    rt_free(flight->pieces);
}

int rt_flight_add(struct rt_flight *flight, const void *chunk, size_t size)
{
    rt_buffer_put(&flight->current.chunks, chunk, size);
    if (flight->current.chunks.failed)
        return -ENOMEM;
    flight->size += size;
    return 0;
}

void rt_flight_end_piece(struct rt_flight *flight, uint64_t time)
{
    if (RT_RESERVE(flight->pieces, flight->capacity, flight->count + 1))
        return;
    flight->pieces[flight->count++] = flight->current;
    flight->current = (struct rt_flight_piece){.begin = time};
}

uint64_t rt_flight_piece_due(const struct rt_flight *flight)
{
    if (flight->current.chunks.size > flight->limit / PIECES)
        return 0;
    return flight->current.begin + RT_MIN(RT_MAX(flight->duration / PIECES, shortest_piece), longest_piece);
}

static uint64_t begin_of(const struct rt_flight *flight, size_t index)
{
    return index < flight->count ? flight->pieces[index].begin : flight->current.begin;
}

uint64_t rt_flight_begin(const struct rt_flight *flight)
{
    return begin_of(flight, 0);
}

bool rt_flight_trim(struct rt_flight *flight, uint64_t now)
{
    size_t count = 0;
    while (count < flight->count && begin_of(flight, count + 1) + flight->duration <= now)
        count++;
    drop(flight, count);
    /* The newest stays whatever its size, or a dump could be empty. */
    bool is_short = false;
    while (flight->count > 1 && flight->size > flight->limit) {
        drop(flight, 1);
        is_short = true;
    }
    return is_short;
}
