/* Where sources put what they saw: the run's clock, its writer, and the tally of what was lost. A failure of
 * the writer is sticky, and the recording looks for it, so sources don't. */
#ifndef RT_JOURNAL_H
#define RT_JOURNAL_H

#include "interner.h"

#include <rtrace/writer.h>

enum rt_loss {
    RT_LOSS_RING_FULL,
    RT_LOSS_UNREADABLE,
    RT_LOSS_CODE_GONE,
    RT_LOSS_STALL,
    RT_LOSS_SHORT_THREADS,
    RT_LOSS_SHORT_PROCESSES,
    RT_LOSS_TRACE_FULL,
    RT_LOSS_OTHER_RACTORS,
    RT_LOSS_HITS_FULL,
    RT_LOSS_HIT_STACK,
    RT_LOSS_HIT_MISSED,
    RT_LOSS_COUNT,
};

struct rt_loss_reason {
    const char *name; /* as stored */
    const char *explanation;
};

extern const struct rt_loss_reason rt_loss_reasons[RT_LOSS_COUNT];

enum {
    RT_NOTICE_LIMIT = 32
};

struct rt_journal {
    struct rt_writer *writer;
    uint64_t origin; /* CLOCK_MONOTONIC at time 0 */
    uint64_t samples;
    uint64_t traced; /* events from the agent and the kernel */
    uint64_t threads;
    uint64_t lost[RT_LOSS_COUNT];
    uint64_t lost_written[RT_LOSS_COUNT];
    struct rt_interner notices;
    uint64_t notice_times[RT_NOTICE_LIMIT]; /* when each was last written */
    bool saw_slow_span;                     /* set by a source, for --dump-slower-than */
    bool is_out_of_memory;                  /* set by a source that can't go on */
    bool needs_admin;                       /* set by one that will go on needing CAP_SYS_ADMIN */
    bool needs_leases;                      /* or CAP_LEASE */
};

void rt_journal_free(struct rt_journal *journal);

/* A reading of CLOCK_MONOTONIC as a time of the run. */
static inline uint64_t rt_journal_time(const struct rt_journal *journal, uint64_t monotonic)
{
    return monotonic > journal->origin ? monotonic - journal->origin : 0;
}

uint64_t rt_journal_now(const struct rt_journal *journal);

/* Writes the losses that were counted since the last call. */
void rt_journal_write_losses(struct rt_journal *journal, uint64_t time);

/* Tells the user, and readers of the capture. The same words are said only once. */
void rt_journal_notice(struct rt_journal *journal, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Tells only the readers, of something that holds for this file alone. */
void rt_journal_remark(struct rt_journal *journal, const char *text);
/* For a file that holds the run from `since` on: writes the notices again that came before. */
void rt_journal_repeat_notices(struct rt_journal *journal, uint64_t since);

/* The stack of one frame of our own, such as [lost]. */
uint32_t rt_journal_marker(struct rt_journal *journal, const char *name);
/* The same on top of another. */
uint32_t rt_journal_push_marker(struct rt_journal *journal, uint32_t parent, const char *name);

#endif
