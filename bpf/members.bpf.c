/* Keeps the recorded tasks' storage up to date through fork, exec and exit. A child is marked before it first
 * runs, so not even the shortest-lived one is missed. */
#include "hits.bpf.h"

/* Of the recorded processes whose main threads have exited, by the kernel's own pid. */
struct estate {
    __u32 process;
    __u32 is_outsider;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, int);
    __type(value, struct estate);
} estates SEC(".maps");

/* The recorder runs this itself, once. */
SEC("raw_tp")
int learn_recorder(void *context)
{
    (void)context;
    struct rt_hit_state *state = rt_hit_state();
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    if (!state)
        return 0;
    state->recorder_level = BPF_CORE_READ(task, thread_pid, level);
    struct upid *upid = upid_of(task, state->recorder_level);
    state->recorder_namespace = (__u64)BPF_CORE_READ(upid, ns);
    state->recorder_task = (__u64)BPF_CORE_READ(task, group_leader);
    state->clock = bpf_ktime_get_ns();
    return 0;
}

/* A child of Kernel#system makes its calls and execs before its own memory can be read. */
static __always_inline void bequeath_stack(struct rt_member *child)
{
    struct rt_hit_state *state = rt_hit_state();
    struct rt_member *parent = child->target.vm && state ? rt_member_enter() : 0;
    if (!parent)
        return;
    parent->is_at_fork = child->is_at_fork = 1;
    struct rt_hit_bequest record = {
        {bpf_ktime_get_ns(), parent->serial, rt_note_stack(0, parent), RT_HIT_BEQUEST}, child->serial};
    __u64 slot = wrap(record.head.slot, RT_SLOT_COUNT);
    if (slot == record.head.slot && has_room(state, ring_used(), sizeof record) &&
        !bpf_ringbuf_output(&hit_ring, &record, sizeof record, BPF_RB_NO_WAKEUP))
        child->slots[slot] = (struct rt_member_slot){parent->slots[slot].hash, record.head.time};
    parent->is_at_fork = 0;
    rt_member_leave(parent);
}

SEC("tp_btf/sched_process_fork")
int follow_fork(__u64 *arguments)
{
    struct rt_hit_state *state = rt_hit_state();
    struct task_struct *task = bpf_get_current_task_btf();
    struct task_struct *born = (struct task_struct *)arguments[1];
    struct rt_member *parent = state ? find_member(state, task) : 0;
    int is_process = born->tgid != task->tgid;
    if (!parent || (is_process && !state->follows_children && !is_system_wide(state)))
        return 0;
    struct rt_member *child = add_member(born);
    if (!child)
        return 0;
    refresh_target(parent);
    int shares_memory = BPF_CORE_READ(born, mm) == BPF_CORE_READ(task, mm);
    child->serial = new_serial(state);
    child->process = is_process ? new_serial(state) : parent->process;
    child->program = shares_memory ? parent->program : new_serial(state);
    child->owner_pid = shares_memory ? parent->owner_pid : tid_at(born, state->recorder_level);
    child->is_outsider = parent->is_outsider || (is_process && !state->follows_children);
    child->is_seen_whole = 1;
    child->target = parent->target;
    if (is_process)
        bequeath_stack(child);
    return 0;
}

/* Another thread has called exec, and may have had no storage yet. */
static __always_inline void succeed_leader(struct rt_hit_state *state, struct task_struct *task)
{
    int key = task->tgid;
    const struct estate *estate = bpf_map_lookup_elem(&estates, &key);
    struct rt_member *member = estate ? add_member(task) : 0;
    if (member && !member->serial) {
        member->serial = new_serial(state);
        member->process = estate->process;
        member->is_outsider = estate->is_outsider;
    }
    bpf_map_delete_elem(&estates, &key);
}

/* The recorder hears of it at once, so that it knows a Ruby by the time of its first hit. */
SEC("tp_btf/sched_process_exec")
int follow_exec(__u64 *arguments)
{
    struct rt_hit_state *state = rt_hit_state();
    struct task_struct *task = bpf_get_current_task_btf();
    if (!state)
        return 0;
    if ((int)arguments[1] != task->pid)
        succeed_leader(state, task);
    struct rt_member *member = find_member(state, task);
    if (!member)
        return 0;
    member->program = new_serial(state);
    member->owner_pid = tid_at(task, state->recorder_level);
    member->awaits_exec = 0;
    member->is_seen_whole = 1;
    member->is_introduced = 0;
    member->is_at_fork = 0;
    __builtin_memset(&member->target, 0, sizeof member->target);
    for (int slot = 0; slot < RT_SLOT_COUNT; slot++)
        member->slots[slot].hash = 0;
    if (state->is_on && (!member->is_outsider || rt_is_in_reach()))
        rt_introduce();
    return 0;
}

static __always_inline void leave_estate(struct task_struct *task, const struct rt_member *member)
{
    int key = task->tgid;
    bpf_map_update_elem(&estates, &key, &(struct estate){member->process, member->is_outsider}, BPF_ANY);
    /* The last thread may have gone meanwhile, and the pid will be a stranger's. */
    if (BPF_CORE_READ(task, signal, live.counter) == 0)
        bpf_map_delete_elem(&estates, &key);
}

SEC("tp_btf/sched_process_exit")
int follow_exit(__u64 *arguments)
{
    (void)arguments;
    struct rt_hit_state *state = rt_hit_state();
    struct task_struct *task = bpf_get_current_task_btf();
    struct rt_member *member = bpf_task_storage_get(&hit_members, task, 0, 0);
    struct rt_member *known = member ? member : bpf_task_storage_get(&hit_members, task->group_leader, 0, 0);
    int key = task->tgid;
    int is_last = BPF_CORE_READ(task, signal, live.counter) == 0;
    if (is_last)
        bpf_map_delete_elem(&estates, &key);
    else if (member && task->pid == key)
        leave_estate(task, member);
    if (!state || !known || !state->is_on || !(is_last || member))
        return 0;
    struct rt_hit_thread_end record = {
        {bpf_ktime_get_ns(), member ? member->serial : 0, RT_SLOT_NONE, RT_HIT_THREAD_END},
        known->process,
        is_last,
        !known->has_dropped};
    if (bpf_ringbuf_output(&hit_ring, &record, sizeof record, BPF_RB_NO_WAKEUP))
        __sync_fetch_and_add(&state->dropped_endings, 1);
    return 0;
}

/* Loaded where a tracepoint can't make an older thread a member. */
SEC("tp_btf/sys_enter")
int meet_threads(void)
{
    rt_member_of_current();
    return 0;
}

/* Loaded unless the tap of system calls does the same. */
SEC("tp_btf/sys_enter")
int follow_mappings(__u64 *arguments)
{
    note_new_code((const struct pt_regs *)arguments[0], arguments[1]);
    return 0;
}
