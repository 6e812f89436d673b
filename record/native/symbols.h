/* The names of functions by their addresses. A zeroed struct is an empty table. */
#ifndef RT_NATIVE_SYMBOLS_H
#define RT_NATIVE_SYMBOLS_H

#include "buffer.h"
#include "native/elf_file.h"
#include "native/extents.h"

enum {
    RT_NAME_LIMIT = 4096 /* bytes; a longer name is cut */
};

struct rt_symbols {
    struct rt_extents extents;
    struct rt_buffer names;
};

void rt_symbols_free(struct rt_symbols *symbols);
/* Of those that start at one address, the highest rank wins, and then the last added. Sort the extents before
 * searching. False if there is no room for more. */
bool rt_symbols_add(struct rt_symbols *symbols, uint64_t start, uint64_t end, const char *name,
                    uint32_t rank);
/* Fills and sorts the table from a program's exported symbols and stubs, and the .symtab of `full`. */
void rt_symbols_read(struct rt_symbols *symbols, const struct rt_elf_file *program,
                     const struct rt_elf_file *full);

/* The name as the file spells it, or NULL. Sets `start` if there is one. */
const char *rt_symbols_find(const struct rt_symbols *symbols, uint64_t address, uint64_t *start);

#endif
