#include "target/procfs.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "units.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What follows a key such as "\nTgid:". A process can't forge one: its name has line ends escaped. */
static const char *value_of(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? line + strlen(key) : "";
}

/* Reads up to `most` numbers from the rest of a line, and returns how many there were. */
static size_t read_numbers(const char *text, unsigned long *numbers, size_t most)
{
    size_t count = 0;
    for (char *end; count < most && *text == '\t'; text = end) {
        numbers[count++] = strtoul(text, &end, 10);
        if (end == text)
            return count - 1;
    }
    return count;
}

int rt_procfs_status(int at, const char *path, struct rt_status *status)
{
    struct rt_buffer file = {0};
    int result = rt_read_file(at, path, 1 << 20, &file);
    const char *text = rt_buffer_string(&file);
    const char *state = value_of(text, "\nState:\t");
    *status = (struct rt_status){
        .state = *state,
        .process = (pid_t)strtol(value_of(text, "\nTgid:"), NULL, 10),
        .parent = (pid_t)strtol(value_of(text, "\nPPid:"), NULL, 10),
        .tracer = (pid_t)strtol(value_of(text, "\nTracerPid:"), NULL, 10),
        .namespace_id = (pid_t)strtol(value_of(text, "\nPid:"), NULL, 10),
        .pending_signals = strtoull(value_of(text, "\nShdPnd:"), NULL, 16),
        .capabilities = strtoull(value_of(text, "\nCapEff:"), NULL, 16),
        .seccomp = (unsigned)strtoul(value_of(text, "\nSeccomp:"), NULL, 10),
    };
    unsigned long numbers[33];
    size_t count = read_numbers(value_of(text, "\nNSpid:"), numbers, 33);
    if (count) {
        status->namespace_id = (pid_t)numbers[count - 1];
        status->namespace_depth = (unsigned)count - 1;
    }
    for (count = read_numbers(value_of(text, "\nUid:"), numbers, 3); count--;)
        status->uids[count] = (uid_t)numbers[count];
    for (count = read_numbers(value_of(text, "\nGid:"), numbers, 3); count--;)
        status->gids[count] = (gid_t)numbers[count];
    rt_buffer_free(&file);
    return result ? result : status->process ? 0 : -ESRCH;
}

int rt_procfs_open(pid_t id)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", id);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void read_stat_fields(int directory, enum rt_stat_field first, uint64_t *values, size_t count)
{
    struct rt_buffer file = {0};
    rt_read_file(directory, "stat", 4096, &file);
    /* The name, which may hold anything, is the second field. */
    const char *field = strrchr(rt_buffer_string(&file), ')');
    for (int number = 2; field && number < (int)first; number++)
        field = strchr(field + 1, ' ');
    for (size_t index = 0; index < count; index++) {
        values[index] = field ? strtoull(field, NULL, 10) : 0;
        field = field ? strchr(field + 1, ' ') : NULL;
    }
    rt_buffer_free(&file);
}

uint64_t rt_procfs_stat_field(int directory, enum rt_stat_field wanted)
{
    uint64_t value;
    read_stat_fields(directory, wanted, &value, 1);
    return value;
}

uint64_t rt_procfs_reaped_cpu(int directory)
{
    uint64_t ticks[2];
    read_stat_fields(directory, RT_STAT_REAPED_TIMES, ticks, RT_COUNT(ticks));
    return (ticks[0] + ticks[1]) * (RT_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

long rt_procfs_number(const char *path, long fallback)
{
    struct rt_buffer file = {0};
    long number =
        rt_read_file(AT_FDCWD, path, 4096, &file) ? fallback : strtol(rt_buffer_string(&file), NULL, 10);
    rt_buffer_free(&file);
    return number;
}

int rt_procfs_each_task(int process_directory, int (*visit)(void *context, pid_t tid), void *context)
{
    int fd = openat(process_directory, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        int result = rt_errno();
        rt_close(&fd);
        return result;
    }
    int result = 0;
    for (const struct dirent *entry; !result && (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            result = visit(context, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(directory);
    return result;
}

int rt_procfs_each_child(int process_directory, pid_t tid, int (*visit)(void *context, pid_t child),
                         void *context)
{
    char path[64];
    snprintf(path, sizeof path, "task/%d/children", tid);
    struct rt_buffer file = {0};
    int result = rt_read_file(process_directory, path, 1 << 24, &file);
    /* A task that has just ended has no children. */
    result = result == -EMFILE || result == -ENFILE ? result : 0;
    const char *text = rt_buffer_string(&file);
    for (char *end; !result; text = end) {
        long child = strtol(text, &end, 10);
        if (end == text)
            break;
        result = visit(context, (pid_t)child);
    }
    rt_buffer_free(&file);
    return result;
}

bool rt_procfs_is_ours(void)
{
    struct rt_status status;
    return rt_procfs_status(AT_FDCWD, "/proc/self/status", &status) == 0 && status.namespace_depth == 0;
}
