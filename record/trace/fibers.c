#include "trace/fibers.h"

#include "agent/native/rings.h"
#include "budget.h"

enum {
    DEPTH_LIMIT = 1 << 22,
    DEEPEST_SHOWN = RT_MAX_DEPTH - 2,
    FEW_FIBERS = 4096
};

uint32_t rt_fibers_max_depth(const struct rt_settings *settings)
{
    return settings->max_depth ? RT_MIN(settings->max_depth, DEEPEST_SHOWN) : DEEPEST_SHOWN;
}

static struct rt_writer *writer_of(const struct rt_fibers *fibers)
{
    return fibers->catalog->journal->writer;
}

static void write_batch(struct rt_fibers *fibers)
{
    if (!fibers->batch_count || !fibers->current)
        return;
    struct rt_traced_thread *thread = fibers->current->thread;
    thread->has_calls = true;
    rt_writer_calls(writer_of(fibers), rt_traced_key(fibers->threads, thread), fibers->batch,
                    fibers->batch_count);
    fibers->catalog->journal->traced += fibers->batch_count;
    fibers->batch_count = 0;
}

static inline void emit(struct rt_fibers *fibers, uint64_t time, uint32_t method)
{
    fibers->batch[fibers->batch_count++] = (struct rt_call){time, method};
    if (fibers->batch_count == RT_CALL_BATCH)
        write_batch(fibers);
}

static void state_written_calls(struct rt_fibers *fibers, struct rt_fiber *fiber, uint64_t time)
{
    struct rt_writer *writer = writer_of(fibers);
    struct rt_event event = {RT_EVENT_CALL_STACK, .time = time, .call_stack = {fiber->id}};
    write_batch(fibers);
    for (const struct rt_open_call *call = fiber->calls + 1; call <= fiber->calls + fiber->written; call++)
        if (call->is_shown)
            event.call_stack.stack =
                rt_writer_stack(writer, event.call_stack.stack,
                                rt_writer_frame(writer, rt_catalog_method(fibers->catalog, call->name), 0));
    fiber->thread->has_calls = true;
    rt_traced_write(fibers->threads, fiber->thread, &event);
}

/* The implied calls at one position begin and end together. `other` is the next of them to do so, if any. */
static void write_implied(struct rt_fibers *fibers, struct rt_fiber *fiber, const struct rt_open_call *call,
                          const struct rt_open_call *other, uint64_t time)
{
    if (!other || !other->is_shown || other->position != call->position)
        state_written_calls(fibers, fiber, time);
}

static inline void write_next(struct rt_fibers *fibers, struct rt_fiber *fiber)
{
    const struct rt_open_call *call = &fiber->calls[++fiber->written];
    if (call->is_shown && call->is_implied)
        write_implied(fibers, fiber, call, fiber->written < fiber->depth ? call + 1 : NULL, call->start);
    else if (call->is_shown)
        emit(fibers, call->start, rt_catalog_method(fibers->catalog, call->name));
}

/* A caller has lasted at least as long as its callee, so the long ones come first. */
static void write_long_calls(struct rt_fibers *fibers, struct rt_fiber *fiber, uint64_t time)
{
    while (fiber->written < fiber->depth &&
           time >= fiber->calls[fiber->written + 1].start + fibers->min_duration)
        write_next(fibers, fiber);
}

static inline void pop(struct rt_fibers *fibers, struct rt_fiber *fiber, uint64_t time)
{
    if (fiber->written < fiber->depth)
        write_long_calls(fibers, fiber, time);
    if (fiber->written == fiber->depth) {
        const struct rt_open_call *call = &fiber->calls[fiber->written--];
        if (call->is_shown && call->is_implied)
            write_implied(fibers, fiber, call, call - 1, time);
        else if (call->is_shown)
            emit(fibers, time, 0);
    }
    fiber->depth--;
}

static inline void pop_above(struct rt_fibers *fibers, struct rt_fiber *fiber, uint32_t position,
                             uint64_t time)
{
    while (fiber->calls[fiber->depth].position > position)
        pop(fibers, fiber, time);
}

