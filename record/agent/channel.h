/* The shared memory between one traced process and the recorder: a sealed memfd that the process owns and the
 * recorder opens through /proc. The agent copies its orders once and otherwise only writes; the recorder
 * trusts nothing that it reads here. */
#ifndef RT_AGENT_CHANNEL_H
#define RT_AGENT_CHANNEL_H

#include "kinds.h"
#include "ruby/ruby.h"

#include <fcntl.h>
#include <stdatomic.h>

/* An agent stays loaded for the life of its process, so a recorder may meet an older one. The number in these
 * names rises with any change to this file, and the two then ignore each other. */
#define RT_CHANNEL_NAME "rtrace-channel-1"
#define RT_IMAGE_NAME "rtrace-agent-1"
#define RT_AGENT_DOOR rtrace_door_1
#define RT_AGENT_DOOR_NAME "rtrace_door_1"
#define RT_AGENT_ENTRY rtrace_attach_1
#define RT_AGENT_ENTRY_NAME "rtrace_attach_1"

/* The name of the recorder's doorbell, an abstract socket; then, if children aren't recorded, ":" and the
 * recorder's pid. */
#define RT_DOORBELL_VARIABLE "RTRACE_RECORDER"

/* How many seccomp filters a launched process may have and still be traced: those of the recorder's own. */
#define RT_FILTERS_VARIABLE "RTRACE_FILTERS"

/* What an agent sends to the doorbell. */
#define RT_RING_OFFER 'o'
#define RT_RING_GAVE_UP '!'

#define RT_CHANNEL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

enum {
    RT_RING_SLOTS = 1 << 20,
    RT_SIDE_SLOTS = 1 << 16,
    RT_PAYLOAD_LIMIT = 1 << 20,
    RT_DOORBELL_SIZE = 48,
    RT_SITE_LIMIT = 8192, /* frames in a stack */
    RT_NAME_BITS = 24,
    RT_NAME_LIMIT = 1 << 20,
};

/* What a loaded agent exports for the next recorder. */
struct rt_door {
    uint64_t entry; /* a postponed job that takes a channel's descriptor; 0 until the agent is ready */
};

struct rt_orders {
    uint64_t size; /* of struct rt_channel */
    pid_t pid;     /* in its own namespace: a child may inherit the descriptor */
    uint32_t kinds;
    uint32_t alloc_every;
    bool waits_when_full;
    bool uses_ticks; /* times are the processor's counter, not CLOCK_MONOTONIC */
    bool follows_forks;
    bool is_paused;
    bool trusts_seccomp;
    char doorbell[RT_DOORBELL_SIZE];
    struct rt_ruby ruby; /* without its caches */
};

enum rt_stage {
    RT_STAGE_EMPTY,    /* made for an attach, and not filled in */
    RT_STAGE_OFFERED,  /* the agent waits for orders */
    RT_STAGE_ORDERED,  /* they are there */
    RT_STAGE_TRACING,  /* the agent has taken them */
    RT_STAGE_SETTLING, /* it runs the collector for `retained` */
    RT_STAGE_DONE,     /* it has left, because it was told to or the program said so */
    RT_STAGE_GAVE_UP,  /* it has left, because the recorder was silent or another took over */
    RT_STAGE_CONFINED, /* a preloaded one has left, because the program is about to enter a sandbox */
};

/* Things for the recorder to tell the user. */
enum rt_remark {
    RT_REMARK_MET_RACTOR = 1, /* these two end `alloc` and `retained` */
    RT_REMARK_NEAR_OVERFLOW = 2,
    RT_REMARK_ENDED_GC = 4, /* for the same reason */
    RT_REMARK_NO_GVL_HOOK = 8,
    RT_REMARK_UNKNOWN_HOOKS = 16,
    RT_REMARK_NO_MEMORY = 32,
    RT_REMARK_UNREADABLE_NAMES = 64,
};

/* A record is one slot, and for the kinds from RT_RECORD_NAME on, a payload in the slots that follow. */
enum rt_record {
    /* `extent` is the frame's position: its distance in words from the start of the fiber's frames. */
    RT_RECORD_CALL,     /* value: the name, and above RT_NAME_BITS how many frames below it are no calls */
    RT_RECORD_C_CALL,   /* the same; the position is the caller's, since it has no frame yet */
    RT_RECORD_RETURN,   /* value: whether the frame may be gone already, as for define_method */
    RT_RECORD_C_RETURN, /* value: whether the frame may still be there, as when it raises */

    /* `extent` is the payload's size in bytes. */
    RT_RECORD_NAME,       /* value: its id, the next from 1. rt_name_record, then the four texts */
    RT_RECORD_FORGET,     /* ids start again */
    RT_RECORD_CONTEXT,    /* what follows is in this fiber. value: rt_context_flags. rt_context_record */
    RT_RECORD_OPEN_CALLS, /* rt_open_call_record, outermost first */
    RT_RECORD_THREAD_END, /* rt_text_record: its name */
    RT_RECORD_STACK,      /* value: the frames kept of the last stack. rt_site_record for the rest */
    RT_RECORD_GC,         /* at the last stack. rt_gc_record */
    RT_RECORD_RAISE,      /* at the last stack. value: the class's name */
    RT_RECORD_ALLOC,      /* the same. If it is followed until freed, a uint32_t: its place, from 1 */
    RT_RECORD_FREES,      /* uint32_t places, which may then be used again */
    RT_RECORD_SETTLED,    /* the rest is retained. value: whether the collector has just run */
    RT_RECORD_SPAN_BEGIN, /* these five have an rt_text_record */
    RT_RECORD_SPAN_END,
    RT_RECORD_MARK,
    RT_RECORD_LOG,
    RT_RECORD_COUNTER,
    RT_RECORD_LOSS,  /* records are missing from here on, up to the next context */
    RT_RECORD_PAUSE, /* nothing is traced from here on, up to the next context */
};

