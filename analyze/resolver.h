/* Turns the ids of the reader's current epoch into locations and stacks that hold everywhere, and decides
 * --focus and --ignore once for each distinct stack. When out of memory, its functions return 0 and set the
 * names' `failed`. */
#ifndef RT_RESOLVER_H
#define RT_RESOLVER_H

#include "names.h"
#include "selection.h"
#include "stacks.h"

#include <regex.h>
#include <rtrace/reader.h>

/* What each id of one of the reader's tables became, or 0. */
struct rt_id_cache {
    uint32_t *values;
    size_t capacity;
    size_t used;
};

struct rt_resolver {
    struct rt_names *names;
    struct rt_stacks *stacks;
    const struct rt_reader *reader;
    bool lines;

    regex_t patterns[2];   /* focus and ignore */
    uint32_t filters;      /* a bit for each that is in use */
    uint32_t wanted_marks; /* of a stack that passes them */
    struct rt_id_cache function_marks;

    /* Each epoch defines its methods again, so their locations are also kept by all that defines them. */
    struct rt_interner definitions;
    struct rt_id_cache defined; /* by the id of a definition */

    struct rt_id_cache methods; /* to the locations of their definitions */
    struct rt_id_cache frames;
    struct rt_id_cache sampled_stacks;
    struct rt_id_cache call_stacks;
    struct rt_id_cache strings;
    struct rt_id_cache classes;
    struct rt_id_cache hits[2];       /* the names of system calls, and of probes */
    struct rt_id_cache callers;       /* by stack */
    struct rt_pending_stack *pending; /* the part of a stack that is still to be resolved */
    size_t pending_capacity;
};

/* The names and stacks stay the caller's. Free the resolver even if this fails. */
int rt_resolver_init(struct rt_resolver *resolver, struct rt_names *names, struct rt_stacks *stacks,
                     const struct rt_selection *selection, struct rt_error *error);
void rt_resolver_free(struct rt_resolver *resolver);

/* Forgets all ids. */
void rt_resolver_start_epoch(struct rt_resolver *resolver, const struct rt_reader *reader);

/* `parent` with a location on top. */
uint32_t rt_resolver_push(struct rt_resolver *resolver, uint32_t parent, uint32_t location);
/* `parent` with a call of one of the reader's methods on top. */
uint32_t rt_resolver_call(struct rt_resolver *resolver, uint32_t parent, uint32_t method);
/* One of the reader's stacks, at the lines being run. */
uint32_t rt_resolver_sampled_stack(struct rt_resolver *resolver, uint32_t stack);
/* The same as the calls that it consists of would have built it: at the lines of their definitions. */
uint32_t rt_resolver_call_stack(struct rt_resolver *resolver, uint32_t stack);

/* One of the reader's strings, as a printable one of the names'. */
uint32_t rt_resolver_string(struct rt_resolver *resolver, uint32_t string);
/* The location "[String]", for the reader's string that names a class. */
uint32_t rt_resolver_class(struct rt_resolver *resolver, uint32_t string);
/* The location of a system call or a probe, for the reader's string that names it. */
uint32_t rt_resolver_hit(struct rt_resolver *resolver, enum rt_category category, uint32_t string);
/* The location, with its line even without --lines, of the frame that callers.h finds in one of the reader's
 * stacks. */
uint32_t rt_resolver_caller(struct rt_resolver *resolver, uint32_t stack);

/* Whether a stack of just this name would pass --focus and --ignore. */
bool rt_resolver_selects_name(const struct rt_resolver *resolver, const char *name);

static inline bool rt_resolver_selects(const struct rt_resolver *resolver, uint32_t node)
{
    return node && resolver->stacks->nodes[node].marks == resolver->wanted_marks;
}

#endif
