#include "kernel/functions/links.h"

#include "budget.h"
#include "console.h"
#include "fail.h"
#include "io.h"
#include "perf_event.h"

#include <bpf/libbpf.h>
#include <signal.h>
#include <unistd.h>

enum {
    ENTRY,
    RETURN,
    SIDE_COUNT,
};

/* In every mode the entry is attached first. The kernel runs the newer of two probes first, so the entry's
 * program can see whether the return was hooked. */
struct job {
    struct rt_links *links;
    struct rt_function_choice *choice;
    int programs[SIDE_COUNT];
};

/* Takes a descriptor or a negative errno, and returns 0 or one. */
static int keep(struct rt_links *links, int fd)
{
    if (fd >= 0 && RT_RESERVE(links->fds, links->capacity, links->count + 1)) {
        close(fd);
        return -ENOMEM;
    }
    if (fd >= 0)
        links->fds[links->count++] = fd;
    return RT_MIN(fd, 0);
}

static void close_from(struct rt_links *links, size_t first)
{
    while (links->count > first)
        rt_close(&links->fds[--links->count]);
}

/* Until the recording starts these end the recorder by themselves, unless --repeat has blocked them. */
static bool is_asked_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP));
}

/* Whether the next function would fare no better. */
static bool is_general(int code)
{
    return code == -EPERM || code == -EMFILE || code == -ENFILE || code == -ENOMEM || code == -EINTR;
}

static int link_many(const struct job *job, size_t first, size_t count)
{
    unsigned long *addresses = rt_allocate(count, sizeof *addresses);
    __u64 *numbers = rt_allocate(count, sizeof *numbers);
    int result = addresses && numbers ? 0 : -ENOMEM;
    for (size_t index = 0; !result && index < count; index++) {
        addresses[index] = job->choice->followed.items[first + index].address;
        numbers[index] = first + index;
    }
    for (int side = ENTRY; !result && side < SIDE_COUNT; side++) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi.cnt = (uint32_t)count,
                    .kprobe_multi.flags = side == RETURN ? BPF_F_KPROBE_MULTI_RETURN : 0,
                    .kprobe_multi.addrs = addresses, .kprobe_multi.cookies = numbers);
        result = keep(job->links, bpf_link_create(job->programs[side], 0, BPF_TRACE_KPROBE_MULTI, &options));
    }
    rt_free(addresses);
    rt_free(numbers);
    return result;
}

/* By perf_event_open, and never through tracefs, where a probe would stay after a kill -9. */
static int link_probes(const struct job *job, size_t number)
{
    int result = 0;
    for (int side = ENTRY; !result && side < SIDE_COUNT; side++) {
        struct perf_event_attr attributes = {.type = job->choice->probe_source,
                                             .config = side == RETURN,
                                             .kprobe_addr = job->choice->followed.items[number].address};
        int event = rt_perf_event_open(attributes, -1, 0);
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = number);
        result =
            keep(job->links,
                 event < 0 ? event : bpf_link_create(job->programs[side], event, BPF_PERF_EVENT, &options));
        rt_close(&event);
    }
    return result;
}

static int link_trampolines(const struct job *job, size_t number)
{
    static const char *const names[2][SIDE_COUNT] = {{"enter_inner", "leave_inner"},
                                                     {"enter_entry", "leave_entry"}};
    struct rt_links *links = job->links;
    const struct rt_function *function = &job->choice->followed.items[number];
    bool is_entry = function->signature.plan.is_entry;
    int programs[SIDE_COUNT] = {-1, -1};
    int result = RT_RESERVE(links->watched, links->watched_capacity, links->watched_count + 1);
    for (int side = ENTRY; !result && side < SIDE_COUNT; side++) {
        programs[side] = rt_copies_load(&links->copies, names[is_entry][side], function);
        result =
            programs[side] < 0 ? programs[side] : keep(links, bpf_raw_tracepoint_open(NULL, programs[side]));
    }
    if (!result && is_entry)
        links->watched[links->watched_count++] = programs[ENTRY];
    else
        rt_close(&programs[ENTRY]);
    rt_close(&programs[RETURN]);
    return result;
}

static int link_some(const struct job *job, size_t first, size_t count)
{
    enum rt_attach_mode mode = job->choice->mode;
    size_t kept = job->links->count;
    if (is_asked_to_stop())
        return -EINTR;
    if (!job->links->is_quiet && first)
        rt_status("Attaching: %zu of %zu kernel functions", first, job->choice->followed.count);
    int result = mode == RT_ATTACH_MULTI    ? link_many(job, first, count)
                 : mode == RT_ATTACH_KPROBE ? link_probes(job, first)
                                            : link_trampolines(job, first);
    if (result)
        close_from(job->links, kept);
    return result;
}

/* kprobe.multi takes all of a list or none, so a list that fails is halved until the culprit is alone. */
int rt_links_attach(struct rt_links *links, const struct bpf_object *object,
                    struct rt_function_choice *choice)
{
    struct job job = {links,
                      choice,
                      {bpf_program__fd(bpf_object__find_program_by_name(object, "enter_probe")),
                       bpf_program__fd(bpf_object__find_program_by_name(object, "leave_probe"))}};
    size_t most = choice->mode == RT_ATTACH_MULTI ? choice->followed.count : 1;
    int result = 0;
    for (size_t first = 0, count = most; first < choice->followed.count && !is_general(result);) {
        count = RT_MIN(count, choice->followed.count - first);
        result = link_some(&job, first, count);
        if (result && count > 1) {
            count /= 2;
            continue;
        }
        if (result)
            choice->followed.items[first].refusal = -result;
        first += count;
        count = most;
    }
    rt_status_clear();
    return is_general(result) ? result : 0;
}

void rt_links_close(struct rt_links *links)
{
    while (links->count) {
        if (!links->is_quiet)
            rt_status("Detaching: %zu kernel probes are left", links->count);
        close_from(links, links->count - 1);
    }
    rt_status_clear();
    while (links->watched_count)
        rt_close(&links->watched[--links->watched_count]);
    rt_free(links->fds);
    rt_free(links->watched);
}

uint64_t rt_links_misses(const struct rt_links *links)
{
    uint64_t misses = 0;
    for (size_t index = 0; index < links->watched_count; index++) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;
        if (bpf_obj_get_info_by_fd(links->watched[index], &info, &size) == 0)
            misses += info.recursion_misses;
    }
    return misses;
}
