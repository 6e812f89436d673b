/* `--probe list`: what a target has. With other specs beside it, what those match. */
#ifndef RT_PROBES_LIST_H
#define RT_PROBES_LIST_H

#include "settings.h"

int rt_probes_list(const struct rt_settings *settings, struct rt_error *error);

#endif
