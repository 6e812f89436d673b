#include "sampler/timers.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "perf_event.h"
#include "units.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const uint64_t check_interval = RT_SECOND;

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
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 86400 * RT_SECOND,
        .exclude_idle = 1,
    };
    if (RT_RESERVE(timers->list, timers->capacity, timers->count + 1))
        return -ENOMEM;
    int fd = rt_perf_event_open(attributes, -1, processor);
    if (fd < 0)
        return fd == -ENODEV ? 0 : fd;
    timers->list[timers->count++] = (struct rt_timer){fd};
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, opening->program) ? rt_errno() : 0;
}

static void read_online(struct rt_buffer *list)
{
    rt_read_file(AT_FDCWD, "/sys/devices/system/cpu/online", 1 << 16, list);
}

int rt_timers_open(struct rt_timers *timers, int program)
{
    timers->checked_at = rt_now();
    read_online(&timers->online);
    int result = rt_each_present_processor(open_timer, &(struct opening){timers, program});
    return result ? result : timers->count ? 0 : -ENODEV;
}

void rt_timers_close(struct rt_timers *timers)
{
    for (size_t index = 0; index < timers->count; index++)
        close(timers->list[index].fd);
    rt_free(timers->list);
    rt_buffer_free(&timers->online);
    *timers = (struct rt_timers){0};
}

void rt_timers_set_period(const struct rt_timers *timers, uint64_t period)
{
    for (size_t index = 0; index < timers->count; index++)
        ioctl(timers->list[index].fd, PERF_EVENT_IOC_PERIOD, &period);
}

/* A timer ends for good when its processor goes offline, even for a moment, as all but one do in a suspend.
 */
static bool has_one_ended(struct rt_timers *timers)
{
    for (struct rt_timer *timer = timers->list; timer < timers->list + timers->count; timer++) {
        uint64_t before = timer->reading;
        if (read(timer->fd, &timer->reading, sizeof timer->reading) <= 0 || timer->reading == before)
            return true;
    }
    return false;
}

int rt_timers_follow_processors(struct rt_timers *timers, int program)
{
    uint64_t now = rt_now();
    if (now < timers->checked_at + check_interval)
        return 0;
    timers->checked_at = now;
    struct rt_timers fresh = {0};
    read_online(&fresh.online);
    bool is_due = strcmp(rt_buffer_string(&fresh.online), rt_buffer_string(&timers->online)) != 0 ||
                  has_one_ended(timers);
    int result = is_due ? rt_timers_open(&fresh, program) : 0;
    if (is_due && !result) {
        struct rt_timers old = *timers;
        *timers = fresh;
        fresh = old;
    }
    rt_timers_close(&fresh);
    return result;
}
