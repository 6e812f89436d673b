/* What the recorder was asked to trace, and what rt-convert has done to the run since. It tells "nothing
 * happened" from "nobody looked". */
#ifndef RT_TRACED_H
#define RT_TRACED_H

#include "buffer.h"

#include <rtrace/capture.h>

/* The system metadata that lists a run's edits. */
#define RT_EDITS_KEY "rewritten"
/* The system metadata that names the format which a run was imported from. */
#define RT_IMPORTED_KEY "imported"
/* The reason of the loss of what couldn't be imported. A notice says more. */
#define RT_IMPORT_SKIPPED "import_skipped"
#define RT_UNTIMED_MESSAGE \
    "this imported profile doesn't say when anything happened, so no time can be chosen from it"
#define RT_TOO_DEEP_MESSAGE \
    "a thread's open calls are more than 131,072 frames deep, which is past the format's limits"
/* How a notice begins that rt-convert added. */
#define RT_CONVERTER_NOTICE "rt-convert "

/* The reason of the losses that stand for damage, which count chunks because their events can't be counted.
 */
#define RT_MISSING_CHUNKS "missing_chunks"

/* The reasons of the recorder's losses of system calls, probe hits and kernel stacks, and of only the stacks
 * that made them. */
#define RT_HITS_DROPPED "kernel_ring_full"
#define RT_HITS_MISSED "kernel_event_missed"
#define RT_HITS_WITHOUT_STACK "kernel_event_stack"

enum rt_edit {
    RT_EDIT_CUT_START = 1 << 0,
    RT_EDIT_CUT_END = 1 << 1,
    RT_EDIT_CUT_THREADS = 1 << 2,
    RT_EDIT_MERGED = 1 << 3,
    RT_EDIT_REPAIRED = 1 << 4,
    RT_EDIT_REDACTED = 1 << 5,
    RT_EDIT_DROPPED_UNKNOWN = 1 << 6,
    RT_EDIT_DROPPED_ALLOC = 1 << 7,
    RT_EDIT_DROPPED_CALLS = 1 << 8,
    RT_EDIT_DROPPED_GVL = 1 << 9,
    RT_EDIT_DROPPED_RAISE = 1 << 10,
    RT_EDIT_DROPPED_REMARKS = 1 << 11,
    RT_EDIT_DROPPED_RETAINED = 1 << 12,
    RT_EDIT_DROPPED_MALLOC = 1 << 13,
    RT_EDIT_DROPPED_LEAKED = 1 << 14,
    RT_EDIT_DROPPED_SYSCALLS = 1 << 15,
    RT_EDIT_DROPPED_PROBES = 1 << 16,
    RT_EDIT_DROPPED_KERNEL = 1 << 17,
    RT_EDIT_DROPPED_OLDEST = 1 << 18,
};

struct rt_edit_type {
    const char *word; /* as stored; NULL ends the table */
    const char *description;
};

/* In the order of the bits. */
extern const struct rt_edit_type rt_edit_types[];

/* The run's enum rt_edit bits. */
unsigned rt_run_edits(const struct rt_run *run);
/* Appends the value for RT_EDITS_KEY. */
void rt_put_edits(struct rt_buffer *out, unsigned edits);

/* Whether the run's recorded options have this word after a --trace. */
bool rt_run_traces(const struct rt_run *run, const char *word);

/* Whether they have this option, which is one that takes a value. */
bool rt_run_has_option(const struct rt_run *run, const char *name);

/* Whether their --probe names all four of Ruby's probes from which the recorder makes GC pauses. */
bool rt_run_probes_gc(const struct rt_run *run);

/* Appends the value of every such option, without its quotes and divided by commas. */
void rt_put_option_values(struct rt_buffer *out, struct rt_text options, const char *name);
/* The same for the run's --trace. */
void rt_put_traced(struct rt_buffer *out, const struct rt_run *run);

/* Whether the pair is the recorder's, with this key. */
bool rt_meta_is_system(const struct rt_meta *pair, const char *key);
bool rt_text_is(struct rt_text text, const char *string);
/* Takes the next word, with its shell quotes, off the recorded options. False if none is left. */
bool rt_options_next_word(struct rt_text *options, struct rt_text *word);
/* Whether `word` is this option. If so, gives its value, which may have to be taken off `options`. */
bool rt_options_take_value(struct rt_text *options, struct rt_text word, const char *name,
                           struct rt_text *value);
/* Takes the next item off a list that is divided by `separator`. False if none is left. */
bool rt_text_next_item(struct rt_text *list, char separator, struct rt_text *item);
/* Whether the word is in a list that is divided by commas. */
bool rt_text_lists(struct rt_text list, struct rt_text word);

#endif
