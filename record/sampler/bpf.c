/* The back end that catches running threads with bpf/sampler.bpf.c, and never stops them. */
#include "sampler/backend.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "machine/registers.h"
#include "sampler/timers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/syscall.h>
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
    struct bpf_link *births;
    struct rt_tree *tree; /* from the first process on */
    int program;
    int targets;
    int dropped;
    struct rt_timers timers;
    uint64_t period;
    uint64_t dropped_count;
    uint64_t collected_at;
    const struct rt_watches *watches; /* while collecting */
};

static int print_log(enum libbpf_print_level level, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
static int print_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
    (void)level;
    return vfprintf(stderr, format, arguments);
}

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

static int open_pidfd(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static void take_birth(const struct backend *backend, const struct rt_bpf_birth *birth)
{
    /* By now the pid may be a stranger's, who has no entry. */
    struct rt_bpf_target entry;
    int pidfd = open_pidfd((pid_t)birth->pid);
    rt_tree_note_birth(backend->tree);
    if (pidfd >= 0 && bpf_map_lookup_elem(backend->targets, &pidfd, &entry) == 0)
        rt_tree_add_child(backend->tree, (pid_t)birth->pid);
    rt_close(&pidfd);
}

static int take_sample(void *context, void *record, size_t size)
{
    const struct backend *backend = context;
    const struct rt_bpf_sample *sample = record;
    if (size == sizeof(struct rt_bpf_birth))
        take_birth(backend, record);
    struct rt_watch *watch = size >= sizeof *sample ? find_watch(backend->watches, sample->target) : NULL;
    if (!watch)
        return 0;
    const struct rt_bpf_machine *machine = (const void *)(sample + 1);
    const uint8_t *frames = (const uint8_t *)(machine + 1);
    const uint8_t *values = frames + sample->frames_room;
    struct rt_catch caught = {
        .time = time_of(backend, sample),
        .nominal = backend->period,
        .tid = (pid_t)sample->tid,
        .clocks = {sample->cpu_time, sample->queued_time, sample->turns},
        .thread = sample->thread,
        .precedes_tick = true,
        .holds_gvl = sample->flags & RT_SAMPLE_HOLDS_GVL,
        .glimpse = {sample->flags & RT_SAMPLE_UNREADABLE,
                    {sample->bounds, frames, values, {sample->gc_count, (uint8_t)sample->gc_flags}},
                    {.start = sample->extent.start,
                     .bytes = values + sample->values_room,
                     .size = sample->extent.size},
                    (const uint64_t *)machine->kernel,
                    sample->kernel_depth},
    };
    if (sample->extent.size)
        rt_machine_state_from_kernel(machine->registers, &caught.glimpse.machine.state);
    rt_watch_add_catch(watch, &caught);
    return 0;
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

static int explain(int code, const char *doing, struct rt_error *error)
{
    if (code == -EPERM || (code == -EACCES && geteuid() != 0))
        return rt_fail(error, -EPERM, "no permission to %s: that takes root, or CAP_BPF and CAP_PERFMON; %s",
                       doing,
                       geteuid() ? "run rt-record with sudo" : "in a container, add them with --cap-add");
    if (access("/sys/kernel/btf/vmlinux", R_OK))
        return rt_fail(error, code,
                       "can't %s: this kernel has no BTF (CONFIG_DEBUG_INFO_BTF), or /sys isn't mounted",
                       doing);
    return rt_fail(error, code, "can't %s: %s. It takes Linux 5.15 or later; -v shows the kernel's reasons",
                   doing, strerror(-code));
}

static int load(struct backend *backend, const struct rt_settings *settings, struct rt_error *error)
{
    bool is_verbose = settings->verbose;
    libbpf_set_print(is_verbose ? print_log : NULL);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "rt_sampler",
                .kernel_log_level = is_verbose ? 4 /* statistics */ : 0);
    backend->object = bpf_object__open_mem(object_file, sizeof object_file, &options);
    if (!backend->object)
        return explain(rt_errno(), "open the BPF program", error);
    struct bpf_map *ring = bpf_object__find_map_by_name(backend->object, "samples");
    bool is_small = sysconf(_SC_NPROCESSORS_CONF) <= SMALL_MACHINE && !settings->native;
    bpf_map__set_max_entries(ring, is_small ? SMALL_RING : LARGE_RING);
    /* A launched command's orphans come to the recorder anyway. */
    struct bpf_program *births = bpf_object__find_program_by_name(backend->object, "announce_birth");
    bool wants_births = !settings->no_children && !settings->command;
    bpf_program__set_autoload(births, wants_births);
    int result = bpf_object__load(backend->object);
    if (result)
        return explain(result, "load the BPF program", error);
    backend->program = bpf_program__fd(bpf_object__find_program_by_name(backend->object, "take_sample"));
    backend->targets = bpf_object__find_map_fd_by_name(backend->object, "targets");
    backend->dropped = bpf_object__find_map_fd_by_name(backend->object, "dropped");
    backend->ring = ring_buffer__new(bpf_map__fd(ring), take_sample, backend, NULL);
    if (!backend->ring)
        return explain(rt_errno(), "map the BPF ring buffer", error);
    backend->births = wants_births ? bpf_program__attach(births) : NULL;
    if (wants_births && !backend->births)
        return explain(rt_errno(), "attach the BPF program that sees new processes", error);
    result = rt_timers_open(&backend->timers, backend->program);
    return result ? explain(result == -EACCES ? -EPERM : result, "open a perf event on each processor", error)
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

/* The map's keys are pidfds. Returns 0 or a negative errno. */
static int store(const struct backend *backend, const struct rt_handle *process,
                 const struct rt_bpf_target *target)
{
    int pidfd = open_pidfd(process->pid);
    /* If the process is still there after this, the pidfd can't be that of a later one with its pid. */
    int result = pidfd < 0 ? rt_errno()
                 : faccessat(process->directory, "stat", F_OK, 0)
                     ? -ESRCH
                     : bpf_map_update_elem(backend->targets, &pidfd, target, BPF_ANY);
    rt_close(&pidfd);
    return result;
}

static struct rt_bpf_target describe_ruby(const struct rt_ruby *ruby)
{
    const struct rt_layout *layout = &ruby->layout;
    return (struct rt_bpf_target){
        .context_offset = ruby->context_offset,
        .vm = ruby->vm,
        .main_ractor = ruby->main_ractor,
        .gc_flags = ruby->gc_flags,
        .gc_count = ruby->gc_count,
        .ractor_threads = layout->ractor_threads,
        .ractor_gvl_owner = layout->ractor_gvl_owner,
        .thread_node = layout->thread_node,
        .thread_vm = layout->thread_vm,
        .thread_ractor = layout->thread_ractor,
        .thread_context = layout->thread_context,
        .thread_native = layout->thread_native,
        .native_pthread = layout->native_pthread,
        .context_stack = layout->context_stack,
        .context_stack_size = layout->context_stack_size,
        .context_frame = layout->context_frame,
        .context_thread = layout->context_thread,
        .frame_sp = layout->frame_sp,
        .frame_ep = layout->frame_ep,
    };
}

static int add_watch(void *context, struct rt_watch *watch, struct rt_error *error)
{
    const struct rt_target *process = watch->census.target;
    struct rt_bpf_target target = process->ruby ? describe_ruby(process->ruby) : (struct rt_bpf_target){0};
    target.id = watch->id;
    target.namespace_depth = process->handle.status.namespace_depth;
    target.follows_children = process->tree->follows_children;
    target.main_stack_top = watch->stacker.main_stack_top;
    target.wants_kernel = watch->stacker.kernel_names != NULL;
    int result = store(context, &process->handle, &target);
    if (result)
        return rt_fail(error, result, "can't hand process %d to the BPF program: %s", process->handle.pid,
                       strerror(-result));
    return 0;
}

static void follow(void *context, const struct rt_target *process)
{
    ((struct backend *)context)->tree = process->tree;
    store(context, &process->handle,
          &(struct rt_bpf_target){.namespace_depth = process->handle.status.namespace_depth,
                                  .follows_children = process->tree->follows_children});
}

static void set_period(void *context, uint64_t period)
{
    struct backend *backend = context;
    backend->period = period;
    rt_timers_follow_processors(&backend->timers, backend->program);
    rt_timers_set_period(&backend->timers, period);
}

static void collect(void *context, const struct rt_watches *watches)
{
    struct backend *backend = context;
    backend->watches = watches;
    int count = ring_buffer__consume(backend->ring);
    backend->collected_at = rt_journal_now(backend->journal);
    /* The ring can only have overflowed if it held two records or more. */
    uint32_t key = 0;
    uint64_t dropped;
    if (count <= 1 || bpf_map_lookup_elem(backend->dropped, &key, &dropped) ||
        dropped == backend->dropped_count)
        return;
    rt_watches_note_drops(watches, backend->journal, dropped - backend->dropped_count);
    backend->dropped_count = dropped;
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
