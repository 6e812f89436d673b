/* The processes being recorded, and the Ruby or the native code in each. */
#ifndef RT_TREE_H
#define RT_TREE_H

#include "family.h"
#include "journal.h"
#include "native/space.h"
#include "roll.h"
#include "units.h"

struct rt_target {
    struct rt_tree *tree;
    struct rt_handle handle;
    struct rt_ruby *ruby; /* NULL while it runs none that can be read */
    bool is_attached;     /* the sources know of that Ruby, or that there is none */
    bool is_native;       /* it can be read, and was last seen to have no Ruby */
    bool is_enlisted;     /* this program has a row in the capture, a roll and a space */
    bool is_root;         /* the user named it */
    bool is_followed;     /* the sources know of the process */
    bool is_gone;
    bool is_paused; /* the program hasn't called Rtrace.start, or has called Rtrace.stop */
    uint32_t key;   /* in the capture, once it has been enlisted */
    struct rt_roll roll;
    struct rt_space *space; /* NULL if memory ran out */
    uint64_t reaped_cpu;    /* from rt_tree_note_exit, when /proc can no longer tell */

    /* From rt_tree_tell_program. */
    bool is_told;
    struct rt_buffer told_command; /* until it has been written */
    struct rt_figure told_runtime; /* until it is attached */

    /* Looking for Ruby, in times of the run. */
    uint64_t program_start;
    uint64_t next_probe;
    uint64_t misfit_since; /* 0 unless it has a Ruby that no layout has fitted yet */
    bool was_reported;
};

/* As for a source. */
struct rt_tree_listener {
    void (*follow)(void *context, struct rt_target *target);
    void (*attach)(void *context, struct rt_target *target);
    void (*pause)(void *context, struct rt_target *target);
    void (*detach)(void *context, struct rt_target *target);
    void (*leave)(void *context, struct rt_target *target);
    void *context;
};

/* Zeroed but for the first members, up to `layout`, is empty. */
struct rt_tree {
    struct rt_journal *journal;
    struct rt_tree_listener listener;
    bool follows_children;
    bool starts_paused;
    const struct rt_layout *layout; /* from --layout, or NULL */

    pid_t helper; /* a child of the recorder's that isn't the command's */
    bool adopts_orphans;
    struct rt_family family;
    uint64_t last_birth;
    uint64_t missed_births;
    struct rt_target **targets;
    size_t count;
    size_t capacity;
    uint64_t recorded; /* processes that have been enlisted */
    bool has_seen_ruby;
    bool has_lacked_descriptors;
    bool lost_root; /* one that the user named has exited; for the recording to clear */
};

/* Fails unless /proc shows processes by the pids that the recorder knows them by. */
int rt_tree_check_proc(struct rt_error *error);

void rt_tree_free(struct rt_tree *tree);

/* Adds a process that is already running, or says why it can't be recorded. Writes nothing. */
int rt_tree_add_running(struct rt_tree *tree, pid_t pid, struct rt_error *error);
/* Adds a command that has yet to exec. */
int rt_tree_add_launched(struct rt_tree *tree, pid_t pid, struct rt_error *error);

/* Adds the descendants that there are now, if those are followed. */
void rt_tree_search(struct rt_tree *tree);

/* NULL unless it is in the tree, and not known to be gone. */
struct rt_target *rt_tree_find(const struct rt_tree *tree, pid_t pid);

/* A descendant was born. Even if it is gone already, it may have left a daemon behind. */
void rt_tree_note_birth(struct rt_tree *tree);
/* A source that announces births has lost this many. They are sought, and counted in a notice at the end. */
void rt_tree_miss_births(struct rt_tree *tree, uint64_t count);
/* Adds a descendant that a source has seen being born. May be called by a listener. */
void rt_tree_add_child(struct rt_tree *tree, pid_t pid);

/* Gives a process its key, roll and space now, rather than when it is attached. */
void rt_tree_enlist(struct rt_target *target);
/* The same, from a source that has seen its latest program, which may be gone by now. */
void rt_tree_tell_program(struct rt_target *target, const struct rt_buffer *command,
                          struct rt_figure runtime);
/* "ruby 3.1.2", or for NULL "native". */
struct rt_figure rt_runtime_name(const struct rt_ruby *ruby);

/* A process waits to be found: the next update looks for children and Rubies. */
void rt_tree_hurry(struct rt_tree *tree);
void rt_tree_pause(struct rt_target *target, bool is_paused);

/* Notices children, exits, execs and Rubies that have come up. Returns when it next wants to be called. */
uint64_t rt_tree_update(struct rt_tree *tree, uint64_t now);
/* Records the exit of a process that the recorder has reaped. `reaped_cpu` is that of its own children. */
void rt_tree_note_exit(struct rt_tree *tree, pid_t pid, int wait_status, uint64_t reaped_cpu);
/* Writes what has changed about the processes, such as a new title. */
void rt_tree_describe(struct rt_tree *tree);
/* After the sources have settled: writes the threads' exits. */
void rt_tree_settle(struct rt_tree *tree);
/* Detaches from all, at the end of the recording. */
void rt_tree_release(struct rt_tree *tree);

/* Whether a Ruby, or a process that the user named, is still being recorded. */
bool rt_tree_has_survivor(const struct rt_tree *tree);
/* Whether there is more to record: a process that the user named, a Ruby, one that may yet become a Ruby, or
 * if there has been no Ruby, a fork such as a daemon. */
bool rt_tree_is_alive(const struct rt_tree *tree, uint64_t now);

#endif
