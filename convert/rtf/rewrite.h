/* Copies surveyed captures into one new capture, as a plan says. Each run becomes one piece with an id of its
 * own, because its keys and sequence numbers are no longer those of the original's other pieces. */
#ifndef RT_REWRITE_H
#define RT_REWRITE_H

#include "survey.h"
#include "traced.h"

/* Kinds of events that can be left out together, and that samples can do without. */
struct rt_droppable {
    enum rt_edit edit;       /* 0 ends the table */
    const char *trace_words; /* of --trace, which a run without them must not claim */
    size_t kind_count;
    enum rt_event_kind kinds[4];
    const char *option; /* another that it must not claim, or NULL */
};

/* The least valuable first. */
extern const struct rt_droppable rt_droppables[];

struct rt_plan {
    int level; /* of zstd, or 0 for the writer's choice */
    bool redacts;
    unsigned dropped;   /* the edits of some droppables */
    uint64_t skipped;   /* this much of the oldest selected time is left out, over all runs in their order */
    const char *notice; /* for each run; may be NULL */
};

struct rt_rewrite {
    struct rt_survey *survey;
    struct rt_plan plan;
    int fd;                           /* -1 to measure only */
    void (*progress)(uint64_t bytes); /* written; may be NULL */
    unsigned jobs;

    /* What came of it. */
    uint64_t bytes;
    int write_failure;
    uint64_t runs;
    uint64_t unknown_events;
    uint64_t stray_events; /* that followed their thread's exit */
    uint64_t gaps;
    uint64_t split_spans;  /* by the end of the selected time */
    uint64_t split_pauses; /* by either edge */
};

/* How much of the run's time is selected: 0 if none of its threads is. */
uint64_t rt_rewrite_selected_time(const struct rt_survey *survey, const struct rt_surveyed_run *run);
/* Fails with -ENODATA if nothing is selected. */
int rt_rewrite(struct rt_rewrite *rewrite, struct rt_error *error);

#endif
