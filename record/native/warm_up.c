#include "native/warm_up.h"

#include "native/naming.h"

#include <unistd.h>

void rt_warm_up(struct rt_warm_up *warm_up)
{
    if (warm_up->space)
        return;
    if (rt_handle_open(&warm_up->self, getpid(), NULL) || !(warm_up->space = rt_space_open(&warm_up->self))) {
        rt_handle_close(&warm_up->self);
        return;
    }
    struct rt_native_description description;
    rt_space_refresh(warm_up->space);
    rt_native_describe(warm_up->space, (uintptr_t)getppid, &description);
    rt_native_description_free(&description);
}

void rt_warm_up_close(struct rt_warm_up *warm_up)
{
    if (!warm_up->space)
        return;
    rt_space_close(warm_up->space);
    rt_handle_close(&warm_up->self);
}
