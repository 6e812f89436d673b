/* Which part of a capture to look at, and what to measure in it: the options that all commands share. */
#ifndef RT_SELECTION_H
#define RT_SELECTION_H

#include "options.h"

#include <stdint.h>

enum rt_profile_kind {
    RT_PROFILE_DEFAULT, /* calls if any were traced, else cpu */
    RT_PROFILE_CPU,
    RT_PROFILE_WALL,
    RT_PROFILE_CALLS,
    RT_PROFILE_CALL_COUNT,
};

enum rt_unit {
    RT_UNIT_NANOSECONDS,
    RT_UNIT_COUNT,
};

struct rt_profile_type {
    const char *name;  /* after --profile */
    const char *title; /* "CPU time" */
    enum rt_unit unit;
    bool from_calls; /* else from samples */
};

const struct rt_profile_type *rt_profile_type(enum rt_profile_kind kind);
/* "nanoseconds" or "count" */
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
};

/* For a group whose settings are a struct rt_selection. */
extern const struct rt_option rt_selection_options[];

/* Whether it leaves out any of the capture. */
bool rt_selection_narrows(const struct rt_selection *selection);

#endif
