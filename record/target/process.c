#include "target/process.h"

#include "budget.h"
#include "escape.h"
#include "fail.h"
#include "io.h"
#include "target/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/kcmp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FLAG_EXITING = 0x4,
    FLAG_NO_EXEC_YET = 0x40,
    COMMAND_LIMIT = 16 << 10,
    MEMBER_TRIES = 4,
    GENERATION_LIMIT = 8
};

static bool has_memory(pid_t tid)
{
    char byte;
    return rt_memory_read(tid, 1, &byte, 1) || errno != ESRCH;
}

static int find_member(void *unused, pid_t tid)
{
    (void)unused;
    return has_memory(tid) ? tid : 0;
}

static bool has_exited(const struct rt_handle *handle, const struct rt_status *status)
{
    return (status->state == 'Z' || status->state == 'X') &&
           rt_procfs_each_task(handle->directory, find_member, NULL) <= 0;
}

static void forget_member(struct rt_handle *handle)
{
    if (handle->member_directory != handle->directory)
        rt_close(&handle->member_directory);
    handle->member = handle->pid;
    handle->member_directory = handle->directory;
}

/* False if no thread has the process's memory any more. */
static bool choose_member(struct rt_handle *handle)
{
    forget_member(handle);
    pid_t tid = rt_procfs_each_task(handle->directory, find_member, NULL);
    if (tid <= 0 || tid == handle->pid)
        return tid > 0;
    /* A thread has a directory like a process's, though /proc doesn't list it. */
    int directory = rt_procfs_open(tid);
    char path[32];
    snprintf(path, sizeof path, "task/%d", tid);
    if (directory < 0 || faccessat(handle->directory, path, F_OK, 0)) {
        rt_close(&directory);
        return true;
    }
    handle->member = tid;
    handle->member_directory = directory;
    return true;
}

bool rt_handle_follow_threads(struct rt_handle *handle)
{
    int tries = 0;
    while (!has_memory(handle->member))
        if (++tries > MEMBER_TRIES || !choose_member(handle))
            return false;
    return tries > 0;
}

bool rt_handle_read(const struct rt_handle *handle, uint64_t address, void *into, size_t size)
{
    return rt_memory_read(handle->member, address, into, size) ||
           (errno == ESRCH && address <= INT64_MAX &&
            pread(handle->program, into, size, (off_t)address) == (ssize_t)size);
}

void rt_handle_look(const struct rt_handle *handle, void (*look)(int directory, void *context), void *context)
{
    look(handle->member_directory, context);
    struct rt_handle other = *handle;
    other.member_directory = other.directory;
    for (int tries = 0; tries < MEMBER_TRIES && rt_handle_follow_threads(&other); tries++)
        look(other.member_directory, context);
    forget_member(&other);
}

bool rt_handle_is_fork(const struct rt_handle *handle)
{
    return (rt_procfs_stat_field(handle->member_directory, RT_STAT_FLAGS) &
            (FLAG_NO_EXEC_YET | FLAG_EXITING)) == FLAG_NO_EXEC_YET;
}

bool rt_handle_is_exiting(const struct rt_handle *handle)
{
    return rt_procfs_stat_field(handle->directory, RT_STAT_FLAGS) & FLAG_EXITING;
}

int rt_handle_open(struct rt_handle *handle, pid_t pid, struct rt_error *error)
{
    *handle = (struct rt_handle){
        .pid = pid, .directory = rt_procfs_open(pid), .program = -1, .may_borrow = true, .member = pid};
    handle->member_directory = handle->directory;
    int result =
        handle->directory < 0 ? rt_errno() : rt_procfs_status(handle->directory, "status", &handle->status);
    if (result == -ENOENT || result == -ESRCH)
        return rt_fail(error, -ESRCH,
                       "no such process: there is no pid %d; 'pgrep -a ruby' lists the Rubies that run", pid);
    if (result)
        return rt_fail(error, result, "can't open /proc/%d: %s", pid, strerror(-result));
    if (handle->status.process != pid)
        return rt_fail(error, -EINVAL, "%d is a thread of process %d; use --pid %d", pid,
                       handle->status.process, handle->status.process);
    if (has_exited(handle, &handle->status))
        return rt_fail(error, -ESRCH, "process %d has already exited", pid);
    rt_handle_rebind(handle);
    return 0;
}

