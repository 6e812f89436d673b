#include "kernel/probes/links.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "io.h"
#include "kernel/probes/tracepoints.h"
#include "perf_event.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const _Alignas(8) unsigned char object_file[] = {
#include "probes.bpf.inc"
};

enum {
    TRACEPOINT_LIMIT = 64,
    ATTACH_UPROBE_MULTI = 48,
    SEMAPHORE_SHIFT = 32, /* in a uprobe event's config */
    KERNEL_ENOTSUPP = 524,
};

enum program {
    HIT_UPROBE,
    TOUCH_STRINGS,
    HIT_RAW,
    HIT_EVENT,
    TELL_OF_FORK,
    TELL_OF_EXEC,
    PROGRAM_COUNT,
};

static const char *const program_names[PROGRAM_COUNT] = {"hit_uprobe", "touch_strings", "hit_raw",
                                                         "hit_event",  "tell_of_fork",  "tell_of_exec"};

/* Two members of union bpf_attr, as kernels newer than our headers have them. */
struct multiple_uprobes {
    uint32_t program, target, attach_type, flags;
    uint64_t path, offsets, semaphores, cookies;
    uint32_t count, uprobe_flags, pid, unused;
};

struct raw_tracepoint {
    uint64_t name;
    uint32_t program, unused;
    uint64_t cookie;
};

/* They came in 6.6, but at first saw only a process's main thread. Raw tracepoints got cookies in 6.10 too.
 */
bool rt_probe_links_are_multiple(void)
{
    return rt_linux_is_since(6, 10);
}

static int share_maps(const struct rt_probe_links *links, struct bpf_object *object, uint32_t desk_count)
{
    static const char *const names[] = {"probe_plans", "probe_desks", "probe_news"};
    int result = bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "probe_desks"), desk_count);
    for (size_t index = 0; !result && object != links->objects[0] && index < RT_COUNT(names); index++)
        result = bpf_map__reuse_fd(bpf_object__find_map_by_name(object, names[index]),
                                   bpf_object__find_map_fd_by_name(links->objects[0], names[index]));
    return result;
}

static struct bpf_program *find_program(const struct bpf_object *object, enum program program)
{
    return bpf_object__find_program_by_name(object, program_names[program]);
}

