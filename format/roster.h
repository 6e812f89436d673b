/* The writer's record of the run and of the processes and threads that are alive: all that each epoch must
 * define again. Zeroed is empty. */
#ifndef RT_ROSTER_H
#define RT_ROSTER_H

#include "open_calls.h"
#include "open_spans.h"
#include "stream.h"

/* A process or a thread. */
struct rt_member {
    uint32_t row[RT_ROW_COLUMNS]; /* as its block stores it; row[0] is the key */
    bool is_unwritten;
    bool has_exited;
    size_t thread_count; /* of a process: it stays in the roster for as long as a thread names it */

    /* Threads only. */
    bool has_state;
    uint32_t state;
    struct rt_stream stream;
    struct rt_open_calls calls;
    struct rt_registry spans;
};

struct rt_members {
    struct rt_member **list; /* in order of key */
    size_t count;
    size_t capacity;
    uint32_t last_key;
};

struct rt_roster {
    uint64_t run[4];
    uint32_t (*meta)[3];
    size_t meta_count;
    bool run_is_unwritten;
    struct rt_members processes;
    struct rt_members threads;
};

void rt_roster_free(struct rt_roster *roster);

/* These return 0 or a negative errno, and leave the dictionary's failures in the dictionary. */
int rt_roster_set_run(struct rt_roster *roster, struct rt_dictionary *dictionary, const struct rt_run *run);
int rt_roster_set_process(struct rt_roster *roster, struct rt_dictionary *dictionary,
                          const struct rt_process *process, uint32_t *key);
int rt_roster_set_thread(struct rt_roster *roster, struct rt_dictionary *dictionary,
                         const struct rt_thread *thread, uint32_t *key);

void rt_roster_start_piece(struct rt_roster *roster, uint64_t time);

/* NULL if the key is unknown or its owner has exited. */
struct rt_member *rt_members_find(const struct rt_members *members, uint32_t key);

/* Appends the blocks for what is new or changed. `rows` is scratch space. */
void rt_roster_put(struct rt_roster *roster, struct rt_rows *rows, struct rt_buffer *out);
/* Frees the members that have exited, but for processes that still have threads. */
void rt_roster_prune(struct rt_roster *roster);
/* Moves all strings into a new epoch's dictionary, and marks everything as unwritten. */
void rt_roster_carry(struct rt_roster *roster, struct rt_dictionary *to, const struct rt_dictionary *from);

#endif
