#include "native/recover.h"

#include "budget.h"

enum {
    WORD = 8,
    FUNCTION_LIMIT = 64 << 10, /* bytes of code to read */
    FRAME_LIMIT = 1 << 20,
    SEARCH_WORDS = 32,
    TRIAL_STEPS = 3,
};

/* A call through a stub could have gone anywhere, as an indirect one could. */
static enum rt_call_kind call_before(struct rt_space *space, uint64_t address, uint64_t *target)
{
    uint8_t code[RT_CODE_WINDOW];
    if (!rt_space_read_code(space, address - RT_CALL_WINDOW, code, RT_CALL_WINDOW))
        return RT_CALL_NONE;
    enum rt_call_kind kind = rt_code_call(code, address, target);
    if (kind != RT_CALL_DIRECT)
        return kind;
    if (!rt_space_read_code(space, *target, code, sizeof code))
        return RT_CALL_NONE;
    return rt_code_stub_slot(code, *target) ? RT_CALL_INDIRECT : RT_CALL_DIRECT;
}

static const struct rt_rule *rule_before(struct rt_space *space, uint64_t address, uint64_t *function)
{
    static const struct rt_rule none;
    const struct rt_region *region = rt_space_known_region(space, address - 1);
    if (!region || !region->image)
        return &none;
    const struct rt_rule *rule = rt_rule_at(region->image, space->root, address - 1 - region->bias);
    *function = rule->function ? rule->function + region->bias : 0;
    return rule;
}

/* Whether a call of this function could return to the address. One without a known start has no rules, and
 * nor has whatever was called to get there. */
static bool could_return_to(struct rt_space *space, uint64_t function, uint64_t address)
{
    uint64_t target = 0;
    uint64_t unused;
    enum rt_call_kind kind = call_before(space, address, &target);
    if (kind == RT_CALL_DIRECT)
        return function ? target == function : rule_before(space, target + 1, &unused)->kind == RT_RULE_NONE;
    return kind == RT_CALL_INDIRECT || rule_before(space, address, &unused)->landing;
}

static bool follow_prologue(struct rt_space *space, uint64_t function, uint64_t end, uint64_t *frame_size)
{
    static uint8_t code[FUNCTION_LIMIT];
    return function && end - function <= sizeof code &&
           rt_space_read_code(space, function, code, end - function) &&
           rt_code_frame_size(code, end - function, frame_size);
}

bool rt_recover_frame_pointer(struct rt_space *space, struct rt_stack_memory *memory,
                              const struct rt_rule *rule, uint64_t function, struct rt_frame_state *state)
{
    if (rule->kind != RT_RULE_OFFSETS || rule->base != RT_REGISTER_FP ||
        rt_state_knows(state, RT_REGISTER_FP))
        return false;
    uint64_t stack_pointer = state->registers[RT_REGISTER_SP];
    uint64_t counter = state->registers[RT_REGISTER_PC];
    uint64_t candidates[3];
    size_t count = 0;
    uint64_t size;
    uint8_t code[RT_CODE_WINDOW];
    if (follow_prologue(space, function, counter, &size)) {
        candidates[count++] = stack_pointer + size;
        if (rt_space_read_code(space, counter, code, sizeof code))
            candidates[count++] = stack_pointer + size + rt_code_popped_arguments(code);
    }
    /* Code without rules may have left the register alone. */
    if (state->registers[RT_REGISTER_FP] - stack_pointer < FRAME_LIMIT)
        candidates[count++] = state->registers[RT_REGISTER_FP];

    for (size_t index = 0; index < count; index++) {
        struct rt_frame_state caller = *state;
        caller.registers[RT_REGISTER_FP] = candidates[index];
        caller.known |= 1 << RT_REGISTER_FP;
        /* Every call is made with the stack aligned. */
        if (rt_step(memory, rule, &caller) && caller.registers[RT_REGISTER_SP] % (2 * WORD) == 0 &&
            could_return_to(space, function, caller.registers[RT_REGISTER_PC])) {
            *state = caller;
            return true;
        }
    }
    return false;
}

/* Whether the rules lead on from a supposed caller, through addresses that all follow calls. None of those
 * frames may straddle the record at `frame_pointer`, if there is one. */
static bool leads_on(struct rt_space *space, struct rt_stack_memory *memory, struct rt_frame_state state,
                     uint64_t frame_pointer)
{
    for (int step = 0; step < TRIAL_STEPS; step++) {
        uint64_t function = 0;
        const struct rt_rule rule = *rule_before(space, state.registers[RT_REGISTER_PC], &function);
        if (rule.kind == RT_RULE_ROOT || rule.landing)
            return true;
        if (rule.kind == RT_RULE_NONE)
            return step > 0;
        uint64_t below = state.registers[RT_REGISTER_SP];
        struct rt_frame_state caller = state;
        if (rt_step(memory, &rule, &caller))
            state = caller;
        else if (!rt_recover_frame_pointer(space, memory, &rule, function, &state))
            return false;
        uint64_t above = state.registers[RT_REGISTER_SP];
        uint64_t address = state.registers[RT_REGISTER_PC];
        uint64_t target;
        if (above <= below ||
            (below <= frame_pointer && frame_pointer < above && above != frame_pointer + 2 * WORD))
            return false;
        if (!address)
            return step > 0;
        if (!call_before(space, address, &target) && !rule_before(space, address, &function)->landing)
            return false;
    }
    return true;
}

static struct rt_frame_state returned_through(const struct rt_frame_state *state, uint64_t slot,
                                              uint64_t address)
{
    struct rt_frame_state caller = *state;
    caller.registers[RT_REGISTER_SP] = slot + WORD;
    caller.registers[RT_REGISTER_PC] = address;
    caller.known = 1 << RT_REGISTER_SP | 1 << RT_REGISTER_PC;
    return caller;
}

/* The frame pointer may be that of a function further out, if this code keeps none. So a return address that
 * is nearer comes first, if it passes the stricter test. */
bool rt_recover_caller(struct rt_space *space, struct rt_stack_memory *memory, uint64_t function,
                       struct rt_frame_state *state)
{
    uint64_t stack_pointer = state->registers[RT_REGISTER_SP];
    uint64_t frame_pointer = state->registers[RT_REGISTER_FP];
    uint64_t outer_frame;
    uint64_t outer_address;
    uint64_t target;
    bool has_record = rt_state_knows(state, RT_REGISTER_FP) && frame_pointer - stack_pointer < FRAME_LIMIT &&
                      rt_stack_word(memory, frame_pointer, &outer_frame) &&
                      rt_stack_word(memory, frame_pointer + WORD, &outer_address) &&
                      call_before(space, outer_address, &target);
    uint64_t end = RT_MIN(stack_pointer + SEARCH_WORDS * WORD, has_record ? frame_pointer : UINT64_MAX);
    uint64_t address;
    for (uint64_t slot = stack_pointer; slot < end && rt_stack_word(memory, slot, &address); slot += WORD) {
        if (!rt_space_known_region(space, address) || !could_return_to(space, function, address))
            continue;
        struct rt_frame_state caller = returned_through(state, slot, address);
        if (leads_on(space, memory, caller, has_record ? frame_pointer : 0)) {
            *state = caller;
            return true;
        }
    }
    if (!has_record || !could_return_to(space, 0, outer_address))
        return false;
    *state = returned_through(state, frame_pointer + WORD, outer_address);
    state->registers[RT_REGISTER_FP] = outer_frame;
    state->known |= 1 << RT_REGISTER_FP;
    return true;
}
