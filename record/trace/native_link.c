#include "trace/native_link.h"

#include "budget.h"
#include "malloc/feed.h"
#include "malloc/heap.h"
#include "target/memfd.h"
#include "trace/channels.h"
#include "units.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CHANNEL_LIMIT = 4 * RT_CHANNEL_LIMIT,
    THREAD_LIMIT = 1 << 18,
};

/* A thread that dies without giving its rings back is noticed this soon. */
static const uint64_t attendance_interval = 250 * RT_MILLISECOND;

static struct rt_journal *journal_of(const struct rt_native_link *link)
{
    return link->process.target->tree->journal;
}

static void run_out_of_memory(struct rt_native_link *link)
{
    link->process.is_spoiled = journal_of(link)->is_out_of_memory = true;
}

static uint64_t target_clock(const struct rt_native_link *link)
{
    return rt_trace_target_time(&link->process.clock);
}

static void begin(struct rt_native_link *link)
{
    struct rt_native_process *process = &link->process;
    rt_tree_enlist(process->target);
    process->stint = RT_READING_STINT;
    rt_trace_clock_open(&process->clock, &process->target->handle);
    process->code = rt_native_code_open(process->target, process->settings);
    link->alive_at = rt_journal_now(journal_of(link));
    if (!process->code)
        run_out_of_memory(link);
}

static bool give_orders(struct rt_native_link *link, struct rt_rings *shared)
{
    const struct rt_settings *settings = link->process.settings;
    if (!link->serial++)
        begin(link);
    shared->orders = (struct rt_rings_orders){settings->trace,
                                              link->serial,
                                              rt_channel_waits_when_full(settings),
                                              link->process.clock.uses_ticks,
                                              settings->trace_stacks,
                                              settings->malloc_every};
    shared->heartbeat = target_clock(link);
    shared->should_stop = link->process.is_spoiled || link->channel_count >= CHANNEL_LIMIT;
    uint32_t offered = RT_STAGE_OFFERED;
    return atomic_compare_exchange_strong(&shared->stage, &offered, RT_STAGE_ORDERED) && !shared->should_stop;
}

static int consider(void *context, int fd, int number)
{
    struct rt_native_link *link = context;
    (void)number;
    struct rt_rings *shared = rt_channel_map_sized(fd, sizeof *shared);
    if (!shared)
        return 0;
    struct rt_native_channel *channel = NULL;
    /* A descriptor that the process offers after an exec is for its next link. */
    if (shared->stage == RT_STAGE_OFFERED && rt_handle_is_same_program(&link->process.target->handle) &&
        give_orders(link, shared)) {
        if (RT_RESERVE(link->channels, link->channel_capacity, link->channel_count + 1) ||
            !(channel = rt_allocate(1, sizeof *channel)))
            run_out_of_memory(link);
    }
    if (channel)
        (link->channels[link->channel_count++] = channel)->shared = shared;
    else
        munmap(shared, sizeof *shared);
    return 0;
}

void rt_native_link_answer(struct rt_native_link *link)
{
    rt_memfd_each(&link->process.target->handle, RT_RINGS_NAME, consider, link);
}

static struct rt_native_thread *find_thread(struct rt_native_link *link, uint32_t tid, uint64_t time)
{
    uint32_t position = rt_map_get(&link->by_tid, tid);
    if (position)
        return link->threads[position - 1];
    if (!tid || tid > INT32_MAX || link->thread_count == THREAD_LIMIT) {
        link->process.is_spoiled = true;
        return NULL;
    }
    struct rt_native_thread *thread = RT_RESERVE(link->threads, link->thread_capacity, link->thread_count + 1)
                                          ? NULL
                                          : rt_native_thread_open(&link->process, tid, time);
    if (thread)
        link->threads[link->thread_count++] = thread;
    if (!thread || rt_map_put(&link->by_tid, tid, (uint32_t)link->thread_count))
        run_out_of_memory(link);
    return thread;
}

