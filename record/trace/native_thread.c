#include "trace/native_thread.h"

#include "budget.h"
#include "malloc/feed.h"
#include "trace/channels.h"

enum {
    SLOTS_PER_STEP = 16 << 10, /* between two reports of progress to the agent */
    OPEN_CALLS_LIMIT = 32 << 20,
    READER_LIMIT = 4096, /* one for each library, and the rings that the thread has just given back */
};

static struct rt_journal *journal_of(const struct rt_native_thread *thread)
{
    return thread->process->target->tree->journal;
}

struct rt_native_thread *rt_native_thread_open(struct rt_native_process *process, uint32_t tid, uint64_t time)
{
    struct rt_native_thread *thread = rt_allocate(1, sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (struct rt_native_thread){process, tid, .alive_at = time,
                                        .threads = {process->settings, process->target, time}};
    thread->traced = rt_traced_add_task(&thread->threads, tid, time);
    if (thread->traced) {
        thread->traced->last_time = time;
        return thread;
    }
    rt_traced_free(&thread->threads);
    rt_free(thread);
    return NULL;
}

void rt_native_thread_close(struct rt_native_thread *thread, uint64_t time)
{
    thread->traced->last_time = RT_MAX(thread->traced->last_time, time);
    rt_traced_choose_leavers(&thread->threads, time, true);
    if (thread->fibers) {
        rt_fibers_prune(thread->fibers, true);
        rt_fibers_free(thread->fibers);
    }
    if (thread->is_dead)
        rt_roll_note_death(thread->traced->entry, thread->traced->last_time);
    rt_traced_prune(&thread->threads, time);
    rt_traced_free(&thread->threads);
    rt_buffer_free(&thread->open_calls);
    rt_free(thread->fibers);
    rt_free(thread);
}

static void take_name_of_thread(const struct rt_ring_reader *reader)
{
    char name[sizeof reader->ring->name];
    memcpy(name, reader->ring->name, sizeof name);
    rt_roll_name(reader->thread->traced->entry, (struct rt_text){name, strnlen(name, sizeof name)}, false);
}

static bool prepare_for_calls(struct rt_native_thread *thread, struct rt_ring_reader *reader)
{
    struct rt_catalog *catalog = &thread->process->code->catalog;
    const struct rt_settings *settings = thread->process->settings;
    if (!thread->fibers && (thread->fibers = rt_allocate(1, sizeof *thread->fibers)))
        *thread->fibers = (struct rt_fibers){&thread->threads, catalog, settings->min_duration,
                                             rt_fibers_max_depth(settings), 1};
    reader->names = rt_allocate(RT_FUNCTION_IDS, sizeof *reader->names);
    for (size_t id = 0; reader->names && id < RT_FUNCTION_IDS; id++)
        reader->names[id] = catalog->unknown;
    return thread->fibers && reader->names;
}

void rt_native_thread_add_reader(struct rt_native_thread *thread, struct rt_ring_reader *reader)
{
    reader->thread = thread;
    reader->next = thread->readers;
    thread->readers = reader;
    take_name_of_thread(reader);
    thread->process->is_spoiled |= ++thread->reader_count > READER_LIMIT;
    if (reader->role == RT_ROLE_CALLS && !prepare_for_calls(thread, reader))
        thread->process->is_spoiled = journal_of(thread)->is_out_of_memory = true;
}

static bool has_reader_for(const struct rt_native_thread *thread, enum rt_role role)
{
    for (const struct rt_ring_reader *reader = thread->readers; reader; reader = reader->next)
        if (reader->role == role)
            return true;
    return false;
}

void rt_native_thread_end_calls(struct rt_native_thread *thread, uint64_t time)
{
    if (thread->fibers)
        rt_fibers_forget(thread->fibers, time, false);
}

void rt_native_thread_remove_reader(struct rt_ring_reader *reader, uint64_t time)
{
    struct rt_native_thread *thread = reader->thread;
    take_name_of_thread(reader);
    struct rt_ring_reader **link = &thread->readers;
    while (*link != reader)
        link = &(*link)->next;
    *link = reader->next;
    thread->reader_count--;
    thread->alive_at = RT_MAX(thread->alive_at, time);
    if (reader->role == RT_ROLE_CALLS && !has_reader_for(thread, RT_ROLE_CALLS))
        rt_native_thread_end_calls(thread, time);
    rt_free(reader->names);
    *reader = (struct rt_ring_reader){0};
}

static bool read_number(const struct rt_buffer *payload, size_t index, uint64_t *number)
{
    if (payload->size / sizeof *number <= index)
        return false;
    memcpy(number, payload->bytes + index * sizeof *number, sizeof *number);
    return true;
}

static bool take_open_calls(struct rt_native_thread *thread, bool has_more, uint64_t time)
{
    struct rt_native_process *process = thread->process;
    struct rt_buffer *calls = &thread->open_calls;
    uint64_t function;
    for (size_t index = 0; read_number(&process->payload, index, &function); index++) {
        struct rt_open_call_record call = {rt_native_code_name(process->code, function),
                                           rt_call_position(calls->size / sizeof call + 1)};
        rt_buffer_put(calls, &call, sizeof call);
    }
    if (has_more || calls->failed)
        return !calls->failed && calls->size < OPEN_CALLS_LIMIT;
    size_t count = calls->size / sizeof(struct rt_open_call_record);
    bool is_first = !thread->fibers->count;
    rt_fibers_switch(thread->fibers, thread->traced, 1, is_first && !count ? RT_CONTEXT_NEW_FIBER : 0, time);
    rt_fibers_set_open_calls(thread->fibers, (const void *)calls->bytes, count, time);
    rt_buffer_free(calls);
    return true;
}

static bool take_callers(struct rt_native_thread *thread, uint32_t position, uint64_t time)
{
    struct rt_native_code *code = thread->process->code;
    struct rt_stack_record record;
    if (!position || !rt_native_code_unwind(code, &thread->process->payload, &record))
        return false;
    size_t count = rt_native_code_list_callers(code, &record);
    rt_fibers_imply(thread->fibers, code->callers, count, position - 1, time);
    return true;
}

static bool take_from_hooks(struct rt_ring_reader *reader, unsigned kind, uint32_t value)
{
    struct rt_native_thread *thread = reader->thread;
    struct rt_native_process *process = thread->process;
    uint64_t function;
    if (process->target->ruby)
        return true;
    thread->fibers->ring_names = reader->names;
    switch (kind) {
    case RT_RECORD_NAME:
        if (value >= RT_FUNCTION_IDS || !read_number(&process->payload, 0, &function))
            return false;
        reader->names[value] = rt_native_code_name(process->code, function);
        return true;
    case RT_RECORD_OPEN_CALLS:
        return take_open_calls(thread, value, reader->time);
    case RT_RECORD_CALLERS:
        return take_callers(thread, value, reader->time);
    case RT_RECORD_LOSS:
        rt_buffer_free(&thread->open_calls);
        rt_fibers_forget(thread->fibers, reader->time, true);
        return true;
    default:
        return false;
    }
}

static bool take_from_collector(struct rt_ring_reader *reader, unsigned kind, uint32_t value)
{
    struct rt_native_thread *thread = reader->thread;
    const struct rt_buffer *payload = &thread->process->payload;
    uint64_t number;
    (void)value;
    if (kind == RT_RECORD_LOSS || thread->process->target->is_paused) {
        rt_traced_abandon_spans(&thread->threads, reader->time);
        return true;
    }
    if (kind < RT_RECORD_SPAN_BEGIN || kind > RT_RECORD_COUNTER || !read_number(payload, 0, &number))
        return false;
    /* Ruby counts its spans from 1. */
    if (kind <= RT_RECORD_SPAN_END)
        number |= UINT64_C(1) << 63;
    rt_traced_say(&thread->threads, thread->traced, kind, number,
                  (struct rt_text){payload->bytes + sizeof number, payload->size - sizeof number},
                  reader->time);
    return true;
}

static bool read_record(struct rt_ring_reader *reader)
{
    static bool (*const takers[RT_ROLE_COUNT])(struct rt_ring_reader *, unsigned, uint32_t) = {
        [RT_ROLE_CALLS] = take_from_hooks,
        [RT_ROLE_COLLECTOR] = take_from_collector,
        [RT_ROLE_MALLOC] = rt_malloc_take,
    };
    struct rt_native_process *process = reader->thread->process;
    struct rt_traced_thread *traced = reader->thread->traced;
    struct rt_slot slot;
    if (!rt_channel_take_record(reader->slots, reader->capacity, &reader->tail, reader->head, &slot,
                                &process->payload))
        return false;
    uint64_t time = rt_trace_time(&process->clock, slot.time);
    reader->time = RT_MAX(reader->time, time);
    traced->last_time = RT_MAX(traced->last_time, time);
    return takers[reader->role](reader, rt_slot_kind(slot.tag), slot.value);
}

static const volatile struct rt_slot *next_slot(const struct rt_ring_reader *reader)
{
    return &reader->slots[reader->tail & (reader->capacity - 1)];
}

/* Calls have a lane to themselves, so a run of them needn't take turns with the other rings' records. */
static bool read_calls(struct rt_ring_reader *reader)
{
    struct rt_fibers *fibers = reader->thread->fibers;
    uint64_t index = reader->tail & (reader->capacity - 1);
    uint64_t count = RT_MIN(reader->head - reader->tail, reader->capacity - index);
    fibers->ring_names = reader->names;
    size_t taken = rt_fibers_take(fibers, &reader->thread->process->clock, reader->slots + index,
                                  RT_MIN(count, SLOTS_PER_STEP), &reader->time);
    reader->tail += taken;
    return taken;
}

static struct rt_ring_reader *earliest(const struct rt_native_thread *thread, uint64_t horizon)
{
    struct rt_ring_reader *found = NULL;
    for (struct rt_ring_reader *reader = thread->readers; reader; reader = reader->next) {
        uint64_t stamp = reader->tail == reader->head ? UINT64_MAX : next_slot(reader)->time;
        /* A library that gives up wipes its rings. */
        if (reader->tail != reader->head && stamp && stamp <= horizon) {
            horizon = stamp;
            found = reader;
        }
    }
    return found;
}

uint64_t rt_native_thread_next_stamp(const struct rt_native_thread *thread)
{
    const struct rt_ring_reader *reader = earliest(thread, UINT64_MAX);
    return reader ? next_slot(reader)->time : UINT64_MAX;
}

uint64_t rt_native_thread_read(struct rt_native_thread *thread, uint64_t horizon)
{
    struct rt_native_process *process = thread->process;
    uint64_t slots = 0;
    for (struct rt_ring_reader *reader; !process->is_spoiled && (reader = earliest(thread, horizon));) {
        uint64_t tail = reader->tail;
        bool is_call =
            reader->role == RT_ROLE_CALLS && rt_slot_kind(next_slot(reader)->tag) <= RT_RECORD_C_RETURN;
        process->is_spoiled = !(is_call ? read_calls(reader) : read_record(reader)) ||
                              (thread->fibers && (thread->fibers->failed || process->code->catalog.failed)) ||
                              rt_channel_is_too_costly(&process->stint);
        atomic_store_explicit(&reader->ring->tail, reader->tail, memory_order_release);
        slots += reader->tail - tail;
    }
    return slots;
}

void rt_native_thread_settle(struct rt_native_thread *thread, uint64_t time)
{
    if (thread->fibers)
        rt_fibers_settle(thread->fibers, time);
    rt_traced_check_open_spans(&thread->threads, time);
}
