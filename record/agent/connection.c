/* The agent's life: being loaded, taking orders, pausing, following a fork, and leaving. */
#include "agent/names.h"

#include "budget.h"
#include "machine/porter.h"
#include "target/own_filters.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct rt_live rt_live;
struct rt_agent rt_agent;
RT_EXPORTED struct rt_door RT_AGENT_DOOR;

static enum rt_stage parting_stage; /* while `is_leaving` */
static bool is_settling;
static uint64_t trusted_filters;
static struct rt_silence silence;

void rt_remark(enum rt_remark remark)
{
    if (rt_live.channel)
        rt_live.channel->remarks |= remark;
}

static void hook(void)
{
    rt_heap_check_for_ractors();
    if (!rt_agent.orders.is_paused) {
        rt_contexts_hook();
        rt_calls_hook();
        rt_collector_hook();
        rt_turns_hook();
    }
    rt_heap_hook();
}

static void unhook_all_but_heap(void)
{
    rt_calls_unhook();
    rt_contexts_unhook();
    rt_collector_unhook();
    rt_turns_unhook();
    rt_contexts_forget();
}

static void forget_everything(void)
{
    rt_contexts_forget();
    rt_names_forget();
    rt_heap_forget();
    rt_agent.is_broken = false;
}

static void start_leaving(enum rt_stage stage)
{
    rt_agent.is_leaving = true;
    rt_live.fast_context = 0;
    parting_stage = stage;
}

void rt_connection_leave(enum rt_stage stage)
{
    if (!rt_agent.is_connected || is_settling)
        return;
    start_leaving(stage);
    unhook_all_but_heap();
    if (rt_live.channel && stage == RT_STAGE_DONE) {
        rt_ring_try(RT_RECORD_PAUSE, 0, NULL, 0);
        is_settling = true;
        rt_live.channel->stage = RT_STAGE_SETTLING;
        rt_heap_settle();
        is_settling = false;
    }
    rt_heap_unhook();
    forget_everything();
    struct rt_channel *channel = rt_live.channel;
    rt_live.channel = NULL;
    rt_agent.is_connected = rt_agent.is_leaving = false;
    if (channel)
        channel->stage = stage;
    if (rt_turns_are_quiet())
        rt_channel_unmap(channel);
}

/* Closes the descriptor, unless it is no channel or its orders are still being written. */
static struct rt_channel *claim(int fd)
{
    struct rt_channel *channel = rt_channel_map(fd);
    if (!channel)
        return NULL;
    uint32_t stage = RT_STAGE_ORDERED;
    bool is_foreign = channel->stage >= stage &&
                      (channel->orders.size != sizeof *channel || channel->orders.pid != getpid());
    bool is_claimed =
        !is_foreign && atomic_compare_exchange_strong(&channel->stage, &stage, RT_STAGE_TRACING);
    if (is_foreign || stage >= RT_STAGE_ORDERED)
        close(fd);
    /* A process that slept through the recording finds the orders only now. */
    if (is_claimed && !channel->should_stop &&
        (int64_t)(rt_now() - channel->heartbeat) < (int64_t)RT_LONGEST_SILENCE)
        return channel;
    if (is_claimed)
        channel->stage = RT_STAGE_GAVE_UP;
    rt_channel_unmap(channel);
    return NULL;
}

static void use_channel(struct rt_channel *channel)
{
    rt_live.channel = channel;
    rt_live.head = rt_live.limit = 0;
    rt_live.is_ours = true;
}

/* The child has its parent's hooks and orders, and no channel. This may run in any hook. */
static void follow_fork(void)
{
    int saved_errno = errno;
    rt_live.is_ours = true;
    is_settling = false;
    forget_everything();
    RT_RUBY->pid = getpid();
    int fd = rt_agent.orders.follows_forks && !rt_agent.is_leaving
                 ? rt_offer_to(RT_RUBY_CHANNEL, rt_agent.orders.doorbell, trusted_filters)
                 : -1;
    use_channel(fd < 0 ? NULL : claim(fd));
    if (rt_live.channel) {
        /* The recorder assumed the parent's state, which may have changed since the fork. */
        rt_live.channel->switches = rt_live.channel->orders.is_paused != rt_agent.orders.is_paused;
    } else {
        start_leaving(RT_STAGE_GAVE_UP);
    }
    rt_turns_follow_fork();
    errno = saved_errno;
}

static bool is_tracing(void)
{
    if (!rt_agent.is_connected)
        return false;
    if (!rt_live.is_ours)
        follow_fork();
    if (rt_agent.is_leaving)
        return false;
    if (rt_live.channel->should_stop)
        start_leaving(RT_STAGE_DONE);
    else if (rt_silence_is_final(&silence, rt_live.channel->heartbeat))
        start_leaving(RT_STAGE_GAVE_UP);
    return !rt_agent.is_leaving;
}

static void check_at_safe_point(void *unused)
{
    (void)unused;
    if (rt_agent.is_connected && rt_context_is_main_ractor(rt_context_current()) && !is_tracing())
        rt_connection_leave(parting_stage);
}

void rt_connection_ask_for_check(void)
{
    rb_postponed_job_register_one(0, check_at_safe_point, NULL);
}

bool rt_connection_check(void)
{
    if (is_tracing())
        return true;
    if (rt_agent.is_connected && !is_settling)
        rt_connection_ask_for_check();
    return false;
}

