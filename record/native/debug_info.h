/* Source files, lines and inlined functions, from DWARF. A compilation unit is read when an address first
 * falls in it. */
#ifndef RT_NATIVE_DEBUG_INFO_H
#define RT_NATIVE_DEBUG_INFO_H

#include "native/elf_file.h"

#include <elfutils/libdw.h>

enum {
    RT_INLINE_LIMIT = 64
};

/* One function that is running at an address. The strings may be NULL, and last as long as the debug info. */
struct rt_source_frame {
    const char *symbol; /* mangled */
    const char *folder; /* of the compilation, which `file` may be relative to */
    const char *file;
    int first_line;
    int line; /* 0 if it isn't known, or is in another file */
    /* A compiler may split a function into a head, which is cheap to inline, and a part that the head calls.
     */
    bool is_part;
};

struct rt_debug_info;

/* NULL if the file has no DWARF, or too much. The file must outlive it. `path` and `root` are as for
 * rt_debug_file_open. */
struct rt_debug_info *rt_debug_info_open(const struct rt_elf_file *file, const char *path, int root);
/* The same for trusted DWARF of any size, which stays the caller's. NULL when out of memory. */
struct rt_debug_info *rt_debug_info_borrow(Dwarf *dwarf);
void rt_debug_info_close(struct rt_debug_info *info);

/* The function at the address, and then those inlined there, each into the one before. Returns how many. */
size_t rt_debug_info_frames(struct rt_debug_info *info, uint64_t address,
                            struct rt_source_frame frames[RT_INLINE_LIMIT]);
/* `function` has no `line`. `start` is where its code, or one part of that, begins. */
typedef void rt_function_visitor(const struct rt_source_frame *function, uint64_t start, void *context);
/* Gives every C function that has code of its own, in borrowed DWARF. It reads all units, which for a kernel
 * takes seconds. */
void rt_debug_info_functions(struct rt_debug_info *info, rt_function_visitor *visitor, void *context);
/* Calls `work`, which may ask libdw about this debug info. False, now and ever after, if libdw ran out of
 * memory or tripped over the file, and `work` was left unfinished. */
bool rt_debug_info_try(struct rt_debug_info *info, void (*work)(void *argument), void *argument);
/* The entry of the function that holds the address, whatever is inlined there. Only for such work. */
bool rt_debug_info_entry(struct rt_debug_info *info, uint64_t address, Dwarf_Die *function);
/* All of it. Only for such work. */
Dwarf *rt_debug_info_dwarf(struct rt_debug_info *info);
/* .debug_frame, or NULL. */
Dwarf_CFI *rt_debug_info_unwinding(struct rt_debug_info *info);

#endif
