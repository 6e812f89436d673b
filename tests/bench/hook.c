/* The floor under any tracer: a hook on calls and returns that does nothing, or with RT_COUNT set only
 * counts. */
#include "agent/ruby_api.h"

#include <stdlib.h>

void rb_define_global_function(const char *name, VALUE (*function)(VALUE self), int arity);
void Init_hook(void);

static uint64_t count;

static void do_nothing(VALUE data, struct ruby_event *event)
{
    (void)data;
    (void)event;
}

static void count_event(VALUE data, struct ruby_event *event)
{
    (void)data;
    (void)event;
    count++;
}

static VALUE hooked_events(VALUE self)
{
    (void)self;
    return count << 1 | 1;
}

void Init_hook(void)
{
    rb_define_global_function("hooked_events", hooked_events, 0);
    rb_add_event_hook2(getenv("RT_COUNT") ? count_event : do_nothing,
                       RUBY_EVENT_CALL | RUBY_EVENT_RETURN | RUBY_EVENT_C_CALL | RUBY_EVENT_C_RETURN,
                       RUBY_FALSE, RUBY_HOOK_SAFE | RUBY_HOOK_RAW_ARG);
}
