#include "agent/patience.h"

#include "budget.h"

#include <errno.h>

enum {
    NAP = 100 * 1000,
    /* About two seconds. Naps are counted, not timed, so that Ctrl-Z on both programs is no silence. */
    NAP_LIMIT = 12000,
    /* After these, naps are longer, or hundreds of waiting threads would leave the recorder no processor. */
    SHORT_NAP_LIMIT = 20,
    LONG_NAP = 2 * 1000 * 1000,
    LONG_NAP_WEIGHT = 13,
};

/* Of the time between two looks no more than this counts, in case both programs were stopped. */
static const uint64_t longest_look = 500 * RT_MILLISECOND;

static _Atomic uint64_t silent_heartbeat;

bool rt_patience_is_spent(uint64_t heartbeat)
{
    return heartbeat == silent_heartbeat;
}

bool rt_patience_nap(struct rt_patience *patience, uint64_t heartbeat)
{
    if (heartbeat != patience->heartbeat)
        *patience = (struct rt_patience){heartbeat, .short_naps = patience->short_naps};
    bool is_short = patience->short_naps < SHORT_NAP_LIMIT;
    patience->short_naps += is_short;
    patience->naps += is_short ? 1 : LONG_NAP_WEIGHT;
    if (patience->naps > NAP_LIMIT)
        silent_heartbeat = heartbeat;
    if (rt_patience_is_spent(heartbeat))
        return false;
    int saved_errno = errno;
    nanosleep(&(struct timespec){.tv_nsec = is_short ? NAP : LONG_NAP}, NULL);
    errno = saved_errno;
    return true;
}

bool rt_silence_is_final(struct rt_silence *silence, uint64_t heartbeat)
{
    uint64_t now = rt_read_clock(CLOCK_MONOTONIC_COARSE);
    uint64_t length = silence->length + RT_MIN(now - silence->last_look, longest_look);
    *silence = (struct rt_silence){heartbeat, now, heartbeat == silence->heartbeat ? length : 0};
    return silence->length > RT_LONGEST_SILENCE;
}
