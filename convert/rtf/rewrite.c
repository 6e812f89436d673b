#include "rewrite.h"

#include "budget.h"
#include "copy.h"
#include "fail.h"
#include "io.h"
#include "seeking.h"
#include "units.h"

#include <string.h>

#define USUAL_UNIT 16
/* With no more events than this, a finer time unit costs little, and puts the cut exactly where it was asked.
 */
#define FEW_EVENTS 1000000
/* A file that is at rest has less to fear from damage than one being recorded, and long epochs are smaller.
 */
#define EPOCH_DURATION (600 * RT_SECOND)
#define EPOCH_EVENTS 16000000

const struct rt_droppable rt_droppables[] = {
    {RT_EDIT_DROPPED_ALLOC, "alloc", 1, {RT_EVENT_ALLOC}},
    {RT_EDIT_DROPPED_MALLOC, "malloc", 2, {RT_EVENT_MALLOC, RT_EVENT_FREE}},
    {RT_EDIT_DROPPED_CALLS,
     "calls,c-calls",
     4,
     {RT_EVENT_CALL, RT_EVENT_RETURN, RT_EVENT_CALL_STACK, RT_EVENT_FIBER}},
    {RT_EDIT_DROPPED_GVL, "gvl", 1, {RT_EVENT_THREAD_STATE}},
    {RT_EDIT_DROPPED_RAISE, "raise", 1, {RT_EVENT_RAISE}},
    {RT_EDIT_DROPPED_REMARKS, "", 3, {RT_EVENT_MARK, RT_EVENT_LOG, RT_EVENT_COUNTER}},
    {RT_EDIT_DROPPED_RETAINED, "retained", 1, {RT_EVENT_RETAINED}},
    {RT_EDIT_DROPPED_LEAKED, "", 1, {RT_EVENT_LEAKED}},
    {RT_EDIT_DROPPED_PROBES, "", 1, {RT_EVENT_PROBE}, "--probe"},
    {RT_EDIT_DROPPED_SYSCALLS, "", 1, {RT_EVENT_SYSCALL}, "--syscalls"},
    {RT_EDIT_DROPPED_KERNEL,
     "",
     3,
     {RT_EVENT_KERNEL_STACK, RT_EVENT_KERNEL_CALL, RT_EVENT_BRANCH},
     "--kernel"},
    {0},
};

/* Where the reading of a run stands. */
struct walk {
    struct rt_copy copy;
    bool has_chunk;
    struct rt_chunk chunk; /* the last that was copied */
    bool is_copying;       /* the chunk being read is that one, not a repetition */
    bool restates;         /* it is the first of its epoch */
    bool is_malformed;     /* its last events are missing */
    bool has_ended;        /* it has an end record */
    bool has_gap;          /* since the epoch began */
    uint64_t reached;      /* the latest time that any chunk covers */
    uint64_t flushed_at;
    uint64_t unknown_before;
    uint32_t end_reason; /* one of the survey's texts */
};

static int write_chunk(void *context, const void *bytes, size_t size)
{
    struct rt_rewrite *rewrite = context;
    rewrite->bytes += size;
    if (rewrite->progress)
        rewrite->progress(rewrite->bytes);
    return rewrite->write_failure = rewrite->fd < 0 ? 0 : rt_write_all(rewrite->fd, bytes, size);
}

/* Our own words hold nothing of the original, so they are not redacted. */
__attribute__((format(printf, 3, 4))) static void put_notice(struct rt_copy *copy, uint64_t time,
                                                             const char *format, ...)
{
    struct rt_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    struct rt_event event = {RT_EVENT_NOTICE, .time = rt_copy_clamp(copy, time)};
    event.notice.text = rt_writer_string(copy->writer, rt_text_of(rt_buffer_string(&text)));
    rt_copy_check(copy, text.failed ? -ENOMEM : rt_writer_event(copy->writer, &event));
    rt_buffer_free(&text);
}

