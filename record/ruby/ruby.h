/* One running Ruby VM, seen from outside: what was found out about it, for the other modules here to use. */
#ifndef RT_RUBY_RUBY_H
#define RT_RUBY_RUBY_H

#include "interner.h"
#include "ruby/layout.h"
#include "target/module.h"

#include <string.h>

enum {
    RT_ENCODING_COUNT = 128
};

struct rt_ruby {
    pid_t pid;
    char version[16];
    char layout_origin[64]; /* for people */
    struct rt_layout layout;
    struct rt_range data; /* the interpreter's variables */
    uint64_t code;        /* one of its functions */

    /* Addresses in the target. All but the first two are 0 if they weren't found. */
    uint64_t vm;
    uint64_t main_ractor;
    uint64_t symbols; /* the variable that holds the array of IDs' names */
    uint64_t gc_flags;
    uint64_t gc_count;
    uint64_t yjit_is_enabled;

    unsigned gc_bit;        /* in the byte at gc_flags */
    int64_t context_offset; /* of the running execution context from the thread pointer, or 0 */
    uint32_t tid_offset;    /* of the tid from a pthread_t */
    bool has_class_names;
    bool hides_internal_frames; /* Ruby 4.0 reports its own Ruby code as if it were C */

    /* Caches, from here to the end. */
    struct rt_map id_entries; /* an ID's entry in id_names */
    struct rt_interner id_names;
    bool encodings_were_sought;
    char *encodings[RT_ENCODING_COUNT];
};

/* The same VM in a process that was forked from it. NULL when out of memory. */
struct rt_ruby *rt_ruby_of_fork(const struct rt_ruby *ruby, pid_t pid);
void rt_ruby_free(struct rt_ruby *ruby);
void rt_ruby_free_caches(struct rt_ruby *ruby);

/* A collector's progress. Objects that are alive can't be freed or moved while it stays the same. */
struct rt_gc_state {
    uint64_t count;
    uint8_t flags;
};

struct rt_gc_state rt_ruby_read_gc(const struct rt_ruby *ruby);

static inline bool rt_ruby_is_collecting(const struct rt_ruby *ruby, struct rt_gc_state state)
{
    return ruby->gc_flags && (state.flags >> ruby->gc_bit & 1);
}

/* "yjit", or "" if no JIT is known to be on. */
const char *rt_ruby_jit(const struct rt_ruby *ruby);

/* The first bytes of one of Ruby's structs, copied. Reading past what was copied gives 0, so a wrong layout
 * can't make the recorder read out of bounds. */
struct rt_struct {
    uint64_t address;
    size_t size;
    uint8_t bytes[1024];
};

bool rt_struct_read(struct rt_struct *copy, pid_t pid, uint64_t address, size_t size);

static inline uint64_t rt_struct_get(const struct rt_struct *copy, uint32_t offset, size_t size)
{
    uint64_t value = 0;
    if (offset <= copy->size && size <= copy->size - offset)
        memcpy(&value, copy->bytes + offset, size);
    return value;
}

static inline uint64_t rt_struct_word(const struct rt_struct *copy, uint32_t offset)
{
    return rt_struct_get(copy, offset, 8);
}

static inline uint32_t rt_struct_u32(const struct rt_struct *copy, uint32_t offset)
{
    return (uint32_t)rt_struct_get(copy, offset, 4);
}

static inline unsigned rt_struct_bits(const struct rt_struct *copy, uint32_t bit, unsigned count)
{
    return (unsigned)(rt_struct_get(copy, bit / 8, 1) >> bit % 8) & ((1U << count) - 1);
}

/* How much of a struct holds the words at these offsets. Absent ones don't count. */
#define RT_SPAN_OF(...) \
    rt_span_of((const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))
size_t rt_span_of(const uint32_t *offsets, size_t count);

#endif
