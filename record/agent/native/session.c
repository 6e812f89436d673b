#include "agent/native/session.h"

#include "budget.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

struct rt_session rt_session;
struct rt_beacon rt_beacon;
_Atomic bool rt_session_is_confined;

/* A child goes on from its parent's count. */
static _Atomic uint64_t last_number;

void rt_hush_begin(struct rt_hush *hush)
{
    /* The kernel kills a thread that causes one of these while it is blocked. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked;
    hush->saved_errno = errno;
    sigfillset(&blocked);
    for (size_t index = 0; index < RT_COUNT(faults); index++)
        sigdelset(&blocked, faults[index]);
    pthread_sigmask(SIG_BLOCK, &blocked, &hush->signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hush->cancel_state);
}

void rt_hush_end(const struct rt_hush *hush)
{
    pthread_setcancelstate(hush->cancel_state, NULL);
    errno = hush->saved_errno;
    pthread_sigmask(SIG_SETMASK, &hush->signals, NULL);
}

static bool wipe_on_fork(void)
{
    return madvise(&rt_session, sizeof rt_session, MADV_WIPEONFORK) == 0;
}

void rt_session_read_environment(void)
{
    int saved_errno = errno;
    struct rt_invitation invitation;
    if (!rt_beacon.serial && rt_invitation_read(&invitation) && wipe_on_fork()) {
        rt_beacon.invitation = invitation;
        rt_beacon.serial = 1;
        rt_beacon.is_on = 1;
    }
    errno = saved_errno;
}

static bool is_current(void)
{
    return rt_session.number && rt_session.serial == rt_beacon.serial;
}

bool rt_session_is_open(void)
{
    /* One that has met no recorder is current for a moment before it is over. */
    return is_current() && !rt_session.is_over && rt_session.channel_count;
}

static void begin_generation(void)
{
    rt_session.generation = ++last_number;
}

/* The channels stay mapped, since other threads may be writing. Their pages are given back. */
void rt_session_end(enum rt_stage stage)
{
    if (!rt_session.number || atomic_exchange(&rt_session.is_over, true))
        return;
    int saved_errno = errno;
    rt_beacon.is_on = 0;
    if (!is_current())
        rt_beacon.is_on = 1;
    begin_generation();
    for (uint32_t index = 0; index < rt_session.channel_count; index++) {
        struct rt_rings *channel = rt_session.channels[index];
        channel->stage = stage;
        if (stage == RT_STAGE_GAVE_UP)
            madvise(channel->slots, sizeof channel->slots, MADV_REMOVE);
    }
    errno = saved_errno;
}

void rt_session_confine(void)
{
    if (rt_beacon.invitation.trusted_filters >= UINT32_MAX || rt_session_is_confined)
        return;
    rt_session_catch_up();
    rt_session_is_confined = true;
    rt_session_end(RT_STAGE_CONFINED);
}

void rt_session_unmap(void)
{
    while (rt_session.channel_count)
        munmap(rt_session.channels[--rt_session.channel_count], sizeof(struct rt_rings));
}

/* Few threads get large rings, and many get small ones. */
static uint32_t ring_count_of(uint32_t channel_index)
{
    return channel_index == 0 && rt_session_role == RT_ROLE_CALLS ? 4
           : channel_index < 2                                    ? 16
                                                                  : RT_RINGS_LIMIT;
}

static bool add_channel(void)
{
    const struct rt_invitation *invitation = &rt_beacon.invitation;
    uint32_t count = rt_session.channel_count;
    int fd = count < RT_CHANNEL_LIMIT && !(count && rt_patience_is_spent(rt_session.channels[0]->heartbeat))
                 ? rt_offer_to(RT_RINGS_CHANNEL, invitation->doorbell, invitation->trusted_filters)
                 : -1;
    if (fd < 0)
        return false;
    struct rt_rings *channel = rt_channel_map_sized(fd, sizeof *channel);
    close(fd);
    if (!channel)
        return false;
    /* A signal handler may fork in the middle of a write, which the child then finishes. */
    madvise(channel, sizeof *channel, MADV_DOFORK);
    madvise(channel, sizeof *channel, MADV_DONTDUMP);
    channel->role = rt_session_role;
    channel->ring_count = ring_count_of(count);
    channel->stage = RT_STAGE_TRACING;
    if (!count)
        rt_session.orders = channel->orders;
    rt_session.channels[count] = channel;
    rt_session.channel_count = count + 1;
    return true;
}