static void put_missing(struct rt_copy *copy, uint64_t time, uint64_t chunks)
{
    struct rt_event event = {RT_EVENT_LOST, .time = rt_copy_clamp(copy, time), .lost.count = chunks};
    event.lost.reason = rt_writer_string(copy->writer, rt_text_of(RT_MISSING_CHUNKS));
    rt_copy_check(copy, rt_writer_event(copy->writer, &event));
    copy->rewrite->gaps++;
}

/* As the new file's readers count: from its start. */
static double seconds(const struct rt_copy *copy, uint64_t time)
{
    uint64_t start = RT_MAX(copy->since, copy->run->run.start);
    return (double)(RT_MAX(rt_copy_clamp(copy, time), start) - start) / (double)RT_SECOND;
}

static void join_if_due(struct walk *walk)
{
    if (walk->has_chunk && walk->reached > walk->copy.since)
        rt_copy_join_all(&walk->copy);
}

static void flush(struct walk *walk, uint64_t time, bool ends_epoch)
{
    struct rt_copy *copy = &walk->copy;
    uint32_t epoch = rt_writer_epoch(copy->writer);
    time = rt_copy_clamp(copy, time);
    rt_copy_check(copy,
                  ends_epoch ? rt_writer_end_epoch(copy->writer, time) : rt_writer_flush(copy->writer, time));
    if (rt_writer_epoch(copy->writer) != epoch)
        rt_translator_forget(copy->translator);
    walk->flushed_at = time;
    copy->chunks++;
}

static void note_gap(struct walk *walk, const struct rt_chunk *next)
{
    struct rt_copy *copy = &walk->copy;
    uint64_t begin = walk->has_chunk ? walk->reached : copy->run->run.start;
    uint64_t missing = walk->has_chunk ? next->sequence - walk->chunk.sequence - 1 + walk->is_malformed : 1;
    put_missing(copy, begin, missing);
    if (!walk->has_chunk)
        put_notice(copy, begin, RT_CONVERTER_NOTICE "found the start of the recording missing");
    else if (next->first_time < copy->since || begin >= copy->until)
        put_notice(copy, begin, RT_CONVERTER_NOTICE "found events missing outside the time that it kept");
    else
        put_notice(
            copy, begin, RT_CONVERTER_NOTICE "found the events from %.3f s to %.3f s missing",
            seconds(copy, walk->is_malformed ? walk->chunk.first_time : RT_MIN(begin, next->first_time)),
            seconds(copy, RT_MAX(begin, next->first_time)));
    rt_copy_skip_gap(copy, begin, next->first_time);
    walk->has_gap = true;
}

static void start_chunk(struct walk *walk, const struct rt_chunk *chunk)
{
    struct rt_copy *copy = &walk->copy;
    bool is_first = !walk->has_chunk;
    if (is_first ? chunk->follows_gap : walk->is_malformed || chunk->sequence != walk->chunk.sequence + 1)
        note_gap(walk, chunk);
    bool is_inside = !is_first && chunk->first_time > copy->since && chunk->first_time < copy->until;
    if (walk->restates) {
        rt_copy_start_epoch(copy, walk->has_gap, rt_copy_clamp(copy, chunk->first_time));
        if (walk->has_gap && is_inside)
            flush(walk, chunk->first_time, true);
        walk->has_gap = false;
    }
    /* All chunks of an import without times begin at its start. */
    if ((!is_first && chunk->first_time < copy->until && rt_writer_is_full(copy->writer)) ||
        (is_inside && chunk->first_time >= walk->flushed_at + EPOCH_DURATION))
        flush(walk, chunk->first_time, false);
    walk->chunk = *chunk;
    walk->reached = RT_MAX(walk->reached, chunk->last_time);
    walk->has_chunk = true;
    walk->is_malformed = walk->has_ended = false;
}

