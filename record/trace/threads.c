#include "trace/threads.h"

#include "budget.h"
#include "target/task.h"

enum {
    SPAN_LIMIT = 1 << 15
};

static struct rt_journal *journal_of(const struct rt_traced_threads *threads)
{
    return threads->target->tree->journal;
}

static struct rt_traced_thread *look_up(const struct rt_traced_threads *threads, const struct rt_map *map,
                                        uint64_t key)
{
    uint32_t position = rt_map_get(map, key);
    return position ? threads->list[position - 1] : NULL;
}

static void index_as(struct rt_traced_threads *threads, struct rt_map *map, uint64_t key, size_t position)
{
    if (key && rt_map_put(map, key, (uint32_t)position))
        journal_of(threads)->is_out_of_memory = true;
}

static struct rt_traced_thread *adopt(struct rt_traced_threads *threads, struct rt_roll_entry *entry,
                                      enum rt_holder holder)
{
    struct rt_traced_thread *thread =
        !entry || RT_RESERVE(threads->list, threads->capacity, threads->count + 1)
            ? NULL
            : rt_allocate(1, sizeof *thread);
    if (!thread) {
        journal_of(threads)->is_out_of_memory = true;
        return NULL;
    }
    *thread = (struct rt_traced_thread){entry, holder};
    return threads->list[threads->count++] = thread;
}

static struct rt_traced_thread *add(struct rt_traced_threads *threads, uint64_t address, bool is_new,
                                    uint64_t time)
{
    struct rt_roll *roll = &threads->target->roll;
    struct rt_traced_thread *thread = adopt(threads,
                                            is_new ? rt_roll_claim_new(roll, address, time, threads->since)
                                                   : rt_roll_claim(roll, address, RT_HELD_BY_TRACER, time),
                                            RT_HELD_BY_TRACER);
    if (!thread)
        return NULL;
    index_as(threads, &threads->by_address, address, threads->count);
    if (address == threads->main_thread)
        rt_roll_name(thread->entry, rt_text_of("main"), false);
    return thread;
}

static int note_task(void *context, pid_t tid)
{
    struct rt_traced_threads *threads = context;
    struct rt_task task;
    if (rt_task_open(&task, &threads->target->handle, tid) == 0)
        index_as(threads, &threads->host_tids, (uint64_t)task.namespace_tid, (size_t)tid);
    rt_task_close(&task);
    return 0;
}

/* 0 for a thread in a container that is gone already. */
static pid_t host_tid(struct rt_traced_threads *threads, uint32_t tid)
{
    const struct rt_handle *process = &threads->target->handle;
    if (!process->status.namespace_depth)
        return (pid_t)tid;
    if (!rt_map_get(&threads->host_tids, tid))
        rt_procfs_each_task(process->directory, note_task, threads);
    return (pid_t)rt_map_get(&threads->host_tids, tid);
}

struct rt_traced_thread *rt_traced_find(struct rt_traced_threads *threads,
                                        const struct rt_context_record *record, bool is_new, uint64_t time)
{
    struct rt_traced_thread *thread = look_up(threads, &threads->by_address, record->thread);
    if (!thread || (is_new && thread->has_begun))
        thread = add(threads, record->thread, is_new, time);
    if (!thread)
        return NULL;
    if (!thread->has_begun && record->tid && !thread->entry->namespace_tid)
        rt_roll_place(thread->entry, host_tid(threads, record->tid), (pid_t)record->tid);
    thread->has_begun = true;
    thread->last_time = RT_MAX(thread->last_time, time);
    return thread;
}

struct rt_traced_thread *rt_traced_add_task(struct rt_traced_threads *threads, uint32_t tid, uint64_t time)
{
    struct rt_roll_entry *entry = rt_roll_claim_task(&threads->target->roll, host_tid(threads, tid),
                                                     (pid_t)tid, RT_HELD_BY_NATIVE, time);
    rt_map_free(&threads->host_tids);
    return adopt(threads, entry, RT_HELD_BY_NATIVE);
}

