/* Tells a signal sent to the recorder alone from one sent to its whole process group, as `kill %1` or a
 * service manager does. A launched command has the second kind already, and a second TERM would abort its
 * clean-up. The kernel doesn't say which it was, so an idle child stands in the group and lets signals stay
 * pending. */
#ifndef RT_BYSTANDER_H
#define RT_BYSTANDER_H

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed is none, which has seen nothing. */
struct rt_bystander {
    pid_t pid;
    int lifeline; /* it exits when this is closed */
};

void rt_bystander_start(struct rt_bystander *bystander);
void rt_bystander_stop(struct rt_bystander *bystander);
/* Whether it got this signal too. It then forgets it. */
bool rt_bystander_saw(struct rt_bystander *bystander, int signal_number);

#endif
