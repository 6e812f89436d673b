#include "crew.h"

#include "amounts.h"
#include "budget.h"
#include "seam.h"
#include "seeking.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* A few milliseconds of work. */
#define USUAL_LEAST_STRETCH (128 << 10)
#define FREE_NODES (1 << 19)
#define BYTES_PER_NODE 16
#define USUAL_MOST_ROWS (1 << 17)

struct rt_worker {
    pthread_t thread;
    atomic_bool is_cancelled;
    _Atomic uint64_t full_at; /* the offset at which it stopped for that reason, or 0 */

    /* Its task. It ends at the first chunk from `end` on. */
    int fd;
    uint64_t offset;
    uint64_t end;
    struct rt_header header; /* at `offset` */
    struct rt_request request;
    uint64_t run_start;
    enum rt_profile_kind kind;

    /* What came of it. */
    struct rt_reading reading;
    struct rt_seam seam;
    struct rt_event event; /* that it didn't take */
    int result;            /* as rt_reader_next's */
};

void rt_crew_assist(struct rt_reading *reading)
{
    const struct rt_request *request = reading->request;
    if (request->jobs < 2 || !request->selection.until || !rt_reading_wants_sums(reading))
        return;
    rt_reader_unpack_ahead(reading->reader);
    reading->has_shared_memory = true;
}

static int start(struct rt_worker *worker)
{
    struct rt_reading *reading = &worker->reading;
    struct rt_chunk first = {.first_time = worker->run_start};
    memcpy(first.id, worker->header.id, sizeof first.id);
    if (rt_reading_start(reading, &worker->request, &(struct rt_error){0}) ||
        rt_summary_add_run(&reading->analysis->summary, &first) ||
        rt_reader_new(worker->fd, &reading->reader, NULL))
        return -ENOMEM;
    rt_replay_start_run(&reading->replay, worker->run_start);
    if (worker->kind)
        rt_replay_suggest(&reading->replay, worker->kind);
    rt_reader_seek_epoch(reading->reader, worker->offset, &worker->header);
    rt_crew_assist(reading);
    return 0;
}

/* Where nearly every stack is new, joining them takes as long as reading them, and they are kept twice. */
static bool saves_work(const struct rt_worker *worker, const struct rt_chunk *chunk)
{
    return worker->reading.analysis->stacks.count <
           FREE_NODES + (chunk->offset - worker->offset) / BYTES_PER_NODE;
}

/* A row of calls stands for so much reading that short stretches would lose far more time than they save
 * memory. */
static bool is_full(const struct rt_worker *worker)
{
    size_t most = worker->request.most_rows ? worker->request.most_rows : USUAL_MOST_ROWS;
    return worker->reading.replay.origin != RT_FROM_CALLS &&
           worker->reading.analysis->profile.row_count >= most;
}

/* Half of the memory is kept for the first reading. */
static bool goes_on(const struct rt_worker *worker, const struct rt_chunk *chunk)
{
    return chunk->offset < worker->end && !worker->is_cancelled && saves_work(worker, chunk) &&
           rt_budget_used() < rt_budget_limit() / 2;
}

/* Before the seam, it would have resolved names for a profile that the first reading has left behind. */
static bool has_changed_kind(const struct rt_worker *worker)
{
    enum rt_profile_kind kind = worker->reading.analysis->profile.kind;
    return kind != (worker->kind || !kind ? worker->kind : RT_PROFILE_CPU);
}

static int read_stretch(struct rt_worker *worker)
{
    struct rt_reading *reading = &worker->reading;
    struct rt_event *event = &worker->event;
    int result;
    while ((result = rt_reader_next(reading->reader, event, NULL)) > 0 && rt_seam_allows(reading, event)) {
        if (event->kind == RT_EVENT_CHUNK) {
            if (is_full(worker))
                worker->full_at = event->chunk->offset;
            if (worker->full_at || !goes_on(worker, event->chunk))
                break;
            if (event->chunk->offset != worker->offset && !worker->seam.is_marked)
                rt_seam_mark(&worker->seam, reading);
        }
        int failure = rt_reading_take(reading, event);
        if (failure)
            return failure;
        if (worker->seam.is_marked)
            rt_seam_note(&worker->seam, reading, event);
        else if (has_changed_kind(worker))
            break;
    }
    rt_transitions_flush(&reading->replay);
    int failure = rt_reading_failure(reading, 0);
    return failure ? failure : result;
}

static void *work(void *context)
{
    struct rt_worker *worker = context;
    worker->result = start(worker);
    if (!worker->result)
        worker->result = read_stretch(worker);
    return NULL;
}

static void free_worker(struct rt_worker *worker)
{
    rt_seam_free(&worker->seam);
    rt_reading_free(&worker->reading);
}

void rt_crew_free(struct rt_crew *crew)
{
    for (size_t index = crew->next; index < crew->count; index++)
        crew->workers[index].is_cancelled = true;
    for (; crew->next < crew->count; crew->next++) {
        pthread_join(crew->workers[crew->next].thread, NULL);
        free_worker(&crew->workers[crew->next]);
    }
    rt_free(crew->workers);
    crew->workers = NULL;
    crew->count = crew->next = 0;
}

/* At least half of the way to where the chunk's run ends, since a worker goes no further. */
static uint64_t probe_run(int fd, const struct rt_chunk *chunk, uint64_t span, uint64_t end)
{
    uint64_t reached = chunk->offset;
    uint32_t sequence = chunk->sequence;
    for (struct rt_header header;; span = 2 * (reached - chunk->offset)) {
        uint64_t found = rt_header_find(fd, chunk->offset + span, end, &header);
        if (found == end)
            return end;
        if (memcmp(header.id, chunk->id, sizeof header.id) != 0 || header.sequence <= sequence)
            return reached;
        reached = found;
        sequence = header.sequence;
    }
}

