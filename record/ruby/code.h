/* What a frame runs: an iseq, a method entry or both, read from the target and given Ruby 3.4's name. */
#ifndef RT_RUBY_CODE_H
#define RT_RUBY_CODE_H

#include "ruby/lines.h"
#include "ruby/objects.h"

#include <rtrace/capture.h>

enum {
    RT_WITNESS_COUNT = 6,
    RT_WITNESS_SIZE = 128,
    RT_AGE_OLD = 3
};

/* Ruby frees and moves code, and reuses the addresses. While these few bytes of its memory stay as they were,
 * the same code is still there. */
struct rt_witnesses {
    uint64_t hash; /* of the bytes, by rt_witness_hash */
    /* If not 0, the first witness is the method entry, with its name and class, and this is its hash alone.
     * That is enough for code that has proved long-lived: its replacement would have to have the same name,
     * and take over the addresses of the entry, the definition, the iseq and the instructions. */
    uint64_t entry_hash;
    uint64_t addresses[RT_WITNESS_COUNT];
    uint8_t sizes[RT_WITNESS_COUNT];
    uint8_t count;
};

static inline uint64_t rt_witness_hash(uint64_t so_far, const void *bytes, size_t size)
{
    return so_far * 31 + rt_hash(bytes, size);
}

struct rt_code {
    uint64_t iseq;     /* 0 for a method written in C */
    uint64_t entry;    /* 0 outside any method */
    uint64_t function; /* of a method written in C */
    struct rt_method method;
    struct rt_range instructions;
    struct rt_lines lines;
    bool is_in_method;   /* so its name depends on the frame's method entry */
    bool is_handler;     /* a rescue or ensure clause, which stands in for the frame below it */
    bool is_internal;    /* Ruby's own Ruby code, where that is reported as C */
    bool is_provisional; /* its class may yet get a name */
    unsigned age;        /* collections that it is known to have survived, up to RT_AGE_OLD */
    struct rt_witnesses witnesses;
    size_t size; /* of all that it holds */

    /* For the cache. */
    uint64_t first_gc_count;
    uint64_t last_generation;
    unsigned checks_passed;
    bool is_being_checked;
    bool is_used; /* since the last sweep */

    /* For whoever interns it. */
    uint32_t method_id;
    uint32_t method_epoch;

    char text[];
};

/* Whether no backtrace shows it. A top frame that runs nothing is the one in which an extension is loaded. */
static inline bool rt_frame_is_hidden(const struct rt_layout *layout, uint32_t magic, uint64_t pc)
{
    return magic == layout->magic_dummy || magic == layout->magic_ifunc ||
           (magic == layout->magic_top && !pc);
}

/* How a frame joins a backtrace, after its caller's. */
enum rt_joining {
    RT_JOIN_ADDS,
    RT_JOIN_REPLACES,
    RT_JOIN_HIDES,
};

static inline enum rt_joining rt_code_joining(enum rt_method_kind caller_kind, bool caller_is_internal,
                                              enum rt_method_kind kind, bool is_handler)
{
    /* What Ruby's own Ruby code calls on the way to the program's is hidden with it. */
    if (caller_is_internal && kind == RT_METHOD_C)
        return RT_JOIN_HIDES;
    return is_handler && caller_kind == RT_METHOD_RUBY ? RT_JOIN_REPLACES : RT_JOIN_ADDS;
}

/* Returns NULL if that isn't code, or the entry is another method's. Without an entry, code inside a method
 * gets no class in its name. */
struct rt_code *rt_code_read(struct rt_ruby *ruby, uint64_t iseq, uint64_t entry);
/* A frame of our own, such as [truncated]. `name` is not copied. */
struct rt_code *rt_code_marker(const char *name);
void rt_code_free(struct rt_code *code);

#endif
