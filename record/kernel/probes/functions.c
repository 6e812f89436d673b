/* The sites of uprobes: the first instruction of each function that a spec names. */
#include "kernel/probes/binary.h"

#include "budget.h"
#include "fail.h"
#include "machine/probe_points.h"
#include "native/demangle.h"

#include <stdio.h>
#include <string.h>

struct search {
    struct rt_probe_binary *binary;
    const struct rt_probe_spec *spec;
    size_t room; /* for more sites */
    size_t limit;
    struct rt_probe_finding *finding;
    struct rt_error *error;
    bool takes_internal; /* names with a leading underscore, which are mostly aliases */
    char group[64];
    struct rt_buffer name;
};

/* Leaves the name to show in `search->name`. A C++ function is matched by its symbol, or by its name without
 * the parameters. */
static bool matches(struct search *search, const struct rt_probe_symbol *symbol)
{
    const char *glob = search->spec->name;
    struct rt_buffer *name = &search->name;
    bool wants_version = strchr(glob, '@');
    bool is_mangled = strncmp(symbol->name, "_Z", 2) == 0;
    /* The full table repeats versioned symbols. A part or a copy that a compiler made, such as f.cold, isn't
     * entered as f is. */
    if (strchr(symbol->name, '@') || (strchr(symbol->name, '.') && !strchr(glob, '.')) ||
        (*symbol->name == '_' && !is_mangled) != search->takes_internal)
        return false;
    rt_buffer_clear(name);
    rt_buffer_printf(name, wants_version ? "%s@%s" : "%s", symbol->name, symbol->version);
    bool is_match = rt_probe_glob_matches(glob, rt_buffer_string(name));
    if (is_mangled && !strchr(symbol->name, '.')) {
        char bare[1024];
        rt_buffer_clear(name);
        rt_demangle(name, symbol->name);
        const char *text = rt_buffer_string(name);
        snprintf(bare, sizeof bare, "%.*s", (int)strcspn(text, "("), text);
        is_match = is_match || rt_probe_glob_matches(glob, bare);
    } else if (symbol->is_old && !wants_version) {
        rt_buffer_printf(name, "@%s", symbol->version);
    }
    return is_match;
}

static void add_arguments(struct search *search, const struct rt_probe_symbol *symbol,
                          struct rt_probe_site *site)
{
    const struct rt_probe_spec *spec = search->spec;
    for (unsigned index = 0; index < spec->declared_count; index++)
        rt_probe_site_add_argument(site, spec->declared[index], rt_machine_argument(index));
    if (spec->has_declaration)
        return;
    struct rt_debug_info *info =
        strchr(symbol->name, '.') ? NULL : rt_probe_binary_debug_info(search->binary);
    if (info && rt_probe_add_parameters(info, symbol->entry.st_value, site))
        return;
    site->plan.count = 0;
    for (unsigned index = 0; index < RT_MACHINE_ARGUMENT_REGISTERS; index++)
        rt_probe_site_add_argument(site,
                                   rt_probe_argument_of(rt_machine_argument_register(index), RT_FORM_WORD, 8),
                                   rt_machine_argument(index));
}

static int pass_over(struct search *search, const struct rt_probe_symbol *symbol)
{
    search->finding->has_unprobeable = true;
    if (!rt_probe_glob_is_plain(search->spec->name))
        return 0;
    if (GELF_ST_TYPE(symbol->entry.st_info) != STT_GNU_IFUNC)
        return rt_fail(search->error, -ENOTSUP,
                       "%s begins with an instruction that a uprobe might miss or run wrongly, such as a "
                       "vector or an atomic one; probe a caller",
                       symbol->name);
    return rt_fail(search->error, -ENOTSUP,
                   "%s is an indirect function (IFUNC): its symbol only chooses an implementation at the "
                   "start. Probe those, which takes the library's debug symbols: 'uprobe:%s:__%s_*'",
                   symbol->name, search->group, symbol->name);
}

/* Some callers of f, or all, go to f.constprop.0 instead. */
static void note_copy(const struct search *search, const char *name)
{
    static const char *const kinds[] = {"*.constprop*", "*.isra*", "*.lto_priv*", "*.llvm.*",
                                        "*.specialized*"};
    char original[sizeof search->finding->copy];
    const char *dot = strchr(name, '.');
    if (!dot || strchr(search->spec->name, '.') || strstr(name, ".cold") || strstr(name, ".part"))
        return;
    snprintf(original, sizeof original, "%.*s", (int)(dot - name), name);
    for (size_t index = 0; index < RT_COUNT(kinds); index++)
        if (rt_probe_glob_matches(kinds[index], dot) && rt_probe_glob_matches(search->spec->name, original))
            snprintf(search->finding->copy, sizeof search->finding->copy, "%s", name);
}

static int consider(void *context, const struct rt_probe_symbol *symbol)
{
    struct search *search = context;
    struct rt_probe_binary *binary = search->binary;
    int type = GELF_ST_TYPE(symbol->entry.st_info);
    if (type == STT_FUNC && !*search->finding->copy)
        note_copy(search, symbol->name);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || !matches(search, symbol))
        return 0;
    uint64_t offset = rt_probe_binary_offset(binary, symbol->entry.st_value, PF_X);
    uint8_t code[RT_MACHINE_PROBE_WINDOW];
    if (!offset || !rt_elf_file_read(&binary->elf, offset, code, sizeof code))
        return 0;
    if (type == STT_GNU_IFUNC || !rt_machine_is_safe_to_probe(code))
        return pass_over(search, symbol);
    search->finding->has_match = true;
    if (rt_probe_binary_has_site(binary, offset, true))
        return 0;
    if (!search->room--)
        return rt_fail(search->error, -E2BIG, "it matches more than %zu functions of %s; name fewer",
                       search->limit, binary->path);
    struct rt_probe_site *site;
    int result = rt_probe_sites_add(binary->sites, search->group, rt_buffer_string(&search->name), &site,
                                    search->error);
    if (!result) {
        site->offset = offset;
        site->is_function = true;
        add_arguments(search, symbol, site);
    }
    return result;
}

/* "libc" for libc.so.6, and "libruby" for libruby-3.1.so.3.1. */
static void name_group(const char *path, char *group, size_t size)
{
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *end = strstr(file, ".so");
    const char *dash = end ? memrchr(file, '-', (size_t)(end - file)) : NULL;
    if (dash && dash > file && dash + strspn(dash, "-.0123456789") > end)
        end = dash;
    snprintf(group, size, "%.*s", (int)(end ? (size_t)(end - file) : strlen(file)), file);
}

int rt_probe_find_functions(struct rt_probe_binary *binary, const struct rt_probe_spec *spec, size_t limit,
                            struct rt_probe_finding *finding, struct rt_error *error)
{
    struct search search = {binary, spec, limit, limit, finding, error};
    name_group(binary->path, search.group, sizeof search.group);
    int result = rt_probe_binary_each_symbol(binary, consider, &search);
    search.takes_internal = true;
    result = result ? result : rt_probe_binary_each_symbol(binary, consider, &search);
    if (!result && search.name.failed)
        result = rt_fail_memory(error);
    rt_buffer_free(&search.name);
    return result;
}
