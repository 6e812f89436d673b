#include "survey.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "seeking.h"
#include "units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALLS_AT_ONCE 512

/* Where the reading of one input stands. */
struct cursor {
    uint32_t input;
    struct rt_reader *reader;
    struct rt_surveyed_run *run;
    struct rt_extent *extent;
    uint64_t early_faults; /* met before any run */
    uint32_t recent_thread;
    struct rt_synopses synopses;
};

static void free_members(struct rt_surveyed_members *members)
{
    rt_free(members->items);
    rt_map_free(&members->positions);
}

void rt_survey_free(struct rt_survey *survey)
{
    for (size_t index = 0; index < survey->run_count; index++) {
        rt_free(survey->runs[index].meta);
        rt_free(survey->runs[index].lists);
        free_members(&survey->runs[index].processes);
        free_members(&survey->runs[index].threads);
    }
    rt_synopsis_free(survey->synopsis);
    rt_free(survey->runs);
    rt_free(survey->extents);
    rt_interner_free(&survey->run_ids);
    rt_interner_free(&survey->texts);
    rt_buffer_free(&survey->scratch);
    rt_names_free(&survey->names);
}

uint32_t rt_survey_keep_text(struct rt_survey *survey, struct rt_text text)
{
    struct rt_buffer *scratch = &survey->scratch;
    rt_buffer_clear(scratch);
    rt_buffer_put_string(scratch, text.encoding ? text.encoding : "");
    rt_buffer_put_byte(scratch, 0);
    rt_buffer_put(scratch, text.bytes, text.size);
    uint32_t id = scratch->failed ? 0 : rt_interner_add(&survey->texts, scratch->bytes, scratch->size);
    survey->names.failed |= !id;
    return id;
}

struct rt_text rt_survey_text(const struct rt_survey *survey, uint32_t id)
{
    if (!id)
        return rt_text_of(NULL);
    size_t size;
    const char *encoding = rt_interner_get(&survey->texts, id, &size);
    size_t skipped = strlen(encoding) + 1;
    return (struct rt_text){encoding + skipped, size - skipped, *encoding ? encoding : NULL};
}

/* Adds it if it is new. NULL when out of memory. */
static struct rt_surveyed_member *find_member(struct rt_surveyed_members *members, uint32_t key)
{
    uint32_t position = rt_survey_find(members, key);
    if (position)
        return &members->items[position - 1];
    if (RT_RESERVE(members->items, members->capacity, members->count + 1) ||
        rt_map_put(&members->positions, key, (uint32_t)members->count + 1))
        return NULL;
    members->items[members->count].key = key;
    return &members->items[members->count++];
}

static int note_chunk(struct rt_survey *survey, struct cursor *cursor, const struct rt_chunk *chunk)
{
    uint32_t number = rt_interner_add(&survey->run_ids, chunk->id, sizeof chunk->id);
    if (!number || RT_RESERVE(survey->runs, survey->run_capacity, number) ||
        RT_RESERVE(survey->extents, survey->extent_capacity, survey->extent_count + 1))
        return -ENOMEM;
    struct rt_surveyed_run *run = cursor->run = &survey->runs[number - 1];
    survey->run_count = RT_MAX(survey->run_count, number);
    if (chunk->starts_run || chunk->starts_epoch || !cursor->extent ||
        survey->extents[survey->extent_count - 1].has_synopsis) {
        uint64_t piece = chunk->starts_run || !cursor->extent
                             ? chunk->first_time
                             : survey->extents[survey->extent_count - 1].piece;
        survey->extents[survey->extent_count++] =
            (struct rt_extent){number - 1, cursor->input, chunk->offset, piece, chunk->sequence};
    }
    cursor->extent = &survey->extents[survey->extent_count - 1];
    cursor->extent->chunks++;
    cursor->extent->last_sequence = chunk->sequence;
    cursor->extent->size = chunk->offset + chunk->size - cursor->extent->offset;
    cursor->recent_thread = 0;
    run->end = RT_MAX(run->end, chunk->last_time);
    run->faults += cursor->early_faults;
    cursor->early_faults = 0;
    if (survey->progress)
        survey->progress(survey->bytes + chunk->offset + chunk->size);
    return 0;
}

