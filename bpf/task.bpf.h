/* The kernel's tasks, as far as the BPF programs look at them. */
#ifndef RT_BPF_TASK_H
#define RT_BPF_TASK_H

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lends bpf_probe_read_user only to programs under a GPL-compatible licence, as MIT is. */
char program_license[] SEC("license") = "Dual MIT/GPL";

/* Just the fields that are used; libbpf finds their real offsets when it loads the program. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct thread_struct {
    unsigned long fsbase;
};

struct thread_info {
    __u32 status;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
};

struct mm_struct {
    unsigned long mmap_base;
    unsigned long total_vm;
    unsigned long start_code;
    unsigned long end_code;
    unsigned long start_brk;
    unsigned long brk;
    unsigned long start_stack;
    unsigned long arg_start;
    unsigned long arg_end;
};

struct signal_struct {
    struct {
        int counter;
    } live;
};

struct pt_regs {
    unsigned long ax, cx, dx, bx, bp, si, di, r8, r9, r10, r11, r12, r13, r14, r15;
    unsigned long orig_ax;
    unsigned long ip;
    unsigned long sp;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int flags;
    int pid;
    int tgid;
    char comm[16];
    struct mm_struct *mm;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct thread_struct thread;
};
#pragma clang attribute pop

/* Older verifiers allow no arithmetic on a kernel pointer, so it is read as a number. */
static __always_inline struct upid *upid_of(struct task_struct *task, __u64 level)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    return (struct upid *)((__u64)pid +
                           __builtin_preserve_field_info(pid->numbers[0], BPF_FIELD_BYTE_OFFSET) +
                           level * bpf_core_type_size(struct upid));
}

/* Its id in the pid namespace of that level, which must not be below its own. */
static __always_inline __u32 tid_at(struct task_struct *task, __u64 level)
{
    struct upid *upid = upid_of(task, level);
    return (__u32)BPF_CORE_READ(upid, nr);
}

#endif
