#include "kernel/places/places.h"

#include "budget.h"
#include "fail.h"
#include "kernel/places/sources.h"
#include "native/frame_cache.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

struct rt_places {
    struct rt_symbols symbols;
    struct rt_frame_cache stacks[2]; /* by address, and by function; each entry is one stack */
    struct rt_buffer path;

    /* The rest is empty without the kernel's DWARF. */
    struct rt_kernel_search search;
    struct rt_symbol_index index;
    char tree[PATH_MAX];
    struct rt_interner modules;        /* those that were looked for; the first is the kernel itself */
    struct rt_kernel_sources *sources; /* by their ids */
    size_t source_capacity;
};

enum {
    KERNEL_ITSELF = 1
};

static int open_vmlinux(struct rt_places *places, const struct rt_places_options *options,
                        struct rt_error *error)
{
    if (RT_RESERVE(places->sources, places->source_capacity, KERNEL_ITSELF + 1) ||
        !rt_interner_add(&places->modules, RT_KERNEL_ITSELF, strlen(RT_KERNEL_ITSELF)))
        return rt_fail_memory(error);
    struct rt_kernel_sources *kernel = &places->sources[KERNEL_ITSELF];
    int result =
        rt_kernel_file_open_vmlinux(&kernel->file, &places->search, options->root, options->vmlinux, error);
    if (result || !kernel->file.dwarf)
        return result;
    if (rt_symbol_index_build(&places->index, &places->symbols))
        return rt_fail_memory(error);
    if (rt_kernel_sources_locate(kernel, &places->index, RT_KERNEL_ITSELF)) {
        rt_kernel_sources_find_tree(kernel, &places->index, places->tree);
        return 0;
    }
    rt_error_set(
        options->vmlinux ? error : &places->search.warning,
        "%s has none of the running kernel's functions in its symbol table, so it gives no source lines",
        places->search.vmlinux);
    rt_kernel_sources_close(kernel);
    *places->search.vmlinux = '\0';
    return options->vmlinux ? -ENOEXEC : 0;
}

int rt_places_open(struct rt_places **result, const struct rt_places_options *options, struct rt_error *error)
{
    struct rt_places *places = *result = rt_allocate(1, sizeof *places);
    if (!places)
        return rt_fail_memory(error);
    rt_buffer_printf(&places->path, "%s/proc/kallsyms", options->root ? options->root : "");
    int code = rt_kernel_symbols_read(&places->symbols, rt_buffer_string(&places->path), error);
    if (!code)
        code = open_vmlinux(places, options, error);
    if (code) {
        rt_places_close(places);
        *result = NULL;
    }
    return code;
}

void rt_places_close(struct rt_places *places)
{
    if (!places)
        return;
    for (size_t id = 0; id < places->source_capacity; id++)
        rt_kernel_sources_close(&places->sources[id]);
    rt_free(places->sources);
    rt_interner_free(&places->modules);
    rt_symbol_index_free(&places->index);
    rt_buffer_free(&places->path);
    for (size_t index = 0; index < RT_COUNT(places->stacks); index++)
        rt_frame_cache_free(&places->stacks[index]);
    rt_symbols_free(&places->symbols);
    rt_free(places);
}

const char *rt_places_warning(const struct rt_places *places)
{
    return *places->search.warning.message ? places->search.warning.message : NULL;
}

/* The path of the kernel's DWARF, or NULL if there is none. */
static const char *vmlinux_of(const struct rt_places *places)
{
    return *places->search.vmlinux ? places->search.vmlinux : NULL;
}

/* Valid until the next call. NULL if the module has no DWARF. */
static const struct rt_kernel_sources *sources_of(struct rt_places *places, const char *module)
{
    uint32_t known = places->modules.count;
    if (!vmlinux_of(places) || RT_RESERVE(places->sources, places->source_capacity, known + 2))
        return NULL;
    uint32_t id = rt_interner_add(&places->modules, module, strlen(module));
    struct rt_kernel_sources *sources = &places->sources[id];
    if (id > known) {
        char name[sizeof((struct rt_kernel_symbol){0}).module];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(module + 1, "]"), module + 1);
        if (rt_kernel_file_open_module(&sources->file, &places->search, name) &&
            !rt_kernel_sources_locate(sources, &places->index, module))
            rt_kernel_sources_close(sources);
    }
    return sources->info ? sources : NULL;
}

bool rt_places_find(const struct rt_places *places, uint64_t address, struct rt_kernel_symbol *symbol)
{
    const char *line = rt_symbols_find(&places->symbols, address, &symbol->address);
    if (!line || !*line)
        return false;
    rt_kernel_symbol_parse(symbol, line);
    return true;
}

static uint32_t push_frame(struct rt_places *places, struct rt_writer *writer, uint32_t parent,
                           const struct rt_source_frame *source, const char *module)
{
    const char *path = rt_kernel_source_path(&places->path, source, places->tree);
    struct rt_method method = {.name = rt_text_of(source->symbol),
                               .file = rt_text_of(*path ? path : module),
                               .line = source->first_line,
                               .kind = RT_METHOD_KERNEL,
                               .module = rt_text_of(module)};
    return rt_writer_stack(writer, parent,
                           rt_writer_frame(writer, rt_writer_method(writer, &method), source->line));
}

