/* Runs on every processor's timer. If a recorded process is running there, copies its stacks into a ring.
 */
#include "sampler.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lends bpf_probe_read_user only to programs under a GPL-compatible licence, as MIT is. */
char program_license[] SEC("license") = "Dual MIT/GPL";

enum {
    THREAD_SEARCH_LIMIT = 256
};

/* Just the kernel's fields that are used; libbpf finds their real offsets when it loads the program. */
struct upid {
    int nr;
} __attribute__((preserve_access_index));

struct pid {
    unsigned int level;
    struct upid numbers[1];
} __attribute__((preserve_access_index));

struct thread_struct {
    unsigned long fsbase;
} __attribute__((preserve_access_index));

struct sched_entity {
    __u64 sum_exec_runtime;
} __attribute__((preserve_access_index));

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
} __attribute__((preserve_access_index));

struct mm_struct {
    unsigned long start_stack;
} __attribute__((preserve_access_index));

struct pt_regs {
    unsigned long sp;
} __attribute__((preserve_access_index));

struct task_struct {
    struct mm_struct *mm;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct thread_struct thread;
} __attribute__((preserve_access_index));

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

/* Samples for which the ring had no room. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} dropped SEC(".maps");

/* 0 if it can't be read. */
static __always_inline __u64 read_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

static __always_inline __u32 tid_of(struct task_struct *task, __u32 namespace_depth)
{
    struct pid *pid = task->thread_pid;
    /* Older verifiers allow no arithmetic on a kernel pointer, so it is read as a number. */
    __u64 numbers = 0;
    bpf_probe_read_kernel(&numbers, sizeof numbers, &task->thread_pid);
    numbers += __builtin_preserve_field_info(pid->numbers[0], BPF_FIELD_BYTE_OFFSET);
    __u64 level = pid->level - namespace_depth;
    int tid = 0;
    bpf_probe_read_kernel(&tid, sizeof tid,
                          (const void *)(numbers + level * bpf_core_type_size(struct upid)));
    return (__u32)tid;
}

static __always_inline __u64 pthread_of(const struct rt_bpf_target *target, __u64 thread)
{
    __u64 holder = target->thread_native == ~0U ? thread : read_word(thread + target->thread_native);
    return read_word(holder + target->native_pthread);
}

/* For a Ruby with no execution context in thread-local storage. Mostly it is the GVL's owner that runs. */
static __always_inline __u64 search_threads(const struct rt_bpf_target *target, __u64 pthread)
{
    __u64 owner = read_word(target->main_ractor + target->ractor_gvl_owner);
    if (owner && pthread_of(target, owner) == pthread)
        return owner;
    __u64 head = target->main_ractor + target->ractor_threads;
    __u64 node = read_word(head);
    for (int count = 0; count < THREAD_SEARCH_LIMIT && node && node != head; count++) {
        if (pthread_of(target, node - target->thread_node) == pthread)
            return node - target->thread_node;
        node = read_word(node);
    }
    return 0;
}

static __always_inline void describe_thread(const struct rt_bpf_target *target, __u64 pthread,
                                            struct rt_bpf_sample *sample)
{
    __u64 context;
    __u64 thread;
    if (target->context_offset) {
        context = read_word(pthread + target->context_offset);
        thread = context ? read_word(context + target->context_thread) : 0;
    } else {
        thread = search_threads(target, pthread);
        context = read_word(thread + target->thread_context);
    }
    /* A kernel thread outlives its Ruby thread, and its thread-local pointer with it. */
    if (!thread || read_word(thread + target->thread_vm) != target->vm ||
        read_word(thread + target->thread_context) != context)
        return;
    sample->thread = thread;
    if (read_word(read_word(thread + target->thread_ractor) + target->ractor_gvl_owner) == thread)
        sample->flags |= RT_SAMPLE_HOLDS_GVL;
    sample->gc_flags = (__u8)read_word(target->gc_flags);
    sample->gc_count = read_word(target->gc_count);

    struct rt_stack_bounds bounds = {.start = read_word(context + target->context_stack),
                                     .frames = read_word(context + target->context_frame)};
    bounds.end = bounds.start + read_word(context + target->context_stack_size) * 8;
    if (!bounds.start || bounds.frames < bounds.start || bounds.frames >= bounds.end)
        return;
    bounds.values_end = rt_values_end(&bounds, read_word(bounds.frames + target->frame_sp),
                                      read_word(bounds.frames + target->frame_ep));
    sample->bounds = bounds;
}

/* Copies [low, high) into `room` bytes: if it doesn't fit, its first `low_share` bytes and then its last. */
static __always_inline long copy_part(char *into, __u64 low, __u64 high, const __u64 room,
                                      const __u64 low_share)
{
    __u64 size = high - low;
    /* The verifier must see the bound on the very register that is passed. */
    asm volatile("" : "+r"(size));
    if (size <= room)
        return bpf_probe_read_user(into, size, (const void *)low);
    if (low_share >= room)
        return -1;
    return bpf_probe_read_user(into, low_share, (const void *)low) ||
           bpf_probe_read_user(into + low_share, room - low_share, (const void *)(high - (room - low_share)));
}

