#include "events.h"

#include "budget.h"

// clang-format off
#define FIELD(type, member) {RT_FIELD_##type, offsetof(struct rt_event, member)}

const struct rt_kind rt_kinds[RT_KIND_COUNT] = {
    [RT_EVENT_RETURN] = {"return", RT_LANE_CODE, RT_OWNER_THREAD},
    [RT_EVENT_SAMPLE] = {"sample", RT_LANE_SAMPLES, RT_OWNER_THREAD,
        {FIELD(TIME, sample.begin), FIELD(TIME, sample.weight), FIELD(STACK, sample.stack),
         FIELD(STATE, sample.state), FIELD(32, sample.count)}},
    [RT_EVENT_CALL_STACK] = {"call_stack", RT_LANE_CODE, RT_OWNER_THREAD,
        {FIELD(64, call_stack.fiber), FIELD(STACK, call_stack.stack), FIELD(FLAG, call_stack.restated)}},
    [RT_EVENT_FIBER] = {"fiber", RT_LANE_CODE, RT_OWNER_THREAD,
        {FIELD(64, fiber.id), FIELD(FLAG, fiber.restated)}},
    [RT_EVENT_GC] = {"gc", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(TIME, gc.duration), FIELD(TIME, gc.mark), FIELD(TIME, gc.sweep), FIELD(64, gc.cycle),
         FIELD(32, gc.flags), FIELD(STRING, gc.reason), FIELD(STACK, gc.stack)}},
    [RT_EVENT_THREAD_START] = {"thread_start", RT_LANE_STATE, RT_OWNER_THREAD},
    [RT_EVENT_THREAD_EXIT] = {"thread_exit", RT_LANE_SAMPLES, RT_OWNER_THREAD},
    [RT_EVENT_THREAD_STATE] = {"thread_state", RT_LANE_STATE, RT_OWNER_THREAD,
        {FIELD(STATE, state.state), FIELD(FLAG, state.restated), {RT_FIELD_UNUSED},
         FIELD(FLAG, state.unknown)}},
    [RT_EVENT_PROCESS_EXIT] = {"process_exit", RT_LANE_STATE, RT_OWNER_RECORDING,
        {FIELD(32, process_exit.process), FIELD(EXIT_KIND, process_exit.kind), FIELD(32, process_exit.value)}},
    [RT_EVENT_LOST] = {"lost", RT_LANE_CODE, RT_OWNER_EITHER,
        {FIELD(TIME, lost.count), FIELD(STRING, lost.reason)}},
    [RT_EVENT_NOTICE] = {"notice", RT_LANE_CODE, RT_OWNER_RECORDING, {FIELD(STRING, notice.text)}},
    [RT_EVENT_END] = {"end", RT_LANE_SAMPLES, RT_OWNER_RECORDING, {FIELD(STRING, end.reason)}},
    [RT_EVENT_RAISE] = {"raise", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(STRING, raise.class_name), FIELD(STACK, raise.stack)}},
    [RT_EVENT_ALLOC] = {"alloc", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(TIME, alloc.weight), FIELD(STRING, alloc.class_name), FIELD(STACK, alloc.stack)}},
    [RT_EVENT_RETAINED] = {"retained", RT_LANE_POINTS, RT_OWNER_RECORDING,
        {FIELD(TIME, retained.weight), FIELD(STRING, retained.class_name), FIELD(STACK, retained.stack),
         FIELD(32, retained.process), FIELD(32, retained.thread)}},
    [RT_EVENT_SPAN_BEGIN] = {"span_begin", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(64, span_begin.id), FIELD(TIME, span_begin.earlier), FIELD(STRING, span_begin.name),
         FIELD(FLAG, span_begin.restated)}},
    [RT_EVENT_SPAN_END] = {"span_end", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(64, span_end.id), FIELD(STRING, span_end.name), FIELD(FLAG, span_end.unfinished)}},
    [RT_EVENT_MARK] = {"mark", RT_LANE_POINTS, RT_OWNER_THREAD, {FIELD(STRING, mark.name)}},
    [RT_EVENT_LOG] = {"log", RT_LANE_POINTS, RT_OWNER_THREAD, {FIELD(STRING, log.text)}},
    [RT_EVENT_COUNTER] = {"counter", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(DOUBLE, counter.value), FIELD(STRING, counter.name)}},
    [RT_EVENT_MALLOC] = {"malloc", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(TIME, blocks.bytes), FIELD(TIME, blocks.count), FIELD(32, blocks.samples),
         FIELD(STACK, blocks.stack)}},
    [RT_EVENT_FREE] = {"free", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(TIME, blocks.bytes), FIELD(TIME, blocks.count), FIELD(32, blocks.samples)}},
    [RT_EVENT_LEAKED] = {"leaked", RT_LANE_POINTS, RT_OWNER_RECORDING,
        {FIELD(TIME, leaked.bytes), FIELD(TIME, leaked.count), FIELD(32, leaked.samples),
         FIELD(STACK, leaked.stack), FIELD(32, leaked.process), FIELD(32, leaked.thread)}},
    [RT_EVENT_SYSCALL] = {"syscall", RT_LANE_KERNEL, RT_OWNER_THREAD,
        {FIELD(TIME, syscall.late), FIELD(TIME, syscall.duration), FIELD(SIGNED, syscall.result),
         FIELD(STRING, syscall.name), FIELD(STRING, syscall.error), FIELD(STACK, syscall.stack),
         FIELD(FLAG, syscall.unfinished)}},
    [RT_EVENT_PROBE] = {"probe", RT_LANE_KERNEL, RT_OWNER_THREAD,
        {FIELD(TIME, probe.late), FIELD(STRING, probe.name), FIELD(STRING, probe.arguments),
         FIELD(STACK, probe.stack)}},
    [RT_EVENT_KERNEL_STACK] = {"kernel_stack", RT_LANE_KERNEL, RT_OWNER_THREAD,
        {FIELD(TIME, kernel_stack.late), FIELD(TIME, kernel_stack.duration), FIELD(STACK, kernel_stack.stack),
         FIELD(STRING, kernel_stack.command), FIELD(STRING, kernel_stack.error), FIELD(32, kernel_stack.frames),
         FIELD(32, kernel_stack.calls), FIELD(32, kernel_stack.branches), FIELD(32, kernel_stack.omitted)}},
    [RT_EVENT_KERNEL_CALL] = {"kernel_call", RT_LANE_KERNEL, RT_OWNER_THREAD,
        {FIELD(TIME, kernel_call.lead), FIELD(TIME, kernel_call.duration), FIELD(SIGNED, kernel_call.result),
         FIELD(32, kernel_call.result_kind), FIELD(STRING, kernel_call.error), FIELD(STACK, kernel_call.place),
         FIELD(32, kernel_call.offset), FIELD(32, kernel_call.depth), FIELD(STRING, kernel_call.arguments)}},
    [RT_EVENT_BRANCH] = {"branch", RT_LANE_KERNEL, RT_OWNER_THREAD,
        {FIELD(STACK, branch.from), FIELD(32, branch.from_offset), FIELD(STACK, branch.to),
         FIELD(32, branch.to_offset)}},
    [RT_EVENT_AMOUNT] = {"amount", RT_LANE_POINTS, RT_OWNER_THREAD,
        {FIELD(TIME, amount.value), FIELD(TIME, amount.samples), FIELD(TIME, amount.blocks),
         FIELD(32, amount.measure), FIELD(STACK, amount.stack), FIELD(STRING, amount.class_name),
         FIELD(FLAG, amount.timed), FIELD(FLAG, amount.primary)}},
};
// clang-format on

