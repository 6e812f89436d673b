/* Reads a Ruby's layout from DWARF. */
#ifndef RT_RUBY_LAYOUT_DWARF_H
#define RT_RUBY_LAYOUT_DWARF_H

#include "ruby/layout.h"

/* From any ELF file that the user has named: a Ruby, its separate debug file, or an object compiled from its
 * headers. `fd` stays the caller's. Returns -ENODATA if the file doesn't describe Ruby's structs at all. */
int rt_layout_from_dwarf(int fd, struct rt_layout *layout, struct rt_error *error);
/* The same from a file that a target has mapped, which isn't trusted. `path` and `root` are as for
 * rt_debug_info_open. */
int rt_layout_from_target(int fd, const char *path, int root, struct rt_layout *layout,
                          struct rt_error *error);

#endif
