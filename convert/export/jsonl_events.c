#include "jsonl_events.h"

#include "amounts.h"
#include "budget.h"
#include "json_number.h"
#include "parts.h"
#include "replay.h"

static bool fail(struct rt_line *line)
{
    line->names.failed = true;
    return false;
}

/* Returns whether --focus and --ignore keep it. */
static bool put_stack(struct rt_line *line, uint32_t node)
{
    if (!rt_resolver_selects(&line->resolver, node))
        return false;
    rt_line_stack(line, "stack", node);
    return true;
}

/* Cuts an interval down to the window. False if nothing is left; an instant inside it stays. */
static bool clip(struct rt_window window, uint64_t *begin, uint64_t *end)
{
    bool is_inside = *begin < window.until && (*begin >= window.since || *end > window.since);
    *begin = RT_MAX(*begin, window.since);
    *end = RT_MIN(*end, window.until);
    return is_inside;
}

static bool put_sample(struct rt_line *line, struct rt_window window, const struct rt_event *event)
{
    const uint64_t first = event->sample.begin;
    const uint64_t last = first + event->sample.weight;
    uint64_t begin = first;
    uint64_t end = last;
    if (!clip(window, &begin, &end))
        return false;
    uint64_t earlier = begin > first ? rt_samples_before(first, last, event->sample.count, begin) : 0;
    rt_line_time(line, "begin_ns", begin);
    rt_line_number(line, "duration_ns", end - begin);
    rt_line_number(line, "count", rt_samples_before(first, last, event->sample.count, end) - earlier);
    rt_line_word(line, "state", rt_state_name((enum rt_state)event->sample.state));
    uint32_t node = rt_line_resolve(line, event->sample.stack);
    if (event->sample.state == RT_STATE_GC || event->sample.state == RT_STATE_GVL_WAIT)
        node = rt_resolver_push(&line->resolver, node,
                                event->sample.state == RT_STATE_GC ? line->gc : line->gvl_wait);
    return put_stack(line, node);
}

static bool put_amount(struct rt_line *line, struct rt_followed_thread *thread, struct rt_window window,
                       const struct rt_event *event)
{
    enum rt_profile_kind profile = rt_profile_of_measure(event->amount.measure);
    uint64_t amount = event->amount.value;
    uint64_t count = event->amount.samples;
    uint64_t begin = event->time;
    bool is_inside = event->amount.timed ? rt_window_covers(window, begin) : window.is_whole;
    if (rt_amount_lasts(event)) {
        uint64_t *accounted = &thread->accounted[event->amount.measure];
        begin = RT_MAX(begin, *accounted);
        uint64_t end = *accounted = RT_MIN(begin + amount, RT_MAX_TIME);
        count = begin < window.since ? 0 : count;
        is_inside = clip(window, &begin, &end);
        amount = end - begin;
    }
    if (!is_inside)
        return false;
    rt_line_word(line, "profile", profile ? rt_profile_type(profile)->name : NULL);
    rt_line_word(line, "unit", profile ? rt_unit_name(rt_profile_type(profile)->unit) : NULL);
    rt_line_number(line, "amount", amount);
    rt_line_number(line, "count", count);
    rt_line_number_if(line, "blocks", event->amount.blocks != 0, (int64_t)event->amount.blocks);
    rt_line_number_if(line, "begin_ns", rt_amount_lasts(event), (int64_t)(begin - line->start));
    rt_line_name_of(line, "class", event->amount.class_name);
    rt_line_flag(line, "primary", event->amount.primary);
    return put_stack(line, rt_line_resolve(line, event->amount.stack));
}

static bool put_pause(struct rt_line *line, const struct rt_event *event)
{
    rt_line_time(line, "begin_ns", rt_pause_begin(event));
    rt_line_number(line, "duration_ns", event->gc.duration);
    rt_line_number(line, "mark_ns", event->gc.mark);
    rt_line_number(line, "sweep_ns", event->gc.sweep);
    rt_line_number_if(line, "cycle", event->gc.cycle <= INT64_MAX, (int64_t)event->gc.cycle);
    rt_line_flag(line, "major", event->gc.flags & RT_GC_MAJOR);
    rt_line_flag(line, "starts_cycle", event->gc.flags & RT_GC_STARTS_CYCLE);
    rt_line_name_of(line, "reason", event->gc.reason);
    return put_stack(line, rt_line_resolve(line, event->gc.stack));
}

