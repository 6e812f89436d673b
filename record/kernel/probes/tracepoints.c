#include "kernel/probes/tracepoints.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "kernel/btf_types.h"
#include "map.h"

#include <stdio.h>
#include <string.h>

#define TYPEDEF_PREFIX "btf_trace_"

/* Members that say more than the address of their struct. */
static const struct {
    const char *type;
    const char *label;
    const char *path[2];
    bool is_private;
} views[] = {
    {"task_struct", "comm", {"comm"}, true},
    {"task_struct", "pid", {"pid"}, true},
    {"linux_binprm", "filename", {"filename"}},
    {"dentry", "name", {"d_name", "name"}},
    {"inode", "ino", {"i_ino"}},
    {"sk_buff", "len", {"len"}},
    {"net_device", "name", {"name"}},
    {"sock", "port", {"__sk_common", "skc_num"}},
    {"request", "sector", {"__sector"}},
    {"request", "bytes", {"__data_len"}},
    {"kmem_cache", "name", {"name"}},
};

struct search {
    struct rt_probe_sites *sites;
    const struct rt_probe_spec *spec;
    bool shows_all;
    struct rt_error *error;
    struct btf *btf;
    struct rt_map ids; /* of tracepoints and their functions, by the hash of the name */
    int events;
    bool has_match;
};

static const char *name_of(const struct btf *btf, const struct btf_type *type)
{
    return btf__name_by_offset(btf, type->name_off);
}

/* Not unsigned char, which is for bytes. */
static bool is_character(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = rt_btf_resolve(btf, id);
    return btf_is_int(type) && strcmp(name_of(btf, type), "char") == 0;
}

static struct rt_probe_argument describe_value(const struct btf_type *type, const char *name)
{
    if (btf_is_ptr(type))
        return rt_probe_argument_of(name, RT_FORM_HEXADECIMAL, 8);
    unsigned size = RT_MIN(RT_MAX(type->size, 1), 8);
    /* Before Linux 6.0 no enum is marked as signed. Only the packed ones are likely to use their top bit. */
    if (btf_is_any_enum(type))
        return rt_probe_argument_of(name, size >= 4 || btf_kflag(type) ? RT_FORM_SIGNED : RT_FORM_UNSIGNED,
                                    size);
    if (!btf_is_int(type))
        return rt_probe_argument_of(name, RT_FORM_HEXADECIMAL, size);
    return rt_probe_argument_of(name,
                                btf_int_encoding(type) & BTF_INT_BOOL     ? RT_FORM_BOOLEAN
                                : btf_int_encoding(type) & BTF_INT_SIGNED ? RT_FORM_SIGNED
                                : size == 8                               ? RT_FORM_WORD
                                                                          : RT_FORM_UNSIGNED,
                                size);
}

static bool add_view(const struct search *search, size_t row, const struct btf_type *type, const char *name,
                     struct rt_probe_fetch fetch, struct rt_probe_site *site)
{
    for (size_t step = 0; type && step < RT_COUNT(views->path) && views[row].path[step]; step++)
        type = rt_btf_find_member(search->btf, type, views[row].path[step], &fetch.displacement);
    if (!type)
        return false;
    char label[sizeof site->arguments->name];
    snprintf(label, sizeof label, "%.24s.%s", name, views[row].label);
    struct rt_probe_argument argument = rt_probe_argument_of(label, RT_FORM_STRING, 8);
    if (btf_is_array(type))
        fetch.string_size = (uint16_t)btf_array(type)->nelems;
    else if (!btf_is_ptr(type))
        argument = describe_value(type, label);
    fetch.load_size = btf_is_array(type) ? 0 : (uint8_t)argument.size;
    fetch.flags |=
        RT_FETCH_IS_MEMBER | (views[row].is_private && !search->shows_all ? RT_FETCH_IS_PRIVATE : 0);
    rt_probe_site_add_argument(site, argument, fetch);
    return true;
}

/* `next` is the name of the following parameter. Characters that come with a length need not end in a NUL. */
static void add_parameter(const struct search *search, uint32_t type_id, const char *name, const char *next,
                          unsigned position, struct rt_probe_site *site)
{
    const struct btf *btf = search->btf;
    const struct btf_type *type = rt_btf_resolve(btf, type_id);
    const struct btf_type *pointee = btf_is_ptr(type) ? rt_btf_resolve(btf, type->type) : NULL;
    struct rt_probe_fetch fetch = {.base = 8 * position, .base_size = 8, .flags = RT_FETCH_IN_KERNEL};
    bool has_view = false;
    for (size_t row = 0; pointee && btf_is_struct(pointee) && row < RT_COUNT(views); row++)
        if (strcmp(name_of(btf, pointee), views[row].type) == 0)
            has_view |= add_view(search, row, pointee, name, fetch, site);
    struct rt_probe_argument argument = describe_value(type, name);
    if (pointee && is_character(btf, type->type) && !strstr(next, "len") && !strstr(next, "size"))
        argument.form = RT_FORM_STRING;
    if (!has_view)
        rt_probe_site_add_argument(site, argument, fetch);
}

/* A tracepoint's type has no names for its parameters, but one of the functions made for it may. */
static const struct btf_param *find_names(const struct search *search, const char *tracepoint, unsigned count)
{
    static const char *const prefixes[] = {"__probestub_", "__traceiter_", "__bpf_trace_"};
    for (size_t index = 0; index < RT_COUNT(prefixes); index++) {
        char name[256];
        snprintf(name, sizeof name, "%s%s", prefixes[index], tracepoint);
        uint32_t id = rt_map_get(&search->ids, rt_hash(name, strlen(name)));
        const struct btf_type *prototype =
            id ? btf__type_by_id(search->btf, btf__type_by_id(search->btf, id)->type) : NULL;
        if (prototype && btf_vlen(prototype) == count)
            return btf_params(prototype);
    }
    return NULL;
}