void rt_traced_write(struct rt_traced_threads *threads, struct rt_traced_thread *thread,
                     struct rt_event *event)
{
    thread->last_time = RT_MAX(thread->last_time, event->time);
    event->thread = rt_traced_key(threads, thread);
    rt_writer_event(journal_of(threads)->writer, event);
}

void rt_traced_take_turn(struct rt_traced_threads *threads, const struct rt_side_slot *slot, uint64_t time)
{
    static const enum rt_state states[RT_TURN_COUNT] = {RT_STATE_GVL_WAIT, RT_STATE_CPU, RT_STATE_BLOCKED,
                                                        RT_STATE_BLOCKED};
    struct rt_traced_thread *thread = slot->thread ? look_up(threads, &threads->by_address, slot->thread)
                                                   : look_up(threads, &threads->by_handle, slot->handle);
    if (slot->thread && (!thread || thread->has_exited))
        thread = add(threads, slot->thread, thread != NULL, time);
    if (!thread || thread->has_exited || slot->turn >= RT_TURN_COUNT)
        return;
    if (slot->thread) {
        thread->handle = slot->handle;
        index_as(threads, &threads->by_handle, slot->handle, rt_map_get(&threads->by_address, slot->thread));
    }
    thread->last_time = RT_MAX(thread->last_time, time);
    if (slot->turn == RT_TURN_EXITED) {
        thread->has_exited = thread->has_begun = true;
        rt_roll_note_death(thread->entry, time);
    }
    if (thread->has_exited || (thread->has_state && thread->state == states[slot->turn]))
        return;
    thread->has_state = true;
    thread->state = states[slot->turn];
    journal_of(threads)->traced++;
    rt_traced_write(threads, thread,
                    &(struct rt_event){RT_EVENT_THREAD_STATE, .time = time, .state = {thread->state}});
}

static void forget_state(struct rt_traced_threads *threads, struct rt_traced_thread *thread, uint64_t time)
{
    if (thread->has_state)
        rt_traced_write(threads, thread,
                        &(struct rt_event){RT_EVENT_THREAD_STATE, .time = rt_traced_until(thread, time),
                                           .state = {thread->state, .unknown = 1}});
    thread->has_state = false;
}

void rt_traced_forget_states(struct rt_traced_threads *threads, uint64_t time)
{
    for (size_t index = 0; index < threads->count; index++)
        forget_state(threads, threads->list[index], time);
}

static bool check_if_slow(struct rt_traced_threads *threads, const struct rt_open_span *span, uint64_t time)
{
    uint64_t limit = threads->settings->slower_than;
    bool is_slow = limit && time > span->begin + limit;
    journal_of(threads)->saw_slow_span |= is_slow;
    return is_slow;
}

void rt_traced_check_open_spans(struct rt_traced_threads *threads, uint64_t time)
{
    /* Any later, and its beginning might be gone from the flight recorder by the time of the dump. */
    uint64_t patience = threads->settings->last / 2;
    for (size_t index = 0; threads->settings->slower_than && index < threads->span_count; index++) {
        struct rt_open_span *span = &threads->spans[index];
        if (!span->has_hung && time > span->begin + patience)
            span->has_hung = check_if_slow(threads, span, time);
    }
}

static void abandon(struct rt_traced_threads *threads, const struct rt_open_span *span, uint64_t time)
{
    check_if_slow(threads, span, rt_traced_until(span->thread, time));
    rt_traced_write(threads, span->thread,
                    &(struct rt_event){RT_EVENT_SPAN_END, .time = rt_traced_until(span->thread, time),
                                       .span_end = {span->id, .unfinished = 1}});
}

static void remove_spans(struct rt_traced_threads *threads, size_t index, size_t count)
{
    threads->span_count -= count;
    memmove(threads->spans + index, threads->spans + index + count,
            (threads->span_count - index) * sizeof *threads->spans);
}