static bool put_state(struct rt_line *line, struct rt_followed_thread *thread, const struct rt_event *event)
{
    enum rt_state state = (enum rt_state)event->state.state;
    bool is_news = !event->state.restated || !thread->knows_state || thread->state != state;
    thread->knows_state = !event->state.unknown;
    thread->state = state;
    rt_line_word(line, "state", event->state.unknown ? NULL : rt_state_name(state));
    rt_line_flag(line, "restated", event->state.restated);
    return is_news;
}

static bool put_fiber(struct rt_line *line, struct rt_followed_thread *thread, const struct rt_event *event)
{
    bool is_news = !event->fiber.restated || thread->is_fiber_unknown || thread->fiber != event->fiber.id;
    if (rt_followed_leave_fiber(thread, thread->fiber))
        return fail(line);
    thread->is_fiber_unknown = false;
    thread->fiber = event->fiber.id;
    rt_line_id(line, "fiber", true, event->fiber.id);
    rt_line_flag(line, "restated", event->fiber.restated);
    return is_news;
}

/* The innermost open call, or one that is all unknown. */
static struct rt_followed_call innermost(const struct rt_followed_fiber *fiber)
{
    return fiber->depth ? fiber->calls[fiber->depth - 1] : (struct rt_followed_call){RT_UNKNOWN_BEGIN};
}

/* `node` is a stack of just the method. */
static bool enter(struct rt_line *line, struct rt_followed_fiber *fiber, uint32_t node, uint64_t time)
{
    line->is_too_deep |= fiber->depth == RT_MAX_DEPTH;
    if (!node || line->is_too_deep || RT_RESERVE(fiber->calls, fiber->capacity, fiber->depth + 1))
        return fail(line);
    const struct rt_node *own = &line->stacks.nodes[node];
    struct rt_followed_call call = {time, own->location, own->marks | innermost(fiber).marks};
    fiber->calls[fiber->depth++] = call;
    return true;
}

/* `fiber` has the call's callers open. */
static bool put_call_keys(struct rt_line *line, const struct rt_followed_thread *thread,
                          const struct rt_followed_fiber *fiber, struct rt_followed_call call)
{
    if (call.marks != line->resolver.wanted_marks)
        return false;
    const struct rt_function *function =
        call.location ? rt_names_function_at(&line->names, call.location) : NULL;
    rt_line_label(line, "name", call.location);
    rt_line_text(line, "file", rt_names_text(&line->names, function ? function->file : 0));
    rt_line_number_if(line, "line", function && function->line, function ? function->line : 0);
    rt_line_label(line, "caller", innermost(fiber).location);
    rt_line_number(line, "depth", fiber->depth);
    rt_line_id(line, "fiber", !thread->is_fiber_unknown, thread->fiber);
    return true;
}

static bool put_call(struct rt_line *line, struct rt_followed_thread *thread, const struct rt_event *event)
{
    struct rt_followed_fiber *fiber = rt_followed_fiber(thread, thread->fiber);
    if (!fiber || !enter(line, fiber, rt_resolver_call(&line->resolver, 0, event->call.method), event->time))
        return fail(line);
    struct rt_followed_fiber callers = {.calls = fiber->calls, .depth = fiber->depth - 1};
    return put_call_keys(line, thread, &callers, innermost(fiber));
}

static bool put_return(struct rt_line *line, struct rt_followed_thread *thread, const struct rt_event *event)
{
    struct rt_followed_fiber *fiber = rt_followed_fiber(thread, thread->fiber);
    if (!fiber)
        return fail(line);
    struct rt_followed_call call = innermost(fiber);
    /* An outermost [lost] stands for any number of calls. */
    if (fiber->depth == 1 && call.location == line->lost)
        call = (struct rt_followed_call){RT_UNKNOWN_BEGIN, .marks = call.marks};
    else if (fiber->depth)
        fiber->depth--;
    if (!put_call_keys(line, thread, fiber, call))
        return false;
    rt_line_number_if(line, "duration_ns", call.begin <= event->time, (int64_t)(event->time - call.begin));
    return true;
}

