/* Bounds an agent's waits by the recorder's heartbeat. Zeroed structs are ready to use. */
#ifndef RT_AGENT_PATIENCE_H
#define RT_AGENT_PATIENCE_H

#include "units.h"

/* The recorder is taken for dead after this much silence. */
#define RT_LONGEST_SILENCE (5 * RT_SECOND)

struct rt_patience {
    uint64_t heartbeat;
    unsigned naps; /* since the heartbeat changed */
    unsigned short_naps;
};

/* Naps once. False if the heartbeat has stood still for too long to wait for, in this wait or another. */
bool rt_patience_nap(struct rt_patience *patience, uint64_t heartbeat);
/* Whether this heartbeat has been waited on in vain. */
bool rt_patience_is_spent(uint64_t heartbeat);

struct rt_silence {
    uint64_t heartbeat;
    uint64_t last_look;
    uint64_t length;
};

/* To be asked now and then. */
bool rt_silence_is_final(struct rt_silence *silence, uint64_t heartbeat);

#endif
