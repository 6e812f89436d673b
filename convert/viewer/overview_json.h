/* The JSON that page/source.js calls `Overview`, and the words that go with what is on a lane. */
#ifndef RT_OVERVIEW_JSON_H
#define RT_OVERVIEW_JSON_H

#include "analysis.h"
#include "moments.h"

struct rt_lane {
    uint32_t thread;         /* an index in the summary, of a thread that is selected */
    enum rt_track_kind kind; /* any but RT_TRACK_COUNTS */
    uint32_t number;         /* the track's, which gives the label */
    uint32_t depth;
    const char *counter; /* if set, a lane of RT_TRACK_MOMENTS has only the counter of this name */
};

/* For qsort, of structs that begin with a struct rt_lane: by thread, then as they are shown in a thread. */
int rt_compare_lanes(const void *first, const void *second);

struct rt_overview {
    /* Its summary, selection and `recorded` are used, and its profile's kind is the default. The threads have
     * their times if that is wall. Only selected threads and their processes are listed, in the summary's
     * order. */
    const struct rt_analysis *analysis;
    const struct rt_thread_summary *times; /* if set, the threads' times come from here, by the same index */
    enum rt_profile_kind first_profile;    /* if set, the default instead */
    const bool *is_untimed; /* if set, by kind: more profiles in which no range can be chosen */
    struct rt_text title;
    bool is_live; /* so it is no damage that the last run has no end */
    uint64_t begin;
    uint64_t end;
    const struct rt_lane *lanes; /* in the order to show them */
    size_t lane_count;
    const struct rt_pause_sum *pauses;  /* NULL unless they were traced */
    const struct rt_buffer *warnings;   /* if set, more of them, a line each */
    const struct rt_buffer *comparison; /* if set, from rt_json_comparison */
};

/* A failure is left in `out`. */
void rt_json_overview(struct rt_buffer *out, const struct rt_overview *overview);

/* These append plain text for a box's `text`. */
void rt_describe_call(struct rt_buffer *out, const struct rt_names *names,
                      const struct rt_slice_detail *detail);
void rt_describe_moment(struct rt_buffer *out, const struct rt_names *names, const struct rt_moment *moment);

/* The location that names a moment, which may be a new one. All logs have the same. 0 when out of memory.
 * `known` starts empty, and is the caller's to free. */
uint32_t rt_moment_location(struct rt_names *names, const struct rt_moment *moment, struct rt_map *known);

#endif
