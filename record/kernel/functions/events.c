#include "kernel/functions/events.h"

#include "budget.h"
#include "kernel/error_names.h"

#include <errno.h>

struct making {
    struct rt_function_events *events;
    const struct rt_function_choice *choice;
    struct rt_writer *writer;
    uint64_t end; /* of the entry function, by the kernel's clock */
};

static uint32_t error_of(struct rt_writer *writer, const struct rt_function_call *call)
{
    if (!call->failure)
        return 0;
    return rt_writer_string(
        writer, rt_text_of(call->failure == RT_FAILURE_NULL ? "NULL" : rt_error_name(call->failure).text));
}

static struct rt_event *add_part(struct rt_function_events *events, enum rt_event_kind kind)
{
    struct rt_event *event = &events->items[events->count++];
    *event = (struct rt_event){kind, events->items->thread, events->items->time, .reserved = {0}};
    return event;
}

static struct rt_event *add_call(const struct making *making, const struct rt_function_frame *frame)
{
    struct rt_event *event = add_part(making->events, RT_EVENT_KERNEL_CALL);
    struct rt_place place =
        rt_places_name(making->choice->places, making->writer, frame->address,
                       frame->is_return_address ? RT_ADDRESS_RETURN : RT_ADDRESS_FUNCTION);
    event->kernel_call.place = place.stack;
    event->kernel_call.offset = place.offset;
    const struct rt_function_call *call = frame->call;
    if (!call)
        return event;
    const struct rt_signature *signature = &making->choice->followed.items[call->function].signature;
    struct rt_buffer *text = &making->events->text;
    rt_buffer_clear(text);
    rt_signature_put_arguments(signature, call, text);
    if (text->size && !text->failed)
        event->kernel_call.arguments =
            rt_writer_string(making->writer, (struct rt_text){text->bytes, text->size});
    if (!call->end)
        return event;
    /* The clock that BPF reads may step back by a few nanoseconds. */
    event->kernel_call.lead = making->end - RT_MIN(call->begin, making->end);
    event->kernel_call.duration = RT_MIN(call->end - RT_MIN(call->begin, call->end), event->kernel_call.lead);
    event->kernel_call.result = rt_signature_result(signature, call->result);
    event->kernel_call.result_kind = signature->result_kind;
    event->kernel_call.error = error_of(making->writer, call);
    return event;
}

static void add_branch(const struct making *making, const struct rt_raw_branch *branch)
{
    struct rt_places *places = making->choice->places;
    struct rt_place from = rt_places_name(places, making->writer, branch->from, RT_ADDRESS_EXACT);
    struct rt_place to = rt_places_name(places, making->writer, branch->to, RT_ADDRESS_EXACT);
    struct rt_event *event = add_part(making->events, RT_EVENT_BRANCH);
    event->branch.from = from.stack;
    event->branch.from_offset = from.offset;
    event->branch.to = to.stack;
    event->branch.to_offset = to.offset;
}

int rt_function_events_make(struct rt_function_events *events, const struct rt_function_group *group,
                            const struct rt_event *head, const struct rt_function_choice *choice,
                            struct rt_writer *writer)
{
    const struct making making = {events, choice, writer, group->entry->end};
    events->count = 0;
    if (RT_RESERVE(events->items, events->capacity,
                   1 + group->frame_count + group->call_count + group->branch_count))
        return -ENOMEM;
    struct rt_event *stack = &events->items[events->count++];
    *stack = *head;
    stack->kernel_stack.duration = making.end - RT_MIN(group->entry->begin, making.end);
    stack->kernel_stack.error = error_of(writer, group->entry);
    stack->kernel_stack.frames = (uint32_t)group->frame_count;
    stack->kernel_stack.calls = (uint32_t)group->call_count;
    stack->kernel_stack.branches = (uint32_t)group->branch_count;
    for (size_t index = 0; index < group->frame_count; index++)
        add_call(&making, &group->frames[index]);
    const struct rt_function_call *call = group->calls;
    for (size_t index = 0; index < group->call_count; index++, call = rt_call_after(call)) {
        struct rt_function_frame frame = {call, choice->followed.items[call->function].address};
        add_call(&making, &frame)->kernel_call.depth = call->depth;
    }
    for (size_t index = 0; index < group->branch_count; index++)
        add_branch(&making, &group->branches[index]);
    return 0;
}

void rt_function_events_free(struct rt_function_events *events)
{
    rt_free(events->items);
    rt_buffer_free(&events->text);
}
