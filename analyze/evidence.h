/* One side of a comparison: its runs, and whether they are fit to be judged by. */
#ifndef RT_EVIDENCE_H
#define RT_EVIDENCE_H

#include "matching.h"

#define RT_MOST_COMPARED_RUNS 1000

/* All that has one capture id. */
struct rt_compared_run {
    uint64_t began; /* by the wall clock; 0 if unknown */
    double seconds; /* within the selection */
    double total;
    double count;
    double requests;
};

struct rt_evidence {
    const struct rt_analysis *analysis;
    struct rt_compared_run *runs;
    size_t run_count;
    uint32_t *positions;        /* by the summary's run: its index in `runs` plus 1, or 0 if it is a copy */
    struct rt_compared_run sum; /* of all runs */
    bool is_excerpt;            /* of a program that began before it or went on after it */
};

/* It borrows the analysis, whose profile must be by thread. Free it even if this fails. */
int rt_evidence_gather(struct rt_evidence *evidence, const struct rt_analysis *analysis,
                       struct rt_error *error);
void rt_evidence_free(struct rt_evidence *evidence);

/* The index in `runs`, plus 1, of a row of the profile; 0 if it doesn't count. */
static inline uint32_t rt_evidence_run_of(const struct rt_evidence *evidence, const struct rt_row *row)
{
    return evidence->positions[evidence->analysis->summary.threads[row->thread].run];
}

/* Whether its profile is of counts that were all counted, rather than estimated from some. */
bool rt_evidence_is_exact(const struct rt_evidence *evidence);

/* Whether it is one of samples, ours or another tool's. */
static inline bool rt_evidence_is_sampled(const struct rt_evidence *evidence)
{
    enum rt_origin origin = rt_profile_type(evidence->analysis->profile.kind)->origin;
    return origin == RT_FROM_SAMPLES || origin == RT_FROM_AMOUNTS;
}

/* Appends a line for each reason why no verdict can rest on these. */
void rt_evidence_doubt(const struct rt_evidence sides[RT_SIDE_COUNT], struct rt_buffer *reasons);

#endif
