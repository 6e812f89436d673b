#include "native/warm_up.h"

#include "budget.h"
#include "native/naming.h"

#include <link.h>
#include <unistd.h>

void rt_warm_up(struct rt_warm_up *warm_up)
{
    if (warm_up->space)
        return;
    if (rt_handle_open(&warm_up->self, getpid(), NULL) || !(warm_up->space = rt_space_open(&warm_up->self))) {
        rt_handle_close(&warm_up->self);
        return;
    }
    const uint64_t functions[] = {(uintptr_t)getppid, _r_debug.r_brk};
    rt_space_refresh(warm_up->space);
    for (size_t index = 0; index < RT_COUNT(functions); index++) {
        struct rt_native_description description;
        rt_native_describe(warm_up->space, rt_space_function(warm_up->space, functions[index]), &description);
        rt_native_description_free(&description);
    }
}

void rt_warm_up_close(struct rt_warm_up *warm_up)
{
    if (!warm_up->space)
        return;
    rt_space_close(warm_up->space);
    rt_handle_close(&warm_up->self);
}
