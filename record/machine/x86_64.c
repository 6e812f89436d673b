#include "machine/machine.h"

#include "budget.h"
#include "target/memory.h"

#include <elf.h>
#include <string.h>

enum {
    STEP_LIMIT = 64,
    STACK_POINTER = 4
};
enum {
    REX_B = 1,
    REX_R = 4,
    REX_W = 8
};
enum outcome {
    GO_ON,
    RETURNED,
    UNKNOWN
};

struct cpu {
    pid_t pid;
    uint64_t next; /* the instruction pointer */
    uint64_t registers[16];
    bool is_zero;
    uint64_t returns[4];
    unsigned depth;
    struct rt_getter *getter;

    uint8_t code[16]; /* the current instruction */
    unsigned size;    /* how much of it is decoded */
    uint8_t rex;
};

/* A ModRM operand pair. */
struct operands {
    unsigned reg;
    bool is_memory;
    unsigned other;   /* if it isn't memory */
    uint64_t address; /* if it is */
};

bool rt_machine_matches(unsigned elf_machine)
{
    return elf_machine == EM_X86_64;
}

const uint32_t *rt_machine_tid_offsets(bool is_musl)
{
    /* A static program doesn't show which library it has, so each list ends with the other's. */
    static const uint32_t glibc_first[] = {0x2d0, 0x30, 0x38, 0};
    static const uint32_t musl_first[] = {0x30, 0x38, 0x2d0, 0};
    return is_musl ? musl_first : glibc_first;
}

static uint64_t take_signed(struct cpu *cpu, unsigned size)
{
    int32_t value = (int8_t)cpu->code[cpu->size]; // NOLINT(bugprone-signed-char-misuse): extending the sign
    if (size == 4)
        memcpy(&value, cpu->code + cpu->size, sizeof value);
    cpu->size += size;
    return (uint64_t)(int64_t)value;
}

/* Handles [base], [base + displacement] and [rip + displacement]; no getter needs an index. */
static bool take_operands(struct cpu *cpu, struct operands *operands)
{
    uint8_t byte = cpu->code[cpu->size++];
    unsigned mode = byte >> 6;
    *operands = (struct operands){.reg = (byte >> 3 & 7) | (cpu->rex & REX_R ? 8 : 0),
                                  .is_memory = mode != 3,
                                  .other = (byte & 7) | (cpu->rex & REX_B ? 8 : 0)};
    if (mode == 3)
        return true;
    if ((byte & 7) == 4)
        return false;
    if (mode == 0 && (byte & 7) == 5) {
        operands->address = take_signed(cpu, 4);
        operands->address += cpu->next + cpu->size;
    } else {
        operands->address =
            cpu->registers[operands->other] + (mode ? take_signed(cpu, mode == 1 ? 1 : 4) : 0);
    }
    return true;
}

static enum outcome move(struct cpu *cpu, unsigned size)
{
    struct operands operands;
    struct rt_getter *getter = cpu->getter;
    if (!take_operands(cpu, &operands))
        return UNKNOWN;
    uint64_t value = 0;
    if (!operands.is_memory) {
        memcpy(&value, &cpu->registers[operands.other], size);
    } else {
        if (getter->load_count == RT_COUNT(getter->loads) ||
            !rt_memory_read(cpu->pid, operands.address, &value, size))
            return UNKNOWN;
        getter->loads[getter->load_count].address = operands.address;
        getter->loads[getter->load_count++].value = value;
        getter->shift = 0;
    }
    cpu->registers[operands.reg] = value;
    return GO_ON;
}

static enum outcome jump(struct cpu *cpu, uint64_t target, bool is_call)
{
    if (is_call && cpu->depth == RT_COUNT(cpu->returns))
        return UNKNOWN;
    if (is_call)
        cpu->returns[cpu->depth++] = cpu->next + cpu->size;
    cpu->next = target;
    cpu->size = 0;
    return GO_ON;
}

static enum outcome jump_relative(struct cpu *cpu, unsigned size, bool is_taken, bool is_call)
{
    uint64_t distance = take_signed(cpu, size);
    return is_taken ? jump(cpu, cpu->next + cpu->size + distance, is_call) : GO_ON;
}

