/* A thread's open calls, as its hooks have seen them, and which of them an event shows to be over. A longjmp,
 * or an exception through code that has no clean-ups, ends calls without their hooks.
 *
 * A frame is known by its stack pointer at the hook, and by its return address. A function that was inlined
 * has both from its host. Where in doubt, a call is taken to be alive. */
#ifndef RT_AGENT_NATIVE_SHADOW_H
#define RT_AGENT_NATIVE_SHADOW_H

#include "machine/inside.h"

/* Both an event and an open call. Below the outermost call lies one with no function and the highest frame.
 */
struct rt_shadow_call {
    uint64_t function;
    uint64_t site;  /* where the frame returns to */
    uint64_t frame; /* the stack pointer */
    uint64_t hook;  /* where the hook returns to; for an open call that was inlined, its host's */
};

enum {
    /* A frame further up than this may be on another stack, which may have been unmapped. */
    RT_SHADOW_NEAR = 2048,
    /* Arguments that are yet to be popped lower the stack pointer within one frame. */
    RT_SHADOW_SLACK = 64,
};

static inline bool rt_shadow_is_direct(const struct rt_shadow_call *top, const struct rt_shadow_call *entry)
{
    return top->frame - entry->frame - 1 < RT_SHADOW_NEAR &&
           rt_machine_return_address_below(top->frame) == entry->site;
}

static inline bool rt_shadow_is_inlined(const struct rt_shadow_call *top, const struct rt_shadow_call *entry)
{
    return top->site == entry->site && top->frame - entry->frame <= RT_SHADOW_SLACK &&
           top->hook != entry->hook;
}

/* The highest that a returning function's frame can be. If it has jumped to the hook, that is gone already.
 */
static inline uint64_t rt_shadow_reach(const struct rt_shadow_call *exit)
{
    return exit->frame - (exit->hook == exit->site);
}

static inline bool rt_shadow_is_plain_exit(const struct rt_shadow_call *top,
                                           const struct rt_shadow_call *exit)
{
    uint64_t reach = rt_shadow_reach(exit);
    return top->function == exit->function && (top->frame >= reach || top[-1].frame > reach);
}

/* These return the innermost call that is still open. The first reads the stack, so the entry must be live.
 */
struct rt_shadow_call *rt_shadow_before_entry(struct rt_shadow_call *top, const struct rt_shadow_call *entry);
struct rt_shadow_call *rt_shadow_after_exit(struct rt_shadow_call *top, const struct rt_shadow_call *exit);
struct rt_shadow_call *rt_shadow_after_jump(struct rt_shadow_call *top, uint64_t target);

/* Whether code that runs with the stack pointer `current` can't have been called from `frame`. */
bool rt_shadow_is_left(uint64_t frame, uint64_t current);

#endif
