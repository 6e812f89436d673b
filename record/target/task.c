#include "target/task.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SPARE_DESCRIPTORS = 32
};

static int open_file(const struct rt_task *task, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "task/%d/%s", task->tid, name);
    return openat(task->directory, path, O_RDONLY | O_CLOEXEC);
}

int rt_task_open(struct rt_task *task, const struct rt_handle *process, pid_t tid)
{
    *task = (struct rt_task){tid, tid, process->directory, -1, -1};
    task->clocks_fd = open_file(task, "schedstat");
    if (task->clocks_fd < 0)
        return rt_errno();
    if (task->clocks_fd + SPARE_DESCRIPTORS < sysconf(_SC_OPEN_MAX))
        task->state_fd = open_file(task, "stat");
    else
        rt_close(&task->clocks_fd);
    if (!process->status.namespace_depth)
        return 0;
    char path[64];
    struct rt_status status;
    snprintf(path, sizeof path, "task/%d/status", tid);
    int result = rt_procfs_status(process->directory, path, &status);
    task->namespace_tid = status.namespace_id;
    return result;
}

int rt_task_open_self(struct rt_task *task)
{
    *task = (struct rt_task){.directory = -1, .state_fd = -1};
    task->clocks_fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    return task->clocks_fd < 0 ? rt_errno() : 0;
}

void rt_task_close(struct rt_task *task)
{
    rt_close(&task->clocks_fd);
    rt_close(&task->state_fd);
    task->directory = -1;
}

static bool read_text(const struct rt_task *task, int kept, const char *name, char *text, size_t size)
{
    int fd = kept >= 0 ? kept : open_file(task, name);
    ssize_t count = fd < 0 ? -1 : pread(fd, text, size - 1, 0);
    if (fd != kept)
        rt_close(&fd);
    text[count > 0 ? count : 0] = '\0';
    return count > 0;
}

bool rt_task_read_clocks(const struct rt_task *task, struct rt_task_clocks *clocks)
{
    char text[80];
    if (!read_text(task, task->clocks_fd, "schedstat", text, sizeof text))
        return false;
    char *next = text;
    clocks->cpu = strtoull(next, &next, 10);
    clocks->queued = strtoull(next, &next, 10);
    clocks->turns = strtoull(next, &next, 10);
    return true;
}

char rt_task_read_state(const struct rt_task *task, char name[16])
{
    /* "tid (name) state ...", where the name may hold anything. */
    char text[96];
    read_text(task, task->state_fd, "stat", text, sizeof text);
    const char *open = strchr(text, '(');
    const char *close = strrchr(text, ')');
    if (!open || !close || close < open || !close[1])
        return 0;
    if (name)
        snprintf(name, 16, "%.*s", (int)(close - open - 1), open + 1);
    return close[2] == 'Z' || close[2] == 'X' ? 0 : close[2];
}

bool rt_task_read_position(const struct rt_task *task, uint64_t *stack_pointer, uint64_t *program_counter)
{
    /* They are the last two of the numbers. */
    char text[256];
    read_text(task, -1, "syscall", text, sizeof text);
    *stack_pointer = *program_counter = 0;
    for (const char *space = text; (space = strchr(space, ' ')); space++) {
        *stack_pointer = *program_counter;
        *program_counter = strtoull(space, NULL, 16);
    }
    return *stack_pointer && *program_counter;
}

void rt_task_read_kernel_stack(const struct rt_task *task, struct rt_buffer *text)
{
    char lines[8192];
    if (read_text(task, -1, "stack", lines, sizeof lines))
        rt_buffer_put_string(text, lines);
}

int rt_task_check_kernel(struct rt_error *error)
{
    struct rt_task self;
    struct rt_task_clocks clocks;
    bool is_kept = rt_task_open_self(&self) == 0 && rt_task_read_clocks(&self, &clocks) && clocks.turns;
    rt_task_close(&self);
    if (!is_kept)
        return rt_fail(error, -ENOTSUP,
                       "this kernel keeps no CPU clock for each thread in /proc/PID/schedstat; it needs "
                       "CONFIG_SCHED_INFO, which the major distributions set");
    return 0;
}
