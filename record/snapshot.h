/* rt-record --snapshot: prints every Ruby thread's state and stack once, and records nothing. */
#ifndef RT_SNAPSHOT_H
#define RT_SNAPSHOT_H

#include "settings.h"

/* Returns the exit status. */
int rt_snapshot_run(const struct rt_settings *settings);

#endif
