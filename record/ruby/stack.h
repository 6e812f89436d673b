/* The one decoder: from a raw copy of a fiber's VM stack, whoever made it, to the frames of Ruby's backtrace.
 */
#ifndef RT_RUBY_STACK_H
#define RT_RUBY_STACK_H

#include "ruby/cache.h"
#include "sampler.h"
#include "target/stint.h"

/* Both parts as bpf/sampler.h describes them: whole, or with their middle cut out. */
struct rt_stack_copy {
    struct rt_stack_bounds bounds;
    const uint8_t *frames;
    const uint8_t *values;
    struct rt_gc_state gc;
    bool is_between_steps; /* it wasn't taken at an arbitrary instruction, so no frame is half pushed */
};

struct rt_site {
    struct rt_code *code;
    int32_t line;
    uint32_t run; /* how often C code has entered the interpreter's loop, up to this frame */
};

/* Zeroed but for `cache.ruby` is ready to use. */
struct rt_stack_reader {
    struct rt_cache cache;

    /* The last stack decoded, root first; valid until the next. */
    struct rt_site *sites;
    size_t depth;
    bool has_unknown; /* a frame's code was gone before it could be read */

    uint32_t run;
    struct rt_stint stint;
    size_t site_capacity;
    struct rt_raw_frame *raw;
    size_t raw_capacity;
    struct rt_read *reads;
    size_t read_capacity;
    struct rt_buffer bytes;
    struct rt_code *truncated;
    struct rt_code *unknown;
};

void rt_stack_reader_free(struct rt_stack_reader *reader);

/* Copies the stack of an execution context that isn't running, into the reader's own memory. A context with
 * no stack gives empty bounds. */
bool rt_stack_copy(struct rt_stack_reader *reader, uint64_t context, struct rt_stack_copy *copy);

/* False if the copy makes no sense as a stack, or memory ran out. */
bool rt_stack_decode(struct rt_stack_reader *reader, const struct rt_stack_copy *copy);

#endif
