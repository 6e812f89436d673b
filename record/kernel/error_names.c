#include "kernel/error_names.h"

#include "budget.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Those that the C library has no name for, and then second names. */
static const struct {
    int number;
    const char *name;
} others[] = {
    {512, "ERESTARTSYS"},
    {513, "ERESTARTNOINTR"},
    {514, "ERESTARTNOHAND"},
    {515, "ENOIOCTLCMD"},
    {516, "ERESTART_RESTARTBLOCK"},
    {517, "EPROBE_DEFER"},
    {518, "EOPENSTALE"},
    {519, "ENOPARAM"},
    {521, "EBADHANDLE"},
    {522, "ENOTSYNC"},
    {523, "EBADCOOKIE"},
    {524, "ENOTSUPP"},
    {525, "ETOOSMALL"},
    {526, "ESERVERFAULT"},
    {527, "EBADTYPE"},
    {528, "EJUKEBOX"},
    {529, "EIOCBQUEUED"},
    {530, "ERECALLCONFLICT"},
    {531, "ENOGRACE"},
    {EWOULDBLOCK, "EWOULDBLOCK"},
    {EDEADLOCK, "EDEADLOCK"},
    {ENOTSUP, "ENOTSUP"},
};

struct rt_figure rt_error_name(int number)
{
    const char *name = strerrorname_np(number);
    for (size_t index = 0; !name && index < RT_COUNT(others); index++)
        name = others[index].number == number ? others[index].name : NULL;
    struct rt_figure figure;
    if (name)
        snprintf(figure.text, sizeof figure.text, "%s", name);
    else
        snprintf(figure.text, sizeof figure.text, "E%d", number);
    return figure;
}

int rt_error_number(const char *name)
{
    for (size_t index = 0; index < RT_COUNT(others); index++)
        if (strcmp(others[index].name, name) == 0)
            return others[index].number;
    for (int number = 1; number <= RT_LAST_ERROR; number++)
        if (strcmp(rt_error_name(number).text, name) == 0)
            return number;
    return 0;
}
