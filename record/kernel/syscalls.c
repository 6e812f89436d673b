/* The tap of --syscalls. The kernel reports a call's beginning, with its stack, and then its end. */
#include "kernel/tap.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "kernel/error_names.h"
#include "kernel/serials.h"
#include "kernel/syscall_choice.h"
#include "machine/machine.h"

#include <bpf/libbpf.h>
#include <inttypes.h>

static const _Alignas(8) unsigned char object_file[] = {
#include "syscalls.bpf.inc"
};

/* A thread's latest. */
struct call {
    uint32_t serial;
    uint32_t stack;
    uint64_t begin;
    uint64_t number;
    bool is_stack_lost;
    bool is_open;
};

struct tap {
    struct rt_journal *journal;
    struct bpf_object *object;
    struct bpf_link *links[2];
    struct rt_serials calls;
    uint32_t names[RT_SYSCALL_LIMIT]; /* these two are the epoch's strings, or 0 */
    uint32_t errors[RT_LAST_ERROR + 1];
};

static bool is_wanted(const struct rt_kernel_wishes *wishes)
{
    return wishes->syscalls.count;
}

static void close_tap(void *state)
{
    struct tap *tap = state;
    for (size_t index = 0; index < RT_COUNT(tap->links); index++)
        bpf_link__destroy(tap->links[index]);
    bpf_object__close(tap->object);
    rt_serials_free(&tap->calls);
    rt_free(tap);
}

static int load(struct tap *tap, const struct rt_tap_context *context, struct rt_error *error)
{
    static const char *const programs[RT_COUNT(tap->links)] = {"enter_call", "leave_call"};
    struct rt_syscall_choice choice;
    int result = rt_syscalls_choose(&context->settings->kernel.syscalls, &choice, error);
    if (!result)
        result = rt_hits_open_object(context->hits, "rt_calls", object_file, sizeof object_file, &tap->object,
                                     error);
    if (result)
        return result;
    result = bpf_map__set_initial_value(bpf_object__find_map_by_name(tap->object, ".rodata.choice"), &choice,
                                        sizeof choice);
    result = result ? result : bpf_object__load(tap->object);
    if (result)
        return rt_bpf_explain(result, "load the BPF program that sees system calls", error);
    for (size_t index = 0; index < RT_COUNT(programs); index++) {
        tap->links[index] =
            bpf_program__attach(bpf_object__find_program_by_name(tap->object, programs[index]));
        if (!tap->links[index])
            return rt_bpf_explain(rt_errno(), "attach the BPF program that sees system calls", error);
    }
    return 0;
}

static int open_tap(void **opened, const struct rt_tap_context *context, struct rt_error *error)
{
    struct tap *tap = rt_allocate(1, sizeof *tap);
    if (!tap)
        return rt_fail_memory(error);
    tap->journal = context->journal;
    int result = load(tap, context, error);
    if (result)
        close_tap(tap);
    else
        *opened = tap;
    return result;
}

static uint32_t name_of(struct tap *tap, uint64_t number)
{
    if (number < RT_SYSCALL_LIMIT && tap->names[number])
        return tap->names[number];
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "%ssyscall_%" PRIu32, number & RT_SYSCALL_IS_32_BIT ? "ia32_" : "",
             (uint32_t)number);
    const char *name = rt_machine_syscall_name(number);
    uint32_t id = rt_writer_string(tap->journal->writer, rt_text_of(name ? name : unnamed));
    if (number < RT_SYSCALL_LIMIT)
        tap->names[number] = id;
    return id;
}

static uint32_t error_of(struct tap *tap, int64_t result)
{
    if (result >= 0 || result < -RT_LAST_ERROR)
        return 0;
    uint32_t *id = &tap->errors[-result];
    if (!*id)
        *id = rt_writer_string(tap->journal->writer, rt_text_of(rt_error_name((int)-result).text));
    return *id;
}

/* `result` is NULL if the call hasn't returned. */
static void write_call(struct tap *tap, struct call *call, uint32_t thread, uint64_t time,
                       const __s64 *result)
{
    struct rt_event event = {RT_EVENT_SYSCALL, thread, RT_MAX(time, call->begin)};
    event.syscall.duration = event.time - call->begin;
    event.syscall.result = result ? (uint64_t)*result : 0;
    event.syscall.name = name_of(tap, call->number);
    event.syscall.error = result ? error_of(tap, *result) : 0;
    event.syscall.stack = call->stack;
    event.syscall.unfinished = !result;
    rt_writer_event(tap->journal->writer, &event);
    rt_hit_count(tap->journal, &(struct rt_hit){.is_stack_lost = call->is_stack_lost});
    call->is_open = false;
}

static void take(void *state, const struct rt_hit *hit)
{
    struct tap *tap = state;
    const struct rt_syscall_record *record = (const void *)hit->record;
    struct call *call = rt_serials_find(&tap->calls, record->head.thread);
    if (record->head.detail == RT_SYSCALL_ENDS) {
        if (call && call->is_open)
            write_call(tap, call, hit->thread, hit->time, &record->value);
        return;
    }
    call = call ? call : rt_serials_add(&tap->calls, record->head.thread, sizeof *call);
    tap->journal->is_out_of_memory |= !call;
    tap->journal->lost[RT_LOSS_HITS_FULL] += call && call->is_open;
    /* Only a launched command's own execve has no stack. */
    uint32_t stack = hit->stack ? hit->stack : rt_journal_marker(tap->journal, "[startup]");
    if (call)
        *call =
            (struct call){call->serial, stack, hit->time, (uint64_t)record->value, hit->is_stack_lost, true};
}

static void end_thread(void *state, uint32_t serial, uint32_t thread, uint64_t time, bool is_whole)
{
    struct tap *tap = state;
    struct call *call = rt_serials_find(&tap->calls, serial);
    if (!call)
        return;
    if (call->is_open && thread && is_whole)
        write_call(tap, call, thread, time, NULL);
    tap->journal->lost[RT_LOSS_HITS_FULL] += call->is_open && thread;
    rt_serials_remove(&tap->calls, call);
}

static void begin_epoch(void *state)
{
    struct tap *tap = state;
    memset(tap->names, 0, sizeof tap->names);
    memset(tap->errors, 0, sizeof tap->errors);
    for (size_t index = 0; index < tap->calls.count; index++) {
        struct call *call = tap->calls.items[index];
        call->stack = call->is_open ? rt_writer_carry_stack(tap->journal->writer, call->stack) : 0;
    }
}

const struct rt_tap_type rt_syscalls_tap = {
    .kind = RT_HIT_SYSCALL,
    .is_wanted = is_wanted,
    .list = rt_syscalls_list,
    .open = open_tap,
    .close = close_tap,
    .begin_epoch = begin_epoch,
    .take = take,
    .end_thread = end_thread,
};