static int note_run(struct rt_survey *survey, struct cursor *cursor, const struct rt_run *given)
{
    struct rt_surveyed_run *run = cursor->run;
    cursor->extent->piece = given->start;
    cursor->extent->restates = true;
    run->has_pieces |= run->is_described && given->start != run->first_piece;
    if (run->is_described)
        return 0;
    run->meta = rt_allocate(given->meta_count, sizeof *run->meta);
    if (!run->meta)
        return -ENOMEM;
    for (const struct rt_meta *pair = given->meta; run->meta_count < given->meta_count; pair++)
        run->meta[run->meta_count++] = (struct rt_surveyed_meta){
            pair->scope, rt_survey_keep_text(survey, pair->key), rt_survey_keep_text(survey, pair->value)};
    run->run = (struct rt_run){given->origin_unix, given->origin_monotonic, 0, given->sample_period};
    run->first_piece = given->start;
    run->is_described = true;
    return 0;
}

/* Pieces may be given in any order, so a member's last row is not the last that was read. */
static bool is_newest(struct rt_surveyed_member *member, const struct cursor *cursor)
{
    if (member->is_defined && member->sequence > cursor->extent->first_sequence)
        return false;
    member->sequence = cursor->extent->first_sequence;
    member->is_defined = true;
    return true;
}

static int note_process(struct rt_survey *survey, struct cursor *cursor, const struct rt_process *process)
{
    struct rt_surveyed_member *member = find_member(&cursor->run->processes, process->key);
    if (member && is_newest(member, cursor)) {
        member->process =
            (struct rt_process){process->key, process->pid, process->namespace_pid, process->parent_pid};
        member->texts[0] = rt_survey_keep_text(survey, process->command);
        member->texts[1] = rt_survey_keep_text(survey, process->runtime);
        member->texts[2] = rt_survey_keep_text(survey, process->jit);
    }
    return member ? 0 : -ENOMEM;
}

static int note_thread(struct rt_survey *survey, struct cursor *cursor, const struct rt_thread *thread)
{
    struct rt_surveyed_member *member = find_member(&cursor->run->threads, thread->key);
    if (!member || !find_member(&cursor->run->processes, thread->process))
        return -ENOMEM;
    if (is_newest(member, cursor)) {
        member->thread = (struct rt_thread){thread->key, thread->process, thread->tid, thread->namespace_tid};
        member->texts[0] = rt_survey_keep_text(survey, thread->name);
    }
    if (survey->selection.thread) {
        struct rt_thread_summary entry = {.tid = thread->tid,
                                          .namespace_tid = thread->namespace_tid,
                                          .name = rt_names_add_printable(&survey->names, thread->name)};
        member->is_called |= rt_thread_is_called(&entry, &survey->names, survey->selection.thread);
    }
    return 0;
}

static int note_stock(struct cursor *cursor, const struct rt_event *event)
{
    struct rt_surveyed_member *process = find_member(&cursor->run->processes, event->retained.process);
    struct rt_surveyed_run *run = cursor->run;
    if (!process)
        return -ENOMEM;
    struct rt_stock_list list = {(size_t)(process - run->processes.items), cursor->extent->piece, event->time,
                                 event->kind == RT_EVENT_LEAKED};
    const struct rt_stock_list *last = run->list_count ? &run->lists[run->list_count - 1] : NULL;
    if (!last || last->process != list.process || last->piece != list.piece || last->time != list.time ||
        last->is_leaked != list.is_leaked) {
        if (RT_RESERVE(run->lists, run->list_capacity, run->list_count + 1) || !run->lists)
            return -ENOMEM;
        run->lists[run->list_count++] = list;
    }
    if (!event->retained.thread)
        return 0;
    struct rt_surveyed_member *thread = find_member(&cursor->run->threads, event->retained.thread);
    if (thread && !thread->is_defined)
        thread->thread.process = event->retained.process;
    return thread ? 0 : -ENOMEM;
}

