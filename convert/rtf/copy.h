/* Inside the rewriting of one run. rewrite.c walks its chunks, copy_events.c cuts and copies their events,
 * copy_threads.c keeps what is in force in each thread, and copy_members.c writes the metadata, processes and
 * threads that those need.
 *
 * A thread is "joined" while the writer knows all that is in force in it. Before the selected time, and after
 * a gap, it isn't: its events only update what is kept here, which is restated when it joins. Ids kept here
 * are the reader's, so every thread that is due joins before the reader's epoch ends. */
#ifndef RT_COPY_H
#define RT_COPY_H

#include "open_calls.h"
#include "rewrite.h"
#include "translator.h"

struct rt_copied_process {
    uint32_t key; /* the writer's; 0 until it is needed */
    bool has_exited;
    bool exited_unseen;      /* before the selected time, in an epoch that wasn't read */
    uint64_t list_pieces[2]; /* those whose lists of retained objects, and of unfreed memory, are copied */
};

struct rt_copied_thread {
    const struct rt_surveyed_member *surveyed;
    uint32_t key;       /* the writer's; 0 until it is needed */
    uint32_t process;   /* likewise */
    uint64_t row_chunk; /* the value of `chunks` when its row last changed */
    uint32_t name;      /* of its latest row, in the survey's texts */
    bool is_selected;
    bool is_listed; /* in `present` */
    bool has_exited;
    bool is_joined;
    bool takes_restated; /* in this epoch they may tell the writer something new */
    bool follows_gap;
    bool has_calls;
    bool has_state;
    bool keeps_kernel_stack; /* its last one was copied, so the calls and branches that follow are too */
    uint32_t state;
    uint64_t sample_end;
    uint64_t pause_end;
    struct rt_open_calls calls; /* while it is joined, only the fiber's id is right */
    struct rt_registry spans;   /* while it is joined, only the ids are */
};

struct rt_copy {
    struct rt_rewrite *rewrite;
    const struct rt_surveyed_run *run;
    struct rt_translator *translator;
    struct rt_writer *writer;
    int failure;

    uint64_t since; /* 0 if the start isn't cut */
    uint64_t until; /* UINT64_MAX if the end isn't */
    uint64_t floor; /* no thread joins before this: `since`, or the end of a gap */
    uint32_t time_unit;
    unsigned edits;
    bool is_dropped[RT_EVENT_UNKNOWN];
    uint64_t chunks; /* flushed so far */
    uint64_t piece;  /* the start of the one being read */

    struct rt_copied_process *processes; /* these two are in the survey's order */
    struct rt_copied_thread *threads;
    uint32_t *present; /* the threads that were heard of since the last gap or the epoch's start */
    size_t present_count;
};

static inline void rt_copy_check(struct rt_copy *copy, int result)
{
    if (result && !copy->failure)
        copy->failure = result;
}

/* The nearest moment of the selected time. */
static inline uint64_t rt_copy_clamp(const struct rt_copy *copy, uint64_t time)
{
    return time < copy->since ? copy->since : time < copy->until ? time : copy->until;
}

/* Sets `edits`, and makes the writer. */
int rt_copy_start(struct rt_copy *copy, const struct rt_writer_options *options, struct rt_error *error);
/* The writer's key, defining it on first use. */
uint32_t rt_copy_process_key(struct rt_copy *copy, uint32_t original_key);
uint32_t rt_copy_thread_key(struct rt_copy *copy, struct rt_copied_thread *thread);
/* `name` is one of the survey's texts. */
void rt_copy_rename(struct rt_copy *copy, struct rt_copied_thread *thread, uint32_t name);

/* The thread with that key, which is noted as present. NULL for one that the survey didn't see. */
struct rt_copied_thread *rt_copy_find_thread(struct rt_copy *copy, uint32_t key);
/* Takes a stored event other than an end. After a call or a return, it also takes those that follow. */
void rt_copy_event(struct rt_copy *copy, struct rt_reader *reader, struct rt_event *event);
/* Writes an event whose ids are the reader's, unless its kind is dropped. `thread` may be NULL. */
void rt_copy_put(struct rt_copy *copy, struct rt_copied_thread *thread, struct rt_event event);
/* Keeps up with what is in force. Returns 0 or a negative errno. */
int rt_copy_follow(struct rt_copied_thread *thread, const struct rt_reader *reader,
                   const struct rt_event *event);
void rt_copy_join(struct rt_copy *copy, struct rt_copied_thread *thread);
void rt_copy_join_all(struct rt_copy *copy);
/* Nothing is known of any thread from `begin` to `end`, nor what is in force afterwards. */
void rt_copy_skip_gap(struct rt_copy *copy, uint64_t begin, uint64_t end);
/* The reader's epoch changes. If there was a gap, the new one makes up for it at `time`. */
void rt_copy_start_epoch(struct rt_copy *copy, bool follows_gap, uint64_t time);
void rt_copy_free_thread(struct rt_copied_thread *thread);

#endif
