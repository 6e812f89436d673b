#include "native/step.h"

#include "budget.h"
#include "target/memory.h"

#include <dwarf.h>
#include <string.h>

enum {
    OPERAND_LIMIT = 16,
    OPERATION_LIMIT = 64,
};

static bool is_blank_page(const struct rt_machine_stack *copy, uint64_t address)
{
    uint64_t page = address / RT_STACK_PAGE * RT_STACK_PAGE;
    const uint8_t *first = copy->bytes + (page > copy->start ? page - copy->start : 0);
    const uint8_t *end = copy->bytes + RT_MIN(page + RT_STACK_PAGE - copy->start, copy->size);
    return !*first && memcmp(first, first + 1, (size_t)(end - first - 1)) == 0;
}

static bool is_within(uint64_t address, uint64_t start, size_t size)
{
    return size >= sizeof(uint64_t) && address - start <= size - sizeof(uint64_t);
}

/* A read that runs off the end of the stack still gives the pages before. */
static void move_window(struct rt_stack_memory *memory, uint64_t address)
{
    struct rt_read reads[RT_STACK_WINDOW_PAGES];
    memory->window_start = address / RT_STACK_PAGE * RT_STACK_PAGE;
    for (size_t page = 0; page < RT_STACK_WINDOW_PAGES; page++)
        reads[page] = (struct rt_read){memory->window_start + page * RT_STACK_PAGE, RT_STACK_PAGE,
                                       memory->window + page * RT_STACK_PAGE};
    rt_memory_read_many(memory->pid, reads, RT_STACK_WINDOW_PAGES);
    memory->window_size = 0;
    for (size_t page = 0; page < RT_STACK_WINDOW_PAGES && reads[page].is_done; page++)
        memory->window_size += RT_STACK_PAGE;
}

bool rt_stack_word(struct rt_stack_memory *memory, uint64_t address, uint64_t *word)
{
    const struct rt_machine_stack *copy = memory->copy;
    if (is_within(address, copy->start, copy->size)) {
        memcpy(word, copy->bytes + (address - copy->start), sizeof *word);
        if (*word || !is_blank_page(copy, address))
            return true;
    }
    if (address < copy->still_from || copy->still_from == UINT64_MAX)
        return false;
    if (!is_within(address, memory->window_start, memory->window_size))
        move_window(memory, address);
    if (!is_within(address, memory->window_start, memory->window_size))
        return false;
    memcpy(word, memory->window + (address - memory->window_start), sizeof *word);
    return true;
}

static void set(struct rt_frame_state *state, int number, bool is_known, uint64_t value)
{
    uint64_t bit = UINT64_C(1) << number;
    if (is_known)
        state->registers[number] = value;
    state->known = is_known ? state->known | bit : state->known & ~bit;
}

static void load(struct rt_stack_memory *memory, struct rt_frame_state *state, int number, uint64_t address)
{
    uint64_t value = 0;
    bool is_known = rt_stack_word(memory, address, &value);
    set(state, number, is_known, value);
}

static bool step_by_offsets(struct rt_stack_memory *memory, const struct rt_rule *rule,
                            struct rt_frame_state *state)
{
    if (!rt_state_knows(state, rule->base))
        return false;
    uint64_t stack_pointer = state->registers[RT_REGISTER_SP];
    uint64_t frame = state->registers[rule->base] + (uint64_t)(int64_t)rule->offset;
    uint64_t known = state->known &= RT_PRESERVED_REGISTERS;
    for (uint32_t rest = rule->saved; rest; rest &= rest - 1) {
        int number = __builtin_ctz(rest);
        uint64_t address = frame + (uint64_t)(int64_t)rule->places[number];
        load(memory, state, number, address);
        /* In an epilogue, the rules still name the places of registers that have been popped. */
        if (address < stack_pointer)
            state->known |= known & UINT64_C(1) << number;
    }
    set(state, RT_REGISTER_SP, true, frame);
    return rt_state_knows(state, RT_REGISTER_PC);
}

struct evaluation {
    struct rt_stack_memory *memory;
    const struct rt_frame_state *state;
    uint64_t frame;
    uint64_t operands[OPERAND_LIMIT];
    size_t count;
    bool is_value; /* the result is the register itself, rather than its address */
};