/* A row holds from the start of its chunk, so each name that a thread had needs a chunk of its own. */
static void take_row(struct walk *walk, const struct rt_thread *row)
{
    struct rt_copy *copy = &walk->copy;
    struct rt_copied_thread *thread = rt_copy_find_thread(copy, row->key);
    uint32_t name = rt_survey_keep_text(copy->rewrite->survey, row->name);
    if (!thread || !name) {
        rt_copy_check(copy, name ? 0 : -ENOMEM);
        return;
    }
    if (thread->key && !thread->has_exited && name != thread->name && thread->row_chunk == copy->chunks &&
        rt_survey_text(copy->rewrite->survey, thread->name).size)
        flush(walk, walk->chunk.first_time, false);
    rt_copy_rename(copy, thread, name);
}

static void take_event(struct walk *walk, struct rt_reader *reader, struct rt_event *event)
{
    if (event->kind == RT_EVENT_THREAD) {
        take_row(walk, event->thread_info);
    } else if (event->kind == RT_EVENT_END) {
        walk->has_ended = true;
        walk->end_reason =
            rt_survey_keep_text(walk->copy.rewrite->survey, rt_reader_string(reader, event->end.reason));
        rt_copy_check(&walk->copy, walk->end_reason ? 0 : -ENOMEM);
    } else if (event->kind <= RT_EVENT_UNKNOWN) {
        rt_copy_event(&walk->copy, reader, event);
    }
}

static int read_extent(struct walk *walk, const struct rt_extent *extent, struct rt_reader *reader,
                       struct rt_error *error)
{
    struct rt_copy *copy = &walk->copy;
    uint32_t chunks = 0;
    struct rt_event event;
    int result = 0;
    walk->is_copying = false;
    while (!copy->failure && (result = rt_reader_next(reader, &event, error)) > 0) {
        if (event.kind == RT_EVENT_CHUNK) {
            walk->is_copying = !walk->has_chunk || event.chunk->sequence > walk->chunk.sequence;
            walk->restates = !chunks++ && extent->restates;
            if (walk->is_copying)
                start_chunk(walk, event.chunk);
        } else if (event.kind == RT_EVENT_DAMAGE) {
            walk->is_malformed |= walk->is_copying && event.damage->kind == RT_DAMAGE_MALFORMED &&
                                  event.damage->offset == walk->chunk.offset;
        } else if (walk->is_copying) {
            take_event(walk, reader, &event);
        }
    }
    return RT_MIN(result, 0);
}

static int copy_extent(struct walk *walk, const struct rt_extent *extent, struct rt_error *error)
{
    struct rt_copy *copy = &walk->copy;
    const struct rt_input *input = &copy->rewrite->survey->inputs[extent->input];
    if (walk->has_chunk && extent->last_sequence <= walk->chunk.sequence)
        return 0;
    struct rt_reader *reader;
    int fd;
    int result = rt_survey_open(input, extent->offset, &fd, &reader, error);
    if (!result) {
        /* The tables of this epoch are needed after its last event. */
        rt_reader_stop_at(reader, extent->size);
        if (copy->rewrite->jobs > 1)
            rt_reader_unpack_ahead(reader);
        copy->translator->reader = reader;
        copy->piece = extent->piece;
        rt_translator_forget(copy->translator);
        result = read_extent(walk, extent, reader, error);
        if (result)
            rt_error_set(error, "%s: %s", input->name, error->message);
    }
    if (!result)
        join_if_due(walk);
    rt_survey_close(&fd, &reader);
    return result;
}

