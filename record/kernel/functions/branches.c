#include "kernel/functions/branches.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "perf_event.h"

#include <string.h>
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

struct opening {
    struct rt_branch_counters *counters;
    uint64_t kinds;
};

/* Nothing is sampled: while such an event is open, the processor records, and BPF can take a copy. */
static int open_counter(void *context, int processor)
{
    const struct opening *opening = context;
    struct rt_branch_counters *counters = opening->counters;
    if (RT_RESERVE(counters->fds, counters->capacity, counters->count + 1))
        return -ENOMEM;
    int fd = rt_perf_event_open((struct perf_event_attr){.type = PERF_TYPE_HARDWARE,
                                                         .config = PERF_COUNT_HW_CPU_CYCLES,
                                                         .sample_type = PERF_SAMPLE_BRANCH_STACK,
                                                         .branch_sample_type = opening->kinds},
                                -1, processor);
    if (fd < 0)
        return fd == -ENODEV ? 0 : fd;
    counters->fds[counters->count++] = fd;
    return 0;
}

int rt_branch_counters_open(struct rt_branch_counters *counters, uint64_t kinds, struct rt_error *error)
{
    int result = rt_each_present_processor(open_counter, &(struct opening){counters, kinds});
    if (!result && counters->count)
        return 0;
    result = result ? result : -ENODEV;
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
    *counters = (struct rt_branch_counters){0};
}
