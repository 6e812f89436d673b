/* The back end for native code without root: the kernel copies the registers and the top of the stack into a
 * ring for each processor. Unlike a halt, that can't make a system call fail. */
#include "sampler/backend.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "machine/registers.h"
#include "perf_event.h"
#include "perf_ring.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    STACK_BYTES = 64 * 1024 - 512, /* a record's size must fit 16 bits */
    ALL_RINGS = 8 << 20,           /* what a user may usually lock */
    LARGEST_RING = 4 << 20,
    SMALLEST_RING = 128 << 10,
};

/* One thread on one processor, and the threads that it starts. */
struct counter {
    const struct rt_watch *watch;
    int fd;
};

struct backend {
    struct rt_journal *journal;
    uint64_t period;
    bool lacks_kernel; /* no sample is taken while a thread is in the kernel */
    bool is_old;       /* before Linux 5.13, counters pass to child processes too */
    struct rt_perf_ring *rings;
    size_t ring_count;
    size_t ring_capacity;
    struct counter *counters;
    size_t counter_count;
    size_t counter_capacity;
};

/* As the kernel lays them out for these attributes. The stack's bytes follow, and then how many it filled. */
struct sample {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t tid;
    uint64_t time;
    uint64_t register_abi;
    uint64_t registers[RT_REGISTER_COUNT];
    uint64_t stack_room;
};

struct loss {
    struct perf_event_header header;
    uint64_t id;
    uint64_t count;
};

static int open_backend(void **opened, const struct rt_settings *settings, struct rt_journal *journal,
                        struct rt_error *error)
{
    struct backend *backend = *opened = rt_allocate(1, sizeof *backend);
    if (!backend)
        return rt_fail_memory(error);
    backend->journal = journal;
    /* Inherited counters keep their period, so it is one that no program's round figure divides. */
    backend->period = (uint64_t)((double)rt_settings_period(settings) * 0.9938197);
    return 0;
}

static void close_backend(void *context)
{
    struct backend *backend = context;
    for (size_t index = 0; index < backend->counter_count; index++)
        close(backend->counters[index].fd);
    for (size_t index = 0; index < backend->ring_count; index++)
        rt_perf_ring_close(&backend->rings[index]);
    rt_free(backend->counters);
    rt_free(backend->rings);
    rt_free(backend);
}

/* A ring belongs to an event of the recorder's own that counts nothing, and so outlasts any thread. */
static int add_ring(void *context, int processor)
{
    struct backend *backend = context;
    if (RT_RESERVE(backend->rings, backend->ring_capacity, backend->ring_count + 1))
        return -ENOMEM;
    int fd = rt_perf_open((struct perf_event_attr){.config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1}, 0,
                          processor);
    if (fd >= 0)
        backend->rings[backend->ring_count++] = (struct rt_perf_ring){processor, fd};
    return RT_MIN(fd, 0);
}

static int map_ring(struct rt_perf_ring *ring, size_t share)
{
    for (size_t size = LARGEST_RING; size >= SMALLEST_RING; size /= 2)
        if ((size <= share || size == SMALLEST_RING) && rt_perf_ring_map(ring, size))
            return 0;
    return -ENOBUFS;
}

static int open_rings(struct backend *backend)
{
    int result = backend->ring_count ? 0 : rt_each_present_processor(add_ring, backend);
    for (size_t index = 0; !result && index < backend->ring_count; index++)
        if (!backend->rings[index].control)
            result = map_ring(&backend->rings[index], ALL_RINGS / backend->ring_count);
    return result;
}

static int open_counter(struct backend *backend, pid_t tid, int processor)
{
    for (;;) {
        int fd = rt_perf_open((struct perf_event_attr){.config = PERF_COUNT_SW_TASK_CLOCK,
                                                       .sample_period = backend->period,
                                                       .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                                      PERF_SAMPLE_REGS_USER |
                                                                      PERF_SAMPLE_STACK_USER,
                                                       .inherit = 1,
                                                       .inherit_thread = !backend->is_old,
                                                       .remove_on_exec = !backend->is_old,
                                                       .exclude_kernel = backend->lacks_kernel,
                                                       .sample_regs_user = rt_machine_perf_registers(),
                                                       .sample_stack_user = STACK_BYTES},
                              tid, processor);
        if (fd == -EINVAL && !backend->is_old)
            backend->is_old = true;
        else if (fd == -EACCES && !backend->lacks_kernel)
            backend->lacks_kernel = true;
        else
            return fd;
    }
}

struct addition {
    struct backend *backend;
    const struct rt_watch *watch;
};

