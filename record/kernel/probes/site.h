/* A site is one place where a probe fires, with the names and types of its arguments there. */
#ifndef RT_PROBES_SITE_H
#define RT_PROBES_SITE_H

#include "buffer.h"
#include "probes.h"

#include <rtrace/error.h>

enum rt_argument_form {
    RT_FORM_SIGNED,
    RT_FORM_UNSIGNED,
    RT_FORM_HEXADECIMAL,
    RT_FORM_WORD, /* of no known type: decimal if it is small */
    RT_FORM_BOOLEAN,
    RT_FORM_FLOAT,
    RT_FORM_STRING,
};

struct rt_probe_argument {
    char name[40];
    enum rt_argument_form form;
    unsigned size; /* of a number, in bytes */
};

struct rt_probe_site {
    char *name;         /* of its events */
    uint64_t offset;    /* in its file */
    uint64_t semaphore; /* likewise, or 0 */
    uint64_t event_id;  /* of a tracepoint that only tracefs offers */
    struct rt_probe_plan plan;
    struct rt_probe_argument arguments[RT_PROBE_ARGUMENT_LIMIT];
    uint32_t file;    /* its number in the catalog plus 1, or 0 for a tracepoint */
    uint32_t name_id; /* in the current epoch, or 0 */
    bool is_function;
    bool has_warm_strings; /* the target has just used them, so they are in memory */
};

/* Zeroed is empty. */
struct rt_probe_sites {
    struct rt_probe_site *list;
    size_t count;
    size_t capacity;
};

/* Adds one that is named "GROUP:NAME" and has no arguments. It moves at the next call. */
int rt_probe_sites_add(struct rt_probe_sites *sites, const char *group, const char *name,
                       struct rt_probe_site **added, struct rt_error *error);
/* Drops all from `count` on. */
void rt_probe_sites_cut(struct rt_probe_sites *sites, size_t count);
void rt_probe_sites_free(struct rt_probe_sites *sites);

/* Arguments past the limit are left out. One without a name is called argN. */
void rt_probe_site_add_argument(struct rt_probe_site *site, struct rt_probe_argument argument,
                                struct rt_probe_fetch fetch);
struct rt_probe_argument rt_probe_argument_of(const char *name, enum rt_argument_form form, unsigned size);

/* Sets the form and the size from a type's name, such as "str" or "u16". */
bool rt_probe_type_parse(const char *word, struct rt_probe_argument *argument);
/* Appends "(str path, int flags)". */
void rt_probe_site_describe(const struct rt_probe_site *site, struct rt_buffer *out);
/* Appends the arguments of one hit: path="/etc/hosts", flags=0 */
void rt_probe_site_format(const struct rt_probe_site *site, const uint8_t *payload, size_t size,
                          struct rt_buffer *out);

#endif
