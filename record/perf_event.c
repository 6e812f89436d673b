#include "perf_event.h"

#include "fail.h"
#include "io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PROCESSOR_LIMIT = 1 << 16
};

int rt_perf_event_open(struct perf_event_attr attributes, pid_t tid, int processor)
{
    attributes.size = sizeof attributes;
    int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, processor, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? rt_errno() : fd;
}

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

int rt_each_present_processor(int (*visit)(void *context, int processor), void *context)
{
    /* Not the online ones: in a container that list may be made up, and numbered from 0. Nor the possible
     * ones: a small virtual machine may have hundreds. */
    struct rt_buffer present = {0};
    if (rt_read_file(AT_FDCWD, "/sys/devices/system/cpu/present", 1 << 16, &present))
        rt_buffer_printf(&present, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    int result = rt_each_processor(rt_buffer_string(&present), visit, context);
    rt_buffer_free(&present);
    return result;
}
