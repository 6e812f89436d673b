/* What the source that traces Ruby shares with the one that traces native code, which is opened after it. */
#ifndef RT_TRACE_TRACER_H
#define RT_TRACE_TRACER_H

#include "tree.h"

/* For each pattern of --only, whether any name has matched it. */
extern bool *rt_only_matches;

/* Before a record of Ruby's agent: writes what C code in that process said earlier, since they share a lane.
 */
void rt_native_tracer_read_until(const struct rt_target *target, uint64_t stamp);

#endif
