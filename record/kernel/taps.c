/* The table of taps. */
#include "kernel/listing.h"

#include "fail.h"
#include "kernel/tap.h"

const struct rt_tap_type *const rt_tap_types[] = {
    &rt_syscalls_tap,
    &rt_probes_tap,
    &rt_functions_tap,
    NULL,
};

int rt_hits_list(const struct rt_settings *settings, struct rt_error *error)
{
    int result = 0;
    for (const struct rt_tap_type *const *type = rt_tap_types; *type && !result; type++)
        if ((*type)->list && (*type)->is_wanted(&settings->kernel))
            result = (*type)->list(settings, error);
    if (!result && (fflush(stdout) || ferror(stdout)))
        return rt_fail(error, -EIO, "can't write standard output: %s", strerror(errno));
    return result;
}
