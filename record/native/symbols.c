#include "native/symbols.h"

#include "budget.h"
#include "machine/code.h"
#include "map.h"

#include <stdio.h>
#include <string.h>

enum {
    NAMES_LIMIT = 128 << 20,
    STUB_LIMIT = 1 << 18,
};

void rt_symbols_free(struct rt_symbols *symbols)
{
    rt_extents_free(&symbols->extents);
    rt_buffer_free(&symbols->names);
}

bool rt_symbols_add(struct rt_symbols *symbols, uint64_t start, uint64_t end, const char *name, uint32_t rank)
{
    size_t offset = symbols->names.size;
    if (offset > NAMES_LIMIT)
        return false;
    rt_buffer_put(&symbols->names, name, strnlen(name, RT_NAME_LIMIT));
    rt_buffer_put_byte(&symbols->names, 0);
    return !symbols->names.failed &&
           rt_extents_add(&symbols->extents, start, end, rt_pair(rank, (uint32_t)offset));
}

const char *rt_symbols_find(const struct rt_symbols *symbols, uint64_t address, uint64_t *start)
{
    const struct rt_extent *found = rt_extents_find(&symbols->extents, address);
    if (!found)
        return NULL;
    *start = found->start;
    return symbols->names.bytes + (uint32_t)found->value;
}

/* Among aliases, the one that a programmer would call: exported in its current version, with the fewest
 * leading underscores, and then the shortest. */
static uint32_t rank_of(const char *name, bool is_exported)
{
    size_t underscores = 0;
    while (underscores < 7 && name[underscores] == '_')
        underscores++;
    return (uint32_t)(is_exported << 24 | (7 - underscores) << 16 |
                      (RT_NAME_LIMIT - strnlen(name, RT_NAME_LIMIT)));
}

struct table {
    Elf_Data *symbols;
    Elf_Data *names;
    Elf_Data *versions;
};

static struct table open_table(const struct rt_elf_file *file, const char *name)
{
    GElf_Shdr header;
    struct table table = {rt_elf_section_data(rt_elf_file_section(file, name, &header))};
    if (table.symbols)
        table.names = rt_elf_section_data(elf_getscn(file->elf, header.sh_link));
    if (table.symbols && header.sh_type == SHT_DYNSYM)
        table.versions = rt_elf_section_data(rt_elf_file_section(file, ".gnu.version", &header));
    return table;
}

static void add_functions(struct rt_symbols *symbols, const struct table *table, bool is_exported)
{
    GElf_Sym symbol;
    for (int index = 0; table->symbols && gelf_getsym(table->symbols, index, &symbol); index++) {
        const char *name = rt_elf_string(table->names, symbol.st_name);
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && (type != STT_NOTYPE || !symbol.st_size)) ||
            symbol.st_shndx == SHN_UNDEF || !*name)
            continue;
        GElf_Versym version = 0;
        bool is_old =
            table->versions && gelf_getversym(table->versions, index, &version) && (version & 0x8000);
        /* An indirect function's symbol is on the code that chooses it, and one without a size names only its
         * first byte. */
        uint32_t rank = type == STT_GNU_IFUNC || !symbol.st_size ? 0 : rank_of(name, is_exported && !is_old);
        if (!rt_symbols_add(symbols, symbol.st_value, symbol.st_value + RT_MAX(symbol.st_size, 1), name,
                            rank))
            return;
    }
}

/* Maps each pointer that the loader fills in to the index of its symbol. */
static void read_slots(struct rt_map *slots, const struct rt_elf_file *program, const char *section)
{
    GElf_Shdr header;
    Elf_Data *data = rt_elf_section_data(rt_elf_file_section(program, section, &header));
    GElf_Rela relocation;
    for (int index = 0; data && slots->count < STUB_LIMIT && gelf_getrela(data, index, &relocation); index++)
        if (GELF_R_SYM(relocation.r_info) &&
            rt_map_put(slots, relocation.r_offset, GELF_R_SYM(relocation.r_info)))
            return;
}

static void add_stubs(struct rt_symbols *symbols, const struct rt_elf_file *program, const char *section,
                      const struct table *table, const struct rt_map *slots)
{
    GElf_Shdr header;
    const Elf_Data *code = rt_elf_section_data(rt_elf_file_section(program, section, &header));
    size_t size = code && header.sh_entsize == 8 ? 8 : 16;
    for (size_t offset = 0; code && offset + size <= code->d_size; offset += size) {
        uint8_t window[RT_CODE_WINDOW] = {0};
        memcpy(window, (const char *)code->d_buf + offset, size);
        uint64_t start = header.sh_addr + offset;
        uint32_t index = rt_map_get(slots, rt_code_stub_slot(window, start));
        GElf_Sym symbol;
        if (!index || !gelf_getsym(table->symbols, (int)index, &symbol))
            continue;
        char name[RT_NAME_LIMIT];
        snprintf(name, sizeof name, "%.4000s@plt", rt_elf_string(table->names, symbol.st_name));
        if (!rt_symbols_add(symbols, start, start + size, name, 0))
            return;
    }
}

void rt_symbols_read(struct rt_symbols *symbols, const struct rt_elf_file *program,
                     const struct rt_elf_file *full)
{
    struct table exported = open_table(program, ".dynsym");
    struct table all = open_table(full, ".symtab");
    add_functions(symbols, &exported, true);
    add_functions(symbols, &all, false);

    struct rt_map slots = {0};
    read_slots(&slots, program, ".rela.plt");
    read_slots(&slots, program, ".rela.dyn");
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got"};
    for (size_t index = 0; exported.symbols && index < RT_COUNT(sections); index++)
        add_stubs(symbols, program, sections[index], &exported, &slots);
    rt_map_free(&slots);
    rt_extents_sort(&symbols->extents);
}
