/* rt-record --check: says what this machine, and a given process, allow the recorder to do. */
#ifndef RT_CHECK_H
#define RT_CHECK_H

#include "settings.h"

/* Returns the exit status: 0 if a recording with the same options would work. */
int rt_check_run(const struct rt_settings *settings);

#endif
