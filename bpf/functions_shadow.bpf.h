/* A thread's shadow stack: the followed calls that are open, and under each the failures that it may yet pass
 * on. Those lie in one run of bytes, in the form in which they are sent:
 *
 *     open call, its older failure, its newer failure, the open call within it, ...
 *
 * A failure is a path: the call that failed, the failure that it passed on, and at the bottom a scene. So a
 * call that succeeds is forgotten by shortening the run, and one that fails keeps one path behind it. */
#ifndef RT_BPF_FUNCTIONS_SHADOW_H
#define RT_BPF_FUNCTIONS_SHADOW_H

#include "functions.h"
#include "hits.bpf.h"

enum {
    CALL_LIMIT =
        sizeof(struct rt_function_call) + RT_FUNCTION_WORDS * 8 + RT_FUNCTION_TEXTS * RT_FUNCTION_TEXT_SIZE,
    SCENE_LIMIT = sizeof(struct rt_function_scene) + RT_FUNCTION_ADDRESSES * 8 +
                  RT_FUNCTION_BRANCHES * sizeof(struct rt_raw_branch),
    UNTRACED = 0xffff,
};

/* Places in the run are offsets. */
struct open_call {
    __u64 position; /* on the real stack */
    union {
        struct {
            __u32 mark; /* the stack pointer that it will return with, or the like */
            __u32 function;
        };
        __u64 identity;
    };
    __u16 begin;
    __u16 end;   /* of the call itself, where its older failure begins */
    __u16 split; /* where its newer failure begins */
    __u16 older;
    __u16 newer;
    __u16 traced;          /* its offset in the call trace */
    __u16 ends_in_failure; /* its latest call that has a result failed */
};

struct shadow {
    __u32 depth;
    __u32 used;
    __u32 traced;
    __u32 execs;  /* the kernel's count of the thread's, when the entry function began */
    __u8 is_busy; /* what our own helpers call isn't the thread's doing */
    __u8 is_interrupt;
    __u8 is_trace_full;
    struct open_call now; /* the call that is entered or left; its position and identity */
    struct open_call calls[RT_FUNCTION_DEPTH];
    struct rt_function_record record;
    __u8 run[2 * RT_FUNCTION_PATH_SIZE]; /* the verifier adds the largest offset to the largest size */
};

static __always_inline struct open_call *open_call_at(struct shadow *shadow, __u64 depth)
{
    return &shadow->calls[wrap(depth, RT_FUNCTION_DEPTH)];
}

static __always_inline void *run_at(struct shadow *shadow, __u64 offset)
{
    return shadow->run + (at_most(offset, RT_FUNCTION_PATH_SIZE) & ~7);
}

/* The helper copies upwards, so the two ranges may overlap. */
static __always_inline void cut_out(struct shadow *shadow, __u64 from, __u64 to)
{
    if (from != to)
        bpf_probe_read_kernel(run_at(shadow, from), at_most(shadow->used - to, RT_FUNCTION_PATH_SIZE),
                              run_at(shadow, to));
    shadow->used -= to - from;
}

/* Forgets that many of the innermost calls, whose returns were missed. */
static __always_inline void abandon(struct shadow *shadow, __u64 count)
{
    struct rt_hit_state *state = count ? rt_hit_state() : 0;
    if (!state)
        return;
    __sync_fetch_and_add(&state->missed, count);
    shadow->depth -= count;
    shadow->used = open_call_at(shadow, shadow->depth)->begin;
    open_call_at(shadow, shadow->depth - 1)->ends_in_failure = 0;
}

/* The depth is read anew, or the verifier would follow each of its values through the loops below. */
static __always_inline const struct open_call *open_call_under(struct shadow *shadow, __u32 count)
{
    __u64 depth = *(volatile __u32 *)&shadow->depth;
    return count < depth ? open_call_at(shadow, depth - 1 - count) : 0;
}

/* How many open calls lie below the one that is entered on the real stack, and so must have returned. Another
 * function at the same position has jumped to it. */
__noinline int rt_count_dead_calls(struct shadow *shadow)
{
    for (__u32 count = 0; shadow && count < RT_FUNCTION_DEPTH; count++) {
        const struct open_call *call = open_call_under(shadow, count);
        __u64 other = call ? call->function ^ shadow->now.function : 0;
        if (!call || call->position + (-other >> 63) > shadow->now.position)
            return count;
    }
    return RT_FUNCTION_DEPTH;
}

/* How many open calls are within the one that returns; -1 if that isn't open. */
__noinline int rt_find_returning(struct shadow *shadow)
{
    for (__u32 count = 0; shadow && count < RT_FUNCTION_DEPTH; count++) {
        const struct open_call *call = open_call_under(shadow, count);
        if (!call)
            return -1;
        if (call->identity == shadow->now.identity)
            return count;
    }
    return -1;
}

/* Leaves behind the call just popped only the failure that it passes on, and says whether there is one. An
 * errno is passed on as it is, whatever was called to clean up. NULL says no more than that something went
 * wrong, and often not even that, so it is linked only to what came directly before or after. */
__noinline int rt_keep_cause(struct shadow *shadow, int failure)
{
    if (!shadow)
        return 0;
    const struct open_call *call = open_call_at(shadow, shadow->depth);
    int is_errno = failure && failure != RT_FAILURE_NULL;
    if (is_errno && failure == call->older) {
        shadow->used = call->split;
    } else if ((is_errno && failure == call->newer) ||
               (failure && call->ends_in_failure && (!is_errno || call->newer == RT_FAILURE_NULL))) {
        cut_out(shadow, call->end, call->split);
    } else {
        shadow->used = call->end;
        return 0;
    }
    return 1;
}

/* Gives the failure of the call just popped to its caller, which keeps its latest two that differ. */
__noinline int rt_hand_up(struct shadow *shadow, int failure)
{
    if (!shadow)
        return 0;
    __u64 begin = open_call_at(shadow, shadow->depth)->begin;
    struct open_call *caller = open_call_at(shadow, shadow->depth - 1);
    __u64 from = caller->split;
    __u64 to = begin;
    if (caller->newer != failure) {
        from = caller->end;
        to = caller->split;
        caller->split = begin - (to - from);
        caller->older = caller->newer;
        caller->newer = failure;
    }
    cut_out(shadow, from, to);
    caller->ends_in_failure = 1;
    return 0;
}

#endif
