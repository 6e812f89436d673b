#include "kernel/code_log.h"

#include "budget.h"
#include "io.h"
#include "perf_event.h"
#include "perf_ring.h"
#include "target/module.h"

#include <errno.h>
#include <string.h>

enum {
    RING_SIZE = 128 << 10,
    ENTRY_LIMIT = 4096,
    MAPPING_LIMIT = 512, /* of one process */
};

/* A fork, an exec or a mapping; with no pid, the end of a gap. */
struct rt_code_entry {
    uint64_t time;
    pid_t pid;
    pid_t parent;              /* of a fork */
    struct rt_mapping mapping; /* owns its path, which only a mapping has */
};

/* As the kernel lays them out. Each record ends in its time. */
struct fork_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t parent;
};

struct mapping_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t tid;
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    uint64_t generation;
    uint64_t modes;
    char path[];
};

static int add_ring(void *context, int processor)
{
    struct rt_code_log *log = context;
    if (RT_RESERVE(log->rings, log->ring_capacity, log->ring_count + 1))
        return -ENOMEM;
    int fd = rt_perf_open((struct perf_event_attr){.config = PERF_COUNT_SW_DUMMY,
                                                   .sample_type = PERF_SAMPLE_TIME,
                                                   .inherit = 1,
                                                   .exclude_kernel = 1,
                                                   .mmap = 1,
                                                   .comm = 1,
                                                   .task = 1,
                                                   .sample_id_all = 1,
                                                   .mmap2 = 1,
                                                   .comm_exec = 1},
                          log->pid, processor);
    if (fd < 0)
        return fd;
    log->rings[log->ring_count] = (struct rt_perf_ring){processor, fd};
    return rt_perf_ring_map(&log->rings[log->ring_count++], RING_SIZE) ? 0 : -ENOBUFS;
}

void rt_code_log_open(struct rt_code_log *log, const struct rt_handle *command)
{
    log->pid = command->pid;
    log->root = rt_root_open(command);
    log->entries = rt_allocate(ENTRY_LIMIT, sizeof *log->entries);
    if (!log->entries || rt_each_present_processor(add_ring, log))
        rt_code_log_close(log);
}

static void forget_oldest(struct rt_code_log *log, size_t count)
{
    for (size_t index = 0; index < count; index++)
        rt_free((char *)log->entries[index].mapping.path);
    log->count -= count;
    if (log->count)
        memmove(log->entries, log->entries + count, log->count * sizeof *log->entries);
}

void rt_code_log_close(struct rt_code_log *log)
{
    while (log->ring_count)
        rt_perf_ring_close(&log->rings[--log->ring_count]);
    forget_oldest(log, log->count);
    if (log->pid)
        rt_close(&log->root);
    rt_free(log->rings);
    rt_free(log->entries);
    *log = (struct rt_code_log){0};
}

static void add_entry(struct rt_code_log *log, struct rt_code_entry entry)
{
    if (log->count == ENTRY_LIMIT)
        forget_oldest(log, ENTRY_LIMIT / 4);
    size_t index = log->count++;
    for (; index && log->entries[index - 1].time > entry.time; index--)
        log->entries[index] = log->entries[index - 1];
    log->entries[index] = entry;
}

static void take_record(void *context, const struct perf_event_header *header)
{
    struct rt_code_log *log = context;
    const struct fork_record *fork = (const void *)header;
    const struct mapping_record *mapped = (const void *)header;
    struct rt_code_entry entry = {.pid = (pid_t)fork->pid};
    memcpy(&entry.time, (const char *)header + header->size - sizeof entry.time, sizeof entry.time);
    if (header->type == PERF_RECORD_LOST) {
        /* Among them may be any process's exec, before which nothing holds. */
        entry.pid = 0;
    } else if (header->type == PERF_RECORD_FORK && fork->pid != fork->parent) {
        entry.parent = (pid_t)fork->parent;
    } else if (header->type == PERF_RECORD_MMAP2 && mapped->inode) {
        entry.mapping = (struct rt_mapping){{mapped->start, mapped->start + mapped->size},
                                            mapped->offset,
                                            mapped->inode,
                                            true,
                                            rt_duplicate(mapped->path, strlen(mapped->path))};
    } else if (header->type != PERF_RECORD_COMM || !(header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        return;
    }
    add_entry(log, entry);
}

void rt_code_log_read(struct rt_code_log *log)
{
    for (size_t index = 0; index < log->ring_count; index++)
        rt_perf_ring_read(&log->rings[index], take_record, log);
}

bool rt_code_log_tell(struct rt_code_log *log, pid_t pid, uint64_t time, struct rt_space *space)
{
    const struct rt_mapping *found[MAPPING_LIMIT];
    size_t count = 0;
    rt_code_log_read(log);
    for (size_t index = log->count; pid && count < MAPPING_LIMIT && index--;) {
        const struct rt_code_entry *entry = &log->entries[index];
        if (entry->pid && (entry->time > time || entry->pid != pid))
            continue;
        if (entry->mapping.path)
            found[count++] = &entry->mapping;
        else
            pid = entry->parent;
    }
    for (size_t index = count; index--;)
        rt_space_add_mapping(space, log->root, found[index]);
    return count;
}
