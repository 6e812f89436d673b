#include "sampler/ledger.h"

#include "budget.h"
#include "units.h"

#include <math.h>

/* How far a running task's CPU clock may lag: the longest scheduler tick. */
static const uint64_t clock_lag = 10 * RT_MILLISECOND;
static const uint64_t slow_period = 150 * RT_MILLISECOND;

enum {
    UNSEEN_WAIT_TICKS = 4, /* time off the processor that may be brief waits which no look has hit yet */
    POOL_PERIODS = 20,     /* CPU time that may still find a short thread's sighting to stand for it */
    FINAL_POOL_PERIODS = 5,
    MOST_EXCUSED = 15, /* for each sighting that is kept */
    MOST_UNSEEN_PEERS =
        4, /* times what chance would make it: ptrace often comes too late for a short thread */
};

static bool is_on_cpu(const struct rt_sighting *sighting)
{
    return sighting->state == RT_STATE_CPU || sighting->state == RT_STATE_GC;
}

static uint64_t positive(int64_t value)
{
    return value > 0 ? (uint64_t)value : 0;
}

static void append(struct rt_ledger *ledger, struct rt_thread_account *thread, struct rt_sighting sighting)
{
    struct rt_sighting *last = thread->count ? &thread->sightings[thread->count - 1] : &sighting;
    if (thread->count && !is_on_cpu(last) && last->state == sighting.state && last->stack == sighting.stack &&
        last->is_measured == sighting.is_measured) {
        last->time = sighting.time;
        last->nominal += sighting.nominal;
        last->count += sighting.count;
    } else if (RT_RESERVE(thread->sightings, thread->capacity, thread->count + 1)) {
        ledger->is_out_of_memory = true;
    } else {
        thread->sightings[thread->count++] = sighting;
    }
}

/* Time in the run queue goes to the next stack that is seen. */
static void add_queued(struct rt_ledger *ledger, struct rt_thread_account *thread,
                       struct rt_task_account *task, uint64_t time, uint32_t stack)
{
    if (!thread->is_cpu_only && task->queued_owed > 0)
        append(ledger, thread,
               (struct rt_sighting){time, (uint64_t)task->queued_owed, stack, 0, RT_STATE_RUNNABLE,
                                    .is_measured = true});
    task->queued_owed = 0;
}

void rt_ledger_add(struct rt_ledger *ledger, struct rt_thread_account *thread, struct rt_sighting sighting)
{
    struct rt_task_account *task = is_on_cpu(&sighting) ? sighting.task : thread->task;
    if (task && positive(task->queued_owed) >= ledger->tick / 2)
        add_queued(ledger, thread, task, sighting.time, sighting.stack);
    append(ledger, thread, sighting);
    thread->last_stack = sighting.stack;
    if (!is_on_cpu(&sighting)) {
        thread->last_wait_stack = sighting.stack;
        thread->last_wait_state = sighting.state;
    } else if (task) {
        thread->last_cpu_stack = sighting.stack;
        thread->last_cpu_time = sighting.time;
        task->claimed += sighting.nominal;
    }
}

uint64_t rt_ledger_covered(const struct rt_ledger *ledger, const struct rt_task_account *task)
{
    return task->claimed + RT_MIN(task->excused, MOST_EXCUSED * (task->claimed + ledger->period));
}

void rt_ledger_extend_wait(struct rt_ledger *ledger, struct rt_thread_account *thread, uint64_t time,
                           uint64_t nominal)
{
    for (size_t index = thread->count; index--;) {
        if (!is_on_cpu(&thread->sightings[index]) && !thread->sightings[index].is_measured) {
            thread->sightings[index].nominal += nominal;
            return;
        }
    }
    append(ledger, thread,
           (struct rt_sighting){time, nominal, thread->last_wait_stack, 0, thread->last_wait_state});
}

/* A stack stands for unseen time only if it was seen just now: its method may long have returned. */
static uint32_t recent_cpu_stack(const struct rt_ledger *ledger, const struct rt_thread_account *thread,
                                 uint64_t now)
{
    return thread->last_cpu_time + 2 * ledger->period >= (thread->has_ended ? thread->end : now)
               ? thread->last_cpu_stack
               : 0;
}

static void add_unseen_cpu(struct rt_ledger *ledger, struct rt_task_account *task, uint64_t now,
                           uint64_t time, uint32_t stack)
{
    append(ledger, task->tenant, (struct rt_sighting){now, time, stack, 0, RT_STATE_CPU, task});
    task->claimed += time;
}

