#include "machine/porter.h"

#include "budget.h"
#include "io.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

_Static_assert(offsetof(struct rt_porter, has_tried) == 40 && offsetof(struct rt_porter, path) == 48 &&
                   offsetof(struct rt_porter, symbol) == 112,
               "the porter's code has these offsets");

__asm__(".section .rodata\n"
        ".globl rt_porter_code, rt_porter_code_end\n"
        "rt_porter_code:\n"
        "    endbr64\n"
        "    push %rbx\n"
        "    mov %rdi, %rbx\n"
        "    mov $1, %eax\n"
        "    xchg %eax, 40(%rbx)\n" /* has_tried */
        "    test %eax, %eax\n"
        "    jnz 2f\n"
        "    lea 48(%rbx), %rdi\n" /* dlopen(path, RTLD_NOW) */
        "    mov $2, %esi\n"
        "    call *0(%rbx)\n"
        "    test %rax, %rax\n"
        "    jz 1f\n"
        "    mov %rax, %rdi\n" /* entry = dlsym(it, symbol) */
        "    lea 112(%rbx), %rsi\n"
        "    call *8(%rbx)\n"
        "    mov %rax, 24(%rbx)\n"
        "    test %rax, %rax\n"
        "    jnz 2f\n"
        "1:  call *16(%rbx)\n" /* error = dlerror() */
        "    mov %rax, 32(%rbx)\n"
        "2:  mov 24(%rbx), %rax\n"
        "    mov %rbx, %rdi\n"
        "    pop %rbx\n"
        "    test %rax, %rax\n"
        "    jz 3f\n"
        "    jmp *%rax\n"
        "3:  ret\n"
        "rt_porter_code_end:\n"
        ".text\n");

enum {
    RED_ZONE = 128,
    ROOM_FOR_THE_CALL = 8 << 10,
    SYSCALL_SIZE = 2,
    DIRECTION_FLAG = 0x400,

    /* The saved vector registers, as in the kernel's <asm/sigcontext.h>. */
    STATE_LIMIT = 16 << 10,
    STATE_DESCRIPTION = 464,
    STATE_HEADER = 512,
    STATE_LEAST = 576,
    STATE_MAGIC_FIRST = 0x46505853,
    STATE_MAGIC_LAST = 0x46505845,
    CONTEXT_FLAGS = 7, /* has that state and a stack segment, to be restored as it is */

    /* The kernel's codes for a system call that it means to restart. */
    RESTART_FIRST = 512,
    RESTART_LAST = 516,
    NO_IOCTL_COMMAND = 515,
};

bool rt_machine_find_gadgets(pid_t pid, struct rt_range code, struct rt_gadgets *gadgets)
{
    static const char system_call[] = "\x0f\x05\xc3";
    static const char signal_return[] =
        "\xc0\x0f\x00\x00\x00\x0f\x05"; /* mov $15, %rax, less 48 c7; syscall */
    size_t count;
    char *bytes = (char *)rt_copy_words(pid, code, &count);
    size_t size = count * sizeof(uint64_t);
    const char *call = bytes ? memmem(bytes, size, system_call, sizeof system_call - 1) : NULL;
    const char *end = bytes ? memmem(bytes, size, signal_return, sizeof signal_return - 1) : NULL;
    bool is_found = call && end && end - bytes >= 2 && memcmp(end - 2, "\x48\xc7", 2) == 0;
    if (is_found)
        *gadgets = (struct rt_gadgets){code.start + (uint64_t)(call - bytes),
                                       code.start + (uint64_t)(end - 2 - bytes)};
    rt_free(bytes);
    return is_found;
}

struct frame {
    uint64_t return_address;
    ucontext_t context; /* longer than the kernel's, which leaves room for its siginfo */
    char text[sizeof((struct rt_remote_call *)0)->text];
};

struct stack {
    char room[ROOM_FOR_THE_CALL + 8];
    struct frame frame;
    _Alignas(64) uint8_t state[STATE_LIMIT];
};
_Static_assert(offsetof(struct stack, frame) % 16 == 8, "a function starts with its stack aligned so");

/* Returns its size, or 0. The kernel restores no vector register from a state that is larger than the
 * thread's own, so it is cut to the parts that are in use. */
static size_t save_state(pid_t tid, uint8_t state[STATE_LIMIT])
{
    struct iovec area = {state, STATE_LIMIT};
    if (ptrace(PTRACE_GETREGSET, tid, (void *)NT_X86_XSTATE, &area)) {
        /* A processor without XSAVE has only the first part. */
        area.iov_len = STATE_HEADER;
        return errno == ENODEV && ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRFPREG, &area) == 0 ? STATE_HEADER
                                                                                                : 0;
    }
    uint64_t parts;
    memcpy(&parts, state + STATE_HEADER, sizeof parts);
    uint32_t size = STATE_LEAST;
    for (unsigned part = 2; part < 64; part++) {
        unsigned length = 0;
        unsigned offset = 0;
        unsigned unused;
        if (parts >> part & 1)
            __cpuid_count(0xd, part, length, offset, unused, unused);
        size = RT_MAX(size, offset + length);
    }
    uint32_t last = STATE_MAGIC_LAST;
    if (size > area.iov_len || size + sizeof last > STATE_LIMIT)
        return 0;
    /* The control words count even where the first two parts are otherwise unused. */
    struct _fpx_sw_bytes description = {STATE_MAGIC_FIRST, size + sizeof last, parts | 3, size};
    memcpy(state + STATE_DESCRIPTION, &description, sizeof description);
    memcpy(state + size, &last, sizeof last);
    return size + sizeof last;
}