static inline bool push(struct rt_fibers *fibers, struct rt_fiber *fiber, uint32_t name, uint32_t position,
                        uint64_t time)
{
    if (fiber->depth + 2 > fiber->capacity &&
        (fiber->depth > DEPTH_LIMIT || RT_RESERVE(fiber->calls, fiber->capacity, fiber->depth + 2))) {
        fibers->failed = true;
        return false;
    }
    const struct rt_open_call *caller = &fiber->calls[fiber->depth++];
    bool is_wanted = caller->is_wanted | fibers->catalog->names[name].is_wanted;
    bool is_shown = is_wanted & (caller->shown_depth < fibers->max_depth);
    fiber->calls[fiber->depth] =
        (struct rt_open_call){time, position, name, caller->shown_depth + is_shown, is_shown, is_wanted};
    return true;
}

static inline void take_call(struct rt_fibers *fibers, struct rt_fiber *fiber, uint32_t value,
                             uint32_t position, uint64_t time)
{
    uint32_t below = ((value >> RT_NAME_BITS) + 1) * fibers->frame_words;
    pop_above(fibers, fiber, position - RT_MIN(position, below), time);
    uint32_t name = fibers->ring_names ? fibers->ring_names[value % RT_FUNCTION_IDS]
                                       : rt_catalog_name(fibers->catalog, value & ((1U << RT_NAME_BITS) - 1));
    if (push(fibers, fiber, name, position, time) && !fibers->min_duration)
        write_next(fibers, fiber);
}

static inline const struct rt_known_name *innermost_name(const struct rt_fibers *fibers,
                                                         const struct rt_fiber *fiber)
{
    return &fibers->catalog->names[fiber->calls[fiber->depth].name];
}

/* Up to 3.0 a method made by define_method reports its return from its caller's frame. */
static inline void take_return(struct rt_fibers *fibers, struct rt_fiber *fiber, bool may_be_gone,
                               uint32_t position, uint64_t time)
{
    if (may_be_gone && fiber->calls[fiber->depth].position == position + fibers->frame_words &&
        (innermost_name(fibers, fiber)->flags & RT_NAME_IS_BLOCK))
        pop(fibers, fiber, time);
    else
        pop_above(fibers, fiber, position - (position > 0), time);
}

/* A C method reports its return from its caller's frame, unless it is being unwound. */
static inline void take_c_return(struct rt_fibers *fibers, struct rt_fiber *fiber, bool may_be_there,
                                 uint32_t position, uint64_t time)
{
    pop_above(fibers, fiber, position + fibers->frame_words, time);
    uint32_t innermost = fiber->calls[fiber->depth].position;
    if (innermost > position || (may_be_there && innermost == position && fiber->depth))
        pop(fibers, fiber, time);
}

size_t rt_fibers_take(struct rt_fibers *fibers, const struct rt_trace_clock *clock,
                      const struct rt_slot *slots, size_t count, uint64_t *last_time)
{
    struct rt_fiber *fiber = fibers->current && fibers->current->is_known ? fibers->current : NULL;
    const struct rt_trace_clock own_clock = *clock;
    uint64_t time = *last_time;
    size_t index = 0;
    for (; index < count; index++) {
        const volatile struct rt_slot *slot = &slots[index];
        uint32_t tag = slot->tag;
        enum rt_record kind = rt_slot_kind(tag);
        uint32_t position = tag >> RT_RECORD_BITS;
        uint32_t value = slot->value;
        uint64_t stamp = slot->time;
        /* An agent that gives up leaves zeros, which would read as calls. */
        if (kind > RT_RECORD_C_RETURN || !stamp)
            break;
        uint64_t stamped = rt_trace_time(&own_clock, stamp);
        time = RT_MAX(time, stamped);
        if (!fiber)
            continue;
        if (kind <= RT_RECORD_C_CALL)
            take_call(fibers, fiber, value, position + (kind == RT_RECORD_C_CALL) * fibers->frame_words,
                      time);
        else if (kind == RT_RECORD_RETURN)
            take_return(fibers, fiber, value, position, time);
        else
            take_c_return(fibers, fiber, value, position, time);
    }
    if (fibers->current)
        fibers->current->thread->last_time = RT_MAX(fibers->current->thread->last_time, time);
    write_batch(fibers);
    *last_time = time;
    return index;
}

