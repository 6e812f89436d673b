#include "sweep.h"

#include "budget.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Fewer changes than this may as well wait, in case samples come late. */
#define FEWEST_TO_SWEEP 100000
/* Finding holders takes threads times spans for each change. Each change pays for this much of that, so that
 * no file can make it quadratic; waits that aren't paid for have no known holder. */
#define WORK_PER_CHANGE 1024

struct span {
    uint64_t number;
    uint64_t begin;
    struct rt_split before; /* its thread's */
    struct rt_tallies holders;
};

struct thread {
    uint64_t clock;
    struct rt_split split; /* of all its time up to `clock` */
    bool is_seen;
    bool is_paused;
    uint8_t sampled_state;
    uint8_t traced_state;
    uint32_t sampled_stack;
    uint32_t pause_stack;
    uint32_t process;  /* an index in `processes`; 0 if unknown */
    uint32_t position; /* among its process's active threads, plus 1 */
    bool is_waiter;    /* it waits for the GVL inside a span */
    struct span *spans;
    size_t span_count;
    size_t span_capacity;
};

struct process {
    uint64_t clock;
    bool has_pauses;  /* GC was traced */
    uint32_t *active; /* its waiters, and the threads that may hold the GVL */
    size_t active_count;
    size_t active_capacity;
    size_t waiter_count;
};

struct rt_sweep {
    const struct rt_summary *summary;
    bool by_thread;
    struct rt_change *changes;
    size_t change_count;
    size_t change_capacity;
    size_t left_over;       /* by the last sweep */
    uint64_t chunk_ends[2]; /* of the last chunk, and the one before */
    uint64_t work;

    struct thread *threads;
    size_t thread_capacity;
    struct process *processes;
    size_t process_capacity;
    struct rt_map span_positions; /* by number: in its thread's spans, plus 1 */
    struct rt_span_sums sums;
};

struct rt_sweep *rt_sweep_new(const struct rt_summary *summary, bool by_thread)
{
    struct rt_sweep *sweep = rt_allocate(1, sizeof *sweep);
    if (sweep)
        *sweep = (struct rt_sweep){summary, by_thread};
    return sweep;
}

void rt_sweep_free(struct rt_sweep *sweep)
{
    if (!sweep)
        return;
    for (size_t index = 0; index < sweep->thread_capacity; index++) {
        for (size_t span = 0; span < sweep->threads[index].span_count; span++)
            rt_tallies_free(&sweep->threads[index].spans[span].holders);
        rt_free(sweep->threads[index].spans);
    }
    for (size_t index = 0; index < sweep->process_capacity; index++)
        rt_free(sweep->processes[index].active);
    rt_free(sweep->changes);
    rt_free(sweep->threads);
    rt_free(sweep->processes);
    rt_map_free(&sweep->span_positions);
    rt_span_sums_free(&sweep->sums);
    rt_free(sweep);
}

int rt_sweep_add(struct rt_sweep *sweep, struct rt_change change)
{
    if (RT_RESERVE(sweep->threads, sweep->thread_capacity, (size_t)change.thread + 1) ||
        RT_RESERVE(sweep->processes, sweep->process_capacity, sweep->summary->process_count + 1) ||
        RT_RESERVE(sweep->changes, sweep->change_capacity, sweep->change_count + 1))
        return -ENOMEM;
    struct thread *thread = &sweep->threads[change.thread];
    if (!thread->is_seen) {
        uint32_t process = sweep->summary->threads[change.thread].process;
        *thread = (struct thread){.is_seen = true,
                                  .sampled_state = RT_STATE_UNKNOWN,
                                  .traced_state = RT_STATE_UNKNOWN,
                                  .process = process == RT_NO_PROCESS ? 0 : process + 1};
    }
    sweep->processes[thread->process].has_pauses |= change.kind == RT_CHANGE_PAUSE_BEGIN;
    change.order = (uint32_t)sweep->change_count;
    sweep->changes[sweep->change_count++] = change;
    return 0;
}

static unsigned state_of(const struct rt_sweep *sweep, const struct thread *thread)
{
    unsigned sampled = thread->sampled_state;
    if (thread->is_paused)
        return RT_STATE_GC;
    if (sampled == RT_STATE_GC && sweep->processes[thread->process].has_pauses)
        sampled = RT_STATE_CPU;
    /* That it holds the GVL doesn't say whether it has a processor, or what for. */
    bool is_refined =
        thread->traced_state == RT_STATE_CPU && (sampled == RT_STATE_GC || sampled == RT_STATE_RUNNABLE);
    return is_refined || thread->traced_state == RT_STATE_UNKNOWN ? sampled : thread->traced_state;
}

