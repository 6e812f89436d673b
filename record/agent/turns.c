/* The hook for the GVL. It runs on any thread, mostly without the GVL, and may hold the scheduler's lock. */
#include "agent/agent.h"

#include "budget.h"

#include <errno.h>

static void *registration;
static bool is_inherited;
static bool names_its_thread; /* from 3.3 on, where it may run on another */
/* Some of the live threads that the recorder knows by their objects. */
static _Atomic VALUE known[1024];

static _Atomic VALUE *known_slot(VALUE thread)
{
    return &known[thread * 0x9e3779b97f4a7c15 >> 54];
}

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

/* A thread that is ready doesn't hold the GVL, and another may be compacting the heap. Ruby then protects its
 * pages, and answers a fault by moving objects back, which it can't do beside the collector. */
static uint64_t address_of_ready(VALUE thread)
{
    if (atomic_load_explicit(known_slot(thread), memory_order_relaxed) == thread)
        return 0;
    int saved_errno = errno;
    uint64_t address = rt_memory_word(RT_RUBY->pid, thread + rt_agent.thread_data_offset);
    errno = saved_errno;
    return address;
}

static uint64_t thread_address(enum rt_turn turn, const VALUE *thread)
{
    /* A thread that has let go of the GVL for the last time can be freed at any moment. */
    if (turn != RT_TURN_READY && turn != RT_TURN_RESUMED)
        return 0;
    if (thread)
        return turn == RT_TURN_READY ? address_of_ready(*thread)
                                     : rt_word(*thread + rt_agent.thread_data_offset);
    uint64_t context = rt_word(rt_machine_own_thread_pointer() + (uint64_t)RT_RUBY->context_offset);
    return context ? rt_word(context + RT_LAYOUT->context_thread) : 0;
}

static void put_turn(struct rt_channel *channel, enum rt_turn turn, const VALUE *thread)
{
    uint64_t time = rt_stamp();
    uint64_t address = thread_address(turn, thread);
    uint64_t index;
    if (thread && turn == RT_TURN_EXITED)
        atomic_store_explicit(known_slot(*thread), 0, memory_order_relaxed);
    if (!claim_slot(channel, &index)) {
        channel->side_dropped++;
        return;
    }
    struct rt_side_slot *slot = &channel->side[index % RT_SIDE_SLOTS];
    slot->turn = turn;
    slot->time = time;
    slot->handle = thread ? *thread : rt_machine_own_thread_pointer();
    slot->thread = address;
    atomic_store_explicit(&slot->sequence, (uint32_t)index + 1, memory_order_release);
    if (thread && address)
        atomic_store_explicit(known_slot(*thread), *thread, memory_order_relaxed);
}

/* Ruby 3.2 tells the kernel thread which thread it runs only after that one's first turn has begun. Until
 * then, one that is being reused still has the context of the last, which may have been freed. */
static bool is_before_first_turn(uint32_t kind)
{
    return !names_its_thread && (kind & (RUBY_THREAD_READY | RUBY_THREAD_RESUMED)) && !ruby_native_thread_p();
}

static void on_turn(uint32_t kind, const VALUE *thread, void *data)
{
    (void)data;
    if (is_before_first_turn(kind))
        return;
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

void rt_turns_begin_thread(void)
{
    if (!names_its_thread && rt_live.side_channel)
        put_turn(rt_live.side_channel, RT_TURN_RESUMED, NULL);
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
    for (size_t index = 0; index < RT_COUNT(known); index++)
        known[index] = 0;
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