static void write_stack(struct rt_fibers *fibers, struct rt_fiber *fiber, uint64_t time)
{
    fiber->written = fiber->depth;
    state_written_calls(fibers, fiber, time);
}

/* Its calls are over, and didn't return. */
static void empty(struct rt_fibers *fibers, struct rt_fiber *fiber, uint64_t time, bool must_say)
{
    must_say |= fiber->calls[fiber->written].shown_depth > 0;
    fiber->depth = fiber->written = 0;
    if (must_say)
        write_stack(fibers, fiber, time);
}

static struct rt_fiber *find_fiber(struct rt_fibers *fibers, uint64_t context)
{
    uint32_t position = rt_map_get(&fibers->by_context, context);
    if (position)
        return fibers->list[position - 1];
    struct rt_fiber *fiber =
        RT_RESERVE(fibers->list, fibers->capacity, fibers->count + 1) ? NULL : rt_allocate(1, sizeof *fiber);
    if (!fiber || RT_RESERVE(fiber->calls, fiber->capacity, 2) ||
        rt_map_put(&fibers->by_context, context, (uint32_t)fibers->count + 1)) {
        fibers->failed = true;
        rt_free(fiber ? fiber->calls : NULL);
        rt_free(fiber);
        return NULL;
    }
    fiber->context = context;
    return fibers->list[fibers->count++] = fiber;
}

/* A call has no duration while its fiber is suspended. */
static void change_fiber(struct rt_fibers *fibers, struct rt_fiber *fiber, uint64_t time)
{
    struct rt_traced_thread *thread = fiber->thread;
    struct rt_fiber *previous = thread->fiber;
    if (previous && previous != fiber) {
        fibers->current = previous;
        write_long_calls(fibers, previous, time);
        write_batch(fibers);
        previous->suspended_at = time;
    }
    for (size_t index = fiber->written + 1; previous != fiber && index <= fiber->depth; index++)
        fiber->calls[index].start += time - RT_MIN(time, fiber->suspended_at);
    if (thread->fiber_id != fiber->id)
        rt_traced_write(fibers->threads, thread,
                        &(struct rt_event){RT_EVENT_FIBER, .time = time, .fiber = {fiber->id}});
    thread->fiber_id = fiber->id;
    fibers->current = thread->fiber = fiber;
}

void rt_fibers_switch(struct rt_fibers *fibers, struct rt_traced_thread *thread, uint64_t context,
                      unsigned flags, uint64_t time)
{
    struct rt_fiber *fiber = find_fiber(fibers, context);
    fibers->current = NULL;
    if (!fiber)
        return;
    bool is_new = !fiber->thread || fiber->thread != thread || (flags & RT_CONTEXT_NEW_FIBER);
    if (is_new && fiber->thread) {
        /* Ruby has freed the one that was at this address. */
        empty(fibers, fiber, fiber->thread == thread ? time : fiber->thread->last_time, false);
        if (fiber->thread->fiber == fiber)
            fiber->thread->fiber = NULL;
    }
    if (is_new) {
        /* One that was pruned has nothing open, and the agent still takes it for known. */
        fiber->is_known = (flags & RT_CONTEXT_NEW_FIBER) || (!fiber->thread && (flags & RT_CONTEXT_KNOWN));
        fiber->thread = thread;
        fiber->id = thread->fiber_count++;
    }
    change_fiber(fibers, fiber, time);
    if (is_new && fiber->is_known && thread->had_loss)
        write_stack(fibers, fiber, time);
}

void rt_fibers_set_open_calls(struct rt_fibers *fibers, const struct rt_open_call_record *calls, size_t count,
                              uint64_t time)
{
    struct rt_fiber *fiber = fibers->current;
    if (!fiber || fiber->is_known)
        return;
    for (size_t index = 0; index < count; index++) {
        uint32_t name = calls[index].name;
        if (calls[index].position > fiber->calls[fiber->depth].position)
            push(fibers, fiber, fibers->ring_names ? name : rt_catalog_name(fibers->catalog, name),
                 calls[index].position, time);
    }
    fiber->is_known = true;
    write_stack(fibers, fiber, time);
}

