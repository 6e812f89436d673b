#include "sampler/census.h"

#include "budget.h"
#include "units.h"

enum {
    STOCKS_PER_THOROUGH = 8,
    CATCHES_OF_A_NATIVE_THREAD = 3,
    TID_LIMIT = 1 << 22,
};

static struct rt_census_task *task_at(const struct rt_census *census, uint32_t position)
{
    return position ? (struct rt_census_task *)census->ledger.tasks[position - 1] : NULL;
}

static void index_task(struct rt_census *census, size_t index)
{
    const struct rt_task *task = &task_at(census, (uint32_t)index + 1)->task;
    if (rt_map_put(&census->tasks_by_tid, (uint64_t)task->tid, (uint32_t)index + 1) ||
        rt_map_put(&census->tasks_by_namespace_tid, (uint64_t)task->namespace_tid, (uint32_t)index + 1))
        census->journal->is_out_of_memory = true;
}

static void index_thread(struct rt_census *census, size_t index)
{
    uint64_t address = rt_census_thread(census, index)->address;
    if (address && rt_map_put(&census->threads_by_address, address, (uint32_t)index + 1))
        census->journal->is_out_of_memory = true;
}

static void *allocate(struct rt_census *census, int reserve_result, size_t size)
{
    void *block = reserve_result ? NULL : rt_allocate(1, size);
    census->journal->is_out_of_memory |= !block;
    return block;
}

void rt_census_book_clocks(struct rt_census *census, struct rt_census_task *task,
                           struct rt_task_clocks clocks)
{
    int64_t cpu = (int64_t)(clocks.cpu - task->clocks.cpu);
    task->account.cpu_owed += cpu;
    task->account.queued_owed += (int64_t)(clocks.queued - task->clocks.queued);
    census->ledger.pool -= cpu;
    task->clocks = clocks;
}

bool rt_census_read_clocks(struct rt_census *census, struct rt_census_task *task)
{
    struct rt_task_clocks clocks;
    /* A thread that calls exec takes over the main thread's tid, and brings its own clocks. */
    if (task->account.has_ended || !rt_task_read_clocks(&task->task, &clocks) ||
        clocks.cpu < task->clocks.cpu || clocks.queued < task->clocks.queued ||
        clocks.turns < task->clocks.turns) {
        /* Its descriptors go at once: threads can come and go by the thousand between two settlements. */
        rt_task_close(&task->task);
        task->account.has_ended = true;
        return false;
    }
    rt_census_book_clocks(census, task, clocks);
    task->read_at = census->listed_at;
    return true;
}

void rt_census_read_process_clock(struct rt_census *census)
{
    uint64_t cpu = census->has_process_clock ? rt_read_clock(census->process_clock) : 0;
    /* The clock goes by pid, which may be another process's by now. */
    if (cpu <= census->process_cpu || !rt_handle_is_same_program(&census->target->handle))
        return;
    census->ledger.pool += (int64_t)(cpu - census->process_cpu);
    census->process_cpu = cpu;
}

struct rt_census_task *rt_census_find_task(struct rt_census *census, pid_t tid)
{
    struct rt_ledger *ledger = &census->ledger;
    struct rt_census_task *known = task_at(census, rt_map_get(&census->tasks_by_tid, (uint64_t)tid));
    if (known && !known->account.has_ended)
        return known;
    struct rt_census_task *task = allocate(
        census, RT_RESERVE(ledger->tasks, census->task_capacity, ledger->task_count + 1), sizeof *task);
    if (!task)
        return NULL;
    int result = rt_task_open(&task->task, &census->target->handle, tid);
    if (result || !rt_census_read_clocks(census, task)) {
        rt_task_close(&task->task);
        rt_free(task);
        return known;
    }
    ledger->tasks[ledger->task_count] = &task->account;
    index_task(census, ledger->task_count++);
    return task;
}

static int adopt_task(void *census, pid_t tid)
{
    rt_census_find_task(census, tid);
    return 0;
}