static void begin_span(struct rt_traced_threads *threads, struct rt_traced_thread *thread, uint64_t id,
                       uint32_t name, uint64_t time)
{
    /* So many are open only in fibers that will never run again. */
    if (threads->span_count == SPAN_LIMIT) {
        for (size_t index = 0; index < SPAN_LIMIT / 2; index++)
            abandon(threads, &threads->spans[index], time);
        remove_spans(threads, 0, SPAN_LIMIT / 2);
    }
    if (RT_RESERVE(threads->spans, threads->span_capacity, threads->span_count + 1)) {
        journal_of(threads)->is_out_of_memory = true;
        return;
    }
    threads->spans[threads->span_count++] = (struct rt_open_span){id, thread, time};
    rt_traced_write(threads, thread,
                    &(struct rt_event){RT_EVENT_SPAN_BEGIN, .time = time, .span_begin = {id, .name = name}});
}

/* Does nothing if the span's beginning wasn't recorded. */
static void end_span(struct rt_traced_threads *threads, uint64_t id, uint32_t name, uint64_t time)
{
    for (size_t index = threads->span_count; index--;) {
        if (threads->spans[index].id != id)
            continue;
        check_if_slow(threads, &threads->spans[index], time);
        rt_traced_write(threads, threads->spans[index].thread,
                        &(struct rt_event){RT_EVENT_SPAN_END, .time = time, .span_end = {id, name}});
        remove_spans(threads, index, 1);
        return;
    }
}

void rt_traced_say(struct rt_traced_threads *threads, struct rt_traced_thread *thread, enum rt_record kind,
                   uint64_t number, struct rt_text text, uint64_t time)
{
    uint32_t string = rt_writer_string(journal_of(threads)->writer, text);
    struct rt_event event = {.time = time};
    journal_of(threads)->traced++;
    if (kind == RT_RECORD_SPAN_BEGIN) {
        begin_span(threads, thread, number, string, time);
    } else if (kind == RT_RECORD_SPAN_END) {
        end_span(threads, number, string, time);
    } else if (kind == RT_RECORD_MARK) {
        event.kind = RT_EVENT_MARK;
        event.mark.name = string;
    } else if (kind == RT_RECORD_LOG) {
        event.kind = RT_EVENT_LOG;
        event.log.text = string;
    } else {
        event.kind = RT_EVENT_COUNTER;
        event.counter.name = string;
        memcpy(&event.counter.value, &number, sizeof number);
    }
    if (event.kind)
        rt_traced_write(threads, thread, &event);
}

void rt_traced_abandon_spans(struct rt_traced_threads *threads, uint64_t time)
{
    while (threads->span_count)
        abandon(threads, &threads->spans[--threads->span_count], time);
}

bool rt_traced_choose_leavers(struct rt_traced_threads *threads, uint64_t time, bool is_final)
{
    bool has_any = false;
    for (size_t index = 0; index < threads->count; index++) {
        struct rt_traced_thread *thread = threads->list[index];
        has_any |= thread->is_leaving = is_final || thread->entry->dead_by <= time;
    }
    return has_any;
}

void rt_traced_prune(struct rt_traced_threads *threads, uint64_t time)
{
    size_t kept = 0;
    for (size_t index = 0; index < threads->span_count; index++) {
        if (threads->spans[index].thread->is_leaving)
            abandon(threads, &threads->spans[index], time);
        else
            threads->spans[kept++] = threads->spans[index];
    }
    threads->span_count = kept;
    rt_map_free(&threads->by_address);
    rt_map_free(&threads->by_handle);
    rt_map_free(&threads->host_tids);
    kept = 0;
    for (size_t index = 0; index < threads->count; index++) {
        struct rt_traced_thread *thread = threads->list[index];
        if (thread->is_leaving) {
            rt_roll_release(thread->entry, thread->holder, rt_traced_until(thread, time));
            rt_free(thread);
            continue;
        }
        threads->list[kept++] = thread;
        index_as(threads, &threads->by_address, thread->entry->address, kept);
        index_as(threads, &threads->by_handle, thread->handle, kept);
    }
    threads->count = kept;
}

void rt_traced_free(struct rt_traced_threads *threads)
{
    rt_free(threads->list);
    rt_free(threads->spans);
}
