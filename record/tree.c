#include "tree.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "ruby/discover.h"
#include "units.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A new program is probed often, so that little of a Ruby's start is missed, and less and less after that. */
static const uint64_t first_probe_interval = 2 * RT_MILLISECOND;
static const uint64_t last_probe_interval = RT_SECOND;
/* A Ruby that is starting fails the checks of its layout too. */
static const uint64_t patience = 2 * RT_SECOND;
/* A wrapper such as env is gone before this, and so gets no thread of its own. */
static const uint64_t time_to_be_native = 5 * RT_MILLISECOND;
/* How long a recording with no Ruby left waits for the processes that remain, and for those it may not know
 * of. */
static const uint64_t time_to_become_ruby = 500 * RT_MILLISECOND;
static const uint64_t time_to_daemonise = 50 * RT_MILLISECOND;

int rt_tree_check_proc(struct rt_error *error)
{
    return rt_procfs_is_ours() ? 0
                               : rt_fail(error, -ENOTSUP,
                                         "/proc is missing or belongs to another pid namespace; mount this "
                                         "one's with: mount -t proc proc /proc");
}

static void free_target(struct rt_target *target)
{
    if (target->space)
        rt_space_close(target->space);
    rt_handle_close(&target->handle);
    rt_ruby_free(target->ruby);
    rt_buffer_free(&target->told_command);
    rt_free(target);
}

void rt_tree_free(struct rt_tree *tree)
{
    for (size_t index = 0; index < tree->count; index++)
        free_target(tree->targets[index]);
    rt_free(tree->targets);
    rt_family_close(&tree->family);
}

struct rt_target *rt_tree_find(const struct rt_tree *tree, pid_t pid)
{
    for (size_t index = 0; index < tree->count; index++)
        if (tree->targets[index]->handle.pid == pid && !tree->targets[index]->is_gone)
            return tree->targets[index];
    return NULL;
}

/* The clock starts only after the processes that are already running have been added. */
static uint64_t time_now(const struct rt_tree *tree)
{
    return tree->journal->writer ? rt_journal_now(tree->journal) : 0;
}

static int add(struct rt_tree *tree, pid_t pid, struct rt_target **added, struct rt_error *error)
{
    *added = rt_tree_find(tree, pid);
    if (*added)
        return 0;
    struct rt_target *target =
        RT_RESERVE(tree->targets, tree->capacity, tree->count + 1) ? NULL : rt_allocate(1, sizeof *target);
    if (!target)
        return rt_fail_memory(error);
    *target = (struct rt_target){.tree = tree, .program_start = time_now(tree)};
    int result = rt_handle_open(&target->handle, pid, error);
    const struct rt_target *parent = rt_tree_find(tree, target->handle.status.parent);
    target->is_paused = parent ? parent->is_paused : tree->starts_paused;
    if (result)
        free_target(target);
    else
        *added = tree->targets[tree->count++] = target;
    return result;
}

void rt_tree_note_birth(struct rt_tree *tree)
{
    tree->last_birth = time_now(tree);
}

void rt_tree_miss_births(struct rt_tree *tree, uint64_t count)
{
    tree->missed_births += count;
    rt_tree_note_birth(tree);
    rt_family_doubt(&tree->family);
}

/* Whatever couldn't be opened is sought again. */
static void check_descriptors(struct rt_tree *tree, int result)
{
    if (result != -EMFILE && result != -ENFILE)
        return;
    rt_family_doubt(&tree->family);
    if (tree->journal->writer && !tree->has_lacked_descriptors) {
        tree->has_lacked_descriptors = true;
        rt_journal_notice(tree->journal,
                          "too many files are open, so some processes are recorded late or not at all; raise "
                          "'ulimit -Hn', or add --no-children");
    }
}

void rt_tree_add_child(struct rt_tree *tree, pid_t pid)
{
    struct rt_target *target;
    if (pid == getpid() || pid == tree->helper || rt_tree_find(tree, pid))
        return;
    rt_tree_note_birth(tree);
    int result = add(tree, pid, &target, NULL);
    tree->journal->is_out_of_memory |= result == -ENOMEM;
    check_descriptors(tree, result);
}

struct search {
    struct rt_tree *tree;
    int directory;
};

static int take_child(void *context, pid_t child)
{
    rt_tree_add_child(((struct search *)context)->tree, child);
    return 0;
}

static int search_task(void *context, pid_t tid)
{
    return rt_procfs_each_child(((struct search *)context)->directory, tid, take_child, context);
}

static void search_for_children(struct rt_tree *tree)
{
    if (tree->adopts_orphans) {
        int self = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        check_descriptors(tree, self < 0 ? rt_errno() : search_task(&(struct search){tree, self}, getpid()));
        rt_close(&self);
    }
    /* The list grows as this goes, which is how it reaches grandchildren. */
    for (size_t index = 0; index < tree->count; index++) {
        int directory = tree->targets[index]->handle.directory;
        check_descriptors(tree,
                          rt_procfs_each_task(directory, search_task, &(struct search){tree, directory}));
    }
}

