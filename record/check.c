#include "check.h"

#include "budget.h"
#include "console.h"
#include "escape.h"
#include "fail.h"
#include "io.h"
#include "launch.h"
#include "ruby/discover.h"
#include "sampler/backend.h"
#include "source.h"
#include "target/halt.h"
#include "trace/inject.h"
#include "units.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/utsname.h>
#include <unistd.h>

struct check {
    const struct rt_settings *settings;
    struct rt_journal journal;
    struct rt_layout layout;
    bool can_open[RT_BACKEND_COUNT];
    struct rt_buffer text;
};

/* One line of the report. The value may hold text from a target. */
static void put_row(struct check *check, const char *label, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
static void put_row(struct check *check, const char *label, const char *format, ...)
{
    struct rt_buffer value = {0};
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(&value, format, arguments);
    va_end(arguments);
    rt_buffer_printf(&check->text, "  %-21s", label);
    rt_escape_printable(&check->text, value.bytes, value.size, NULL);
    rt_buffer_put_byte(&check->text, '\n');
    rt_buffer_free(&value);
}

static bool put_outcome(struct check *check, const char *label, int result, const struct rt_error *error)
{
    put_row(check, label, "%s%s", result ? "no: " : "yes", result ? error->message : "");
    return !result;
}

static bool check_kernel(struct check *check)
{
    struct utsname system = {0};
    struct rt_error error;
    uname(&system);
    rt_buffer_put_string(&check->text, "System\n");
    put_row(check, "kernel", "%s %s", system.sysname, system.release);
    put_row(check, "machine", "%s, %ld processors", system.machine, sysconf(_SC_NPROCESSORS_ONLN));
    put_row(check, "BTF", "%s",
            access("/sys/kernel/btf/vmlinux", R_OK)
                ? "no: the BPF back end needs CONFIG_DEBUG_INFO_BTF, and /sys mounted"
                : "yes");
    int result = rt_tree_check_proc(&error);
    return result ? put_outcome(check, "/proc", result, &error)
                  : put_outcome(check, "thread clocks", rt_task_check_kernel(&error), &error);
}

static void put_capabilities(struct check *check, uint64_t held)
{
    static const struct {
        const char *name;
        unsigned bit;
    } capabilities[] = {{"CAP_BPF", CAP_BPF},
                        {"CAP_PERFMON", CAP_PERFMON},
                        {"CAP_SYS_PTRACE", CAP_SYS_PTRACE},
                        {"CAP_SYS_ADMIN", CAP_SYS_ADMIN}};
    for (size_t index = 0; index < RT_COUNT(capabilities); index++)
        put_row(check, capabilities[index].name, "%s", held >> capabilities[index].bit & 1 ? "yes" : "no");
}

/* False if Yama lets the recorder read no process at all. */
static bool check_permissions(struct check *check)
{
    static const char *const scopes[] = {"a user may trace their own processes",
                                         "without CAP_SYS_PTRACE, only a command that rt-record launches",
                                         "tracing takes CAP_SYS_PTRACE, or sudo",
                                         "nobody may trace until the next boot"};
    rt_buffer_put_string(&check->text, "\nPermissions\n");
    put_row(check, "user", "uid %u", geteuid());
    struct rt_status self;
    rt_procfs_status(AT_FDCWD, "/proc/self/status", &self);
    put_capabilities(check, self.capabilities);
    long scope = rt_procfs_number("/proc/sys/kernel/yama/ptrace_scope", -1);
    if (scope < 0)
        put_row(check, "Yama", "not in this kernel");
    else
        put_row(check, "Yama", "ptrace_scope %ld: %s", scope,
                scopes[RT_MIN((size_t)scope, RT_COUNT(scopes) - 1)]);
    long paranoia = rt_procfs_number("/proc/sys/kernel/perf_event_paranoid", LONG_MIN);
    if (paranoia == LONG_MIN)
        put_row(check, "perf_event_paranoid", "absent: this kernel has no perf events");
    else
        put_row(check, "perf_event_paranoid", "%ld", paranoia);
    return scope < 2 || (scope == 2 && self.capabilities >> CAP_SYS_PTRACE & 1);
}

static int try_backend(struct check *check, const struct rt_backend_type *type, struct rt_error *error)
{
    void *backend = NULL;
    int result = type->open(&backend, check->settings, &check->journal, error);
    if (result)
        return result;
    type->close(backend);
    /* What refuses even the recorder's own process, such as a seccomp filter, will refuse any. */
    struct rt_handle self;
    if (!rt_handle_open(&self, getpid(), error) && type->admit && !self.status.tracer)
        result = type->admit(&self, error);
    rt_handle_close(&self);
    return result;
}

static void try_backends(struct check *check)
{
    rt_buffer_put_string(&check->text, "\nBack ends\n");
    for (size_t index = 0; index < RT_BACKEND_COUNT; index++) {
        const struct rt_backend_type *type = rt_backend_types[index];
        struct rt_error error;
        check->can_open[index] = put_outcome(check, type->name, try_backend(check, type, &error), &error);
    }
}

/* Attaches what was asked for, and detaches it. No process is recorded. */
static bool try_kernel_events(struct check *check)
{
    if (!rt_kernel_is_wanted(&check->settings->kernel))
        return true;
    void *source = NULL;
    struct rt_error error;
    int result = rt_hits_source.open(&source, check->settings, &check->journal, &error);
    if (source)
        rt_hits_source.close(source);
    return put_outcome(check, "kernel events", result, &error);
}

/* The one that recording would use, or NULL. */
static const struct rt_backend_type *choose_backend(const struct check *check)
{
    const char *wanted = check->settings->backend;
    for (size_t index = 0; index < RT_BACKEND_COUNT; index++) {
        const struct rt_backend_type *type = rt_backend_types[index];
        if (check->can_open[index] && (!wanted || strcmp(wanted, type->name) == 0))
            return type;
    }
    return NULL;
}

static void put_shortfall(void *check, const char *sentence)
{
    put_row(check, "shortfall", "%s", sentence);
}

static void put_ruby(struct check *check, const struct rt_ruby *ruby)
{
    const char *jit = rt_ruby_jit(ruby);
    put_row(check, "Ruby", "%s", ruby->version);
    put_row(check, "layout", "%s", ruby->layout_origin);
    put_row(check, "JIT", "%s", *jit ? jit : "none found");
    rt_ruby_list_shortfalls(ruby, put_shortfall, check);
}

static void put_identity(struct check *check, const struct rt_handle *handle)
{
    struct rt_buffer command = {0};
    rt_buffer_printf(&check->text, "\nProcess %d\n", handle->pid);
    rt_handle_command(handle, &command);
    put_row(check, "command", "%s", rt_buffer_string(&command));
    rt_buffer_free(&command);
    put_row(check, "namespace pid", "%d%s", handle->status.namespace_id,
            handle->status.namespace_depth ? ", in another pid namespace" : "");
}

static bool check_native(struct check *check, const struct rt_handle *handle)
{
    const struct rt_backend_type *type = choose_backend(check);
    struct rt_error error;
    put_row(check, "Ruby", "no, so it is sampled natively");
    type = type ? rt_backend_for_native(type, check->settings) : NULL;
    if (type && type->admit && type->admit(handle, &error))
        put_row(check, "back end", "none, so only its waits get stacks: %s", error.message);
    else
        put_row(check, "back end", "%s", type ? type->name : "none");
    return type;
}

/* `failure` says why it or the Ruby under it can't be recorded, or is NULL. False if it would keep a
 * recording from starting. */
static bool check_target(struct check *check, struct rt_target *target, const struct rt_error *failure)
{
    const struct rt_handle *handle = &target->handle;
    struct rt_error error;
    put_identity(check, handle);
    if (!put_outcome(check, "may be read", rt_handle_check_access(handle, &error), &error))
        return false;
    if (!target->ruby && failure) {
        put_row(check, "Ruby", "no: %s", failure->message);
        return false;
    }
    if (!target->ruby)
        return check_native(check, handle);
    put_outcome(check, "may be halted", rt_halt_check(handle, &error), &error);
    put_ruby(check, target->ruby);
    const struct rt_backend_type *type = choose_backend(check);
    bool is_served = type && (!type->admit || !type->admit(handle, &error));
    put_row(check, "back end", "%s", is_served ? type->name : "none");
    if (check->settings->trace)
        is_served &= put_outcome(check, "may be traced",
                                 rt_injection_check(target, check->settings->trust_seccomp, &error), &error);
    return is_served;
}

/* It looks for Ruby by way of a tree, as a recording does, so that the two can't disagree. */
static bool check_process(struct check *check, pid_t pid)
{
    const struct rt_settings *settings = check->settings;
    struct rt_tree tree = {.journal = &check->journal,
                           .follows_children = !settings->no_children,
                           .layout = settings->layout ? &check->layout : NULL};
    struct rt_error error;
    int result = rt_tree_add_running(&tree, pid, &error);
    bool would_work = !result;
    if (!tree.count) {
        rt_buffer_printf(&check->text, "\nProcess %d\n", pid);
        put_outcome(check, "may be read", result, &error);
    }
    for (size_t index = 0; index < tree.count; index++)
        if (tree.targets[index]->is_root || tree.targets[index]->ruby)
            would_work &= check_target(check, tree.targets[index], result ? &error : NULL);
    rt_tree_free(&tree);
    return would_work;
}

static bool check_all(struct check *check)
{
    const struct rt_settings *settings = check->settings;
    bool would_work = check_kernel(check);
    would_work &= check_permissions(check);
    try_backends(check);
    would_work &= try_kernel_events(check);
    for (size_t index = 0; index < settings->pids.count; index++)
        would_work &= check_process(check, settings->pids.list[index]);
    const struct rt_backend_type *type = choose_backend(check);
    if (would_work && type)
        rt_buffer_printf(&check->text, "\nRecording would work, with the %s back end.\n", type->name);
    else
        rt_buffer_put_string(&check->text, "\nRecording would not work.\n");
    return would_work && type;
}

int rt_check_run(const struct rt_settings *settings)
{
    struct check check = {settings, {.origin = rt_now()}};
    struct rt_error error;
    if (settings->layout && rt_layout_load(settings->layout, &check.layout, &error)) {
        rt_say("%s", error.message);
        return RT_STATUS_FAILED;
    }
    bool would_work = check_all(&check);
    int result =
        rt_budget_starved() ? -ENOMEM : rt_write_all(STDOUT_FILENO, check.text.bytes, check.text.size);
    if (result)
        rt_say("can't write standard output: %s", strerror(-result));
    rt_buffer_free(&check.text);
    rt_journal_free(&check.journal);
    return would_work && !result ? 0 : RT_STATUS_FAILED;
}