const char *rt_event_name(enum rt_event_kind kind)
{
    if (kind == RT_EVENT_CALL)
        return "call";
    return (unsigned)kind < RT_KIND_COUNT ? rt_kinds[kind].name : NULL;
}

size_t rt_event_strings(const struct rt_event *event, struct rt_string_field fields[RT_MAX_FIELDS])
{
    size_t count = 0;
    if ((unsigned)event->kind >= RT_KIND_COUNT)
        return 0;
    for (const struct rt_field *field = rt_kinds[event->kind].fields; field->type; field++)
        if (field->type == RT_FIELD_STRING)
            fields[count++] = (struct rt_string_field){field->offset, (uint32_t)rt_field_get(event, *field)};
    return count;
}

struct rt_text rt_text_of(const char *string)
{
    return (struct rt_text){string ? string : "", string ? strlen(string) : 0, NULL};
}

bool rt_event_extent(const struct rt_event *event, uint64_t *first, uint64_t *last)
{
    *first = *last = event->time;
    if (event->kind == RT_EVENT_SAMPLE) {
        *first = RT_MIN(*first, event->sample.begin);
        *last = RT_MAX(*last, event->sample.begin + event->sample.weight);
    } else if (event->kind == RT_EVENT_AMOUNT && rt_amount_lasts(event)) {
        *last += event->amount.value;
    } else if (event->kind == RT_EVENT_GC) {
        if (event->gc.duration > event->time || event->gc.mark + event->gc.sweep > event->gc.duration)
            return false;
        *first -= event->gc.duration;
    } else if (event->kind == RT_EVENT_SPAN_BEGIN && event->span_begin.earlier > event->time) {
        return false;
    } else if (rt_event_may_be_late(event->kind)) {
        /* Readers take a chunk's first time for the end of a gap, which one long call must not move. */
        uint64_t span = event->probe.late + (event->kind == RT_EVENT_PROBE ? 0 : event->syscall.duration);
        if (span > event->time)
            return false;
    }
    return *last <= RT_MAX_TIME;
}
