/* The boxes of a lane at every level of detail. Level 0 has them all, and each further one what a merger
 * makes of the one before, at an eighth of its resolution. A level comes into being when the one before has
 * filled a block. Full blocks are on the level's shelf, and memory holds only where they are and which time
 * they cover. Functions return 0 or a negative errno. */
#ifndef RT_SERIES_H
#define RT_SERIES_H

#include "merger.h"
#include "shelf.h"

#define RT_LEVELS 12

struct rt_level;

/* Zeroed but for the first two fields is empty. It must not move after that. */
struct rt_series {
    enum rt_merger_kind kind;
    struct rt_shelf *shelves; /* one for each level, shared with other series */
    struct rt_level *levels[RT_LEVELS];
};

void rt_series_free(struct rt_series *series);
/* Boxes come as they end, children before their parents. */
int rt_series_add(struct rt_series *series, const struct rt_box *box);

/* Gives in that same order at least the boxes that touch the range, and for a counter the value before it.
 * They are from the coarsest level that is as fine as `resolution`, unless its shelf has dropped some of
 * them. */
int rt_series_read(const struct rt_series *series, uint64_t begin, uint64_t end, uint64_t resolution,
                   rt_box_reader *reader, void *context);

#endif
