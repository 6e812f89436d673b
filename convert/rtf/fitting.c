#include "fitting.h"

#include "budget.h"
#include "fail.h"
#include "units.h"

/* The highest level is slow, and isn't tried on a file that it would have to shrink by more than a fifth. */
#define HOPELESS 1.25
/* A kind with less than this share of the events isn't what makes the file large. */
#define BUSY_SHARE 0.1
#define FULL_ENOUGH 0.9
#define MOST_TRIES 10
#define LEAST_TIME RT_MILLISECOND

struct fitting {
    struct rt_rewrite *rewrite;
    uint64_t limit;
    struct rt_buffer *notice;
    uint64_t time; /* that is selected, in all runs */
    uint64_t size; /* by the last plan that was measured */
};

static void describe(const struct fitting *fitting)
{
    struct rt_plan *plan = &fitting->rewrite->plan;
    struct rt_buffer *notice = fitting->notice;
    const char *separator = "";
    rt_buffer_clear(notice);
    plan->notice = NULL;
    if (!plan->dropped && !plan->skipped)
        return;
    rt_buffer_put_string(notice, RT_CONVERTER_NOTICE);
    for (unsigned bit = 0; rt_edit_types[bit].word; bit++) {
        if (plan->dropped >> bit & 1) {
            rt_buffer_printf(notice, "%s%s", separator, rt_edit_types[bit].description);
            separator = ", ";
        }
    }
    if (plan->skipped)
        rt_buffer_printf(notice, "%sdropped the oldest %s of %s", separator,
                         rt_format_duration(plan->skipped).text, rt_format_duration(fitting->time).text);
    rt_buffer_printf(notice, " to fit %s", rt_format_size(fitting->limit).text);
    plan->notice = rt_buffer_string(notice);
}

static int measure(struct fitting *fitting, struct rt_error *error)
{
    describe(fitting);
    struct rt_rewrite trial = {fitting->rewrite->survey, fitting->rewrite->plan, -1,
                               fitting->rewrite->progress, fitting->rewrite->jobs};
    int result = fitting->notice->failed ? rt_fail_memory(error) : rt_rewrite(&trial, error);
    fitting->size = trial.bytes;
    return result;
}

/* Returns 1 if the plan fits, at its own level or at the highest. */
static int try_plan(struct fitting *fitting, struct rt_error *error)
{
    struct rt_plan *plan = &fitting->rewrite->plan;
    int level = plan->level;
    int result = measure(fitting, error);
    uint64_t size = fitting->size;
    if (!result && size > fitting->limit && (double)size <= (double)fitting->limit * HOPELESS &&
        level < RT_HIGHEST_LEVEL) {
        plan->level = RT_HIGHEST_LEVEL;
        result = measure(fitting, error);
    }
    if (result || fitting->size <= fitting->limit)
        return result ? result : 1;
    plan->level = level;
    fitting->size = size;
    return 0;
}

static uint64_t count_events(const struct rt_survey *survey, size_t kind)
{
    uint64_t count = 0;
    for (size_t index = 0; index < survey->run_count; index++)
        count += survey->runs[index].events[kind];
    return count;
}

static uint64_t count_droppable(const struct rt_survey *survey, const struct rt_droppable *droppable)
{
    uint64_t count = 0;
    for (size_t index = 0; index < droppable->kind_count; index++)
        count += count_events(survey, droppable->kinds[index]);
    return count;
}

/* The first that is busy among what is left. Without samples the traced events are the profile, and stay. */
static unsigned next_to_drop(const struct rt_survey *survey, unsigned dropped)
{
    uint64_t left = 0;
    for (size_t index = 0; index < survey->run_count; index++)
        if (!survey->runs[index].events[RT_EVENT_SAMPLE])
            return 0;
    for (size_t kind = 0; kind < RT_EVENT_UNKNOWN; kind++)
        left += count_events(survey, kind);
    for (const struct rt_droppable *droppable = rt_droppables; droppable->edit; droppable++)
        left -= dropped & droppable->edit ? count_droppable(survey, droppable) : 0;
    for (const struct rt_droppable *droppable = rt_droppables; droppable->edit; droppable++)
        if (!(dropped & droppable->edit) &&
            (double)count_droppable(survey, droppable) >= (double)left * BUSY_SHARE)
            return droppable->edit;
    return 0;
}

/* Some of the newest time, and the size of a file that keeps it. */
struct trial {
    uint64_t time;
    uint64_t size;
};

/* Size grows about evenly with time. Where it doesn't, halving on every other try still closes in. */
static uint64_t guess_time(struct trial fits, struct trial too_large, uint64_t limit, int tries)
{
    double aim = (double)limit * (1 + FULL_ENOUGH) / 2;
    double share = tries % 2 ? 0.5 : (aim - (double)fits.size) / (double)(too_large.size - fits.size);
    return fits.time + (uint64_t)(share * (double)(too_large.time - fits.time));
}

static int drop_oldest(struct fitting *fitting, struct rt_error *error)
{
    struct rt_plan *plan = &fitting->rewrite->plan;
    struct trial too_large = {fitting->time, fitting->size};
    plan->skipped = fitting->time - RT_MIN(fitting->time, LEAST_TIME);
    int result = measure(fitting, error);
    if (!result && fitting->size > fitting->limit)
        return rt_fail(error, -EFBIG,
                       "nothing fits in %s: even the last millisecond takes %s; raise --max-size",
                       rt_format_size(fitting->limit).text, rt_format_size(fitting->size).text);
    struct trial fits = {fitting->time - plan->skipped, fitting->size};
    for (int tries = 0;
         !result && tries < MOST_TRIES && (double)fits.size < (double)fitting->limit * FULL_ENOUGH; tries++) {
        uint64_t time = guess_time(fits, too_large, fitting->limit, tries);
        /* On a whole millisecond, the cut needs no finer time unit. */
        plan->skipped = (fitting->time - time) / RT_MILLISECOND * RT_MILLISECOND;
        result = measure(fitting, error);
        *(fitting->size <= fitting->limit ? &fits : &too_large) =
            (struct trial){fitting->time - plan->skipped, fitting->size};
    }
    plan->skipped = fitting->time - fits.time;
    describe(fitting);
    return result;
}

int rt_fit(struct rt_rewrite *rewrite, uint64_t limit, struct rt_buffer *notice, struct rt_error *error)
{
    const struct rt_survey *survey = rewrite->survey;
    struct fitting fitting = {rewrite, limit, notice};
    for (size_t index = 0; index < survey->run_count; index++)
        fitting.time = rt_add_capped(fitting.time, rt_rewrite_selected_time(survey, &survey->runs[index]));
    int result = try_plan(&fitting, error);
    for (unsigned edit; !result && (edit = next_to_drop(survey, rewrite->plan.dropped));) {
        rewrite->plan.dropped |= edit;
        result = try_plan(&fitting, error);
    }
    return result ? RT_MIN(result, 0) : drop_oldest(&fitting, error);
}
