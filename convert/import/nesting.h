/* Turns slices of time, in any order, into calls and returns or into the amounts of their stacks. */
#ifndef RT_NESTING_H
#define RT_NESTING_H

#include "import.h"

struct rt_import_slice {
    uint64_t begin;
    uint64_t end;
    uint32_t thread;
    uint32_t frame;
    uint32_t order; /* of two with the same times, the lower is the caller */
    /* From 1, if the file says how all of the thread's slices nest; they then begin in their `order`.
     * Otherwise 0: times alone can't tell whether a slice of no length is inside one that it touches. */
    uint32_t depth;
};

/* Zeroed is empty, and makes calls. */
struct rt_nesting {
    struct rt_import_slice *slices;
    size_t slice_count;
    size_t slice_capacity;

    bool makes_amounts; /* in the import's primary measure: the slices were drawn from a profile */
    bool is_timed;
    uint64_t scale; /* how long a slice is for each one of its value; 0 for 1 */
};

/* For rtrace's own exports, which draw a fiber's calls only while it runs. */
void rt_nesting_report_fibers(struct rt_import *import, const struct rt_nesting *nesting);
/* Writes the slices, and frees them. */
void rt_nesting_write(struct rt_import *import, struct rt_nesting *nesting);

#endif
