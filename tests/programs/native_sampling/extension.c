/* A Ruby extension whose C functions call one another and call back into Ruby. It declares what it uses of
 * Ruby's API, which is the same in every version, and so needs no headers. */
#include <stdint.h>
#include <time.h>

typedef uintptr_t VALUE;
VALUE rb_define_module(const char *name);
void rb_define_module_function(VALUE module, const char *name, VALUE (*function)(VALUE), int arity);
VALUE rb_yield(VALUE value);
VALUE rb_ensure(VALUE (*body)(VALUE), VALUE argument, VALUE (*after)(VALUE), VALUE other);
void Init_extension(void);

#define FRAME __attribute__((noinline))

static volatile unsigned long sink;

static FRAME void spin_in_c(void)
{
    for (int step = 0; step < 1000000; step++)
        sink++;
}

static FRAME VALUE spin(VALUE self)
{
    spin_in_c();
    return self;
}

static FRAME VALUE nap(VALUE self)
{
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    return self;
}

#define LAYER(name, inner)                                            \
    static inline __attribute__((always_inline)) void name(int depth) \
    {                                                                 \
        inner(depth);                                                 \
        sink++;                                                       \
    }
#define FOUR_LAYERS(name, inner) \
    LAYER(name##1, inner) LAYER(name##2, name##1) LAYER(name##3, name##2) LAYER(name, name##3)

static void descend(int depth);
FOUR_LAYERS(first, descend)
FOUR_LAYERS(second, first)

/* With the eight that are inlined, each level is nine frames. */
static FRAME void descend(int depth)
{
    if (depth)
        second(depth - 1);
    else
        nap(0);
}

static FRAME VALUE nap_deeply(VALUE self)
{
    descend(20000);
    return self;
}

static FRAME VALUE inner_callback(VALUE self)
{
    return rb_yield(self);
}

static VALUE nothing(VALUE self)
{
    return self;
}

static FRAME VALUE around(VALUE self)
{
    return rb_ensure(inner_callback, self, nothing, self);
}

void Init_extension(void)
{
    VALUE module = rb_define_module("Extension");
    rb_define_module_function(module, "spin", spin, 0);
    rb_define_module_function(module, "nap", nap, 0);
    rb_define_module_function(module, "nap_deeply", nap_deeply, 0);
    rb_define_module_function(module, "around", around, 0);
}
