/* One recording from start to end. It owns the clock, the process tree, the sources and the file. */
#ifndef RT_RECORDING_H
#define RT_RECORDING_H

#include "settings.h"

/* Says on stderr what happened, and returns rt-record's exit status. */
int rt_recording_run(const struct rt_settings *settings);

#endif
