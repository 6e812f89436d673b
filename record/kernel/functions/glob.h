/* What --kernel, --kernel-allow and --kernel-deny take: `NAME`, `NAME [MODULE]`, `[MODULE]` or `:FILE`. Each
 * part may have `*` and `?` anywhere. */
#ifndef RT_FUNCTIONS_GLOB_H
#define RT_FUNCTIONS_GLOB_H

#include <rtrace/error.h>
#include <stdbool.h>

enum {
    RT_GLOB_LIMIT = 256
};

struct rt_glob {
    const char *text; /* as given, and not owned */
    const char *file; /* in `text`; if it is set, the others aren't */
    char name[RT_GLOB_LIMIT];
    char module[RT_GLOB_LIMIT]; /* empty for any module and the kernel itself */
};

int rt_glob_parse(const char *text, struct rt_glob *glob, struct rt_error *error);

/* `module` is NULL for the kernel itself, which is `[kernel]` or `[vmlinux]`. The compiler's clone
 * `name.isra.0` goes by `name` too. False for a glob of files. */
bool rt_glob_matches(const struct rt_glob *glob, const char *name, const char *module);

/* Whether the name matches one of a list of globs that are divided by spaces. */
bool rt_glob_list_has(const char *list, const char *name);

#endif