static void advance_thread(const struct rt_sweep *sweep, struct thread *thread, uint64_t time)
{
    unsigned state = state_of(sweep, thread);
    uint64_t elapsed = time - RT_MIN(thread->clock, time);
    thread->clock += elapsed;
    if (state == RT_STATE_UNKNOWN)
        return;
    thread->split.states[state] += elapsed;
    if (thread->traced_state != RT_STATE_UNKNOWN) {
        thread->split.exact += elapsed;
        thread->split.refined += !thread->is_paused && state != thread->traced_state ? elapsed : 0;
    } else if (thread->sampled_state != RT_STATE_UNKNOWN) {
        thread->split.sampled += elapsed;
    }
}

static bool was_running(unsigned state)
{
    return state == RT_STATE_CPU || state == RT_STATE_GC || state == RT_STATE_RUNNABLE;
}

enum claim {
    NO_CLAIM,
    IS_READY, /* it may have been preempted with the GVL */
    IS_ON_PROCESSOR,
    HOLDS_IT,
};

static enum claim claim_of(const struct thread *thread)
{
    if (thread->is_paused || was_running(thread->traced_state))
        return HOLDS_IT;
    if (thread->traced_state != RT_STATE_UNKNOWN || !was_running(thread->sampled_state))
        return NO_CLAIM;
    return thread->sampled_state == RT_STATE_RUNNABLE ? IS_READY : IS_ON_PROCESSOR;
}

/* The one thread with the best claim. C code runs without the GVL too, so samples may show several. */
static const struct thread *find_holder(const struct rt_sweep *sweep, const struct process *process)
{
    const struct thread *holder = NULL;
    enum claim best = NO_CLAIM;
    for (size_t index = 0; index < process->active_count; index++) {
        const struct thread *thread = &sweep->threads[process->active[index]];
        enum claim claim = claim_of(thread);
        if (claim >= best)
            holder = claim > best ? thread : NULL;
        best = RT_MAX(best, claim);
    }
    return holder;
}

static bool pay(struct rt_sweep *sweep, size_t work)
{
    bool can_pay = work <= sweep->work;
    sweep->work -= can_pay ? work : 0;
    return can_pay;
}

static int advance_process(struct rt_sweep *sweep, struct process *process, uint64_t time)
{
    uint64_t elapsed = time - RT_MIN(process->clock, time);
    process->clock += elapsed;
    const struct thread *holder = elapsed && process->waiter_count && pay(sweep, process->active_count)
                                      ? find_holder(sweep, process)
                                      : NULL;
    if (!holder)
        return 0;
    uint32_t stack = holder->is_paused                    ? holder->pause_stack
                     : was_running(holder->sampled_state) ? holder->sampled_stack
                                                          : 0;
    uint64_t key = rt_pair((uint32_t)(holder - sweep->threads), stack);
    for (size_t index = 0; index < process->active_count; index++) {
        struct thread *thread = &sweep->threads[process->active[index]];
        if (!thread->is_waiter || !pay(sweep, thread->span_count))
            continue;
        for (size_t span = 0; span < thread->span_count; span++)
            if (rt_tallies_add(&thread->spans[span].holders, key, elapsed))
                return -ENOMEM;
    }
    return 0;
}

static int update_activity(struct rt_sweep *sweep, struct process *process, uint32_t index)
{
    struct thread *thread = &sweep->threads[index];
    process->waiter_count -= thread->is_waiter;
    thread->is_waiter = thread->span_count && state_of(sweep, thread) == RT_STATE_GVL_WAIT;
    process->waiter_count += thread->is_waiter;
    bool is_active = thread->is_waiter || claim_of(thread) != NO_CLAIM;
    if (is_active && !thread->position) {
        if (RT_RESERVE(process->active, process->active_capacity, process->active_count + 1))
            return -ENOMEM;
        process->active[process->active_count++] = index;
        thread->position = (uint32_t)process->active_count;
    } else if (!is_active && thread->position) {
        uint32_t last = process->active[thread->position - 1] = process->active[--process->active_count];
        sweep->threads[last].position = thread->position;
        thread->position = 0;
    }
    return 0;
}

static int begin_span(struct rt_sweep *sweep, struct thread *thread, const struct rt_change *change)
{
    if (RT_RESERVE(thread->spans, thread->span_capacity, thread->span_count + 1))
        return -ENOMEM;
    thread->spans[thread->span_count++] = (struct span){change->span, change->time, thread->split};
    return rt_map_put(&sweep->span_positions, change->span, (uint32_t)thread->span_count);
}

static struct rt_split split_between(const struct rt_split *before, const struct rt_split *after)
{
    struct rt_split split = {.exact = after->exact - before->exact,
                             .refined = after->refined - before->refined,
                             .sampled = after->sampled - before->sampled};
    for (int state = 0; state < RT_STATE_COUNT; state++)
        split.states[state] = after->states[state] - before->states[state];
    return split;
}

