/* What takes no time on a timeline: marks, logs, raised exceptions, probe hits and the values of counters.
 * Their texts may all differ, so those are spooled with them. Functions return 0 or a negative errno. */
#ifndef RT_MOMENTS_H
#define RT_MOMENTS_H

#include "timeline.h"

struct rt_moment {
    enum rt_event_kind kind;
    uint64_t time;
    /* A log's is plain text, and any name is printable. A NUL and plain arguments may follow a probe's. */
    struct rt_text text;
    union {
        double value;   /* of a counter */
        uint64_t place; /* of an exception or a probe hit: the location that caused it */
    };
};

/* The text without a probe's arguments. */
struct rt_text rt_moment_name(const struct rt_moment *moment);

/* `track` is of the kind RT_TRACK_MOMENTS. */
int rt_moments_add(struct rt_timeline *timeline, uint32_t track, const struct rt_moment *moment);

#define RT_MOMENT_GROUPS 1024

/* Keeps one in so many of each group of moments. The name decides the group, so that the rare stay where the
 * frequent are thinned. A zeroed struct keeps all. */
struct rt_thinning {
    uint64_t strides[RT_MOMENT_GROUPS];
    uint64_t seen[RT_MOMENT_GROUPS];
    uint64_t dropped; /* so far */
};

/* Sets the strides for at most `limit` moments to be left. It must be RT_MOMENT_GROUPS or more. */
int rt_moments_plan(const struct rt_timeline *timeline, uint64_t limit, struct rt_thinning *thinning);

typedef int rt_moment_visitor(const struct rt_moment *moment, void *context);
/* Gives the track's moments in order, until `visitor` fails. */
int rt_moments_walk(const struct rt_timeline *timeline, const struct rt_track *track,
                    struct rt_thinning *thinning, rt_moment_visitor *visitor, void *context);

#endif
