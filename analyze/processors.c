/* POSIX has no way to ask, so this file alone uses what the system has beyond it. */
#undef _POSIX_C_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include "processors.h"

#include <sched.h>
#include <unistd.h>

unsigned rt_processor_count(void)
{
    long count = 0;
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = CPU_COUNT(&allowed);
#endif
#ifdef _SC_NPROCESSORS_ONLN
    if (!count)
        count = sysconf(_SC_NPROCESSORS_ONLN);
#endif
    return count > 0 ? (unsigned)count : 1;
}
