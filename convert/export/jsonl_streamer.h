/* The state of a conversion to jsonl, which its files share. When out of memory, functions set `failed` in
 * the output's buffer or in the line's names. */
#ifndef RT_JSONL_STREAMER_H
#define RT_JSONL_STREAMER_H

#include "jsonl_events.h"
#include "output.h"

#define RT_NOBODY UINT32_MAX

/* Whose an event is: indexes in the summary, or RT_NOBODY. */
struct rt_event_owner {
    uint32_t process;
    uint32_t thread;
    uint32_t key; /* the thread's */
};

struct rt_streamed_thread {
    bool is_described;
    uint64_t breaks; /* the streamer's, when it was last heard of */
    struct rt_followed_thread followed;
};

struct rt_streamed_process {
    bool is_described;
    bool has_selected_thread;
};

/* A kernel stack. Its line and its parts wait until the entry function is among them, which names it and is
 * what --focus may ask for. */
struct rt_held_group {
    uint32_t key; /* its thread's; 0 if there is none */
    uint64_t time;
    uint64_t moment;
    uint64_t number;
    uint32_t frames, calls, branches; /* still to come */
    uint32_t marks;                   /* the resolver's, of the user's stack */
    bool is_waiting;
    bool is_kept;
    struct rt_buffer head;
    struct rt_buffer parts;
};

struct rt_streamer {
    const struct rt_analysis *first;
    struct rt_output *output;
    struct rt_line line;
    struct rt_streamed_thread *threads;
    struct rt_streamed_process *processes;
    struct rt_map last_lists; /* by list_key: the last piece that has such a list, plus 1 */
    bool has_changed;         /* the inputs aren't what the first analysis read */

    size_t run_count; /* so far */
    const struct rt_run_summary *run;
    bool is_run_described;
    char run_id[33];
    struct rt_window window;
    uint32_t sequence; /* of the last chunk */
    uint64_t breaks;   /* how often all that was open has become unknown */
    bool awaits_restatement;

    struct rt_event_owner owner;
    struct rt_buffer owner_keys; /* the members that say who that is; empty if stale */
    struct rt_held_group group;
};

/* jsonl_owners.c. Either key may be 0; the process's matters only if the thread is unknown. */
struct rt_event_owner rt_jsonl_find_owner(struct rt_streamer *streamer, const struct rt_observation *seen,
                                          uint32_t process_key, uint32_t key);
/* By --pid and --thread. An unknown thread is selected only by its process. */
bool rt_jsonl_selects_thread(const struct rt_streamer *streamer, struct rt_event_owner owner);
bool rt_jsonl_selects_process(const struct rt_streamer *streamer, struct rt_event_owner owner);
/* Starts a line in `out` with the keys that all have. Without a run, or a time, those are null. */
void rt_jsonl_start_line(struct rt_streamer *streamer, struct rt_buffer *out, const char *kind, bool has_run,
                         const uint64_t *time, struct rt_event_owner owner);
void rt_jsonl_end_line(struct rt_buffer *out);
/* These three write nothing for one that has its line already, or isn't selected. */
void rt_jsonl_put_run(struct rt_streamer *streamer, const struct rt_run *run);
void rt_jsonl_put_process(struct rt_streamer *streamer, struct rt_event_owner owner);
void rt_jsonl_put_thread(struct rt_streamer *streamer, struct rt_event_owner owner);
void rt_jsonl_put_damage(struct rt_streamer *streamer, const struct rt_observation *seen);

/* jsonl_kernel.c */
void rt_jsonl_start_group(struct rt_streamer *streamer, struct rt_event_owner owner,
                          const struct rt_event *event);
/* Takes the event if it is the next part of the last kernel stack. */
bool rt_jsonl_put_part(struct rt_streamer *streamer, const struct rt_observation *seen);
/* Writes what is waiting, if it is selected. `entry` is the location of the entry function, or 0. */
void rt_jsonl_release_group(struct rt_streamer *streamer, uint32_t entry);

#endif
