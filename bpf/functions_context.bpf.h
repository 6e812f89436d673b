/* Where a followed function is called: in which thread, in an interrupt, or under a lock. */
#ifndef RT_BPF_FUNCTIONS_CONTEXT_H
#define RT_BPF_FUNCTIONS_CONTEXT_H

#include "functions.h"
#include "hits.bpf.h"

enum {
    HOLDS_LOCKS = 0xff,       /* in the preempt count */
    TAKES_INTERRUPTS = 0x200, /* in the flags register */
};

struct pt_regs___flags {
    unsigned long flags;
} __attribute__((preserve_access_index));

struct task_struct___stack {
    void *stack;
    __u64 self_exec_id;
} __attribute__((preserve_access_index));

/* From Linux 6.2 to 6.14 the preempt count is in this struct. */
struct pcpu_hot___counts {
    int preempt_count;
} __attribute__((preserve_access_index));

extern const struct pcpu_hot___counts pcpu_hot __ksym __weak;
extern const int __preempt_count __ksym __weak;

const volatile struct rt_function_orders orders SEC(".rodata.orders");

#define PLAIN_MAP(name, map_type, key_type, value_type) \
    struct {                                            \
        __uint(type, map_type);                         \
        __uint(max_entries, 1);                         \
        __type(key, key_type);                          \
        __type(value, value_type);                      \
    } name SEC(".maps")

PLAIN_MAP(left_out, BPF_MAP_TYPE_ARRAY, __u32, struct rt_function_counts);

static __always_inline int read_preempt_count(void)
{
    if (&__preempt_count)
        return *(const int *)bpf_this_cpu_ptr(&__preempt_count);
    return &pcpu_hot ? ((const struct pcpu_hot___counts *)bpf_this_cpu_ptr(&pcpu_hot))->preempt_count : 0;
}

/* An interrupt of the kernel moves to another stack before the count shows it. One of user code never does.
 */
static __always_inline int is_in_interrupt(__u64 position)
{
    struct task_struct *task = bpf_get_current_task_btf();
    return (read_preempt_count() & orders.interrupt_bits) ||
           position < (__u64)BPF_CORE_READ((struct task_struct___stack *)task, stack) ||
           position > (__u64)bpf_task_pt_regs(task);
}

static __always_inline __u32 count_execs(void)
{
    return BPF_CORE_READ((struct task_struct___stack *)bpf_get_current_task_btf(), self_exec_id);
}

static __always_inline struct rt_function_counts *find_counts(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&left_out, &key);
}

static __always_inline void count_interrupt(void)
{
    struct rt_function_counts *counts = find_counts();
    if (counts)
        __sync_fetch_and_add(&counts->interrupted, 1);
}

/* The function may run under a lock of the allocator's or the scheduler's, and taking that again would stop
 * the machine. They are held with interrupts off, which only a probe can see. */
static __always_inline int may_allocate(void *context, const int is_probe)
{
    if (!orders.storage_locks)
        return 1;
    if (is_probe)
        return (((const struct pt_regs___flags *)context)->flags & TAKES_INTERRUPTS) != 0;
    return !(read_preempt_count() & HOLDS_LOCKS);
}

/* Counts the call if the current thread is recorded, without making it a member. */
__noinline int rt_count_unprepared(int is_interrupt)
{
    const struct rt_hit_state *state = rt_hit_state();
    struct rt_function_counts *counts = find_counts();
    struct task_struct *task = bpf_get_current_task_btf();
    if (!state || !counts || !state->is_on || (task->flags & TASK_IS_EXITING))
        return 0;
    int is_recorded = rt_would_be_member(state);
    if (is_recorded && (!is_interrupt || state->takes_all)) {
        __sync_fetch_and_add(&counts->unprepared, 1);
        rt_count_miss();
    } else if (is_recorded || (is_interrupt && state->takes_all && !task->pid)) {
        count_interrupt();
    }
    return 0;
}

/* Whether the current thread may begin a stack. An interrupt isn't the doing of the thread that it lands on,
 * so it counts only when all do. */
__noinline int rt_may_begin(int is_interrupt)
{
    const struct rt_hit_state *state = rt_hit_state();
    if (!state || !state->is_on)
        return 0;
    int is_member = rt_member_of_current() != 0;
    if (!is_interrupt || (is_member && state->takes_all))
        return is_member;
    if (is_member || (state->takes_all && !(__u32)bpf_get_current_pid_tgid()))
        count_interrupt();
    return 0;
}

#endif
