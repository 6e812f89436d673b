#include "sampler/watch.h"

#include "budget.h"
#include "units.h"

/* With more threads than this, each tick takes the next few in turn. That bounds the recorder's work, and
 * favours no thread: each is just seen at a lower rate. */
enum {
    VISITS_PER_TICK = 32,
    TICKS_PER_CROWD_VISIT = 8,
    STALL_TICKS = 8
};
static const uint64_t shortest_stall = 250 * RT_MILLISECOND;
/* A shell that only waits for a Ruby uses less, and is no reason for a warning. */
static const uint64_t cpu_worth_telling = 100 * RT_MILLISECOND;

void rt_watch_open(struct rt_watch *watch, uint32_t id, uint64_t period, uint64_t tick)
{
    watch->id = id;
    watch->last_tick = rt_journal_now(watch->stacker.journal);
    rt_census_open(&watch->census, watch->stacker.journal, watch->stacker.target, period, tick,
                   watch->last_tick);
}

void rt_watch_close(struct rt_watch *watch)
{
    rt_census_close(&watch->census);
    rt_stacker_close(&watch->stacker);
}

static bool is_still_there(const struct rt_watch *watch)
{
    return rt_handle_is_same_program(&watch->census.target->handle);
}

/* Interns the stack that was just read, or counts why there is none. */
static uint32_t take_stack(struct rt_watch *watch, const struct rt_glimpse *glimpse, uint32_t count)
{
    enum rt_stack_fault fault = rt_stacker_decode(&watch->stacker, glimpse);
    if (fault == RT_STACK_WHOLE)
        return rt_stacker_intern(&watch->stacker, glimpse);
    /* It is no loss that a process's last sample can't be read after its exit. */
    if (!is_still_there(watch) && rt_journal_now(watch->census.journal) - watch->last_tick < shortest_stall)
        return 0;
    watch->census.journal->lost[fault == RT_STACK_UNREADABLE ? RT_LOSS_UNREADABLE : RT_LOSS_CODE_GONE] +=
        count;
    return fault == RT_STACK_UNREADABLE ? 0 : rt_stacker_intern(&watch->stacker, glimpse);
}

/* A name is mostly given in a thread's first moments, and a short thread is gone by the settlement. */
static bool wants_name(const struct rt_census_thread *thread)
{
    return thread->ruby.address && !thread->is_written && !thread->entry->has_own_name && !thread->is_main &&
           !thread->account.has_ended;
}

/* A native thread names itself, often after it was first seen. Its name comes with its state. */
static char read_state(struct rt_census_thread *thread, struct rt_census_task *task)
{
    char name[16];
    char state = rt_task_read_state(&task->task, name);
    if (state && !thread->ruby.address && !thread->account.has_ended)
        rt_roll_name(thread->entry, rt_text_of(name), false);
    return state;
}

void rt_watch_add_catch(struct rt_watch *watch, const struct rt_catch *caught)
{
    struct rt_census *census = &watch->census;
    struct rt_census_task *task = rt_census_find_task(census, caught->tid);
    struct rt_census_thread *thread =
        census->target->ruby ? rt_census_find_thread(census, caught->thread, task, caught->time)
                             : rt_census_find_native_thread(census, caught->tid, task, caught->time);
    if (!thread)
        return;
    if (task && caught->clocks.cpu >= task->clocks.cpu && caught->clocks.turns >= task->clocks.turns)
        rt_census_book_clocks(census, task, caught->clocks);
    bool is_readable;
    if (wants_name(thread))
        rt_census_refresh_thread(census, thread, &is_readable);
    else if (task && !thread->ruby.address && !thread->is_written)
        read_state(thread, task);
    thread->caught_at = caught->precedes_tick ? caught->time : 0;
    watch->last_catch = RT_MAX(watch->last_catch, caught->time);
    /* The flag is the whole process's, and it is the GVL's owner that collects. */
    bool is_collecting =
        caught->holds_gvl && rt_ruby_is_collecting(census->target->ruby, caught->glimpse.ruby.gc);
    rt_stacker_read_glimpse(&watch->stacker, &caught->glimpse);
    uint32_t stack = take_stack(watch, &caught->glimpse, 1);
    rt_ledger_add(&census->ledger, &thread->account,
                  (struct rt_sighting){caught->time, caught->nominal, stack, 1,
                                       is_collecting ? RT_STATE_GC : RT_STATE_CPU,
                                       task ? &task->account : NULL});
}

static bool have_moved(const struct rt_task_clocks *before, const struct rt_task_clocks *after)
{
    return before->cpu != after->cpu || before->turns != after->turns;
}

/* Whether the thread stayed off the processor from before its stack was copied until now. */
static bool has_stayed_put(struct rt_watch *watch, struct rt_census_thread *thread,
                           struct rt_census_task *task, const struct rt_stack_copy *copy)
{
    if (task) {
        uint64_t turns = task->clocks.turns;
        return rt_census_read_clocks(&watch->census, task) && task->clocks.turns == turns;
    }
    const struct rt_ruby *ruby = watch->census.target->ruby;
    struct rt_ruby_thread after;
    return rt_ruby_read_thread(ruby, thread->ruby.address, &after) && !rt_ruby_pthread(ruby, &after) &&
           after.context == thread->ruby.context &&
           (!copy->bounds.start ||
            rt_memory_word(ruby->pid, after.context + ruby->layout.context_frame) == copy->bounds.frames);
}