void rt_tree_search(struct rt_tree *tree)
{
    if (tree->follows_children)
        search_for_children(tree);
}

static int discover(struct rt_target *target, struct rt_error *error)
{
    int result = rt_handle_check_access(&target->handle, error);
    if (!result)
        result = rt_ruby_discover(&target->handle, target->tree->layout, &target->ruby, error);
    target->is_native = result == -ENOENT && rt_handle_is_same_program(&target->handle);
    return result;
}

/* For a wrapper such as a shell script. The processes from `first` on are its descendants. */
static int discover_below(struct rt_tree *tree, size_t first, struct rt_error *error)
{
    int result = -ENOENT;
    search_for_children(tree);
    for (size_t index = first; result && index < tree->count; index++) {
        struct rt_error cause;
        rt_handle_rebind(&tree->targets[index]->handle);
        int code = tree->targets[index]->ruby ? 0 : discover(tree->targets[index], &cause);
        if (code && code != -ENOENT)
            *error = cause;
        result = code == -ENOENT ? result : code;
    }
    return result;
}

int rt_tree_add_running(struct rt_tree *tree, pid_t pid, struct rt_error *error)
{
    struct rt_target *target = NULL;
    size_t first = rt_tree_find(tree, pid) ? 0 : tree->count + 1;
    int result = add(tree, pid, &target, error);
    if (result)
        return result;
    target->is_root = true;
    /* `ruby app.rb & rt-record --pid $!` gets here before the shell's child has even become Ruby. */
    for (uint64_t start = rt_now(); !target->ruby;
         nanosleep(&(struct timespec){.tv_nsec = 5 * RT_MILLISECOND}, NULL)) {
        enum rt_fate fate = rt_handle_fate(&target->handle);
        if (fate == RT_FATE_GONE)
            return rt_fail(error, -ESRCH, "process %d exited before it could be recorded", pid);
        if (fate == RT_FATE_NEW_PROGRAM)
            rt_handle_rebind(&target->handle);
        result = discover(target, error);
        if (result == -ENOENT && tree->follows_children)
            result = discover_below(tree, first, error);
        if ((result != -EAGAIN && result != -ENOENT) ||
            rt_now() - start > (result == -EAGAIN ? patience : patience / 20))
            break;
    }
    if (result == -ENOENT && !target->is_native)
        return rt_fail(error, result, "process %d has no program: it is exiting, or part of the kernel", pid);
    return result == -ENOENT ? 0 : result;
}

int rt_tree_add_launched(struct rt_tree *tree, pid_t pid, struct rt_error *error)
{
    struct rt_target *target = NULL;
    int result = add(tree, pid, &target, error);
    if (result)
        return result;
    target->is_root = true;
    /* A daemon then becomes the recorder's child rather than init's: it can be found, and Yama lets it be
     * read. */
    tree->adopts_orphans = tree->follows_children && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0;
    return 0;
}

struct rt_figure rt_runtime_name(const struct rt_ruby *ruby)
{
    struct rt_figure name = {"native"};
    if (ruby)
        snprintf(name.text, sizeof name.text, "ruby %s", ruby->version);
    return name;
}

static void describe(struct rt_tree *tree, struct rt_target *target)
{
    struct rt_buffer command = {0};
    rt_handle_command(&target->handle, &command);
    bool is_readable = command.size && (!target->key || rt_handle_is_same_program(&target->handle));
    bool takes_told = !is_readable && target->told_command.size;
    if (takes_told) {
        rt_buffer_clear(&command);
        rt_buffer_put(&command, target->told_command.bytes, target->told_command.size);
    }
    rt_buffer_clear(&target->told_command);
    struct rt_figure runtime =
        target->is_told && !target->is_attached ? target->told_runtime : rt_runtime_name(target->ruby);
    const struct rt_status *status = &target->handle.status;
    struct rt_process process = {target->key,
                                 (uint32_t)target->handle.pid,
                                 (uint32_t)status->namespace_id,
                                 (uint32_t)status->parent,
                                 {command.bytes, command.size},
                                 rt_text_of(runtime.text),
                                 rt_text_of(target->ruby ? rt_ruby_jit(target->ruby) : NULL)};
    /* After an exec or an exit, the command line is no longer this program's. */
    if (!target->key || takes_told || rt_handle_is_same_program(&target->handle))
        target->key = rt_writer_process(tree->journal->writer, &process);
    rt_buffer_free(&command);
}

