#include "native/recover.h"

#include "budget.h"

enum {
    WORD = 8,
    FUNCTION_LIMIT = 64 << 10, /* bytes of code to read */
    FRAME_LIMIT = 1 << 20,
    SEARCH_WORDS = 32,
    JUMP_REACH = 2048, /* bytes of a function in which to look for a tail call */
    TRIAL_STEPS = 64,
};

/* Where a call of this address leads, if it is a stub. Otherwise the address, or 0 if it isn't code. */
static uint64_t destination(struct rt_space *space, uint64_t address)
{
    uint8_t code[RT_CODE_WINDOW];
    if (!rt_space_read_code(space, address, code, sizeof code))
        return 0;
    uint64_t slot = rt_code_stub_slot(code, address);
    return slot ? rt_memory_word(space->process->member, slot) : address;
}

static enum rt_call_kind call_before(struct rt_space *space, uint64_t address, uint64_t *target)
{
    uint8_t code[RT_CALL_WINDOW];
    if (!rt_space_read_code(space, address - sizeof code, code, sizeof code))
        return RT_CALL_NONE;
    enum rt_call_kind kind = rt_code_call(code, address, target);
    if (kind == RT_CALL_DIRECT && !(*target = destination(space, *target)))
        return RT_CALL_NONE;
    return kind;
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

static bool has_rules(struct rt_space *space, uint64_t address)
{
    uint64_t unused;
    return rule_before(space, address + 1, &unused)->kind != RT_RULE_NONE;
}

/* Nothing calls the code before a landing, and an entry point's callee jumps onwards. */
static bool is_last_stop(struct rt_space *space, uint64_t address)
{
    uint64_t target;
    const struct rt_rule *rule = rule_before(space, address, &target);
    return rule->landing || (rule->is_entry && call_before(space, address, &target));
}

/* Whether a call of this function could return to the address. One without a known start has no rules, and
 * nor has whatever was called to get there. */
static bool could_return_to(struct rt_space *space, uint64_t function, uint64_t address)
{
    uint64_t target = 0;
    enum rt_call_kind kind = call_before(space, address, &target);
    if (kind == RT_CALL_DIRECT && (function ? target == function : !has_rules(space, target)))
        return true;
    return kind == RT_CALL_INDIRECT || is_last_stop(space, address);
}

/* Whether the function that was called before the address can end by jumping to this one. */
static bool is_tail_called(struct rt_space *space, uint64_t function, uint64_t address)
{
    uint8_t code[JUMP_REACH];
    uint64_t called = 0;
    if (call_before(space, address, &called) != RT_CALL_DIRECT ||
        !rt_space_read_code(space, called, code, sizeof code))
        return false;
    size_t at = 0;
    for (uint64_t target; (target = rt_code_next_jump(code, sizeof code, called, &at));) {
        uint64_t owner = 0;
        if (target - called < sizeof code && target != function)
            continue;
        rule_before(space, called + at, &owner);
        if (owner == called && destination(space, target) == function)
            return true;
    }
    return false;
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
    uint64_t candidates[2];
    size_t count = 0;
    uint64_t size;
    uint8_t code[RT_CODE_WINDOW];
    bool has_size = follow_prologue(space, function, counter, &size);
    if (has_size) {
        candidates[count++] = stack_pointer + size;
        if (rt_space_read_code(space, counter, code, sizeof code))
            candidates[count++] = stack_pointer + size + rt_code_popped_arguments(code);
    } else if (state->registers[RT_REGISTER_FP] - stack_pointer < FRAME_LIMIT) {
        /* Code without rules may have left the register alone. */
        candidates[count++] = state->registers[RT_REGISTER_FP];
    }

    for (size_t index = 0; index < count; index++) {
        struct rt_frame_state caller = *state;
        caller.registers[RT_REGISTER_FP] = candidates[index];
        caller.known |= 1 << RT_REGISTER_FP;
        /* Every call is made with the stack aligned. */
        if (!rt_step(memory, rule, &caller) || caller.registers[RT_REGISTER_SP] % (2 * WORD))
            continue;
        /* If the prologue and the register agree, that is proof enough. */
        uint64_t address = caller.registers[RT_REGISTER_PC];
        if ((has_size && candidates[index] == state->registers[RT_REGISTER_FP]) ||
            could_return_to(space, function, address) || is_tail_called(space, function, address)) {
            *state = caller;
            return true;
        }
    }
    return false;
}

/* Whether the rules lead on from a supposed caller, through addresses that all follow calls. If there is a
 * record at `frame_pointer`, they must lead to a function that made it. */
static bool leads_on(struct rt_space *space, struct rt_stack_memory *memory, struct rt_frame_state state,
                     uint64_t frame_pointer)
{
    for (int step = 0; step < TRIAL_STEPS; step++) {
        uint64_t function = 0;
        const struct rt_rule rule = *rule_before(space, state.registers[RT_REGISTER_PC], &function);
        if (rule.kind == RT_RULE_ROOT || rule.kind == RT_RULE_NONE || rule.landing)
            return !frame_pointer && (step > 0 || rule.kind == RT_RULE_ROOT || rule.landing || rule.is_entry);
        uint64_t below = state.registers[RT_REGISTER_SP];
        struct rt_frame_state caller = state;
        if (rt_step(memory, &rule, &caller))
            state = caller;
        else if (!rt_recover_frame_pointer(space, memory, &rule, function, &state))
            return false;
        uint64_t above = state.registers[RT_REGISTER_SP];
        uint64_t address = state.registers[RT_REGISTER_PC];
        if (frame_pointer && above > frame_pointer)
            return above == frame_pointer + 2 * WORD && rule.base == RT_REGISTER_FP;
        if (above <= below || !address)
            return above > below && step > 0 && !frame_pointer;
        /* The function that was called may have jumped to this one. */
        uint64_t target = 0;
        enum rt_call_kind kind = call_before(space, address, &target);
        if (kind != RT_CALL_INDIRECT && !(kind && has_rules(space, target)) && !is_last_stop(space, address))
            return false;
    }
    return !frame_pointer;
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

/* What a function that keeps a frame pointer has at that address. */
struct record {
    uint64_t address; /* 0 if there is none */
    uint64_t outer;
    uint64_t return_address;
    bool is_from_jit;
};

static struct record read_record(struct rt_space *space, struct rt_stack_memory *memory,
                                 const struct rt_frame_state *state)
{
    struct record record = {state->registers[RT_REGISTER_FP]};
    uint64_t target;
    if (!rt_state_knows(state, RT_REGISTER_FP) || record.address % WORD ||
        record.address - state->registers[RT_REGISTER_SP] >= FRAME_LIMIT ||
        !rt_stack_word(memory, record.address, &record.outer) ||
        !rt_stack_word(memory, record.address + WORD, &record.return_address))
        return (struct record){0};
    /* In a chain of records, the caller may be code that was generated since the map was read. And V8 points
     * the return addresses into code that it has discarded at places that follow no call. */
    if (record.outer > record.address && record.outer - record.address < FRAME_LIMIT) {
        const struct rt_region *region = rt_space_region(space, record.return_address);
        record.is_from_jit = region && !region->image;
    }
    return record.is_from_jit || call_before(space, record.return_address, &target) ? record
                                                                                    : (struct record){0};
}

static bool is_caller(struct rt_space *space, struct rt_stack_memory *memory, uint64_t function,
                      const struct rt_frame_state *caller, uint64_t record)
{
    uint64_t address = caller->registers[RT_REGISTER_PC];
    uint64_t target = 0;
    /* A sigaction holds the address of the end of a signal handler too. */
    if (!rt_space_known_region(space, address) || !could_return_to(space, function, address) ||
        rule_before(space, address, &target)->landing == RT_LANDING_SIGNAL)
        return false;
    /* Where the caller has no rules either, only a call of this very function will do. */
    if (function && !record && !has_rules(space, address - 1) &&
        call_before(space, address, &target) == RT_CALL_DIRECT)
        return true;
    return leads_on(space, memory, *caller, record);
}

/* The frame pointer may be that of a function further out, if this code keeps none. So a return address that
 * is nearer comes first, if it passes the stricter test. */
bool rt_recover_caller(struct rt_space *space, struct rt_stack_memory *memory, uint64_t function,
                       struct rt_frame_state *state)
{
    struct record record = read_record(space, memory, state);
    uint64_t slot = state->registers[RT_REGISTER_SP];
    uint64_t end = RT_MIN(slot + SEARCH_WORDS * WORD, record.address ? record.address : UINT64_MAX);
    for (uint64_t address; slot < end && rt_stack_word(memory, slot, &address); slot += WORD) {
        struct rt_frame_state caller = returned_through(state, slot, address);
        if (is_caller(space, memory, function, &caller, record.address)) {
            *state = caller;
            return true;
        }
    }
    if (!record.address || !(record.is_from_jit || could_return_to(space, 0, record.return_address)))
        return false;
    *state = returned_through(state, record.address + WORD, record.return_address);
    state->registers[RT_REGISTER_FP] = record.outer;
    state->known |= 1 << RT_REGISTER_FP;
    return true;
}