static enum outcome step_with_operands(struct cpu *cpu, uint8_t opcode)
{
    struct operands operands;
    if (!take_operands(cpu, &operands))
        return UNKNOWN;
    unsigned operation = operands.reg & 7;
    if (opcode == 0x8d && operands.is_memory) { /* lea */
        cpu->registers[operands.reg] = operands.address;
        return GO_ON;
    }
    if (opcode == 0xff && (operation == 2 || operation == 4)) /* call and jmp, indirect */
        return jump(cpu,
                    operands.is_memory ? rt_memory_word(cpu->pid, operands.address)
                                       : cpu->registers[operands.other],
                    operation == 2);
    if (operands.is_memory)
        return UNKNOWN;
    if (opcode == 0x89) /* mov between registers */
        cpu->registers[operands.other] = cpu->registers[operands.reg];
    else if (opcode == 0x85) /* test */
        cpu->is_zero = !(cpu->registers[operands.other] & cpu->registers[operands.reg]);
    else if ((opcode == 0xc0 || opcode == 0xc1) && (operation == 5 || operation == 7)) /* shr, sar */
        cpu->getter->shift += (unsigned)take_signed(cpu, 1);
    else if (opcode == 0x83 && (operation == 4 || operands.other == STACK_POINTER)) /* and; making a frame */
        cpu->size++;
    else
        return UNKNOWN;
    return GO_ON;
}

static enum outcome step_two_bytes(struct cpu *cpu)
{
    uint8_t opcode = cpu->code[cpu->size++];
    switch (opcode) {
    case 0x1e: /* endbr64 */
        cpu->size++;
        return GO_ON;
    case 0x84: /* je, jne */
    case 0x85:
        return jump_relative(cpu, 4, cpu->is_zero == (opcode == 0x84), false);
    case 0xb6: /* movzx */
    case 0xb7:
        return move(cpu, opcode == 0xb6 ? 1 : 2);
    default:
        return UNKNOWN;
    }
}

static enum outcome step(struct cpu *cpu)
{
    cpu->size = cpu->code[0] == 0xf2 || cpu->code[0] == 0xf3 || cpu->code[0] == 0x67; /* bnd, rep, addr32 */
    cpu->rex = (cpu->code[cpu->size] & 0xf0) == 0x40 ? cpu->code[cpu->size++] : 0;
    uint8_t opcode = cpu->code[cpu->size++];
    if ((opcode & 0xf0) == 0x50) /* push and pop of the frame pointer, or to align the stack */
        return GO_ON;
    switch (opcode) {
    case 0x0f:
        return step_two_bytes(cpu);
    case 0x24: /* and al */
        cpu->size++;
        return GO_ON;
    case 0x74: /* je, jne */
    case 0x75:
        return jump_relative(cpu, 1, cpu->is_zero == (opcode == 0x74), false);
    case 0x8a: /* mov */
    case 0x8b:
        return move(cpu, opcode == 0x8a ? 1 : cpu->rex & REX_W ? 8 : 4);
    case 0x90: /* nop */
        return GO_ON;
    case 0xc3: /* ret */
        return cpu->depth ? jump(cpu, cpu->returns[--cpu->depth], false) : RETURNED;
    case 0xe8: /* call, jmp */
    case 0xe9:
    case 0xeb:
        return jump_relative(cpu, opcode == 0xeb ? 1 : 4, true, opcode == 0xe8);
    default:
        return step_with_operands(cpu, opcode);
    }
}

bool rt_machine_follow_getter(pid_t pid, uint64_t function, struct rt_getter *getter)
{
    *getter = (struct rt_getter){0};
    struct cpu cpu = {.pid = pid, .next = function, .getter = getter};
    enum outcome outcome = GO_ON;
    for (int count = 0; outcome == GO_ON && count < STEP_LIMIT; count++) {
        outcome = rt_memory_read(pid, cpu.next, cpu.code, sizeof cpu.code) ? step(&cpu) : UNKNOWN;
        cpu.next += cpu.size;
    }
    return outcome == RETURNED && getter->load_count > 0;
}
