#include "target/seccomp.h"

#include "budget.h"
#include "fail.h"
#include "machine/porter.h"
#include "target/halt.h"

#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

// clang-format off
#define CALL(name) {#name, SYS_##name}
/* Those of the recorder's remote calls, of the C library's loader, and of the agent. */
static const struct {
    const char *name;
    uint32_t number;
} calls[] = {
    CALL(rt_sigreturn), CALL(memfd_create), CALL(mmap), CALL(restart_syscall),
    CALL(open), CALL(openat), CALL(read), CALL(pread64), CALL(fstat), CALL(newfstatat), CALL(mprotect),
    CALL(munmap), CALL(mremap), CALL(close), CALL(brk), CALL(futex), CALL(rt_sigprocmask),
    CALL(fcntl), CALL(lseek), CALL(madvise), CALL(getpid), CALL(process_vm_readv), CALL(clock_gettime),
    CALL(nanosleep), CALL(clock_nanosleep), CALL(ftruncate), CALL(pwrite64), CALL(socket), CALL(sendto),
    CALL(prlimit64),
};
// clang-format on

/* What is known of the accumulator on reaching an instruction. Jumps only go forward, so one pass will do. */
struct knowledge {
    bool is_reached;
    bool is_known;
    uint32_t value;
};

static void reach(struct knowledge *at, size_t count, size_t index, struct knowledge from)
{
    if (index >= count)
        return;
    from.is_known &= !at[index].is_reached || (at[index].is_known && at[index].value == from.value);
    at[index] = from;
}

static enum rt_verdict verdict_of(const struct sock_filter *instruction)
{
    uint32_t action = instruction->k & SECCOMP_RET_ACTION_FULL;
    if (BPF_RVAL(instruction->code) != BPF_K)
        return RT_VERDICT_MAY_KILL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
        return RT_VERDICT_ALLOWS;
    return action == SECCOMP_RET_ERRNO ? RT_VERDICT_MAY_REFUSE : RT_VERDICT_MAY_KILL;
}

static bool holds(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return value & jump->k;
    }
}

static struct knowledge execute(const struct sock_filter *instruction, struct knowledge before,
                                uint32_t number)
{
    bool is_load = instruction->code == (BPF_LD | BPF_W | BPF_ABS);
    if (is_load && instruction->k == offsetof(struct seccomp_data, nr))
        return (struct knowledge){true, true, number};
    if (is_load && instruction->k == offsetof(struct seccomp_data, arch))
        return (struct knowledge){true, true, rt_machine_audit_arch()};
    if (instruction->code == (BPF_ALU | BPF_AND | BPF_K))
        return (struct knowledge){true, before.is_known, before.value & instruction->k};
    return (struct knowledge){true};
}

enum rt_verdict rt_seccomp_judge(const struct sock_filter *code, size_t count, uint32_t number)
{
    struct knowledge at[BPF_MAXINSNS] = {{true, true}};
    enum rt_verdict worst = count && count <= BPF_MAXINSNS ? RT_VERDICT_ALLOWS : RT_VERDICT_MAY_KILL;
    for (size_t index = 0; index < count && worst != RT_VERDICT_MAY_KILL; index++) {
        const struct sock_filter *instruction = &code[index];
        struct knowledge here = at[index];
        if (!here.is_reached)
            continue;
        if (BPF_CLASS(instruction->code) == BPF_RET) {
            worst = RT_MAX(worst, verdict_of(instruction));
        } else if (BPF_CLASS(instruction->code) != BPF_JMP) {
            reach(at, count, index + 1, execute(instruction, here, number));
        } else if (BPF_OP(instruction->code) == BPF_JA) {
            reach(at, count, index + 1 + instruction->k, here);
        } else {
            bool is_decided = here.is_known && BPF_SRC(instruction->code) == BPF_K;
            if (!is_decided || holds(instruction, here.value))
                reach(at, count, index + 1 + instruction->jt, here);
            if (!is_decided || !holds(instruction, here.value))
                reach(at, count, index + 1 + instruction->jf, here);
        }
    }
    return worst;
}

struct inspection {
    const struct rt_handle *process;
    pid_t tid;
    struct rt_buffer filters; /* each a size_t count, then its instructions */
    bool has_filters;
    bool is_read;
    const char *danger;
};

static void copy_filters(void *context)
{
    static struct sock_filter code[BPF_MAXINSNS];
    struct inspection *inspection = context;
    long count;
    for (long index = 0; (count = ptrace(PTRACE_SECCOMP_GET_FILTER, inspection->tid, index, code)) > 0;
         index++) {
        rt_buffer_put(&inspection->filters, &(size_t){(size_t)count}, sizeof(size_t));
        rt_buffer_put(&inspection->filters, code, (size_t)count * sizeof *code);
    }
    inspection->is_read = errno == ENOENT && inspection->filters.size && !inspection->filters.failed;
}

static const char *find_danger(const struct rt_buffer *filters)
{
    for (size_t at = 0; at < filters->size;) {
        size_t count = *(const size_t *)(const void *)(filters->bytes + at);
        const struct sock_filter *code = (const void *)(filters->bytes + at + sizeof count);
        for (size_t index = 0; index < RT_COUNT(calls); index++) {
            /* A thread can't go on from an rt_sigreturn that merely fails. */
            enum rt_verdict most =
                calls[index].number == SYS_rt_sigreturn ? RT_VERDICT_ALLOWS : RT_VERDICT_MAY_REFUSE;
            if (rt_seccomp_judge(code, count, calls[index].number) > most)
                return calls[index].name;
        }
        at += sizeof count + count * sizeof *code;
    }
    return NULL;
}

static int inspect_task(void *context, pid_t tid)
{
    struct inspection *inspection = context;
    char path[32];
    struct rt_status status;
    snprintf(path, sizeof path, "task/%d/status", tid);
    if (rt_procfs_status(inspection->process->directory, path, &status) || !status.seccomp)
        return 0;
    inspection->has_filters = true;
    inspection->tid = tid;
    rt_buffer_clear(&inspection->filters);
    if (status.seccomp == SECCOMP_MODE_STRICT)
        inspection->danger = "almost any system call";
    else if (!rt_halt_task(inspection->process->pid, tid, copy_filters, inspection))
        return errno == ESRCH ? 0 : -EACCES;
    else if (!inspection->is_read)
        return -EACCES;
    else
        inspection->danger = find_danger(&inspection->filters);
    return inspection->danger ? -EPERM : 0;
}

int rt_seccomp_check(const struct rt_handle *process, struct rt_error *error)
{
    struct inspection inspection = {process};
    int result = rt_procfs_each_task(process->directory, inspect_task, &inspection);
    rt_buffer_free(&inspection.filters);
    if (inspection.danger)
        return rt_fail(
            error, -EPERM,
            "process %d has a seccomp filter that may kill it for %s, which tracing needs; record it "
            "without --trace, or allow that in the filter",
            process->pid, inspection.danger);
    if (result && inspection.has_filters)
        return rt_fail(
            error, -EACCES,
            "process %d has a seccomp filter that might kill it when the agent is loaded, and reading "
            "the filter takes root outside any container; run rt-record there, start the program with "
            "'rt-record --trace ... -- COMMAND', or if the filter only refuses calls, as Docker's "
            "default does, add --trust-seccomp",
            process->pid);
    return inspection.has_filters;
}