/* The first that starts from `offset` on, or `end`. */
static uint64_t find_epoch(int fd, uint64_t offset, uint64_t end, struct rt_header *header)
{
    offset = rt_header_find(fd, offset, end, header);
    for (size_t size; (size = rt_header_at(fd, offset, end, header)); offset += size + header->packed_size)
        if (header->flags & RT_CHUNK_STARTS_EPOCH)
            return offset;
    return end;
}

/* The one nearest to `aim` that starts from `floor` on. A short stretch has only a few to choose from. */
static uint64_t find_nearest_epoch(int fd, uint64_t floor, uint64_t aim, uint64_t end,
                                   struct rt_header *header)
{
    uint64_t later = find_epoch(fd, aim, end, header);
    uint64_t from = aim - RT_MIN(later - aim, aim - floor);
    struct rt_header found;
    uint64_t earlier = find_epoch(fd, from, later, &found);
    if (earlier != later)
        *header = found;
    return earlier;
}

static size_t share_out(struct rt_crew *crew, size_t most, uint64_t begin, uint64_t end)
{
    size_t count = 0;
    for (uint64_t share = (end - begin) / (most + 1), floor = begin + 1; count < most; count++) {
        struct rt_worker *worker = &crew->workers[count];
        uint64_t aim = RT_MAX(begin + (count + 1) * share, floor);
        worker->offset = find_nearest_epoch(crew->fd, floor, aim, end, &worker->header);
        worker->end = end;
        if (worker->offset == end)
            break;
        /* It reads the next one's first chunk too. */
        if (count)
            worker[-1].end = worker->offset + 1;
        floor = worker->offset + 1;
    }
    return count;
}

/* Returns how much the worker read before it became full, or 0 if it hasn't. */
static uint64_t learn_from(struct rt_crew *crew, const struct rt_worker *worker)
{
    uint64_t full_at = worker->full_at;
    uint64_t covered = full_at ? full_at - worker->offset : 0;
    if (covered)
        crew->longest_stretch = covered - covered / 4;
    return covered;
}

/* If the next worker became full so early that the first reading would go on alone for longer than it takes
 * to repeat that work, all begin again on shorter stretches. */
static void shorten_stretches(struct rt_crew *crew, const struct rt_chunk *chunk)
{
    if (crew->next == crew->count)
        return;
    const struct rt_worker *worker = &crew->workers[crew->next];
    uint64_t covered = learn_from(crew, worker);
    if (covered && chunk->offset + covered < worker->offset)
        rt_crew_free(crew);
}

void rt_crew_plan(struct rt_crew *crew, const struct rt_reading *reading, const struct rt_chunk *chunk,
                  uint64_t end)
{
    const struct rt_request *request = reading->request;
    uint64_t least = request->least_stretch ? request->least_stretch : USUAL_LEAST_STRETCH;
    shorten_stretches(crew, chunk);
    if (request->jobs < 2 || crew->next < crew->count || chunk->offset < crew->next_attempt ||
        chunk->offset + 2 * least > end || reading->is_first_chunk || !rt_seam_suits(reading) ||
        rt_budget_used() > rt_budget_limit() / 4)
        return;
    rt_crew_free(crew);
    if (crew->longest_stretch)
        end = RT_MIN(end, chunk->offset + request->jobs * RT_MAX(crew->longest_stretch, 2 * least));
    end = probe_run(crew->fd, chunk, 2 * least, end);
    crew->next_attempt = RT_MAX(end, chunk->offset + least);
    size_t shares = (size_t)RT_MIN(request->jobs, (end - chunk->offset) / least);
    if (shares < 2 || !(crew->workers = rt_allocate(shares - 1, sizeof *crew->workers)))
        return;
    for (size_t count = share_out(crew, shares - 1, chunk->offset, end); crew->count < count; crew->count++) {
        struct rt_worker *worker = &crew->workers[crew->count];
        worker->fd = crew->fd;
        worker->request = *request;
        worker->request.progress = NULL;
        worker->run_start = reading->replay.run->start;
        worker->kind = reading->analysis->profile.kind;
        if (pthread_create(&worker->thread, NULL, work, worker))
            break;
        crew->has_worked = true;
        crew->next_attempt = 0;
    }
}

int rt_crew_meet(struct rt_crew *crew, struct rt_reading *reading, struct rt_event *event)
{
    int result = 1;
    while (result > 0 && event->kind == RT_EVENT_CHUNK && crew->next < crew->count &&
           reading->chunk_offset >= crew->workers[crew->next].offset) {
        struct rt_worker *worker = &crew->workers[crew->next++];
        bool is_at_seam = reading->chunk_offset == worker->offset && rt_seam_allows(reading, event) &&
                          reading->analysis->summary.damage_count == reading->damage_count;
        worker->is_cancelled = !is_at_seam;
        pthread_join(worker->thread, NULL);
        learn_from(crew, worker);
        if (is_at_seam && worker->result >= 0 && rt_seam_fits(&worker->seam, reading, &worker->reading) &&
            rt_reader_inherit(worker->reading.reader, reading->reader)) {
            rt_reading_tell_progress(reading, rt_reader_offset(worker->reading.reader));
            int failure = rt_seam_join(&worker->seam, reading, &worker->reading);
            result = failure ? failure : worker->result;
            *event = worker->event;
        }
        free_worker(worker);
    }
    return result;
}
