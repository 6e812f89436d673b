/* Reads a timeline's slices back, merging the shortest where there are more than a viewer can load.
 * Neighbours that are too short become one slice as long as all of them together, so whatever stays keeps its
 * self time and its total. It is called "[merged]" unless they all have one name.
 * Functions return 0 or a negative errno. */
#ifndef RT_SLICES_H
#define RT_SLICES_H

#include "analysis.h"

/* A zeroed struct merges nothing. */
struct rt_merging {
    /* By kind of track, so that a million calls don't crowd out a hundred pauses. */
    uint64_t shortest[RT_TRACK_KIND_COUNT]; /* of the slices that stay */
    uint64_t reach[RT_TRACK_KIND_COUNT];    /* how far apart merged neighbours may be */
    uint32_t levels;   /* if set, the slices on the last of this many levels take in all that is below them */
    bool keeps_states; /* short states become a slice for each state, laid end to end, and never "[merged]" */

    uint64_t merged; /* so far, how many slices went into ... */
    uint64_t made;   /* ... how many */
    bool was_too_deep;
};

/* Sets `shortest` and `reach` for about `limit` slices of stacks to be left, and a fifth of that of each
 * other kind. */
int rt_slices_plan(const struct rt_analysis *analysis, uint64_t limit, struct rt_merging *merging);

/* `count` is how many slices this one stands for, or with `keeps_states` 0 for one that has been moved.
 * `detail` is NULL if that is several, or if it has none. */
typedef int rt_slice_visitor(const struct rt_slice *slice, uint64_t count,
                             const struct rt_slice_detail *detail, void *context);

/* Gives the track's slices in order of their beginnings, parents first, until `visitor` fails. */
int rt_slices_walk(const struct rt_analysis *analysis, const struct rt_track *track,
                   struct rt_merging *merging, rt_slice_visitor *visitor, void *context);

/* Adds to a list of clauses, which are joined by "; ", what was merged or had no room. */
void rt_merging_describe(const struct rt_merging *merging, const struct rt_timeline *timeline,
                         struct rt_buffer *out);

#endif
