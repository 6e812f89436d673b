/* As much of a recording as the tracer's links need: a journal, a writer to a file in memory, and one target.
 * A program that uses it may be linked with --wrap=rt_memfd_each, to offer channels in the target's stead. */
#ifndef RT_FUZZ_RIG_H
#define RT_FUZZ_RIG_H

#include "agent/channel.h"
#include "settings.h"
#include "tree.h"

#include <rtrace/reader.h>

struct rig {
    struct rt_settings settings;
    struct rt_journal journal;
    struct rt_tree tree;
    struct rt_target target;
};

/* Starts a child, and waits for its first output. Its input is one line, and ends when this process does. */
pid_t rig_start(char *const command[]);

/* The target is this process or a child, and runs a Ruby of which nothing can be read, or none. */
void rig_open(struct rig *rig, pid_t pid, bool has_ruby);
/* After the links have settled. Returns whether a new epoch has begun. */
bool rig_flush(struct rig *rig, bool ends_epoch);
/* After the links are closed: finishes the capture, and reads it to `visit`, which may be NULL. Fails if the
 * writer has, or if the reader finds fault. */
void rig_close(struct rig *rig, void (*visit)(const struct rt_reader *reader, const struct rt_event *event));

/* A new channel that is on offer until the next. The caller unmaps it. */
void *rig_offer_new(struct rt_channel_type type);

#endif