static void begin_session(void)
{
    rt_session_end(RT_STAGE_GAVE_UP);
    rt_session.number = 0;
    rt_session.channel_count = 0;
    rt_session.serial = rt_beacon.serial;
    begin_generation();
    bool is_met = rt_session.serial && rt_invitation_is_ours(&rt_beacon.invitation) && add_channel();
    rt_session.is_over = false;
    rt_session.number = ++last_number;
    if (!is_met)
        rt_session_end(RT_STAGE_GAVE_UP);
}

static bool find_free_ring(struct rt_place *place)
{
    for (uint32_t each = 0; each < rt_session.channel_count; each++) {
        struct rt_rings *channel = rt_session.channels[each];
        for (uint32_t index = 0; index < ring_count_of(each); index++) {
            if (channel->states[index] != RT_RING_FREE)
                continue;
            channel->states[index] = RT_RING_CLAIMED;
            *place = (struct rt_place){channel, index, rt_session.number};
            return true;
        }
    }
    return false;
}

static bool claim_under_lock(struct rt_place *place)
{
    rt_session_read_environment();
    if (!is_current())
        begin_session();
    if (rt_session.is_over)
        return false;
    if (find_free_ring(place))
        return true;
    /* Or each new thread would wait in turn for a recorder that doesn't answer. */
    uint64_t heartbeat = rt_session.channels[0]->heartbeat;
    if (heartbeat != rt_session.refused_at && !add_channel())
        rt_session.refused_at = rt_session.channels[0]->heartbeat;
    return find_free_ring(place);
}

bool rt_session_claim(struct rt_place *place)
{
    if (rt_session_is_confined || (is_current() && rt_session.is_over))
        return false;
    struct rt_hush hush;
    rt_hush_begin(&hush);
    /* Before the lock, which a child must not inherit. */
    bool is_claimed = rt_session.number || wipe_on_fork();
    if (is_claimed) {
        pthread_mutex_lock(&rt_session.lock);
        is_claimed = claim_under_lock(place);
        pthread_mutex_unlock(&rt_session.lock);
    } else {
        rt_beacon.is_on = 0;
    }
    rt_hush_end(&hush);
    return is_claimed;
}

void rt_session_count_drops(uint64_t count)
{
    if (rt_session_is_open())
        rt_session.channels[0]->dropped += count;
}

void rt_session_catch_up(void)
{
    if (!rt_session_is_open() || rt_patience_is_spent(rt_session.channels[0]->heartbeat))
        return;
    struct rt_hush hush;
    rt_hush_begin(&hush);
    struct rt_rings *channel = rt_session.channels[0];
    uint64_t generation = rt_session.generation;
    uint64_t request = ++channel->requests;
    for (struct rt_patience patience = {0}; channel->requests_done < request;)
        if (channel->should_stop || !rt_patience_nap(&patience, channel->heartbeat))
            break;
    if (channel->requests_done >= request)
        rt_session.code_generation = generation;
    rt_hush_end(&hush);
}

/* The recorder may be writing the list, which the version shows afterwards. */
#define LISTED(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

static bool is_listed(const struct rt_rings *channel, uint64_t address)
{
    uint32_t version = channel->code_version;
    uint32_t low = 0;
    uint32_t high = LISTED(channel->code_count);
    high = RT_MIN(high, RT_CODE_RANGE_LIMIT);
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *(LISTED(channel->code[middle].start) <= address ? &low : &high) = middle;
    }
    bool is_within =
        high && LISTED(channel->code[low].start) <= address && address < LISTED(channel->code[low].end);
    return is_within && version % 2 == 0 && version == channel->code_version;
}

/* While a thread unloads, another may load new code at the same addresses. Not while it runs destructors. */
void rt_session_show_code(uint64_t address, bool is_unloading)
{
    if (rt_session_is_open() &&
        (rt_session.code_generation != rt_session.generation || (rt_session.unloads && !is_unloading) ||
         !is_listed(rt_session.channels[0], address)))
        rt_session_catch_up();
}

void rt_session_begin_unload(void)
{
    rt_session.unloads++;
    begin_generation();
    rt_session_catch_up();
}

void rt_session_end_unload(void)
{
    begin_generation();
    /* A destructor may have forked. */
    if (rt_session.unloads)
        rt_session.unloads--;
}
