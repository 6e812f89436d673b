#include "reread.h"

#include "fail.h"

#include <errno.h>
#include <unistd.h>

int rt_analyze_again(const struct rt_request *request, struct rt_analysis **analysis, struct rt_error *error)
{
    for (size_t index = 0; index < request->input_count; index++)
        if (request->inputs[index].fd >= 0)
            lseek(request->inputs[index].fd, 0, SEEK_SET);
    return rt_analyze(request, analysis, error);
}

int rt_fail_changed(struct rt_error *error)
{
    return rt_fail(error, -ESTALE, "a capture changed while it was being read; convert a copy of it");
}