static int count_span(struct rt_sweep *sweep, const struct thread *thread, const struct span *span,
                      const struct rt_change *end)
{
    uint64_t duration = end->time - span->begin;
    struct rt_cluster cluster = {duration, 1};
    struct rt_span_sum sum = {end->what, sweep->by_thread ? end->thread : 0};
    if (end->kind == RT_CHANGE_SPAN_CUT) {
        sum.unfinished = 1;
        sum.unfinished_time = duration;
    } else {
        sum.durations = (struct rt_distribution){1, duration, &cluster, 1};
        /* If its end was written after later events had been swept, its parts are unknown. */
        if (thread->clock == end->time && sweep->processes[thread->process].clock <= end->time) {
            sum.split = split_between(&span->before, &thread->split);
            sum.holders = span->holders;
        }
    }
    return rt_span_sums_add(&sweep->sums, &sum);
}

static int end_span(struct rt_sweep *sweep, struct thread *thread, const struct rt_change *change)
{
    uint32_t position = rt_map_get(&sweep->span_positions, change->span);
    struct span *span = &thread->spans[position - 1];
    int result = change->what ? count_span(sweep, thread, span, change) : 0;
    rt_tallies_free(&span->holders);
    *span = thread->spans[--thread->span_count];
    if (!result)
        result = rt_map_put(&sweep->span_positions, span->number, position);
    rt_map_remove(&sweep->span_positions, change->span);
    return result;
}

static int change_thread(struct rt_sweep *sweep, struct thread *thread, const struct rt_change *change)
{
    switch (change->kind) {
    case RT_CHANGE_SAMPLE:
        thread->sampled_state = change->state;
        thread->sampled_stack = change->what;
        return 0;
    case RT_CHANGE_STATE:
        thread->traced_state = change->state;
        return 0;
    case RT_CHANGE_PAUSE_BEGIN:
    case RT_CHANGE_PAUSE_END:
        thread->is_paused = change->kind == RT_CHANGE_PAUSE_BEGIN;
        thread->pause_stack = change->what;
        return 0;
    case RT_CHANGE_SPAN_BEGIN:
        return begin_span(sweep, thread, change);
    default:
        return end_span(sweep, thread, change);
    }
}

static int take_change(struct rt_sweep *sweep, const struct rt_change *change)
{
    struct thread *thread = &sweep->threads[change->thread];
    struct process *process = &sweep->processes[thread->process];
    sweep->work += WORK_PER_CHANGE;
    advance_thread(sweep, thread, change->time);
    int result = thread->process ? advance_process(sweep, process, change->time) : 0;
    if (!result)
        result = change_thread(sweep, thread, change);
    return result || !thread->process ? result : update_activity(sweep, process, change->thread);
}

static int compare_changes(const void *first, const void *second)
{
    const struct rt_change *left = first;
    const struct rt_change *right = second;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return left->order < right->order ? -1 : 1;
}

static int sweep_until(struct rt_sweep *sweep, uint64_t time)
{
    struct rt_change *changes = sweep->changes;
    size_t count = sweep->change_count;
    size_t next = 0;
    int result = 0;
    if (count)
        qsort(changes, count, sizeof *changes, compare_changes);
    while (!result && next < count && changes[next].time < time)
        result = take_change(sweep, &changes[next++]);
    sweep->left_over = sweep->change_count = count - next;
    for (uint32_t order = 0; order < sweep->change_count; order++) {
        changes[order] = changes[next + order];
        changes[order].order = order;
    }
    return result;
}

int rt_sweep_start_chunk(struct rt_sweep *sweep, uint64_t end)
{
    bool is_due = sweep->change_count >= RT_MAX(FEWEST_TO_SWEEP, sweep->left_over + sweep->left_over / 2);
    int result = is_due ? sweep_until(sweep, sweep->chunk_ends[1]) : 0;
    sweep->chunk_ends[1] = sweep->chunk_ends[0];
    sweep->chunk_ends[0] = end;
    return result;
}

int rt_sweep_end_run(struct rt_sweep *sweep)
{
    memset(sweep->chunk_ends, 0, sizeof sweep->chunk_ends);
    return sweep_until(sweep, UINT64_MAX);
}

int rt_sweep_finish(const struct rt_sweep *sweep, struct rt_span_sums *sums)
{
    int result = 0;
    for (size_t index = 0; !result && index < sweep->sums.count; index++) {
        struct rt_span_sum sum = sweep->sums.items[index];
        bool is_selected = sweep->summary->threads[sum.thread].selected;
        sum.thread = 0;
        result = is_selected ? rt_span_sums_add(sums, &sum) : 0;
    }
    rt_span_sums_sort(sums);
    return result;
}
