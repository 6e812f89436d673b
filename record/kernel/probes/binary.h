/* A program or library in which sites are sought. It is untrusted. */
#ifndef RT_PROBES_BINARY_H
#define RT_PROBES_BINARY_H

#include "kernel/probes/spec.h"
#include "native/debug_info.h"

/* Zero it but for the first members, up to `first_site`, and then open `elf`. */
struct rt_probe_binary {
    const char *path; /* in `root`; only for names and debug information */
    int root;
    struct rt_probe_sites *sites;
    size_t first_site; /* of this file's */
    struct rt_elf_file elf;

    /* Opened when first needed. */
    bool was_debug_file_sought;
    bool was_debug_info_sought;
    struct rt_elf_file debug_file;
    struct rt_debug_info *debug_info;
};

/* What the search for one spec in one file came to. */
struct rt_probe_finding {
    bool has_match;
    bool has_group;       /* the provider is there, whether or not the probe is */
    bool is_doubtful;     /* the kernel may miss a semaphore; see rt_probe_binary_is_mapped_twice */
    bool has_unprobeable; /* a glob passed over some function */
    char copy[128];       /* one that the compiler made of a function that was meant; or "" */
};

struct rt_probe_symbol {
    const char *name;
    const char *version; /* "" if it has none */
    bool is_old;         /* that isn't the version which new programs get */
    GElf_Sym entry;
};

void rt_probe_binary_close(struct rt_probe_binary *binary);

/* The offset in the file of an address in a segment with these PF_ flags, or 0. */
uint64_t rt_probe_binary_offset(const struct rt_probe_binary *binary, uint64_t address, unsigned flags);
/* Whether two writable segments share the page at this offset. The kernel takes the first for a semaphore's.
 */
bool rt_probe_binary_is_mapped_twice(const struct rt_probe_binary *binary, uint64_t offset);
/* A function that begins with a USDT probe may have one of each kind. */
bool rt_probe_binary_has_site(const struct rt_probe_binary *binary, uint64_t offset, bool is_function);

/* Visits what it defines: the exported symbols, and then those of the full table, in it or in its debug file.
 * Stops at a result other than 0, which it returns. */
int rt_probe_binary_each_symbol(struct rt_probe_binary *binary,
                                int (*visit)(void *context, const struct rt_probe_symbol *symbol),
                                void *context);
/* NULL if it has no DWARF. */
struct rt_debug_info *rt_probe_binary_debug_info(struct rt_probe_binary *binary);

/* These two, in notes.c and functions.c, add the sites that the spec means and that aren't there yet. */
int rt_probe_find_notes(struct rt_probe_binary *binary, const struct rt_probe_spec *spec,
                        struct rt_probe_finding *finding, struct rt_error *error);
int rt_probe_find_functions(struct rt_probe_binary *binary, const struct rt_probe_spec *spec, size_t limit,
                            struct rt_probe_finding *finding, struct rt_error *error);
/* In parameters.c. Gives a function's site the arguments that DWARF names. False if it can't be trusted to.
 */
bool rt_probe_add_parameters(struct rt_debug_info *info, uint64_t address, struct rt_probe_site *site);

#endif
