/* Puts a Ruby thread's native frames between its Ruby frames, in the order of the calls.
 *
 * Each time that C code runs Ruby code, the interpreter marks the first control frame and enters its loop
 * anew, so the marked frames and the loop's native frames pair off. Between two of those, C methods are
 * placed by the addresses of their functions. None of this needs the interpreter's symbols. */
#ifndef RT_SAMPLER_WEAVE_H
#define RT_SAMPLER_WEAVE_H

#include "journal.h"
#include "native/unwind.h"
#include "ruby/stack.h"

/* What has been learnt of one interpreter. Zeroed but for the first four members is nothing. */
struct rt_weaver {
    struct rt_journal *journal;
    struct rt_space *space;
    const struct rt_ruby *ruby;
    bool shows_interpreter;

    uint64_t core;       /* the function that runs instructions */
    uint64_t entries[8]; /* those that call it, or JIT code in its place */
    size_t entry_count;
};

uint32_t rt_site_method(struct rt_writer *writer, const struct rt_site *site);
/* The stack `parent`, and on it this frame. */
uint32_t rt_site_push(struct rt_writer *writer, uint32_t parent, const struct rt_site *site);

/* Every Ruby frame is kept. Where native frames can't be placed, [truncated] stands for them. */
uint32_t rt_weave(struct rt_weaver *weaver, const struct rt_site *sites, size_t depth,
                  const struct rt_native_stack *native);

#endif
