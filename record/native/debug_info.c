#include "native/debug_info.h"

#include "budget.h"
#include "native/debug_file.h"
#include "native/extents.h"
#include "native/guard.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

enum {
    /* libdw reads and inflates every section at once, and the recorder waits meanwhile. */
    SIZE_LIMIT = 256 << 20,
    INFLATION_COST = 4,
    NESTING_LIMIT = 32,
    VISIT_LIMIT = 1 << 20, /* entries and ranges that one search may look at */
};

struct unit {
    Dwarf_Die die;
    bool is_indexed;
    struct rt_extents functions; /* the values are offsets of entries */
};

struct rt_debug_info {
    Dwarf *dwarf;
    bool is_borrowed;
    bool is_abandoned; /* libdw was left in the middle of something */
    struct rt_elf_file shared_file;
    Dwarf *shared;
    Dwarf_CFI *unwinding;
    bool is_indexed;
    struct unit *units;
    size_t unit_count;
    size_t unit_capacity;
    struct rt_extents unit_extents; /* the values are indexes */
    long visits_left;
};

/* libdw trusts a table of strings to end. */
static bool has_ended_strings(Elf_Scn *section, bool is_packed)
{
    const Elf_Data *data = is_packed && elf_compress(section, 0, 0) < 0 ? NULL : rt_elf_section_data(section);
    return data && ((const char *)data->d_buf)[data->d_size - 1] == '\0';
}

static bool is_fit_to_read(Elf *elf)
{
    size_t names;
    uint64_t cost = 0;
    if (elf_getshdrstrndx(elf, &names))
        return false;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (!name || !strstr(name, "debug") || header.sh_type == SHT_NOBITS)
            continue;
        /* The obsolete way of compressing states its size elsewhere. */
        if (header.sh_size > SIZE_LIMIT || strstr(name, "zdebug"))
            return false;
        GElf_Chdr packed;
        bool is_packed = (header.sh_flags & SHF_COMPRESSED) && gelf_getchdr(section, &packed);
        cost += is_packed ? INFLATION_COST * RT_MIN(packed.ch_size, SIZE_LIMIT) : header.sh_size;
        bool holds_strings = strstr(name, "_str") && !strstr(name, "_str_offsets") && header.sh_size;
        if (cost > SIZE_LIMIT || (holds_strings && !has_ended_strings(section, is_packed)))
            return false;
    }
    return cost > 0;
}

struct beginning {
    Elf *elf;
    Dwarf *dwarf;
};

static void begin_if_fit(void *argument)
{
    struct beginning *beginning = argument;
    if (is_fit_to_read(beginning->elf))
        beginning->dwarf = dwarf_begin_elf(beginning->elf, DWARF_C_READ, NULL);
}

static Dwarf *begin(const struct rt_elf_file *file)
{
    struct beginning beginning = {file->elf};
    rt_guard_run(RT_GUARD_DEBUG_INFO, begin_if_fit, &beginning);
    rt_guard_adopt(beginning.dwarf);
    return beginning.dwarf;
}

/* Left to itself, libdw would open whatever path the file names, outside the target's root. */
static bool attach_shared(struct rt_debug_info *info, const struct rt_elf_file *file, const char *path,
                          int root)
{
    const char *name;
    const void *build_id;
    if (dwelf_dwarf_gnu_debugaltlink(info->dwarf, &name, &build_id) <= 0)
        return true;
    GElf_Shdr header;
    const Elf_Data *link = rt_elf_section_data(rt_elf_file_section(file, ".gnu_debugaltlink", &header));
    if (!link || !rt_debug_file_open_shared(&info->shared_file, link, path, root))
        return false;
    info->shared = begin(&info->shared_file);
    if (!info->shared || dwelf_dwarf_gnu_debugaltlink(info->shared, &name, &build_id) > 0)
        return false;
    dwarf_setalt(info->dwarf, info->shared);
    return true;
}

static void find_unwinding(void *argument)
{
    struct rt_debug_info *info = argument;
    info->unwinding = dwarf_getcfi(info->dwarf);
}

struct rt_debug_info *rt_debug_info_open(const struct rt_elf_file *file, const char *path, int root)
{
    struct rt_debug_info *info = rt_allocate(1, sizeof *info);
    if (!info)
        return NULL;
    info->dwarf = begin(file);
    if (info->dwarf && attach_shared(info, file, path, root) && rt_debug_info_try(info, find_unwinding, info))
        return info;
    rt_debug_info_close(info);
    return NULL;
}

