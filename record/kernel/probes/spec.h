/* One value of --probe. */
#ifndef RT_PROBES_SPEC_H
#define RT_PROBES_SPEC_H

#include "kernel/probes/site.h"

enum rt_probe_kind {
    RT_PROBE_USDT,
    RT_PROBE_FUNCTION,
    RT_PROBE_TRACEPOINT,
};

struct rt_probe_spec {
    const char *text;    /* as typed; not owned */
    char *words;         /* holds the next three, which may be globs */
    const char *library; /* NULL for any */
    const char *group;   /* a provider, or a tracepoint's category; may be NULL */
    const char *name;
    enum rt_probe_kind kind;
    bool has_declaration;
    size_t declared_count;
    struct rt_probe_argument declared[RT_PROBE_ARGUMENT_LIMIT];
};

/* Free the spec whatever the result. */
int rt_probe_spec_parse(struct rt_probe_spec *spec, const char *text, struct rt_error *error);
void rt_probe_spec_free(struct rt_probe_spec *spec);

bool rt_probe_spec_names_path(const struct rt_probe_spec *spec);
bool rt_probe_glob_is_plain(const char *glob);
bool rt_probe_glob_matches(const char *glob, const char *text);
/* Whether a short name such as "libc", "c" or "ruby" means the file at this path. */
bool rt_short_name_matches(const char *name, const char *path);

#endif
