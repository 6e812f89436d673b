#include "machine/code.h"

#include <string.h>
#include <ucontext.h>

#define STARTS_WITH(code, text) (memcmp(code, text, sizeof(text) - 1) == 0)

static const uint8_t *skip_endbr(const uint8_t *code)
{
    return STARTS_WITH(code, "\xf3\x0f\x1e\xfa") ? code + 4 : code;
}

static int32_t read_int32(const uint8_t *code)
{
    int32_t value;
    memcpy(&value, code, sizeof value);
    return value;
}

enum rt_landing rt_code_landing(const uint8_t code[RT_CODE_WINDOW])
{
    code = skip_endbr(code);
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    if (STARTS_WITH(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") || STARTS_WITH(code, "\xb8\x0f\0\0\0\x0f\x05"))
        return RT_LANDING_SIGNAL;
    /* glibc's makecontext: mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi */
    if (STARTS_WITH(code, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"))
        return RT_LANDING_ROOT;
    /* musl's clone: mov %eax, %edi; xor %eax, %eax; mov $SYS_exit, %al; syscall */
    if (STARTS_WITH(code, "\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"))
        return RT_LANDING_ROOT;
    return RT_LANDING_NONE;
}

int rt_signal_frame_offset(enum rt_register number)
{
    static const uint8_t places[RT_REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                      REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                      REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return (int)(offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t));
}

/* The length of a ModRM byte with what follows it. Looks at two bytes at most. */
static size_t operand_length(const uint8_t *operand)
{
    unsigned mode = operand[0] >> 6;
    unsigned base = operand[0] & 7;
    if (mode == 3)
        return 1;
    bool has_index = base == 4;
    if (has_index)
        base = operand[1] & 7;
    return 1 + has_index + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

enum rt_call_kind rt_code_call(const uint8_t code[RT_CALL_WINDOW], uint64_t end, uint64_t *target)
{
    uint8_t padded[RT_CALL_WINDOW + 1] = {0};
    memcpy(padded, code, RT_CALL_WINDOW);
    const uint8_t *after = padded + RT_CALL_WINDOW;
    /* The last bytes of a direct call read as an indirect one only if it reaches very far. */
    for (size_t length = 2; length < RT_CALL_WINDOW; length++) {
        const uint8_t *start = after - length;
        if (length == 5 && *start == 0xe8) {
            *target = end + (uint64_t)(int64_t)read_int32(start + 1);
            return RT_CALL_DIRECT;
        }
        if (*start == 0xff && (start[1] >> 3 & 7) == 2 && 1 + operand_length(start + 1) == length)
            return RT_CALL_INDIRECT;
    }
    return RT_CALL_NONE;
}

uint64_t rt_code_next_jump(const uint8_t *code, size_t size, uint64_t address, size_t *at)
{
    while (*at + 5 <= size) {
        size_t start = (*at)++;
        if (code[start] == 0xe9)
            return address + start + 5 + (uint64_t)(int64_t)read_int32(code + start + 1);
        if (code[start] == 0xeb)
            return address + start + 2 + (uint64_t)((code[start + 1] ^ 0x80) - 0x80);
    }
    return 0;
}

uint64_t rt_code_stub_slot(const uint8_t code[RT_CODE_WINDOW], uint64_t address)
{
    const uint8_t *jump = skip_endbr(code);
    jump += *jump == 0xf2; /* bnd */
    if (!STARTS_WITH(jump, "\xff\x25"))
        return 0;
    return address + (uint64_t)(jump + 6 - code) + (uint64_t)(int64_t)read_int32(jump + 2);
}

/* How far an add or a sub of a constant lowers the stack pointer. Returns its length, or 0 if it is neither.
 */
static size_t read_adjustment(const uint8_t *code, int64_t *lowered)
{
    if (code[0] != 0x48 || (code[1] != 0x83 && code[1] != 0x81) || (code[2] != 0xec && code[2] != 0xc4))
        return 0;
    int64_t amount = code[1] == 0x83 ? (code[3] ^ 0x80) - 0x80 : read_int32(code + 3);
    *lowered = code[2] == 0xec ? amount : -amount;
    return code[1] == 0x83 ? 4 : 7;
}

uint64_t rt_code_popped_arguments(const uint8_t code[RT_CODE_WINDOW])
{
    int64_t lowered;
    return read_adjustment(code, &lowered) && lowered < 0 ? (uint64_t)-lowered : 0;
}

/* The length of one of the instructions that compilers put in a prologue, or 0 for any other. */
static size_t read_instruction(const uint8_t *code, int64_t *lowered)
{
    *lowered = 0;
    size_t length = read_adjustment(code, lowered);
    if (length || skip_endbr(code) != code)
        return length ? length : 4;
    size_t prefix = (*code & 0xf0) == 0x40;
    uint8_t operation = code[prefix];
    if ((operation & 0xf8) == 0x50) { /* push */
        *lowered = 8;
        return prefix + 1;
    }
    if ((operation & 0xf8) == 0xb8) /* mov of a constant */
        return prefix + (prefix && (*code & 8) ? 9 : 5);
    if (operation == 0x83) /* or $0, (%rsp), which probes the stack */
        return prefix + 2 + operand_length(code + prefix + 1);
    /* mov, lea, movslq, xor, test */
    if (operation && strchr("\x89\x8b\x8d\x63\x31\x85", operation))
        return prefix + 1 + operand_length(code + prefix + 1);
    return 0;
}

/* sub %register, %rsp, which is alloca; or and $constant, %rsp. Other bytes may look like them, which errs on
 * the safe side. */
static bool moves_stack_freely(const uint8_t *code, size_t size)
{
    for (const uint8_t *at = code; at + 3 <= code + size; at++)
        if (((at[0] & 0xfb) == 0x48 && at[1] == 0x29 && (at[2] & 0xc7) == 0xc4) ||
            (at[0] == 0x48 && (at[1] & 0xfd) == 0x81 && at[2] == 0xe4))
            return true;
    return false;
}

bool rt_code_frame_size(const uint8_t *code, size_t size, uint64_t *frame_size)
{
    bool has_frame = false;
    int64_t total = 0;
    for (size_t at = 0, length = 1; at < size && length; at += length) {
        uint8_t window[RT_CODE_WINDOW] = {0};
        memcpy(window, code + at, size - at < sizeof window ? size - at : sizeof window);
        int64_t lowered;
        length = read_instruction(window, &lowered);
        total += has_frame ? lowered : 0;
        has_frame |= STARTS_WITH(window, "\x48\x89\xe5"); /* mov %rsp, %rbp */
    }
    *frame_size = (uint64_t)total;
    return has_frame && total >= 0 && !moves_stack_freely(code, size);
}
