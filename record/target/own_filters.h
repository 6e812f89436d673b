/* The calling thread's own seccomp filters, for the recorder and the agent to compare. */
#ifndef RT_TARGET_OWN_FILTERS_H
#define RT_TARGET_OWN_FILTERS_H

#include <stdint.h>

/* Before Linux 5.9 it is only 0 or more. Uses nothing that a filter would forbid a Ruby, and allocates
 * nothing. */
uint64_t rt_own_filter_count(void);

#endif
