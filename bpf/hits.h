/* What the recorder shares with the BPF programs that report hits: system calls, probes and kernel functions.
 * All of them write to one ring, so a thread's records are in order. */
#ifndef RT_BPF_HITS_H
#define RT_BPF_HITS_H

#include "sampler.h"

enum {
    RT_COMM_SIZE = 16,
    RT_COMM_LIMIT = 8,
    RT_ARGUMENTS_SIZE = 256,
};

enum rt_hit_kind {
    RT_HIT_THREAD,     /* rt_hit_thread */
    RT_HIT_THREAD_END, /* rt_hit_thread_end */
    RT_HIT_STACK,      /* a head, and then an rt_bpf_sample with all that follows one */
    RT_HIT_SYSCALL,    /* the rest are the taps' */
    RT_HIT_PROBE,
    RT_HIT_FUNCTION,
};

/* A thread's stack is copied only when it differs from its recent ones. The copy fills one of the thread's
 * slots, on both sides of the ring, and hits name the slot. */
enum {
    RT_SLOT_COUNT = 64,
    RT_SLOT_NONE = 0xffff, /* no stack was asked for, or the task has no user side */
    RT_SLOT_LOST = 0xfffe, /* the ring had no room */
};

/* Every record begins with this. */
struct rt_hit_head {
    __u64 time;   /* CLOCK_MONOTONIC */
    __u32 thread; /* a serial number, which an exec doesn't change */
    __u16 slot;
    __u8 kind;
    __u8 detail; /* the tap's */
};

#endif
