#include "view.h"

#include "budget.h"
#include "fail.h"
#include "sink.h"

#include <string.h>

struct cursor {
    struct rt_pass *pass;
    const struct rt_followed_file *file;
    uint64_t offset;
    uint64_t earlier; /* the bytes of the files before */
};

struct rt_analysis *rt_pass_lock(struct rt_pass *pass)
{
    pthread_mutex_lock(&pass->gate);
    pthread_mutex_lock(&pass->lock);
    pthread_mutex_unlock(&pass->gate);
    return pass->lanes.sink.replay ? pass->lanes.sink.replay->analysis : pass->finished;
}

void rt_pass_unlock(struct rt_pass *pass)
{
    pthread_mutex_unlock(&pass->lock);
}

/* This is where a pass lets go of its lock, and where it waits for the file to grow. */
static ssize_t read_bytes(void *context, void *bytes, size_t size)
{
    struct cursor *cursor = context;
    struct rt_view *view = cursor->pass->view;
    const struct rt_following *following = &view->following;
    bool is_last = cursor->file == &following->files[following->file_count - 1];
    rt_pass_unlock(cursor->pass);
    pthread_mutex_lock(&view->lock);
    cursor->pass->bytes = cursor->earlier + cursor->offset;
    while (is_last && following->state == RT_FOLLOWING_LIVE && cursor->offset >= cursor->file->size &&
           !view->is_closing)
        pthread_cond_wait(&view->has_grown, &view->lock);
    uint64_t end = is_last && following->state == RT_FOLLOWING_TRUNCATED ? 0 : cursor->file->size;
    pthread_mutex_unlock(&view->lock);
    ssize_t count =
        view->is_closing ? -ECANCELED : rt_followed_read(cursor->file, &cursor->offset, end, bytes, size);
    rt_pass_lock(cursor->pass);
    return count;
}

static struct rt_request request_of(struct rt_pass *pass)
{
    struct rt_request request = {.selection = pass->view->selection, .sink = &pass->lanes.sink};
    request.selection.classes = false; /* it is for the profiles of objects */
    if (pass->lanes.has_calls) {
        /* The default is calls if there are any, and otherwise it is worth knowing. */
        request.selection.profile = RT_PROFILE_DEFAULT;
        request.needs = (struct rt_needs){.timeline = RT_TIMELINE_EXACT};
    } else {
        request.selection.profile = RT_PROFILE_WALL;
        request.needs = (struct rt_needs){.timeline = RT_TIMELINE_ALL, .pauses_too = true};
    }
    return request;
}

static void *run_pass(void *context)
{
    struct rt_pass *pass = context;
    struct rt_view *view = pass->view;
    size_t count = view->following.file_count;
    struct cursor *cursors = rt_allocate(count, sizeof *cursors);
    struct rt_input *inputs = rt_allocate(count, sizeof *inputs);
    for (size_t index = 0; cursors && inputs && index < count; index++) {
        const struct rt_followed_file *file = &view->following.files[index];
        cursors[index] =
            (struct cursor){pass, file, 0, index ? cursors[index - 1].earlier + file[-1].size : 0};
        inputs[index] = (struct rt_input){file->name, -1, .source = read_bytes, .context = &cursors[index]};
    }
    struct rt_request request = request_of(pass);
    request.inputs = inputs;
    request.input_count = count;
    struct rt_error error;
    rt_pass_lock(pass);
    int result = cursors && inputs ? rt_analyze(&request, &pass->finished, &error) : rt_fail_memory(&error);
    rt_pass_unlock(pass);
    rt_free(cursors);
    rt_free(inputs);

    pthread_mutex_lock(&view->lock);
    pass->is_done = true;
    if (result && !view->failure) {
        view->failure = result;
        view->error = error;
    }
    pthread_mutex_unlock(&view->lock);
    return NULL;
}

int rt_view_open(struct rt_view *view, char *const *names, struct rt_error *error)
{
    pthread_mutex_init(&view->lock, NULL);
    pthread_mutex_init(&view->profile_lock, NULL);
    pthread_cond_init(&view->has_grown, NULL);
    for (int index = 0; index < RT_PASS_COUNT; index++) {
        struct rt_pass *pass = &view->passes[index];
        pass->view = view;
        pthread_mutex_init(&pass->gate, NULL);
        pthread_mutex_init(&pass->lock, NULL);
        rt_kept_lanes_init(&pass->lanes, index == RT_PASS_CALLS,
                           view->room / 4 * (index == RT_PASS_CALLS ? 3 : 1));
    }
    return rt_following_open(&view->following, names, error);
}

int rt_view_start(struct rt_view *view, struct rt_error *error)
{
    for (struct rt_pass *pass = view->passes; pass < view->passes + RT_PASS_COUNT; pass++) {
        int code = pthread_create(&pass->thread, NULL, run_pass, pass);
        if (code)
            return rt_fail(error, -code, "can't start a thread: " RT_NO_THREAD);
        pass->is_started = true;
    }
    return 0;
}

