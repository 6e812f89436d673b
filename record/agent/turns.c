/* The hook for the GVL. It runs on any thread, mostly without the GVL, and may hold the scheduler's lock. */
#include "agent/agent.h"

static void *registration;
static bool is_inherited;
static bool names_its_thread; /* from 3.3 on, where it may run on another */

static bool claim_slot(struct rt_channel *channel, uint64_t *index)
{
    *index = channel->side_head;
    for (struct rt_patience patience = {0};;) {
        if ((int64_t)(*index - channel->side_tail) < RT_SIDE_SLOTS) {
            if (atomic_compare_exchange_weak(&channel->side_head, index, *index + 1))
                return true;
        } else if (!rt_ring_wait(&patience, channel)) {
            return false;
        }
    }
}

static uint64_t thread_address(const VALUE *thread)
{
    if (thread)
        return rt_word(*thread + rt_agent.thread_data_offset);
    uint64_t context = rt_word(rt_machine_own_thread_pointer() + (uint64_t)RT_RUBY->context_offset);
    return context ? rt_word(context + RT_LAYOUT->context_thread) : 0;
}

static void put_turn(struct rt_channel *channel, enum rt_turn turn, const VALUE *thread)
{
    uint64_t time = rt_stamp();
    uint64_t index;
    if (!claim_slot(channel, &index)) {
        channel->side_dropped++;
        return;
    }
    struct rt_side_slot *slot = &channel->side[index % RT_SIDE_SLOTS];
    slot->turn = turn;
    slot->time = time;
    slot->handle = thread ? *thread : rt_machine_own_thread_pointer();
    /* A thread that has let go of the GVL for the last time can be freed at any moment. */
    slot->thread = turn == RT_TURN_READY || turn == RT_TURN_RESUMED ? thread_address(thread) : 0;
    atomic_store_explicit(&slot->sequence, (uint32_t)index + 1, memory_order_release);
}

static void on_turn(uint32_t kind, const VALUE *thread, void *data)
{
    (void)data;
    rt_live.side_users++;
    struct rt_channel *channel = rt_live.side_channel;
    if (channel && !channel->should_stop)
        put_turn(channel,
                 kind == RUBY_THREAD_READY       ? RT_TURN_READY
                 : kind == RUBY_THREAD_RESUMED   ? RT_TURN_RESUMED
                 : kind == RUBY_THREAD_SUSPENDED ? RT_TURN_SUSPENDED
                                                 : RT_TURN_EXITED,
                 names_its_thread ? thread : NULL);
    /* If nothing else is traced, only this can notice a fork, or the recorder's end. */
    if (kind == RUBY_THREAD_RESUMED && rt_agent.is_connected &&
        (!rt_live.is_ours || (channel && (channel->should_stop ||
                                          (int64_t)(rt_now() - channel->heartbeat) > (int64_t)RT_SECOND))))
        rt_connection_ask_for_check();
    rt_live.side_users--;
}

void rt_turns_hook(void)
{
    if (!(rt_agent.orders.kinds & RT_TRACE_GVL))
        return;
    names_its_thread = strverscmp(RT_RUBY->version, "3.3") >= 0;
    if (!rb_internal_thread_add_event_hook || (!names_its_thread && !RT_RUBY->context_offset)) {
        rt_remark(RT_REMARK_NO_GVL_HOOK);
        return;
    }
    VALUE self = rb_thread_current();
    put_turn(rt_live.channel, RT_TURN_RESUMED, names_its_thread ? &self : NULL);
    rt_live.side_channel = rt_live.channel;
    if (!registration)
        registration = rb_internal_thread_add_event_hook(
            on_turn, RUBY_THREAD_READY | RUBY_THREAD_RESUMED | RUBY_THREAD_SUSPENDED | RUBY_THREAD_EXITED,
            NULL);
}

void rt_turns_unhook(void)
{
    rt_live.side_channel = NULL;
    /* Removing takes a lock that a thread of the parent's may have held at the fork, so there it stays, idle.
     */
    if (registration && !is_inherited) {
        rb_internal_thread_remove_event_hook(registration);
        registration = NULL;
    }
}

bool rt_turns_are_quiet(void)
{
    return !rt_live.side_users;
}

void rt_turns_follow_fork(void)
{
    is_inherited = registration != NULL;
    if (is_inherited && rt_live.channel && !rt_agent.orders.is_paused)
        rt_turns_hook();
}
