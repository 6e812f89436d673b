/* The hooks for calls, returns and raises. Each call and return says how deep its frame is, because Ruby
 * doesn't report every return; the recorder mends that, and does all the filtering. */
#include "agent/names.h"

enum {
    GAP_LIMIT = 32,
    GAP_UNKNOWN
};

/* The fast path calls nothing but as its last act, and so needs no frame and saves few registers. */
#define FAST static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))

/* The layout's numbers as the fast path wants them. */
static struct {
    uint64_t kind_mask; /* of an object's flags */
    uint64_t entry_kind;
    uint32_t other_call_magic; /* of the frames besides methods' that are traced calls */
} ready;

FAST bool is_fast(const struct ruby_event *event)
{
    return __builtin_expect(event->context == rt_live.fast_context && rt_live.head < rt_live.limit, 1);
}

/* A hook's frames are the deepest, so that is where a program that overflows its machine stack would do it.
 * Ruby then jumps out past its own clean-up, and no hook runs on that thread again, the program's included.
 * So a call probes further down, where the overflow is raised cleanly, a few frames early. */
FAST void probe_if_deeper(void)
{
    uint64_t stack_pointer = (uintptr_t)__builtin_dwarf_cfa();
    if (__builtin_expect(stack_pointer < rt_live.probed_from, 0)) {
        rt_machine_probe_stack();
        rt_live.probed_from = stack_pointer;
    }
}

/* A stack overflow unwinds without returns, and frames of other kinds may then stand where those calls stood.
 * So each call says how many such frames are between it and the call that it is really in. */
FAST uint32_t gap_from(uint64_t caller, bool may_call)
{
    const struct rt_layout *layout = RT_LAYOUT;
    uint32_t gap = 0;
    for (; caller < rt_live.frames_start; caller += layout->frame_size) {
        uint32_t magic = rt_frame_magic(caller);
        if (__builtin_expect(magic == layout->magic_method, 1) || magic == ready.other_call_magic)
            break;
        if (magic == layout->magic_block && rt_holder_at(rt_frame_ep(caller))) {
            if (!may_call)
                return GAP_UNKNOWN;
            if (rt_frame_is_block_method(caller))
                break;
        }
        if (++gap == GAP_LIMIT)
            break;
    }
    return gap;
}

/* A C method has no frame yet. */
FAST uint64_t caller_of(const struct ruby_event *event, enum rt_record kind)
{
    return event->frame + (kind == RT_RECORD_CALL ? RT_LAYOUT->frame_size : 0);
}

FAST void put(const struct ruby_event *event, enum rt_record kind, uint32_t value, bool uses_ticks)
{
    uint64_t time = uses_ticks ? rt_machine_ticks() : rt_now();
    rt_ring_put_call(kind, time, value, (rt_live.frames_start - event->frame) / 8);
}

APART void put_call_slowly(const struct ruby_event *event, enum rt_record kind, uint32_t name)
{
    put(event, kind, gap_from(caller_of(event, kind), true) << RT_NAME_BITS | name,
        rt_agent.orders.uses_ticks);
}

FAST void put_call(const struct ruby_event *event, enum rt_record kind, uint32_t name)
{
    uint32_t gap = rt_agent.orders.uses_ticks ? gap_from(caller_of(event, kind), false) : GAP_UNKNOWN;
    if (__builtin_expect(gap == GAP_UNKNOWN, 0))
        put_call_slowly(event, kind, name);
    else
        put(event, kind, gap << RT_NAME_BITS | name, true);
}

/* `caller` is the innermost frame that was open before this event, or 0 if that isn't clear. */
static bool enter(struct ruby_event *event, uint64_t caller)
{
    return rt_event_is_understood(event) && rt_context_enter_calls(event->context, caller, 0);
}

FAST struct rt_key c_key_of(const struct ruby_event *event)
{
    return (struct rt_key){0, event->owner, event->id, RT_KEY_C_METHOD};
}