static struct rt_census_task *find_namespace_task(struct rt_census *census, pid_t tid)
{
    if (!census->target->handle.status.namespace_depth)
        return rt_census_find_task(census, tid);
    struct rt_census_task *task = task_at(census, rt_map_get(&census->tasks_by_namespace_tid, (uint64_t)tid));
    if (task && !task->account.has_ended)
        return task;
    rt_procfs_each_task(census->target->handle.directory, adopt_task, census);
    return task_at(census, rt_map_get(&census->tasks_by_namespace_tid, (uint64_t)tid));
}

static void read_name(struct rt_census *census, struct rt_census_thread *thread)
{
    struct rt_ruby *ruby = census->target->ruby;
    struct rt_name name = {0};
    char kernel_name[16];
    bool is_own =
        rt_is_pointer(thread->ruby.name) && rt_name_add_string(ruby, &name, thread->ruby.name, NULL);
    if (!is_own && thread->is_main)
        rt_buffer_put_string(&name.bytes, "main");
    /* Ruby gives the kernel the place where the thread's block is written. */
    else if (!is_own && thread->account.task &&
             rt_task_read_state(&rt_census_task_of(thread)->task, kernel_name))
        rt_buffer_put_string(&name.bytes, kernel_name);
    rt_roll_name(thread->entry, (struct rt_text){name.bytes.bytes, name.bytes.size, name.encoding}, is_own);
    rt_buffer_free(&name.bytes);
}

static void house(struct rt_census_thread *thread, struct rt_census_task *task)
{
    /* Ruby keeps a finished thread's task for a while, and may start the next thread on it. */
    struct rt_thread_account *previous = task->account.tenant;
    if (previous) {
        previous->task = NULL;
        if (previous->is_cpu_only && !previous->has_ended) {
            previous->has_ended = true;
            previous->end = thread->start;
        }
    }
    task->stray_catches = 0;
    task->account.tenant = &thread->account;
    thread->account.task = &task->account;
    thread->tid = task->task.tid;
    rt_roll_place(thread->entry, task->task.tid, task->task.namespace_tid);
}

struct rt_census_task *rt_census_refresh_thread(struct rt_census *census, struct rt_census_thread *thread,
                                                bool *is_readable)
{
    const struct rt_ruby *ruby = census->target->ruby;
    uint64_t name = thread->ruby.name;
    struct rt_census_task *task = rt_census_task_of(thread);
    *is_readable = rt_ruby_read_thread(ruby, thread->ruby.address, &thread->ruby);
    if (!*is_readable)
        return task;
    pid_t tid = task || thread->tid ? 0 : rt_ruby_tid(ruby, &thread->ruby);
    if (tid)
        task = find_namespace_task(census, tid);
    bool is_new_home = tid && task && thread->ruby.is_dedicated && !thread->ruby.is_killed;
    if (is_new_home) {
        thread->pthread = rt_ruby_pthread(ruby, &thread->ruby);
        house(thread, task);
    }
    if (is_new_home || name != thread->ruby.name)
        read_name(census, thread);
    return task;
}

/* The tracer may have said when it began, and it may have been sampled before a pause. */
static void start_at(struct rt_census_thread *thread, uint64_t estimate)
{
    struct rt_roll_entry *entry = thread->entry;
    if (!entry->key)
        entry->start = RT_MIN(entry->start, estimate);
    thread->start = RT_MAX(estimate, RT_MAX(entry->start, entry->sampled_until));
    thread->account.cursor = thread->last_visit = thread->start;
}

