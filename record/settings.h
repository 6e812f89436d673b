/* rt-record's command line. */
#ifndef RT_SETTINGS_H
#define RT_SETTINGS_H

#include "buffer.h"
#include "kernel/wishes.h"
#include "kinds.h"

#include <rtrace/capture.h>
#include <rtrace/error.h>
#include <stdio.h>
#include <sys/types.h>

struct rt_pids {
    pid_t *list;
    size_t count;
    size_t capacity;
};

struct rt_pairs {
    struct rt_meta *list;
    size_t count;
    size_t capacity;
};

enum rt_on_full {
    RT_ON_FULL_AUTO,
    RT_ON_FULL_WAIT,
    RT_ON_FULL_DROP,
};

/* Its strings point into argv. */
struct rt_settings {
    const char *output;
    struct rt_pids pids;
    char **command;    /* or NULL */
    uint64_t duration; /* 0 for no limit */
    uint64_t rate;
    uint64_t flush;
    uint64_t epoch; /* 0 for the writer's default */
    uint64_t last;  /* these five are 0 unless asked for */
    uint64_t slower_than;
    uint64_t rotate;
    uint64_t keep;
    uint64_t repeat;
    uint64_t last_size;
    struct rt_pairs meta;
    const char *backend; /* NULL to choose */
    const char *layout;  /* a file, or NULL */
    unsigned trace;      /* enum rt_trace_kind */
    struct rt_patterns only;
    uint64_t min_duration;
    uint64_t max_depth; /* 0 for no limit */
    uint64_t alloc_every;
    uint64_t malloc_every; /* bytes; 0 for all */
    enum rt_on_full on_full;
    struct rt_kernel_wishes kernel;
    bool trace_stacks;
    bool native;
    bool native_all;
    bool kernel_stacks;
    bool paused;
    bool trust_seccomp;
    bool no_children;
    bool snapshot;
    bool check;
    bool force;
    bool quiet;
    bool verbose;
    bool help;
    bool version;
    struct rt_buffer as_typed; /* the options, without the command */
};

/* Free the settings whatever the result. */
int rt_settings_parse(struct rt_settings *settings, int argc, char **argv, struct rt_error *error);
void rt_settings_free(struct rt_settings *settings);
void rt_settings_print_help(FILE *out);

/* Without one, only the kernel's events are recorded, from the whole system. */
static inline bool rt_settings_have_target(const struct rt_settings *settings)
{
    return settings->command || settings->pids.count;
}

static inline bool rt_settings_need_agent(const struct rt_settings *settings)
{
    return settings->trace || settings->paused;
}

static inline bool rt_settings_make_series(const struct rt_settings *settings)
{
    return settings->last || settings->rotate;
}

/* Between samples, in nanoseconds; 0 for none. */
uint64_t rt_settings_period(const struct rt_settings *settings);

#endif
