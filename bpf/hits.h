/* What the recorder shares with the BPF programs that report hits: system calls, probes and kernel functions.
 * All of them write to one ring, so a thread's records are in order. */
#ifndef RT_BPF_HITS_H
#define RT_BPF_HITS_H

#include "sampler.h"

enum {
    RT_COMM_SIZE = 16,
    RT_COMM_LIMIT = 8,
    RT_ARGUMENTS_SIZE = 256,
    RT_CODE_VERSIONS = 256,
};

enum rt_hit_kind {
    RT_HIT_THREAD,     /* rt_hit_thread */
    RT_HIT_THREAD_END, /* rt_hit_thread_end */
    RT_HIT_STACK,      /* rt_hit_stack, and then an rt_bpf_sample with all that follows one */
    RT_HIT_BEQUEST,    /* rt_hit_bequest */
    RT_HIT_SYSCALL,    /* the rest are the taps' */
    RT_HIT_PROBE,
    RT_HIT_FUNCTION,
};

/* A thread's stack is copied only when it differs from its recent ones. The copy fills one of the thread's
 * slots, on both sides of the ring, and hits name the slot. */
enum {
    RT_SLOT_COUNT = 64,
    RT_SLOT_LIFETIME = 1000000000, /* nanoseconds: libraries and JIT code change, and classes get names */
    RT_SLOT_NONE = 0xffff,         /* no stack was asked for, or the task has no user side */
    RT_SLOT_LOST = 0xfffe,         /* the ring had no room */
};

/* Every record begins with this. */
struct rt_hit_head {
    __u64 time;   /* CLOCK_MONOTONIC */
    __u32 thread; /* a serial number, which an exec doesn't change */
    __u16 slot;
    __u8 kind;
    __u8 detail; /* the tap's */
};

/* Comes before a thread's first hit, and again after an exec. */
struct rt_hit_thread {
    struct rt_hit_head head;
    __u64 stack_top;
    __u32 process;   /* these three are serial numbers */
    __u32 program;   /* an address space, until its exec */
    __u32 ancestor;  /* the program that it is a fork of, if that was described */
    __u32 owner_pid; /* of the program; not `pid` in a child of vfork */
    __u32 pid;       /* in the recorder's namespace */
    __u32 tid;
    __u32 parent_pid;
    __u32 namespace_pid;
    __u32 namespace_tid;
    __u32 is_outsider;
    char name[RT_COMM_SIZE];
    char arguments[RT_ARGUMENTS_SIZE]; /* as in /proc/PID/cmdline; of an outsider, only its name */
};

struct rt_hit_thread_end {
    struct rt_hit_head head;
    __u32 process;
    __u16 is_last; /* of its process */
    __u16 is_whole;
};

/* Where a program's code is taken to be: two ranges of addresses. */
struct rt_code_ranges {
    __u64 starts[2];
    __u64 sizes[2];
};

static inline int rt_may_be_code(const struct rt_code_ranges *ranges, __u64 address)
{
    return address - ranges->starts[0] < ranges->sizes[0] || address - ranges->starts[1] < ranges->sizes[1];
}

struct rt_hit_stack {
    struct rt_hit_head head;
    struct rt_code_ranges code; /* that its hash went by */
    char name[RT_COMM_SIZE];
};

/* A thread is forking, and its child starts out with the stack that is in the head's slot. */
struct rt_hit_bequest {
    struct rt_hit_head head;
    __u64 heir; /* its serial number */
};

/* Where a thread is, as far as the chosen system calls go. */
enum rt_call_state {
    RT_CALL_UNSEEN, /* it may be in one that began before the recording */
    RT_CALL_OUTSIDE,
    RT_CALL_INSIDE,
    RT_CALL_INSIDE_UNREPORTED,
};

struct rt_member_slot {
    __u64 hash; /* of its stack, or 0 */
    __u64 time;
};

/* One recorded thread. It hangs on the kernel's own task, and a new task gets it from its parent. The
 * recorder writes only those of the main threads of processes that were there before. */
struct rt_member {
    __u32 serial;
    __u32 process;
    __u32 program;
    __u32 owner_pid;
    __u8 is_outsider; /* it is recorded only because the whole system is */
    __u8 awaits_exec; /* a launched command, which is still a copy of the recorder */
    __u8 is_introduced;
    __u8 is_busy;
    __u8 has_dropped;   /* its latest record */
    __u8 is_seen_whole; /* its thread or program began during the recording */
    __u8 is_at_fork;    /* it is forking, or has shown no stack but the one that it was forked with */
    __u8 call_state;    /* these two are for system calls */
    __u64 exec_began;
    struct rt_bpf_target target; /* how to copy its stacks; `id` is the program that it was written for */
    struct rt_member_slot slots[RT_SLOT_COUNT];
};

/* The one entry of a map that the recorder has in its own memory too. */
struct rt_hit_state {
    __u32 is_on;
    __u32 follows_children;
    __u32 takes_all;
    __u32 wants_kernel;
    __u32 storage_locks; /* see rt_bpf_storage_locks */
    __u32 name_count;
    __u32 recorder_level; /* these three are found by learn_recorder */
    __u64 recorder_namespace;
    __u64 recorder_task;
    __u64 ring_size;
    __u64 names[RT_COMM_LIMIT][RT_COMM_SIZE / 8];

    __u32 last_serial;
    __u32 is_asleep; /* the recorder wants to be woken by the next thread or stack */
    __u64 clock;     /* as learn_recorder read it */
    __u64 dropped;
    __u64 dropped_endings; /* the recorder counts the events that those cost */
    __u64 missed;
    __u64 code_versions[RT_CODE_VERSIONS]; /* each is shared by some programs */
    __u32 scattered[RT_CODE_VERSIONS]; /* programs that the recorder has seen to run code outside the usual
                                          ranges */
};

/* Serial numbers from here up are the recorder's to give. */
#define RT_RECORDER_SERIALS 0x80000000U

#endif