static void learn_layout(struct rt_native_link *link, struct rt_native_channel *channel)
{
    const volatile struct rt_rings *shared = channel->shared;
    uint32_t role = shared->role;
    uint32_t count = shared->ring_count;
    if (role >= RT_ROLE_COUNT || !count || count > RT_RINGS_LIMIT || (count & (count - 1))) {
        link->process.is_spoiled = true;
        return;
    }
    channel->role = role;
    channel->ring_count = count;
    link->roles |= 1U << role;
}

static void look_at_ring(struct rt_native_link *link, struct rt_native_channel *channel, uint32_t index)
{
    struct rt_ring_reader *reader = &channel->readers[index];
    struct rt_ring *ring = &channel->shared->rings[index];
    uint32_t state = channel->shared->states[index];
    if (!reader->thread && state >= RT_RING_OPEN) {
        uint64_t capacity = RT_RINGS_SLOTS / channel->ring_count;
        struct rt_native_thread *thread = find_thread(link, *(volatile uint32_t *)&ring->tid,
                                                      rt_trace_time(&link->process.clock, ring->opened));
        *reader = (struct rt_ring_reader){.ring = ring,
                                          .slots = channel->shared->slots + index * capacity,
                                          .capacity = capacity,
                                          .role = channel->role};
        if (thread)
            rt_native_thread_add_reader(thread, reader);
        link->process.is_spoiled |= rt_channel_is_too_costly(&link->process.stint);
    }
    if (!reader->thread)
        return;
    reader->has_ended = state == RT_RING_ENDED;
    reader->head = atomic_load_explicit(&ring->head, memory_order_acquire);
    link->process.is_spoiled |= reader->head - reader->tail > reader->capacity;
}

static void look_at_channel(struct rt_native_link *link, struct rt_native_channel *channel)
{
    struct rt_rings *shared = channel->shared;
    if (!channel->ring_count && shared->stage >= RT_STAGE_TRACING)
        learn_layout(link, channel);
    for (uint32_t index = 0; index < channel->ring_count; index++)
        look_at_ring(link, channel, index);
    if (channel->ring_count && channel->role == RT_ROLE_CALLS && link->process.target->ruby)
        shared->should_stop = 1;
    link->process.has_lost_blocks |= shared->has_lost_blocks != 0;
    journal_of(link)->lost[RT_LOSS_TRACE_FULL] += rt_channel_gain(&channel->dropped, shared->dropped);
}

/* Gives the ring's pages back, and the ring to the next thread. */
static void free_ring(struct rt_native_channel *channel, uint32_t index, uint64_t time)
{
    struct rt_ring_reader *reader = &channel->readers[index];
    struct rt_ring *ring = reader->ring;
    madvise(reader->slots, reader->capacity * sizeof *reader->slots, MADV_REMOVE);
    rt_native_thread_remove_reader(reader, time);
    ring->head = ring->tail = 0;
    channel->shared->states[index] = RT_RING_FREE;
}

static void free_finished_rings(struct rt_native_link *link, struct rt_native_channel *channel)
{
    for (uint32_t index = 0; index < channel->ring_count; index++) {
        const struct rt_ring_reader *reader = &channel->readers[index];
        if (!reader->thread || reader->tail != reader->head)
            continue;
        if (reader->has_ended)
            free_ring(channel, index, rt_trace_time(&link->process.clock, reader->ring->ended));
        else if (reader->thread->is_dead)
            free_ring(channel, index, reader->thread->alive_at);
    }
}

/* With `time` 0, what is open ends with its thread's last event. */
static void close_channel(struct rt_native_link *link, size_t index, uint64_t time)
{
    struct rt_native_channel *channel = link->channels[index];
    struct rt_rings *shared = channel->shared;
    shared->should_stop = 1;
    for (struct rt_ring_reader *reader = channel->readers; reader < channel->readers + channel->ring_count;
         reader++)
        if (reader->thread)
            rt_native_thread_remove_reader(reader, time);
    link->waited += RT_MIN(shared->waited, UINT64_MAX / 2 / CHANNEL_LIMIT);
    if (channel->stage > RT_STAGE_DONE)
        link->early_end = channel->stage;
    madvise(shared->slots, sizeof shared->slots, MADV_REMOVE);
    munmap(shared, sizeof *shared);
    rt_free(channel);
    link->channels[index] = link->channels[--link->channel_count];
}

