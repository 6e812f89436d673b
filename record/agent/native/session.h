/* One library's connection to the recorder. Each library that links this has its own. Any thread may call any
 * of it, from a signal handler too; it never allocates from the heap or changes errno. */
#ifndef RT_AGENT_NATIVE_SESSION_H
#define RT_AGENT_NATIVE_SESSION_H

#include "agent/native/rings.h"
#include "agent/patience.h"
#include "machine/inside.h"

#include <pthread.h>
#include <signal.h>

/* The kernel zeroes this in a forked child, which so begins a session of its own. */
struct rt_session {
    /* Changes whenever threads must leave their fast paths: at a fork, at the end, and when code may be gone.
     */
    _Alignas(4096) _Atomic uint64_t generation;
    struct rt_rings_orders orders;
    _Atomic uint64_t number; /* no other session has it, here or in a parent; 0 before the first */
    _Atomic bool is_over;
    _Atomic bool has_vforked;
    uint32_t serial; /* the beacon's */

    _Alignas(64) pthread_mutex_t lock; /* zeros leave it unlocked */
    _Atomic uint32_t unloads;          /* that are going on */
    _Atomic uint64_t code_generation;  /* at which the recorder last listed the code */
    uint64_t refused_at;               /* the heartbeat when a channel last couldn't be had */
    _Atomic uint32_t channel_count;
    struct rt_rings *channels[RT_CHANNEL_LIMIT];
};

extern RT_HIDDEN struct rt_session rt_session;
extern RT_HIDDEN struct rt_beacon rt_beacon;
/* No system call is safe any more, here or in a forked child. */
extern RT_HIDDEN _Atomic bool rt_session_is_confined;
/* The library defines this. */
extern RT_HIDDEN const enum rt_role rt_session_role;

static inline uint64_t rt_session_stamp(void)
{
    return rt_session.orders.uses_ticks ? rt_machine_ticks() : rt_now();
}

/* Around what waits or takes the lock: no handler runs, the thread isn't cancelled, and errno is put back. */
struct rt_hush {
    sigset_t signals;
    int cancel_state;
    int saved_errno;
};

void rt_hush_begin(struct rt_hush *hush);
void rt_hush_end(const struct rt_hush *hush);

/* Takes the environment's invitation, if it hasn't been looked for yet. */
void rt_session_read_environment(void);
/* Whether a session has begun, is the invited one, and isn't over. */
bool rt_session_is_open(void);

struct rt_place {
    struct rt_rings *channel;
    uint32_t index;
    uint64_t session; /* its number */
};

/* Claims a ring, meeting the recorder if need be. False if there is none to be had. */
bool rt_session_claim(struct rt_place *place);
void rt_session_end(enum rt_stage stage);
/* Ends it for good, unless the user trusts every seccomp filter. */
void rt_session_confine(void);
/* After the end, once no thread can be using the channels. */
void rt_session_unmap(void);
/* Counts events that there was no ring for. */
void rt_session_count_drops(uint64_t count);

/* Waits until the recorder has read all that was written, and then the process's map. */
void rt_session_catch_up(void);
/* Sees to it that the recorder can name this address. `is_unloading` is whether this very thread is. */
void rt_session_show_code(uint64_t address, bool is_unloading);
/* Around dlclose. */
void rt_session_begin_unload(void);
void rt_session_end_unload(void);

#endif
