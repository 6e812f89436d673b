/* One recording from start to end. It owns the clock, the process tree, the sources and the file. */
#ifndef RT_RECORDING_H
#define RT_RECORDING_H

#include "destination.h"
#include "settings.h"

/* Says on stderr what happened, and returns rt-record's exit status. `baton` is NULL unless this is one of
 * several runs; it has a descriptor afterwards if another may follow. */
int rt_recording_run(const struct rt_settings *settings, struct rt_baton *baton);

#endif
