#include "budget.h"
#include "replay.h"

static void add_row(struct rt_replay *replay, struct rt_row row)
{
    if ((row.value || row.count) && rt_resolver_selects(&replay->resolver, row.stack))
        rt_replay_check(replay, rt_profile_add(&replay->analysis->profile, &row));
}

static void pass_on(struct rt_replay *replay, const struct rt_transition *transition)
{
    bool is_timed = replay->analysis->profile.kind == RT_PROFILE_CALLS;
    uint32_t thread = transition->owner - 1;
    if (is_timed)
        add_row(replay, (struct rt_row){(uint32_t)(transition->key >> 32), thread, transition->time});
    if ((uint32_t)transition->key)
        add_row(replay, (struct rt_row){transition->target, thread, is_timed ? 0 : transition->count,
                                        transition->count});
}

__attribute__((noinline)) static void replace(struct rt_replay *replay, struct rt_transition *slot,
                                              uint64_t key, uint32_t owner)
{
    struct rt_transitions *transitions = replay->transitions;
    uint32_t stack = (uint32_t)(key >> 32);
    uint32_t method = (uint32_t)key;
    if (slot->owner)
        pass_on(replay, slot);
    else
        transitions->used[transitions->used_count++] = (uint16_t)(slot - transitions->slots);
    *slot = (struct rt_transition){key, owner,
                                   method ? rt_resolver_call(&replay->resolver, stack, method)
                                          : rt_calls_caller(replay, stack)};
}

__attribute__((always_inline)) static inline void follow(struct rt_replay *replay,
                                                         struct rt_thread_replay *thread,
                                                         const struct rt_call *calls, size_t count, bool sums)
{
    if (!replay->transitions && !(replay->transitions = rt_allocate(1, sizeof *replay->transitions))) {
        rt_replay_check(replay, -ENOMEM);
        return;
    }
    struct rt_transition *slots = replay->transitions->slots;
    uint32_t owner = thread->index + 1;
    uint32_t stack = thread->calls.stack;
    uint64_t clock = thread->calls.clock;
    for (const struct rt_call *call = calls; call < calls + count; call++) {
        uint64_t key = rt_pair(stack, call->method);
        /* Stacks that were made together stay together, and no multiplication waits for the last event's
         * result. */
        uint32_t scatter = call->method * UINT32_C(0x9e3779b1) >> (32 - RT_TRANSITION_BITS);
        struct rt_transition *slot = &slots[(stack + scatter) % (1 << RT_TRANSITION_BITS)];
        if (slot->key != key || slot->owner != owner)
            replace(replay, slot, key, owner);
        uint64_t time = RT_MAX(call->time, clock);
        if (sums) {
            slot->time += time - clock;
            slot->count++;
        }
        clock = time;
        stack = slot->target;
    }
    thread->calls.stack = stack;
    thread->calls.clock = clock;
}

void rt_transitions_run(struct rt_replay *replay, struct rt_thread_replay *thread,
                        const struct rt_call *calls, size_t count)
{
    follow(replay, thread, calls, count, true);
}

void rt_transitions_pass(struct rt_replay *replay, struct rt_thread_replay *thread,
                         const struct rt_call *calls, size_t count)
{
    follow(replay, thread, calls, count, false);
}

void rt_transitions_flush(struct rt_replay *replay)
{
    struct rt_transitions *transitions = replay->transitions;
    while (transitions && transitions->used_count) {
        struct rt_transition *slot = &transitions->slots[transitions->used[--transitions->used_count]];
        pass_on(replay, slot);
        slot->owner = 0;
    }
}
