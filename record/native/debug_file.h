/* Finds the files that hold what was stripped from a program. `root` is the target's root directory, and
 * `path` is the program's in it. A file is accepted only if its build id or its checksum is the right one. */
#ifndef RT_NATIVE_DEBUG_FILE_H
#define RT_NATIVE_DEBUG_FILE_H

#include "native/elf_file.h"

bool rt_debug_file_open(struct rt_elf_file *found, const struct rt_elf_file *program, const char *path,
                        int root);
/* The file into which dwz moved what several share, given the contents of .gnu_debugaltlink. */
bool rt_debug_file_open_shared(struct rt_elf_file *found, const Elf_Data *link, const char *path, int root);

#endif
