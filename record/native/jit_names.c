#include "native/jit_names.h"

#include "budget.h"
#include "io.h"
#include "target/module.h"
#include "units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_LIMIT = 4 << 20, /* at one look */
    OVERLAP_LIMIT = 32,
    LOOK_SHARE = 20, /* looking takes at most one part in this many of the time */
};

void rt_jit_names_free(struct rt_jit_names *names)
{
    rt_symbols_free(&names->symbols);
}

/* By the wall clock, in seconds. */
static int64_t start_time(const struct rt_handle *process)
{
    uint64_t ticks = rt_procfs_stat_field(process->directory, RT_STAT_START_TIME);
    uint64_t boot = (rt_read_clock(CLOCK_REALTIME) - rt_read_clock(CLOCK_BOOTTIME)) / RT_SECOND;
    return ticks ? (int64_t)boot + (int64_t)ticks / sysconf(_SC_CLK_TCK) : INT64_MAX;
}

/* Anyone can write in /tmp, and an earlier process with the same pid may have left its file. */
static int open_map(const struct rt_handle *process, int root)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", process->status.namespace_id);
    int fd = rt_root_open_file(root, path);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) || status.st_uid != process->status.uids[1] ||
                    status.st_mtime < start_time(process)))
        rt_close(&fd);
    return fd;
}

/* "START SIZE name", in hexadecimal. */
static void add_line(struct rt_symbols *symbols, const char *line)
{
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t size = strtoull(rest, &rest, 16);
    if (*rest == ' ' && rest[1])
        rt_symbols_add(symbols, start, start + size, rest + 1, 0);
}

static void read_more(struct rt_jit_names *names, int fd, struct rt_buffer *text)
{
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0 || (uint64_t)size <= names->offset)
        return;
    size_t wanted = RT_MIN((uint64_t)size - names->offset, READ_LIMIT);
    rt_buffer_clear(text);
    ssize_t count =
        rt_buffer_reserve(text, wanted) ? pread(fd, text->bytes, wanted, (off_t)names->offset) : 0;
    char *line = text->bytes;
    for (char *end; count > 0 && (end = memchr(line, '\n', (size_t)(text->bytes + count - line)));
         line = end + 1) {
        *end = '\0';
        add_line(&names->symbols, line);
        names->offset += (uint64_t)(end + 1 - line);
    }
    rt_extents_sort(&names->symbols.extents);
}

const char *rt_jit_name(struct rt_jit_names *names, const struct rt_handle *process, int root,
                        uint64_t address)
{
    uint64_t now = rt_now();
    if (now >= names->next_look) {
        struct rt_buffer text = {0};
        int fd = open_map(process, root);
        if (fd >= 0)
            read_more(names, fd, &text);
        rt_close(&fd);
        rt_buffer_free(&text);
        names->next_look = now + LOOK_SHARE * (rt_now() - now);
    }
    /* Where code has been replaced, the later line is the one that holds. */
    const struct rt_extents *extents = &names->symbols.extents;
    const struct rt_extent *found = rt_extents_find(extents, address);
    const struct rt_extent *latest = found;
    for (size_t back = 1; found && back <= (size_t)(found - extents->items) && back <= OVERLAP_LIMIT; back++)
        if (address < (found - back)->end && (found - back)->value > latest->value)
            latest = found - back;
    return latest ? names->symbols.names.bytes + latest->value : NULL;
}