/* Page by page, since one that a large frame has never touched isn't there. It reads as zeros. */
static __always_inline void copy_pages(char *into, struct rt_machine_extent extent, const __u64 room)
{
#pragma nounroll
    for (__u64 offset = 0; offset < room; offset += RT_STACK_PAGE) {
        __u64 copied = offset;
        asm volatile("" : "+r"(copied));
        if (copied >= extent.size)
            return;
        bpf_probe_read_user(into + offset, RT_STACK_PAGE, (const void *)(extent.start + offset));
    }
}

struct occasion {
    void *context;
    const struct pt_regs *registers;
    __u64 wants_kernel;
};

/* A reservation's size must be a constant, so this is expanded once for each of a few sizes. */
static __always_inline void submit(const struct occasion *occasion, const struct rt_bpf_sample *sample,
                                   const __u64 frames_room, const __u64 values_room, const __u64 machine_room)
{
    struct rt_bpf_sample *record = bpf_ringbuf_reserve(
        &samples, sizeof *record + sizeof(struct rt_bpf_machine) + frames_room + values_room + machine_room,
        0);
    if (!record) {
        __u32 key = 0;
        __u64 *count = bpf_map_lookup_elem(&dropped, &key);
        if (count)
            __sync_fetch_and_add(count, 1);
        return;
    }
    *record = *sample;
    record->frames_room = frames_room;
    record->values_room = values_room;
    struct rt_bpf_machine *machine = (struct rt_bpf_machine *)(record + 1);
    long kernel_size = occasion->wants_kernel
                           ? bpf_get_stack(occasion->context, machine->kernel, sizeof machine->kernel, 0)
                           : 0;
    record->kernel_depth = kernel_size > 0 ? (__u64)kernel_size / sizeof *machine->kernel : 0;
    const struct rt_stack_bounds *bounds = &sample->bounds;
    char *frames = (char *)(machine + 1);
    if (machine_room) {
        bpf_probe_read_kernel(machine->registers, sizeof machine->registers, occasion->registers);
        copy_pages(frames + frames_room + values_room, sample->extent, machine_room);
    }
    if (copy_part(frames, bounds->frames, bounds->end, frames_room, RT_FRAMES_LIMIT - RT_ROOT_BYTES) ||
        copy_part(frames + frames_room, bounds->start, bounds->values_end, values_room, RT_ROOT_BYTES))
        record->flags |= RT_SAMPLE_UNREADABLE;
    /* The recorder wakes by its own timer, which spares the target an interrupt to another processor. */
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

static __always_inline void submit_fitting(const struct occasion *occasion,
                                           const struct rt_bpf_sample *sample)
{
    __u64 frames = sample->bounds.end - sample->bounds.frames;
    __u64 values = sample->bounds.values_end - sample->bounds.start;
    __u64 larger = frames > values ? frames : values;
    __u64 machine = sample->extent.size;
    if (!machine && larger <= 2 << 10)
        submit(occasion, sample, 2 << 10, 2 << 10, 0);
    else if (larger <= 2 << 10 && machine <= 16 << 10)
        submit(occasion, sample, 2 << 10, 2 << 10, 16 << 10);
    else if (!machine && larger <= 8 << 10)
        submit(occasion, sample, 8 << 10, 8 << 10, 0);
    else if (larger <= 8 << 10 && machine <= 64 << 10)
        submit(occasion, sample, 8 << 10, 8 << 10, 64 << 10);
    else if (!machine && larger <= 32 << 10)
        submit(occasion, sample, 32 << 10, 32 << 10, 0);
    else if (larger <= 32 << 10 && machine <= 192 << 10)
        submit(occasion, sample, 32 << 10, 32 << 10, 192 << 10);
    else if (!machine && larger <= 128 << 10)
        submit(occasion, sample, 128 << 10, 128 << 10, 0);
    else if (larger <= 128 << 10)
        submit(occasion, sample, 128 << 10, 128 << 10, RT_MACHINE_LIMIT);
    else if (!machine)
        submit(occasion, sample, RT_FRAMES_LIMIT, RT_VALUES_LIMIT, 0);
    else
        submit(occasion, sample, RT_FRAMES_LIMIT, RT_VALUES_LIMIT, RT_MACHINE_LIMIT);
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
        .tid = tid_of(task, target->namespace_depth),
    };
    if (target->vm)
        describe_thread(target, task->thread.fsbase, &sample);
    struct occasion occasion = {context, (const struct pt_regs *)bpf_task_pt_regs(task),
                                target->wants_kernel};
    /* It is 0 in a thread that is exiting, and another after an exec that the recorder has yet to notice. */
    __u64 top = target->main_stack_top ? task->mm->start_stack : 0;
    if (top && top != target->main_stack_top)
        return 0;
    if (top)
        sample.extent =
            rt_machine_extent(occasion.registers->sp, top, task->thread.fsbase, sample.bounds.start);
    submit_fitting(&occasion, &sample);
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
    if (!own)
        return 0;
    own->follows_children = 1;
    own->recorder_level = level + 1;
    struct rt_bpf_birth birth = {tid_of(child, child->thread_pid->level - level)};
    bpf_ringbuf_output(&samples, &birth, sizeof birth, BPF_RB_NO_WAKEUP);
    return 0;
}