void rt_tree_tell_program(struct rt_target *target, const struct rt_buffer *command, struct rt_figure runtime)
{
    target->is_told = true;
    target->told_runtime = runtime;
    rt_buffer_clear(&target->told_command);
    rt_buffer_put(&target->told_command, command->bytes, command->size);
    if (target->is_enlisted)
        describe(target->tree, target);
    else
        rt_tree_enlist(target);
}

void rt_tree_describe(struct rt_tree *tree)
{
    for (size_t index = 0; index < tree->count; index++)
        if (tree->targets[index]->is_enlisted)
            describe(tree, tree->targets[index]);
}

void rt_tree_settle(struct rt_tree *tree)
{
    for (size_t index = 0; index < tree->count; index++)
        rt_roll_settle(&tree->targets[index]->roll, false);
}

void rt_tree_hurry(struct rt_tree *tree)
{
    rt_family_hurry(&tree->family);
    for (size_t index = 0; index < tree->count; index++)
        tree->targets[index]->next_probe = 0;
}

void rt_tree_pause(struct rt_target *target, bool is_paused)
{
    if (target->is_paused == is_paused)
        return;
    target->is_paused = is_paused;
    target->tree->listener.pause(target->tree->listener.context, target);
}

struct shortfall_context {
    struct rt_journal *journal;
    const struct rt_ruby *ruby;
};

static void tell_shortfall(void *context, const char *sentence)
{
    const struct shortfall_context *about = context;
    rt_journal_notice(about->journal, "this build of Ruby %s is only partly understood: %s",
                      about->ruby->version, sentence);
}

void rt_tree_enlist(struct rt_target *target)
{
    struct rt_tree *tree = target->tree;
    if (target->is_enlisted)
        return;
    target->is_enlisted = true;
    tree->recorded += !target->key;
    describe(tree, target);
    target->roll.journal = tree->journal;
    target->roll.process = target->key;
    target->space = rt_space_open(&target->handle);
    tree->journal->is_out_of_memory |= !target->space;
}

static void attach(struct rt_tree *tree, struct rt_target *target)
{
    target->is_told = false;
    if (target->is_enlisted)
        describe(tree, target);
    rt_tree_enlist(target);
    if (target->ruby)
        rt_ruby_list_shortfalls(target->ruby, tell_shortfall,
                                &(struct shortfall_context){tree->journal, target->ruby});
    tree->has_seen_ruby |= target->ruby != NULL;
    target->is_attached = true;
    tree->listener.attach(tree->listener.context, target);
}

static void detach(struct rt_tree *tree, struct rt_target *target)
{
    if (target->is_attached)
        tree->listener.detach(tree->listener.context, target);
    target->is_attached = false;
}

/* The sources write what they still hold of it, and may tell of its threads only now. */
static void leave_program(struct rt_tree *tree, struct rt_target *target)
{
    detach(tree, target);
    if (target->is_followed || target->is_enlisted)
        tree->listener.leave(tree->listener.context, target);
}

static void forget_program(struct rt_target *target)
{
    rt_ruby_free(target->ruby);
    if (target->space)
        rt_space_close(target->space);
    target->ruby = NULL;
    target->space = NULL;
    target->is_native = target->is_enlisted = target->is_told = false;
}

static void end_program(struct rt_tree *tree, struct rt_target *target)
{
    leave_program(tree, target);
    rt_roll_settle(&target->roll, true);
    forget_program(target);
}

static void follow_exec(struct rt_tree *tree, struct rt_target *target, uint64_t now)
{
    bool was_attached = target->is_attached;
    leave_program(tree, target);
    /* An exec is noticed late, so the thread that a source has told of may be the new program's already. */
    if (was_attached || !target->is_told)
        rt_roll_settle(&target->roll, true);
    forget_program(target);
    rt_handle_rebind(&target->handle);
    target->program_start = target->next_probe = now;
    target->misfit_since = 0;
    target->was_reported = false;
}

static void probe(struct rt_tree *tree, struct rt_target *target, uint64_t now)
{
    if (!target->is_enlisted)
        rt_handle_rebind(&target->handle);
    else if (!rt_handle_is_same_program(&target->handle))
        return;
    struct rt_error error;
    int result = discover(target, &error);
    target->next_probe =
        now + RT_MIN(first_probe_interval + (now - target->program_start) / 8, last_probe_interval);
    if (result != -EAGAIN)
        target->misfit_since = 0;
    else if (!target->misfit_since)
        target->misfit_since = now + 1;
    bool is_final = result == -EAGAIN ? now >= target->misfit_since + patience : result && result != -ENOENT;
    /* A setuid helper such as sudo can't be read either, and is mostly gone in a moment. */
    if (result == -EPERM && !target->is_root && now < target->program_start + patience)
        is_final = false;
    if (is_final && !target->was_reported) {
        target->was_reported = true;
        rt_journal_notice(tree->journal, "%s", error.message);
    }
}

