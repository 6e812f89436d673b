/* The back end that catches running threads with bpf/sampler.bpf.c, and never stops them. */
#include "sampler/backend.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "sampler/bpf_copy.h"
#include "sampler/timers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

static const _Alignas(8) unsigned char object_file[] = {
#include "sampler.bpf.inc"
};

/* The ring holds a tick's catches, and at least two of the largest. It is mapped twice, and so counts twice
 * towards the recorder's memory. */
enum {
    SMALL_RING = 4 << 20,
    LARGE_RING = 8 << 20,
    SMALL_MACHINE = 16
};

struct backend {
    struct rt_journal *journal;
    struct bpf_object *object;
    struct ring_buffer *ring;
    uint32_t ring_size;
    struct bpf_link *births;
    bool may_overlook_births;
    struct rt_tree *tree; /* from the first process on */
    int program;
    int targets;
    int dropped;
    struct rt_timers timers;
    uint64_t period;
    struct rt_bpf_drops drops; /* that have been booked */
    uint64_t collected_at;

    /* While collecting. */
    const struct rt_watches *watches;
    size_t record_count;
    bool has_unmarked_birth;
    size_t bytes;
};

static struct rt_watch *find_watch(const struct rt_watches *watches, uint32_t id)
{
    for (size_t index = 0; index < watches->count; index++)
        if (watches->list[index]->id == id)
            return watches->list[index];
    return NULL;
}

/* In a time namespace, the recorder's monotonic clock is not the kernel's. */
static uint64_t time_of(const struct backend *backend, const struct rt_bpf_sample *sample)
{
    uint64_t time = rt_journal_time(backend->journal, sample->time);
    uint64_t now = rt_journal_now(backend->journal);
    return time <= now && time + backend->period >= backend->collected_at ? time : now;
}

static void take_birth(struct backend *backend, const struct rt_bpf_birth *birth)
{
    /* By now the pid may be a stranger's, who has no entry. */
    struct rt_bpf_target entry;
    rt_tree_note_birth(backend->tree);
    if (rt_bpf_look_up(backend->targets, (pid_t)birth->pid, &entry)) {
        rt_tree_add_child(backend->tree, (pid_t)birth->pid);
    } else {
        backend->has_unmarked_birth = true;
        rt_family_doubt(&backend->tree->family);
    }
}

static void take_sample(const struct backend *backend, const struct rt_bpf_sample *sample)
{
    struct rt_watch *watch = find_watch(backend->watches, sample->target);
    /* A thread gives up its id a little before it last runs. */
    if (!watch || !sample->tid)
        return;
    struct rt_catch caught = {
        .time = time_of(backend, sample),
        .nominal = backend->period,
        .tid = (pid_t)sample->tid,
        .clocks = {sample->cpu_time, sample->queued_time, sample->turns},
        .thread = sample->thread,
        .precedes_tick = true,
        .holds_gvl = sample->flags & RT_SAMPLE_HOLDS_GVL,
        .glimpse = rt_bpf_glimpse(sample),
    };
    rt_watch_add_catch(watch, &caught);
}

/* libbpf goes on until the ring is empty, which is never if samples come faster than they are named. */
static int take_record(void *context, void *record, size_t size)
{
    struct backend *backend = context;
    if (size == sizeof(struct rt_bpf_birth))
        take_birth(backend, record);
    else if (size >= sizeof(struct rt_bpf_sample))
        take_sample(backend, record);
    backend->record_count++;
    backend->bytes += size;
    return backend->bytes < backend->ring_size ? 0 : -EINTR;
}

static void close_backend(void *context)
{
    struct backend *backend = context;
    rt_timers_close(&backend->timers);
    bpf_link__destroy(backend->births);
    ring_buffer__free(backend->ring);
    bpf_object__close(backend->object);
    rt_free(backend);
}

