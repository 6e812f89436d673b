#include "excerpt.h"

#include "budget.h"
#include "fail.h"

#include <string.h>

struct cursor {
    const struct rt_followed_file *file;
    uint64_t offset;
    uint64_t end;
    const atomic_bool *is_cancelled;
};

static ssize_t read_bytes(void *context, void *bytes, size_t size)
{
    struct cursor *cursor = context;
    if (cursor->is_cancelled && *cursor->is_cancelled)
        return -ECANCELED;
    return rt_followed_read(cursor->file, &cursor->offset, cursor->end, bytes, size);
}

/* From one epoch up to another, which may be the one after the last. */
static struct rt_excerpt of_epochs(const struct rt_following *following, size_t first, size_t after)
{
    const struct rt_epoch_place *epochs = following->epochs;
    size_t first_file = first ? epochs[first].file : 0;
    size_t last_file = after < following->epoch_count ? epochs[after].file : following->file_count - 1;
    uint64_t end = after < following->epoch_count ? epochs[after].offset : following->files[last_file].size;
    if (!end && last_file > first_file)
        end = following->files[--last_file].size;
    return (struct rt_excerpt){following->files + first_file, last_file - first_file + 1,
                               first ? epochs[first].offset : 0, end};
}

static size_t epoch_after(const struct rt_following *following, size_t run)
{
    return run + 1 < following->run_count ? following->runs[run + 1].first_epoch : following->epoch_count;
}

struct rt_excerpt rt_excerpt_of_all(const struct rt_following *following)
{
    return of_epochs(following, 0, following->epoch_count);
}

struct rt_excerpt rt_excerpt_of_runs(const struct rt_following *following, size_t first, size_t last)
{
    return of_epochs(following, following->runs[first].first_epoch, epoch_after(following, last));
}

/* What an analysis that begins with this epoch takes for its run's start. False if damage keeps the epoch
 * from restating what was open. */
static bool find_start(const struct rt_following *following, size_t epoch, uint64_t *start)
{
    const struct rt_epoch_place *place = &following->epochs[epoch];
    const struct rt_followed_file *file = &following->files[place->file];
    struct cursor cursor = {file, place->offset, file->size};
    struct rt_reader *reader;
    struct rt_event event;
    bool is_found = false;
    *start = place->first_time;
    if (rt_reader_new(-1, &reader, NULL))
        return false;
    rt_reader_read_from(reader, read_bytes, &cursor);
    for (int chunks = 0; !is_found && chunks < 2 && rt_reader_next(reader, &event, NULL) > 0;) {
        if (event.kind == RT_EVENT_CHUNK && !chunks++)
            *start = event.chunk->first_time;
        is_found = event.kind == RT_EVENT_RUN;
        if (is_found && chunks == 1)
            *start = event.run->start;
    }
    is_found = is_found && place->has_start;
    rt_reader_free(reader);
    return is_found;
}

struct rt_excerpt rt_excerpt_of_time(const struct rt_following *following, size_t run, uint64_t begin,
                                     uint64_t end, enum rt_profile_kind kind)
{
    const struct rt_epoch_place *epochs = following->epochs;
    size_t lowest = following->runs[run].first_epoch;
    size_t first = lowest;
    size_t after = epoch_after(following, run);
    if (!rt_profile_needs_whole_run(kind)) {
        while (first + 1 < after && epochs[first].last_time < begin)
            first++;
        while (after > first + 1 && epochs[after - 1].first_time > end && epochs[after - 2].last_time >= end)
            after--;
    }
    uint64_t start;
    while (!(find_start(following, first, &start) && start < begin) && first > lowest)
        first--;
    struct rt_excerpt excerpt = of_epochs(following, first, after);
    excerpt.is_stretch = true;
    excerpt.since = begin - RT_MIN(begin, start);
    excerpt.until = RT_MAX(end - RT_MIN(end, start), excerpt.since + 1);
    return excerpt;
}

static void forget_cuts(struct rt_summary *summary, bool lacks_start)
{
    size_t count = rt_summary_damage_kept(summary);
    if (count && count == summary->damage_count &&
        summary->damage[count - 1].damage.kind == RT_DAMAGE_UNFINISHED)
        summary->damage_count = --count;
    if (lacks_start && count && count == summary->damage_count &&
        summary->damage[0].damage.kind == RT_DAMAGE_MISSING && !summary->damage[0].damage.offset)
        memmove(summary->damage, summary->damage + 1,
                (size_t)--summary->damage_count * sizeof *summary->damage);
}

int rt_excerpt_analyze(const struct rt_excerpt *excerpt, struct rt_request request,
                       const atomic_bool *is_cancelled, struct rt_analysis **analysis, struct rt_error *error)
{
    size_t count = excerpt->file_count;
    struct cursor *cursors = rt_allocate(count, sizeof *cursors);
    struct rt_input *inputs = rt_allocate(count, sizeof *inputs);
    for (size_t index = 0; cursors && inputs && index < count; index++) {
        const struct rt_followed_file *file = &excerpt->files[index];
        cursors[index] = (struct cursor){file, index ? 0 : excerpt->offset,
                                         index + 1 < count ? file->size : excerpt->end, is_cancelled};
        inputs[index] = (struct rt_input){file->name, -1, .source = read_bytes, .context = &cursors[index]};
    }
    request.inputs = inputs;
    request.input_count = count;
    if (excerpt->is_stretch) {
        request.selection.since = excerpt->since;
        request.selection.until = excerpt->until;
    }
    *analysis = NULL;
    int result = cursors && inputs ? rt_analyze(&request, analysis, error) : rt_fail_memory(error);
    if (result == -ENODATA && (excerpt->is_stretch || excerpt->offset))
        result = rt_fail(error, result, "%s: this part is too damaged to read; see rt-analyze verify",
                         excerpt->files->name);
    if (!result)
        forget_cuts(&(*analysis)->summary, excerpt->offset != 0);
    rt_free(cursors);
    rt_free(inputs);
    return result;
}
