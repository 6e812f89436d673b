/* The kernel's list of its symbols. naming.h has the frames that are made from it. */
#ifndef RT_NATIVE_KERNEL_NAMES_H
#define RT_NATIVE_KERNEL_NAMES_H

#include "native/symbols.h"

#include <rtrace/error.h>

/* The module of what is in none. */
#define RT_KERNEL_ITSELF "[kernel]"

struct rt_kernel_symbol {
    char name[512];  /* as the kernel spells it: "vfs_open", "path_init.isra.0" */
    char module[72]; /* "[btrfs]" */
    uint64_t address;
};

/* Fills and sorts the table from /proc/kallsyms, or a file like it. A name is followed by a tab and its
 * [module], if it has one, and is empty for what isn't code. Free the table even if this fails. */
int rt_kernel_symbols_read(struct rt_symbols *symbols, const char *path, struct rt_error *error);
/* Sets the name and the module from a line that starts with the one, and may end with the other. */
void rt_kernel_symbol_parse(struct rt_kernel_symbol *symbol, const char *line);

#endif