/* Loads a copy of the object, with only the programs whose bits are in `wanted`. */
static int load(struct rt_probe_links *links, unsigned wanted, uint32_t fixed_site, struct rt_error *error)
{
    struct bpf_object *object = NULL;
    if (RT_RESERVE(links->objects, links->object_capacity, links->object_count + 1))
        return rt_fail_memory(error);
    int result =
        rt_hits_open_object(links->hits, "rt_probes", object_file, sizeof object_file, &object, error);
    links->objects[links->object_count] = object;
    links->object_count += object != NULL;
    if (result)
        return result;
    for (enum program program = 0; program < PROGRAM_COUNT; program++) {
        bpf_program__set_autoload(find_program(object, program), wanted >> program & 1);
        if ((program == HIT_UPROBE || program == TOUCH_STRINGS) && rt_probe_links_are_multiple())
            bpf_program__set_expected_attach_type(find_program(object, program),
                                                  (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
    }
    int processors = libbpf_num_possible_cpus();
    struct rt_probe_choice choice = {fixed_site, RT_PROBE_DESKS_PER_CPU * (uint32_t)RT_MAX(processors, 2)};
    result = share_maps(links, object, choice.desk_count);
    if (!result)
        result = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.choice"), &choice,
                                            sizeof choice);
    result = result ? result : bpf_object__load(object);
    return result ? rt_bpf_explain(result, "load the BPF program that sees probes", error) : 0;
}

/* Its descriptor, or a negative errno if it wasn't loaded. */
static int program_of(const struct rt_probe_links *links, size_t object, enum program program)
{
    return bpf_program__fd(find_program(links->objects[object], program));
}

static int send_plans(struct rt_probe_links *links, struct rt_error *error)
{
    for (; links->planned < links->sites->count; links->planned++) {
        uint32_t site = (uint32_t)links->planned;
        int result = bpf_map_update_elem(links->plans, &site, &links->sites->list[site].plan, BPF_ANY);
        if (result)
            return rt_bpf_explain(result, "hand a probe to the BPF program", error);
    }
    return 0;
}

/* Takes a descriptor or a negative errno, and returns 0 or a negative errno. */
static int keep(struct rt_descriptors *descriptors, int fd)
{
    if (fd < 0)
        return fd;
    if (RT_RESERVE(descriptors->list, descriptors->capacity, descriptors->count + 1)) {
        close(fd);
        return -ENOMEM;
    }
    descriptors->list[descriptors->count++] = fd;
    return 0;
}

static int call_bpf(int command, void *attributes, size_t size)
{
    int fd = (int)syscall(SYS_bpf, command, attributes, size);
    return fd < 0 ? rt_errno() : fd;
}

/* The link holds the event. It must not be inherited: a fork would then fail, reading the path of a uprobe
 * from the target's memory. */
static int link_event(struct perf_event_attr attributes, pid_t pid, int program, uint64_t cookie)
{
    int event = rt_perf_event_open(attributes, pid, pid < 0 ? 0 : -1);
    if (event < 0)
        return event;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    close(event);
    return link;
}

static int attach_tracepoint(struct rt_probe_links *links, uint32_t number, struct rt_error *error)
{
    const struct rt_probe_site *site = &links->sites->list[number];
    /* Without a cookie, each takes a program of its own. */
    bool has_cookie = site->event_id || rt_probe_links_are_multiple();
    int result = has_cookie || !number ? 0 : load(links, 1 << HIT_RAW, number + 1, error);
    if (result)
        return result;
    int program = program_of(links, has_cookie || !number ? 0 : links->object_count - 1,
                             site->event_id ? HIT_EVENT : HIT_RAW);
    /* An event's program runs for every task, whichever the event is for. */
    struct perf_event_attr event = {.type = PERF_TYPE_TRACEPOINT, .config = site->event_id};
    struct raw_tracepoint raw = {(uintptr_t)(site->name + sizeof RT_TRACEPOINT_GROUP), (uint32_t)program,
                                 .cookie = has_cookie ? number : 0};
    result = keep(&links->tracepoints, site->event_id ? link_event(event, 0, program, number)
                                                      : call_bpf(BPF_RAW_TRACEPOINT_OPEN, &raw, sizeof raw));
    return result
               ? rt_fail(error, result, "the kernel refuses to attach %s: %s", site->name, strerror(-result))
               : 0;
}

static unsigned choose_programs(const struct rt_probe_catalog *catalog)
{
    unsigned wanted = 0;
    if (catalog->wants_files)
        wanted = 1 << HIT_UPROBE | 1 << TELL_OF_FORK | 1 << TELL_OF_EXEC |
                 rt_linux_is_since(6, 1) << TOUCH_STRINGS;
    for (size_t number = 0; number < catalog->tracepoint_count; number++)
        wanted |= 1 << (catalog->sites.list[number].event_id ? HIT_EVENT : HIT_RAW);
    return wanted;
}

int rt_probe_links_open(struct rt_probe_links *links, const struct rt_probe_catalog *catalog,
                        struct rt_error *error)
{
    if (catalog->tracepoint_count > TRACEPOINT_LIMIT)
        return rt_fail(error, -E2BIG,
                       "--probe matches %zu tracepoints, and there may be %d at most; name fewer",
                       catalog->tracepoint_count, TRACEPOINT_LIMIT);
    if (catalog->wants_files && access("/sys/bus/event_source/devices/uprobe", F_OK))
        return rt_fail(error, -ENOTSUP,
                       "this kernel has no uprobes (CONFIG_UPROBE_EVENTS), which USDT probes take too");
    int result = load(links, choose_programs(catalog), rt_probe_links_are_multiple() ? 0 : 1, error);
    if (result)
        return result;
    links->plans = bpf_object__find_map_fd_by_name(links->objects[0], "probe_plans");
    links->news = bpf_object__find_map_fd_by_name(links->objects[0], "probe_news");
    links->members = bpf_object__find_map_fd_by_name(links->objects[0], "hit_members");
    for (enum program program = TELL_OF_FORK; catalog->wants_files && program <= TELL_OF_EXEC; program++)
        if ((result =
                 keep(&links->tracepoints, bpf_raw_tracepoint_open(NULL, program_of(links, 0, program)))))
            return rt_bpf_explain(result, "attach the BPF programs that follow processes", error);
    result = send_plans(links, error);
    for (uint32_t number = 0; !result && number < catalog->tracepoint_count; number++)
        result = attach_tracepoint(links, number, error);
    return result;
}

void rt_probe_links_detach(struct rt_probe_links *links, struct rt_descriptors *attached)
{
    for (size_t index = 0; index < attached->count; index++)
        rt_closer_take(&links->closer, attached->list[index]);
    rt_free(attached->list);
    *attached = (struct rt_descriptors){0};
}

void rt_probe_links_close(struct rt_probe_links *links)
{
    rt_probe_links_detach(links, &links->tracepoints);
    rt_closer_finish(&links->closer);
    while (links->object_count)
        bpf_object__close(links->objects[--links->object_count]);
    rt_free(links->objects);
}

/* Sites of one file, for one program and one process. */
struct batch {
    const struct rt_probe_site *sites; /* all of them */
    const char *path;
    pid_t pid;
    int program;
    uint64_t *numbers; /* with room for three times as many */
    size_t count;
};

static int link_many(const struct batch *batch, const uint64_t *numbers, size_t count)
{
    uint64_t *offsets = batch->numbers + batch->count;
    uint64_t *semaphores = offsets + batch->count;
    for (size_t index = 0; index < count; index++) {
        offsets[index] = batch->sites[numbers[index]].offset;
        semaphores[index] = batch->sites[numbers[index]].semaphore;
    }
    struct multiple_uprobes attributes = {.program = (uint32_t)batch->program,
                                          .attach_type = ATTACH_UPROBE_MULTI,
                                          .path = (uintptr_t)batch->path,
                                          .offsets = (uintptr_t)offsets,
                                          .semaphores = (uintptr_t)semaphores,
                                          .cookies = (uintptr_t)numbers,
                                          .count = (uint32_t)count,
                                          .pid = (uint32_t)batch->pid};
    return call_bpf(BPF_LINK_CREATE, &attributes, sizeof attributes);
}

static int link_one(const struct batch *batch, uint64_t number)
{
    if (rt_probe_links_are_multiple())
        return link_many(batch, &number, 1);
    struct perf_event_attr event = {
        .type = (uint32_t)rt_procfs_number("/sys/bus/event_source/devices/uprobe/type", -1),
        .config = batch->sites[number].semaphore << SEMAPHORE_SHIFT,
        .uprobe_path = (uintptr_t)batch->path,
        .probe_offset = batch->sites[number].offset};
    return link_event(event, batch->pid ? batch->pid : -1, batch->program,
                      rt_pair((uint32_t)batch->pid, (uint32_t)number));
}

static int explain_refusal(int code, const char *name, const char *path, struct rt_error *error)
{
    const char *reason = code == -KERNEL_ENOTSUPP || code == -ENOTSUP || code == -ENOEXEC
                             ? "the kernel can't put a uprobe on its first instruction"
                         : code == -EMFILE || code == -ENFILE ? "too many files are open; raise 'ulimit -Hn'"
                         : code == -EACCES || code == -EPERM
                             ? "no permission; that takes root, or CAP_SYS_ADMIN"
                             : strerror(-code);
    return rt_fail(error, code, "can't attach %s in %s: %s", name, path, reason);
}

/* One site that the kernel refuses fails a whole link, so they are then tried one by one. */
static int link_batch(const struct batch *batch, const struct rt_probe_file *file,
                      struct rt_descriptors *attached, struct rt_error *error)
{
    if (batch->count > 1 && rt_probe_links_are_multiple() &&
        keep(attached, link_many(batch, batch->numbers, batch->count)) == 0)
        return 0;
    int result = 0;
    for (size_t index = 0; index < batch->count && result != -ESRCH; index++) {
        int code = keep(attached, link_one(batch, batch->numbers[index]));
        if (code && (!result || code == -ESRCH))
            result = explain_refusal(code, batch->sites[batch->numbers[index]].name, file->path, error);
    }
    return result;
}

static bool needs_touching(const struct rt_probe_site *site)
{
    for (size_t index = 0; index < site->plan.count; index++)
        if (site->arguments[index].form == RT_FORM_STRING)
            return !site->has_warm_strings;
    return false;
}

int rt_probe_links_attach(struct rt_probe_links *links, const struct rt_probe_file *file, pid_t pid,
                          struct rt_descriptors *attached, struct rt_error *error)
{
    int result = send_plans(links, error);
    if (result)
        return result;
    /* The very file that was read, wherever it is mounted and whatever has its name by now. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file->fd);
    struct batch batch = {links->sites->list, path, pid, program_of(links, 0, HIT_UPROBE),
                          rt_allocate(3 * file->site_count, sizeof *batch.numbers)};
    if (!batch.numbers)
        return rt_fail_memory(error);
    for (; batch.count < file->site_count; batch.count++)
        batch.numbers[batch.count] = file->first_site + batch.count;
    result = link_batch(&batch, file, attached, error);

    /* What is attached last runs first. Without it, a string is at worst marked as unreadable. */
    batch.program = program_of(links, 0, TOUCH_STRINGS);
    batch.count = 0;
    for (size_t number = file->first_site; batch.program >= 0 && number < file->first_site + file->site_count;
         number++)
        if (needs_touching(&batch.sites[number]))
            batch.numbers[batch.count++] = number;
    link_batch(&batch, file, attached, NULL);
    rt_free(batch.numbers);
    return result;
}

bool rt_probe_links_take_news(const struct rt_probe_links *links, struct rt_probe_news *news)
{
    return bpf_map_lookup_and_delete_elem(links->news, NULL, news) == 0;
}

uint64_t rt_probe_links_skipped(const struct rt_probe_links *links)
{
    uint64_t count = 0;
    for (size_t index = 0; index < links->object_count; index++) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;
        int program = program_of(links, index, HIT_RAW);
        if (program >= 0 && bpf_obj_get_info_by_fd(program, &info, &size) == 0)
            count += info.recursion_misses;
    }
    return count;
}
