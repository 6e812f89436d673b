/* The strings, functions and locations of everything that was read. Unlike a capture's ids, these hold across
 * epochs, runs and files. Id 0 is the empty string, or no function or location. A zeroed struct is empty.
 * Functions that add something return 0 and set `failed` when out of memory. */
#ifndef RT_NAMES_H
#define RT_NAMES_H

#include "interner.h"

#include <rtrace/capture.h>

enum rt_category {
    RT_CATEGORY_APP,
    RT_CATEGORY_GEM,
    RT_CATEGORY_STDLIB,
    RT_CATEGORY_C,
    RT_CATEGORY_NATIVE,
    RT_CATEGORY_KERNEL,
    RT_CATEGORY_SYSCALL, /* these two are the leaves of their profiles */
    RT_CATEGORY_PROBE,
    RT_CATEGORY_GC,
    RT_CATEGORY_WAITING,
    RT_CATEGORY_OTHER,
    RT_CATEGORY_COUNT,
};

/* One name in one file and module. The strings are printable. */
struct rt_function {
    uint32_t name;
    uint32_t file;
    int32_t line; /* of its first definition */
    enum rt_category category;
    uint32_t module; /* these three are for native code, as in struct rt_method */
    uint32_t build_id;
    uint64_t offset;
};

/* Whether it is native code that has only its module for a file. */
bool rt_method_lacks_source(const struct rt_method *method);

/* What a stack is made of. Where lines aren't wanted, a function has one location, with line 0. */
struct rt_location {
    uint32_t function;
    uint32_t file; /* the function's own, or for a C method its caller's */
    int32_t line;
    uint32_t place; /* equal for equal files and lines */
};

struct rt_names {
    struct rt_interner strings;
    struct rt_function *functions; /* from 1 to function_count */
    struct rt_location *locations; /* from 1 to location_count */
    uint32_t function_count;
    uint32_t location_count;
    bool failed;

    size_t function_capacity;
    size_t location_capacity;
    struct rt_interner function_keys;
    struct rt_map function_ids; /* by the id of their key */
    struct rt_map place_ids;
    struct rt_map location_ids;
    struct rt_buffer decoded;
    struct rt_buffer escaped;
};

void rt_names_free(struct rt_names *names);

/* Adds text as UTF-8 where it can be, but otherwise untouched: whoever shows it escapes it. */
uint32_t rt_names_add_text(struct rt_names *names, struct rt_text text);
/* Adds a name in the form of rt_escape_printable, which is how it appears in every output. */
uint32_t rt_names_add_printable(struct rt_names *names, struct rt_text text);
/* NUL-terminated, and valid until the next add. */
struct rt_text rt_names_text(const struct rt_names *names, uint32_t string);

uint32_t rt_names_add_function(struct rt_names *names, const struct rt_method *method);
/* These add one of `from`'s, as it is. */
uint32_t rt_names_copy_string(struct rt_names *names, const struct rt_names *from, uint32_t string);
uint32_t rt_names_copy_function(struct rt_names *names, const struct rt_names *from, uint32_t id);
/* Adds one whose strings are here already, without looking for its like. */
uint32_t rt_names_append_function(struct rt_names *names, struct rt_function function);
uint32_t rt_names_add_location(struct rt_names *names, uint32_t function, uint32_t file, int32_t line);
/* The location of a C method that is called from `caller`. */
uint32_t rt_names_add_callee(struct rt_names *names, uint32_t function, uint32_t caller);
/* The location of something that has only a name, such as a class or a span. */
uint32_t rt_names_add_label(struct rt_names *names, struct rt_text name);
/* The location of a frame that we add, such as "[gc]". */
uint32_t rt_names_add_marker(struct rt_names *names, const char *name, enum rt_category category);
/* The location of a system call or a probe. Its file, "[syscall]" or "[probe]", keeps it apart from a
 * function of that name. */
uint32_t rt_names_add_hit(struct rt_names *names, struct rt_text name, enum rt_category category);

static inline const struct rt_function *rt_names_function_at(const struct rt_names *names, uint32_t location)
{
    return &names->functions[names->locations[location].function];
}

/* Replaces `out` with the location's printable name, followed if `lines` by " (path:line)". */
void rt_names_label(const struct rt_names *names, uint32_t location, bool lines, struct rt_buffer *out);

/* Each location's position, from 1, in the order of name, file and line. The caller frees it. NULL when out
 * of memory. */
uint32_t *rt_names_rank(const struct rt_names *names);

/* "app", "gem", "stdlib", "c", ... */
const char *rt_category_name(enum rt_category category);

#endif
