/* Which tasks are recorded, and the way of their records into the ring. Every BPF object that includes this
 * gets the same maps from the recorder. */
#ifndef RT_BPF_MEMBER_H
#define RT_BPF_MEMBER_H

#include "hits.h"
#include "stack_copy.bpf.h"

enum {
    TASK_IS_EXITING = 0x4,
    TASK_IS_KERNEL = 0x200000,
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct rt_member);
} hit_members SEC(".maps");

/* What the recorder has found out about each program. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 8192);
    __type(key, __u32);
    __type(value, struct rt_bpf_target);
} hit_programs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct rt_hit_state);
} hit_state SEC(".maps");

/* The recorder sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} hit_ring SEC(".maps");

static __always_inline struct rt_hit_state *rt_hit_state(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&hit_state, &key);
}

static __always_inline __u32 new_serial(struct rt_hit_state *state)
{
    return __sync_fetch_and_add(&state->last_serial, 1) % (RT_RECORDER_SERIALS - 1) + 1;
}

/* Counts a hit that the kernel couldn't follow. */
static __always_inline void rt_count_miss(void)
{
    struct rt_hit_state *state = rt_hit_state();
    if (state)
        __sync_fetch_and_add(&state->missed, 1);
}

static __always_inline int is_listed(const struct rt_hit_state *state, const struct task_struct *task)
{
    union {
        char text[RT_COMM_SIZE];
        __u64 words[2];
    } name = {};
    bpf_probe_read_kernel_str(name.text, sizeof name, task->comm);
    for (__u32 index = 0; index < RT_COMM_LIMIT && index < state->name_count; index++)
        if (!((state->names[index][0] ^ name.words[0]) | (state->names[index][1] ^ name.words[1])))
            return 1;
    return 0;
}

/* Whether --all-processes or --comm takes in the current task. The recorder's own work never counts, nor does
 * what it can't see from its pid namespace. A global function is verified only once. */
__noinline int rt_is_in_reach(void)
{
    const struct rt_hit_state *state = rt_hit_state();
    struct task_struct *task = bpf_get_current_task_btf();
    if (!state || !task->pid || (__u64)BPF_CORE_READ(task, group_leader) == state->recorder_task ||
        task->thread_pid->level < state->recorder_level)
        return 0;
    struct upid *upid = upid_of(task, state->recorder_level);
    return (__u64)BPF_CORE_READ(upid, ns) == state->recorder_namespace &&
           (state->takes_all || is_listed(state, task) || is_listed(state, task->group_leader));
}

static __always_inline struct rt_member *add_member(struct task_struct *task)
{
    struct rt_member *member = bpf_task_storage_get(&hit_members, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!member)
        rt_count_miss();
    return member;
}

static __always_inline int is_system_wide(const struct rt_hit_state *state)
{
    return (state->takes_all | state->name_count) != 0;
}

/* For a thread that was there before the recording, or an outsider. */
static __always_inline struct rt_member *join(struct rt_hit_state *state, struct task_struct *task)
{
    struct rt_member *leader = bpf_task_storage_get(&hit_members, task->group_leader, 0, 0);
    if (!leader) {
        if (!is_system_wide(state) || !rt_is_in_reach() || !(leader = add_member(task->group_leader)))
            return 0;
        /* Two of its threads may be here at once. */
        leader->is_outsider = 1;
        leader->owner_pid = tid_at(task->group_leader, state->recorder_level);
        __sync_val_compare_and_swap(&leader->program, 0, new_serial(state));
        __sync_val_compare_and_swap(&leader->process, 0, new_serial(state));
    }
    struct rt_member *member = leader->process ? add_member(task) : 0;
    if (member) {
        member->process = leader->process;
        member->program = leader->program;
        member->owner_pid = leader->owner_pid;
        member->is_outsider = leader->is_outsider;
        member->serial = new_serial(state);
    }
    return member;
}

/* That of the current task, whether or not its hits count just now. */
static __always_inline struct rt_member *find_member(struct rt_hit_state *state, struct task_struct *task)
{
    struct rt_member *member = bpf_task_storage_get(&hit_members, task, 0, 0);
    return member && member->serial ? member : join(state, task);
}

/* The current task, if its hits count. */
static __always_inline struct rt_member *rt_member_of_current(void)
{
    struct rt_hit_state *state = rt_hit_state();
    struct task_struct *task = bpf_get_current_task_btf();
    if (!state || !state->is_on || (task->flags & TASK_IS_EXITING))
        return 0;
    struct rt_member *member = find_member(state, task);
    if (!member || member->awaits_exec)
        return 0;
    /* A call that changes the thread's name, such as an exec, is seen to its end. */
    return member->is_outsider && state->name_count && member->call_state != RT_CALL_INSIDE &&
                   !rt_is_in_reach()
               ? 0
               : member;
}

/* The same, and it keeps an interrupt's hit from getting between this one's records. Call rt_member_leave
 * unless it is NULL. */
static __always_inline struct rt_member *rt_member_enter(void)
{
    struct rt_member *member = rt_member_of_current();
    if (member && member->is_busy) {
        rt_count_miss();
        return 0;
    }
    if (member)
        member->is_busy = 1;
    return member;
}

