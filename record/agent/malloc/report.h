/* Tells the recorder of blocks, through the calling thread's ring. These may change errno, and may allocate.
 */
#ifndef RT_AGENT_MALLOC_REPORT_H
#define RT_AGENT_MALLOC_REPORT_H

#include "agent/malloc/blocks.h"

/* Whether anyone records. If so, gives the mean number of bytes between samples, or 0 to have every block. */
bool rt_report_is_wanted(uint64_t *interval);
/* With the thread's stack, in which `caller` is an address. False if it was dropped. */
bool rt_report_allocation(const struct rt_block *block, const void *caller);
void rt_report_free(const struct rt_block *block);
/* The recorder may never learn that some block was freed. */
void rt_report_loss(void);

#endif