static bool is_gone(const struct rt_native_link *link, const struct rt_native_thread *thread)
{
    char path[32];
    snprintf(path, sizeof path, "task/%d", thread->traced->entry->tid);
    return faccessat(link->process.target->handle.directory, path, F_OK, 0) &&
           (errno == ENOENT || errno == ESRCH);
}

/* Before the rings are looked at, so that all of a dead thread's records are in them. */
static void take_attendance(struct rt_native_link *link, uint64_t now)
{
    bool asks_all = now >= link->next_attendance;
    if (asks_all)
        link->next_attendance = now + attendance_interval;
    for (size_t index = 0; index < link->thread_count; index++) {
        struct rt_native_thread *thread = link->threads[index];
        if (thread->is_dead ||
            !(asks_all || (!thread->readers && now < thread->alive_at + attendance_interval)))
            continue;
        thread->is_dead = is_gone(link, thread) && rt_handle_is_same_program(&link->process.target->handle);
        if (!thread->is_dead && asks_all)
            thread->alive_at = RT_MAX(thread->alive_at, link->alive_at);
    }
}

static void close_dead_threads(struct rt_native_link *link)
{
    for (size_t index = link->thread_count; index--;) {
        struct rt_native_thread *thread = link->threads[index];
        if (!thread->is_dead || thread->readers)
            continue;
        link->threads[index] = link->threads[--link->thread_count];
        if (rt_map_put(&link->by_tid, link->threads[index]->tid, (uint32_t)index + 1))
            run_out_of_memory(link);
        rt_map_remove(&link->by_tid, thread->tid);
        rt_native_thread_close(thread, thread->alive_at);
    }
}

/* Notes when a library is seen to wait for all to be read, or to have left. While Ruby's ring holds the
 * reading back, later requests wait their turn. */
static void take_requests(struct rt_native_link *link)
{
    bool is_held = link->asked_at && link->ruby_stamp;
    bool has_any = false;
    for (size_t index = 0; index < link->channel_count; index++) {
        struct rt_native_channel *channel = link->channels[index];
        channel->shared->heartbeat = target_clock(link);
        if (is_held)
            continue;
        channel->stage = channel->shared->stage;
        channel->requests = channel->shared->requests;
        has_any |= channel->requests != channel->requests_done || channel->stage > RT_STAGE_SETTLING;
    }
    if (!is_held)
        link->asked_at = has_any ? rt_trace_stamp(&link->process.clock) : 0;
}

static void finish_requests(struct rt_native_link *link)
{
    bool is_refreshed = false;
    for (size_t index = link->channel_count; index--;) {
        struct rt_native_channel *channel = link->channels[index];
        if (channel->stage > RT_STAGE_SETTLING) {
            close_channel(link, index, 0);
        } else if (channel->requests != channel->requests_done) {
            if (!is_refreshed)
                rt_native_code_refresh(link->process.code);
            is_refreshed = true;
            rt_native_code_publish(link->process.code, channel->shared);
            channel->shared->requests_done = channel->requests_done = channel->requests;
        }
    }
}

enum extent {
    A_CHUNK, /* until the writer has enough for one */
    UNTIL_NOW,
    EVERYTHING,
};

void rt_native_link_look(struct rt_native_link *link)
{
    struct rt_native_process *process = &link->process;
    link->next_stamp = link->channel_count ? 0 : UINT64_MAX;
    if (!link->channel_count)
        return;
    rt_stint_restart(&process->stint);
    rt_trace_clock_update(&process->clock, journal_of(link));
    for (size_t index = 0; index < link->channel_count && !process->is_spoiled; index++)
        look_at_channel(link, link->channels[index]);
    rt_trace_clock_update(&process->clock, journal_of(link));
}

