/* Inside the HTML converter. html.c analyzes the capture once for each profile. embed_profile.c and
 * embed_lanes.c write what each analysis found into the pack, so that only one is in memory at a time. Times
 * in the pack are on their runs' own clocks: the runs are laid out last. Functions return 0 or a negative
 * errno. */
#ifndef RT_EMBEDDING_H
#define RT_EMBEDDING_H

#include "converter.h"
#include "overview_json.h"
#include "pack.h"
#include "parts.h"

struct rt_embedded_lane {
    struct rt_lane lane; /* which owns the name of its counter */
    uint32_t boxes;      /* pieces */
    uint32_t names;
};

struct rt_embedding {
    struct rt_conversion *conversion;
    const struct rt_summary *summary; /* the conversion's own, whose indexes hold in every analysis */
    struct rt_pack pack;
    struct rt_buffer json; /* scratch space */

    struct rt_buffer profiles; /* members of the index's object of that name */
    bool is_untimed[RT_PROFILE_KIND_COUNT];
    struct rt_embedded_lane *lanes;
    size_t lane_count;
    size_t lane_capacity;
    struct rt_buffer warnings; /* a line each */
    bool has_merged;
};

/* Tells both the page and the user what was merged or left out to keep the file small. */
void rt_embedding_note(struct rt_embedding *embedding, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether the counts of `calls` are all of `call-count`, so that one analysis gives both. */
static inline bool rt_calls_give_counts(const struct rt_summary *summary)
{
    return !rt_summary_imports(summary, RT_PROFILE_CALL_COUNT);
}

/* The analysis is by thread, and was made with these parts. It may be simplified. */
int rt_embed_profile(struct rt_embedding *embedding, struct rt_analysis *analysis, struct rt_parts *parts);

/* Takes the tracks of calls from an analysis of calls. From any other it takes all, but for the samples of
 * the threads that have a lane of calls already. */
int rt_embed_lanes(struct rt_embedding *embedding, struct rt_analysis *analysis);

#endif