void rt_fibers_imply(struct rt_fibers *fibers, const uint32_t *names, size_t count, uint32_t position,
                     uint64_t time)
{
    struct rt_fiber *fiber = fibers->current;
    if (!fiber || !fiber->is_known || !position)
        return;
    pop_above(fibers, fiber, position - 1, time);
    for (size_t index = 0; index < count && push(fibers, fiber, names[index], position, time); index++)
        fiber->calls[fiber->depth].is_implied = true;
    write_long_calls(fibers, fiber, time);
    write_batch(fibers);
}

void rt_fibers_settle(struct rt_fibers *fibers, uint64_t time)
{
    struct rt_fiber *current = fibers->current;
    for (size_t index = 0; fibers->min_duration && index < fibers->threads->count; index++) {
        const struct rt_traced_thread *thread = fibers->threads->list[index];
        fibers->current = thread->fiber;
        if (fibers->current)
            write_long_calls(fibers, fibers->current, rt_traced_until(thread, time));
        write_batch(fibers);
    }
    fibers->current = current;
}

void rt_fibers_forget(struct rt_fibers *fibers, uint64_t time, bool is_loss)
{
    rt_fibers_settle(fibers, time);
    for (size_t index = 0; index < fibers->count; index++) {
        struct rt_fiber *fiber = fibers->list[index];
        if (is_loss)
            fiber->written = 0;
        /* After a loss the capture shows [lost] until it is told otherwise. */
        empty(fibers, fiber, rt_traced_until(fiber->thread, time),
              !is_loss && fiber->thread->had_loss && fiber == fiber->thread->fiber);
        fiber->is_known = false;
    }
    fibers->current = NULL;
    for (size_t index = 0; is_loss && index < fibers->threads->count; index++) {
        struct rt_traced_thread *thread = fibers->threads->list[index];
        struct rt_event event = {RT_EVENT_LOST, .time = rt_traced_until(thread, time)};
        if (!thread->has_calls)
            continue;
        event.lost.reason =
            rt_writer_string(writer_of(fibers), rt_text_of(rt_loss_reasons[RT_LOSS_TRACE_FULL].name));
        thread->had_loss = true;
        rt_traced_write(fibers->threads, thread, &event);
    }
}

void rt_fibers_prune(struct rt_fibers *fibers, bool has_leavers)
{
    bool has_many = fibers->count > 2 * fibers->count_when_pruned + FEW_FIBERS;
    if (!has_leavers && !has_many)
        return;
    rt_map_free(&fibers->by_context);
    size_t kept = 0;
    for (size_t index = 0; index < fibers->count; index++) {
        struct rt_fiber *fiber = fibers->list[index];
        if (fiber->thread->is_leaving ||
            (has_many && !fiber->depth && fiber->id && fiber != fiber->thread->fiber)) {
            fibers->current = fibers->current == fiber ? NULL : fibers->current;
            rt_free(fiber->calls);
            rt_free(fiber);
        } else {
            fibers->list[kept++] = fiber;
            fibers->failed |= rt_map_put(&fibers->by_context, fiber->context, (uint32_t)kept) != 0;
        }
    }
    fibers->count = kept;
    if (has_many)
        fibers->count_when_pruned = kept;
}

void rt_fibers_rename(struct rt_fibers *fibers, struct rt_catalog *to)
{
    for (size_t index = 0; index < fibers->count; index++) {
        struct rt_fiber *fiber = fibers->list[index];
        for (struct rt_open_call *call = fiber->calls + 1; call <= fiber->calls + fiber->depth; call++)
            call->name = rt_catalog_copy_name(to, fibers->catalog, call->name);
    }
    fibers->catalog = to;
}

void rt_fibers_free(struct rt_fibers *fibers)
{
    rt_free(fibers->list);
    rt_map_free(&fibers->by_context);
}
