/* The part of Ruby's public C API that the agent uses. It is declared here rather than included, so that one
 * build serves every version; what only some versions have is weak. */
#ifndef RT_AGENT_RUBY_API_H
#define RT_AGENT_RUBY_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint64_t VALUE;

enum {
    RUBY_EVENT_CALL = 0x8,
    RUBY_EVENT_RETURN = 0x10,
    RUBY_EVENT_C_CALL = 0x20,
    RUBY_EVENT_C_RETURN = 0x40,
    RUBY_EVENT_RAISE = 0x80,
    RUBY_EVENT_THREAD_BEGIN = 0x400,
    RUBY_EVENT_THREAD_END = 0x800,
    RUBY_EVENT_FIBER_SWITCH = 0x1000,
    RUBY_EVENT_NEWOBJ = 0x100000,
    RUBY_EVENT_FREEOBJ = 0x200000,
    RUBY_EVENT_GC_START = 0x400000,
    RUBY_EVENT_GC_END_MARK = 0x800000,
    RUBY_EVENT_GC_END_SWEEP = 0x1000000,
    RUBY_EVENT_GC_ENTER = 0x2000000,
    RUBY_EVENT_GC_EXIT = 0x4000000,

    RUBY_HOOK_SAFE = 0x1,
    RUBY_HOOK_RAW_ARG = 0x4,

    RUBY_THREAD_READY = 1 << 1,
    RUBY_THREAD_RESUMED = 1 << 2,
    RUBY_THREAD_SUSPENDED = 1 << 3,
    RUBY_THREAD_EXITED = 1 << 4,

    RUBY_FALSE = 0,
    RUBY_TRUE = 0x14,
    RUBY_T_ICLASS = 0x1c,
};

/* How rb_trace_arg_t has begun since Ruby 2.0. The first event checks it. */
struct ruby_event {
    uint32_t kind;
    uint64_t context;
    uint64_t frame;
    VALUE self;
    uint64_t id;
    uint64_t called_id;
    VALUE owner;
    VALUE data;
};

struct ruby_data_type {
    const char *name;
    void (*mark)(void *data);
    void (*free)(void *data);
    size_t (*size)(const void *data);
    void (*compact)(void *data);
    void *rest[12];
};

typedef void ruby_hook(VALUE data, struct ruby_event *event);
typedef void ruby_thread_hook(uint32_t kind, const VALUE *thread, void *data);

#define RUBY_API __attribute__((visibility("default")))
#define RUBY_NEWER_API __attribute__((visibility("default"), weak))

RUBY_API void rb_add_event_hook2(ruby_hook *hook, uint32_t kinds, VALUE data, int flags);
RUBY_API int rb_remove_event_hook(ruby_hook *hook);
RUBY_API uint32_t rb_tracearg_event_flag(struct ruby_event *event);
RUBY_API VALUE rb_tracearg_self(struct ruby_event *event);
RUBY_API int rb_postponed_job_register_one(unsigned flags, void (*job)(void *data), void *data);
RUBY_API void rb_set_end_proc(void (*function)(VALUE data), VALUE data);
RUBY_API VALUE rb_thread_current(void);
RUBY_API VALUE rb_thread_main(void);
RUBY_API VALUE rb_data_typed_object_wrap(VALUE klass, void *data, const struct ruby_data_type *type);
RUBY_API void rb_gc_register_mark_object(VALUE object);
RUBY_API void rb_gc_mark(VALUE object);
RUBY_API VALUE rb_gc_start(void);
RUBY_API size_t rb_gc_count(void);
RUBY_API VALUE rb_gc_latest_gc_info(VALUE key);
RUBY_API VALUE rb_class_real(VALUE klass);
RUBY_API VALUE rb_class_inherited_p(VALUE klass, VALUE ancestor);
RUBY_API uint64_t rb_intern(const char *name);
RUBY_API VALUE rb_id2sym(uint64_t id);
RUBY_API uint64_t rb_sym2id(VALUE symbol);
RUBY_API const char *rb_id2name(uint64_t id);
RUBY_API VALUE rb_define_module(const char *name);
RUBY_API void rb_define_singleton_method(VALUE object, const char *name, void (*function)(void), int arity);
RUBY_API VALUE rb_obj_as_string(VALUE object);
RUBY_API VALUE rb_rescue(VALUE (*body)(VALUE), VALUE argument, VALUE (*handler)(VALUE, VALUE), VALUE data);
RUBY_API VALUE rb_str_new_cstr(const char *text);
RUBY_API int ruby_native_thread_p(void);
RUBY_API int ruby_stack_check(void);
RUBY_API double rb_num2dbl(VALUE number);

RUBY_NEWER_API extern VALUE rb_cRactor;
RUBY_NEWER_API void rb_ext_ractor_safe(bool is_safe);
RUBY_NEWER_API VALUE rb_gc_location(VALUE object);
RUBY_NEWER_API void *rb_internal_thread_add_event_hook(ruby_thread_hook *hook, uint32_t kinds, void *data);
RUBY_NEWER_API bool rb_internal_thread_remove_event_hook(void *registration);

#endif
