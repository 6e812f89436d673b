#include "snapshot.h"

#include "budget.h"
#include "console.h"
#include "escape.h"
#include "fail.h"
#include "io.h"
#include "launch.h"
#include "privileges.h"
#include "ruby/discover.h"
#include "ruby/stack.h"
#include "ruby/threads.h"
#include "target/halt.h"
#include "target/task.h"
#include "tree.h"
#include "units.h"

#include <time.h>
#include <unistd.h>

/* What a target changes under the reader is read again, a millisecond later. */
enum {
    DISCOVERY_ATTEMPTS = 500,
    LIST_ATTEMPTS = 8,
    THREAD_ATTEMPTS = 8
};

/* One Ruby process, while it is read. */
struct subject {
    const struct rt_handle *handle;
    struct rt_ruby *ruby;
    struct rt_stack_reader reader;
    struct rt_scheduler scheduler;
    struct rt_addresses threads;
    struct rt_map tids; /* ours by its own, if it is in another pid namespace */
    bool may_halt;
    struct rt_error halt_refusal;
};

/* One thread at one moment. */
struct look {
    struct subject *subject;
    struct rt_ruby_thread thread;
    pid_t namespace_tid;
    pid_t tid; /* 0 while it has no kernel thread, as under M:N scheduling */
    char kernel_name[16];
    char kernel_state;
    bool holds_gvl;
    bool waits_for_gvl;
    bool is_copied;
    struct rt_stack_copy copy;
};

struct snapshot {
    const struct rt_settings *settings;
    const struct rt_layout *layout; /* or NULL */
    struct rt_pids queue;           /* one given process, then its descendants */
    struct rt_map outcomes;         /* by pid, so that none is printed twice */
    struct rt_buffer text;
};

enum outcome {
    NOT_RUBY = 1,
    PRINTED,
    FAILED
};

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = RT_MILLISECOND}, NULL);
}

static int note_tid(void *context, pid_t tid)
{
    struct subject *subject = context;
    struct rt_task task;
    int result = rt_task_open(&task, subject->handle, tid)
                     ? 0
                     : rt_map_put(&subject->tids, (uint64_t)task.namespace_tid, (uint32_t)tid);
    rt_task_close(&task);
    return result;
}

static pid_t our_tid(struct subject *subject, pid_t namespace_tid)
{
    if (!namespace_tid || !subject->handle->status.namespace_depth)
        return namespace_tid;
    if (!rt_map_get(&subject->tids, (uint64_t)namespace_tid))
        rt_procfs_each_task(subject->handle->directory, note_tid, subject);
    return (pid_t)rt_map_get(&subject->tids, (uint64_t)namespace_tid);
}

/* All that must be read while the thread stands still. It may have changed fiber or task just before. */
static void copy_thread(void *context)
{
    struct look *look = context;
    struct subject *subject = look->subject;
    const struct rt_ruby *ruby = subject->ruby;
    if (!rt_ruby_read_thread(ruby, look->thread.address, &look->thread) ||
        rt_ruby_tid(ruby, &look->thread) != look->namespace_tid ||
        !rt_scheduler_read(&subject->scheduler, ruby))
        return;
    look->holds_gvl = rt_scheduler_holds_gvl(&subject->scheduler, &look->thread);
    look->waits_for_gvl = !look->holds_gvl && rt_scheduler_waits_for_gvl(&subject->scheduler, &look->thread);
    look->is_copied = rt_stack_copy(&subject->reader, look->thread.context, &look->copy);
}

/* A thread with no task has no clocks to show that it stayed put, so its own fields must. */
static bool copy_parked_thread(struct look *look)
{
    const struct rt_ruby *ruby = look->subject->ruby;
    struct rt_ruby_thread after;
    copy_thread(look);
    return look->is_copied && rt_ruby_read_thread(ruby, look->thread.address, &after) &&
           !rt_ruby_tid(ruby, &after) && after.context == look->thread.context &&
           (!look->copy.bounds.start ||
            rt_memory_word(ruby->pid, after.context + ruby->layout.context_frame) ==
                look->copy.bounds.frames);
}

