/* The hooks for calls, returns and raises. Each call and return says how deep its frame is, because Ruby
 * doesn't report every return; the recorder mends that, and does all the filtering. */
#include "agent/names.h"

enum {
    GAP_LIMIT = 32
};

static inline bool is_fast(const struct ruby_event *event)
{
    return __builtin_expect(event->context == rt_live.fast_context && rt_live.head < rt_live.limit, 1);
}

static inline uint64_t position_of(const struct ruby_event *event)
{
    return (rt_live.frames_start - event->frame) / 8;
}

/* A stack overflow unwinds without returns, and frames of other kinds may then stand where those calls stood.
 * So each call says how many such frames are between it and the call that it is really in. */
static inline uint32_t with_gap(uint32_t name, uint64_t caller)
{
    const struct rt_layout *layout = RT_LAYOUT;
    uint32_t gap = 0;
    for (; gap < GAP_LIMIT && caller < rt_live.frames_start; gap++, caller += layout->frame_size) {
        uint32_t magic = rt_frame_magic(caller);
        if (magic == layout->magic_method ||
            (magic == layout->magic_cfunc && (rt_agent.orders.kinds & RT_TRACE_C_CALLS)) ||
            (magic == layout->magic_block && rt_frame_is_block_method(caller)))
            break;
    }
    return gap << RT_NAME_BITS | name;
}

static inline void put_call(const struct ruby_event *event, uint32_t name)
{
    rt_ring_put_call(RT_RECORD_CALL, with_gap(name, event->frame + RT_LAYOUT->frame_size),
                     position_of(event));
}

static inline void put_c_call(const struct ruby_event *event, uint32_t name)
{
    rt_ring_put_call(RT_RECORD_C_CALL, with_gap(name, event->frame), position_of(event));
}

/* `caller` is the innermost frame that was open before this event, or 0 if that isn't clear. */
static bool enter(struct ruby_event *event, uint64_t caller)
{
    return rt_event_is_understood(event) && rt_context_enter_calls(event->context, caller, 0);
}

static __attribute__((noinline)) void call_slowly(struct ruby_event *event)
{
    if (!enter(event, event->frame + RT_LAYOUT->frame_size))
        return;
    uint32_t name = rt_frames_call_name(event->frame);
    if (!rt_agent.is_broken)
        put_call(event, name);
}

static void on_call(struct ruby_event *event)
{
    rt_machine_probe_stack();
    uint64_t entry = is_fast(event) ? rt_holder_at(rt_frame_ep(event->frame)) : 0;
    uint32_t name = 0;
    if (entry && rt_flags_are_internal(RT_RUBY, rt_word(entry), RT_LAYOUT->internal_entry))
        name = rt_key_find(&rt_keys,
                           rt_key_for(RT_KEY_CALL, rt_word(event->frame + RT_LAYOUT->frame_iseq), entry))
                   ->id;
    if (name)
        put_call(event, name);
    else
        call_slowly(event);
}

static inline struct rt_key c_key_of(const struct ruby_event *event)
{
    return (struct rt_key){0, event->owner, event->id, RT_KEY_C_METHOD};
}

static __attribute__((noinline)) void c_call_slowly(struct ruby_event *event)
{
    if (!enter(event, event->frame))
        return;
    uint32_t name = rt_names_get(c_key_of(event), 0, false)->id;
    if (!rt_agent.is_broken)
        put_c_call(event, name);
}

static void on_c_call(struct ruby_event *event)
{
    rt_machine_probe_stack();
    uint32_t name = is_fast(event) ? rt_key_find(&rt_keys, c_key_of(event))->id : 0;
    if (name)
        put_c_call(event, name);
    else
        c_call_slowly(event);
}

static void on_return(struct ruby_event *event)
{
    /* Only for define_method does Ruby pass the method's name. */
    if (is_fast(event) || enter(event, 0))
        rt_ring_put_call(RT_RECORD_RETURN, event->id != 0, position_of(event));
}

static void on_c_return(struct ruby_event *event)
{
    if (is_fast(event) || enter(event, 0))
        rt_ring_put_call(RT_RECORD_C_RETURN, rt_frame_magic(event->frame) == RT_LAYOUT->magic_cfunc,
                         position_of(event));
}

/* A hook's frames are the deepest, so that is where a program that overflows its machine stack would do it.
 * Ruby then jumps out past its own clean-up, and no hook runs on that thread again, the program's included.
 * So each call probes further down, where the overflow is raised cleanly, a few frames early. */
static void on_event(VALUE data, struct ruby_event *event)
{
    (void)data;
    if (event->kind == RUBY_EVENT_CALL)
        on_call(event);
    else if (event->kind == RUBY_EVENT_RETURN)
        on_return(event);
    else if (event->kind == RUBY_EVENT_C_CALL)
        on_c_call(event);
    else
        on_c_return(event);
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
    unsigned kinds = rt_agent.orders.kinds;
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