/* Takes of some epochs, which are outside the selected time, only what is kept wherever it was. */
static void pass_over(struct walk *walk, const struct rt_synopsis *synopsis, size_t first, size_t after)
{
    struct rt_copy *copy = &walk->copy;
    if (first == after)
        return;
    walk->restates = true;
    start_chunk(walk, &(struct rt_chunk){.sequence = synopsis->epochs[first].sequence,
                                         .first_time = synopsis->epochs[first].first_time,
                                         .last_time = synopsis->epochs[after - 1].last_time});
    walk->chunk.sequence = synopsis->epochs[after].sequence - 1;
    copy->translator->reader = synopsis->tables;
    rt_translator_forget(copy->translator);
    for (size_t row = synopsis->epochs[first].first_thread; row < synopsis->epochs[after].first_thread; row++)
        take_row(walk, &synopsis->threads[row]);
    for (size_t index = 0; index < synopsis->remark_count && !copy->failure; index++) {
        struct rt_event event = synopsis->remarks[index].event;
        if (synopsis->remarks[index].epoch < first || synopsis->remarks[index].epoch >= after ||
            (event.kind == RT_EVENT_LOST && !event.lost.count))
            continue;
        uint32_t process = event.kind == RT_EVENT_PROCESS_EXIT && event.time <= copy->since
                               ? rt_survey_find(&copy->run->processes, event.process_exit.process)
                               : 0;
        if (process)
            copy->processes[process - 1].exited_unseen = true;
        take_event(walk, synopsis->tables, &event);
    }
}

static int copy_piece(struct walk *walk, const struct rt_extent *piece, struct rt_error *error)
{
    struct rt_survey *survey = walk->copy.rewrite->survey;
    if (walk->has_chunk && piece->last_sequence <= walk->chunk.sequence)
        return 0;
    int result = rt_survey_load_synopsis(survey, piece, error);
    if (result)
        return result;
    const struct rt_synopsis *synopsis = survey->synopsis;
    pass_over(walk, synopsis, 0, piece->selected.first);
    for (size_t index = piece->selected.first;
         !result && !walk->copy.failure && index < piece->selected.after; index++) {
        const struct rt_synopsis_epoch *epoch = &synopsis->epochs[index];
        struct rt_extent extent = *piece;
        extent.offset = epoch->offset;
        extent.size = RT_MIN(epoch[1].offset, piece->selected.end) - epoch->offset;
        extent.last_sequence = epoch[1].sequence - 1;
        result = copy_extent(walk, &extent, error);
        /* The chunks that were left unread are not missing. */
        if (piece->selected.end < epoch[1].offset)
            walk->chunk.sequence = RT_MAX(walk->chunk.sequence, extent.last_sequence);
    }
    if (!result)
        pass_over(walk, synopsis, piece->selected.after, synopsis->epoch_count);
    return result;
}

static void finish_threads(struct rt_copy *copy)
{
    for (size_t index = 0; index < copy->run->threads.count; index++) {
        struct rt_copied_thread *thread = &copy->threads[index];
        /* Reports know a thread by its last name. */
        rt_copy_rename(copy, thread, thread->surveyed->texts[0]);
        if (thread->is_joined && copy->until < copy->run->end)
            copy->rewrite->split_spans += thread->spans.count;
    }
}

static void finish(struct walk *walk)
{
    struct rt_copy *copy = &walk->copy;
    struct rt_rewrite *rewrite = copy->rewrite;
    uint64_t end = rt_copy_clamp(copy, copy->run->end);
    uint64_t unknown = rewrite->unknown_events - walk->unknown_before;
    finish_threads(copy);
    if (!walk->has_ended) {
        put_missing(copy, end, 1);
        put_notice(copy, end,
                   RT_CONVERTER_NOTICE
                   "found no end record: whatever came after the original's last chunk is missing");
    }
    if (unknown)
        put_notice(copy, end, RT_CONVERTER_NOTICE "left out %s events of kinds that it doesn't know",
                   rt_format_count(unknown).text);
    if (rewrite->plan.notice)
        put_notice(copy, end, "%s", rewrite->plan.notice);
    struct rt_text reason = rt_survey_text(rewrite->survey, walk->end_reason);
    if (copy->until < copy->run->end || !walk->has_ended)
        reason = rt_text_of(copy->until < copy->run->end ? "cut" : "repaired");
    reason = rt_translate_text(copy->translator, RT_TOPIC_REASON, reason);
    rt_copy_check(copy, rt_writer_finish(copy->writer, end, reason.bytes));
}

