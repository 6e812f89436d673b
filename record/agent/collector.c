/* The hook for the garbage collector: one record for each pause. */
#include "agent/agent.h"

#include <rtrace/capture.h>

enum phase {
    IDLE,
    MARKING,
    SWEEPING
};

static VALUE cause_key;
static VALUE major_key;
static VALUE state_key;

static enum phase phase;
static uint64_t phase_start;
static bool is_in_pause;
static struct rt_gc_record pause;
static uint64_t last_cycle;

/* NULL for nil. Once Ruby has been asked for these, asking again allocates nothing. */
static const char *ask(VALUE key)
{
    VALUE symbol = rb_gc_latest_gc_info(key);
    return symbol == RT_LAYOUT->nil ? NULL : rb_id2name(rb_sym2id(symbol));
}

static void end_phase(enum phase next, uint64_t now)
{
    if (phase != IDLE)
        *(phase == MARKING ? &pause.mark : &pause.sweep) += now - phase_start;
    phase = next;
    phase_start = now;
}

static void add_reason(const char *text)
{
    size_t used = strlen(pause.reason);
    if (text && used + strlen(text) < sizeof pause.reason)
        memcpy(pause.reason + used, text, strlen(text) + 1);
}

static void describe_cycle(void)
{
    const char *major = ask(major_key);
    pause.cycle = rb_gc_count();
    pause.flags |= major ? RT_GC_MAJOR : 0;
    add_reason(ask(cause_key));
    add_reason(major ? ", " : NULL);
    add_reason(major);
}

static void begin_pause(uint64_t context)
{
    is_in_pause = rt_context_enter(context, 0) && rt_frames_send_stack(context);
    phase_start = rt_stamp();
    pause = (struct rt_gc_record){phase_start};
}

static void end_pause(uint64_t now)
{
    end_phase(phase, now);
    if (!is_in_pause)
        return;
    is_in_pause = false;
    if (!pause.cycle)
        describe_cycle();
    rt_ring_put(RT_RECORD_GC, now, 0, &pause, sizeof pause);
}

static void start_cycle(uint64_t context, uint64_t now)
{
    /* One pause may hold the end of a cycle and the start of the next. */
    if (pause.cycle) {
        end_pause(now);
        begin_pause(context);
        now = pause.begin;
    }
    end_phase(MARKING, now);
    pause.flags = RT_GC_STARTS_CYCLE;
    /* Those in between ran in other Ractors. */
    uint64_t cycle = rb_gc_count();
    if (is_in_pause && cycle > last_cycle + 1)
        rt_live.channel->unseen += cycle - last_cycle - 1;
    last_cycle = cycle;
}

static void on_collector(VALUE data, struct ruby_event *event)
{
    (void)data;
    uint64_t now = rt_stamp();
    if (!rt_event_is_understood(event) || !rt_context_is_main_ractor(event->context))
        return;
    if (event->kind == RUBY_EVENT_GC_ENTER) {
        begin_pause(event->context);
    } else if (event->kind == RUBY_EVENT_GC_START) {
        start_cycle(event->context, now);
    } else if (event->kind == RUBY_EVENT_GC_EXIT) {
        end_pause(now);
    } else {
        end_phase(event->kind == RUBY_EVENT_GC_END_MARK ? SWEEPING : IDLE, now);
        if (phase == IDLE && !pause.cycle)
            describe_cycle();
    }
}

void rt_collector_hook(void)
{
    if (!(rt_agent.orders.kinds & RT_TRACE_GC))
        return;
    cause_key = rb_id2sym(rb_intern("gc_by"));
    major_key = rb_id2sym(rb_intern("major_by"));
    state_key = rb_id2sym(rb_intern("state"));
    const char *state = ask(state_key);
    phase = !state || strcmp(state, "none") == 0 ? IDLE : strcmp(state, "marking") == 0 ? MARKING : SWEEPING;
    last_cycle = rb_gc_count();
    is_in_pause = false;
    rt_hook(on_collector, RUBY_EVENT_GC_ENTER | RUBY_EVENT_GC_START | RUBY_EVENT_GC_END_MARK |
                              RUBY_EVENT_GC_END_SWEEP | RUBY_EVENT_GC_EXIT);
}

void rt_collector_unhook(void)
{
    rb_remove_event_hook(on_collector);
}