/* Makes the stack the fiber's open calls. Those that a restatement confirms keep their beginnings. Returns
 * whether anything changed. */
static bool replace_calls(struct rt_line *line, struct rt_followed_fiber *fiber, uint32_t node,
                          bool is_restated)
{
    const struct rt_path *path = &line->path;
    if (rt_stacks_path(&line->stacks, node, &line->path))
        return fail(line);
    size_t same = 0;
    for (; is_restated && same < RT_MIN(fiber->depth, path->depth); same++) {
        uint32_t open = fiber->calls[same].location;
        uint32_t restated = path->locations[path->depth - 1 - same];
        if (line->names.locations[open].function != line->names.locations[restated].function)
            break;
    }
    bool is_news = !is_restated || same != fiber->depth || same != path->depth;
    fiber->depth = same;
    for (size_t level = path->depth - same; level--;) {
        uint32_t location = path->locations[level];
        /* With --lines a C method has its caller's line in a stack, but none as a call. */
        uint32_t function = line->names.locations[location].function;
        if (line->names.functions[function].category == RT_CATEGORY_C)
            location = rt_names_add_location(&line->names, function, 0, 0);
        if (!location ||
            !enter(line, fiber, rt_resolver_push(&line->resolver, 0, location), RT_UNKNOWN_BEGIN))
            return fail(line);
    }
    return is_news;
}

static bool put_call_stack(struct rt_line *line, struct rt_followed_thread *thread,
                           const struct rt_event *event)
{
    uint32_t node = rt_resolver_call_stack(&line->resolver, event->call_stack.stack);
    struct rt_followed_fiber *fiber = rt_followed_fiber(thread, event->call_stack.fiber);
    if (!fiber)
        return fail(line);
    bool is_news = replace_calls(line, fiber, node, event->call_stack.restated);
    if (rt_followed_leave_fiber(thread, event->call_stack.fiber))
        return fail(line);
    rt_line_id(line, "fiber", true, event->call_stack.fiber);
    rt_line_flag(line, "restated", event->call_stack.restated);
    rt_line_stack(line, "stack", node);
    return is_news && line->stacks.nodes[node].marks == line->resolver.wanted_marks;
}

static bool put_span_begin(struct rt_line *line, struct rt_followed_thread *thread,
                           const struct rt_event *event)
{
    if (event->span_begin.restated && rt_followed_span(thread, event->span_begin.id))
        return false;
    uint64_t begin = event->time - (event->span_begin.restated ? event->span_begin.earlier : 0);
    if (rt_followed_begin_span(thread, event->span_begin.id, begin,
                               rt_reader_string(line->resolver.reader, event->span_begin.name)))
        return fail(line);
    rt_line_id(line, "span", true, event->span_begin.id);
    rt_line_name_of(line, "name", event->span_begin.name);
    rt_line_time(line, "begin_ns", begin);
    rt_line_flag(line, "restated", event->span_begin.restated);
    return true;
}

/* A span counts where it began. */
static bool put_span_end(struct rt_line *line, struct rt_followed_thread *thread, struct rt_window window,
                         const struct rt_event *event)
{
    struct rt_followed_span *span = rt_followed_span(thread, event->span_end.id);
    uint64_t begin = span ? RT_MIN(span->begin, event->time) : event->time;
    rt_line_id(line, "span", true, event->span_end.id);
    if (event->span_end.name || !span)
        rt_line_name_of(line, "name", event->span_end.name);
    else
        rt_line_name(line, "name", (struct rt_text){span->name.bytes, span->name.size});
    rt_line_number_if(line, "begin_ns", span != NULL, (int64_t)(begin - line->start));
    rt_line_number_if(line, "duration_ns", span != NULL, (int64_t)(event->time - begin));
    rt_line_flag(line, "unfinished", event->span_end.unfinished);
    return span && rt_followed_end_span(thread, span) ? fail(line) : rt_window_covers(window, begin);
}