static uint32_t choose_time_unit(const struct rt_copy *copy)
{
    uint64_t events = 0;
    for (size_t kind = 0; kind < RT_COUNT(copy->run->events); kind++)
        events += copy->run->events[kind];
    uint64_t bits = copy->run->time_bits | USUAL_UNIT;
    if (events <= FEW_EVENTS)
        bits |= copy->since | (copy->until == UINT64_MAX ? 0 : copy->until);
    return (uint32_t)(bits & -bits);
}

static unsigned list_edits(const struct rt_copy *copy)
{
    const struct rt_surveyed_run *run = copy->run;
    const struct rt_rewrite *rewrite = copy->rewrite;
    unsigned edits = rewrite->plan.skipped ? RT_EDIT_DROPPED_OLDEST : 0;
    edits |= copy->since ? RT_EDIT_CUT_START : 0;
    edits |= copy->until < run->end ? RT_EDIT_CUT_END : 0;
    edits |= rt_selection_picks_threads(&rewrite->survey->selection) ? RT_EDIT_CUT_THREADS : 0;
    edits |= run->has_pieces ? RT_EDIT_MERGED : 0;
    edits |= run->faults ? RT_EDIT_REPAIRED : 0;
    edits |= rewrite->plan.redacts ? RT_EDIT_REDACTED : 0;
    edits |= run->events[RT_EVENT_UNKNOWN] ? RT_EDIT_DROPPED_UNKNOWN : 0;
    return edits | rewrite->plan.dropped;
}

/* The new run has one piece, so only each process's last list of retained objects, or of unfreed memory, can
 * be in it. If the cut leaves no list, the run knows nothing of them. */
static unsigned choose_lists(struct rt_copy *copy)
{
    const struct rt_surveyed_run *run = copy->run;
    unsigned listed = (run->events[RT_EVENT_RETAINED] ? RT_EDIT_DROPPED_RETAINED : 0) |
                      (run->events[RT_EVENT_LEAKED] ? RT_EDIT_DROPPED_LEAKED : 0);
    unsigned kept = 0;
    for (size_t index = 0; index < run->list_count; index++) {
        const struct rt_stock_list *list = &run->lists[index];
        unsigned edit = list->is_leaked ? RT_EDIT_DROPPED_LEAKED : RT_EDIT_DROPPED_RETAINED;
        if (list->time < copy->since || list->time >= copy->until)
            continue;
        uint64_t *piece = &copy->processes[list->process].list_pieces[list->is_leaked];
        *piece = RT_MAX(*piece, list->piece);
        kept |= edit;
    }
    return listed & ~kept;
}

static int prepare(struct rt_copy *copy, struct rt_error *error)
{
    const struct rt_surveyed_members *threads = &copy->run->threads;
    copy->processes = rt_allocate(copy->run->processes.count + 1, sizeof *copy->processes);
    copy->threads = rt_allocate(threads->count, sizeof *copy->threads);
    copy->present = rt_allocate(threads->count, sizeof *copy->present);
    if (!copy->processes || !copy->threads || !copy->present)
        return rt_fail_memory(error);
    for (size_t index = 0; index < threads->count; index++) {
        const struct rt_surveyed_member *member = &threads->items[index];
        copy->threads[index] =
            (struct rt_copied_thread){member, .name = member->texts[0],
                                      .is_selected = rt_survey_selects(copy->rewrite->survey, copy->run,
                                                                       member->thread.process, member->key)};
    }
    copy->floor = RT_MAX(copy->since, copy->run->run.start);
    copy->edits = list_edits(copy) | choose_lists(copy);
    copy->time_unit = choose_time_unit(copy);
    for (const struct rt_droppable *droppable = rt_droppables; droppable->edit; droppable++)
        for (size_t index = 0; copy->edits & droppable->edit && index < droppable->kind_count; index++)
            copy->is_dropped[droppable->kinds[index]] = true;
    struct rt_writer_options options = {sizeof options,
                                        .write = write_chunk,
                                        .context = copy->rewrite,
                                        .time_unit = copy->time_unit,
                                        .level = copy->rewrite->plan.level,
                                        .epoch_duration = EPOCH_DURATION,
                                        .epoch_events = EPOCH_EVENTS,
                                        .jobs = copy->rewrite->jobs};
    int result = rt_copy_start(copy, &options, error);
    copy->translator->writer = copy->writer;
    return result;
}

