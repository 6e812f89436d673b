/* Tells a signal sent to the recorder alone from one sent to its whole process group, as `kill %1` or a
 * service manager does. A launched command has the second kind already, and a second TERM would abort its
 * clean-up. The kernel doesn't say which it was, so an idle child stands in the group and lets signals stay
 * pending. */
#ifndef RT_WITNESS_H
#define RT_WITNESS_H

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed is none, which has seen nothing. */
struct rt_witness {
    pid_t pid;
    int lifeline; /* it exits when this is closed */
};

void rt_witness_start(struct rt_witness *witness);
void rt_witness_stop(struct rt_witness *witness);
/* Whether it got this signal too. It then forgets it. */
bool rt_witness_saw(struct rt_witness *witness, int signal_number);

#endif