static bool push(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->count == OPERAND_LIMIT)
        return false;
    evaluation->operands[evaluation->count++] = value;
    return true;
}

static bool push_register(struct evaluation *evaluation, uint64_t number, uint64_t offset)
{
    return rt_state_knows(evaluation->state, number) &&
           push(evaluation, evaluation->state->registers[number] + offset);
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_shr:
        *left = right < 64 ? *left >> right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    case DW_OP_lt:
        *left = (int64_t)*left < (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* What compilers, linkers and hand-written assembly use in call frame information. There are no jumps. */
static bool operate(struct evaluation *evaluation, const Dwarf_Op *operation)
{
    uint8_t atom = operation->atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        return push(evaluation, atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        return push(evaluation, operation->number);
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
        return push_register(evaluation, atom - DW_OP_breg0, operation->number);
    if (atom == DW_OP_bregx || atom == DW_OP_regx) {
        evaluation->is_value = atom == DW_OP_regx;
        return push_register(evaluation, operation->number, atom == DW_OP_bregx ? operation->number2 : 0);
    }
    if (atom == DW_OP_call_frame_cfa)
        return push(evaluation, evaluation->frame);
    if (!evaluation->count)
        return false;
    uint64_t *top = &evaluation->operands[evaluation->count - 1];
    switch (atom) {
    case DW_OP_deref:
        return rt_stack_word(evaluation->memory, *top, top);
    case DW_OP_plus_uconst:
        return combine(DW_OP_plus, top, operation->number);
    case DW_OP_dup:
        return push(evaluation, *top);
    case DW_OP_drop:
        evaluation->count--;
        return true;
    case DW_OP_stack_value:
        evaluation->is_value = true;
        return true;
    default:
        return --evaluation->count && combine(atom, top - 1, *top);
    }
}

static bool evaluate(struct evaluation *evaluation, const Dwarf_Op *operations, size_t count,
                     uint64_t *result)
{
    evaluation->count = 0;
    evaluation->is_value = false;
    for (size_t index = 0; index < count; index++)
        if (index == OPERATION_LIMIT || !operate(evaluation, &operations[index]))
            return false;
    if (evaluation->count)
        *result = evaluation->operands[evaluation->count - 1];
    return evaluation->count;
}

static bool step_by_expressions(struct rt_stack_memory *memory, Dwarf_Frame *frame,
                                struct rt_frame_state *state)
{
    const struct rt_frame_state callee = *state;
    struct evaluation evaluation = {memory, &callee};
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) ||
        !evaluate(&evaluation, operations, count, &evaluation.frame))
        return false;
    state->known &= RT_PRESERVED_REGISTERS;
    set(state, RT_REGISTER_SP, true, evaluation.frame);
    for (int number = 0; number < RT_REGISTER_COUNT; number++) {
        if (dwarf_frame_register(frame, number, room, &operations, &count))
            return false;
        if (!count)
            continue;
        uint64_t result = 0;
        bool is_known = evaluate(&evaluation, operations, count, &result);
        if (is_known && !evaluation.is_value)
            load(memory, state, number, result);
        else
            set(state, number, is_known, result);
    }
    return rt_state_knows(state, RT_REGISTER_PC) && rt_state_knows(state, RT_REGISTER_SP);
}

bool rt_step(struct rt_stack_memory *memory, const struct rt_rule *rule, struct rt_frame_state *state)
{
    if (rule->kind == RT_RULE_OFFSETS)
        return step_by_offsets(memory, rule, state);
    return rule->kind == RT_RULE_EXPRESSIONS && step_by_expressions(memory, rule->frame, state);
}

bool rt_step_over_signal(struct rt_stack_memory *memory, struct rt_frame_state *state)
{
    uint64_t context = state->registers[RT_REGISTER_SP];
    for (int number = 0; number < RT_REGISTER_COUNT; number++)
        load(memory, state, number, context + (uint64_t)rt_signal_frame_offset(number));
    return rt_state_knows(state, RT_REGISTER_PC) && rt_state_knows(state, RT_REGISTER_SP);
}
