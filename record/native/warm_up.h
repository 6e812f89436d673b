/* Loads the symbols of the recorder's own C library and loader before the clock starts, and keeps them. Most
 * programs have the same ones, and with their debug information loading them would stall the first samples.
 */
#ifndef RT_NATIVE_WARM_UP_H
#define RT_NATIVE_WARM_UP_H

#include "native/space.h"

/* Zeroed is cold. */
struct rt_warm_up {
    struct rt_handle self;
    struct rt_space *space;
};

/* Does nothing the second time, or if it can't. */
void rt_warm_up(struct rt_warm_up *warm_up);
void rt_warm_up_close(struct rt_warm_up *warm_up);

#endif