/* Leaves `is_resting` false if the thread is running, or started to while it was read. */
static void read_resting_stack(struct rt_watch *watch, struct rt_census_thread *thread, uint64_t now,
                               uint32_t count)
{
    struct rt_census *census = &watch->census;
    struct rt_census_task *task = rt_census_task_of(thread);
    bool is_readable = true;
    thread->is_resting = false;
    if (!task && !thread->ruby.address)
        return;
    if (!task) {
        task = rt_census_refresh_thread(census, thread, &is_readable);
        if (!is_readable || (task && !rt_census_read_clocks(census, task)))
            return;
    }
    if (task) {
        char state = read_state(thread, task);
        task->is_running = state == 'R';
        task->looked_at = now;
        task->has_run_ruby = true;

        if (state && thread->ruby.address && (!task->is_running || wants_name(thread)) &&
            rt_census_refresh_thread(census, thread, &is_readable) != task)
            return;
        if (!state || task->is_running || !is_readable)
            return;
    }
    struct rt_glimpse glimpse = {0};
    if (thread->ruby.address)
        glimpse.is_unreadable = !rt_stack_copy(&watch->stacker.reader, thread->ruby.context, &glimpse.ruby);
    rt_stacker_read_at_rest(&watch->stacker, task ? &task->task : NULL);
    if (thread->ruby.is_killed || !has_stayed_put(watch, thread, task, &glimpse.ruby))
        return;
    thread->resting_stack = take_stack(watch, &glimpse, count);
    thread->is_resting = true;
    if (task)
        thread->resting_clocks = task->clocks;
}

/* Where a thread waited while nobody looked can't be known. How long is whatever its clocks leave. */
static void add_stall(struct rt_watch *watch, struct rt_census_thread *thread, uint64_t now, uint64_t span)
{
    struct rt_census *census = &watch->census;
    rt_ledger_add(
        &census->ledger, &thread->account,
        (struct rt_sighting){now, span, rt_journal_marker(census->journal, "[lost]"), 0, RT_STATE_BLOCKED});
    census->journal->lost[RT_LOSS_STALL] += span / census->ledger.period;
}

static void visit(struct rt_watch *watch, struct rt_census_thread *thread, uint64_t now, uint32_t count,
                  uint64_t stall)
{
    struct rt_census *census = &watch->census;
    struct rt_census_task *task = rt_census_task_of(thread);
    uint64_t elapsed = now > thread->last_visit ? now - thread->last_visit : 0;
    /* A look stands for half the time since the one before, and half the time until the next. */
    uint64_t share = thread->last_visit == thread->start ? elapsed : elapsed - elapsed / 2;
    bool was_resting = thread->is_resting;
    /* Ticks come just after the back end's timers, so a thread that those caught has had its look. */
    bool was_caught = !stall && thread->caught_at && thread->caught_at + census->ledger.tick / 4 >= now;
    thread->last_visit = now;
    if (task && !was_caught && !rt_census_read_clocks(census, task))
        return;
    bool has_moved =
        was_caught || !task || !was_resting || have_moved(&thread->resting_clocks, &task->clocks);
    if (has_moved && stall && elapsed > stall / 2) {
        add_stall(watch, thread, now, elapsed);
        share = census->ledger.tick;
    } else if (was_resting && elapsed > share) {
        rt_ledger_extend_wait(&census->ledger, &thread->account, now, elapsed - share);
    }
    if (was_caught)
        thread->is_resting = false;
    else if (has_moved)
        read_resting_stack(watch, thread, now, count);
    if (!thread->is_resting || !share)
        return;
    enum rt_state state =
        thread->ruby.address && rt_scheduler_waits_for_gvl(&census->scheduler, &thread->ruby)
            ? RT_STATE_GVL_WAIT
            : RT_STATE_BLOCKED;
    rt_ledger_add(&census->ledger, &thread->account,
                  (struct rt_sighting){now, share, thread->resting_stack, count, state});
}

static bool is_stall(const struct rt_watch *watch, uint64_t gap)
{
    return gap > RT_MAX(shortest_stall, STALL_TICKS * watch->census.ledger.tick);
}

