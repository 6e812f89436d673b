/* The agent: the code that runs inside a traced Ruby. It names what it sees with the recorder's own decoder,
 * so what is in the ring stays whole if the process is killed or calls exec the next moment.
 *
 * All but the GVL's hook runs under the main Ractor's lock, which is what keeps this state safe. A hook never
 * allocates a Ruby object, calls Ruby code, releases the GVL or changes errno. */
#ifndef RT_AGENT_AGENT_H
#define RT_AGENT_AGENT_H

#include "agent/offer.h"
#include "agent/patience.h"
#include "agent/ruby_api.h"
#include "machine/cache_lines.h"
#include "machine/inside.h"
#include "units.h"

/* The kernel zeroes this page in a forked child, which is how the child notices, whatever made it. */
struct rt_live {
    /* The fiber whose calls may be written with no further check while `head` is below `limit`; or 0. */
    _Alignas(4096) uint64_t fast_context;
    uint64_t frames_start; /* that fiber's */
    uint64_t probed_from;  /* its machine stack is known to have room below this */
    uint64_t head;
    uint64_t limit;
    struct rt_channel *channel;
    bool is_ours;

    _Atomic(struct rt_channel *) side_channel; /* for the GVL's hook */
    _Atomic unsigned side_users;
};

struct rt_agent {
    struct rt_orders orders; /* `is_paused` and `kinds` follow what is traced now */
    bool is_connected;       /* or was, in the parent */
    bool is_leaving;
    bool is_broken;   /* the last record was dropped */
    uint64_t context; /* as last written, or 0 */
    size_t thread_data_offset;
};

extern RT_HIDDEN struct rt_live rt_live;
extern RT_HIDDEN struct rt_agent rt_agent;

#define RT_RUBY (&rt_agent.orders.ruby)
#define RT_LAYOUT (&rt_agent.orders.ruby.layout)

static inline uint64_t rt_word(uint64_t address)
{
    return *(const uint64_t *)address;
}

static inline bool rt_has_other_ractors(const struct rt_ruby *ruby)
{
    return rt_has(ruby->layout.vm_ractors) &&
           rt_word(ruby->main_ractor + ruby->layout.ractor_node) != ruby->vm + ruby->layout.vm_ractors;
}

static inline uint64_t rt_stamp(void)
{
    return rt_agent.orders.uses_ticks ? rt_machine_ticks() : rt_now();
}

static inline VALUE rt_truth(bool value)
{
    return value ? RUBY_TRUE : RUBY_FALSE;
}

static inline void rt_hook(ruby_hook *hook, uint32_t kinds)
{
    rb_add_event_hook2(hook, kinds, RUBY_FALSE, RUBY_HOOK_SAFE | RUBY_HOOK_RAW_ARG);
}

/* connection.c: the life of a recording */

/* Whether to trace now. Follows a fork, and starts to leave when the recorder says so or falls silent. */
bool rt_connection_check(void);
/* Has Ruby call rt_connection_check, and finish leaving, at its next safe point. Any thread may ask. */
void rt_connection_ask_for_check(void);
/* These need a safe point. */
bool rt_connection_take(int fd, bool is_at_start);
bool rt_connection_pause(bool is_paused);
void rt_connection_leave(enum rt_stage stage);
void rt_remark(enum rt_remark remark);

/* ring.c */

/* Naps once. False if the recorder has stopped, or has been silent for too long to wait for. */
bool rt_ring_nap(struct rt_patience *patience, struct rt_channel *channel);
/* The same, for room in a ring, if the orders are to wait. */
bool rt_ring_wait(struct rt_patience *patience, struct rt_channel *channel);
/* Makes sure of room for one call, and sets `limit`. If there is none, the event counts as dropped. */
bool rt_ring_open(void);
/* False, and the event counts as dropped, if it or an earlier part of it doesn't fit. */
bool rt_ring_put(enum rt_record kind, uint64_t time, uint32_t value, const void *payload, size_t size);
/* For a record that stands alone and can be tried again. */
bool rt_ring_try(enum rt_record kind, uint32_t value, const void *payload, size_t size);
/* Counts an event that can't be written. */
void rt_ring_drop(void);