static struct rt_census_thread *add_thread(struct rt_census *census, uint64_t address, uint64_t alive_at)
{
    struct rt_ledger *ledger = &census->ledger;
    struct rt_census_thread *thread =
        allocate(census, RT_RESERVE(ledger->threads, census->thread_capacity, ledger->thread_count + 1),
                 sizeof *thread);
    if (!thread)
        return NULL;
    /* It started at some time since the last look at the list. */
    uint64_t unseen = alive_at > census->listed_at ? alive_at - census->listed_at : 0;
    thread->last_alive = alive_at;
    thread->address = address;
    thread->ruby.address = census->target->ruby ? address : 0;
    thread->entry = rt_roll_claim(&census->target->roll, address, RT_HELD_BY_SAMPLER, alive_at);
    if (!thread->entry) {
        rt_free(thread);
        return NULL;
    }
    start_at(thread,
             alive_at - RT_MIN(address ? RT_MIN(unseen / 2, ledger->tick) : ledger->period, alive_at));
    ledger->threads[ledger->thread_count] = &thread->account;
    index_thread(census, ledger->thread_count++);
    if (thread->ruby.address) {
        bool is_readable;
        thread->is_main = address == rt_ruby_main_thread(census->target->ruby);
        rt_census_refresh_thread(census, thread, &is_readable);
    }
    return thread;
}

struct rt_census_thread *rt_census_known_thread(const struct rt_census *census, uint64_t address)
{
    uint32_t position = rt_map_get(&census->threads_by_address, address);
    return position ? rt_census_thread(census, position - 1) : NULL;
}

struct rt_census_thread *rt_census_find_thread(struct rt_census *census, uint64_t address,
                                               struct rt_census_task *task, uint64_t time)
{
    struct rt_census_thread *thread = address ? rt_census_known_thread(census, address)
                                      : task  ? (struct rt_census_thread *)task->account.tenant
                                              : NULL;
    /* A sample may arrive just after its thread was found to have ended. */
    if (thread && (!thread->account.has_ended || time <= thread->account.end + census->ledger.tick)) {
        thread->last_alive = RT_MAX(thread->last_alive, time);
        return thread;
    }
    /* Ruby's own tasks spend a moment before and after their thread, which doesn't make them threads of their
     * own. */
    thread = address || (task && ++task->stray_catches >= CATCHES_OF_A_NATIVE_THREAD)
                 ? add_thread(census, address, time)
                 : NULL;
    if (thread && !address) {
        thread->account.is_cpu_only = true;
        house(thread, task);
        read_name(census, thread);
    }
    return thread;
}

struct rt_census_thread *rt_census_find_native_thread(struct rt_census *census, pid_t tid,
                                                      struct rt_census_task *task, uint64_t time)
{
    /* Of a task in a container that is gone already, only the recorder's number is known. */
    bool is_contained = census->target->handle.status.namespace_depth;
    pid_t own_tid = task ? task->task.namespace_tid : is_contained ? 0 : tid;
    struct rt_census_thread *thread =
        rt_census_find_thread(census, rt_roll_task_address(own_tid ? own_tid : tid + TID_LIMIT), task, time);
    if (thread && !thread->tid) {
        thread->tid = tid;
        rt_roll_place(thread->entry, tid, own_tid);
        if (task) {
            house(thread, task);
            read_name(census, thread);
        }
    }
    return thread;
}

static void end_thread(struct rt_census *census, struct rt_census_thread *thread, uint64_t now)
{
    uint64_t last_alive =
        thread->is_listed ? RT_MAX(thread->last_alive, census->listed_at) : thread->last_alive;
    thread->account.has_ended = true;
    rt_roll_note_death(thread->entry, now);
    thread->account.end =
        last_alive + RT_MIN(now > last_alive ? (now - last_alive) / 2 : 0, census->ledger.tick);
    if (thread->account.task)
        rt_census_read_clocks(census, rt_census_task_of(thread));
}

/* A dead thread's struct may be freed and used for a new thread before the next look. */
static bool is_another_thread(const struct rt_census_thread *thread)
{
    return thread->account.has_ended || (thread->account.task && thread->account.task->has_ended) ||
           (thread->tid && !thread->account.task);
}

