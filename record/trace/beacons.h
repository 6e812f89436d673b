/* Wakes the collector in a process that is already running. Nothing is injected and no thread is stopped:
 * each copy of the library has an ELF note that leads to its beacon, and the recorder writes to that. */
#ifndef RT_TRACE_BEACONS_H
#define RT_TRACE_BEACONS_H

#include "settings.h"
#include "tree.h"

/* Invites the copies that have no invitation from this recorder yet. Returns how many copies there are. */
size_t rt_beacons_light(struct rt_target *target, const struct rt_settings *settings);
/* Makes their calls idle again. */
void rt_beacons_put_out(struct rt_target *target);

#endif
