#include "machine/probe_points.h"

#include "budget.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/user.h>

/* The kernel's pt_regs begins like this struct. */
#define AT(name) offsetof(struct user_regs_struct, name)

/* The names of each register's 8, 4, 2 and 1 lowest bytes. The first six hold arguments. */
static const struct {
    uint16_t offset;
    const char *names[4];
} registers[] = {
    {AT(rdi), {"rdi", "edi", "di", "dil"}},
    {AT(rsi), {"rsi", "esi", "si", "sil"}},
    {AT(rdx), {"rdx", "edx", "dx", "dl"}},
    {AT(rcx), {"rcx", "ecx", "cx", "cl"}},
    {AT(r8), {"r8", "r8d", "r8w", "r8b"}},
    {AT(r9), {"r9", "r9d", "r9w", "r9b"}},
    {AT(rax), {"rax", "eax", "ax", "al"}},
    {AT(rbx), {"rbx", "ebx", "bx", "bl"}},
    {AT(rbp), {"rbp", "ebp", "bp", "bpl"}},
    {AT(rsp), {"rsp", "esp", "sp", "spl"}},
    {AT(r10), {"r10", "r10d", "r10w", "r10b"}},
    {AT(r11), {"r11", "r11d", "r11w", "r11b"}},
    {AT(r12), {"r12", "r12d", "r12w", "r12b"}},
    {AT(r13), {"r13", "r13d", "r13w", "r13b"}},
    {AT(r14), {"r14", "r14d", "r14w", "r14b"}},
    {AT(r15), {"r15", "r15d", "r15w", "r15b"}},
    {AT(rip), {"rip", "", "", ""}},
};

struct rt_probe_fetch rt_machine_argument(unsigned position)
{
    if (position < RT_MACHINE_ARGUMENT_REGISTERS)
        return (struct rt_probe_fetch){.base = registers[position].offset, .base_size = 8};
    /* The rest lie above the return address. */
    return (struct rt_probe_fetch){INT64_C(8) * (position - RT_MACHINE_ARGUMENT_REGISTERS + 1), AT(rsp),
                                   .base_size = 8, .load_size = 8};
}

const char *rt_machine_argument_register(unsigned position)
{
    return registers[position].names[0];
}

/* Moves past "%name", and returns how many bytes that is; or 0. */
static unsigned take_register(const char **text, uint16_t *offset)
{
    if (**text != '%')
        return 0;
    const char *name = *text + 1;
    size_t length = strcspn(name, ",)");
    for (size_t index = 0; length && index < RT_COUNT(registers); index++) {
        for (unsigned part = 0; part < RT_COUNT(registers->names); part++) {
            const char *known = registers[index].names[part];
            if (strlen(known) == length && memcmp(known, name, length) == 0) {
                *offset = registers[index].offset;
                *text = name + length;
                return 8 >> part;
            }
        }
    }
    return 0;
}

/* A sum of numbers and one symbol at most, such as "-8", "table+16" or "16+table". */
static bool take_displacement(const char **text, struct rt_probe_fetch *fetch, char *symbol,
                              size_t symbol_size)
{
    while (**text && **text != '(') {
        const char *term = *text + (**text == '+');
        size_t length = strcspn(term, "+-(@");
        if (isdigit((unsigned char)term[*term == '-'])) {
            char *end;
            fetch->displacement = (int64_t)((uint64_t)fetch->displacement + strtoull(term, &end, 0));
            *text = end;
        } else if (length && length < symbol_size && !*symbol) {
            memcpy(symbol, term, length);
            symbol[length] = '\0';
            *text = term + length;
        } else {
            return false;
        }
    }
    return true;
}

/* "(%base)", "(%base,%index)" or "(%base,%index,scale)", where the base may be left out. */
static bool take_address(const char *text, struct rt_probe_fetch *fetch)
{
    if (*text++ != '(' || (*text != ',' && (fetch->base_size = take_register(&text, &fetch->base)) != 8))
        return false;
    if (*text == ',') {
        text++;
        fetch->scale = 1;
        if (take_register(&text, &fetch->index) != 8)
            return false;
    }
    if (*text == ',' && text[1] && strchr("1248", text[1])) {
        fetch->scale = text[1] - '0';
        text += 2;
    }
    return strcmp(text, ")") == 0;
}

bool rt_machine_parse_operand(const char *text, unsigned size, struct rt_probe_fetch *fetch, char *symbol,
                              size_t symbol_size)
{
    *fetch = (struct rt_probe_fetch){0};
    *symbol = '\0';
    if (*text == '%') {
        fetch->base_size = take_register(&text, &fetch->base);
        return fetch->base_size && !*text;
    }
    bool is_constant = *text == '$';
    text += is_constant;
    if (!*text || !take_displacement(&text, fetch, symbol, symbol_size))
        return false;
    if (is_constant)
        return !*text && !*symbol;
    fetch->load_size = size;
    return take_address(text, fetch) && (*symbol != '\0') == (fetch->base == AT(rip));
}

bool rt_machine_is_nop(const uint8_t code[RT_MACHINE_PROBE_WINDOW])
{
    return code[0] == 0x90 || (code[0] == 0x0f && code[1] == 0x1f);
}

bool rt_machine_nop_may_become_call(const uint8_t code[RT_MACHINE_PROBE_WINDOW])
{
    return memcmp(code, "\x0f\x1f\x44", 3) == 0;
}

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

bool rt_machine_is_safe_to_probe(const uint8_t code[RT_MACHINE_PROBE_WINDOW])
{
    /* The lock and segment prefixes, port I/O and traps. If the file isn't mapped yet, no error says so. */
    static const char refused[] = "\xf0\x26\x2e\x36\x3e\x6c\x6d\x6e\x6f\xe4\xe5\xe6\xe7\xec\xed\xee\xef"
                                  "\xcc\xcd\xcf\xf1\xf4\xfa\xfb";
    /* The kernel emulates jumps and nops by their opcode, which some instructions of AVX and APX share. */
    static const char misread[] = "\xc4\xc5\x62\xd5";
    static const char string_operations[] = "\xa4\xa5\xa6\xa7\xaa\xab\xac\xad\xae\xaf";
    const uint8_t *at = code;
    bool repeats = false;
    for (; at < code + RT_MACHINE_PROBE_WINDOW - 3 && is_among(*at, "\x64\x65\x66\x67\xf2\xf3"); at++)
        repeats |= *at >= 0xf2;
    uint8_t rex = (*at & 0xf0) == 0x40 ? *at++ : 0;
    bool is_xop = at[0] == 0x8f && (at[1] & 0x38);
    bool is_taken_for_nop = at[0] == 0x90 && (rex & 1); /* xchg %rax,%r8 */
    /* The rest is single-stepped. pushf and syscall save the trap flag, and each repetition is a step. */
    bool shows_step =
        at[0] == 0x9c || (at[0] == 0x0f && at[1] == 0x05) || (repeats && is_among(*at, string_operations));
    return !is_among(*at, refused) && !is_among(*at, misread) && !is_xop && !is_taken_for_nop && !shows_step;
}
