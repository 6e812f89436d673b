#include "target/stint.h"

#include "budget.h"
#include "units.h"

enum {
    FEWEST_STEPS = 8
};

bool rt_stint_is_over(struct rt_stint *stint)
{
    uint64_t now = rt_read_clock(CLOCK_MONOTONIC_COARSE);
    /* The processor's clock takes a system call, which a short stint never makes. */
    if (stint->last_look && now != stint->last_look) {
        uint64_t cpu = rt_read_clock(CLOCK_THREAD_CPUTIME_ID);
        stint->spent += stint->last_cpu ? RT_MIN(cpu - stint->last_cpu, stint->limit / FEWEST_STEPS) : 0;
        stint->last_cpu = cpu;
    }
    stint->last_look = now;
    return stint->spent > stint->limit;
}