struct rt_debug_info *rt_debug_info_borrow(Dwarf *dwarf)
{
    struct rt_debug_info *info = rt_allocate(1, sizeof *info);
    if (info)
        *info = (struct rt_debug_info){.dwarf = dwarf, .is_borrowed = true};
    return info;
}

void rt_debug_info_close(struct rt_debug_info *info)
{
    if (!info)
        return;
    for (size_t index = 0; index < info->unit_count; index++)
        rt_extents_free(&info->units[index].functions);
    rt_free(info->units);
    rt_extents_free(&info->unit_extents);
    if (!info->is_borrowed)
        dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    rt_elf_file_close(&info->shared_file);
    rt_free(info);
}

bool rt_debug_info_try(struct rt_debug_info *info, void (*work)(void *argument), void *argument)
{
    if (info->is_borrowed)
        work(argument);
    else if (!info->is_abandoned && !rt_guard_run(RT_GUARD_DEBUG_INFO, work, argument))
        info->is_abandoned = true;
    return !info->is_abandoned;
}

Dwarf *rt_debug_info_dwarf(struct rt_debug_info *info)
{
    return info->dwarf;
}

Dwarf_CFI *rt_debug_info_unwinding(struct rt_debug_info *info)
{
    return info ? info->unwinding : NULL;
}

/* A linker leaves the code that it discarded at address 0 or 1. */
static void add_ranges(struct rt_debug_info *info, struct rt_extents *extents, Dwarf_Die *die, uint64_t value)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; info->visits_left-- > 0 && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1)
            rt_extents_add(extents, start, end, value);
}

/* Not from .debug_aranges, which clang leaves out. Split units are passed over: libdw would open their files.
 */
static void index_units(struct rt_debug_info *info)
{
    info->is_indexed = true;
    info->visits_left = VISIT_LIMIT;
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         info->visits_left-- > 0 && !dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &die, NULL);) {
        if (type != DW_UT_compile || RT_RESERVE(info->units, info->unit_capacity, info->unit_count + 1))
            continue;
        info->units[info->unit_count].die = die;
        add_ranges(info, &info->unit_extents, &die, info->unit_count++);
    }
    rt_extents_sort(&info->unit_extents);
}

/* Functions may be nested in namespaces, and lambdas in types within other functions. */
static void index_functions(struct rt_debug_info *info, struct unit *unit)
{
    unit->is_indexed = true;
    info->visits_left = VISIT_LIMIT;
    Dwarf_Die path[NESTING_LIMIT];
    int depth = dwarf_child(&unit->die, path) ? -1 : 0;
    while (depth >= 0 && info->visits_left-- > 0) {
        Dwarf_Die *die = &path[depth];
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_subprogram)
            add_ranges(info, &unit->functions, die, dwarf_dieoffset(die));
        bool may_hold_functions = tag == DW_TAG_namespace || tag == DW_TAG_module ||
                                  tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                                  tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
        if (may_hold_functions && depth + 1 < NESTING_LIMIT && !dwarf_child(die, die + 1)) {
            depth++;
            continue;
        }
        while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
            depth--;
    }
    rt_extents_sort(&unit->functions);
}

/* Moves `scope` to the function that is inlined into it at this address. */
static bool enter_inlined(struct rt_debug_info *info, Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;
    for (int end = dwarf_child(scope, &die); !end && info->visits_left-- > 0;) {
        int tag = dwarf_tag(&die);
        if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
            dwarf_haspc(&die, address) <= 0) {
            end = dwarf_siblingof(&die, &die);
            continue;
        }
        *scope = die;
        if (tag == DW_TAG_inlined_subroutine)
            return true;
        end = dwarf_child(scope, &die);
    }
    return false;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static int line_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word line;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &line) || line > INT32_MAX
               ? 0
               : (int)line;
}

/* dwarf_decl_file takes file 0 for none, but since DWARF 5 it is the unit's own. */
static const char *file_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Half version;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index) ||
        !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
        (!index && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL))
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}

static struct rt_source_frame describe(Dwarf_Die *function, struct unit *unit)
{
    const char *symbol = string_of(function, DW_AT_linkage_name);
    symbol = symbol ? symbol : string_of(function, DW_AT_MIPS_linkage_name);
    /* In C, a linkage name is an internal alias. */
    const char *name = symbol && strncmp(symbol, "_Z", 2) == 0 ? symbol : string_of(function, DW_AT_name);
    return (struct rt_source_frame){name, string_of(&unit->die, DW_AT_comp_dir),
                                    file_of(function, DW_AT_decl_file), line_of(function, DW_AT_decl_line)};
}

