#include "answers.h"
#include "budget.h"
#include "fail.h"
#include "traced.h"
#include "tree_json.h"

#include <string.h>

struct plan {
    struct rt_excerpt excerpt;
    size_t first_run;
    bool has_range;
    uint64_t range[2];
    bool is_final; /* it is of everything, and that won't grow */
};

/* Damage can take a whole run from an analysis and leave its headers. */
static bool runs_agree(const struct rt_following *following, const struct rt_layout *layout)
{
    bool is_growing = following->state == RT_FOLLOWING_LIVE;
    if (!layout->run_count || following->run_count < layout->run_count ||
        (following->run_count > layout->run_count && !is_growing))
        return false;
    for (size_t run = 0; run < layout->run_count; run++)
        if (memcmp(following->runs[run].id, layout->runs[run].id, sizeof layout->runs[run].id) != 0)
            return false;
    return true;
}

static struct plan plan_stretch(const struct rt_following *following, const struct rt_layout *layout,
                                size_t index, const struct rt_question *question)
{
    const struct rt_run_layout *run = &layout->runs[index];
    uint64_t begin = RT_MAX(rt_time_at(run, question->begin), run->begin);
    /* A range leaves out its end, and something may happen at a run's very last instant. */
    uint64_t end =
        RT_MIN(rt_time_at(run, question->end), run->end + (run->end == following->runs[index].end));
    begin = begin > run->start ? begin : run->earliest;
    end = RT_MAX(end, RT_MAX(begin, run->start) + 1);
    return (struct plan){rt_excerpt_of_time(following, index, begin, end, question->profile),
                         index,
                         true,
                         {rt_place_of(run, begin), rt_place_of(run, end)}};
}

/* --since and --until hold for every run alike, so a range over several is widened to all of each. */
static struct plan make_plan(const struct rt_following *following, const struct rt_layout *layout,
                             const struct rt_question *question)
{
    if (!layout || !question->has_range || !rt_profile_is_timed(question->profile) ||
        !runs_agree(following, layout))
        return (struct plan){rt_excerpt_of_all(following)};
    const struct rt_run_layout *runs = layout->runs;
    size_t first = 0;
    while (first + 1 < layout->run_count && runs[first + 1].place <= question->begin)
        first++;
    size_t last = first;
    while (last + 1 < layout->run_count && runs[last + 1].place < question->end)
        last++;
    if (first == last)
        return plan_stretch(following, layout, first, question);
    return (struct plan){
        rt_excerpt_of_runs(following, first, last),
        first,
        true,
        {rt_place_of(&runs[first], runs[first].begin), rt_place_of(&runs[last], runs[last].end)}};
}

static uint32_t intern_thread(struct rt_interner *threads, const struct rt_thread_summary *thread,
                              size_t first_run, bool adds)
{
    uint64_t key[] = {first_run + thread->run, thread->key};
    return adds ? rt_interner_add(threads, key, sizeof key) : rt_interner_find(threads, key, sizeof key);
}

/* The excerpt numbers its threads in its own way, and doesn't know the names that they had outside it. */
static int keep_threads(struct rt_analysis *analysis, const struct rt_layout *layout, size_t first_run,
                        const struct rt_question *question)
{
    struct rt_interner wanted = {0};
    int result = 0;
    for (size_t index = 0; !result && index < (question->ids ? question->id_count : layout->thread_count);
         index++) {
        const struct rt_thread_summary *thread =
            &layout->threads[question->ids ? question->ids[index] : index];
        if (thread->selected && !intern_thread(&wanted, thread, 0, true))
            result = -ENOMEM;
    }
    struct rt_summary *summary = &analysis->summary;
    for (size_t index = 0; index < summary->thread_count; index++)
        summary->threads[index].selected =
            intern_thread(&wanted, &summary->threads[index], first_run, false) != 0;
    rt_interner_free(&wanted);
    return result ? result : rt_profile_select(&analysis->profile, summary, false);
}

