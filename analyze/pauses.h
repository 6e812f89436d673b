/* The garbage collector's pauses, added up in all, by reason and by the code that set them off. A zeroed
 * struct is empty. Functions that return int give 0 or a negative errno. */
#ifndef RT_PAUSES_H
#define RT_PAUSES_H

#include "distribution.h"
#include "map.h"

struct rt_pause_sum {
    uint32_t what;   /* a reason's string, or a cause's location: the innermost of the program's own code */
    uint32_t leaf;   /* of a cause: the built-in function that was running there, or 0 */
    uint64_t cycles; /* that these pauses started */
    uint64_t major_cycles;
    uint64_t pauses;
    uint64_t time;
    uint64_t mark;
    uint64_t sweep;
};

struct rt_pause_sums {
    struct rt_pause_sum *items;
    size_t count;
    size_t capacity;
    struct rt_map positions;
};

struct rt_pauses {
    struct rt_pause_sum all;
    struct rt_distribution durations;
    struct rt_pause_sums reasons;
    struct rt_pause_sums causes;
};

void rt_pauses_free(struct rt_pauses *pauses);
/* Adds one pause, which names its cause. */
int rt_pauses_add(struct rt_pauses *pauses, struct rt_pause_sum pause, uint32_t reason);
int rt_pauses_merge(struct rt_pauses *pauses, const struct rt_pauses *more);
/* Puts the reasons and causes with the most time first. Nothing may be added afterwards. */
void rt_pauses_sort(struct rt_pauses *pauses);

#endif