static void note_calls(struct cursor *cursor)
{
    struct rt_call calls[CALLS_AT_ONCE];
    for (size_t count; (count = rt_reader_calls(cursor->reader, calls, RT_COUNT(calls)));) {
        cursor->run->events[RT_EVENT_CALL] += count;
        for (size_t index = 0; index < count; index++)
            cursor->run->time_bits |= calls[index].time;
    }
}

static int note_stored_event(struct cursor *cursor, const struct rt_event *event)
{
    cursor->run->events[event->kind]++;
    cursor->run->time_bits |= event->time | rt_event_moment(event);
    if (event->kind == RT_EVENT_CALL || event->kind == RT_EVENT_RETURN)
        note_calls(cursor);
    if (rt_event_is_stock(event->kind))
        return note_stock(cursor, event);
    if (event->kind == RT_EVENT_PROCESS_EXIT)
        return find_member(&cursor->run->processes, event->process_exit.process) ? 0 : -ENOMEM;
    if (!event->thread || event->thread == cursor->recent_thread)
        return 0;
    cursor->recent_thread = event->thread;
    return find_member(&cursor->run->threads, event->thread) ? 0 : -ENOMEM;
}

static int note_event(struct rt_survey *survey, struct cursor *cursor, const struct rt_event *event)
{
    if (event->kind == RT_EVENT_CHUNK)
        return note_chunk(survey, cursor, event->chunk);
    if (event->kind == RT_EVENT_DAMAGE) {
        rt_summary_add_damage(&survey->damage, survey->inputs[cursor->input].name, event->damage);
        *(cursor->run ? &cursor->run->faults : &cursor->early_faults) += 1;
        return 0;
    }
    if (!cursor->run)
        return 0;
    switch (event->kind) {
    case RT_EVENT_RUN:
        return note_run(survey, cursor, event->run);
    case RT_EVENT_PROCESS:
        return note_process(survey, cursor, event->process);
    case RT_EVENT_THREAD:
        return note_thread(survey, cursor, event->thread_info);
    default:
        return note_stored_event(cursor, event);
    }
}

/* If a piece with a synopsis begins with this chunk, takes that for all of it. */
static int pass_piece(struct rt_survey *survey, struct cursor *cursor, const struct rt_chunk *chunk)
{
    struct rt_synopsis *synopsis = rt_synopses_take(&cursor->synopses, chunk->offset);
    /* The copy has to count the events that it doesn't know. */
    if (!synopsis || synopsis->stored[RT_EVENT_UNKNOWN] || cursor->extent->offset != chunk->offset) {
        rt_synopsis_free(synopsis);
        return 0;
    }
    struct rt_surveyed_run *run = cursor->run;
    struct rt_extent *extent = cursor->extent;
    rt_synopsis_free(survey->synopsis);
    survey->synopsis = synopsis;
    survey->synopsis_input = cursor->input;
    extent->has_synopsis = true;
    extent->synopsis_offset = synopsis->offset;
    extent->last_sequence = synopsis->last.sequence;
    extent->chunks = extent->last_sequence - extent->first_sequence + 1;
    extent->size = synopsis->epochs[synopsis->epoch_count].offset - extent->offset;
    run->end = RT_MAX(run->end, synopsis->last.last_time);
    run->time_bits |= synopsis->time_units;
    for (size_t kind = 0; kind < RT_COUNT(run->events); kind++)
        run->events[kind] = rt_add_capped(run->events[kind], synopsis->stored[kind]);
    int result = note_run(survey, cursor, synopsis->run);
    for (size_t index = 0; !result && index < synopsis->process_count; index++)
        result = note_process(survey, cursor, &synopsis->processes[index]);
    for (size_t index = 0; !result && index < synopsis->thread_count; index++)
        result = note_thread(survey, cursor, &synopsis->threads[index]);
    rt_reader_seek(cursor->reader, extent->offset + extent->size, &synopsis->last);
    return result;
}

