/* An analysis of some runs, or of a stretch of one, that reads only the epochs which bear on it. Its profile
 * is what the whole capture gives with the same --since and --until. */
#ifndef RT_EXCERPT_H
#define RT_EXCERPT_H

#include "analysis.h"
#include "following.h"

#include <stdatomic.h>

/* It points into the following, but at nothing that polling changes. */
struct rt_excerpt {
    const struct rt_followed_file *files;
    size_t file_count;
    uint64_t offset; /* in the first file */
    uint64_t end;    /* in the last */
    bool is_stretch; /* if so, these take the place of the selection's: */
    uint64_t since;
    uint64_t until;
};

struct rt_excerpt rt_excerpt_of_all(const struct rt_following *following);
struct rt_excerpt rt_excerpt_of_runs(const struct rt_following *following, size_t first, size_t last);
/* The times are on the run's clock. No stretch can begin or end before the run's start: such a `begin` means
 * all that there is, and such an `end` means the start. */
struct rt_excerpt rt_excerpt_of_time(const struct rt_following *following, size_t run, uint64_t begin,
                                     uint64_t end, enum rt_profile_kind kind);

/* As rt_analyze, with the excerpt in place of the request's inputs. That it is cut off is no damage. It fails
 * once `*is_cancelled`, which may be NULL. */
int rt_excerpt_analyze(const struct rt_excerpt *excerpt, struct rt_request request,
                       const atomic_bool *is_cancelled, struct rt_analysis **analysis,
                       struct rt_error *error);

#endif