void rt_handle_close(struct rt_handle *handle)
{
    forget_member(handle);
    rt_close(&handle->directory);
    handle->member_directory = -1;
    rt_close(&handle->program);
}

void rt_handle_rebind(struct rt_handle *handle)
{
    rt_handle_follow_threads(handle);
    /* Before the file is opened, so that an exec in between is noticed. Without kcmp, any fork may be one. */
    handle->may_borrow = handle->may_borrow && rt_handle_is_fork(handle) &&
                         syscall(SYS_kcmp, handle->pid, handle->status.parent, KCMP_VM, 0, 0) <= 0;
    rt_close(&handle->program);
    handle->program = openat(handle->member_directory, "mem", O_RDONLY | O_CLOEXEC);
}

bool rt_handle_is_same_program(const struct rt_handle *handle)
{
    /* Reading address 0 fails while the address space exists, and finds the end of the file once it doesn't.
     */
    char byte;
    return handle->program >= 0 && pread(handle->program, &byte, 1, 0) != 0 &&
           (!handle->may_borrow || rt_handle_is_fork(handle));
}

enum rt_fate rt_handle_fate(const struct rt_handle *handle)
{
    if (rt_handle_is_same_program(handle))
        return RT_FATE_SAME_PROGRAM;
    struct rt_status status;
    int result = rt_procfs_status(handle->directory, "status", &status);
    if (result == -ENOENT || result == -ESRCH || (!result && has_exited(handle, &status)))
        return RT_FATE_GONE;
    if (handle->program >= 0)
        return RT_FATE_NEW_PROGRAM;
    /* Of a program that couldn't be read, the end shows only if the next one can. */
    int program = openat(handle->member_directory, "mem", O_RDONLY | O_CLOEXEC);
    enum rt_fate fate = program >= 0 ? RT_FATE_NEW_PROGRAM : RT_FATE_SAME_PROGRAM;
    rt_close(&program);
    return fate;
}

static bool has_our_ids(const struct rt_status *status)
{
    for (size_t index = 0; index < RT_COUNT(status->uids); index++)
        if (status->uids[index] != getuid() || status->gids[index] != getgid())
            return false;
    return true;
}

static int explain_refusal(const struct rt_handle *handle, struct rt_error *error)
{
    struct rt_status self;
    rt_procfs_status(AT_FDCWD, "/proc/self/status", &self);
    bool is_capable = self.capabilities >> CAP_SYS_PTRACE & 1;
    long yama = rt_procfs_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    const char *cure = geteuid() == 0 ? "in a container, add the capability with --cap-add SYS_PTRACE"
                                      : "run rt-record with sudo";

    if (yama >= 3)
        return rt_fail(error, -EPERM,
                       "Yama forbids it to everyone (kernel.yama.ptrace_scope is 3) until the next boot");
    if (is_capable)
        return rt_fail(error, -EPERM,
                       "a seccomp filter, AppArmor or SELinux forbids ptrace access, or the process is "
                       "outside rt-record's user namespace");
    if (!has_our_ids(&handle->status)) {
        const struct passwd *owner = getpwuid(handle->status.uids[1]);
        return rt_fail(
            error, -EPERM,
            "its owner is %s (uid %u, gid %u), and reading another user's process takes CAP_SYS_PTRACE; %s",
            owner ? owner->pw_name : "another user", handle->status.uids[1], handle->status.gids[1], cure);
    }
    if (yama == 2)
        return rt_fail(error, -EPERM, "Yama demands CAP_SYS_PTRACE (kernel.yama.ptrace_scope is 2); %s",
                       cure);
    if (yama == 1)
        return rt_fail(error, -EPERM,
                       "Yama allows ptrace access to one's own descendants only (kernel.yama.ptrace_scope is "
                       "1); start the program with 'rt-record -- COMMAND', or %s",
                       cure);
    return rt_fail(error, -EPERM,
                   "it changed its user, holds capabilities or made itself undumpable, so reading it takes "
                   "CAP_SYS_PTRACE; %s",
                   cure);
}