int rt_survey_open(const struct rt_input *input, uint64_t offset, int *fd, struct rt_reader **reader,
                   struct rt_error *error)
{
    *reader = NULL;
    *fd = input->fd >= 0 ? fcntl(input->fd, F_DUPFD_CLOEXEC, 0) : open(input->name, O_RDONLY | O_CLOEXEC);
    if (*fd < 0 || lseek(*fd, (off_t)offset, SEEK_SET) < 0) {
        int code = rt_errno();
        return rt_fail(error, code, "can't open %s: %s", input->name, strerror(-code));
    }
    return rt_reader_new(*fd, reader, error);
}

void rt_survey_close(int *fd, struct rt_reader **reader)
{
    rt_reader_free(*reader);
    *reader = NULL;
    rt_close(fd);
}

int rt_survey_load_synopsis(struct rt_survey *survey, const struct rt_extent *extent, struct rt_error *error)
{
    if (survey->synopsis && survey->synopsis_input == extent->input &&
        survey->synopsis->offset == extent->synopsis_offset)
        return 0;
    const struct rt_input *input = &survey->inputs[extent->input];
    struct rt_reader *reader;
    int fd;
    int result = rt_survey_open(input, 0, &fd, &reader, error);
    rt_synopsis_free(survey->synopsis);
    errno = 0;
    survey->synopsis = result ? NULL : rt_synopsis_load(fd, extent->synopsis_offset);
    bool lacks_memory = errno == ENOMEM || rt_budget_exceeded();
    survey->synopsis_input = extent->input;
    rt_survey_close(&fd, &reader);
    if (result || (survey->synopsis && survey->synopsis->epoch_count >= extent->selected.after))
        return result;
    return lacks_memory
               ? rt_fail_memory(error)
               : rt_fail(error, -ESTALE, "%s can't be read as it was a moment ago; try again", input->name);
}

static int read_events(struct rt_survey *survey, struct cursor *cursor, struct rt_error *error)
{
    struct rt_event event;
    int result;
    while ((result = rt_reader_next(cursor->reader, &event, error)) > 0)
        if (note_event(survey, cursor, &event) ||
            (event.kind == RT_EVENT_CHUNK && pass_piece(survey, cursor, event.chunk)) || survey->names.failed)
            return rt_fail_memory(error);
    survey->bytes += rt_reader_offset(cursor->reader);
    return result ? rt_fail(error, result, "%s: %s", survey->inputs[cursor->input].name, error->message) : 0;
}

/* Of two copies of an epoch the more complete comes first, and the other adds only what follows it. */
static int compare_extents(const void *first, const void *second)
{
    const struct rt_extent *left = first;
    const struct rt_extent *right = second;
    if (left->run != right->run)
        return left->run < right->run ? -1 : 1;
    if (left->first_sequence != right->first_sequence)
        return left->first_sequence < right->first_sequence ? -1 : 1;
    if (left->chunks != right->chunks)
        return left->chunks > right->chunks ? -1 : 1;
    if (left->input != right->input)
        return left->input < right->input ? -1 : 1;
    return left->offset < right->offset ? -1 : 1;
}

static void sort_extents(struct rt_survey *survey)
{
    qsort(survey->extents, survey->extent_count, sizeof *survey->extents, compare_extents);
    for (size_t index = 0; index < survey->extent_count; index++) {
        struct rt_surveyed_run *run = &survey->runs[survey->extents[index].run];
        if (run->extent_count++)
            continue;
        run->first_extent = index;
        run->run.start = RT_MIN(survey->extents[index].piece, run->end);
    }
}

