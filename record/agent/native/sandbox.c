/* A program may put itself under a seccomp filter at any time, which could kill it for a system call of ours.
 * Without privileges it must first give up gaining any, and libseccomp always does, so that is the last safe
 * moment to leave. */
#include "agent/native/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>

typedef int prctl_function(int option, ...);

static prctl_function *real_prctl(void)
{
    static prctl_function *_Atomic function;
    if (!function) {
        int saved_errno = errno;
        function = __extension__(prctl_function *) dlsym(RTLD_NEXT, "prctl");
        errno = saved_errno;
    }
    return function;
}

/* Now, since dlsym isn't safe in a signal handler or a forked child. */
static __attribute__((constructor)) void find_real_prctl(void)
{
    real_prctl();
}

RT_EXPORTED int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t index = 0; index < sizeof words / sizeof *words; index++)
        words[index] = va_arg(arguments, unsigned long);
    va_end(arguments);
    /* With no filter, a program only asks whether the kernel has them. */
    if ((option == PR_SET_NO_NEW_PRIVS && words[0]) ||
        (option == PR_SET_SECCOMP && (words[0] == SECCOMP_MODE_STRICT || words[1])))
        rt_session_confine();
    return real_prctl()(option, words[0], words[1], words[2], words[3]);
}
