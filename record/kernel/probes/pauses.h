/* Makes GC pauses from the hits of Ruby's four gc__ probes. */
#ifndef RT_PROBES_PAUSES_H
#define RT_PROBES_PAUSES_H

#include "kernel/serials.h"
#include "kernel/tap.h"
#include "probes.h"

/* Zeroed but for the first member is empty. */
struct rt_probe_pauses {
    struct rt_journal *journal;
    struct rt_serials threads;
    bool sweeps_within_marking; /* as Ruby does up to 3.2 */
    bool has_marked_in_steps;
};

/* The hit is an rt_probe_record. */
void rt_probe_pauses_take(struct rt_probe_pauses *pauses, const struct rt_hit *hit, enum rt_gc_edge edge);
void rt_probe_pauses_end_thread(struct rt_probe_pauses *pauses, uint32_t serial);
void rt_probe_pauses_free(struct rt_probe_pauses *pauses);

#endif
