#include "machine/machine.h"

#include "budget.h"

#include <stddef.h>

/* From the headers that the recorder was built with. */
static const char *const names[] = {
#include "syscalls.inc"
};

/* Those that are newer than Linux 6.1, whose headers Debian 12 has. */
static const char *const newer_names[] = {
    [335] = "uretprobe", "uprobe",        [451] = "cachestat", "fchmodat2",
    "map_shadow_stack",  "futex_wake",    "futex_wait",        "futex_requeue",
    "statmount",         "listmount",     "lsm_get_self_attr", "lsm_set_self_attr",
    "lsm_list_modules",  "mseal",         "setxattrat",        "getxattrat",
    "listxattrat",       "removexattrat", "open_tree_attr",    "file_getattr",
    "file_setattr",
};

const char *rt_machine_syscall_name(uint64_t number)
{
    if (number < RT_COUNT(names) && names[number])
        return names[number];
    return number < RT_COUNT(newer_names) ? newer_names[number] : NULL;
}