static void visit_some(struct rt_watch *watch, size_t most, uint32_t count)
{
    struct rt_census *census = &watch->census;
    uint64_t now = rt_journal_now(census->journal);
    uint64_t gap = now - watch->last_tick;
    uint64_t stall = is_stall(watch, gap) ? gap : 0;
    /* Only a process with threads has CPU time that its tasks' clocks may miss. Each settlement reads this
     * clock too, so reading it here only serves the last window, and the kernel adds up every thread to
     * answer. */
    if (census->ledger.task_count > 1 && !rt_census_is_crowd(census))
        rt_census_read_process_clock(census);
    if (!rt_census_update(census, now, false))
        return;
    watch->last_tick = now;
    watch->had_drops |= stall != 0;
    size_t visits = 0;
    for (size_t step = 0; step < census->ledger.thread_count && (stall || visits < most); step++) {
        watch->next_visit = (watch->next_visit + 1) % census->ledger.thread_count;
        struct rt_census_thread *thread = rt_census_thread(census, watch->next_visit);
        if (thread->account.has_ended || thread->account.is_cpu_only)
            continue;
        visit(watch, thread, now, count, stall);
        visits++;
    }
}

void rt_watch_tick(struct rt_watch *watch, uint32_t count)
{
    /* In a crowd many visits cost a stack, so there are fewer. They come together, while the caches are warm.
     */
    bool is_due = !rt_census_is_crowd(&watch->census) || watch->ticks++ % TICKS_PER_CROWD_VISIT == 0;
    visit_some(watch, is_due ? VISITS_PER_TICK : 0, count);
}

static void write_sample(void *context, struct rt_thread_account *account, struct rt_event *sample)
{
    struct rt_watch *watch = context;
    struct rt_census_thread *thread = (struct rt_census_thread *)account;
    thread->is_written = true;
    if (sample->sample.stack == RT_LEDGER_MISSED)
        sample->sample.stack = rt_journal_marker(watch->census.journal, "[lost]");
    sample->thread = rt_roll_key(&watch->census.target->roll, thread->entry);
    rt_writer_event(watch->census.journal->writer, sample);
    watch->census.journal->samples += sample->sample.count;
}

/* For a process that was found gone at `now`. */
static uint64_t estimate_end(struct rt_watch *watch, uint64_t now)
{
    struct rt_census *census = &watch->census;
    uint64_t last_alive = RT_MIN(now, RT_MAX(watch->last_tick, watch->last_catch));
    uint64_t end = last_alive + RT_MIN((now - last_alive) / 2, census->ledger.tick);
    if (!is_stall(watch, now - watch->last_tick))
        return end;
    for (size_t index = 0; index < census->ledger.thread_count; index++) {
        struct rt_census_thread *thread = rt_census_thread(census, index);
        if (!thread->account.is_cpu_only && !thread->account.has_ended && end > thread->last_visit)
            add_stall(watch, thread, end, end - thread->last_visit);
    }
    /* It may have lived for any part of the rest. */
    census->journal->lost[RT_LOSS_STALL] += (now - end) / census->ledger.period;
    watch->last_tick = now;
    return end;
}

/* The process's clock goes with it. What only its tasks' clocks have shown is missing from the pool. */
uint64_t rt_watch_process_cpu(const struct rt_watch *watch)
{
    return watch->census.process_cpu + (uint64_t)RT_MAX(-watch->census.ledger.pool, 0);
}

void rt_watch_settle(struct rt_watch *watch, bool is_final)
{
    struct rt_census *census = &watch->census;
    struct rt_journal *journal = census->journal;
    struct rt_ledger *ledger = &census->ledger;
    uint64_t now = rt_journal_now(journal);
    if (is_still_there(watch)) {
        /* So that no thread whose turn hasn't come goes without a sighting in this window. */
        visit_some(watch, SIZE_MAX, 0);
        now = rt_journal_now(journal);
    } else {
        now = estimate_end(watch, now);
    }
    rt_census_take_stock(census, now);
    const char *marker = watch->had_drops ? "[lost]" : watch->unseen;
    ledger->lost_stack = marker ? rt_journal_marker(journal, marker) : 0;
    if (*watch->why_blind.message &&
        rt_watch_process_cpu(watch) - census->first_process_cpu > cpu_worth_telling)
        rt_journal_notice(journal, "the CPU time of native code shows as [unknown], because %s",
                          watch->why_blind.message);
    rt_ledger_settle(ledger, now, is_final, write_sample, watch);
    rt_census_prune(census);
    rt_cache_forget_provisional(&watch->stacker.reader.cache);
    journal->lost[RT_LOSS_STALL] += ledger->missed;
    journal->lost[RT_LOSS_SHORT_THREADS] += ledger->missed_in_short_threads;
    journal->is_out_of_memory |= ledger->is_out_of_memory;
    ledger->missed = ledger->missed_in_short_threads = 0;
    watch->had_drops = false;
}

void rt_watch_begin_epoch(struct rt_watch *watch)
{
    watch->stacker.interned_depth = 0;
    /* One deep stack makes this large. */
    rt_buffer_free(&watch->stacker.pages);
    for (size_t index = 0; index < watch->census.ledger.thread_count; index++) {
        struct rt_census_thread *thread = rt_census_thread(&watch->census, index);
        uint32_t *stacks[] = {&thread->resting_stack, &thread->account.last_stack,
                              &thread->account.last_cpu_stack, &thread->account.last_wait_stack};
        for (size_t each = 0; each < RT_COUNT(stacks); each++)
            *stacks[each] = rt_writer_carry_stack(watch->census.journal->writer, *stacks[each]);
    }
}
