/* A way to catch threads while they run. */
#ifndef RT_SAMPLER_BACKEND_H
#define RT_SAMPLER_BACKEND_H

#include "sampler/watch.h"
#include "settings.h"

struct rt_watches {
    struct rt_watch **list;
    size_t count;
    size_t capacity;
};

/* A back end has lost this many catches, and doesn't know whose. */
void rt_watches_note_drops(const struct rt_watches *watches, struct rt_journal *journal, uint64_t count);

struct rt_backend_type {
    const char *name;
    /* Says why not, and what would help, if it can't work here. */
    int (*open)(void **backend, const struct rt_settings *settings, struct rt_journal *journal,
                struct rt_error *error);
    void (*close)(void *backend);
    int (*add)(void *backend, struct rt_watch *watch, struct rt_error *error);

    /* The rest may be NULL. */

    void (*remove)(void *backend, const struct rt_watch *watch);
    /* Says why not, if it can't serve a process that the user named. */
    int (*admit)(const struct rt_handle *process, struct rt_error *error);
    /* Has it not sample a process, but tell the tree of its children if it can. */
    void (*follow)(void *backend, const struct rt_target *target);
    /* For one with timers of its own. Restarts them: they go off `period` from now, and every `period` after.
     */
    void (*set_period)(void *backend, uint64_t period);
    /* Hands what its timers have caught to the watches. */
    void (*collect)(void *backend, const struct rt_watches *watches);
    /* For one without, when a sample is due: once, and then after each watch's tick. */
    void (*begin_tick)(void *backend, uint64_t due, uint64_t now);
    void (*catch_running)(void *backend, struct rt_watch *watch, uint64_t nominal);
};

extern const struct rt_backend_type rt_bpf_backend;
extern const struct rt_backend_type rt_ptrace_backend;
/* Only for native code, beside ptrace. */
extern const struct rt_backend_type rt_perf_backend;

enum {
    RT_BACKEND_COUNT = 2
};

/* In the order that recording prefers them. */
extern const struct rt_backend_type *const rt_backend_types[RT_BACKEND_COUNT];
/* The one for processes with no Ruby, given the one for Ruby. They are halted only if the user says so. */
const struct rt_backend_type *rt_backend_for_native(const struct rt_backend_type *type,
                                                    const struct rt_settings *settings);

#endif
