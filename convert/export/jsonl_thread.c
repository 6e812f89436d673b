#include "jsonl_thread.h"

#include "budget.h"
#include "text.h"

#include <errno.h>

void rt_followed_forget_calls(struct rt_followed_thread *thread)
{
    for (size_t index = 0; index < thread->fiber_positions.count; index++)
        rt_free(thread->fibers[index].calls);
    rt_map_free(&thread->fiber_positions);
}

void rt_followed_free(struct rt_followed_thread *thread)
{
    rt_followed_forget_calls(thread);
    for (size_t index = 0; index < thread->span_capacity; index++)
        rt_buffer_free(&thread->spans[index].name);
    rt_map_free(&thread->span_positions);
    rt_free(thread->fibers);
    rt_free(thread->spans);
    *thread = (struct rt_followed_thread){0};
}

struct rt_followed_fiber *rt_followed_fiber(struct rt_followed_thread *thread, uint64_t id)
{
    uint32_t position = rt_map_get(&thread->fiber_positions, id);
    if (position)
        return &thread->fibers[position - 1];
    size_t count = thread->fiber_positions.count;
    if (RT_RESERVE(thread->fibers, thread->fiber_capacity, count + 1) ||
        rt_map_put(&thread->fiber_positions, id, (uint32_t)count + 1))
        return NULL;
    thread->fibers[count] = (struct rt_followed_fiber){id};
    return &thread->fibers[count];
}

int rt_followed_leave_fiber(struct rt_followed_thread *thread, uint64_t id)
{
    struct rt_map *positions = &thread->fiber_positions;
    uint32_t position = rt_map_get(positions, id);
    if (!position || thread->fibers[position - 1].depth)
        return 0;
    const struct rt_followed_fiber *last = &thread->fibers[positions->count - 1];
    if (rt_map_put(positions, last->id, position))
        return -ENOMEM;
    rt_free(thread->fibers[position - 1].calls);
    thread->fibers[position - 1] = *last;
    rt_map_remove(positions, id);
    return 0;
}

struct rt_followed_span *rt_followed_span(const struct rt_followed_thread *thread, uint64_t id)
{
    uint32_t position = rt_map_get(&thread->span_positions, id);
    return position ? &thread->spans[position - 1] : NULL;
}

int rt_followed_begin_span(struct rt_followed_thread *thread, uint64_t id, uint64_t begin,
                           struct rt_text name)
{
    struct rt_followed_span *span = rt_followed_span(thread, id);
    if (!span) {
        size_t count = thread->span_positions.count;
        if (RT_RESERVE(thread->spans, thread->span_capacity, count + 1) ||
            rt_map_put(&thread->span_positions, id, (uint32_t)count + 1))
            return -ENOMEM;
        span = &thread->spans[count];
    }
    span->id = id;
    span->begin = begin;
    span->name.size = 0;
    rt_text_decode(&span->name, name);
    return span->name.failed ? -ENOMEM : 0;
}

int rt_followed_end_span(struct rt_followed_thread *thread, struct rt_followed_span *span)
{
    struct rt_followed_span *last = &thread->spans[thread->span_positions.count - 1];
    if (rt_map_put(&thread->span_positions, last->id, (uint32_t)(span - thread->spans) + 1))
        return -ENOMEM;
    /* Its buffer stays in the array, for the next one. */
    struct rt_followed_span ended = *span;
    *span = *last;
    *last = ended;
    rt_map_remove(&thread->span_positions, ended.id);
    return 0;
}
