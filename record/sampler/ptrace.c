/* The back end that needs no root: it halts each running thread just long enough to copy its stack. Reading a
 * running thread without that would tear a quarter of the stacks, and dropping those would bias the rest. */
#include "sampler/backend.h"

#include "budget.h"
#include "fail.h"
#include "machine/registers.h"
#include "target/halt.h"
#include "units.h"

/* From the recorder's getting a processor to its tick. */
static const uint64_t wake_time = 100 * RT_MICROSECOND;

struct halting {
    struct rt_watch *watch;
    struct rt_census_task *task;
    uint64_t halted_at;
    bool was_just_woken;
    bool was_computing;
    struct rt_catch caught;
};

static int open_backend(void **backend, const struct rt_settings *settings, struct rt_journal *journal,
                        struct rt_error *error)
{
    (void)settings;
    (void)journal;
    (void)error;
    *backend = NULL;
    return 0;
}

static void close_backend(void *backend)
{
    (void)backend;
    rt_halt_release_stragglers();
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

static void copy_thread(void *context)
{
    struct halting *halting = context;
    struct rt_stacker *stacker = &halting->watch->stacker;
    struct rt_catch *caught = &halting->caught;
    /* At once, in case the recorder is killed before the halt's end. */
    rt_machine_mend_interruption(caught->tid);
    halting->halted_at = rt_journal_now(stacker->journal);
    rt_task_read_clocks(&halting->task->task, &caught->clocks);
    halting->was_just_woken =
        caught->clocks.queued > halting->task->clocks.queued && rt_machine_is_in_wait(caught->tid);
    halting->was_computing =
        caught->clocks.queued > halting->task->clocks.queued && rt_machine_was_interrupted(caught->tid);
    if (stacker->target->ruby)
        copy_ruby(halting);
    rt_stacker_copy_machine(stacker, caught->tid, &caught->glimpse);
}

/* The kernel ignores a program's setuid bit if the thread that execs it is being traced. */
static bool is_about_to_exec(struct rt_ruby *ruby, const struct rt_census_thread *tenant)
{
    return tenant && rt_ruby_is_in_c_method(ruby, tenant->ruby.address, "exec");
}

static void catch_task(struct rt_watch *watch, struct rt_census_task *task, bool has_stack, uint64_t nominal)
{
    struct rt_census *census = &watch->census;
    struct halting halting = {watch, task,
                              .caught = {rt_journal_now(census->journal), nominal, task->task.tid}};
    uint64_t queued_before = task->clocks.queued;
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
    /* The kernel calls a thread running while it is only queued. If it has been since before this tick,
     * or since it woke, rather than pushed aside by the recorder, then it is not where its CPU time goes. */
    bool was_queued =
        halting.halted_at &&
        halting.caught.clocks.queued > queued_before + (halting.halted_at - watch->last_tick) + wake_time;
    /* But halts set the rhythm of threads that share a processor, and one may run only between the ticks.
     * Where it was preempted is then a fair sample of the CPU time that nothing stands for yet. */
    bool is_overlooked =
        halting.was_computing && task->account.cpu_owed >= (int64_t)(task->account.claimed + 2 * nominal);
    if (halting.was_just_woken || (was_queued && !is_overlooked))
        return;
    rt_watch_add_catch(watch, &halting.caught);
}

static void catch_running(struct rt_watch *watch, uint64_t nominal)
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
        /* A thread that isn't Ruby's needn't be halted, unless its native stack is wanted. */
        if (task->is_running)
            catch_task(watch, task, task->has_run_ruby || ruby_tenant(task) || watch->stacker.wants_native,
                       nominal);
    }
}

const struct rt_backend_type rt_ptrace_backend = {
    .name = "ptrace",
    .open = open_backend,
    .close = close_backend,
    .admit = rt_halt_check,
    .add = add_watch,
    .catch_running = catch_running,
};
