/* Copies the current thread's Ruby and machine stacks into a ring, as bpf/sampler.h lays them out. */
#ifndef RT_BPF_STACK_COPY_H
#define RT_BPF_STACK_COPY_H

#include "sampler.h"
#include "task.bpf.h"

enum {
    THREAD_SEARCH_LIMIT = 256
};

/* 0 if it can't be read. */
static __always_inline __u64 read_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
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
    /* With a wrong count, names from before a collection would be trusted. */
    if (target->gc_flags &&
        bpf_probe_read_user(&sample->gc_count, sizeof sample->gc_count, (const void *)target->gc_count))
        sample->flags |= RT_SAMPLE_UNREADABLE;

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

/* Waking the recorder costs the target microseconds, so it is done only for what can't wait. Call this last:
 * the recorder may fall asleep while a record is being filled. */
static __always_inline __u64 wake_flags(__u32 *is_asleep)
{
    if (!*is_asleep)
        return BPF_RB_NO_WAKEUP;
    *is_asleep = 0;
    return BPF_RB_FORCE_WAKEUP;
}

struct occasion {
    void *ring;
    void *context;
    __u64 wants_kernel;
    const struct pt_regs *registers;
    const void *preface; /* goes before the sample */
    __u64 preface_size;
    __u32 *is_asleep; /* NULL if the recorder is never woken */
};

/* A reservation's size must be a constant, so this is expanded once for each of a few sizes. */
static __always_inline int submit(const struct occasion *occasion, const struct rt_bpf_sample *sample,
                                  const __u64 frames_room, const __u64 values_room, const __u64 machine_room)
{
    char *start =
        bpf_ringbuf_reserve(occasion->ring,
                            occasion->preface_size + sizeof *sample + sizeof(struct rt_bpf_machine) +
                                frames_room + values_room + machine_room,
                            0);
    if (!start)
        return -1;
    if (occasion->preface_size)
        bpf_probe_read_kernel(start, occasion->preface_size, occasion->preface);
    struct rt_bpf_sample *record = (struct rt_bpf_sample *)(start + occasion->preface_size);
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
    bpf_ringbuf_submit(start, occasion->is_asleep ? wake_flags(occasion->is_asleep) : BPF_RB_NO_WAKEUP);
    return 0;
}

/* Returns -1 if the ring has no room. */
static __always_inline int submit_fitting(const struct occasion *occasion, const struct rt_bpf_sample *sample)
{
    __u64 frames = sample->bounds.end - sample->bounds.frames;
    __u64 values = sample->bounds.values_end - sample->bounds.start;
    __u64 larger = frames > values ? frames : values;
    __u64 machine = sample->extent.size;
    if (!machine && larger <= 2 << 10)
        return submit(occasion, sample, 2 << 10, 2 << 10, 0);
    if (larger <= 2 << 10 && machine <= 16 << 10)
        return submit(occasion, sample, 2 << 10, 2 << 10, 16 << 10);
    if (!machine && larger <= 8 << 10)
        return submit(occasion, sample, 8 << 10, 8 << 10, 0);
    if (larger <= 8 << 10 && machine <= 64 << 10)
        return submit(occasion, sample, 8 << 10, 8 << 10, 64 << 10);
    if (!machine && larger <= 32 << 10)
        return submit(occasion, sample, 32 << 10, 32 << 10, 0);
    if (larger <= 32 << 10 && machine <= 192 << 10)
        return submit(occasion, sample, 32 << 10, 32 << 10, 192 << 10);
    if (!machine && larger <= 128 << 10)
        return submit(occasion, sample, 128 << 10, 128 << 10, 0);
    if (larger <= 128 << 10)
        return submit(occasion, sample, 128 << 10, 128 << 10, RT_MACHINE_LIMIT);
    if (!machine)
        return submit(occasion, sample, RT_FRAMES_LIMIT, RT_VALUES_LIMIT, 0);
    return submit(occasion, sample, RT_FRAMES_LIMIT, RT_VALUES_LIMIT, RT_MACHINE_LIMIT);
}

#endif