static int find_lists(struct cursor *cursor, uint64_t size, struct rt_error *error)
{
    struct rt_event event;
    int result;
    rt_reader_stop_at(cursor->reader, size);
    while ((result = rt_reader_next(cursor->reader, &event, error)) > 0)
        if (rt_event_is_stock(event.kind) && note_stock(cursor, &event))
            return rt_fail_memory(error);
    return result;
}

/* Only now is the run's start known, from which the cut counts. -EAGAIN if the epochs in the cut are damaged.
 */
static int select_epochs(struct rt_survey *survey, struct rt_extent *extent, struct rt_error *error)
{
    int result = rt_survey_load_synopsis(survey, extent, error);
    if (result)
        return result;
    const struct rt_synopsis *synopsis = survey->synopsis;
    const struct rt_selection *selection = &survey->selection;
    struct cursor cursor = {extent->input, .run = &survey->runs[extent->run], .extent = extent};
    uint64_t start = cursor.run->run.start;
    uint64_t until = selection->until ? rt_add_capped(start, selection->until) : UINT64_MAX;
    extent->selected =
        rt_synopsis_select(synopsis, selection->since ? rt_add_capped(start, selection->since) : 0, until);
    uint64_t offset = synopsis->epochs[extent->selected.first].offset;
    uint64_t size = extent->selected.end - offset;
    int fd;
    result = rt_survey_open(&survey->inputs[extent->input], offset, &fd, &cursor.reader, error);
    if (!result && !rt_synopsis_check(synopsis, fd, &extent->selected, until, NULL))
        result = -EAGAIN;
    if (!result && size && (synopsis->stored[RT_EVENT_RETAINED] || synopsis->stored[RT_EVENT_LEAKED]))
        result = find_lists(&cursor, size, error);
    rt_survey_close(&fd, &cursor.reader);
    return result;
}

static int read_inputs(struct rt_survey *survey, size_t count, bool uses_synopses, struct rt_error *error)
{
    int result = 0;
    for (uint32_t index = 0; !result && index < count; index++) {
        struct cursor cursor = {index};
        int fd;
        result = rt_survey_open(&survey->inputs[index], 0, &fd, &cursor.reader, error);
        if (!result && uses_synopses)
            rt_synopses_find(&cursor.synopses, fd, rt_seekable_size(fd));
        if (!result)
            result = read_events(survey, &cursor, error);
        rt_synopses_free(&cursor.synopses);
        rt_survey_close(&fd, &cursor.reader);
    }
    if (!result)
        sort_extents(survey);
    for (size_t index = 0; !result && index < survey->extent_count; index++)
        if (survey->extents[index].has_synopsis)
            result = select_epochs(survey, &survey->extents[index], error);
    return result;
}

int rt_survey_read(struct rt_survey *survey, const struct rt_input *inputs, size_t count,
                   struct rt_error *error)
{
    survey->inputs = inputs;
    bool is_cut = survey->selection.since || survey->selection.until;
    int result = read_inputs(survey, count, is_cut, error);
    if (result != -EAGAIN || !is_cut)
        return result;
    rt_survey_free(survey);
    *survey = (struct rt_survey){inputs, survey->selection, survey->progress};
    return read_inputs(survey, count, false, error);
}

bool rt_survey_selects(const struct rt_survey *survey, const struct rt_surveyed_run *run,
                       uint32_t process_key, uint32_t thread_key)
{
    uint32_t thread = rt_survey_find(&run->threads, thread_key);
    if (survey->selection.thread && (!thread || !run->threads.items[thread - 1].is_called))
        return false;
    uint64_t pid = survey->selection.pid;
    uint32_t position = rt_survey_find(&run->processes, process_key);
    const struct rt_process *process = position ? &run->processes.items[position - 1].process : NULL;
    return !pid || (process && (pid == process->pid || pid == process->namespace_pid));
}
