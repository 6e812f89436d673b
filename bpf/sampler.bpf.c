/* Runs on every processor's timer. If a recorded process is running there, copies its stacks into a ring.
 */
#include "stack_copy.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct rt_bpf_target);
} targets SEC(".maps");

/* The recorder sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct rt_bpf_drops);
} dropped SEC(".maps");

static __always_inline struct rt_bpf_drops *find_drops(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&dropped, &key);
}

SEC("perf_event")
int take_sample(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct rt_bpf_target *target = bpf_task_storage_get(&targets, task->group_leader, 0, 0);
    if (!target || !target->id)
        return 0;

    struct rt_bpf_sample sample = {
        .time = bpf_ktime_get_ns(),
        .cpu_time = task->se.sum_exec_runtime,
        .queued_time = task->sched_info.run_delay,
        .turns = task->sched_info.pcount,
        .target = target->id,
        .tid = tid_at(task, task->thread_pid->level - target->namespace_depth),
    };
    if (target->vm)
        describe_thread(target, task->thread.fsbase, &sample);
    /* The recorder wakes by its own timer, which spares the target an interrupt to another processor. */
    struct occasion occasion = {&samples, context, target->wants_kernel,
                                (const struct pt_regs *)bpf_task_pt_regs(task)};
    /* It is 0 in a thread that is exiting, and another after an exec that the recorder has yet to notice. */
    __u64 top = target->main_stack_top ? task->mm->start_stack : 0;
    if (top && top != target->main_stack_top)
        return 0;
    if (top)
        sample.extent =
            rt_machine_extent(occasion.registers->sp, top, task->thread.fsbase, sample.bounds.start);
    struct rt_bpf_drops *drops = submit_fitting(&occasion, &sample) ? find_drops() : 0;
    if (drops)
        __sync_fetch_and_add(&drops->samples, 1);
    return 0;
}

/* A daemon leaves its parent within microseconds, and after that nothing in /proc says whose it was. */
SEC("tp_btf/sched_process_fork")
int announce_birth(__u64 *arguments)
{
    struct task_struct *parent = bpf_get_current_task_btf();
    struct task_struct *child = (struct task_struct *)arguments[1];
    const struct rt_bpf_target *target = bpf_task_storage_get(&targets, parent->group_leader, 0, 0);
    if (!target || !target->follows_children || child->group_leader != child)
        return 0;
    __u64 level = target->recorder_level ? target->recorder_level - 1
                                         : parent->thread_pid->level - target->namespace_depth;
    struct rt_bpf_target *own = bpf_task_storage_get(&targets, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (own) {
        own->follows_children = 1;
        own->recorder_level = level + 1;
    }
    struct rt_bpf_birth birth = {tid_at(child, level)};
    long result = bpf_ringbuf_output(&samples, &birth, sizeof birth, BPF_RB_NO_WAKEUP);
    struct rt_bpf_drops *drops = result || !own ? find_drops() : 0;
    if (drops)
        __sync_fetch_and_add(&drops->births, 1);
    return 0;
}