static bool copy_thread_on_task(struct look *look, const struct rt_task *task)
{
    struct rt_task_clocks before;
    struct rt_task_clocks after;
    if (!rt_task_read_clocks(task, &before))
        return false;
    look->kernel_state = rt_task_read_state(task, look->kernel_name);
    if (look->kernel_state == 'R')
        return look->subject->may_halt &&
               rt_halt_task(look->subject->handle->pid, look->tid, copy_thread, look) && look->is_copied;
    copy_thread(look);
    return look->kernel_state && look->is_copied && rt_task_read_clocks(task, &after) &&
           after.turns == before.turns;
}

/* True if the reader now holds a stack that the thread really had. */
static bool take_look(struct look *look)
{
    struct subject *subject = look->subject;
    look->namespace_tid = rt_ruby_tid(subject->ruby, &look->thread);
    look->tid = our_tid(subject, look->namespace_tid);
    look->holds_gvl = rt_scheduler_holds_gvl(&subject->scheduler, &look->thread);
    bool is_whole = false;
    if (look->tid) {
        struct rt_task task;
        is_whole = !rt_task_open(&task, subject->handle, look->tid) && copy_thread_on_task(look, &task);
        rt_task_close(&task);
    } else if (!look->namespace_tid) {
        is_whole = copy_parked_thread(look);
    }
    return is_whole && rt_stack_decode(&subject->reader, &look->copy);
}

static const char *state_of(const struct look *look)
{
    const struct rt_ruby *ruby = look->subject->ruby;
    /* The flag is the whole process's, and it is the GVL's owner that collects. */
    bool is_collecting = look->holds_gvl &&
                         rt_ruby_is_collecting(ruby, look->is_copied ? look->copy.gc : rt_ruby_read_gc(ruby));
    if (look->kernel_state == 'T' || look->kernel_state == 't')
        return is_collecting ? "stopped in GC" : "stopped";
    if (look->waits_for_gvl)
        return "waiting for the GVL";
    if (is_collecting)
        return "in GC";
    return look->kernel_state == 'R' ? "on CPU" : "blocked";
}

static void put_heading(struct rt_buffer *out, const struct look *look)
{
    struct rt_ruby *ruby = look->subject->ruby;
    struct rt_name name = {0};
    if (!rt_is_pointer(look->thread.name) || !rt_name_add_string(ruby, &name, look->thread.name, NULL)) {
        bool is_main = look->thread.address == rt_ruby_main_thread(ruby);
        rt_buffer_put_string(&name.bytes, is_main              ? "main"
                                          : *look->kernel_name ? look->kernel_name
                                                               : "unnamed");
    }
    rt_buffer_put_string(out, "\n  Thread \"");
    rt_escape_printable(out, name.bytes.bytes, name.bytes.size, "\"");
    rt_buffer_free(&name.bytes);
    if (!look->tid)
        rt_buffer_put_string(out, "\" (no tid)");
    else if (look->tid == look->namespace_tid)
        rt_buffer_printf(out, "\" (tid %d)", look->tid);
    else
        rt_buffer_printf(out, "\" (tid %d, %d in its namespace)", look->tid, look->namespace_tid);
    rt_buffer_printf(out, ": %s%s\n", state_of(look), look->holds_gvl ? ", holds the GVL" : "");
}

static void put_frame(struct rt_buffer *out, const struct rt_site *root, const struct rt_site *site)
{
    const struct rt_site *place = site;
    while (place > root && place->code->method.kind == RT_METHOD_C)
        place--;
    const struct rt_text *file = &place->code->method.file;
    const struct rt_text *name = &site->code->method.name;
    bool is_marker = site->code->method.kind == RT_METHOD_MARKER;
    rt_buffer_put_string(out, "    ");
    if (file->size) {
        rt_escape_printable(out, file->bytes, file->size, NULL);
        if (place->line)
            rt_buffer_printf(out, ":%d", place->line);
        rt_buffer_put_byte(out, ':');
    }
    rt_buffer_put_string(out, is_marker ? "" : "in '");
    rt_escape_printable(out, name->bytes, name->size, NULL);
    rt_buffer_put_string(out, is_marker ? "\n" : "'\n");
}

static void put_stack(struct rt_buffer *out, const struct rt_stack_reader *reader)
{
    for (size_t index = reader->depth; index--;)
        put_frame(out, reader->sites, &reader->sites[index]);
    if (!reader->depth)
        rt_buffer_put_string(out, "    (no frames)\n");
}