static int add_task(void *context, pid_t tid)
{
    const struct addition *addition = context;
    struct backend *backend = addition->backend;
    if (RT_RESERVE(backend->counters, backend->counter_capacity,
                   backend->counter_count + backend->ring_count))
        return -ENOMEM;
    for (const struct rt_perf_ring *ring = backend->rings; ring < backend->rings + backend->ring_count;
         ring++) {
        int fd = open_counter(backend, tid, ring->processor);
        if (fd < 0)
            return fd == -ESRCH ? 0 : fd;
        backend->counters[backend->counter_count++] = (struct counter){addition->watch, fd};
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
            return rt_errno();
    }
    return 0;
}

static void remove_watch(void *context, const struct rt_watch *watch)
{
    struct backend *backend = context;
    size_t kept = 0;
    for (size_t index = 0; index < backend->counter_count; index++) {
        if (backend->counters[index].watch == watch)
            close(backend->counters[index].fd);
        else
            backend->counters[kept++] = backend->counters[index];
    }
    backend->counter_count = kept;
}

static int explain(int code, struct rt_error *error)
{
    const char *cause =
        code == -ENOBUFS ? "the limit on locked memory leaves no room for their buffers" : strerror(-code);
    long paranoia = rt_procfs_number("/proc/sys/kernel/perf_event_paranoid", 0);
    if (code == -EACCES && paranoia > 2)
        return rt_fail(error, code,
                       "perf events are closed to users (kernel.perf_event_paranoid is %ld); set that to 2, "
                       "run rt-record with sudo, or add --backend ptrace",
                       paranoia);
    return rt_fail(error, code,
                   "perf events can't be used: %s; run rt-record with sudo, or add --backend ptrace", cause);
}

/* A process that the watch is of may be any by now, so that is checked once the counters are open. */
static int add_watch(void *context, struct rt_watch *watch, struct rt_error *error)
{
    struct backend *backend = context;
    const struct rt_handle *process = &watch->census.target->handle;
    int result = open_rings(backend);
    if (!result)
        result = rt_procfs_each_task(process->directory, add_task, &(struct addition){backend, watch});
    if (!result && !rt_handle_is_same_program(process))
        result = -ESRCH;
    if (result)
        remove_watch(backend, watch);
    watch->unseen = result ? "[unknown]" : backend->lacks_kernel ? "[kernel]" : NULL;
    /* Its waits and its clocks can still be read. */
    if (result)
        explain(result, &watch->why_blind);
    return result == -ENOMEM ? rt_fail_memory(error) : 0;
}

static int admit(const struct rt_handle *process, struct rt_error *error)
{
    int fd = rt_perf_open((struct perf_event_attr){.config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1},
                          process->pid, -1);
    int result = fd < 0 ? explain(fd, error) : 0;
    rt_close(&fd);
    return result;
}

static void take_sample(const struct backend *backend, const struct rt_watches *watches,
                        const struct sample *sample)
{
    struct rt_watch *watch = NULL;
    for (size_t index = 0; index < watches->count; index++)
        if (watches->list[index]->census.target->handle.pid == (pid_t)sample->pid &&
            !watches->list[index]->census.target->ruby)
            watch = watches->list[index];
    if (!watch)
        return;
    struct rt_catch caught = {
        RT_MIN(rt_journal_time(backend->journal, sample->time), rt_journal_now(backend->journal)),
        backend->period, (pid_t)sample->tid};
    const uint8_t *bytes = (const uint8_t *)(sample + 1);
    /* A thread that is exiting has no registers, and then the record ends early. */
    if (sample->register_abi == PERF_SAMPLE_REGS_ABI_64 && sample->stack_room) {
        struct rt_machine_stack *machine = &caught.glimpse.machine;
        rt_machine_state_from_perf(sample->registers, &machine->state);
        machine->start = machine->state.registers[RT_REGISTER_SP];
        machine->bytes = bytes;
        memcpy(&machine->size, bytes + sample->stack_room, sizeof machine->size);
    }
    rt_watch_add_catch(watch, &caught);
}

struct collection {
    const struct backend *backend;
    const struct rt_watches *watches;
};

static void take_record(void *context, const struct perf_event_header *header)
{
    const struct collection *into = context;
    if (header->type == PERF_RECORD_SAMPLE)
        take_sample(into->backend, into->watches, (const struct sample *)header);
    if (header->type == PERF_RECORD_LOST)
        rt_watches_note_drops(into->watches, into->backend->journal, ((const struct loss *)header)->count);
}

static void collect(void *context, const struct rt_watches *watches)
{
    const struct backend *backend = context;
    for (size_t index = 0; index < backend->ring_count; index++)
        rt_perf_ring_read(&backend->rings[index], take_record, &(struct collection){backend, watches});
}

const struct rt_backend_type rt_perf_backend = {
    .name = "perf",
    .open = open_backend,
    .close = close_backend,
    .add = add_watch,
    .remove = remove_watch,
    .admit = admit,
    .collect = collect,
};
