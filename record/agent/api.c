/* The module RtraceAgent, which is what rtrace.rb calls. */
#include "agent/names.h"

#include "io.h"

#include <math.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    TEXT_LIMIT = 16 << 10
};

static int offered_fd = -1;

struct text {
    enum rt_record kind;
    uint64_t number;
    VALUE string;
    bool is_sent;
};

static void send_text(void *argument)
{
    struct text *text = argument;
    struct rt_text_record record = {text->number};
    struct rt_name name = {0};
    rt_buffer_put(&name.bytes, (struct rt_text_record[1]){{0}}, sizeof record);
    if (rt_is_pointer(text->string))
        rt_name_add_start_of_string(RT_RUBY, &name, text->string, TEXT_LIMIT);
    if (name.encoding)
        memcpy(record.encoding, name.encoding, strnlen(name.encoding, sizeof record.encoding - 1));
    if (name.bytes.failed) {
        rt_ring_drop();
    } else {
        memcpy(name.bytes.bytes, &record, sizeof record);
        text->is_sent = rt_ring_put(text->kind, rt_stamp(), 0, name.bytes.bytes, name.bytes.size);
    }
    rt_buffer_free(&name.bytes);
}

bool rt_api_put_text(enum rt_record kind, uint64_t number, VALUE string)
{
    struct text text = {kind, number, string};
    rt_on_own_stack(send_text, &text);
    return text.is_sent;
}

static bool is_in_main_ractor(void)
{
    return rt_agent.is_connected && rt_context_is_main_ractor(rt_context_current());
}

static bool is_started(void)
{
    return is_in_main_ractor() && rt_connection_check() && !rt_agent.orders.is_paused;
}

/* An argument that can't be converted must not raise in a program just because somebody records it. */
static VALUE unknown_text(VALUE data, VALUE exception)
{
    (void)data;
    (void)exception;
    return rb_str_new_cstr("[unknown]");
}

struct conversion {
    VALUE object;
    double number;
};

static VALUE convert_number(VALUE argument)
{
    struct conversion *conversion = (struct conversion *)argument;
    conversion->number = rb_num2dbl(conversion->object);
    return RUBY_TRUE;
}

/* `to_s` may run any code, so it comes before anything is begun. */
static bool put(enum rt_record kind, uint64_t number, VALUE object)
{
    if (!is_started())
        return false;
    VALUE string = kind == RT_RECORD_SPAN_END && object == RT_LAYOUT->nil
                       ? RUBY_FALSE
                       : rb_rescue(rb_obj_as_string, object, unknown_text, RUBY_FALSE);
    return rt_context_enter(rt_context_current(), 0) && rt_api_put_text(kind, number, string);
}

static VALUE begin_span(VALUE self, VALUE name)
{
    (void)self;
    static uint64_t last_id;
    if (!is_started())
        return RUBY_FALSE;
    uint64_t id = ++last_id;
    return put(RT_RECORD_SPAN_BEGIN, id, name) ? id << 1 | 1 : RUBY_FALSE;
}

static VALUE end_span(VALUE self, VALUE id, VALUE name)
{
    (void)self;
    return rt_truth(put(RT_RECORD_SPAN_END, id >> 1, name));
}

static VALUE mark(VALUE self, VALUE name)
{
    (void)self;
    return rt_truth(put(RT_RECORD_MARK, 0, name));
}

static VALUE log_text(VALUE self, VALUE text)
{
    (void)self;
    return rt_truth(put(RT_RECORD_LOG, 0, text));
}

static VALUE counter(VALUE self, VALUE name, VALUE value)
{
    (void)self;
    if (!is_started())
        return RUBY_FALSE;
    struct conversion conversion = {value, NAN};
    rb_rescue(convert_number, (VALUE)&conversion, unknown_text, RUBY_FALSE);
    uint64_t bits;
    memcpy(&bits, &conversion.number, sizeof bits);
    return rt_truth(put(RT_RECORD_COUNTER, bits, name));
}

static VALUE start(VALUE self)
{
    (void)self;
    return rt_truth(is_in_main_ractor() && rt_connection_pause(false));
}

static VALUE stop(VALUE self)
{
    (void)self;
    return rt_truth(is_in_main_ractor() && rt_connection_pause(true));
}

static VALUE started(VALUE self)
{
    (void)self;
    return rt_truth(is_started());
}

static VALUE connected(VALUE self)
{
    (void)self;
    return rt_truth(is_in_main_ractor() && rt_connection_check());
}

/* The next three are for Rtrace.record, whose recorder is this process's child. */
static VALUE offer(VALUE self)
{
    (void)self;
    if (offered_fd >= 0)
        return RUBY_FALSE;
    /* Yama wouldn't let a child read its parent. */
    prctl(PR_SET_PTRACER, getpid(), 0, 0, 0);
    offered_fd = rt_offer_make(RT_RUBY_CHANNEL);
    return rt_truth(offered_fd >= 0);
}

static VALUE take(VALUE self)
{
    (void)self;
    struct rt_channel *channel = rt_channel_map(offered_fd);
    bool is_ordered = channel && channel->stage == RT_STAGE_ORDERED;
    rt_channel_unmap(channel);
    if (!is_ordered)
        return RUBY_FALSE;
    int fd = offered_fd;
    offered_fd = -1;
    return rt_truth(rt_connection_take(fd, false));
}

static VALUE finish(VALUE self)
{
    (void)self;
    rt_close(&offered_fd);
    if (is_in_main_ractor() && rt_connection_check())
        rt_connection_leave(RT_STAGE_DONE);
    prctl(PR_SET_PTRACER, 0, 0, 0, 0);
    return RUBY_TRUE;
}

void rt_api_define(void)
{
    static const struct {
        const char *name;
        void (*function)(void);
        int arity;
    } methods[] = {
        {"begin_span", (void (*)(void))begin_span, 1},
        {"end_span", (void (*)(void))end_span, 2},
        {"mark", (void (*)(void))mark, 1},
        {"log", (void (*)(void))log_text, 1},
        {"counter", (void (*)(void))counter, 2},
        {"start", (void (*)(void))start, 0},
        {"stop", (void (*)(void))stop, 0},
        {"started?", (void (*)(void))started, 0},
        {"connected?", (void (*)(void))connected, 0},
        {"offer", (void (*)(void))offer, 0},
        {"take", (void (*)(void))take, 0},
        {"finish", (void (*)(void))finish, 0},
    };
    VALUE module = rb_define_module("RtraceAgent");
    for (size_t index = 0; index < sizeof methods / sizeof *methods; index++)
        rb_define_singleton_method(module, methods[index].name, methods[index].function,
                                   methods[index].arity);
}
