/* Reports the beginning and the end of each chosen system call. It runs for every call on the machine, so the
 * number is looked at first. */
#include "syscalls.h"

#include "hits.bpf.h"

enum {
    THREAD_IS_32_BIT = 0x2,
    EXECVE_32_BIT = 11,
    NO_NUMBER = -1, /* what rt_sigreturn leaves in place of its own */
};

const volatile struct rt_syscall_choice choice SEC(".rodata.choice");

static __always_inline int is_wanted(__u64 number)
{
    return number < RT_SYSCALL_LIMIT ? choice.is_wanted[wrap(number, RT_SYSCALL_LIMIT)]
                                     : choice.wants_all != 0;
}

static __always_inline int is_32_bit(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    return (task->thread_info.status & THREAD_IS_32_BIT) != 0;
}

static __always_inline __s64 with_kind(__u32 number)
{
    return number | (is_32_bit() ? RT_SYSCALL_IS_32_BIT : 0);
}

/* With `time` 0, the call's clock starts once its stack has been noted. */
static __always_inline void begin(struct rt_member *member, __s64 number, __u16 slot, __u64 time)
{
    struct rt_syscall_record record = {{time, 0, slot, RT_HIT_SYSCALL, RT_SYSCALL_BEGINS}, number};
    member->call_state =
        rt_send(member, &record.head, sizeof record) ? RT_CALL_INSIDE_UNREPORTED : RT_CALL_INSIDE;
}

SEC("tp_btf/sys_enter")
int enter_call(__u64 *arguments)
{
    __u64 number = arguments[1];
    note_new_code((const struct pt_regs *)arguments[0], number);
    if (!is_wanted(number) || (!choice.wants_all && is_32_bit()))
        return 0;
    struct rt_member *member = rt_member_enter();
    if (member) {
        begin(member, with_kind(number), rt_note_stack(0, member), 0);
        rt_member_leave(member);
    } else if (number == __NR_execve) {
        /* Of a launched command's search along its PATH, only the exec that succeeds is the command's. */
        member = bpf_task_storage_get(&hit_members, bpf_get_current_task_btf(), 0, 0);
        if (member && member->awaits_exec)
            member->exec_began = bpf_ktime_get_ns();
    }
    return 0;
}

/* A call that a seccomp filter answers is seen only on its way out. So is a new thread's clone, with 0. */
static __always_inline int was_answered_by_filter(const struct rt_member *member, __s64 number, __s64 result)
{
    return (member->call_state == RT_CALL_OUTSIDE ||
            (member->call_state == RT_CALL_UNSEEN && member->is_seen_whole && result < 0)) &&
           number != NO_NUMBER && (number != __NR_execve || result) && is_wanted(number) &&
           (choice.wants_all || !is_32_bit());
}

SEC("tp_btf/sys_exit")
int leave_call(__u64 *arguments)
{
    /* Any exec that succeeds returns as an execve, by the new program's numbers. */
    __s64 number = ((const struct pt_regs *)arguments[0])->orig_ax;
    if ((__u64)number < RT_SYSCALL_LIMIT && !is_wanted(number) && number != __NR_execve &&
        number != EXECVE_32_BIT)
        return 0;
    struct rt_member *member = rt_member_enter();
    if (!member)
        return 0;
    struct rt_syscall_record record = {{bpf_ktime_get_ns(), 0, RT_SLOT_NONE, RT_HIT_SYSCALL, RT_SYSCALL_ENDS},
                                       (__s64)arguments[1]};
    if (member->exec_began)
        begin(member, __NR_execve, RT_SLOT_NONE, member->exec_began);
    else if (was_answered_by_filter(member, number, record.value))
        begin(member, with_kind(number), rt_note_stack(0, member), record.head.time);
    if (member->call_state == RT_CALL_INSIDE)
        rt_send_ending(member, &record.head, sizeof record);
    member->exec_began = 0;
    member->call_state = RT_CALL_OUTSIDE;
    rt_member_leave(member);
    return 0;
}
