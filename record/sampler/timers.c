#include "sampler/timers.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "units.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PROCESSOR_LIMIT = 1 << 16
};

int rt_each_processor(const char *list, int (*visit)(void *context, int processor), void *context)
{
    for (char *end;; list = end + 1) {
        long first = strtol(list, &end, 10);
        long last = end > list && *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (end == list || first < 0 || last < first || last >= PROCESSOR_LIMIT)
            return -EINVAL;
        for (long processor = first; processor <= last; processor++) {
            int result = visit(context, (int)processor);
            if (result)
                return result;
        }
        if (*end != ',')
            return 0;
    }
}

struct opening {
    struct rt_timers *timers;
    int program;
};

static int open_timer(void *context, int processor)
{
    const struct opening *opening = context;
    struct rt_timers *timers = opening->timers;
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 86400 * RT_SECOND,
        .exclude_idle = 1,
    };
    if (RT_RESERVE(timers->fds, timers->capacity, timers->count + 1))
        return -ENOMEM;
    int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, processor, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ENODEV ? 0 : rt_errno(); /* it is offline */
    timers->fds[timers->count++] = fd;
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, opening->program) ? rt_errno() : 0;
}

static void read_online(struct rt_buffer *list)
{
    rt_read_file(AT_FDCWD, "/sys/devices/system/cpu/online", 1 << 16, list);
}

int rt_each_possible_processor(int (*visit)(void *context, int processor), void *context)
{
    /* Not the online ones: in a container that list may be made up, and numbered from 0. */
    struct rt_buffer possible = {0};
    if (rt_read_file(AT_FDCWD, "/sys/devices/system/cpu/possible", 1 << 16, &possible))
        rt_buffer_printf(&possible, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    int result = rt_each_processor(rt_buffer_string(&possible), visit, context);
    rt_buffer_free(&possible);
    return result;
}

int rt_timers_open(struct rt_timers *timers, int program)
{
    read_online(&timers->online);
    int result = rt_each_possible_processor(open_timer, &(struct opening){timers, program});
    return result ? result : timers->count ? 0 : -ENODEV;
}

void rt_timers_close(struct rt_timers *timers)
{
    for (size_t index = 0; index < timers->count; index++)
        close(timers->fds[index]);
    rt_free(timers->fds);
    rt_buffer_free(&timers->online);
    *timers = (struct rt_timers){0};
}

void rt_timers_set_period(const struct rt_timers *timers, uint64_t period)
{
    for (size_t index = 0; index < timers->count; index++)
        ioctl(timers->fds[index], PERF_EVENT_IOC_PERIOD, &period);
}

void rt_timers_follow_processors(struct rt_timers *timers, int program)
{
    struct rt_timers fresh = {0};
    read_online(&fresh.online);
    if (strcmp(rt_buffer_string(&fresh.online), rt_buffer_string(&timers->online)) != 0 &&
        rt_timers_open(&fresh, program) == 0) {
        struct rt_timers old = *timers;
        *timers = fresh;
        fresh = old;
    }
    rt_timers_close(&fresh);
}
