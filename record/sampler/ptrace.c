/* The back end that needs no root: it halts each running thread just long enough to copy its stack. Reading a
 * running thread without that would tear a quarter of the stacks, and dropping those would bias the rest. */
#include "sampler/backend.h"

#include "budget.h"
#include "fail.h"
#include "machine/registers.h"
#include "sampler/fairness.h"
#include "target/halt.h"

struct halter {
    struct rt_task self;
    struct rt_task_clocks clocks;
    struct rt_fairness fairness;
};

struct halting {
    struct halter *halter;
    struct rt_watch *watch;
    struct rt_census_task *task;
    enum rt_verdict verdict;
    enum rt_whereabouts whereabouts; /* known unless the verdict is RT_FAIR */
    struct rt_catch caught;
};

static int open_backend(void **backend, const struct rt_settings *settings, struct rt_journal *journal,
                        struct rt_error *error)
{
    (void)settings;
    (void)journal;
    struct halter *halter = rt_allocate(1, sizeof *halter);
    if (!halter)
        return rt_fail_memory(error);
    int result = rt_task_open_self(&halter->self);
    if (result) {
        rt_free(halter);
        return rt_fail(error, result, "can't read the recorder's own clocks in /proc: %s", strerror(-result));
    }
    *backend = halter;
    return 0;
}

static void close_backend(void *backend)
{
    struct halter *halter = backend;
    rt_halt_release_stragglers();
    rt_task_close(&halter->self);
    rt_free(halter);
}

static int add_watch(void *backend, struct rt_watch *watch, struct rt_error *error)
{
    (void)backend;
    return rt_halt_check(&watch->census.target->handle, error);
}

static const struct rt_census_thread *ruby_tenant(const struct rt_census_task *task)
{
    const struct rt_census_thread *tenant = (const struct rt_census_thread *)task->account.tenant;
    return tenant && tenant->ruby.address && !tenant->account.has_ended ? tenant : NULL;
}

static void copy_ruby(struct halting *halting)
{
    const struct rt_ruby *ruby = halting->watch->census.target->ruby;
    const struct rt_census_thread *tenant = ruby_tenant(halting->task);
    struct rt_catch *caught = &halting->caught;
    uint64_t pthread = tenant ? 0 : rt_machine_thread_pointer(caught->tid);
    uint64_t address = tenant ? tenant->ruby.address : 0;
    if (!tenant && ruby->context_offset) {
        uint64_t running = rt_memory_word(ruby->pid, pthread + (uint64_t)ruby->context_offset);
        address = rt_memory_word(ruby->pid, running + ruby->layout.context_thread);
    }
    struct rt_ruby_thread thread;
    /* Under M:N scheduling a task keeps pointing to a thread that has moved on to another. */
    if (!rt_ruby_read_thread(ruby, address, &thread) ||
        (!tenant && rt_ruby_pthread(ruby, &thread) != pthread))
        return;
    caught->thread = address;
    caught->glimpse.is_unreadable =
        !rt_stack_copy(&halting->watch->stacker.reader, thread.context, &caught->glimpse.ruby);
    caught->holds_gvl = rt_ruby_is_collecting(ruby, caught->glimpse.ruby.gc) &&
                        rt_memory_word(ruby->pid, thread.ractor + ruby->layout.ractor_gvl_owner) == address;
}

/* How long the recorder has waited for a processor since this was last asked. */
static uint64_t take_own_wait(struct halter *halter)
{
    uint64_t before = halter->clocks.queued;
    rt_task_read_clocks(&halter->self, &halter->clocks);
    return halter->clocks.queued - before;
}

static void begin_tick(void *backend, uint64_t due, uint64_t now)
{
    struct halter *halter = backend;
    uint64_t waited = take_own_wait(halter);
    halter->fairness.called_at = now - RT_MIN(waited, now - due);
}

static void judge(struct halting *halting)
{
    const struct rt_task_clocks *before = &halting->task->clocks;
    const struct rt_task_clocks *after = &halting->caught.clocks;
    if (after->queued <= before->queued)
        return;
    /* It halted as soon as it had a processor again, and then the recorder may have had to wait for one.
     * If it has had another turn since the tick, it left at some time after that. */
    uint64_t now = rt_journal_now(halting->watch->census.journal);
    uint64_t away = after->queued - before->queued + take_own_wait(halting->halter);
    uint64_t left_at = after->turns > before->turns + 1 ? now : now - RT_MIN(away, now);
    halting->whereabouts = rt_machine_whereabouts(halting->caught.tid);
    halting->verdict = rt_fairness_judge(&halting->halter->fairness, left_at, halting->whereabouts);
}