static inline void rt_ring_put_call(enum rt_record kind, uint64_t time, uint32_t value, uint64_t position)
{
    uint64_t head = rt_live.head;
    struct rt_channel *channel = rt_live.channel;
    struct rt_slot *slot = &channel->slots[head % RT_RING_SLOTS];
    *slot = (struct rt_slot){time, value, (uint32_t)position << RT_RECORD_BITS | kind};
    /* The ring is larger than the caches, and the side ring comes after it. */
    rt_machine_prepare_write((const char *)slot + 1024);
    rt_live.head = ++head;
    atomic_store_explicit(&channel->head, head, memory_order_release);
}

/* contexts.c: which thread and fiber runs */

/* The start of every event: false if it isn't to be written. `flags` are rt_context_flags. */
bool rt_context_enter(uint64_t context, unsigned flags);
/* Also sends the calls that are open from `frame` outwards, if the recorder lacks them. */
bool rt_context_enter_calls(uint64_t context, uint64_t frame, unsigned flags);
/* The recorder knows nothing of any fiber any more. */
void rt_contexts_forget(void);
uint64_t rt_context_current(void);
bool rt_context_is_main_ractor(uint64_t context);
/* False, for good, if struct ruby_event doesn't fit this Ruby. */
bool rt_event_is_understood(struct ruby_event *event);
void rt_contexts_hook(void);
void rt_contexts_unhook(void);

/* calls.c */

void rt_calls_hook(void);
void rt_calls_unhook(void);

/* frames.c: a fiber's frames, read in place */

static inline uint64_t rt_frames_start(uint64_t context)
{
    return rt_word(context + RT_LAYOUT->context_stack) + rt_word(context + RT_LAYOUT->context_stack_size) * 8;
}

static inline uint64_t rt_frame_ep(uint64_t frame)
{
    return rt_word(frame + RT_LAYOUT->frame_ep);
}

static inline uint32_t rt_frame_magic(uint64_t frame)
{
    return (uint32_t)rt_word(rt_frame_ep(frame)) & RT_LAYOUT->magic_mask;
}

/* A method entry, something that hides one, or 0. */
static inline uint64_t rt_holder_at(uint64_t ep)
{
    return rt_word(ep - 16);
}

/* The entry of the method that an environment is in, or 0. Without `climbs`, only its very own. */
uint64_t rt_entry_at(uint64_t ep, bool climbs);

/* For a block's frame: whether define_method has made it a method's. */
static inline bool rt_frame_is_block_method(uint64_t frame)
{
    return rt_holder_at(rt_frame_ep(frame)) && rt_entry_at(rt_frame_ep(frame), false);
}

/* The name under which this frame's call is traced. */
uint32_t rt_frames_call_name(uint64_t frame);
/* Whether the fiber has yet to run any code. */
bool rt_frames_are_empty(uint64_t context);
bool rt_frames_send_open_calls(uint64_t context, uint64_t frame);
bool rt_frames_send_stack(uint64_t context);
/* The recorder's last stack is void. */
void rt_frames_forget(void);

/* collector.c */

void rt_collector_hook(void);
void rt_collector_unhook(void);

/* heap.c: allocations, and the objects that stay alive */

/* These follow `kinds` and `is_paused`. */
void rt_heap_hook(void);
void rt_heap_unhook(void);
/* Drops what can't be traced beside the Ractors that exist. */
void rt_heap_check_for_ractors(void);
/* Runs the collector, and tells the recorder that what is left is retained. */
void rt_heap_settle(void);
void rt_heap_forget(void);
void rt_heap_follow_moves(void);

/* turns.c: the GVL */

void rt_turns_hook(void);
void rt_turns_unhook(void);
/* For a thread that has the GVL and is about to run its block. */
void rt_turns_begin_thread(void);
/* False if a thread may still be writing to the channel. */
bool rt_turns_are_quiet(void);
void rt_turns_follow_fork(void);

/* api.c */

void rt_api_define(void);
/* Writes a record with a Ruby String, or with no text for anything else. */
bool rt_api_put_text(enum rt_record kind, uint64_t number, VALUE string);

#endif