static void retire(struct rt_tree *tree, struct rt_target *target, enum rt_exit_kind kind, int value)
{
    end_program(tree, target);
    struct rt_event event = {.kind = RT_EVENT_PROCESS_EXIT,
                             .time = rt_journal_now(tree->journal),
                             .process_exit = {target->key, kind, (uint32_t)value}};
    if (target->key)
        rt_writer_event(tree->journal->writer, &event);
    target->is_gone = true;
    tree->lost_root |= target->is_root && target->key;
}

void rt_tree_note_exit(struct rt_tree *tree, pid_t pid, int wait_status, uint64_t reaped_cpu)
{
    bool was_killed = WIFSIGNALED(wait_status);
    struct rt_target *target = rt_tree_find(tree, pid);
    if (!target || !target->is_root)
        return;
    target->reaped_cpu = reaped_cpu;
    retire(tree, target, was_killed ? RT_EXIT_SIGNAL : RT_EXIT_CODE,
           was_killed ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

/* Ruby's own program has no Ruby in it either, until its library is loaded. */
static bool stays_native(const struct rt_target *target, uint64_t now)
{
    return target->is_native && now >= target->program_start + time_to_be_native &&
           (now >= target->program_start + time_to_become_ruby || !rt_handle_is_named_ruby(&target->handle));
}

static void update_target(struct rt_tree *tree, struct rt_target *target, uint64_t now)
{
    enum rt_fate fate = rt_handle_fate(&target->handle);
    if (fate == RT_FATE_GONE) {
        /* Our own child's exit is noted by whoever reaps it, with its status. */
        if (target->handle.status.parent != getpid() || !target->is_root)
            retire(tree, target, RT_EXIT_UNKNOWN, 0);
        else
            end_program(tree, target);
        return;
    }
    if (!target->ruby && fate == RT_FATE_SAME_PROGRAM)
        rt_handle_follow_threads(&target->handle);
    if (!target->is_followed)
        tree->listener.follow(tree->listener.context, target);
    target->is_followed = true;
    if (fate == RT_FATE_NEW_PROGRAM)
        follow_exec(tree, target, now);
    if (!target->ruby && now >= target->next_probe) {
        probe(tree, target, now);
        struct rt_ruby *ruby = target->ruby;
        target->ruby = NULL;
        if (ruby)
            detach(tree, target);
        target->ruby = ruby;
    }
    if (!target->is_attached && (target->ruby || stays_native(target, now)))
        attach(tree, target);
}

uint64_t rt_tree_update(struct rt_tree *tree, uint64_t now)
{
    if (tree->follows_children && rt_family_should_search(&tree->family, now)) {
        search_for_children(tree);
        rt_family_searched(&tree->family, time_now(tree));
    }
    bool has_exit = false;
    for (size_t index = 0; index < tree->count; index++) {
        if (!tree->targets[index]->is_gone)
            update_target(tree, tree->targets[index], RT_MAX(now, tree->targets[index]->program_start));
        has_exit |= tree->targets[index]->is_gone;
    }
    /* Its children are the recorder's now, and may be all that is left to record. */
    if (has_exit && tree->adopts_orphans)
        search_for_children(tree);

    uint64_t next = UINT64_MAX;
    size_t kept = 0;
    for (size_t index = 0; index < tree->count; index++) {
        struct rt_target *target = tree->targets[index];
        if (target->is_gone) {
            free_target(target);
            continue;
        }
        if (!target->ruby)
            next = RT_MIN(next, RT_MAX(target->next_probe, now + first_probe_interval));
        tree->targets[kept++] = target;
    }
    tree->count = kept;
    return next;
}

void rt_tree_release(struct rt_tree *tree)
{
    for (size_t index = 0; index < tree->count; index++)
        end_program(tree, tree->targets[index]);
    if (tree->missed_births)
        rt_journal_notice(
            tree->journal,
            "the kernel had no room to tell of %s new processes, so any of those that soon ended "
            "or became a daemon is missing; lower --rate",
            rt_format_count(tree->missed_births).text);
}

bool rt_tree_has_survivor(const struct rt_tree *tree)
{
    for (size_t index = 0; index < tree->count; index++)
        if (tree->targets[index]->ruby ||
            (tree->targets[index]->is_root && tree->targets[index]->is_attached))
            return true;
    return false;
}

bool rt_tree_is_alive(const struct rt_tree *tree, uint64_t now)
{
    for (size_t index = 0; index < tree->count; index++) {
        const struct rt_target *target = tree->targets[index];
        if (!target->is_gone &&
            (target->is_root || target->ruby ||
             (target->is_attached && !tree->has_seen_ruby && rt_handle_is_fork(&target->handle)) ||
             now < target->program_start + time_to_become_ruby))
            return true;
    }
    return tree->last_birth && now < tree->last_birth + time_to_daemonise;
}
