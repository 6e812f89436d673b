/* Inside the analysis: takes a reader's events, in order, to the summary and the replay. analysis.c drives
 * it, and in a regular file also gets ahead in two ways: passing.h and crew.h. */
#ifndef RT_READING_H
#define RT_READING_H

#include "replay.h"

struct rt_reading {
    const struct rt_request *request;
    struct rt_analysis *analysis;
    struct rt_replay replay;
    const struct rt_input *input;
    struct rt_reader *reader;
    bool has_shared_memory; /* with other threads' readings */

    /* The last chunk. */
    uint32_t sequence;
    uint64_t chunk_offset;
    uint64_t chunk_begin;
    uint64_t damage_count; /* before it */
    bool is_first_chunk;   /* of its run */
};

/* Makes the analysis. Free the reading even if this fails. */
int rt_reading_start(struct rt_reading *reading, const struct rt_request *request, struct rt_error *error);
/* Frees the analysis too, unless that has been set to NULL. */
void rt_reading_free(struct rt_reading *reading);

/* After a call or a return, it also takes those that follow. Returns 0 or a negative errno, as do the next.
 */
int rt_reading_take(struct rt_reading *reading, const struct rt_event *event);
/* `result`, or else the first failure that was kept for later. */
int rt_reading_failure(const struct rt_reading *reading, int result);
/* So many bytes of the current input have been read. */
void rt_reading_tell_progress(const struct rt_reading *reading, uint64_t bytes);

/* Counts have no place in time, so a timeline of them is drawn from the finished profile. But the system
 * calls that were counted are still there to be shown beside it. */
bool rt_keeps_times(enum rt_profile_kind kind, enum rt_timeline_need need);

/* Whether all that is wanted of the events is sums, which need neither their order nor their company. */
static inline bool rt_reading_wants_sums(const struct rt_reading *reading)
{
    const struct rt_needs *needs = &reading->replay.needs;
    return !reading->request->observe && !reading->request->sink && !needs->timeline && !needs->parts &&
           !needs->steps && !needs->spans && !needs->requests && !needs->write_group;
}

#endif
