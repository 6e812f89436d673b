/* rt-analyze top --follow: the functions that cost most in the last seconds of a growing capture. */
#ifndef RT_FOLLOW_H
#define RT_FOLLOW_H

#include "frontend.h"

#define RT_FOLLOW_FITTING UINT64_MAX /* as a limit: as many rows as the terminal has room for */

struct rt_follow_settings {
    uint64_t window; /* 0 for the usual */
    uint64_t limit;
    bool json;
};

/* Returns an exit status. */
int rt_run_follow(const struct rt_frontend *frontend, struct rt_follow_settings settings);

#endif