static void save_registers(const struct user_regs_struct *from, greg_t *to)
{
    const uint64_t values[] = {
        [REG_R8] = from->r8,
        [REG_R9] = from->r9,
        [REG_R10] = from->r10,
        [REG_R11] = from->r11,
        [REG_R12] = from->r12,
        [REG_R13] = from->r13,
        [REG_R14] = from->r14,
        [REG_R15] = from->r15,
        [REG_RDI] = from->rdi,
        [REG_RSI] = from->rsi,
        [REG_RBP] = from->rbp,
        [REG_RBX] = from->rbx,
        [REG_RDX] = from->rdx,
        [REG_RAX] = from->rax,
        [REG_RCX] = from->rcx,
        [REG_RSP] = from->rsp,
        [REG_RIP] = from->rip,
        [REG_EFL] = from->eflags,
        [REG_CSGSFS] = from->cs | from->ss << 48,
    };
    memcpy(to, values, sizeof values);
    /* The kernel won't restart it now, so the thread makes the call again. */
    int64_t error = -(int64_t)from->rax;
    if ((int64_t)from->orig_rax >= 0 && error >= RESTART_FIRST && error <= RESTART_LAST &&
        error != NO_IOCTL_COMMAND) {
        to[REG_RAX] = (greg_t)from->orig_rax;
        to[REG_RIP] -= SYSCALL_SIZE;
    }
}

/* A restartable sequence, as some allocators use, must be abandoned when it is interrupted, not resumed. */
static bool may_be_in_sequence(pid_t tid, uint64_t instruction)
{
    enum {
        GET_RSEQ_CONFIGURATION = 0x420f
    };
    uint64_t configuration[3] = {0};
    if (ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tid, sizeof configuration, configuration) <= 0)
        return false;
    uint64_t sequence = configuration[0] ? rt_memory_word(tid, configuration[0] + 8) : 0;
    return sequence && instruction - rt_memory_word(tid, sequence + 8) < rt_memory_word(tid, sequence + 16);
}

static bool write_stack(pid_t tid, const struct user_regs_struct *registers, const struct rt_gadgets *gadgets,
                        const struct rt_remote_call *call, uint64_t *frame)
{
    static struct stack stack;
    memset(&stack, 0, sizeof stack);
    size_t size = offsetof(struct stack, state) + save_state(tid, stack.state);
    ucontext_t *context = &stack.frame.context;
    if (size == offsetof(struct stack, state) ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof(uint64_t), &context->uc_sigmask))
        return false;
    uint64_t address = (registers->rsp - RED_ZONE - size) & ~(uint64_t)63;
    stack.frame.return_address = gadgets->signal_return;
    memcpy(stack.frame.text, call->text, sizeof call->text);
    context->uc_flags = CONTEXT_FLAGS;
    /* The kernel ignores an alternate stack that makes no sense, and so keeps the thread's own. */
    context->uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
    context->uc_mcontext.fpregs = (void *)(uintptr_t)(address + offsetof(struct stack, state));
    save_registers(registers, context->uc_mcontext.gregs);
    *frame = address + offsetof(struct stack, frame);
    /* Writing the room below it shows that the stack has it. */
    return rt_memory_write(tid, address, &stack, size);
}

bool rt_machine_post_call(pid_t tid, const struct rt_gadgets *gadgets, const struct rt_remote_call *call)
{
    struct user_regs_struct registers;
    uint64_t frame;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) || may_be_in_sequence(tid, registers.rip) ||
        !write_stack(tid, &registers, gadgets, call, &frame))
        return false;
    registers.rsp = frame;
    registers.rip = call->function ? call->function : gadgets->system_call;
    registers.rax = call->number;
    registers.orig_rax = UINT64_MAX;
    registers.eflags &= ~(uint64_t)DIRECTION_FLAG;
    registers.rdi = *call->text ? frame + offsetof(struct frame, text) : call->arguments[0];
    registers.rsi = call->arguments[1];
    registers.rdx = call->arguments[2];
    registers.rcx = registers.r10 = call->arguments[3];
    registers.r8 = call->arguments[4];
    registers.r9 = call->arguments[5];
    return ptrace(PTRACE_SETREGS, tid, NULL, &registers) == 0;
}

bool rt_machine_has_shadow_stack(int process_directory)
{
    struct rt_buffer status = {0};
    rt_read_file(process_directory, "status", 1 << 20, &status);
    bool has_one = strstr(rt_buffer_string(&status), "\nx86_Thread_features:\tshstk");
    rt_buffer_free(&status);
    return has_one;
}

uint32_t rt_machine_audit_arch(void)
{
    return AUDIT_ARCH_X86_64;
}