/* Decides what each nominal nanosecond of the task's sightings is worth. */
static void price_task(struct rt_ledger *ledger, struct rt_task_account *task, uint64_t now, bool is_final)
{
    struct rt_thread_account *tenant = task->tenant;
    uint64_t owed = positive(task->cpu_owed);
    /* Past this, chance can't explain how few the sightings are, and they must not be inflated to make up. */
    double seen = (double)rt_ledger_covered(ledger, task) / (double)ledger->period;
    double believable =
        (ledger->lost_stack ? seen + 1 : seen * 1.25 + 4 * sqrt(seen) + 10) * (double)ledger->period +
        (double)clock_lag;
    if (tenant && (double)owed > believable) {
        if (!ledger->lost_stack)
            ledger->missed += (owed - task->claimed) / ledger->period;
        add_unseen_cpu(ledger, task, now, owed - task->claimed,
                       ledger->lost_stack ? ledger->lost_stack : RT_LEDGER_MISSED);
    } else if (tenant && owed && !task->claimed &&
               (tenant->has_ended ? recent_cpu_stack(ledger, tenant, now) != 0 : is_final)) {
        add_unseen_cpu(ledger, task, now, owed, recent_cpu_stack(ledger, tenant, now));
    } else if (task->claimed && ledger->period > slow_period && !is_final && !task->has_ended) {
        /* With a sighting or so to a window, the rest of the window's time is the next sighting's. */
        owed = RT_MIN(owed, task->claimed + task->claimed / 4);
    }
    task->scale = task->claimed ? (double)owed / (double)task->claimed : 0;
    if (!task->claimed && task->has_ended)
        ledger->pool += (int64_t)owed;
    if (task->claimed || task->has_ended) {
        task->cpu_owed -= (int64_t)owed;
        task->excused = 0;
    }
    task->claimed = 0;
}

/* A task that lived for less than a period is seen only by chance, and stands for those like it that weren't.
 * This is how much of a period its own clock left unfilled. */
static uint64_t shortfall(const struct rt_sighting *sighting)
{
    bool is_short_lived =
        is_on_cpu(sighting) && sighting->count && (!sighting->task || sighting->task->has_ended);
    return is_short_lived && sighting->nominal > sighting->weight ? sighting->nominal - sighting->weight : 0;
}

static void weigh_cpu(struct rt_ledger *ledger, bool is_final)
{
    uint64_t total_shortfall = 0;
    for (size_t index = 0; index < ledger->thread_count; index++) {
        struct rt_thread_account *thread = ledger->threads[index];
        for (struct rt_sighting *sighting = thread->sightings;
             thread->count && sighting < thread->sightings + thread->count; sighting++) {
            sighting->weight = sighting->is_measured ? sighting->nominal
                               : sighting->task
                                   ? (uint64_t)((double)sighting->nominal * sighting->task->scale)
                                   : 0;
            total_shortfall += shortfall(sighting);
        }
    }
    uint64_t shared = RT_MIN(positive(ledger->pool), MOST_UNSEEN_PEERS * total_shortfall);
    ledger->pool -= (int64_t)shared;
    for (size_t index = 0; shared && index < ledger->thread_count; index++)
        for (size_t each = 0; each < ledger->threads[index]->count; each++)
            ledger->threads[index]->sightings[each].weight +=
                (uint64_t)((double)shortfall(&ledger->threads[index]->sightings[each]) * (double)shared /
                           (double)total_shortfall);

    uint64_t unexplained = positive(ledger->pool - (int64_t)clock_lag) / ledger->period;
    if (unexplained >= (is_final ? FINAL_POOL_PERIODS : POOL_PERIODS)) {
        ledger->missed_in_short_threads += unexplained;
        ledger->pool = 0;
    }
}

enum part {
    PART_CPU,
    PART_QUEUED,
    PART_WAIT,
    PART_COUNT
};

static enum part part_of(const struct rt_sighting *sighting)
{
    return is_on_cpu(sighting) ? PART_CPU : sighting->is_measured ? PART_QUEUED : PART_WAIT;
}

/* Time that the clocks put neither on a processor nor in the run queue, in a window without a sighting at
 * rest. */
static void place_remainder(struct rt_ledger *ledger, struct rt_thread_account *thread, uint64_t now,
                            bool is_over, uint64_t rest, uint64_t have[PART_COUNT],
                            uint64_t given[PART_COUNT])
{
    struct rt_sighting sighting = {now, 0, thread->last_stack, 0, RT_STATE_RUNNABLE};
    if (rest > UNSEEN_WAIT_TICKS * ledger->tick + clock_lag) {
        /* Every look found it ready to run, so the processor was withheld: by a hypervisor, or a quota. */
        sighting.nominal = is_over ? rest : rest - clock_lag;
    } else if (is_over && rest > clock_lag && (thread->count || thread->last_stack)) {
        sighting.nominal = rest;
        if (thread->last_wait_state != RT_STATE_CPU)
            sighting = (struct rt_sighting){now, rest, thread->last_wait_stack, 0, thread->last_wait_state};
    }
    if (sighting.nominal)
        append(ledger, thread, sighting);
    have[PART_WAIT] = given[PART_WAIT] = sighting.nominal;
}