static bool read_rings(struct rt_native_link *link, enum extent extent)
{
    struct rt_native_process *process = &link->process;
    take_requests(link);
    bool has_requests = link->asked_at;
    /* A thread's later records may be in a ring that has been looked at already. */
    uint64_t horizon = extent == EVERYTHING ? UINT64_MAX
                       : link->ruby_stamp   ? link->ruby_stamp
                                            : rt_trace_stamp(&process->clock);
    /* Ruby's feed may have just looked, but that was before the attendance that frees dead threads' rings. */
    rt_native_link_look(link);
    uint64_t slots = link->slots_read;
    link->slots_read = 0;
    for (size_t turn = 0; turn < link->thread_count; turn++) {
        if (extent == A_CHUNK && !has_requests && rt_writer_is_full(journal_of(link)->writer))
            break;
        slots += rt_native_thread_read(link->threads[(turn + link->rounds) % link->thread_count], horizon);
    }
    link->rounds++;
    for (size_t index = 0; index < link->channel_count; index++)
        free_finished_rings(link, link->channels[index]);
    if (!process->is_spoiled && (!link->ruby_stamp || horizon >= link->asked_at)) {
        finish_requests(link);
        link->asked_at = 0;
    }
    while (process->is_spoiled && link->channel_count)
        close_channel(link, 0, 0);
    return slots || has_requests;
}

static bool update(struct rt_native_link *link, enum extent extent)
{
    if (!link->channel_count && !link->thread_count)
        return false;
    uint64_t now = rt_journal_now(journal_of(link));
    if (rt_handle_is_same_program(&link->process.target->handle))
        link->alive_at = now;
    take_attendance(link, now);
    bool was_busy = read_rings(link, extent);
    close_dead_threads(link);
    return was_busy;
}

bool rt_native_link_drain(struct rt_native_link *link)
{
    return update(link, A_CHUNK);
}

void rt_native_link_read_until(struct rt_native_link *link, uint64_t stamp)
{
    if (stamp < link->next_stamp)
        return;
    link->next_stamp = UINT64_MAX;
    for (size_t index = 0; index < link->thread_count && !link->process.is_spoiled; index++) {
        link->slots_read += rt_native_thread_read(link->threads[index], stamp);
        uint64_t next = rt_native_thread_next_stamp(link->threads[index]);
        link->next_stamp = RT_MIN(link->next_stamp, next);
    }
}

void rt_native_link_settle(struct rt_native_link *link)
{
    update(link, UNTIL_NOW);
    for (size_t index = 0; index < link->thread_count; index++)
        if (!link->threads[index]->is_dead)
            rt_native_thread_settle(link->threads[index], link->alive_at);
}

void rt_native_link_begin_epoch(struct rt_native_link *link)
{
    if (link->process.code)
        rt_catalog_begin_epoch(&link->process.code->catalog, false);
    if (link->process.heap)
        rt_heap_begin_epoch(link->process.heap);
}

void rt_native_link_end_calls(struct rt_native_link *link)
{
    for (size_t index = 0; index < link->thread_count; index++)
        rt_native_thread_end_calls(link->threads[index], link->alive_at);
}

void rt_native_link_close(struct rt_native_link *link)
{
    update(link, EVERYTHING);
    while (link->channel_count)
        close_channel(link, 0, link->alive_at);
    for (size_t index = 0; index < link->thread_count; index++) {
        struct rt_native_thread *thread = link->threads[index];
        rt_native_thread_close(thread, thread->is_dead ? thread->alive_at : link->alive_at);
    }
    rt_channel_tell_outcome(link->process.target, link->process.is_spoiled, link->early_end, link->waited);
    rt_malloc_end(link);
    rt_native_code_close(link->process.code);
    rt_buffer_free(&link->process.payload);
    rt_map_free(&link->by_tid);
    rt_free(link->channels);
    rt_free(link->threads);
}
