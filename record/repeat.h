/* rt-record --repeat. Each run has a recorder of its own, forked from a process that has changed nothing, so
 * that every command starts as the first did. The open file is passed from one to the next. */
#ifndef RT_REPEAT_H
#define RT_REPEAT_H

#include "settings.h"

/* Returns the exit status of the first run that failed, or of the last. */
int rt_repeat_run(const struct rt_settings *settings);

#endif
