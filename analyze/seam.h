/* Inside the analysis: joins a reading that began at some epoch to the one that has come up to there.
 *
 * The later reading knows only what its epoch restates. Both read that epoch's first chunk, and the seam is
 * at its end. The two are joined only if each thread stands there in the same way for both, or differs in a
 * way that can be made up for. So the result is always that of one reading, down to the order of its ids. */
#ifndef RT_SEAM_H
#define RT_SEAM_H

#include "reading.h"

/* The later reading's side. Zeroed is unmarked. */
struct rt_seam {
    bool is_marked;
    bool is_spoiled;    /* by something that can't be made up for */
    bool was_unsampled; /* at some time since */
    bool sampled;
    enum rt_profile_kind kind;
    struct rt_seam_thread *threads; /* as in that reading's summary */
    size_t thread_capacity;
};

void rt_seam_free(struct rt_seam *seam);

/* Whether this kind of analysis can be joined. */
bool rt_seam_suits(const struct rt_reading *reading);
/* Whether the later reading may take this event. If not, it must end before it. */
bool rt_seam_allows(const struct rt_reading *later, const struct rt_event *event);

/* Notes how the threads stand, and empties the sums. */
void rt_seam_mark(struct rt_seam *seam, struct rt_reading *later);
/* Follows each event that rt_reading_take gets after that. */
void rt_seam_note(struct rt_seam *seam, const struct rt_reading *later, const struct rt_event *event);

/* `reading` has come to the seam. Changes nothing. */
bool rt_seam_fits(const struct rt_seam *seam, const struct rt_reading *reading,
                  const struct rt_reading *later);
/* Makes `reading` as if it had gone on to where `later` ended, and gives it that one's reader. Returns 0 or a
 * negative errno. */
int rt_seam_join(const struct rt_seam *seam, struct rt_reading *reading, struct rt_reading *later);

#endif