static uint32_t stack_at(struct rt_places *places, struct rt_writer *writer, uint64_t address, bool is_whole)
{
    struct rt_kernel_symbol symbol;
    if (!rt_places_find(places, address, &symbol) || !*symbol.name) {
        struct rt_method unknown = {.name = rt_text_of("[unknown]"), .kind = RT_METHOD_MARKER};
        return rt_writer_stack(writer, 0, rt_writer_frame(writer, rt_writer_method(writer, &unknown), 0));
    }
    struct rt_source_frame frames[RT_INLINE_LIMIT];
    const struct rt_kernel_sources *sources = sources_of(places, symbol.module);
    size_t count = sources ? rt_kernel_sources_frames(sources, address, frames) : 0;
    if (!count)
        frames[count++] = (struct rt_source_frame){0};
    if (is_whole) {
        count = 1;
        frames->line = frames->first_line ? frames->first_line : frames->line;
    }
    /* The symbol keeps a suffix such as .cold, since the offset counts from there. */
    frames->symbol = symbol.name;
    uint32_t stack = 0;
    for (size_t index = 0; index < count; index++)
        if (frames[index].symbol && *frames[index].symbol)
            stack = push_frame(places, writer, stack, &frames[index], symbol.module);
    return stack;
}

struct rt_place rt_places_name(struct rt_places *places, struct rt_writer *writer, uint64_t address,
                               enum rt_address_kind kind)
{
    bool is_whole = kind == RT_ADDRESS_FUNCTION;
    uint64_t key = address - (kind == RT_ADDRESS_RETURN);
    uint64_t start;
    const char *line = rt_symbols_find(&places->symbols, key, &start);
    struct rt_place place = {0};
    if (!line || !*line)
        key = 0;
    else if (is_whole)
        key = start;
    else
        place.offset = (uint32_t)(address - start);
    const uint32_t *cached = rt_frame_cache_get(&places->stacks[is_whole], writer, key);
    place.stack = cached ? *cached : stack_at(places, writer, key, is_whole);
    if (!cached)
        rt_frame_cache_put(&places->stacks[is_whole], key, (uint32_t[]){place.stack, 0});
    return place;
}

/* `only` is a set of addresses, or NULL for all. */
static int visit_symbols(const struct rt_places *places, const struct rt_map *only,
                         rt_symbol_visitor *visitor, void *context)
{
    int result = 0;
    for (size_t index = 0; !result && index < places->symbols.extents.count; index++) {
        const struct rt_extent *extent = &places->symbols.extents.items[index];
        const char *line = places->symbols.names.bytes + (uint32_t)extent->value;
        if (!*line || (only && !rt_map_get(only, extent->start)))
            continue;
        struct rt_kernel_symbol symbol;
        rt_kernel_symbol_parse(&symbol, line);
        symbol.address = extent->start;
        result = visitor(&symbol, context);
    }
    return result;
}

int rt_places_each_symbol(const struct rt_places *places, rt_symbol_visitor *visitor, void *context)
{
    return visit_symbols(places, NULL, visitor, context);
}

struct source_search {
    struct rt_places *places;
    const char *glob;
    const struct rt_kernel_sources *sources; /* being read */
    struct rt_map addresses;
    bool failed;
};

static int open_module_of(const struct rt_kernel_symbol *symbol, void *places)
{
    sources_of(places, symbol->module);
    return 0;
}

static void match_function(const struct rt_source_frame *function, uint64_t start, void *context)
{
    struct source_search *search = context;
    struct rt_places *places = search->places;
    uint64_t running = rt_kernel_sources_running(search->sources, start);
    if (running &&
        fnmatch(search->glob, rt_kernel_source_path(&places->path, function, places->tree), 0) == 0)
        search->failed |= rt_map_put(&search->addresses, running, 1) != 0;
}

int rt_places_each_in_source(struct rt_places *places, const char *glob, rt_symbol_visitor *visitor,
                             void *context, struct rt_error *error)
{
    if (!vmlinux_of(places))
        return rt_fail(
            error, -ENOENT,
            "':%s' chooses functions by their source file, which takes the kernel's DWARF; install the "
            "debug package of %s (on Debian, linux-image-%s-dbg), or name its vmlinux with --vmlinux",
            glob, places->search.release, places->search.release);
    struct source_search search = {places, glob};
    visit_symbols(places, NULL, open_module_of, places);
    for (uint32_t id = KERNEL_ITSELF; id <= places->modules.count; id++) {
        search.sources = &places->sources[id];
        if (search.sources->info)
            rt_debug_info_functions(search.sources->info, match_function, &search);
    }
    int result =
        search.failed ? rt_fail_memory(error) : visit_symbols(places, &search.addresses, visitor, context);
    rt_map_free(&search.addresses);
    return result;
}
