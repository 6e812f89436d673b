/* What was recorded, where, and how completely: runs, processes, threads, metadata, counts and damage.
 * Strings are ids in the analysis's names: printable for a thread's name, and otherwise plain text.
 * A zeroed struct is empty. Functions that return int give 0 or -ENOMEM. */
#ifndef RT_SUMMARY_H
#define RT_SUMMARY_H

#include "inventory.h"
#include "names.h"
#include "selection.h"
#include "tallies.h"

#include <rtrace/reader.h>

#define RT_DAMAGE_KEPT 100

struct rt_run_summary {
    uint8_t id[16];
    uint64_t origin_unix; /* 0 if that part of the file is lost */
    uint64_t sample_period;
    uint64_t start;
    uint64_t end;
    uint64_t earliest;   /* before `start` if a piece's first samples stand for time before it */
    uint32_t end_reason; /* 0 without an end record */
    uint32_t traced;     /* the words after --trace */
    unsigned edits;      /* enum rt_edit */
    uint64_t pieces;     /* that have an end record */
};

struct rt_process_summary {
    uint32_t key;    /* its own in its run */
    bool is_defined; /* its row wasn't lost */
    uint32_t run;
    uint32_t pid;
    uint32_t namespace_pid;
    uint32_t parent_pid;
    uint32_t command;
    uint32_t runtime;
    uint32_t jit;
    uint32_t thread_count;
    bool exited;
    enum rt_exit_kind exit_kind;
    uint32_t exit_value;
    uint64_t exit_time;
};

struct rt_thread_summary {
    uint64_t key; /* its own in its run, whichever part of that is read */
    uint32_t run;
    uint32_t process; /* an index, or RT_NO_PROCESS until the analysis is complete */
    uint32_t tid;
    uint32_t namespace_tid;
    uint32_t name;                 /* its last */
    bool matches_thread;           /* --thread */
    bool selected;                 /* by --thread and --pid; known when the analysis is complete */
    uint64_t time[RT_STATE_COUNT]; /* within the selection, when the profile is wall */
};

#define RT_NO_PROCESS UINT32_MAX

struct rt_meta_summary {
    enum rt_meta_scope scope;
    uint32_t key;
    uint32_t value; /* in the first run that has the key */
};

struct rt_damage_summary {
    const char *file;
    struct rt_damage damage;
};

/* The amounts of one profile, whatever the selection. */
struct rt_amount_summary {
    bool timed; /* some are */
    bool untimed;
    bool primary;
};

struct rt_summary {
    uint16_t major; /* the newest version of the format that was met */
    uint16_t minor;
    uint64_t bytes;
    uint64_t unread_bytes; /* of those, passed over on the word of a synopsis */
    uint64_t chunks;
    uint64_t epochs;
    uint64_t returning_runs;               /* that go back in the time of an earlier one with their id */
    uint64_t events[RT_EVENT_UNKNOWN + 1]; /* by kind */
    struct rt_amount_summary amounts[RT_PROFILE_KIND_COUNT];

    struct rt_run_summary *runs;
    struct rt_process_summary *processes;
    struct rt_thread_summary *threads;
    struct rt_meta_summary *meta;
    size_t run_count, run_capacity;
    size_t process_count, process_capacity;
    size_t thread_count, thread_capacity;
    size_t meta_count, meta_capacity;

    struct rt_tallies lost;    /* by the string of their reason */
    struct rt_tallies notices; /* by string */
    struct rt_damage_summary damage[RT_DAMAGE_KEPT];
    uint64_t damage_count;         /* may be more than were kept; an unfinished run counts */
    struct rt_inventory inventory; /* empty unless it was needed */

    struct rt_map process_keys; /* of the last run, to indexes plus 1 */
    struct rt_map thread_keys;
    struct rt_map meta_keys;
    struct rt_map run_ids; /* their hashes, likewise */
};

void rt_summary_free(struct rt_summary *summary);

static inline bool rt_summary_imports(const struct rt_summary *summary, enum rt_profile_kind kind)
{
    return summary->amounts[kind].timed || summary->amounts[kind].untimed;
}

/* The sum of the runs' durations, whole or between --since and --until. */
uint64_t rt_summary_duration(const struct rt_summary *summary);
uint64_t rt_summary_selected_duration(const struct rt_summary *summary, const struct rt_selection *selection);
/* How many of `damage` are filled in. */
size_t rt_summary_damage_kept(const struct rt_summary *summary);
/* Appends "worker (tid 12)", or "thread 12" if it has no name. Printable. */
void rt_summary_thread_label(const struct rt_summary *summary, const struct rt_names *names, uint32_t thread,
                             struct rt_buffer *out);
/* Whether --thread means it, by its present name or its tid. */
bool rt_thread_is_called(const struct rt_thread_summary *thread, const struct rt_names *names,
                         const char *wanted);
/* "cpu", "gc", "gvl_wait", "blocked", "runnable" */
const char *rt_state_name(enum rt_state state);

/* Forgets all that is added up, and keeps who is there. */
void rt_summary_clear_sums(struct rt_summary *summary);
/* Adds the summary of a later stretch of the last run, which has no damage and no amounts. Gives the index
 * that each of its `threads` has here. */
int rt_summary_merge(struct rt_summary *summary, struct rt_names *names, const struct rt_summary *later,
                     const struct rt_names *later_names, uint32_t *threads);

/* Building it. Keys are those of the last run; one that was never defined gets a blank entry. */
int rt_summary_add_run(struct rt_summary *summary, const struct rt_chunk *first);
int rt_summary_find_thread(struct rt_summary *summary, uint32_t key, uint32_t *index);
/* The same for a thread that may be known only from an event that names it and its process. */
int rt_summary_find_owner(struct rt_summary *summary, uint32_t process_key, uint32_t key, uint32_t *index);
/* Takes any event that belongs to no thread. */
int rt_summary_note(struct rt_summary *summary, struct rt_names *names, const struct rt_selection *selection,
                    const struct rt_reader *reader, const struct rt_event *event);
void rt_summary_add_damage(struct rt_summary *summary, const char *file, const struct rt_damage *damage);
/* Gives every thread a process, and sets `selected`. */
int rt_summary_finish(struct rt_summary *summary, const struct rt_selection *selection);

#endif
