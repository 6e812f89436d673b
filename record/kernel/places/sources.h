/* The source lines of the kernel or of one module, by the addresses at which it is running. */
#ifndef RT_KERNEL_SOURCES_H
#define RT_KERNEL_SOURCES_H

#include "interner.h"
#include "kernel/places/debug_files.h"
#include "native/debug_info.h"
#include "native/kernel_names.h"

/* Where each of the kernel's symbols is, by its name and module. Zeroed is empty. */
struct rt_symbol_index {
    struct rt_interner names;
    uint64_t *addresses; /* by id; 0 if several have the name */
    size_t capacity;
};

/* Returns 0 or -ENOMEM. */
int rt_symbol_index_build(struct rt_symbol_index *index, const struct rt_symbols *symbols);
void rt_symbol_index_free(struct rt_symbol_index *index);

/* Zeroed has no lines. */
struct rt_kernel_sources {
    struct rt_kernel_file file;
    struct rt_debug_info *info;
    /* Sections of code at their running addresses and at the DWARF's. The values lead from each to the other.
     */
    struct rt_extents running;
    struct rt_extents linked;
};

/* Once `file` is open: works out where its code was loaded. False if none of it was. `module` is "[btrfs]".
 */
bool rt_kernel_sources_locate(struct rt_kernel_sources *sources, const struct rt_symbol_index *index,
                              const char *module);
void rt_kernel_sources_close(struct rt_kernel_sources *sources);

/* As rt_debug_info_frames. */
size_t rt_kernel_sources_frames(const struct rt_kernel_sources *sources, uint64_t address,
                                struct rt_source_frame frames[RT_INLINE_LIMIT]);
/* The running address for one in the DWARF, or 0 if that code isn't loaded. */
uint64_t rt_kernel_sources_running(const struct rt_kernel_sources *sources, uint64_t linked);

/* Sets `tree` to what the paths in the kernel's DWARF have before "init/main.c". */
void rt_kernel_sources_find_tree(const struct rt_kernel_sources *kernel, const struct rt_symbol_index *index,
                                 char tree[PATH_MAX]);
/* Replaces `out` with the frame's path inside that tree or the build folder, or else with all of it. */
const char *rt_kernel_source_path(struct rt_buffer *out, const struct rt_source_frame *frame,
                                  const char *tree);

#endif
