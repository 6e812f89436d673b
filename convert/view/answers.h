/* The answers to the three questions of page/source.js, as JSON. Lanes and threads are named by ids, which
 * the overview lists beside them and which hold while their order changes. Any number of threads may ask at
 * once. -EINVAL means that the question was wrong. A failure of `out` is left for the caller to find. */
#ifndef RT_ANSWERS_H
#define RT_ANSWERS_H

#include "view.h"

struct rt_question {
    bool has_range;
    uint64_t begin;
    uint64_t end;
    uint64_t pixels;
    enum rt_profile_kind profile;
    const uint32_t *ids; /* of lanes, or of threads; NULL for all threads */
    size_t id_count;
};

typedef int rt_answerer(struct rt_view *view, const struct rt_question *question, struct rt_buffer *out,
                        struct rt_error *error);

/* {"overview": Overview, "laneIds": [...], "threadIds": [...]} */
rt_answerer rt_answer_overview;
/* {"parts": [Detail, ...]}: one for each pass, since each has names of its own. */
rt_answerer rt_answer_detail;
rt_answerer rt_answer_profile;

/* For a thread of its own, beside the passes: gets ready the profile that the page will ask for first. */
void *rt_prepare_first_profile(void *view);

static inline uint32_t rt_lane_id(int pass, size_t index)
{
    return (uint32_t)(index * RT_PASS_COUNT + (size_t)pass);
}

#endif
