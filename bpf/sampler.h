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

/* One recorded process. It hangs on the kernel's own task, so a process that reuses the pid doesn't have it.
 */
struct rt_bpf_target {
    __u32 id;               /* the recorder's; 0 while the process isn't sampled */
    __u32 namespace_depth;  /* how many pid namespaces it is below the recorder's */
    __u64 follows_children; /* if so, each descendant is announced in the ring */
    __u64 recorder_level; /* of its pid namespace, plus 1; set in a descendant's until it is sampled itself */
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
};

enum rt_sample_flag {
    RT_SAMPLE_HOLDS_GVL = 1,
    RT_SAMPLE_UNREADABLE = 2, /* a page of the stack wasn't in memory */
};

/* In the ring, a record of this size is a new process. */
struct rt_bpf_birth {
    __u32 pid; /* in the recorder's pid namespace */
};

/* In the ring it is followed by the frames, and `frames_room` bytes after them by the values. */
struct rt_bpf_sample {
    __u64 time;   /* CLOCK_MONOTONIC */
    __u64 thread; /* the rb_thread_t; 0 if this kernel thread wasn't running one */
    __u64 gc_count;
    __u64 cpu_time; /* the task's clocks, as /proc/PID/schedstat has them */
    __u64 queued_time;
    __u64 turns;
    struct rt_stack_bounds bounds; /* all 0 if there is no stack */
    __u32 target;
    __u32 tid; /* in the recorder's pid namespace */
    __u32 frames_room;
    __u16 flags;
    __u16 gc_flags;
};

#endif
