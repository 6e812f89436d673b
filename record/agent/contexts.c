/* Tells the recorder which thread and fiber the records are from, and when those begin and end. */
#include "agent/names.h"

#include "budget.h"

/* Some of the fibers whose open calls the recorder has. One that is pushed out just sends them again. */
static uint64_t known[256];

static uint64_t *known_slot(uint64_t context)
{
    return &known[context * 0x9e3779b97f4a7c15 >> 56];
}

void rt_contexts_forget(void)
{
    memset(known, 0, sizeof known);
    rt_agent.context = rt_live.fast_context = 0;
    rt_frames_forget();
}

static uint64_t thread_of(uint64_t context)
{
    return rt_word(context + RT_LAYOUT->context_thread);
}

uint64_t rt_context_current(void)
{
    return rt_word(rt_word(rb_thread_current() + rt_agent.thread_data_offset) + RT_LAYOUT->thread_context);
}

bool rt_context_is_main_ractor(uint64_t context)
{
    return rt_word(thread_of(context) + RT_LAYOUT->thread_ractor) == RT_RUBY->main_ractor;
}

bool rt_event_is_understood(struct ruby_event *event)
{
    static bool is_checked;
    static bool fits;
    if (!is_checked) {
        fits = event->kind == rb_tracearg_event_flag(event) && event->self == rb_tracearg_self(event) &&
               event->context == rt_context_current() &&
               event->frame == rt_word(event->context + RT_LAYOUT->context_frame);
        is_checked = true;
    }
    if (!fits)
        rt_remark(RT_REMARK_UNKNOWN_HOOKS);
    return fits;
}

static uint32_t own_tid(uint64_t thread)
{
    uint32_t bit = RT_LAYOUT->thread_is_dedicated;
    if (rt_has(bit) && !(*(const uint8_t *)(thread + bit / 8) >> bit % 8 & 1))
        return 0;
    return *(const uint32_t *)(rt_machine_own_thread_pointer() + RT_RUBY->tid_offset);
}

bool rt_context_enter(uint64_t context, unsigned flags)
{
    if (context != rt_agent.context && !rt_context_is_main_ractor(context))
        return false;
    if (!rt_connection_check() || rt_agent.orders.is_paused || !rt_ring_open() || !rt_names_refresh())
        return false;
    if (context == rt_agent.context && !flags)
        return true;
    uint64_t *slot = known_slot(context);
    if (flags & RT_CONTEXT_NEW_FIBER)
        *slot = context;
    uint64_t thread = thread_of(context);
    struct rt_context_record record = {thread, context, own_tid(thread)};
    rt_live.fast_context = 0;
    if (!rt_ring_put(RT_RECORD_CONTEXT, rt_stamp(), flags | (*slot == context ? RT_CONTEXT_KNOWN : 0),
                     &record, sizeof record))
        return false;
    rt_agent.context = context;
    rt_live.frames_start = rt_frames_start(context);
    rt_live.probed_from = UINT64_MAX;
    return true;
}

bool rt_context_enter_calls(uint64_t context, uint64_t frame, unsigned flags)
{
    if (!rt_context_enter(context, flags))
        return false;
    uint64_t *slot = known_slot(context);
    if (*slot != context && frame && (rt_agent.orders.kinds & RT_TRACE_ANY_CALLS)) {
        if (!rt_frames_send_open_calls(context, frame))
            return false;
        *slot = context;
    }
    if (*slot == context)
        rt_live.fast_context = context;
    return true;
}

static void on_thread(VALUE data, struct ruby_event *event)
{
    (void)data;
    if (!rt_event_is_understood(event))
        return;
    if (event->kind == RUBY_EVENT_THREAD_BEGIN) {
        if (rt_context_enter(event->context, RT_CONTEXT_NEW_THREAD | RT_CONTEXT_NEW_FIBER))
            rt_turns_begin_thread();
    } else if (event->kind == RUBY_EVENT_FIBER_SWITCH) {
        rt_context_enter_calls(event->context, event->frame,
                               rt_frames_are_empty(event->context) ? RT_CONTEXT_NEW_FIBER : 0);
    } else if (rt_context_enter(event->context, 0)) {
        uint32_t name = RT_LAYOUT->thread_name;
        rt_api_put_text(RT_RECORD_THREAD_END, 0,
                        rt_has(name) ? rt_word(thread_of(event->context) + name) : RUBY_FALSE);
    }
}

void rt_contexts_hook(void)
{
    rt_hook(on_thread, RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_THREAD_END |
                           (rt_agent.orders.kinds & RT_TRACE_ANY_CALLS ? RUBY_EVENT_FIBER_SWITCH : 0));
}

void rt_contexts_unhook(void)
{
    rb_remove_event_hook(on_thread);
}
