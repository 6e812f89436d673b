#include "kernel/ring.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "units.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

static const _Alignas(8) unsigned char object_file[] = {
#include "members.bpf.inc"
};

enum {
    DEFAULT_SIZE = 16 << 20
};

static int take_record(void *context, void *record, size_t size)
{
    const struct rt_hit_ring *ring = context;
    return size < sizeof(struct rt_hit_head) || ring->take(ring->context, record, size) ? 0 : -EINTR;
}

static int learn_recorder(struct rt_hit_ring *ring)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    int program = bpf_program__fd(bpf_object__find_program_by_name(ring->object, "learn_recorder"));
    uint64_t before = rt_now();
    int result = bpf_prog_test_run_opts(program, &options);
    uint64_t after = rt_now();
    uint64_t clock = ring->state->clock;
    if (clock < before || clock > after)
        ring->clock_offset = (int64_t)(before + (after - before) / 2 - clock);
    return result;
}

static void give_orders(const struct rt_hit_ring *ring, uint64_t size)
{
    const struct rt_kernel_wishes *wishes = &ring->settings->kernel;
    volatile struct rt_hit_state *state = ring->state;
    state->ring_size = size;
    state->follows_children = !ring->settings->no_children;
    state->wants_kernel = ring->settings->kernel_stacks;
    state->storage_locks = rt_bpf_storage_locks();
    state->takes_all = wishes->all_processes;
    for (; state->name_count < wishes->commands.count; state->name_count++) {
        uint64_t words[RT_COMM_SIZE / 8] = {0};
        const char *name = wishes->commands.list[state->name_count];
        memcpy(words, name, strnlen(name, RT_COMM_SIZE - 1));
        for (size_t index = 0; index < RT_COUNT(words); index++)
            state->names[state->name_count][index] = words[index];
    }
}

int rt_hit_ring_open(struct rt_hit_ring *ring, struct rt_error *error)
{
    const struct rt_settings *settings = ring->settings;
    bool has_older_threads = settings->pids.count || rt_kernel_is_system_wide(&settings->kernel);
    const struct {
        const char *name;
        bool is_wanted;
    } followers[RT_COUNT(ring->links)] = {
        {"follow_fork", true},
        {"follow_exec", true},
        {"follow_exit", true},
        {"follow_mappings", !settings->kernel.syscalls.count},
        {"meet_threads", settings->kernel.probes.count && has_older_threads && rt_bpf_storage_locks()},
    };
    uint64_t size = settings->kernel.ring_size ? settings->kernel.ring_size : DEFAULT_SIZE;
    int result =
        rt_bpf_open("rt_members", object_file, sizeof object_file, settings->verbose, &ring->object, error);
    if (result)
        return result;
    bpf_map__set_max_entries(bpf_object__find_map_by_name(ring->object, "hit_ring"), (uint32_t)size);
    for (size_t index = 0; index < RT_COUNT(followers); index++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(ring->object, followers[index].name),
                                  followers[index].is_wanted);
    result = bpf_object__load(ring->object);
    if (result)
        return rt_bpf_explain(result, "load the BPF programs that see into the kernel", error);
    ring->fd = bpf_object__find_map_fd_by_name(ring->object, "hit_ring");
    ring->members = bpf_object__find_map_fd_by_name(ring->object, "hit_members");
    ring->programs = bpf_object__find_map_fd_by_name(ring->object, "hit_programs");
    void *state = mmap(NULL, sizeof *ring->state, PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_object__find_map_fd_by_name(ring->object, "hit_state"), 0);
    ring->state = state == MAP_FAILED ? NULL : state;
    ring->reader = ring->state ? ring_buffer__new(ring->fd, take_record, ring, NULL) : NULL;
    if (!ring->reader)
        return rt_bpf_explain(rt_errno(), "map the BPF ring buffer", error);
    give_orders(ring, size);
    result = learn_recorder(ring);
    for (size_t index = 0; !result && index < RT_COUNT(followers); index++) {
        if (!followers[index].is_wanted)
            continue;
        ring->links[index] =
            bpf_program__attach(bpf_object__find_program_by_name(ring->object, followers[index].name));
        result = ring->links[index] ? 0 : rt_errno();
    }
    return result ? rt_bpf_explain(result, "attach the BPF programs that follow processes", error) : 0;
}

void rt_hit_ring_close(struct rt_hit_ring *ring)
{
    for (size_t index = 0; index < RT_COUNT(ring->links); index++)
        bpf_link__destroy(ring->links[index]);
    ring_buffer__free(ring->reader);
    if (ring->state)
        munmap((void *)ring->state, sizeof *ring->state);
    bpf_object__close(ring->object);
}

int rt_hit_ring_share(const struct rt_hit_ring *ring, struct bpf_object *object, struct rt_error *error)
{
    static const char *const names[] = {"hit_members", "hit_programs", "hit_state", "hit_ring"};
    for (size_t index = 0; index < RT_COUNT(names); index++) {
        int result = bpf_map__reuse_fd(bpf_object__find_map_by_name(object, names[index]),
                                       bpf_object__find_map_fd_by_name(ring->object, names[index]));
        if (result)
            return rt_bpf_explain(result, "share a BPF map", error);
    }
    return 0;
}

int rt_hit_ring_admit(struct rt_hit_ring *ring, const struct rt_handle *process, struct rt_member *member)
{
    member->serial = member->process = member->program = RT_RECORDER_SERIALS | ++ring->last_serial;
    member->owner_pid = (uint32_t)process->pid;
    return rt_bpf_store(ring->members, process, member, BPF_NOEXIST);
}

bool rt_hit_ring_read(struct rt_hit_ring *ring)
{
    return ring_buffer__consume(ring->reader) < 0;
}

void rt_hit_ring_book_losses(struct rt_hit_ring *ring, struct rt_journal *journal)
{
    uint64_t dropped = ring->state->dropped;
    uint64_t missed = ring->state->missed;
    journal->lost[RT_LOSS_HITS_FULL] += dropped - ring->dropped;
    journal->lost[RT_LOSS_HIT_MISSED] += missed - ring->missed;
    ring->dropped = dropped;
    ring->missed = missed;
}
