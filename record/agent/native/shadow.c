#include "agent/native/shadow.h"

#include <errno.h>
#include <signal.h>

enum {
    SEARCH_LIMIT = 8192 /* bytes of one frame */
};

/* It may lie anywhere, even within a frame of the thread's own. */
struct signal_stack {
    bool is_read;
    stack_t place;
};

static bool is_on(struct signal_stack *stack, uint64_t address)
{
    if (!stack->is_read) {
        int saved_errno = errno;
        if (sigaltstack(NULL, &stack->place) || (stack->place.ss_flags & SS_DISABLE))
            stack->place.ss_size = 0;
        errno = saved_errno;
        stack->is_read = true;
    }
    return address - (uintptr_t)stack->place.ss_sp < stack->place.ss_size;
}

static bool is_left(struct signal_stack *stack, uint64_t frame, uint64_t current)
{
    bool was_in_handler = is_on(stack, frame);
    return was_in_handler != is_on(stack, current) ? was_in_handler : frame <= current;
}

bool rt_shadow_is_left(uint64_t frame, uint64_t current)
{
    return is_left(&(struct signal_stack){0}, frame, current);
}

/* A larger frame that has replaced a dead one has the lower stack pointer, but not the lower return address.
 * The search can't leave the entry's own frame, which ends with that. */
static bool has_replaced(const struct rt_shadow_call *call, const struct rt_shadow_call *entry)
{
    if (call->frame - entry->frame > SEARCH_LIMIT)
        return false;
    for (const uint64_t *word = (const uint64_t *)entry->frame; (uintptr_t)word < call->frame; word++)
        if (*word == entry->site)
            return false;
    return true;
}

/* No place in the code is active twice in one frame. */
static struct rt_shadow_call *before_repeat(struct rt_shadow_call *top, const struct rt_shadow_call *entry)
{
    for (struct rt_shadow_call *call = top; call->frame <= entry->frame; call--)
        if (call->frame == entry->frame && call->hook == entry->hook)
            top = call - 1;
    return top;
}

struct rt_shadow_call *rt_shadow_before_entry(struct rt_shadow_call *top, const struct rt_shadow_call *entry)
{
    struct signal_stack stack = {0};
    for (top = before_repeat(top, entry); top->function; top--) {
        bool is_over = top->site == entry->site ? top->frame + RT_SHADOW_SLACK < entry->frame &&
                                                      is_left(&stack, top->frame, entry->frame)
                       : top->frame <= entry->frame ? is_left(&stack, top->frame, entry->frame)
                                                    : has_replaced(top, entry);
        if (!is_over)
            break;
    }
    return top;
}

struct rt_shadow_call *rt_shadow_after_exit(struct rt_shadow_call *top, const struct rt_shadow_call *exit)
{
    struct rt_shadow_call *found = NULL;
    for (struct rt_shadow_call *call = top; call->frame <= rt_shadow_reach(exit); call--)
        if (call->function == exit->function && (!found || call->frame > found->frame))
            found = call;
    /* After alloca, the stack pointer says nothing. */
    for (struct rt_shadow_call *call = top; !found && call->function; call--)
        if (call->function == exit->function)
            found = call;
    return found ? found - 1 : top;
}

/* A function that calls setjmp is never inlined, so whatever else shares its frame was entered later. */
struct rt_shadow_call *rt_shadow_after_jump(struct rt_shadow_call *top, uint64_t target)
{
    struct signal_stack stack = {0};
    while (top->function &&
           (top->frame == target ? top[-1].frame == target : is_left(&stack, top->frame, target)))
        top--;
    return top;
}
