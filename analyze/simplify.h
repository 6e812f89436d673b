/* Shrinks a profile for a viewer that can load only so much. */
#ifndef RT_SIMPLIFY_H
#define RT_SIMPLIFY_H

#include "analysis.h"

struct rt_size_limit {
    size_t stacks;
    uint64_t frames; /* the sum of the stacks' depths */
};

/* Drops the profile's steps if they are over the limit. If its rows are too, the lightest stacks keep their
 * leaf and their heavier callers, with "[merged]" in place of what was between, so that the total and every
 * self value stay as they were. `shortened` is how many stacks that was done to. Returns 0 or -ENOMEM. */
int rt_simplify(struct rt_analysis *analysis, struct rt_size_limit limit, size_t *shortened);
/* The same. `replacements` is NULL, or by node: each stack that is shortened gets its new one there. */
int rt_simplify_mapping(struct rt_analysis *analysis, struct rt_size_limit limit, uint32_t *replacements,
                        size_t *shortened);

#define RT_USUAL_DEPTH 1000

/* For outputs that spell out every stack, which for traced recursion is the square of its depth. If the
 * frames below RT_USUAL_DEPTH come to millions, the stacks that go there keep their outermost and their
 * innermost frames, with
 * "[merged]" between. The rest is as for rt_simplify. */
int rt_simplify_depth(struct rt_analysis *analysis, size_t *shortened);

#endif
