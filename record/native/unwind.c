#include "native/unwind.h"

#include "budget.h"
#include "native/recover.h"

enum {
    DEPTH_LIMIT = 1 << 15,
    SIGNAL_LIMIT = 64,
    RECOVERY_LIMIT = 4096, /* each takes system calls */
};

struct walk {
    struct rt_space *space;
    struct rt_frame_state state;
    bool is_at_return;
    int signals;
    int recoveries;
    struct rt_stack_memory *memory;
};

enum outcome {
    GOES_ON,
    IS_ROOT,
    IS_CUT,
};

void rt_native_stack_free(struct rt_native_stack *stack)
{
    rt_free(stack->frames);
    *stack = (struct rt_native_stack){0};
}

static bool recover(struct walk *walk, struct rt_rule rule, uint64_t function)
{
    if (++walk->recoveries > RECOVERY_LIMIT)
        return false;
    if (rule.kind == RT_RULE_NONE)
        return rt_recover_caller(walk->space, walk->memory, function, &walk->state);
    return rt_recover_frame_pointer(walk->space, walk->memory, &rule, function, &walk->state);
}

/* A signal handler may have a stack of its own, so the interrupted frame can be anywhere. */
static enum outcome enter_interrupted(struct walk *walk)
{
    walk->is_at_return = false;
    return ++walk->signals <= SIGNAL_LIMIT ? GOES_ON : IS_CUT;
}

/* Completes the frame, and moves the walk to its caller. */
static enum outcome leave(struct walk *walk, const struct rt_region *region, struct rt_native_frame *frame)
{
    static const struct rt_rule none;
    struct rt_frame_state *state = &walk->state;
    const struct rt_rule *rule =
        region->image ? rt_rule_at(region->image, walk->space->root, frame->address - region->bias) : &none;
    frame->image = region->image;
    frame->function = rule->function ? rule->function + region->bias : 0;
    if (walk->is_at_return && rule->landing) {
        frame->function = ++frame->address;
        if (rule->landing == RT_LANDING_ROOT)
            return IS_ROOT;
        return rt_step_over_signal(walk->memory, state) ? enter_interrupted(walk) : IS_CUT;
    }
    if (rule->kind == RT_RULE_ROOT || (rule->is_entry && walk->is_at_return))
        return IS_ROOT;

    bool is_signal = rule->is_signal;
    bool is_followed = rule->kind == RT_RULE_EXPRESSIONS ||
                       (rule->kind == RT_RULE_OFFSETS && rt_state_knows(state, rule->base));
    if (!(is_followed ? rt_step(walk->memory, rule, state) : recover(walk, *rule, frame->function)))
        return IS_CUT;
    if (is_signal)
        return enter_interrupted(walk);
    /* vfork and longjmp hold their return address in a register, and so have no frame. */
    if (state->registers[RT_REGISTER_SP] < frame->stack_pointer + walk->is_at_return)
        return IS_CUT;
    walk->is_at_return = true;
    /* Ruby's fibers, like most coroutines, start with a return address of 0. */
    return state->registers[RT_REGISTER_PC] ? GOES_ON : IS_ROOT;
}

static bool unwind_once(struct rt_space *space, const struct rt_machine_stack *from,
                        struct rt_native_stack *stack)
{
    struct rt_stack_memory memory;
    memory.copy = from;
    memory.pid = space->process->member;
    memory.window_start = memory.window_size = 0;
    struct walk walk = {space, from->state, from->is_at_return, .memory = &memory};
    if (!rt_state_knows(&walk.state, RT_REGISTER_FP))
        walk.state.registers[RT_REGISTER_FP] = 0;
    enum outcome outcome = GOES_ON;
    stack->depth = 0;
    stack->is_complete = false;
    while (outcome == GOES_ON && stack->depth < DEPTH_LIMIT) {
        uint64_t address = walk.state.registers[RT_REGISTER_PC] - walk.is_at_return;
        const struct rt_region *region = rt_space_region(space, address);
        /* The first address is a fact, wherever it points. A later one outside all code is a misreading. */
        if (!region && stack->depth)
            break;
        if (RT_RESERVE(stack->frames, stack->capacity, stack->depth + 1))
            return false;
        struct rt_native_frame *frame = &stack->frames[stack->depth++];
        *frame = (struct rt_native_frame){address, .stack_pointer = walk.state.registers[RT_REGISTER_SP]};
        outcome = region ? leave(&walk, region, frame) : IS_CUT;
    }
    stack->is_complete = outcome == IS_ROOT;
    return true;
}

bool rt_unwind(struct rt_space *space, const struct rt_machine_stack *from, struct rt_native_stack *stack)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        if (!unwind_once(space, from, stack))
            return false;
        if (rt_space_confirm(space))
            return true;
    }
    /* Its libraries change faster than they can be read. */
    stack->depth = 0;
    stack->is_complete = false;
    return true;
}
