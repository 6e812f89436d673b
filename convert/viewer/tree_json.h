/* Functions, profiles and comparisons as the JSON that page/source.js describes. Each function appends one
 * value. Those that return int give 0 or a negative errno; a failure of `out` is left for the caller to find.
 */
#ifndef RT_TREE_JSON_H
#define RT_TREE_JSON_H

#include "comparison.h"

/* A page stays brisk with this many stacks. */
#define RT_VIEWER_STACKS 200000

/* The locations that an answer names, numbered from 0 as they turn up. A zeroed struct is empty. */
struct rt_function_list {
    uint32_t *locations;
    size_t count;
    size_t capacity;
    struct rt_map positions;
    bool failed;
};

void rt_function_list_free(struct rt_function_list *list);
/* The location's index in `Functions`. Sets `failed` when out of memory. */
uint32_t rt_function_list_add(struct rt_function_list *list, uint32_t location);
/* `Functions`. If the list has failed, so does `out`. */
void rt_json_functions(struct rt_buffer *out, const struct rt_analysis *analysis,
                       const struct rt_function_list *list);

/* Whether a range of time can be chosen in a profile: not in a list of what was left at the end. */
bool rt_profile_is_timed(enum rt_profile_kind kind);
/* `ProfileType` */
void rt_json_profile_type(struct rt_buffer *out, enum rt_profile_kind kind, bool is_timed);

/* If `most` isn't 0, and the profile has more stacks than that or twice as many nodes, this simplifies it and
 * appends to `note` what that means. It is then no longer by thread. `replacements` is as for
 * rt_simplify_mapping. */
int rt_fit_profile(struct rt_analysis *analysis, size_t most, uint32_t *replacements, struct rt_buffer *note);

/* By node: its number in a tree of only the stacks of the profile's rows, or 0 if it isn't in that. The
 * caller frees it. NULL when out of memory. */
uint32_t *rt_number_nodes(const struct rt_analysis *analysis);

/* `Profile`, of all the analysis's rows, after rt_fit_profile. `range` is NULL, or two times to pass on. The
 * analysis must not have been made with `costs_only`. */
int rt_json_profile(struct rt_buffer *out, struct rt_analysis *analysis, const uint64_t *range, size_t most);

/* `Comparison`. It replaces the profile of the comparison's merged analysis. */
int rt_json_comparison(struct rt_buffer *out, struct rt_comparison *comparison, size_t most);

#endif
