/* Loads the symbols of the recorder's own C library before the clock starts, and keeps them. Most programs
 * have the same one, and with its debug information loading it would stall the first samples. */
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
