/* Which part of a capture to look at, and what to measure in it: the options that all commands share. */
#ifndef RT_SELECTION_H
#define RT_SELECTION_H

#include "options.h"

#include <stdint.h>

enum rt_profile_kind {
    RT_PROFILE_DEFAULT, /* calls if any were traced, else cpu, else what there is */
    RT_PROFILE_CPU,
    RT_PROFILE_WALL,
    RT_PROFILE_CALLS,
    RT_PROFILE_CALL_COUNT,
    RT_PROFILE_ALLOC,
    RT_PROFILE_RETAINED,
    RT_PROFILE_MALLOC,
    RT_PROFILE_LEAKED,
    RT_PROFILE_RAISE,
    RT_PROFILE_SPANS,
    RT_PROFILE_SYSCALLS,
    RT_PROFILE_PROBES,
    RT_PROFILE_SAMPLES, /* only imports have these four */
    RT_PROFILE_TIME,
    RT_PROFILE_COUNT,
    RT_PROFILE_BYTES,
    RT_PROFILE_KIND_COUNT,
};

/* What a profile is made of. */
enum rt_origin {
    RT_FROM_SAMPLES,
    RT_FROM_CALLS,
    RT_FROM_OBJECTS, /* events that each have a stack and a class */
    RT_FROM_BLOCKS,  /* of native memory */
    RT_FROM_SPANS,
    RT_FROM_HITS,    /* events that each have a stack and a name, which becomes its leaf */
    RT_FROM_AMOUNTS, /* nothing else; amounts may be part of other profiles too */
};

enum rt_unit {
    RT_UNIT_NANOSECONDS,
    RT_UNIT_COUNT,
    RT_UNIT_BYTES,
};

struct rt_profile_type {
    const char *name;  /* after --profile */
    const char *title; /* "CPU time" */
    enum rt_unit unit;
    enum rt_origin origin;
    const char *needs;  /* "traced calls" */
    const char *trace;  /* the word after rt-record's --trace, or NULL */
    const char *option; /* or another of its options that records it, or NULL */
};

const struct rt_profile_type *rt_profile_type(enum rt_profile_kind kind);
/* "nanoseconds", "count" or "bytes" */
const char *rt_unit_name(enum rt_unit unit);

/* Zero, or NULL, leaves a field out. The strings stay the caller's. */
struct rt_selection {
    enum rt_profile_kind profile;
    uint64_t since; /* from the start of each run */
    uint64_t until;
    uint64_t pid;       /* the recorder's or the process's own */
    const char *thread; /* a name that it ever had, or a tid */
    const char *focus;  /* keep only the stacks in which a name matches */
    const char *ignore; /* drop the stacks in which a name matches */
    bool lines;
    bool classes; /* an object's class is the leaf of its stack */
};

/* For a group whose settings are a struct rt_selection. */
extern const struct rt_option rt_selection_options[];

/* A thread may get its name late, so if this holds, threads have to be kept apart until all is read. */
static inline bool rt_selection_picks_threads(const struct rt_selection *selection)
{
    return selection->pid || selection->thread;
}

/* Whether it leaves out any of the capture. */
bool rt_selection_narrows(const struct rt_selection *selection);

#endif
