/* What the source that traces Ruby shares with the one that traces native code, which is opened after it. */
#ifndef RT_TRACE_TRACER_H
#define RT_TRACE_TRACER_H

#include <stdbool.h>

/* For each pattern of --only, whether any name has matched it. */
extern bool *rt_only_matches;

#endif