static bool put_objects(struct rt_line *line, uint32_t class_name, uint64_t count, uint32_t stack)
{
    rt_line_name_of(line, "class", class_name);
    rt_line_number(line, "count", count);
    return put_stack(line, rt_line_resolve(line, stack));
}

static void put_blocks(struct rt_line *line, uint64_t bytes, uint64_t count, uint32_t samples)
{
    rt_line_number(line, "bytes", bytes);
    rt_line_number(line, "count", count);
    rt_line_number_if(line, "estimated_from", samples != 0, samples);
}

/* --focus and --ignore see the name too, as the leaf that it is in a profile. */
static bool put_hit(struct rt_line *line, enum rt_category category, uint32_t name, uint32_t stack)
{
    struct rt_resolver *resolver = &line->resolver;
    uint32_t node = rt_line_resolve(line, stack);
    rt_line_name_of(line, "name", name);
    rt_line_stack(line, "stack", node);
    return !resolver->filters ||
           rt_resolver_selects(resolver,
                               rt_resolver_push(resolver, node, rt_resolver_hit(resolver, category, name)));
}

static void put_interval(struct rt_line *line, const struct rt_event *event, uint64_t duration)
{
    rt_line_time(line, "begin_ns", rt_event_moment(event) - duration);
    rt_line_number(line, "duration_ns", duration);
}

static bool put_syscall(struct rt_line *line, const struct rt_event *event)
{
    bool is_unfinished = event->syscall.unfinished;
    put_interval(line, event, event->syscall.duration);
    rt_line_number_if(line, "result", !is_unfinished, (int64_t)event->syscall.result);
    rt_line_name_of(line, "error", is_unfinished ? 0 : event->syscall.error);
    rt_line_flag(line, "unfinished", is_unfinished);
    return put_hit(line, RT_CATEGORY_SYSCALL, event->syscall.name, event->syscall.stack);
}

static void put_kernel_stack(struct rt_line *line, const struct rt_event *event)
{
    put_interval(line, event, event->kernel_stack.duration);
    rt_line_name_of(line, "error", event->kernel_stack.error);
    rt_line_text_of(line, "command", event->kernel_stack.command);
    rt_line_number(line, "frames", event->kernel_stack.frames);
    rt_line_number(line, "calls", event->kernel_stack.calls);
    rt_line_number(line, "branches", event->kernel_stack.branches);
    rt_line_number(line, "omitted", event->kernel_stack.omitted);
    rt_line_stack(line, "stack", rt_line_resolve(line, event->kernel_stack.stack));
}

static void put_place(struct rt_line *line, const char *key, uint32_t place)
{
    rt_line_stack(line, key, rt_line_resolve(line, place));
}

/* Its time must be its kernel stack's moment. */
static void put_kernel_call(struct rt_line *line, const struct rt_event *event)
{
    static const char *const types[] = {NULL, "void", "signed", "unsigned", "boolean", "pointer", "register"};
    uint32_t type = RT_MIN(event->kernel_call.result_kind, (uint32_t)RT_RESULT_RAW);
    bool is_known = type != RT_RESULT_UNKNOWN;
    put_place(line, "place", event->kernel_call.place);
    rt_line_number(line, "offset", event->kernel_call.offset);
    rt_line_number(line, "depth", event->kernel_call.depth);
    rt_line_number_if(line, "begin_ns", is_known,
                      (int64_t)(event->time - event->kernel_call.lead - line->start));
    rt_line_number_if(line, "duration_ns", is_known, (int64_t)event->kernel_call.duration);
    rt_line_number_if(line, "result", type > RT_RESULT_VOID, (int64_t)event->kernel_call.result);
    rt_line_word(line, "result_type", types[type]);
    rt_line_name_of(line, "error", is_known ? event->kernel_call.error : 0);
    rt_line_text_of(line, "arguments", event->kernel_call.arguments);
}