void rt_view_cancel(struct rt_view *view)
{
    pthread_mutex_lock(&view->lock);
    view->is_closing = true;
    pthread_cond_broadcast(&view->has_grown);
    pthread_mutex_unlock(&view->lock);
}

void rt_view_close(struct rt_view *view)
{
    rt_view_cancel(view);
    for (struct rt_pass *pass = view->passes; pass < view->passes + RT_PASS_COUNT; pass++) {
        if (pass->is_started)
            pthread_join(pass->thread, NULL);
        rt_analysis_free(pass->finished);
        rt_kept_lanes_free(&pass->lanes);
    }
    for (int kind = 0; kind < RT_PROFILE_KIND_COUNT; kind++)
        rt_buffer_free(&view->whole_profiles[kind]);
    rt_following_close(&view->following);
}

struct rt_view_status rt_view_status(struct rt_view *view)
{
    pthread_mutex_lock(&view->lock);
    struct rt_view_status status = {view->following.bytes, view->following.bytes,
                                    .is_growing = view->following.state == RT_FOLLOWING_LIVE,
                                    .trouble = rt_following_trouble(&view->following)};
    for (const struct rt_pass *pass = view->passes; pass < view->passes + RT_PASS_COUNT; pass++) {
        status.bytes = pass->is_done ? status.bytes : RT_MIN(status.bytes, pass->bytes);
        status.is_live |= !pass->is_done;
    }
    pthread_mutex_unlock(&view->lock);
    return status;
}

int rt_view_poll(struct rt_view *view, struct rt_error *error)
{
    pthread_mutex_lock(&view->lock);
    int result = view->failure;
    if (result)
        *error = view->error;
    else
        result = rt_following_poll(&view->following, error);
    pthread_cond_broadcast(&view->has_grown);
    pthread_mutex_unlock(&view->lock);
    return result;
}

static void *copy_of(const void *items, size_t count, size_t size)
{
    void *copy = rt_allocate(count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

/* Finishing changes a summary's threads and processes, and the pass is still using those. */
static int finish_copy(struct rt_summary *summary, const struct rt_selection *selection)
{
    summary->threads = copy_of(summary->threads, summary->thread_count, sizeof *summary->threads);
    summary->processes = copy_of(summary->processes, summary->process_count, sizeof *summary->processes);
    summary->process_capacity = summary->process_count;
    return summary->threads && summary->processes ? rt_summary_finish(summary, selection) : -ENOMEM;
}

int rt_layout_make(struct rt_layout *layout, struct rt_analysis *const *analyses, struct rt_summary *summary,
                   struct rt_error *error)
{
    *layout = (struct rt_layout){0};
    summary->processes = NULL;
    if (!analyses[RT_PASS_WALL] || !analyses[RT_PASS_CALLS])
        return rt_fail(error, -EIO, "rt-view could not read the capture, and has said why where it runs");
    const struct rt_selection *selection = &analyses[RT_PASS_WALL]->selection;
    const struct rt_summary *other = &analyses[RT_PASS_CALLS]->summary;
    *summary = analyses[RT_PASS_WALL]->summary;
    int result = finish_copy(summary, selection);
    *layout = (struct rt_layout){rt_allocate(summary->run_count, sizeof *layout->runs), summary->threads,
                                 summary->run_count, summary->thread_count};
    if (result || !layout->runs)
        return rt_fail_memory(error);
    uint64_t place = 0;
    for (size_t index = 0; index < summary->run_count; index++) {
        const struct rt_run_summary *run = &summary->runs[index];
        struct rt_run_layout *laid = &layout->runs[index];
        *laid = (struct rt_run_layout){.place = place, run->earliest, run->start, run->earliest, run->start};
        memcpy(laid->id, run->id, sizeof laid->id);
        if (index < other->run_count)
            laid->end = RT_MAX(run->start, RT_MIN(run->end, other->runs[index].end));
        if (selection->until)
            laid->end = run->start + RT_MIN(laid->end - run->start, selection->until);
        if (selection->since)
            laid->begin = run->start + RT_MIN(laid->end - run->start, selection->since);
        place += run->end - run->earliest;
        if (place > INT64_MAX / 2)
            return rt_fail(error, -EOVERFLOW, "its runs add up to more time than any real capture's do");
    }
    return 0;
}

int rt_view_lay_out(struct rt_view *view, struct rt_layout *layout, struct rt_error *error)
{
    struct rt_analysis *analyses[RT_PASS_COUNT];
    struct rt_summary summary;
    for (int index = 0; index < RT_PASS_COUNT; index++)
        analyses[index] = rt_pass_lock(&view->passes[index]);
    int result = rt_layout_make(layout, analyses, &summary, error);
    for (int index = 0; index < RT_PASS_COUNT; index++)
        rt_pass_unlock(&view->passes[index]);
    rt_free(summary.processes);
    return result;
}

void rt_layout_free(struct rt_layout *layout)
{
    rt_free(layout->runs);
    rt_free(layout->threads);
}
