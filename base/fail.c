#include "fail.h"

#include <stdarg.h>
#include <stdio.h>

void rt_error_set(struct rt_error *error, const char *format, ...)
{
    if (!error)
        return;
    struct rt_error fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
}