static int load(struct backend *backend, const struct rt_settings *settings, struct rt_error *error)
{
    int result = rt_bpf_open("rt_sampler", object_file, sizeof object_file, settings->verbose,
                             &backend->object, error);
    if (result)
        return result;
    struct bpf_map *ring = bpf_object__find_map_by_name(backend->object, "samples");
    bool is_small = sysconf(_SC_NPROCESSORS_CONF) <= SMALL_MACHINE && !settings->native;
    backend->ring_size = is_small ? SMALL_RING : LARGE_RING;
    bpf_map__set_max_entries(ring, backend->ring_size);
    /* A launched command's orphans come to the recorder anyway. */
    struct bpf_program *births = bpf_object__find_program_by_name(backend->object, "announce_birth");
    bool wants_births = !settings->no_children && !settings->command;
    bpf_program__set_autoload(births, wants_births);
    result = bpf_object__load(backend->object);
    if (result)
        return rt_bpf_explain(result, "load the BPF program", error);
    backend->program = bpf_program__fd(bpf_object__find_program_by_name(backend->object, "take_sample"));
    backend->targets = bpf_object__find_map_fd_by_name(backend->object, "targets");
    backend->dropped = bpf_object__find_map_fd_by_name(backend->object, "dropped");
    backend->ring = ring_buffer__new(bpf_map__fd(ring), take_record, backend, NULL);
    if (!backend->ring)
        return rt_bpf_explain(rt_errno(), "map the BPF ring buffer", error);
    /* There, a parent's mark can't be seen while a preempted task is using any task's storage. */
    backend->may_overlook_births = !rt_linux_is_since(6, 2);
    backend->births = wants_births ? bpf_program__attach(births) : NULL;
    if (wants_births && !backend->births)
        return rt_bpf_explain(rt_errno(), "attach the BPF program that sees new processes", error);
    result = rt_timers_open(&backend->timers, backend->program);
    return result ? rt_bpf_explain(result == -EACCES ? -EPERM : result, "open a perf event on each processor",
                                   error)
                  : 0;
}

static int open_backend(void **opened, const struct rt_settings *settings, struct rt_journal *journal,
                        struct rt_error *error)
{
    struct backend *backend = rt_allocate(1, sizeof *backend);
    if (!backend)
        return rt_fail_memory(error);
    backend->journal = journal;
    backend->period = rt_settings_period(settings);
    int result = load(backend, settings, error);
    if (result)
        close_backend(backend);
    else
        *opened = backend;
    return result;
}

/* The mark is lost at an exec by any thread but the main one. */
static int mark(struct backend *backend, const struct rt_target *process, struct rt_bpf_target *target)
{
    backend->tree = process->tree;
    target->namespace_depth = process->handle.status.namespace_depth;
    target->follows_children = process->tree->follows_children;
    int result = rt_bpf_store(backend->targets, &process->handle, target, BPF_ANY);
    if (!backend->births)
        return result;
    backend->may_overlook_births |= result && result != -ESRCH && result != -ENOENT;
    process->tree->family.is_announced = !backend->may_overlook_births;
    /* It may have forked while it had none. */
    rt_family_doubt(&process->tree->family);
    return result;
}

static int add_watch(void *context, struct rt_watch *watch, struct rt_error *error)
{
    const struct rt_target *process = watch->census.target;
    struct rt_bpf_target target =
        process->ruby ? rt_bpf_describe_ruby(process->ruby) : (struct rt_bpf_target){0};
    target.id = watch->id;
    target.main_stack_top = watch->stacker.main_stack_top;
    target.wants_kernel = watch->stacker.kernel_names != NULL;
    int result = mark(context, process, &target);
    if (result)
        return rt_fail(error, result, "can't hand process %d to the BPF program: %s", process->handle.pid,
                       strerror(-result));
    return 0;
}

static void follow(void *context, const struct rt_target *process)
{
    mark(context, process, &(struct rt_bpf_target){0});
}

static void set_period(void *context, uint64_t period)
{
    struct backend *backend = context;
    backend->period = period;
    int result = rt_timers_follow_processors(&backend->timers, backend->program);
    /* Debian's and Ubuntu's kernels demand CAP_SYS_ADMIN, which the recorder has given up. */
    if (result)
        rt_journal_notice(backend->journal,
                          "processors have come or gone, and one that came online can't be sampled: %s",
                          result == -EACCES ? "kernel.perf_event_paranoid forbids that once recording has "
                                              "begun; set it to 2, or record again"
                                            : strerror(-result));
    rt_timers_set_period(&backend->timers, period);
}

static void collect(void *context, const struct rt_watches *watches)
{
    struct backend *backend = context;
    backend->watches = watches;
    backend->record_count = backend->bytes = 0;
    backend->has_unmarked_birth = false;
    ring_buffer__consume(backend->ring);
    backend->collected_at = rt_journal_now(backend->journal);
    /* The ring can only have overflowed if it held two records or more. */
    uint32_t key = 0;
    struct rt_bpf_drops drops;
    if ((backend->record_count <= 1 && !backend->has_unmarked_birth) ||
        bpf_map_lookup_elem(backend->dropped, &key, &drops))
        return;
    if (drops.samples != backend->drops.samples)
        rt_watches_note_drops(watches, backend->journal, drops.samples - backend->drops.samples);
    if (drops.births != backend->drops.births)
        rt_tree_miss_births(backend->tree, drops.births - backend->drops.births);
    backend->drops = drops;
}

const struct rt_backend_type rt_bpf_backend = {
    .name = "bpf",
    .open = open_backend,
    .close = close_backend,
    .add = add_watch,
    .follow = follow,
    .set_period = set_period,
    .collect = collect,
};
