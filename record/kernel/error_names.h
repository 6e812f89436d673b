/* The names of the errors that the kernel returns, those that it keeps to itself included. */
#ifndef RT_KERNEL_ERROR_NAMES_H
#define RT_KERNEL_ERROR_NAMES_H

#include "units.h"

enum {
    RT_LAST_ERROR = 4095
};

/* "ENOENT" for 2; "E600" for a number with no name. */
struct rt_figure rt_error_name(int number);
/* The reverse, which also knows aliases such as EWOULDBLOCK. 0 if there is no such error. */
int rt_error_number(const char *name);

#endif