static void reconcile(struct rt_census *census, uint64_t now)
{
    size_t known_count = census->ledger.thread_count;
    for (size_t index = 0; index < census->listed.count; index++) {
        uint64_t address = census->listed.list[index];
        struct rt_census_thread *thread = rt_census_known_thread(census, address);
        struct rt_ruby_thread current;
        if (thread && !is_another_thread(thread))
            thread->last_alive = now;
        else if (rt_ruby_read_thread(census->target->ruby, address, &current) && !current.is_killed)
            add_thread(census, address, now);
    }
    for (size_t index = 0; index < census->ledger.thread_count; index++) {
        struct rt_census_thread *thread = rt_census_thread(census, index);
        if (index < known_count && thread->ruby.address && !thread->account.has_ended &&
            thread->last_alive < now)
            end_thread(census, thread, now);
        thread->is_listed = thread->ruby.address != 0;
    }
}

struct listing {
    struct rt_census *census;
    uint64_t now;
};

/* A main thread that has exited stays listed until the others have. */
static bool is_former_main(const struct rt_census *census, pid_t tid)
{
    const struct rt_handle *process = &census->target->handle;
    return tid == process->pid && process->member != process->pid;
}

static int list_task(void *context, pid_t tid)
{
    const struct listing *listing = context;
    if (is_former_main(listing->census, tid))
        return 0;
    struct rt_census_task *task = rt_census_find_task(listing->census, tid);
    struct rt_census_thread *thread =
        task && !task->account.has_ended
            ? rt_census_find_native_thread(listing->census, tid, task, listing->now)
            : NULL;
    if (thread)
        thread->is_listed = true;
    return 0;
}

/* With no Ruby, the threads are the kernel's tasks. They are listed again when there is a sign of change. */
static bool update_native(struct rt_census *census, uint64_t now, bool is_thorough)
{
    const struct rt_handle *process = &census->target->handle;
    size_t count = rt_handle_thread_count(process);
    if (!count)
        return false;
    bool has_changed = is_thorough || count != census->alive_count;
    for (size_t index = 0; index < census->ledger.thread_count && !has_changed; index++) {
        const struct rt_census_thread *thread = rt_census_thread(census, index);
        const struct rt_task_account *task = thread->account.task;
        has_changed =
            !thread->account.has_ended && (!task || task->has_ended || is_former_main(census, thread->tid));
    }
    if (has_changed) {
        rt_procfs_each_task(process->directory, list_task, &(struct listing){census, now});
        for (size_t index = 0; index < census->ledger.thread_count; index++) {
            struct rt_census_thread *thread = rt_census_thread(census, index);
            /* A listing can skip a task while others exit. */
            if (!thread->account.has_ended && thread->last_alive < now &&
                (is_former_main(census, thread->tid) || !thread->account.task ||
                 !rt_census_read_clocks(census, rt_census_task_of(thread))))
                end_thread(census, thread, now);
        }
    }
    census->alive_count = count;
    census->listed_at = now;
    return true;
}

bool rt_census_update(struct rt_census *census, uint64_t now, bool is_thorough)
{
    const struct rt_ruby *ruby = census->target->ruby;
    if (!ruby)
        return update_native(census, now, is_thorough);
    if (!rt_scheduler_read(&census->scheduler, ruby))
        return false;
    /* A thread that only a sample has shown may have come and gone without the list seeming to change. */
    size_t count = census->ledger.thread_count;
    bool has_unlisted = count && !rt_census_thread(census, count - 1)->is_listed &&
                        rt_census_thread(census, count - 1)->ruby.address;
    if (is_thorough || has_unlisted || census->scheduler.threads_digest != census->listed_digest) {
        if (!rt_scheduler_list_threads(&census->scheduler, ruby, &census->listed))
            return false;
        reconcile(census, now);
        census->alive_count = census->listed.count;
        census->listed_digest = census->scheduler.threads_digest;
    }
    census->listed_at = now;
    return true;
}

