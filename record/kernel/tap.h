/* A tap turns one kind of hit into events: system calls, probes, or kernel functions. The source in
 * kernel/hits.c gives all taps the ring, the choice of processes, the threads' keys and the user stacks. A
 * tap's BPF program includes bpf/hits.bpf.h. */
#ifndef RT_KERNEL_TAP_H
#define RT_KERNEL_TAP_H

#include "hits.h"
#include "settings.h"
#include "tree.h"

struct bpf_object;
struct rt_hits;

/* What a tap may use, for as long as it is open. */
struct rt_tap_context {
    const struct rt_settings *settings;
    struct rt_journal *journal; /* has no writer until the clock starts */
    struct rt_hits *hits;
};

/* One record of the tap's kind. The ids are the writer's. */
struct rt_hit {
    const struct rt_hit_head *record;
    size_t size;
    uint64_t time;   /* the head's, as a time of the run */
    uint32_t thread; /* its key */
    uint32_t stack;  /* the head's slot; 0 for RT_SLOT_NONE */
    pid_t pid;
    pid_t tid;
    bool is_stack_lost; /* in part or whole; rt_hit_count books that */
};

/* Only `is_wanted`, `open`, `close` and `take` must be there. */
struct rt_tap_type {
    enum rt_hit_kind kind;
    bool (*is_wanted)(const struct rt_kernel_wishes *wishes);
    /* For `list` and --dry-run: prints to stdout what was asked of this tap, if anything. Nothing is open. */
    int (*list)(const struct rt_settings *settings, struct rt_error *error);

    /* Loads and attaches, with all privileges. No hit is reported before the clock starts. */
    int (*open)(void **tap, const struct rt_tap_context *context, struct rt_error *error);
    void (*close)(void *tap);

    /* These are as for a source. A launched command is admitted before its exec. */
    int (*admit)(void *tap, struct rt_target *target, struct rt_error *error);
    void (*follow)(void *tap, struct rt_target *target);
    void (*attach)(void *tap, struct rt_target *target);
    void (*leave)(void *tap, struct rt_target *target);
    uint64_t (*drain)(void *tap, uint64_t now);
    void (*settle)(void *tap);
    void (*begin_epoch)(void *tap);
    void (*conclude)(void *tap);

    void (*take)(void *tap, const struct rt_hit *hit);
    /* The thread of this serial number has exited, or is no longer recorded; its key is good until this
     * returns, and 0 while it is paused. `is_whole` unless its last record may have been dropped. */
    void (*end_thread)(void *tap, uint32_t serial, uint32_t thread, uint64_t time, bool is_whole);
};

/* In record/kernel/taps.c. It ends in NULL. */
extern const struct rt_tap_type *const rt_tap_types[];
extern const struct rt_tap_type rt_syscalls_tap;
extern const struct rt_tap_type rt_functions_tap;
extern const struct rt_tap_type rt_probes_tap;

/* Opens a BPF object whose maps from bpf/hits.bpf.h are the shared ones. The tap sets its constants, loads
 * it, and closes it. */
int rt_hits_open_object(struct rt_hits *hits, const char *name, const void *bytes, size_t size,
                        struct bpf_object **object, struct rt_error *error);

/* Books one event that was written for this hit. */
static inline void rt_hit_count(struct rt_journal *journal, const struct rt_hit *hit)
{
    journal->traced++;
    journal->lost[RT_LOSS_HIT_STACK] += hit->is_stack_lost;
}

#endif
