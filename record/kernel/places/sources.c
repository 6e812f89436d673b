#include "kernel/places/sources.h"

#include "budget.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int rt_symbol_index_build(struct rt_symbol_index *index, const struct rt_symbols *symbols)
{
    for (size_t position = 0; position < symbols->extents.count; position++) {
        const struct rt_extent *symbol = &symbols->extents.items[position];
        const char *line = symbols->names.bytes + (uint32_t)symbol->value;
        uint32_t known = index->names.count;
        uint32_t id = rt_interner_add(&index->names, line, strlen(line));
        if (!id || RT_RESERVE(index->addresses, index->capacity, id + 1))
            return -ENOMEM;
        index->addresses[id] = id > known ? symbol->start : 0;
    }
    return 0;
}

void rt_symbol_index_free(struct rt_symbol_index *index)
{
    rt_interner_free(&index->names);
    rt_free(index->addresses);
    *index = (struct rt_symbol_index){0};
}

/* 0 if there is no such symbol, or more than one. */
static uint64_t find_address(const struct rt_symbol_index *index, const char *line)
{
    uint32_t id = rt_interner_find(&index->names, line, strlen(line));
    return id ? index->addresses[id] : 0;
}

/* A module's code for starting up is freed, and a name in it may also be that of a function that stays. */
static bool is_loaded_code(Elf *elf, const GElf_Shdr *header, bool is_module)
{
    size_t names;
    const char *name = elf_getshdrstrndx(elf, &names) ? NULL : elf_strptr(elf, names, header->sh_name);
    return (header->sh_flags & SHF_EXECINSTR) && name && !(is_module && strncmp(name, ".init", 5) == 0);
}

/* The kernel is moved at random, and each section of a module is put somewhere of its own. One function that
 * has its name to itself says by how much its section was moved. */
bool rt_kernel_sources_locate(struct rt_kernel_sources *sources, const struct rt_symbol_index *index,
                              const char *module)
{
    bool is_module = strcmp(module, RT_KERNEL_ITSELF) != 0;
    struct rt_map located = {0};
    int count = dwfl_module_getsymtab(sources->file.module);
    for (int position = 0; position < count; position++) {
        GElf_Sym symbol;
        GElf_Addr address;
        GElf_Word section;
        Elf *elf;
        Dwarf_Addr bias;
        GElf_Shdr header;
        char line[sizeof(struct rt_kernel_symbol)];
        const char *name =
            dwfl_module_getsym_info(sources->file.module, position, &symbol, &address, &section, &elf, &bias);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || rt_map_get(&located, section) ||
            !gelf_getshdr(elf_getscn(elf, section), &header) || !is_loaded_code(elf, &header, is_module))
            continue;
        snprintf(line, sizeof line, "%s%s%s", name, is_module ? "\t" : "", is_module ? module : "");
        uint64_t running = find_address(index, line);
        if (!running || rt_map_put(&located, section, 1))
            continue;
        uint64_t start = header.sh_addr + bias - sources->file.bias;
        uint64_t slide = running - (address - sources->file.bias);
        rt_extents_add(&sources->linked, start, start + header.sh_size, slide);
        rt_extents_add(&sources->running, start + slide, start + slide + header.sh_size, slide);
    }
    rt_map_free(&located);
    rt_extents_sort(&sources->linked);
    rt_extents_sort(&sources->running);
    if (sources->running.count)
        sources->info = rt_debug_info_borrow(sources->file.dwarf);
    return sources->info != NULL;
}

void rt_kernel_sources_close(struct rt_kernel_sources *sources)
{
    rt_debug_info_close(sources->info);
    rt_extents_free(&sources->running);
    rt_extents_free(&sources->linked);
    rt_kernel_file_close(&sources->file);
    sources->info = NULL;
}

size_t rt_kernel_sources_frames(const struct rt_kernel_sources *sources, uint64_t address,
                                struct rt_source_frame frames[RT_INLINE_LIMIT])
{
    const struct rt_extent *section = sources->info ? rt_extents_find(&sources->running, address) : NULL;
    return section ? rt_debug_info_frames(sources->info, address - section->value, frames) : 0;
}

uint64_t rt_kernel_sources_running(const struct rt_kernel_sources *sources, uint64_t linked)
{
    const struct rt_extent *section = rt_extents_find(&sources->linked, linked);
    return section ? linked + section->value : 0;
}

/* Appends the folders and the name in `path` to those in `out`, without any "." and with ".." resolved. */
static void put_steps(struct rt_buffer *out, const char *path)
{
    if (*path == '/') {
        rt_buffer_clear(out);
        rt_buffer_put_byte(out, '/');
    }
    for (size_t size; *path; path += size + (path[size] == '/')) {
        size = strcspn(path, "/");
        const char *whole = rt_buffer_string(out);
        const char *slash = strrchr(whole, '/');
        const char *last = slash ? slash + 1 : whole;
        if (size == 2 && memcmp(path, "..", 2) == 0 && *last && strcmp(last, "..") != 0) {
            out->size = slash ? (size_t)(slash - whole) + (slash == whole) : 0;
        } else if (size && !(size == 1 && *path == '.')) {
            rt_buffer_put_string(out, *last ? "/" : "");
            rt_buffer_put(out, path, size);
        }
    }
}

static bool drop_folder(struct rt_buffer *path, const char *folder, size_t size)
{
    if (!size || path->size <= size || memcmp(path->bytes, folder, size) != 0 || path->bytes[size] != '/')
        return false;
    path->size -= size + 1;
    memmove(path->bytes, path->bytes + size + 1, path->size);
    return true;
}

/* libdw puts the build folder before some relative paths and not before others, and it may be relative too.
 */
const char *rt_kernel_source_path(struct rt_buffer *out, const struct rt_source_frame *frame,
                                  const char *tree)
{
    struct rt_buffer folder = {0};
    rt_buffer_clear(out);
    put_steps(&folder, frame->folder ? frame->folder : "");
    if (frame->file && strncmp(frame->file, "../", 3) == 0)
        put_steps(out, rt_buffer_string(&folder));
    put_steps(out, frame->file ? frame->file : "");
    if (!drop_folder(out, folder.bytes, folder.size))
        drop_folder(out, tree, strlen(tree));
    /* A build that shortens its paths may do so for the compiler but not for the assembler. Then the build
     * folder is whole too, and lies in the tree. */
    const char *path = rt_buffer_string(out);
    const char *architecture = *path == '/' ? strstr(path, "/arch/") : NULL;
    if (architecture && strncmp(path, rt_buffer_string(&folder), (size_t)(architecture + 1 - path)) == 0)
        drop_folder(out, path, (size_t)(architecture - path));
    rt_buffer_free(&folder);
    return rt_buffer_string(out);
}

void rt_kernel_sources_find_tree(const struct rt_kernel_sources *kernel, const struct rt_symbol_index *index,
                                 char tree[PATH_MAX])
{
    static const char known[] = "/init/main.c";
    struct rt_source_frame frames[RT_INLINE_LIMIT];
    struct rt_buffer path = {0};
    if (rt_kernel_sources_frames(kernel, find_address(index, "start_kernel"), frames))
        rt_kernel_source_path(&path, frames, "");
    size_t size = path.size - RT_MIN(path.size, strlen(known));
    const char *whole = rt_buffer_string(&path);
    snprintf(tree, PATH_MAX, "%.*s", strcmp(whole + size, known) == 0 ? (int)size : 0, whole);
    rt_buffer_free(&path);
}
