/* A source of events. It knows nothing of files: it writes to the journal, and the recording decides when to
 * flush. A new source is one rt_source_type and one row of the table in recording.c. Times are the run's. */
#ifndef RT_SOURCE_H
#define RT_SOURCE_H

#include "settings.h"
#include "tree.h"

/* Only `open`, `close` and `drain` must be there. */
struct rt_source_type {
    /* Sets the environment variables that a launched command needs. */
    int (*prepare_launch)(const struct rt_settings *settings, struct rt_error *error);
    /* Checks that it can work here, and takes what needs privileges. The journal has no writer yet. Leaves
     * `*source` NULL if the settings don't ask for it. */
    int (*open)(void **source, const struct rt_settings *settings, struct rt_journal *journal,
                struct rt_error *error);
    /* For each process that is there before the clock starts. Says why not, if it can't serve its Ruby. */
    int (*admit)(void *source, struct rt_target *target, struct rt_error *error);
    /* After those, for what else takes time or privileges. */
    void (*survey)(void *source, struct rt_tree *tree);
    /* For the capture's metadata: a key, and this source's value for it. */
    struct rt_meta (*describe)(const void *source);
    void (*close)(void *source);

    /* The clock has started. The file is about to appear, and a launched command to run. */
    void (*start)(void *source);
    /* The recording ends, and every process is about to be left. */
    void (*stop)(void *source);

    /* A process has joined the tree. It may never run Ruby. */
    void (*follow)(void *source, struct rt_target *target);
    /* It is ready to be recorded: its Ruby, or if `ruby` is NULL its native code. It may be detached and
     * attached again, when a Ruby comes up in it. */
    void (*attach)(void *source, struct rt_target *target);
    /* The `is_paused` of an attached target has changed. */
    void (*pause)(void *source, struct rt_target *target);
    /* The target's Ruby may already be gone. Writes all that is still held of it. */
    void (*detach)(void *source, struct rt_target *target);

    /* After any detach: the program of a followed process has ended, by exec or exit, or the recording has.
     * Its space and roll are closed next. */
    void (*leave)(void *source, struct rt_target *target);

    /* Does what is due, and returns when it next wants to be called. */
    uint64_t (*drain)(void *source, uint64_t now);
    /* Before a flush: writes all that it holds back. */
    void (*settle)(void *source);
    /* After that, if a file ends and the recording goes on: writes what the file needs to stand alone. */
    void (*take_stock)(void *source);
    /* After a flush that began a new epoch: the ids that it holds are void. */
    void (*begin_epoch)(void *source);
    /* After the last detach: writes what can be said only now. */
    void (*conclude)(void *source);
};

extern const struct rt_source_type rt_sampler_source;
extern const struct rt_source_type rt_hits_source;
extern const struct rt_source_type rt_tracer_source;
extern const struct rt_source_type rt_native_tracer_source;

#endif