static void put_why_no_stack(struct rt_buffer *out, const struct look *look)
{
    const struct subject *subject = look->subject;
    rt_buffer_put_string(out, "    (no stack: ");
    if (look->kernel_state != 'R' || look->is_copied) {
        rt_buffer_put_string(out, "it kept changing while it was read, or made no sense");
    } else {
        const char *cause = subject->may_halt ? "try again" : subject->halt_refusal.message;
        rt_buffer_put_string(out, "the thread is running and couldn't be halted; ");
        rt_escape_printable(out, cause, strlen(cause), NULL);
    }
    rt_buffer_put_string(out, ")\n");
}

/* Adds nothing for a thread that has ended since it was listed. Returns whether it holds a GVL. */
static bool put_thread(struct rt_buffer *out, struct subject *subject, uint64_t address)
{
    struct look look;
    bool has_stack;
    for (int attempt = 1;; attempt++, pause_briefly()) {
        look = (struct look){subject};
        if (!rt_ruby_read_thread(subject->ruby, address, &look.thread) || look.thread.is_killed)
            return false;
        has_stack = take_look(&look);
        if ((has_stack && !subject->reader.has_unknown) || attempt == THREAD_ATTEMPTS)
            break;
    }
    put_heading(out, &look);
    if (has_stack)
        put_stack(out, &subject->reader);
    else
        put_why_no_stack(out, &look);
    return look.holds_gvl;
}

/* Threads are read one after another, so a GVL that changes hands meanwhile can be seen in two. */
static bool put_threads(struct rt_buffer *out, struct subject *subject)
{
    size_t start = out->size;
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++, pause_briefly()) {
        if (!rt_scheduler_read(&subject->scheduler, subject->ruby) ||
            !rt_scheduler_list_threads(&subject->scheduler, subject->ruby, &subject->threads))
            continue;
        out->size = start;
        size_t holders = 0;
        for (size_t index = 0; index < subject->threads.count; index++)
            holders += put_thread(out, subject, subject->threads.list[index]);
        if (holders <= subject->scheduler.ractor_count)
            break;
        rt_buffer_put_string(out, "\n  (the GVL changed hands while these threads were read)\n");
    }
    return out->size > start;
}

static void put_shortfall(void *out, const char *sentence)
{
    rt_buffer_printf(out, "  (this build of Ruby is only partly understood: %s)\n", sentence);
}

static int fail_gone(const struct rt_handle *handle, struct rt_error *error)
{
    return rt_fail(error, -ESRCH, "process %d exited or called exec while it was read", handle->pid);
}

static int put_process(struct rt_buffer *out, const struct rt_handle *handle, struct rt_ruby *ruby,
                       struct rt_error *error)
{
    size_t start = out->size;
    struct rt_buffer command = {0};
    rt_handle_command(handle, &command);
    rt_buffer_printf(out, "%sProcess %d (ruby ", start ? "\n" : "", handle->pid);
    rt_escape_printable(out, ruby->version, strlen(ruby->version), NULL);
    rt_buffer_put_string(out, "): ");
    rt_escape_printable(out, command.bytes, command.size, NULL);
    rt_buffer_put_byte(out, '\n');
    rt_buffer_free(&command);
    rt_ruby_list_shortfalls(ruby, put_shortfall, out);

    struct subject subject = {handle, ruby, .reader.cache.ruby = ruby};
    subject.may_halt = !rt_halt_check(handle, &subject.halt_refusal);
    bool has_threads = put_threads(out, &subject);
    rt_halt_release_stragglers();
    rt_stack_reader_free(&subject.reader);
    rt_scheduler_free(&subject.scheduler);
    rt_free(subject.threads.list);
    rt_map_free(&subject.tids);
    if (has_threads && rt_handle_is_same_program(handle))
        return 0;
    out->size = start;
    return rt_handle_is_same_program(handle)
               ? rt_fail(error, -EAGAIN,
                         "can't list the threads of process %d: they kept changing; try again", handle->pid)
               : fail_gone(handle, error);
}

static int read_process(struct snapshot *snapshot, struct rt_handle *handle, struct rt_error *error)
{
    struct rt_ruby *ruby = NULL;
    int result = rt_handle_check_access(handle, error);
    if (result)
        return result;
    /* A Ruby that is starting fails the checks of its layout too. */
    for (int attempt = 1;; attempt++, pause_briefly()) {
        rt_handle_rebind(handle);
        result = rt_ruby_discover(handle, snapshot->layout, &ruby, error);
        if (result != -EAGAIN || attempt == DISCOVERY_ATTEMPTS)
            break;
    }
    /* Memory that is gone looks like memory with no Ruby in it. A thread of the kernel never had any. */
    if (result && !rt_handle_is_same_program(handle) &&
        (rt_handle_is_exiting(handle) || rt_handle_fate(handle) == RT_FATE_GONE))
        return fail_gone(handle, error);
    result = result ? result : put_process(&snapshot->text, handle, ruby, error);
    rt_ruby_free(ruby);
    return result;
}