/* Without a layout, the threads are those that the view's selection gives in the excerpt. */
static int add_up(struct rt_view *view, const struct plan *plan, const struct rt_layout *layout,
                  const struct rt_question *question, struct rt_buffer *out, struct rt_error *error)
{
    struct rt_request request = {.selection = view->selection};
    request.selection.profile = question->profile;
    request.needs.by_thread = layout && (question->ids || rt_selection_picks_threads(&view->selection));
    if (layout) {
        request.selection.pid = 0;
        request.selection.thread = NULL;
    }
    struct rt_analysis *analysis;
    int result = rt_excerpt_analyze(&plan->excerpt, request, &view->is_closing, &analysis, error);
    if (result)
        return result == -EINVAL ? -EIO : result;
    if ((view->selection.since || view->selection.until) &&
        analysis->summary.amounts[analysis->profile.kind].untimed) {
        rt_analysis_free(analysis);
        return rt_fail(error, -EINVAL, RT_UNTIMED_MESSAGE);
    }
    if (request.needs.by_thread)
        result = keep_threads(analysis, layout, plan->first_run, question);
    if (!result)
        result = rt_json_profile(out, analysis, plan->has_range ? plan->range : NULL, RT_VIEWER_STACKS);
    struct rt_buffer *kept = &view->whole_profiles[analysis->profile.kind];
    if (!result && plan->is_final && !out->failed && !kept->size)
        rt_buffer_put(kept, out->bytes, out->size);
    rt_analysis_free(analysis);
    return result ? rt_fail(error, result, "can't add up the profile: %s", strerror(-result)) : 0;
}

/* `layout` may be NULL if the question has neither a range nor threads. */
static int answer(struct rt_view *view, const struct rt_layout *layout, const struct rt_question *question,
                  struct rt_buffer *out, struct rt_error *error)
{
    pthread_mutex_lock(&view->lock);
    rt_following_check_earlier(&view->following);
    enum rt_following_state state = view->following.state;
    const char *trouble = rt_following_trouble(&view->following);
    struct plan plan = make_plan(&view->following, layout, question);
    pthread_mutex_unlock(&view->lock);
    const struct rt_buffer *kept = &view->whole_profiles[question->profile];
    plan.is_final = state != RT_FOLLOWING_LIVE && !plan.has_range && !question->ids;
    if (plan.is_final && kept->size) {
        rt_buffer_put(out, kept->bytes, kept->size);
        return 0;
    }
    if (state == RT_FOLLOWING_TRUNCATED)
        return rt_fail(error, -ESTALE, "%s", trouble);
    return add_up(view, &plan, plan.is_final ? NULL : layout, question, out, error);
}

void *rt_prepare_first_profile(void *context)
{
    struct rt_view *view = context;
    struct rt_buffer out = {0};
    struct rt_error error;
    pthread_mutex_lock(&view->profile_lock);
    answer(view, NULL, &(struct rt_question){.profile = view->selection.profile}, &out, &error);
    pthread_mutex_unlock(&view->profile_lock);
    rt_buffer_free(&out);
    return NULL;
}

int rt_answer_profile(struct rt_view *view, const struct rt_question *question, struct rt_buffer *out,
                      struct rt_error *error)
{
    if (!question->profile)
        return rt_fail(error, -EINVAL, "which profile?");
    pthread_mutex_lock(&view->profile_lock);
    struct rt_layout layout = {0};
    int result = rt_view_poll(view, error);
    if (!result)
        result = rt_view_lay_out(view, &layout, error);
    for (size_t index = 0; !result && question->ids && index < question->id_count; index++)
        if (question->ids[index] >= layout.thread_count)
            result = rt_fail(error, -EINVAL, "there is no such thread");
    if (!result)
        result = answer(view, &layout, question, out, error);
    rt_layout_free(&layout);
    pthread_mutex_unlock(&view->profile_lock);
    return result;
}