/* Whether the current thread's hits count, without making it a member. */
static __always_inline int rt_would_be_member(const struct rt_hit_state *state)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!state->is_on || (task->flags & TASK_IS_EXITING))
        return 0;
    const struct rt_member *leader = bpf_task_storage_get(&hit_members, task->group_leader, 0, 0);
    return leader && !leader->is_outsider ? !leader->awaits_exec : is_system_wide(state) && rt_is_in_reach();
}

/* rt_member_enter, for a hit that may come under any of the kernel's locks. */
static __always_inline struct rt_member *rt_member_enter_under_locks(void)
{
    const struct rt_hit_state *state = rt_hit_state();
    if (!state || !state->storage_locks ||
        bpf_task_storage_get(&hit_members, bpf_get_current_task_btf(), 0, 0))
        return rt_member_enter();
    if (rt_would_be_member(state))
        rt_count_miss();
    return 0;
}

static __always_inline void rt_member_leave(struct rt_member *member)
{
    member->is_busy = 0;
}

static __always_inline __u64 ring_used(void)
{
    return bpf_ringbuf_query(&hit_ring, BPF_RB_AVAIL_DATA);
}

/* The ring's last sixteenth is kept for endings, so that what has begun is seen to end. */
static __always_inline int has_room(const struct rt_hit_state *state, __u64 used, __u64 size)
{
    return used + size < state->ring_size - state->ring_size / 16;
}

/* Tells the recorder of the current thread. Returns -1 if there is no room. */
__noinline int rt_introduce(void)
{
    struct rt_hit_state *state = rt_hit_state();
    struct task_struct *task = bpf_get_current_task_btf();
    struct rt_member *member = bpf_task_storage_get(&hit_members, task, 0, 0);
    struct rt_hit_thread *record = state && member && has_room(state, ring_used(), sizeof *record)
                                       ? bpf_ringbuf_reserve(&hit_ring, sizeof *record, 0)
                                       : 0;
    if (!record)
        return -1;
    struct task_struct *leader = task->group_leader;
    struct task_struct *parent = BPF_CORE_READ(leader, real_parent, group_leader);
    __u32 level = state->recorder_level;
    record->head = (struct rt_hit_head){bpf_ktime_get_ns(), member->serial, RT_SLOT_NONE, RT_HIT_THREAD};
    record->stack_top = BPF_CORE_READ(task, mm, start_stack);
    record->process = member->process;
    record->program = member->program;
    record->ancestor = member->target.id;
    record->owner_pid = member->owner_pid;
    record->pid = tid_at(leader, level);
    record->tid = tid_at(task, level);
    record->parent_pid = BPF_CORE_READ(parent, thread_pid, level) >= level ? tid_at(parent, level) : 0;
    record->namespace_pid = tid_at(leader, task->thread_pid->level);
    record->namespace_tid = tid_at(task, task->thread_pid->level);
    record->is_outsider = member->is_outsider;
    bpf_get_current_comm(record->name, sizeof record->name);

    __builtin_memset(record->arguments, 0, sizeof record->arguments);
    __u64 arguments = BPF_CORE_READ(task, mm, arg_start);
    __u64 size = BPF_CORE_READ(task, mm, arg_end) - arguments;
    asm volatile("" : "+r"(size));
    if (size > RT_ARGUMENTS_SIZE)
        size = RT_ARGUMENTS_SIZE;
    if (member->is_outsider || bpf_probe_read_user(record->arguments, size, (const void *)arguments))
        bpf_probe_read_kernel_str(record->arguments, RT_COMM_SIZE, leader->comm);
    bpf_ringbuf_submit(record, wake_flags(&state->is_asleep));
    member->is_introduced = 1;
    return 0;
}

static __always_inline long send_record(struct rt_member *member, struct rt_hit_head *head, __u64 size,
                                        const int is_ending)
{
    struct rt_hit_state *state = rt_hit_state();
    if (!state)
        return -1;
    __u64 used = ring_used();
    long result = !(is_ending || has_room(state, used, size)) || (!member->is_introduced && rt_introduce());
    head->thread = member->serial;
    if (!head->time)
        head->time = bpf_ktime_get_ns();
    if (!result)
        result = bpf_ringbuf_output(&hit_ring, head, size,
                                    used > state->ring_size / 8 ? wake_flags(&state->is_asleep)
                                                                : BPF_RB_NO_WAKEUP);
    member->has_dropped = result != 0;
    if (result)
        __sync_fetch_and_add(is_ending ? &state->dropped_endings : &state->dropped, 1);
    return result;
}

/* Sends a record that begins with `head`, whose `thread` this fills in, and whose `time` too if it is 0.
 * Returns 0, or counts one dropped event. */
static __always_inline long rt_send(struct rt_member *member, struct rt_hit_head *head, __u64 size)
{
    return send_record(member, head, size, 0);
}

/* The same for a small record that completes one which has been sent. The tap counts the event if it is
 * dropped. */
static __always_inline long rt_send_ending(struct rt_member *member, struct rt_hit_head *head, __u64 size)
{
    return send_record(member, head, size, 1);
}

/* Once it has a VM, a description is final. */
static __always_inline void refresh_target(struct rt_member *member)
{
    const struct rt_bpf_target *target =
        member->target.vm ? 0 : bpf_map_lookup_elem(&hit_programs, &member->program);
    if (target)
        member->target = *target;
}

#endif
