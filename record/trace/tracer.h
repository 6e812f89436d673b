/* What the source that traces Ruby shares with the one that traces native code, which is opened after it. */
#ifndef RT_TRACE_TRACER_H
#define RT_TRACE_TRACER_H

#include "tree.h"

/* For each pattern of --only, whether any name has matched it. */
extern bool *rt_only_matches;

/* It lasts until the program is left. NULL if no native code is traced, or memory ran out. */
struct rt_native_link *rt_native_tracer_link_to(struct rt_target *target);

#endif
