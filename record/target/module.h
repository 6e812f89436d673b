/* The programs and libraries that a process has loaded, read from its memory. That is the copy it really
 * runs, whatever has become of the file, and whichever mount namespace that was in. */
#ifndef RT_TARGET_MODULE_H
#define RT_TARGET_MODULE_H

#include "target/mappings.h"

#include <limits.h>

struct rt_module {
    pid_t pid;
    char path[PATH_MAX];           /* as the process's map shows it; never to be opened as it stands */
    struct rt_range first_mapping; /* of the file's start */
    uint64_t inode;
    bool is_program;

    /* The rest is set by rt_module_load. */
    unsigned machine;     /* e_machine, or 0 for an ELF class that isn't ours */
    uint64_t bias;        /* add it to the addresses in the file */
    struct rt_range data; /* its variables */
    uint64_t symbols;
    uint64_t strings;
    uint64_t gnu_hash;
    uint64_t sysv_hash;

    /* Empty until rt_module_read_all_symbols. */
    struct rt_buffer all_symbols;
    struct rt_buffer all_names;
};

/* Calls `visit` for each file that is mapped from its start, and stops at a result other than 0, which it
 * returns. Returns a negative errno if the map can't be read. */
int rt_module_each(const struct rt_handle *process, int (*visit)(void *context, struct rt_module *module),
                   void *context);

/* Opens the very file that is mapped, for what isn't loaded from it, such as debug information. Returns a
 * descriptor for the caller to close, or -ENOENT if that file is out of reach. */
int rt_module_open(const struct rt_module *module, const struct rt_handle *process);
/* The same for any mapping of a file. */
int rt_mapping_open(const struct rt_mapping *mapping, const struct rt_handle *process);
/* The same by its path alone, if the file there is the same. Returns -1 if not. */
int rt_mapping_open_in_root(const struct rt_mapping *mapping, int root);
bool rt_mapping_is_program(const struct rt_mapping *mapping, const struct rt_handle *process);

/* A descriptor of the process's root directory, which outlasts the process; or -1. */
int rt_root_open(const struct rt_handle *process);
/* Opens a regular file for reading, or returns -1. No symbolic link leads out of the root. */
int rt_root_open_file(int root, const char *path);

/* False if it isn't ELF. */
bool rt_module_load(struct rt_module *module);
/* Reads the file's full table of symbols, if it has one. Call rt_module_free afterwards. */
void rt_module_read_all_symbols(struct rt_module *module, const struct rt_handle *process);
void rt_module_free(struct rt_module *module);
/* The address of a symbol that is exported, or is in the full table if that was read; or 0. */
uint64_t rt_module_symbol(const struct rt_module *module, const char *name);

#endif
