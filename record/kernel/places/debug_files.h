/* Finds and opens the DWARF of the running kernel and of its modules, and checks it by build id. These files
 * are the administrator's and may be a gigabyte, so unlike a target's they are mapped, and have no limits. */
#ifndef RT_KERNEL_DEBUG_FILES_H
#define RT_KERNEL_DEBUG_FILES_H

#include "buffer.h"

#include <elfutils/libdwfl.h>
#include <limits.h>
#include <rtrace/error.h>

/* Zeroed is closed. libdwfl lays a module's sections out and relocates its DWARF. */
struct rt_kernel_file {
    Dwfl *session;
    Dwfl_Module *module;
    Dwarf *dwarf;
    uint64_t bias; /* what the addresses of symbols have more than those of the DWARF */
};

struct rt_kernel_search {
    char root[PATH_MAX]; /* empty for / */
    char release[128];
    char vmlinux[PATH_MAX]; /* the one that was found, or empty */
    struct rt_error warning;
};

/* `root` and `given` may be NULL. Finding nothing is a failure only if a file was given. */
int rt_kernel_file_open_vmlinux(struct rt_kernel_file *file, struct rt_kernel_search *search,
                                const char *root, const char *given, struct rt_error *error);
/* After that. `name` has no brackets. */
bool rt_kernel_file_open_module(struct rt_kernel_file *file, const struct rt_kernel_search *search,
                                const char *name);
void rt_kernel_file_close(struct rt_kernel_file *file);

#endif
