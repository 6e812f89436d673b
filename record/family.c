#include "family.h"

#include "budget.h"
#include "io.h"
#include "units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    REST_PER_SEARCH = 300
};
static const uint64_t longest_glance = 30 * RT_MILLISECOND;
static const uint64_t longest_rest = RT_SECOND;

void rt_family_close(struct rt_family *family)
{
    if (family->is_open)
        rt_close(&family->newest_fd);
}

/* The last field of /proc/loadavg, or 0. */
static long read_newest_pid(struct rt_family *family)
{
    if (!family->is_open)
        family->newest_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    family->is_open = family->is_open || family->newest_fd >= 0 || (errno != EMFILE && errno != ENFILE);
    char text[128];
    ssize_t size = pread(family->newest_fd, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    const char *field = strrchr(text, ' ');
    return field ? strtol(field, NULL, 10) : 0;
}

/* Not the elapsed time, which would make a busy machine a reason to look less often. */
static uint64_t own_cpu_time(void)
{
    return rt_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

void rt_family_hurry(struct rt_family *family)
{
    family->next_search = 0;
    family->searches_left = RT_MAX(family->searches_left, 1);
}

void rt_family_doubt(struct rt_family *family)
{
    family->has_doubt = true;
}

bool rt_family_should_search(struct rt_family *family, uint64_t now)
{
    if (now < family->next_search)
        return false;
    long newest_pid = family->is_announced ? family->newest_pid : read_newest_pid(family);
    /* Twice, because a pid is taken some time before its process shows as a child. */
    if (family->has_doubt || newest_pid != family->newest_pid) {
        family->searches_left = 2;
        family->last_birth = now;
    }
    /* Births come in bursts. */
    family->next_search = now + RT_MIN((now - family->last_birth) / 16, longest_glance);
    family->newest_pid = newest_pid;
    family->has_doubt = false;
    /* And now and then in any case: a fork can be slow, and some containers make this file up. */
    if (!family->searches_left && now < family->search_start + 3 * longest_rest)
        return false;
    family->searches_left -= family->searches_left > 0;
    family->search_start = now;
    family->search_cpu = own_cpu_time();
    return true;
}

void rt_family_searched(struct rt_family *family, uint64_t now)
{
    family->next_search =
        now + RT_MIN(own_cpu_time() - family->search_cpu, longest_rest / REST_PER_SEARCH) * REST_PER_SEARCH;
}
