/* How a launched native program comes to load an agent. */
#ifndef RT_TRACE_PRELOAD_H
#define RT_TRACE_PRELOAD_H

#include "settings.h"

int rt_preload_set_environment(const struct rt_settings *settings, struct rt_error *error);

#endif