static int enqueue(void *context, pid_t pid)
{
    struct rt_pids *queue = context;
    if (RT_RESERVE(queue->list, queue->capacity, queue->count + 1))
        return -ENOMEM;
    queue->list[queue->count++] = pid;
    return 0;
}

struct parent {
    struct snapshot *snapshot;
    int directory;
};

static int enqueue_children(void *context, pid_t tid)
{
    const struct parent *parent = context;
    rt_procfs_each_child(parent->directory, tid, enqueue, &parent->snapshot->queue);
    return 0;
}

/* A descendant that is gone by now is no failure. */
static enum outcome visit_process(struct snapshot *snapshot, pid_t pid, bool is_given)
{
    struct rt_handle handle;
    struct rt_error error;
    enum outcome outcome = rt_map_get(&snapshot->outcomes, (uint64_t)pid);
    int result = rt_handle_open(&handle, pid, &error);
    if (!result && !snapshot->settings->no_children)
        rt_procfs_each_task(handle.directory, enqueue_children, &(struct parent){snapshot, handle.directory});
    if (!outcome) {
        result = result ? result : read_process(snapshot, &handle, &error);
        bool is_absent = result == -ENOENT || (result == -ESRCH && !is_given);
        outcome = !result ? PRINTED : is_absent ? NOT_RUBY : FAILED;
        if (outcome == FAILED && !rt_budget_starved())
            rt_say("%s%s", is_given ? "" : "warning: ", error.message);
        rt_map_put(&snapshot->outcomes, (uint64_t)pid, outcome);
    }
    rt_handle_close(&handle);
    return outcome;
}

/* False, once it has said why, if the process can't be read or has no Ruby in or under it. */
static bool visit_family(struct snapshot *snapshot, pid_t pid)
{
    snapshot->queue.count = 0;
    enum outcome outcome = visit_process(snapshot, pid, true);
    if (outcome == FAILED)
        return false;
    bool has_ruby = outcome == PRINTED;
    for (size_t index = 0; index < snapshot->queue.count; index++)
        has_ruby |= visit_process(snapshot, snapshot->queue.list[index], false) == PRINTED;
    if (!has_ruby && !rt_budget_starved())
        rt_say("process %d is not running Ruby%s; 'pgrep -a ruby' lists those that are", pid,
               snapshot->queue.count ? ", nor is any descendant that can be read" : "");
    return has_ruby;
}

static int prepare(const struct rt_settings *settings, struct rt_layout *layout, struct rt_error *error)
{
    int result = rt_tree_check_proc(error);
    result = result ? result : rt_task_check_kernel(error);
    result = result ? result : rt_privileges_set_aside(error);
    if (!result && settings->layout)
        result = rt_layout_load(settings->layout, layout, error);
    return result ? result : rt_privileges_keep_least(false, false, false, error);
}

int rt_snapshot_run(const struct rt_settings *settings)
{
    struct rt_layout layout;
    struct rt_error error;
    if (prepare(settings, &layout, &error)) {
        rt_say("%s", rt_budget_starved() ? "out of memory" : error.message);
        return RT_STATUS_FAILED;
    }
    struct snapshot snapshot = {settings, settings->layout ? &layout : NULL};
    bool is_complete = true;
    for (size_t index = 0; index < settings->pids.count; index++)
        is_complete &= visit_family(&snapshot, settings->pids.list[index]);
    /* Only now, so that a slow reader can't spread the threads' moments apart. */
    int result =
        rt_budget_starved() ? -ENOMEM : rt_write_all(STDOUT_FILENO, snapshot.text.bytes, snapshot.text.size);
    if (result)
        rt_say("can't write standard output: %s", strerror(-result));
    rt_buffer_free(&snapshot.text);
    rt_map_free(&snapshot.outcomes);
    rt_free(snapshot.queue.list);
    return is_complete && !result ? 0 : RT_STATUS_FAILED;
}