static int explain(const struct rt_copy *copy, struct rt_error *error)
{
    int result = rt_writer_error(copy->writer, error);
    if (result)
        return result;
    if (copy->failure == -E2BIG)
        return rt_fail(error, -E2BIG, RT_TOO_DEEP_MESSAGE);
    if (copy->failure == -EDOM)
        return rt_fail(error, -EINVAL, RT_UNTIMED_MESSAGE);
    return copy->failure || copy->translator->failed ? rt_fail_memory(error) : 0;
}

static int copy_run(struct walk *walk, struct rt_error *error)
{
    struct rt_copy *copy = &walk->copy;
    const struct rt_extent *extents = &copy->rewrite->survey->extents[copy->run->first_extent];
    int result = prepare(copy, error);
    walk->flushed_at = copy->floor;
    walk->unknown_before = copy->rewrite->unknown_events;
    for (size_t index = 0; !result && !copy->failure && index < copy->run->extent_count; index++)
        result = (extents[index].has_synopsis ? copy_piece : copy_extent)(walk, &extents[index], error);
    if (!result && !copy->failure && !copy->translator->failed)
        finish(walk);
    if (!result)
        result = explain(copy, error);
    for (size_t index = 0; copy->threads && index < copy->run->threads.count; index++)
        rt_copy_free_thread(&copy->threads[index]);
    rt_free(copy->threads);
    rt_free(copy->processes);
    rt_free(copy->present);
    rt_writer_free(copy->writer);
    return result;
}

static bool is_selected(const struct rt_survey *survey, const struct rt_surveyed_run *run)
{
    const struct rt_selection *selection = &survey->selection;
    if (selection->since && selection->since >= run->end - run->run.start)
        return false;
    for (size_t index = 0; index < run->threads.count; index++)
        if (rt_survey_selects(survey, run, run->threads.items[index].thread.process,
                              run->threads.items[index].key))
            return true;
    return !rt_selection_picks_threads(selection);
}

uint64_t rt_rewrite_selected_time(const struct rt_survey *survey, const struct rt_surveyed_run *run)
{
    const struct rt_selection *selection = &survey->selection;
    uint64_t duration = run->end - run->run.start;
    if (!is_selected(survey, run))
        return 0;
    return (selection->until ? RT_MIN(selection->until, duration) : duration) - selection->since;
}

int rt_rewrite(struct rt_rewrite *rewrite, struct rt_error *error)
{
    const struct rt_survey *survey = rewrite->survey;
    const struct rt_selection *selection = &survey->selection;
    struct rt_translator translator = {.redacts = rewrite->plan.redacts};
    uint64_t skipped = rewrite->plan.skipped;
    int result = 0;
    for (size_t index = 0; !result && index < survey->run_count; index++) {
        const struct rt_surveyed_run *run = &survey->runs[index];
        uint64_t time = rt_rewrite_selected_time(survey, run);
        if (!is_selected(survey, run) || (skipped && skipped >= time)) {
            skipped -= time;
            continue;
        }
        struct walk walk = {{rewrite, run, &translator, .until = UINT64_MAX}};
        if (selection->since || skipped)
            walk.copy.since = run->run.start + selection->since + skipped;
        if (selection->until && selection->until <= run->end - run->run.start)
            walk.copy.until = run->run.start + selection->until;
        skipped = 0;
        rewrite->runs++;
        result = copy_run(&walk, error);
    }
    rt_translator_free(&translator);
    if (!result && !rewrite->runs)
        return rt_fail(error, -ENODATA,
                       "nothing matches the selection; rt-analyze info tells how long the capture lasts, and "
                       "rt-analyze threads lists its threads");
    return result;
}