static void copy_thread(void *context)
{
    struct halting *halting = context;
    struct rt_stacker *stacker = &halting->watch->stacker;
    struct rt_catch *caught = &halting->caught;
    /* At once, in case the recorder is killed before the halt's end. */
    rt_machine_mend_interruption(caught->tid);
    rt_task_read_clocks(&halting->task->task, &caught->clocks);
    judge(halting);
    if (stacker->target->ruby)
        copy_ruby(halting);
    rt_stacker_copy_machine(stacker, caught->tid, &caught->glimpse);
}

/* The kernel ignores a program's setuid bit if the thread that execs it is being traced. */
static bool is_about_to_exec(struct rt_ruby *ruby, const struct rt_census_thread *tenant)
{
    return tenant && rt_ruby_is_in_c_method(ruby, tenant->ruby.address, "exec");
}

/* Halts set the rhythm of threads that share a processor, and one may run only between the ticks. Where the
 * kernel's timer preempted it is then the best that there is for the time that nothing stands for yet. */
static bool is_overlooked(const struct halting *halting)
{
    const struct rt_task_account *account = &halting->task->account;
    uint64_t covered = rt_ledger_covered(&halting->watch->census.ledger, account);
    return halting->whereabouts == RT_IN_OWN_CODE &&
           account->cpu_owed >= (int64_t)(covered + 2 * halting->caught.nominal);
}

static void catch_task(struct halter *halter, struct rt_watch *watch, struct rt_census_task *task,
                       uint64_t nominal)
{
    struct rt_census *census = &watch->census;
    struct halting halting = {halter, watch, task, RT_FAIR,
                              .caught = {rt_journal_now(census->journal), nominal, task->task.tid}};
    /* A thread that isn't Ruby's needn't be halted, unless its native stack is wanted. */
    bool has_stack = task->has_run_ruby || ruby_tenant(task) || watch->stacker.wants_native;
    if (has_stack && is_about_to_exec(census->target->ruby, ruby_tenant(task))) {
        /* Its stack holds still for that. */
        copy_thread(&halting);
    } else if (has_stack &&
               !rt_halt_task(census->target->handle.pid, task->task.tid, copy_thread, &halting)) {
        struct rt_error error;
        bool is_gone = errno == ESRCH || !rt_task_read_state(&task->task, NULL);
        int refusal = is_gone ? 0 : rt_halt_check(&census->target->handle, &error);
        if (is_gone || !rt_handle_is_same_program(&census->target->handle))
            return;
        if (refusal)
            rt_journal_notice(census->journal, "%s", error.message);
        halting.caught.glimpse.is_unreadable = true;
    }
    if (halting.verdict == RT_UNFAIR)
        task->account.excused += nominal;
    else if (halting.verdict == RT_FAIR || is_overlooked(&halting))
        rt_watch_add_catch(watch, &halting.caught);
}

static void catch_running(void *backend, struct rt_watch *watch, uint64_t nominal)
{
    struct rt_census *census = &watch->census;
    for (size_t index = 0; index < census->scheduler.ractor_count; index++) {
        const struct rt_census_thread *owner =
            rt_census_known_thread(census, census->scheduler.ractors[index].owner);
        struct rt_census_task *task = owner ? rt_census_task_of(owner) : NULL;
        if (task && task->looked_at != watch->last_tick)
            task->is_running = true;
    }
    for (size_t index = 0; index < census->ledger.task_count; index++) {
        struct rt_census_task *task = (struct rt_census_task *)census->ledger.tasks[index];
        /* This tick's visits looked at some. Of the rest, only these are likely to be running: a GVL's owner,
         * one that ran last time, and one that isn't Ruby's and has used CPU time. */
        bool was_visited = task->looked_at == watch->last_tick;
        if (task->account.has_ended ||
            (!was_visited && !task->is_running &&
             (task->account.cpu_owed < (int64_t)census->ledger.period || ruby_tenant(task))))
            continue;
        if (!was_visited)
            task->is_running =
                rt_census_read_clocks(census, task) && rt_task_read_state(&task->task, NULL) == 'R';
        if (task->is_running)
            catch_task(backend, watch, task, nominal);
    }
}

const struct rt_backend_type rt_ptrace_backend = {
    .name = "ptrace",
    .open = open_backend,
    .close = close_backend,
    .admit = rt_halt_check,
    .add = add_watch,
    .begin_tick = begin_tick,
    .catch_running = catch_running,
};
