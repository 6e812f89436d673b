#include "native/jit_names.h"

#include "budget.h"
#include "io.h"
#include "map.h"
#include "target/module.h"
#include "units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_LIMIT = 4 << 20, /* at one look */
    TAIL_SIZE = 1024,
    OVERLAP_LIMIT = 4096,
    LOOK_SHARE = 20, /* looking takes at most one part in this many of the time */
};

void rt_jit_names_free(struct rt_jit_names *names)
{
    rt_symbols_free(&names->symbols);
    *names = (struct rt_jit_names){0};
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
static void add_line(struct rt_jit_names *names, const char *line)
{
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t size = strtoull(rest, &rest, 16);
    if (*rest == ' ' && rest[1] && rt_symbols_add(&names->symbols, start, start + size, rest + 1, 0))
        names->longest = RT_MAX(names->longest, size);
}

static uint64_t hash_tail(int fd, uint64_t end)
{
    char bytes[TAIL_SIZE];
    size_t size = RT_MIN(end, sizeof bytes);
    return size && pread(fd, bytes, size, (off_t)(end - size)) == (ssize_t)size ? rt_hash(bytes, size) : 0;
}

static void read_more(struct rt_jit_names *names, int fd, struct rt_buffer *text)
{
    /* Most compilers append, but the JVM writes the whole file afresh. */
    if (hash_tail(fd, names->offset) != names->tail)
        rt_jit_names_free(names);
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
        add_line(names, line);
        names->offset += (uint64_t)(end + 1 - line);
    }
    names->tail = hash_tail(fd, names->offset);
    rt_extents_sort(&names->symbols.extents);
}

/* Where code has been replaced, the later line is the one that holds. It may cover many earlier ones. */
static const struct rt_extent *find_latest(const struct rt_jit_names *names, uint64_t address)
{
    const struct rt_extents *extents = &names->symbols.extents;
    const struct rt_extent *latest = NULL;
    size_t count = rt_extents_count_up_to(extents, address);
    for (size_t back = 1; back <= count && back <= OVERLAP_LIMIT; back++) {
        const struct rt_extent *extent = &extents->items[count - back];
        if (address - extent->start >= names->longest)
            break;
        if (address < extent->end && (!latest || extent->value > latest->value))
            latest = extent;
    }
    return latest;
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
    const struct rt_extent *latest = find_latest(names, address);
    return latest ? names->symbols.names.bytes + latest->value : NULL;
}