enum {
    RT_RECORD_BITS = 5
};

struct rt_slot {
    uint64_t time;
    uint32_t value;
    uint32_t tag; /* extent << RT_RECORD_BITS | kind */
};

enum rt_name_flags {
    RT_NAME_IS_HANDLER = 1,
    RT_NAME_IS_INTERNAL = 2,
    RT_NAME_IS_BLOCK = 4, /* a method made by define_method */
};

enum {
    RT_NAME_UNKNOWN = 0,
    RT_NAME_TRUNCATED = RT_NAME_LIMIT,
};

struct rt_name_record {
    uint32_t kind; /* enum rt_method_kind */
    uint32_t flags;
    int32_t line;
    uint32_t sizes[4]; /* name, its encoding, file, its encoding; an encoding includes its NUL */
};

enum rt_context_flags {
    RT_CONTEXT_NEW_THREAD = 1,
    RT_CONTEXT_NEW_FIBER = 2, /* it has no open calls, whatever was at that address before */
    RT_CONTEXT_KNOWN = 4,     /* its open calls have been sent */
};

struct rt_context_record {
    uint64_t thread;
    uint64_t context;
    uint32_t tid; /* in its own namespace, or 0 */
    uint32_t unused;
};

struct rt_open_call_record {
    uint32_t name;
    uint32_t position;
};

struct rt_site_record {
    uint32_t name;
    int32_t line;
};

struct rt_gc_record {
    uint64_t begin; /* in the slots' unit of time, like the next two */
    uint64_t mark;
    uint64_t sweep;
    uint64_t cycle;
    uint32_t flags; /* enum rt_gc_flags */
    char reason[44];
};

/* The text's bytes follow. */
struct rt_text_record {
    uint64_t number; /* a span's id, or the bits of a counter's value */
    char encoding[32];
};

/* The GVL's hook runs on many threads at once, so it has a ring of its own. */
enum rt_turn {
    RT_TURN_READY,
    RT_TURN_RESUMED,
    RT_TURN_SUSPENDED,
    RT_TURN_EXITED,
    RT_TURN_COUNT,
};

struct rt_side_slot {
    _Atomic uint32_t sequence; /* its index plus 1, once it is written */
    uint32_t turn;
    uint64_t time;
    uint64_t handle; /* what Ruby calls the thread in this hook */
    uint64_t thread; /* its address, or 0 where it may have been freed */
};

struct rt_channel {
    _Atomic uint32_t stage;
    struct rt_orders orders;

    /* From the agent. Heads and tails count slots, and never wrap. */
    _Alignas(128) _Atomic uint64_t head;
    _Alignas(128) _Atomic uint64_t side_head;
    _Atomic uint64_t dropped;
    _Atomic uint64_t side_dropped;
    _Atomic uint64_t unseen; /* events in other Ractors */
    _Atomic uint64_t waited; /* nanoseconds, for room in a ring */
    _Atomic uint32_t remarks;
    _Atomic uint32_t switches; /* between tracing and paused, since the orders */

    /* From the recorder. */
    _Alignas(128) _Atomic uint64_t tail;
    _Atomic uint64_t side_tail;
    _Atomic uint64_t heartbeat; /* CLOCK_MONOTONIC, as the target sees it */
    _Atomic uint32_t switches_seen;
    _Atomic uint32_t should_stop;

    _Alignas(4096) struct rt_slot slots[RT_RING_SLOTS];
    struct rt_side_slot side[RT_SIDE_SLOTS];
};

/* A kind of channel. Each begins with its stage. */
struct rt_channel_type {
    const char *name;
    size_t size;
};

#define RT_RUBY_CHANNEL ((struct rt_channel_type){RT_CHANNEL_NAME, sizeof(struct rt_channel)})

/* NULL if the descriptor isn't a channel of that size. A child doesn't inherit the mapping. */
void *rt_channel_map_sized(int fd, size_t size);
struct rt_channel *rt_channel_map(int fd);
void rt_channel_unmap(struct rt_channel *channel);

static inline enum rt_record rt_slot_kind(uint32_t tag)
{
    return tag & ((1U << RT_RECORD_BITS) - 1);
}

static inline uint64_t rt_slots_for(size_t payload_size)
{
    return 1 + (payload_size + sizeof(struct rt_slot) - 1) / sizeof(struct rt_slot);
}

/* These copy bytes that begin at slot `index` of a ring, whose capacity is a power of two. */
void rt_slots_write(struct rt_slot *slots, uint64_t capacity, uint64_t index, const void *bytes, size_t size);
void rt_slots_read(const struct rt_slot *slots, uint64_t capacity, uint64_t index, void *bytes, size_t size);

/* How many of those lie before the ring's end. */
static inline size_t rt_before_wrap(uint64_t capacity, uint64_t index, size_t size)
{
    size_t room = (capacity - (index & (capacity - 1))) * sizeof(struct rt_slot);
    return size < room ? size : room;
}

#endif
