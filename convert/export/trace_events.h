/* What Chrome's and Perfetto's traces have in common: the ids and names of processes and threads, and the
 * categories and arguments of events. */
#ifndef RT_TRACE_EVENTS_H
#define RT_TRACE_EVENTS_H

#include "moments.h"
#include "slices.h"

/* Real ids get reused, and viewers join whatever shares one. A zeroed struct has given out none. */
struct rt_trace_ids {
    struct rt_map taken;
    uint32_t made_up;
};

/* The scope of pids. */
#define RT_TRACE_PIDS 0

/* `wanted` if it is still free in that scope, else an id above any real one. 0 when out of memory. */
uint32_t rt_trace_claim_id(struct rt_trace_ids *ids, uint32_t scope, uint32_t wanted);

/* Replaces `out` with the process's command, and its real pid if `shown_pid` is another. Plain text. */
void rt_trace_process_name(const struct rt_analysis *analysis, uint32_t process, uint32_t shown_pid,
                           struct rt_buffer *out);

/* "stack", "state", "gc", ... */
const char *rt_trace_category(enum rt_track_kind kind);

/* The file of a slice's function, as one of the names' strings; 0 if it has none to show. */
uint32_t rt_trace_file(const struct rt_analysis *analysis, enum rt_track_kind kind, uint32_t location);

/* A graph has no place for a value that isn't finite, so that is an instant like the other moments. */
bool rt_trace_is_plotted(const struct rt_moment *moment);

#define RT_MOST_ARGUMENTS 4

struct rt_trace_argument {
    const char *key;
    struct rt_text text; /* without `bytes` for a number */
    int64_t number;
    bool is_plain; /* its text isn't yet printable */
};

/* One event's, valid until the next event's replace them. A zeroed struct is empty; free its `label`. */
struct rt_trace_arguments {
    struct rt_trace_argument items[RT_MOST_ARGUMENTS];
    size_t count;
    struct rt_buffer label;
};

/* These return 0 or -ENOMEM. `detail` may be NULL. */
int rt_trace_slice_arguments(const struct rt_analysis *analysis, const struct rt_slice_detail *detail,
                             struct rt_trace_arguments *arguments);
int rt_trace_instant_arguments(const struct rt_analysis *analysis, const struct rt_moment *moment,
                               struct rt_trace_arguments *arguments);

#endif
