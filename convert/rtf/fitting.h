/* Finds a plan whose file is no larger than a limit, by writing to nowhere and measuring. It tries the best
 * compression, then does without busy traced events if there are samples, and then without the oldest time.
 */
#ifndef RT_FITTING_H
#define RT_FITTING_H

#include "rewrite.h"

#define RT_HIGHEST_LEVEL 19

/* Changes the rewrite's plan. If that drops anything, `notice` says what, and the plan refers to it. Fails
 * with -EFBIG if nothing fits. */
int rt_fit(struct rt_rewrite *rewrite, uint64_t limit, struct rt_buffer *notice, struct rt_error *error);

#endif