/* The kinds that are selected by their moment alone, and by their stack if they have one. */
static bool put_momentary(struct rt_line *line, struct rt_followed_thread *thread,
                          const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_CALL:
        return put_call(line, thread, event);
    case RT_EVENT_RETURN:
        return put_return(line, thread, event);
    case RT_EVENT_CALL_STACK:
        return put_call_stack(line, thread, event);
    case RT_EVENT_FIBER:
        return put_fiber(line, thread, event);
    case RT_EVENT_THREAD_STATE:
        return put_state(line, thread, event);
    case RT_EVENT_THREAD_START:
        thread->is_fiber_unknown = false;
        return true;
    case RT_EVENT_THREAD_EXIT:
        rt_followed_free(thread);
        return true;
    case RT_EVENT_PROCESS_EXIT:
        rt_line_number_if(line, "exit_code", event->process_exit.kind == RT_EXIT_CODE,
                          event->process_exit.value);
        rt_line_number_if(line, "signal", event->process_exit.kind == RT_EXIT_SIGNAL,
                          event->process_exit.value);
        return true;
    case RT_EVENT_RAISE:
        return put_objects(line, event->raise.class_name, 1, event->raise.stack);
    case RT_EVENT_ALLOC:
        return put_objects(line, event->alloc.class_name, event->alloc.weight, event->alloc.stack);
    case RT_EVENT_RETAINED:
        return put_objects(line, event->retained.class_name, event->retained.weight, event->retained.stack);
    case RT_EVENT_SPAN_BEGIN:
        return put_span_begin(line, thread, event);
    case RT_EVENT_MARK:
        rt_line_name_of(line, "name", event->mark.name);
        return true;
    case RT_EVENT_LOG:
        rt_line_text_of(line, "text", event->log.text);
        return true;
    case RT_EVENT_COUNTER:
        rt_line_name_of(line, "name", event->counter.name);
        rt_line_double(line, "value", event->counter.value);
        rt_line_word(line, "text", rt_non_finite_name(event->counter.value));
        return true;
    case RT_EVENT_MALLOC:
        put_blocks(line, event->blocks.bytes, event->blocks.count, event->blocks.samples);
        return put_stack(line, rt_line_resolve(line, event->blocks.stack));
    case RT_EVENT_FREE:
        put_blocks(line, event->blocks.bytes, event->blocks.count, event->blocks.samples);
        return true;
    case RT_EVENT_LEAKED:
        put_blocks(line, event->leaked.bytes, event->leaked.count, event->leaked.samples);
        return put_stack(line, rt_line_resolve(line, event->leaked.stack));
    case RT_EVENT_SYSCALL:
        return put_syscall(line, event);
    case RT_EVENT_PROBE:
        rt_line_text_of(line, "arguments", event->probe.arguments);
        return put_hit(line, RT_CATEGORY_PROBE, event->probe.name, event->probe.stack);
    case RT_EVENT_KERNEL_STACK:
        put_kernel_stack(line, event);
        return true;
    case RT_EVENT_KERNEL_CALL:
        put_kernel_call(line, event);
        return true;
    case RT_EVENT_BRANCH:
        put_place(line, "source", event->branch.from);
        rt_line_number(line, "source_offset", event->branch.from_offset);
        put_place(line, "target", event->branch.to);
        rt_line_number(line, "target_offset", event->branch.to_offset);
        return true;
    default:
        return true;
    }
}

bool rt_jsonl_describe(struct rt_line *line, struct rt_followed_thread *thread, struct rt_window window,
                       const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_SAMPLE:
        return put_sample(line, window, event);
    case RT_EVENT_AMOUNT:
        return put_amount(line, thread, window, event);
    case RT_EVENT_GC:
        return rt_window_covers(window, rt_pause_begin(event)) && put_pause(line, event);
    case RT_EVENT_SPAN_END:
        return put_span_end(line, thread, window, event);
    case RT_EVENT_LOST:
        if (thread)
            rt_followed_forget_calls(thread);
        rt_line_number(line, "count", event->lost.count);
        rt_line_text_of(line, "reason", event->lost.reason);
        return true;
    case RT_EVENT_NOTICE:
        rt_line_text_of(line, "text", event->notice.text);
        return true;
    case RT_EVENT_END:
        rt_line_text_of(line, "reason", event->end.reason);
        return true;
    default:
        return put_momentary(line, thread, event) && rt_window_covers(window, rt_event_moment(event));
    }
}
