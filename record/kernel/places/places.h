/* Names places in the running kernel: the function at an address, and with the kernel's DWARF its source line
 * and the functions that are inlined there. Modules that are loaded after it was opened have no names. */
#ifndef RT_KERNEL_PLACES_H
#define RT_KERNEL_PLACES_H

#include "native/kernel_names.h"

#include <rtrace/writer.h>

struct rt_places;

struct rt_places_options {
    const char *vmlinux; /* NULL to look in the usual places */
    const char *root;    /* the folder that has proc, sys, boot, lib and usr; NULL for / */
};

/* It needs the privilege to read /proc/kallsyms. A `vmlinux` that was named must have DWARF and be the
 * running kernel's; without one, having no DWARF is no failure. */
int rt_places_open(struct rt_places **places, const struct rt_places_options *options,
                   struct rt_error *error);
void rt_places_close(struct rt_places *places);

/* What the user should know about the DWARF that was passed over or taken on trust; or NULL. */
const char *rt_places_warning(const struct rt_places *places);

enum rt_address_kind {
    RT_ADDRESS_EXACT,    /* of an instruction, such as either end of a branch */
    RT_ADDRESS_RETURN,   /* the line is that of the call before it */
    RT_ADDRESS_FUNCTION, /* anywhere in a function, which is placed at its definition, with offset 0 */
};

struct rt_place {
    uint32_t stack;  /* the writer's: the function, then those inlined; [unknown] if it is in none */
    uint32_t offset; /* of the address in the function */
};

/* The first address in a module opens that module's DWARF. */
struct rt_place rt_places_name(struct rt_places *places, struct rt_writer *writer, uint64_t address,
                               enum rt_address_kind kind);
/* The function that holds the address, and where it starts. False if there is none. */
bool rt_places_find(const struct rt_places *places, uint64_t address, struct rt_kernel_symbol *symbol);

/* Anything but 0 stops the walk, and is its result. */
typedef int rt_symbol_visitor(const struct rt_kernel_symbol *symbol, void *context);

/* Gives every symbol of code, in order of address, aliases included. */
int rt_places_each_symbol(const struct rt_places *places, rt_symbol_visitor *visitor, void *context);
/* The same for the functions that are defined in the source files that match a glob. It is matched against
 * paths inside the kernel's tree, and its `*` also matches a slash. Fails without DWARF. */
int rt_places_each_in_source(struct rt_places *places, const char *glob, rt_symbol_visitor *visitor,
                             void *context, struct rt_error *error);

#endif
