/* What the sampling BPF program and the recorder share. */
#ifndef RT_BPF_SAMPLER_H
#define RT_BPF_SAMPLER_H

#include <linux/types.h>

/* A fiber's VM stack is one block: values grow up from its start, and control frames down from its end. Both
 * parts are copied raw and decoded later. A part that is larger than its limit loses its middle. */
enum {
    RT_FRAMES_LIMIT = 512 << 10,
    RT_VALUES_LIMIT = 1024 << 10,
    RT_ROOT_BYTES = 128 << 10, /* what a cut part keeps at its root end */
};

struct rt_stack_bounds {
    __u64 start;      /* the oldest value */
    __u64 values_end; /* past the newest value */
    __u64 frames;     /* the newest frame */
    __u64 end;        /* past the oldest frame */
};

/* Where the values end, given the newest frame. JIT code doesn't keep `sp` up to date, but the frame's
 * environment is always there, unless it has moved to the heap. */
static inline __u64 rt_values_end(const struct rt_stack_bounds *bounds, __u64 sp, __u64 ep)
{
    if (ep >= bounds->start && ep < bounds->frames)
        return ep + 8;
    return sp >= bounds->start && sp <= bounds->frames ? sp : bounds->frames;
}

/* A machine stack is copied in whole pages, from its newest end. */
enum {
    RT_STACK_PAGE = 4096,
    RT_MACHINE_LIMIT = 512 << 10,
    RT_UNBOUNDED_LIMIT = 64 << 10, /* for a stack whose end isn't known, such as a coroutine's */
    RT_USUAL_STACK = 8 << 20,
    RT_KERNEL_DEPTH = 127,
};

struct rt_machine_extent {
    __u64 start;
    __u64 size;
};

static inline __u64 rt_nearer_top(__u64 stack_pointer, __u64 distance, __u64 top)
{
    return top > stack_pointer && top - stack_pointer < distance ? top - stack_pointer : distance;
}

/* A stack ends where the kernel began the main thread's, at a thread's own storage, or at the VM stack that
 * Ruby puts above the frames of a thread or a fiber. */
static inline __u64 rt_machine_size(__u64 start, __u64 main_top, __u64 thread_pointer, __u64 vm_stack)
{
    __u64 size = rt_nearer_top(
        start, rt_nearer_top(start, rt_nearer_top(start, RT_USUAL_STACK, main_top), thread_pointer),
        vm_stack);
    return size == RT_USUAL_STACK ? RT_UNBOUNDED_LIMIT : size;
}

static inline struct rt_machine_extent rt_machine_extent(__u64 stack_pointer, __u64 main_top,
                                                         __u64 thread_pointer, __u64 vm_stack)
{
    __u64 start = (stack_pointer - 128 /* the red zone */) & ~(__u64)(RT_STACK_PAGE - 1);
    __u64 size = (rt_machine_size(start, main_top, thread_pointer, vm_stack) + RT_STACK_PAGE - 1) &
                 ~(__u64)(RT_STACK_PAGE - 1);
    return (struct rt_machine_extent){start, size < RT_MACHINE_LIMIT ? size : RT_MACHINE_LIMIT};
}

/* One recorded process. It hangs on the kernel's own task, so a process that reuses the pid doesn't have it.
 */
struct rt_bpf_target {
    __u32 id;               /* the recorder's; 0 while the process isn't sampled */
    __u32 namespace_depth;  /* how many pid namespaces it is below the recorder's */
    __u64 follows_children; /* if so, each descendant is announced in the ring */
    __u64 recorder_level; /* of its pid namespace, plus 1; set in a descendant's until it is sampled itself */
    __u64 main_stack_top; /* 0 unless machine stacks are wanted */
    __u64 wants_kernel;

    /* The rest is 0 if it runs no Ruby. */
    __s64 context_offset; /* of the running execution context from the thread pointer; 0 if it has none */
    __u64 vm;
    __u64 main_ractor;
    __u64 gc_flags; /* addresses, or 0 */
    __u64 gc_count;

    /* From the layout. */
    __u32 ractor_threads;
    __u32 ractor_gvl_owner;
    __u32 thread_node;
    __u32 thread_vm;
    __u32 thread_ractor;
    __u32 thread_context;
    __u32 thread_native; /* ~0 if the thread itself holds its pthread_t */
    __u32 native_pthread;
    __u32 context_stack;
    __u32 context_stack_size;
    __u32 context_frame;
    __u32 context_thread;
    __u32 frame_sp;
    __u32 frame_ep;
    __u32 frame_pc;
    __u32 frame_iseq;
    __u32 frame_size;
    __u32 env_is_local;
    __u32 gc_bit;
    __u32 unused;
};

enum rt_sample_flag {
    RT_SAMPLE_HOLDS_GVL = 1,
    RT_SAMPLE_UNREADABLE = 2, /* a page of the stack wasn't in memory */
    RT_SAMPLE_KNOWS_RUBY = 4, /* the copy of a hit was made with a description of the VM */
};

/* In the ring, a record of this size is a new process. */
struct rt_bpf_birth {
    __u32 pid; /* in the recorder's pid namespace */
};

/* What there was no room for. */
struct rt_bpf_drops {
    __u64 samples;
    __u64 births;
};

struct rt_bpf_machine {
    __u64 registers[21]; /* struct pt_regs; only if the sample has an extent */
    __u64 kernel[RT_KERNEL_DEPTH];
};

/* In the ring it is followed by an rt_bpf_machine, the rooms of the frames and the values, and the machine
 * stack. */
struct rt_bpf_sample {
    __u64 time;   /* CLOCK_MONOTONIC */
    __u64 thread; /* the rb_thread_t; 0 if this kernel thread wasn't running one */
    __u64 gc_count;
    __u64 cpu_time; /* the task's clocks, as /proc/PID/schedstat has them */
    __u64 queued_time;
    __u64 turns;
    struct rt_stack_bounds bounds;   /* all 0 if there is no stack */
    struct rt_machine_extent extent; /* likewise */
    __u32 target;
    __u32 tid; /* in the recorder's pid namespace */
    __u32 frames_room;
    __u32 values_room;
    __u32 kernel_depth;
    __u16 flags;
    __u16 gc_flags;
};

#endif