APART void call_slowly(struct ruby_event *event, enum rt_record kind)
{
    rt_machine_probe_stack();
    if (!enter(event, caller_of(event, kind)))
        return;
    uint32_t name = kind == RT_RECORD_CALL ? rt_frames_call_name(event->frame)
                                           : rt_names_get(c_key_of(event), 0, false)->id;
    if (!rt_agent.is_broken)
        put_call_slowly(event, kind, name);
}

FAST uint32_t known_name(uint64_t frame)
{
    uint64_t entry = rt_holder_at(rt_frame_ep(frame));
    if (!entry || (rt_word(entry) & ready.kind_mask) != ready.entry_kind)
        return 0;
    return rt_key_id(rt_key_for(RT_KEY_CALL, rt_word(frame + RT_LAYOUT->frame_iseq), entry));
}

FAST void on_any_call(struct ruby_event *event, enum rt_record kind)
{
    uint32_t name = 0;
    if (is_fast(event)) {
        probe_if_deeper();
        name = kind == RT_RECORD_CALL ? known_name(event->frame) : rt_key_id(c_key_of(event));
    }
    if (__builtin_expect(name, 1))
        put_call(event, kind, name);
    else
        call_slowly(event, kind);
}

APART void on_call(struct ruby_event *event)
{
    on_any_call(event, RT_RECORD_CALL);
}

APART void on_c_call(struct ruby_event *event)
{
    on_any_call(event, RT_RECORD_C_CALL);
}

FAST void put_return(const struct ruby_event *event, bool uses_ticks)
{
    /* Only for define_method does Ruby pass the method's name. */
    if (event->kind == RUBY_EVENT_RETURN)
        put(event, RT_RECORD_RETURN, event->id != 0, uses_ticks);
    else
        put(event, RT_RECORD_C_RETURN, rt_frame_magic(event->frame) == RT_LAYOUT->magic_cfunc, uses_ticks);
}

APART void return_slowly(struct ruby_event *event)
{
    if (is_fast(event) || enter(event, 0))
        put_return(event, rt_agent.orders.uses_ticks);
}

static void on_event(VALUE data, struct ruby_event *event)
{
    (void)data;
    if (event->kind == RUBY_EVENT_CALL)
        on_call(event);
    else if (event->kind == RUBY_EVENT_C_CALL)
        on_c_call(event);
    else if (is_fast(event) && __builtin_expect(rt_agent.orders.uses_ticks, 1))
        put_return(event, true);
    else
        return_slowly(event);
}

static void on_raise(VALUE data, struct ruby_event *event)
{
    (void)data;
    if (!rt_event_is_understood(event) || !rt_context_enter(event->context, 0) ||
        !rt_frames_send_stack(event->context))
        return;
    VALUE klass = rt_is_pointer(event->data) ? rb_class_real(rt_word(event->data + 8)) : 0;
    uint32_t name = rt_names_of_class(klass);
    rt_ring_put(RT_RECORD_RAISE, rt_stamp(), name, NULL, 0);
}

void rt_calls_hook(void)
{
    const struct rt_layout *layout = RT_LAYOUT;
    unsigned kinds = rt_agent.orders.kinds;
    ready.kind_mask = layout->type_mask | (uint64_t)RT_INTERNAL_KIND_MASK << layout->internal_shift;
    ready.entry_kind = layout->type_internal | (uint64_t)layout->internal_entry << layout->internal_shift;
    ready.other_call_magic = kinds & RT_TRACE_C_CALLS ? layout->magic_cfunc : layout->magic_method;
    if (kinds & RT_TRACE_RAISE)
        rt_hook(on_raise, RUBY_EVENT_RAISE);
    /* One hook for all four, since Ruby walks its list of hooks at each event. */
    if (kinds & RT_TRACE_ANY_CALLS)
        rt_hook(on_event, (kinds & RT_TRACE_CALLS ? RUBY_EVENT_CALL | RUBY_EVENT_RETURN : 0) |
                              (kinds & RT_TRACE_C_CALLS ? RUBY_EVENT_C_CALL | RUBY_EVENT_C_RETURN : 0));
}

void rt_calls_unhook(void)
{
    rb_remove_event_hook(on_event);
    rb_remove_event_hook(on_raise);
}
