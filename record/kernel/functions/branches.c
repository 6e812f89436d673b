#include "kernel/functions/branches.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char *name;
    uint64_t bit;
} known_kinds[] = {
    {"any_return", PERF_SAMPLE_BRANCH_ANY_RETURN},
    {"any", PERF_SAMPLE_BRANCH_ANY},
    {"any_call", PERF_SAMPLE_BRANCH_ANY_CALL},
    {"call", PERF_SAMPLE_BRANCH_CALL},
    {"ind_call", PERF_SAMPLE_BRANCH_IND_CALL},
    {"ind_jump", PERF_SAMPLE_BRANCH_IND_JUMP},
    {"cond", PERF_SAMPLE_BRANCH_COND},
    {"call_stack", PERF_SAMPLE_BRANCH_CALL_STACK},
    {"abort_tx", PERF_SAMPLE_BRANCH_ABORT_TX},
    {"in_tx", PERF_SAMPLE_BRANCH_IN_TX},
    {"no_tx", PERF_SAMPLE_BRANCH_NO_TX},
};

static int refuse_kind(const char *word, size_t size, struct rt_error *error)
{
    rt_error_set(error, "--lbr: '%.*s' is no kind of branch; there are %s", (int)RT_MIN(size, 40), word,
                 known_kinds[0].name);
    for (size_t index = 1; error && index < RT_COUNT(known_kinds); index++)
        rt_error_set(error, "%s, %s", error->message, known_kinds[index].name);
    return -EINVAL;
}

int rt_branch_kinds_parse(const char *list, uint64_t *kinds, struct rt_error *error)
{
    *kinds = PERF_SAMPLE_BRANCH_KERNEL;
    do {
        size_t size = strcspn(list, ",");
        size_t index = 0;
        while (index < RT_COUNT(known_kinds) &&
               (strncmp(known_kinds[index].name, list, size) != 0 || known_kinds[index].name[size]))
            index++;
        if (index == RT_COUNT(known_kinds))
            return refuse_kind(list, size, error);
        *kinds |= known_kinds[index].bit;
        list += size;
    } while (*list++);
    return 0;
}

/* Nothing is sampled: while such an event is open, the processor records, and BPF can take a copy. */
int rt_branch_counters_open(struct rt_branch_counters *counters, uint64_t kinds, struct rt_error *error)
{
    long processors = RT_MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
    counters->fds = rt_allocate((size_t)processors, sizeof *counters->fds);
    if (!counters->fds)
        return rt_fail_memory(error);
    struct perf_event_attr attributes = {.type = PERF_TYPE_HARDWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_HW_CPU_CYCLES,
                                         .sample_type = PERF_SAMPLE_BRANCH_STACK,
                                         .branch_sample_type = kinds};
    int result = -ENODEV;
    for (int processor = 0; processor < processors && result == -ENODEV; processor++) {
        int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, processor, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0)
            counters->fds[counters->count++] = fd;
        else
            result = rt_errno();
    }
    /* ENODEV is also what a processor that is offline gives. */
    if (result == -ENODEV && counters->count)
        return 0;
    if (result == -EACCES || result == -EPERM)
        return rt_fail(error, result, "there is no permission to use the processor's record of branches");
    if (result == -ENOENT || result == -EOPNOTSUPP || result == -ENODEV)
        return rt_fail(error, result,
                       "this processor keeps no record of such branches, or a virtual machine hides it");
    return rt_fail(error, result, "the kernel refuses to record such branches (%s)", strerror(-result));
}

void rt_branch_counters_close(struct rt_branch_counters *counters)
{
    while (counters->count)
        rt_close(&counters->fds[--counters->count]);
    rt_free(counters->fds);
    counters->fds = NULL;
}