void rt_census_take_stock(struct rt_census *census, uint64_t now)
{
    bool is_there = rt_handle_is_same_program(&census->target->handle);
    bool is_thorough = !rt_census_is_crowd(census) || census->stock_count % STOCKS_PER_THOROUGH == 0;
    census->stock_count++;
    rt_census_read_process_clock(census);
    for (size_t index = 0; index < census->ledger.task_count; index++) {
        struct rt_census_task *task = task_at(census, (uint32_t)index + 1);
        /* The rest have just been visited. */
        if (is_thorough || !is_there || task->read_at != census->listed_at)
            rt_census_read_clocks(census, task);
    }
    if (!is_there)
        return;
    rt_procfs_each_task(census->target->handle.directory, adopt_task, census);
    rt_census_update(census, now, is_thorough);
    for (size_t index = 0; index < census->ledger.thread_count; index++) {
        struct rt_census_thread *thread = rt_census_thread(census, index);
        bool is_readable;
        if (thread->account.has_ended)
            continue;
        if (thread->ruby.address && (is_thorough || !thread->is_written))
            rt_census_refresh_thread(census, thread, &is_readable);
        if (thread->account.is_cpu_only && thread->account.task->has_ended)
            end_thread(census, thread, thread->last_alive);
        /* The kernel's name is set by the thread itself, some time after it starts. */
        if ((!thread->is_written || (is_thorough && !census->target->ruby)) && !thread->entry->has_own_name)
            read_name(census, thread);
    }
}

static void free_thread(struct rt_census_thread *thread)
{
    if (thread->account.task)
        thread->account.task->tenant = NULL;
    rt_free(thread->account.sightings);
    rt_roll_release(thread->entry, RT_HELD_BY_SAMPLER, thread->account.cursor);
    rt_free(thread);
}

static void prune(struct rt_census *census, bool everything)
{
    struct rt_ledger *ledger = &census->ledger;
    rt_map_free(&census->threads_by_address);
    rt_map_free(&census->tasks_by_tid);
    rt_map_free(&census->tasks_by_namespace_tid);
    size_t kept = 0;
    for (size_t index = 0; index < ledger->thread_count; index++) {
        struct rt_census_thread *thread = rt_census_thread(census, index);
        if (everything || thread->account.has_ended) {
            free_thread(thread);
        } else {
            ledger->threads[kept] = &thread->account;
            index_thread(census, kept++);
        }
    }
    ledger->thread_count = kept;
    kept = 0;
    for (size_t index = 0; index < ledger->task_count; index++) {
        struct rt_census_task *task = task_at(census, (uint32_t)index + 1);
        if (everything || (task->account.has_ended && !task->account.tenant)) {
            rt_task_close(&task->task);
            rt_free(task);
        } else {
            ledger->tasks[kept] = &task->account;
            index_task(census, kept++);
        }
    }
    ledger->task_count = kept;
}

void rt_census_prune(struct rt_census *census)
{
    prune(census, false);
}

void rt_census_open(struct rt_census *census, struct rt_journal *journal, struct rt_target *target,
                    uint64_t period, uint64_t tick, uint64_t now)
{
    *census =
        (struct rt_census){.journal = journal, .target = target, .ledger = {period, tick}, .listed_at = now};
    census->has_process_clock = clock_getcpuclockid(target->handle.pid, &census->process_clock) == 0;
    rt_census_take_stock(census, now);
    for (size_t index = 0; index < census->ledger.task_count; index++)
        census->ledger.tasks[index]->cpu_owed = census->ledger.tasks[index]->queued_owed = 0;
    rt_census_read_process_clock(census);
    census->first_process_cpu = census->process_cpu;
    census->ledger.pool = 0;
}

void rt_census_close(struct rt_census *census)
{
    prune(census, true);
    rt_free(census->ledger.tasks);
    rt_free(census->ledger.threads);
    rt_scheduler_free(&census->scheduler);
    rt_free(census->listed.list);
}
