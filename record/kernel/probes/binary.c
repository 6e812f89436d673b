#include "kernel/probes/binary.h"

#include "native/debug_file.h"
#include "sampler.h"

#include <limits.h>

enum {
    VERSION_LIMIT = 256,
    VERSION_IS_OLD = 0x8000,
};

void rt_probe_binary_close(struct rt_probe_binary *binary)
{
    rt_debug_info_close(binary->debug_info);
    rt_elf_file_close(&binary->debug_file);
    rt_elf_file_close(&binary->elf);
}

uint64_t rt_probe_binary_offset(const struct rt_probe_binary *binary, uint64_t address, unsigned flags)
{
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(binary->elf.elf, index, &segment); index++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags &&
            address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

bool rt_probe_binary_is_mapped_twice(const struct rt_probe_binary *binary, uint64_t offset)
{
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(binary->elf.elf, index, &segment); index++) {
        uint64_t end = segment.p_offset + segment.p_filesz;
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) && end <= offset &&
            (end - 1) / RT_STACK_PAGE == offset / RT_STACK_PAGE)
            return true;
    }
    return false;
}

bool rt_probe_binary_has_site(const struct rt_probe_binary *binary, uint64_t offset, bool is_function)
{
    for (size_t index = binary->first_site; index < binary->sites->count; index++)
        if (binary->sites->list[index].offset == offset &&
            binary->sites->list[index].is_function == is_function)
            return true;
    return false;
}

/* The file itself, if it has that section. */
static const struct rt_elf_file *file_with(struct rt_probe_binary *binary, const char *section)
{
    GElf_Shdr header;
    if (rt_elf_file_section(&binary->elf, section, &header))
        return &binary->elf;
    if (!binary->was_debug_file_sought)
        rt_debug_file_open(&binary->debug_file, &binary->elf, binary->path, binary->root);
    binary->was_debug_file_sought = true;
    return &binary->debug_file;
}

struct rt_debug_info *rt_probe_binary_debug_info(struct rt_probe_binary *binary)
{
    const struct rt_elf_file *file = binary->was_debug_info_sought ? NULL : file_with(binary, ".debug_info");
    if (file && file->elf)
        binary->debug_info = rt_debug_info_open(file, binary->path, binary->root);
    binary->was_debug_info_sought = true;
    return binary->debug_info;
}

static void read_versions(const struct rt_elf_file *file, const Elf_Data *strings,
                          const char *names[VERSION_LIMIT])
{
    GElf_Shdr header;
    Elf_Data *data = rt_elf_section_data(rt_elf_file_section(file, ".gnu.version_d", &header));
    GElf_Verdef version;
    for (uint64_t at = 0; data && at < INT_MAX && gelf_getverdef(data, (int)at, &version);
         at += version.vd_next) {
        GElf_Verdaux name;
        if (version.vd_ndx < VERSION_LIMIT && !(version.vd_flags & VER_FLG_BASE) &&
            at + version.vd_aux < INT_MAX && gelf_getverdaux(data, (int)(at + version.vd_aux), &name))
            names[version.vd_ndx] = rt_elf_string(strings, name.vda_name);
        if (!version.vd_next)
            break;
    }
}

static int visit_table(const struct rt_elf_file *file, const char *section,
                       int (*visit)(void *context, const struct rt_probe_symbol *symbol), void *context)
{
    GElf_Shdr header;
    Elf_Data *symbols = rt_elf_section_data(rt_elf_file_section(file, section, &header));
    if (!symbols)
        return 0;
    const Elf_Data *strings = rt_elf_section_data(elf_getscn(file->elf, header.sh_link));
    const char *version_names[VERSION_LIMIT] = {0};
    Elf_Data *versions = NULL;
    if (header.sh_type == SHT_DYNSYM) {
        versions = rt_elf_section_data(rt_elf_file_section(file, ".gnu.version", &header));
        read_versions(file, strings, version_names);
    }
    int result = 0;
    struct rt_probe_symbol symbol;
    for (int index = 0; !result && gelf_getsym(symbols, index, &symbol.entry); index++) {
        GElf_Versym version = 0;
        if (versions)
            gelf_getversym(versions, index, &version);
        symbol.is_old = version & VERSION_IS_OLD;
        version &= ~VERSION_IS_OLD;
        symbol.version = version < VERSION_LIMIT && version_names[version] ? version_names[version] : "";
        symbol.name = rt_elf_string(strings, symbol.entry.st_name);
        if (symbol.entry.st_shndx != SHN_UNDEF && *symbol.name)
            result = visit(context, &symbol);
    }
    return result;
}

int rt_probe_binary_each_symbol(struct rt_probe_binary *binary,
                                int (*visit)(void *context, const struct rt_probe_symbol *symbol),
                                void *context)
{
    int result = visit_table(&binary->elf, ".dynsym", visit, context);
    return result ? result : visit_table(file_with(binary, ".symtab"), ".symtab", visit, context);
}