/* Divides the thread's time in this window into its three parts. */
static void divide(struct rt_ledger *ledger, struct rt_thread_account *thread, uint64_t now, bool is_final,
                   uint64_t have[PART_COUNT], uint64_t given[PART_COUNT])
{
    bool is_over = thread->has_ended || is_final;
    if (is_over && thread->task)
        add_queued(ledger, thread, thread->task, now, thread->last_stack);
    for (struct rt_sighting *sighting = thread->sightings;
         thread->count && sighting < thread->sightings + thread->count; sighting++) {
        if (part_of(sighting) != PART_CPU)
            sighting->weight = sighting->nominal;
        have[part_of(sighting)] += sighting->weight;
    }
    /* When a thread ended is known only to within a tick, and its clock knows better. */
    uint64_t end =
        thread->has_ended ? RT_MIN(now, RT_MAX(thread->end, thread->cursor + have[PART_CPU])) : now;
    uint64_t rest = end > thread->cursor ? end - thread->cursor : 0;
    for (enum part part = PART_CPU; part < PART_WAIT; part++)
        rest -= given[part] = RT_MIN(have[part], rest);
    /* A short thread just before the settlement has no room for all that it stands for. */
    if (thread->has_ended)
        ledger->pool += (int64_t)(have[PART_CPU] - given[PART_CPU]);
    if (!is_over && thread->task) {
        thread->task->cpu_owed += (int64_t)(have[PART_CPU] - given[PART_CPU]);
        /* Leave room for the time that is measured and waits for a sighting. */
        rest -= RT_MIN(rest, positive(thread->task->cpu_owed) + positive(thread->task->queued_owed));
    }
    given[PART_WAIT] = rest;
    if (!have[PART_WAIT] && !thread->is_cpu_only)
        place_remainder(ledger, thread, now, is_over, rest, have, given);
}

static void settle_thread(struct rt_ledger *ledger, struct rt_thread_account *thread, uint64_t now,
                          bool is_final, rt_ledger_emit *emit, void *context)
{
    uint64_t have[PART_COUNT] = {0};
    uint64_t given[PART_COUNT] = {0};
    divide(ledger, thread, now, is_final, have, given);
    uint64_t idle = thread->is_cpu_only ? given[PART_WAIT] : 0;
    for (size_t index = 0; index < thread->count; index++) {
        const struct rt_sighting *sighting = &thread->sightings[index];
        enum part part = part_of(sighting);
        uint64_t claim = part == PART_CPU ? sighting->weight : sighting->nominal;
        /* Each takes its share of what is left, so that rounding loses nothing. */
        uint64_t weight =
            claim >= have[part]
                ? given[part]
                : RT_MIN(given[part], (uint64_t)((double)claim * (double)given[part] / (double)have[part]));
        have[part] -= RT_MIN(claim, have[part]);
        given[part] -= weight;
        uint64_t skipped = sighting->time > thread->cursor + weight
                               ? RT_MIN(idle, sighting->time - weight - thread->cursor)
                               : 0;
        idle -= skipped;
        thread->cursor += skipped;
        /* What the settlement adds for a dead thread must not put off its exit. */
        struct rt_event sample = {
            .kind = RT_EVENT_SAMPLE,
            .time = thread->has_ended ? RT_MIN(sighting->time, thread->end) : sighting->time,
            .sample = {thread->cursor, weight, sighting->stack, sighting->state, sighting->count}};
        if (weight)
            emit(context, thread, &sample);
        thread->cursor += weight;
    }
    thread->count = 0;
    thread->has_ended |= is_final;
}

void rt_ledger_settle(struct rt_ledger *ledger, uint64_t now, bool is_final, rt_ledger_emit *emit,
                      void *context)
{
    for (size_t index = 0; index < ledger->task_count; index++)
        price_task(ledger, ledger->tasks[index], now, is_final);
    weigh_cpu(ledger, is_final);
    for (size_t index = 0; index < ledger->thread_count; index++)
        settle_thread(ledger, ledger->threads[index], now, is_final, emit, context);
    ledger->lost_stack = 0;
}