/* A frame has one file. The line's is the one to keep, as when a function's body is included from another. */
static void place(struct rt_source_frame *frame, const char *file, int line)
{
    if (!file || line <= 0)
        return;
    if (frame->file && strcmp(frame->file, file) != 0)
        frame->first_line = 0;
    frame->file = file;
    frame->line = line;
}

/* GCC often inlines a part back into its head. It puts that call at the function's own name, where no call in
 * the source can be. */
static bool is_own_part(Dwarf_Die *inlined, const struct rt_source_frame *frame,
                        const struct rt_source_frame *caller)
{
    return !caller->is_part && frame->symbol && caller->symbol &&
           strcmp(frame->symbol, caller->symbol) == 0 && frame->first_line &&
           line_of(inlined, DW_AT_call_line) == frame->first_line &&
           line_of(inlined, DW_AT_call_column) == line_of(inlined, DW_AT_decl_column);
}

static struct unit *find_unit(struct rt_debug_info *info, uint64_t address)
{
    if (!info->is_indexed)
        index_units(info);
    const struct rt_extent *found = rt_extents_find(&info->unit_extents, address);
    struct unit *unit = found ? &info->units[found->value] : NULL;
    if (unit && !unit->is_indexed)
        index_functions(info, unit);
    return unit;
}

bool rt_debug_info_entry(struct rt_debug_info *info, uint64_t address, Dwarf_Die *function)
{
    const struct unit *unit = find_unit(info, address);
    const struct rt_extent *found = unit ? rt_extents_find(&unit->functions, address) : NULL;
    return found && dwarf_offdie(info->dwarf, found->value, function);
}

static size_t find_frames(struct rt_debug_info *info, uint64_t address, struct rt_source_frame *frames)
{
    struct unit *unit = find_unit(info, address);
    if (!unit)
        return 0;

    size_t count = 1;
    Dwarf_Die scope;
    bool has_function = rt_debug_info_entry(info, address, &scope);
    frames[0] = has_function ? describe(&scope, unit)
                             : (struct rt_source_frame){.folder = string_of(&unit->die, DW_AT_comp_dir)};
    info->visits_left = VISIT_LIMIT;
    while (has_function && enter_inlined(info, &scope, address)) {
        struct rt_source_frame frame = describe(&scope, unit);
        if (is_own_part(&scope, &frame, &frames[count - 1])) {
            frames[count - 1].is_part = true;
            continue;
        }
        place(&frames[count - 1], file_of(&scope, DW_AT_call_file), line_of(&scope, DW_AT_call_line));
        if (count == RT_INLINE_LIMIT)
            return count;
        frames[count++] = frame;
    }
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line;
    if (row && !dwarf_lineno(row, &line))
        place(&frames[count - 1], dwarf_linesrc(row, NULL, NULL), line);
    return count;
}

struct query {
    struct rt_debug_info *info;
    uint64_t address;
    struct rt_source_frame *frames;
    size_t count;
};

static void ask_for_frames(void *argument)
{
    struct query *query = argument;
    query->count = find_frames(query->info, query->address, query->frames);
}

size_t rt_debug_info_frames(struct rt_debug_info *info, uint64_t address,
                            struct rt_source_frame frames[RT_INLINE_LIMIT])
{
    struct query query = {info, address, frames};
    return rt_debug_info_try(info, ask_for_frames, &query) ? query.count : 0;
}

void rt_debug_info_functions(struct rt_debug_info *info, rt_function_visitor *visitor, void *context)
{
    if (!info->is_indexed)
        index_units(info);
    struct rt_extents parts = {0};
    for (struct unit *unit = info->units; unit < info->units + info->unit_count; unit++) {
        Dwarf_Die die;
        info->visits_left = VISIT_LIMIT;
        for (int end = dwarf_child(&unit->die, &die); !end; end = dwarf_siblingof(&die, &die)) {
            parts.count = 0;
            if (dwarf_tag(&die) == DW_TAG_subprogram)
                add_ranges(info, &parts, &die, 0);
            if (!parts.count)
                continue;
            struct rt_source_frame function = describe(&die, unit);
            for (size_t index = 0; index < parts.count; index++)
                visitor(&function, parts.items[index].start, context);
        }
    }
    rt_extents_free(&parts);
}