/* Sets `site` to NULL if it is there already. */
static int add_site(struct search *search, const char *name, struct rt_probe_site **site)
{
    search->has_match = true;
    *site = NULL;
    for (size_t index = 0; index < search->sites->count; index++)
        if (strcmp(search->sites->list[index].name + sizeof RT_TRACEPOINT_GROUP, name) == 0)
            return 0;
    return rt_probe_sites_add(search->sites, RT_TRACEPOINT_GROUP, name, site, search->error);
}

static int add_raw(struct search *search, const struct btf_type *definition, const char *name)
{
    const struct btf *btf = search->btf;
    const struct btf_type *prototype = rt_btf_resolve(btf, rt_btf_resolve(btf, definition->type)->type);
    struct rt_probe_site *site = NULL;
    int result = btf_is_func_proto(prototype) ? add_site(search, name, &site) : 0;
    unsigned count = btf_vlen(prototype);
    const struct btf_param *names = find_names(search, name, count);
    /* The first parameter is the kernel's own. */
    for (unsigned index = 1; site && index < count; index++) {
        char numbered[16];
        snprintf(numbered, sizeof numbered, "arg%u", index - 1);
        const char *given = names ? btf__name_by_offset(btf, names[index].name_off) : "";
        const char *next =
            names && index + 1 < count ? btf__name_by_offset(btf, names[index + 1].name_off) : "";
        add_parameter(search, btf_params(prototype)[index].type, *given ? given : numbered, next, index - 1,
                      site);
    }
    return result;
}

static int add_event(void *context, const char *path)
{
    struct search *search = context;
    const char *name = strchr(path, '/') + 1;
    char definition[256];
    snprintf(definition, sizeof definition, TYPEDEF_PREFIX "%s", name);
    uint32_t id = rt_map_get(&search->ids, rt_hash(definition, strlen(definition)));
    if (id)
        return add_raw(search, btf__type_by_id(search->btf, id), name);
    struct rt_probe_site *site;
    int result = add_site(search, name, &site);
    return site ? rt_tracefs_describe(search->events, path, site, search->error) : result;
}

/* Only tracefs knows the categories. Most names begin with theirs. */
static bool is_meant(const struct rt_probe_spec *spec, const char *name)
{
    char glob[256];
    snprintf(glob, sizeof glob, "%s_*",
             spec->group && !rt_probe_glob_is_plain(spec->name) ? spec->group : "");
    return rt_probe_glob_matches(spec->name, name) && (*glob == '_' || rt_probe_glob_matches(glob, name));
}

static int search_types(struct search *search)
{
    const struct btf *btf = search->btf;
    int result = 0;
    /* The first round indexes, and the second is for want of tracefs. */
    for (int round = 0; round < (search->events < 0 ? 2 : 1); round++) {
        for (uint32_t id = 1; !result && id < btf__type_cnt(btf); id++) {
            const struct btf_type *type = btf__type_by_id(btf, id);
            const char *name = name_of(btf, type);
            bool is_tracepoint =
                btf_is_typedef(type) && strncmp(name, TYPEDEF_PREFIX, strlen(TYPEDEF_PREFIX)) == 0;
            if (!round && (is_tracepoint || (btf_is_func(type) && strncmp(name, "__", 2) == 0)) &&
                rt_map_put(&search->ids, rt_hash(name, strlen(name)), id))
                result = rt_fail_memory(search->error);
            else if (round && is_tracepoint && is_meant(search->spec, name + strlen(TYPEDEF_PREFIX)))
                result = add_raw(search, type, name + strlen(TYPEDEF_PREFIX));
        }
    }
    return result;
}

static int explain_absence(const struct search *search)
{
    if (search->events >= 0)
        return rt_fail(search->error, -ENOENT, "the kernel has no such tracepoint; --probe list names them");
    bool is_syscall = rt_probe_glob_matches("sys_e[nx]*_*", search->spec->name) ||
                      (search->spec->group && strcmp(search->spec->group, "syscalls") == 0);
    return rt_fail(search->error, -ENOENT,
                   "%s tracefs, which is not mounted or not readable. Mount it with: "
                   "mount -t tracefs tracefs /sys/kernel/tracing%s",
                   is_syscall ? "the tracepoints of single system calls take"
                              : "the kernel has no such tracepoint; --probe list names them. A module's take",
                   is_syscall ? "\n--syscalls NAME works without it" : "");
}

int rt_tracepoints_find(struct rt_probe_sites *sites, const struct rt_probe_spec *spec, bool shows_all,
                        struct rt_error *error)
{
    struct search search = {sites, spec, shows_all, error, btf__parse_raw("/sys/kernel/btf/vmlinux")};
    if (!search.btf)
        return rt_fail(error, -ENOTSUP,
                       "this kernel has no BTF (CONFIG_DEBUG_INFO_BTF), or /sys isn't mounted");
    search.events = rt_tracefs_open();
    int result = search_types(&search);
    if (!result && search.events >= 0)
        result = rt_tracefs_each(search.events, spec, add_event, &search);
    if (!result && !search.has_match)
        result = explain_absence(&search);
    rt_close(&search.events);
    rt_map_free(&search.ids);
    btf__free(search.btf);
    return result;
}