static void start_tracing(bool is_at_start)
{
    hook();
    if (rt_agent.orders.is_paused)
        return;
    /* The frames of the `require` that loads the agent aren't the program's. */
    uint64_t context = rt_context_current();
    rt_context_enter_calls(context, rt_word(context + RT_LAYOUT->context_frame),
                           is_at_start ? RT_CONTEXT_NEW_FIBER : 0);
}

bool rt_connection_pause(bool is_paused)
{
    if (!rt_connection_check() || is_paused == rt_agent.orders.is_paused)
        return false;
    struct rt_channel *channel = rt_live.channel;
    unhook_all_but_heap();
    rt_heap_unhook();
    rt_agent.orders.is_paused = is_paused;
    if (is_paused) {
        rt_ring_put(RT_RECORD_PAUSE, rt_stamp(), 0, NULL, 0);
        rt_names_forget();
    }
    /* The recorder starts or stops its samples meanwhile. */
    uint32_t switches = ++channel->switches;
    for (struct rt_patience patience = {0}; channel->switches_seen != switches;)
        if (!rt_ring_nap(&patience, channel))
            break;
    start_tracing(false);
    return true;
}

/* Where a Thread object keeps the address of its struct, or 0. It is 0 in any Ractor but the main one, since
 * each has a main thread of its own. */
static size_t find_thread_data(const struct rt_ruby *ruby)
{
    uint64_t main_thread = rt_word(ruby->vm + ruby->layout.vm_main_thread);
    for (size_t offset = 16; offset <= 32; offset += 8)
        if (rt_word(rb_thread_main() + offset) == main_thread)
            return offset;
    return 0;
}

static void at_exit(VALUE unused)
{
    (void)unused;
    if (rt_live.is_ours && (rt_agent.orders.kinds & RT_TRACE_RETAINED) && is_tracing())
        rt_connection_leave(RT_STAGE_DONE);
}

bool rt_connection_take(int fd, bool is_at_start)
{
    struct rt_channel *channel = is_settling ? NULL : claim(fd);
    if (!channel)
        return false;
    /* The new recorder has made sure that the last one is gone. */
    if (!rt_live.is_ours)
        rt_turns_follow_fork();
    rt_connection_leave(RT_STAGE_GAVE_UP);
    rt_ruby_free_caches(RT_RUBY);
    rt_agent.orders = channel->orders;
    trusted_filters = rt_agent.orders.trusts_seccomp ? UINT64_MAX : rt_own_filter_count();
    RT_RUBY->pid = getpid();
    rt_agent.thread_data_offset = find_thread_data(RT_RUBY);
    if (!rt_agent.thread_data_offset || madvise(&rt_live, sizeof rt_live, MADV_WIPEONFORK)) {
        channel->remarks |= RT_REMARK_UNKNOWN_HOOKS;
        channel->stage = RT_STAGE_DONE;
        rt_channel_unmap(channel);
        return false;
    }
    static bool has_at_exit;
    if (!has_at_exit && (rt_agent.orders.kinds & RT_TRACE_RETAINED)) {
        rb_set_end_proc(at_exit, RUBY_FALSE);
        has_at_exit = true;
    }
    use_channel(channel);
    rt_agent.is_connected = true;
    start_tracing(is_at_start);
    return true;
}

static void mark(void *unused)
{
    (void)unused;
    rt_names_mark();
}

static void follow_moves(void *unused)
{
    (void)unused;
    rt_heap_follow_moves();
}

static void attach(void *fd);

static void set_up(void)
{
    static const struct ruby_data_type type = {"rtrace", mark, .compact = follow_moves};
    if (RT_AGENT_DOOR.entry)
        return;
    RT_AGENT_DOOR.entry = (uintptr_t)attach;
    rb_gc_register_mark_object(rb_data_typed_object_wrap(0, &rt_agent, &type));
    rt_api_define();
}

/* A postponed job, which any Ractor may run. Hooks are the Ractor's that adds them, so any other leaves the
 * orders alone, and the recorder asks again. */
static void attach(void *fd)
{
    int saved_errno = errno;
    struct rt_channel *channel = rt_channel_map((int)(intptr_t)fd);
    if (channel && channel->stage >= RT_STAGE_ORDERED && channel->orders.size == sizeof *channel) {
        const struct rt_ruby *ruby = &channel->orders.ruby;
        if (find_thread_data(ruby) || !rt_has_other_ractors(ruby)) {
            set_up();
            rt_connection_take((int)(intptr_t)fd, false);
        }
    }
    rt_channel_unmap(channel);
    errno = saved_errno;
}

/* The porter has loaded the agent into a running process. */
RT_EXPORTED void RT_AGENT_ENTRY(struct rt_porter *porter);
void RT_AGENT_ENTRY(struct rt_porter *porter)
{
    int image = atomic_exchange(&porter->image_fd, -1);
    if (image >= 0)
        close(image);
    attach((void *)(intptr_t)porter->channel_fd);
}

/* Ruby has loaded it, through RUBYOPT or for Rtrace.record. */
RT_EXPORTED void Init_rtrace_agent(void);
void Init_rtrace_agent(void)
{
    if (rb_ext_ractor_safe)
        rb_ext_ractor_safe(true);
    set_up();
    struct rt_invitation invitation;
    if (rt_agent.is_connected || !rt_invitation_read(&invitation) || !rt_invitation_is_ours(&invitation))
        return;
    int fd = rt_offer_to(RT_RUBY_CHANNEL, invitation.doorbell, invitation.trusted_filters);
    if (fd >= 0)
        rt_connection_take(fd, true);
}
