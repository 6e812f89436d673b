/* The shared memory between the recorder and one library in a native program: the preloaded agent, or a copy
 * of the collector. It is a channel like Ruby's, with the same slots, but each thread has a ring to itself. A
 * library that runs out of rings offers another channel. The recorder trusts nothing that it reads here. */
#ifndef RT_AGENT_NATIVE_RINGS_H
#define RT_AGENT_NATIVE_RINGS_H

#include "agent/offer.h"
#include "machine/frame_state.h"
#include "target/memory.h"

/* A program keeps the collector that it was linked with. The number rises with any change to this file, or to
 * what it uses of channel.h, and the two then ignore each other. */
#define RT_RINGS_VERSION 2
#define RT_RINGS_NAME "rtrace-rings-2"
#define RT_RINGS_CHANNEL ((struct rt_channel_type){RT_RINGS_NAME, sizeof(struct rt_rings)})

enum {
    RT_RINGS_SLOTS = 4 * RT_RING_SLOTS, /* shared evenly by a channel's rings */
    RT_RINGS_LIMIT = 64,
    RT_RINGS_PAYLOAD_LIMIT = 256 << 10,
    RT_CHANNEL_LIMIT = 1000, /* of one library */
    RT_CODE_RANGE_LIMIT = 4096,
    RT_FUNCTION_IDS = 4096,
};

/* What a library writes. */
enum rt_role {
    RT_ROLE_CALLS,
    RT_ROLE_COLLECTOR,
    RT_ROLE_MALLOC,
    RT_ROLE_COUNT,
};

/* Of channel.h's records, these are used:
 *   CALL        value: the function's id in this ring. The position is rt_call_position of its depth
 *   RETURN      ends the calls from its position up
 *   NAME        value: an id, which may have had another meaning. A uint64_t: the function's address
 *   OPEN_CALLS  functions' addresses, outermost first. value: whether more follow
 *   SPAN_BEGIN to COUNTER, with a uint64_t in place of rt_text_record
 *   LOSS        records of this ring are missing here */
enum rt_native_record {
    /* For the call that follows. value: its position. rt_stack_record; the numbers are its caller's stack
     * pointer and an address in that caller, or 0 */
    RT_RECORD_CALLERS = RT_RECORD_PAUSE + 1,
    RT_RECORD_MALLOC, /* rt_stack_record; the numbers are the block's id and size */
    RT_RECORD_FREE,   /* those two, as uint64_t */
};

/* The odd positions are for callers that aren't instrumented. */
static inline uint32_t rt_call_position(size_t depth)
{
    return (uint32_t)depth * 2;
}

/* The stack's bytes follow, from the stack pointer up. */
struct rt_stack_record {
    struct rt_frame_state state;
    uint64_t frame; /* the frames below this stack pointer are the agent's own */
    uint64_t numbers[3];
};

_Static_assert(sizeof(struct rt_stack_record) % sizeof(struct rt_slot) == 0, "the bytes begin in a new slot");

enum rt_ring_state {
    RT_RING_FREE,
    RT_RING_CLAIMED, /* a thread is filling in its fields */
    RT_RING_OPEN,
    RT_RING_ENDED, /* the recorder frees it, once it has read the rest */
};

struct rt_ring {
    _Alignas(128) _Atomic uint64_t head;
    _Alignas(128) _Atomic uint64_t tail;
    uint64_t opened; /* these two are stamps */
    uint64_t ended;
    uint32_t tid; /* in its own namespace */
    char name[16];
};

struct rt_rings_orders {
    uint32_t kinds;
    uint32_t serial; /* of this channel in its process, from 1 */
    bool waits_when_full;
    bool uses_ticks;
    bool wants_stacks;
    uint64_t malloc_every;
};

struct rt_rings {
    _Atomic uint32_t stage;
    struct rt_rings_orders orders;

    /* From the library. The first two are set before RT_STAGE_TRACING. */
    _Alignas(128) uint32_t role;
    uint32_t ring_count; /* a power of two */
    _Atomic uint64_t dropped;
    _Atomic uint64_t waited;
    _Atomic uint32_t has_lost_blocks; /* the free of some block was dropped */
    _Atomic uint64_t requests;        /* to read all rings, and then the process's map */

    /* From the recorder. */
    _Alignas(128) _Atomic uint64_t heartbeat;
    _Atomic uint64_t requests_done;
    _Atomic uint32_t should_stop;
    _Atomic uint32_t code_version; /* odd while the next two change */
    uint32_t code_count;
    struct rt_range code[RT_CODE_RANGE_LIMIT]; /* where the recorder can name addresses */

    _Alignas(128) _Atomic uint32_t states[RT_RINGS_LIMIT];
    struct rt_ring rings[RT_RINGS_LIMIT];
    _Alignas(4096) struct rt_slot slots[RT_RINGS_SLOTS];
};

/* How a recorder wakes the collector in a running process: it fills in the invitation, and then sets the
 * other two. An ELF note of this name, with RT_RINGS_VERSION as its type, holds the distance from its own
 * contents to the beacon, in an int64_t. */
#define RT_BEACON_NOTE "rtrace"
#define RT_BEACON_MAGIC UINT64_C(0x6E6F636165627472)

struct rt_beacon {
    struct rt_invitation invitation;
    _Atomic uint32_t serial; /* rises with each invitation */
    _Atomic int is_on;
    _Atomic uint64_t magic; /* from when the library is ready until it is unloaded */
};

#endif