int rt_handle_check_access(const struct rt_handle *handle, struct rt_error *error)
{
    /* The kernel checks permission before it looks at the address. */
    char byte;
    if (rt_memory_read(handle->member, 1, &byte, 1) || (errno != EPERM && errno != EACCES && errno != ENOSYS))
        return 0;
    if (errno == ENOSYS)
        return rt_fail(error, -ENOSYS, "can't read process %d: this kernel or sandbox lacks process_vm_readv",
                       handle->pid);
    struct rt_error cause;
    explain_refusal(handle, &cause);
    return rt_fail(error, -EPERM, "no permission to read process %d: %s", handle->pid, cause.message);
}

bool rt_handle_is_named_ruby(const struct rt_handle *handle)
{
    char path[PATH_MAX] = "";
    const char *name =
        readlinkat(handle->directory, "exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    return name && strncmp(name, "/ruby", strlen("/ruby")) == 0;
}

struct ancestor {
    int directory;
    int generation;
};

static int seek_native_below(void *ancestor, pid_t tid);

static int seek_native_from(void *context, pid_t pid)
{
    const struct ancestor *parent = context;
    if (pid == getpid() || parent->generation == GENERATION_LIMIT)
        return 0;
    struct rt_handle child;
    bool is_found = !rt_handle_open(&child, pid, NULL) &&
                    (!rt_handle_is_named_ruby(&child) ||
                     rt_procfs_each_task(child.directory, seek_native_below,
                                         &(struct ancestor){child.directory, parent->generation + 1}) > 0);
    rt_handle_close(&child);
    return is_found;
}

static int seek_native_below(void *ancestor, pid_t tid)
{
    return rt_procfs_each_child(((struct ancestor *)ancestor)->directory, tid, seek_native_from, ancestor);
}

bool rt_handle_has_native_descendant(const struct rt_handle *handle)
{
    struct ancestor root = {handle->directory};
    return rt_procfs_each_task(root.directory, seek_native_below, &root) > 0;
}

static void read_stack_top(int directory, void *top)
{
    *(uint64_t *)top = rt_procfs_stat_field(directory, RT_STAT_STACK_TOP);
}

uint64_t rt_handle_stack_top(const struct rt_handle *handle)
{
    uint64_t top = 0;
    rt_handle_look(handle, read_stack_top, &top);
    return top;
}

size_t rt_handle_thread_count(const struct rt_handle *handle)
{
    struct stat status;
    return fstatat(handle->directory, "task", &status, 0) == 0 && status.st_nlink > 2 ? status.st_nlink - 2
                                                                                      : 0;
}

void rt_command_quote(const char *words, size_t size, struct rt_buffer *out)
{
    /* A process that has set its title pads it with NULs or spaces. */
    while (size && (words[size - 1] == '\0' || words[size - 1] == ' '))
        size--;
    char *copy = rt_duplicate(words, size);
    rt_buffer_clear(out);
    if (copy && strlen(copy) == size) {
        rt_buffer_put_string(out, copy);
    } else if (copy) {
        for (const char *word = copy; word < copy + size; word += strlen(word) + 1) {
            if (word > copy)
                rt_buffer_put_byte(out, ' ');
            rt_escape_shell(out, word);
        }
    }
    rt_free(copy);
}

static void read_command(int directory, void *file)
{
    rt_buffer_clear(file);
    rt_read_file(directory, "cmdline", COMMAND_LIMIT, file);
}

void rt_handle_command(const struct rt_handle *handle, struct rt_buffer *out)
{
    struct rt_buffer file = {0};
    rt_handle_look(handle, read_command, &file);
    rt_command_quote(rt_buffer_string(&file), file.failed ? 0 : RT_MIN(file.size, COMMAND_LIMIT), out);
    rt_buffer_free(&file);
}
