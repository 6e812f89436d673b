#include "open_calls.h"

#include "budget.h"

#include <errno.h>

void rt_open_calls_free(struct rt_open_calls *calls)
{
    for (size_t index = 0; index < calls->suspended.count; index++)
        rt_free(rt_open_calls_suspended(calls, index)->methods);
    rt_registry_free(&calls->suspended);
    rt_free(calls->current.methods);
    *calls = (struct rt_open_calls){0};
}

int rt_open_calls_push(struct rt_open_fiber *fiber, uint32_t method)
{
    if (fiber->depth + fiber->is_partial >= RT_MAX_DEPTH)
        return -E2BIG;
    if (RT_RESERVE(fiber->methods, fiber->capacity, fiber->depth + 1))
        return -ENOMEM;
    fiber->methods[fiber->depth++] = method;
    return 0;
}

int rt_open_calls_follow(struct rt_open_fiber *fiber, const struct rt_call *calls, size_t count)
{
    int result = 0;
    for (size_t done = 0; !result && done < count; done++) {
        /* While there is room, no branch depends on which of the two an event is. */
        const size_t room = RT_MIN(fiber->capacity, RT_MAX_DEPTH - fiber->is_partial);
        size_t depth = fiber->depth;
        for (; done + 1 < count && depth < room; done++) {
            fiber->methods[depth] = calls[done].method;
            depth += 2 * (size_t)(calls[done].method != 0);
            depth -= depth > 0;
        }
        fiber->depth = depth;
        if (calls[done].method)
            result = rt_open_calls_push(fiber, calls[done].method);
        else
            fiber->depth -= depth > 0;
    }
    return result;
}

/* Forgets the fibers that have been suspended longest. Most will never run again. */
static int drop_older_half(struct rt_open_calls *calls)
{
    struct rt_open_fiber fiber;
    if (rt_registry_sort(&calls->suspended, sizeof fiber))
        return -ENOMEM;
    while (calls->suspended.count > RT_REGISTRY_FULL / 2) {
        rt_registry_pop(&calls->suspended, &fiber, sizeof fiber);
        rt_free(fiber.methods);
        calls->highest_dropped = RT_MAX(calls->highest_dropped, fiber.key.id);
    }
    calls->has_dropped = true;
    return 0;
}

static int suspend(struct rt_open_calls *calls)
{
    if (!calls->current.depth) {
        rt_free(calls->current.methods);
        return 0;
    }
    if (calls->suspended.count == RT_REGISTRY_FULL && drop_older_half(calls))
        return -ENOMEM;
    return rt_registry_add(&calls->suspended, &calls->current, sizeof calls->current);
}

int rt_open_calls_switch(struct rt_open_calls *calls, uint64_t fiber)
{
    if (fiber == calls->current.key.id)
        return 0;
    struct rt_open_fiber next = {.key.id = fiber};
    next.is_partial = calls->has_loss || (calls->has_dropped && fiber <= calls->highest_dropped);
    rt_registry_take(&calls->suspended, fiber, &next, sizeof next);
    if (suspend(calls)) {
        rt_free(next.methods);
        return -ENOMEM;
    }
    calls->current = next;
    return 0;
}

int rt_open_calls_replace(struct rt_open_calls *calls, uint64_t fiber, const struct rt_dictionary *dictionary,
                          uint32_t stack)
{
    uint64_t running = calls->current.key.id;
    bool running_is_partial = calls->current.is_partial && fiber != running;
    size_t depth = stack ? dictionary->stacks[stack].depth : 0;
    if (rt_open_calls_switch(calls, fiber) ||
        RT_RESERVE(calls->current.methods, calls->current.capacity, depth))
        return -ENOMEM;
    calls->current.depth = depth;
    calls->current.is_partial = false;
    for (; depth; stack = dictionary->stacks[stack].parent)
        calls->current.methods[--depth] = dictionary->frames[dictionary->stacks[stack].frame].method;
    /* A fiber with nothing open isn't kept while suspended, so switching back forgets what was known of it.
     */
    int result = rt_open_calls_switch(calls, running);
    calls->current.is_partial = running_is_partial;
    return result;
}

void rt_open_calls_forget(struct rt_open_calls *calls)
{
    uint64_t running = calls->current.key.id;
    rt_open_calls_free(calls);
    calls->current.key.id = running;
    calls->current.is_partial = calls->has_loss = true;
}

uint32_t rt_open_calls_carry(struct rt_open_fiber *fiber, struct rt_dictionary *to,
                             const struct rt_dictionary *from)
{
    uint32_t stack = 0;
    if (fiber->is_partial) {
        struct rt_method lost = {.name = rt_text_of("[lost]"), .kind = RT_METHOD_MARKER};
        stack = rt_dictionary_stack(to, 0, rt_dictionary_frame(to, rt_dictionary_method(to, &lost), 0));
    }
    for (size_t index = 0; index < fiber->depth && !to->failure; index++) {
        fiber->methods[index] = rt_dictionary_copy_method(to, from, fiber->methods[index]);
        stack = rt_dictionary_stack(to, stack, rt_dictionary_frame(to, fiber->methods[index], 0));
    }
    return stack;
}
