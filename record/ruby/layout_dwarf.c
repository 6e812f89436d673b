#include "ruby/layout_dwarf.h"

#include "budget.h"
#include "fail.h"
#include "interner.h"
#include "native/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The first definition of a struct or an enumerator that some field refers to. */
struct definition {
    Dwarf_Die die;
    bool is_found;
};

struct index {
    struct rt_interner names;
    struct definition *definitions; /* by the name's id */
};

static int want_names(struct index *index)
{
    for (size_t field = 0; field < rt_layout_field_count; field++) {
        for (const char *source = rt_layout_fields[field].sources; *source;) {
            if (!rt_interner_add(&index->names, source, strcspn(source, ".|")))
                return -ENOMEM;
            source += strcspn(source, "|");
            source += *source == '|';
        }
    }
    index->definitions = rt_allocate(index->names.count + 1, sizeof *index->definitions);
    return index->definitions ? 0 : -ENOMEM;
}

static void consider(struct index *index, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    uint32_t id = name ? rt_interner_find(&index->names, name, strlen(name)) : 0;
    if (id && !index->definitions[id].is_found && !dwarf_hasattr(die, DW_AT_declaration))
        index->definitions[id] = (struct definition){*die, true};
}

#define FOR_EACH_CHILD(child, parent)                                   \
    for (int end_##child = dwarf_child(parent, &(child)); !end_##child; \
         end_##child = dwarf_siblingof(&(child), &(child)))

/* gcc puts every type of a C file at the top of its unit. clang nests those declared inside a struct. */
static void index_scope(struct index *index, Dwarf_Die *scope, int depth)
{
    Dwarf_Die die;
    FOR_EACH_CHILD(die, scope)
    {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_structure_type || tag == DW_TAG_enumerator)
            consider(index, &die);
        if (depth < 2 && (tag == DW_TAG_structure_type || tag == DW_TAG_enumeration_type))
            index_scope(index, &die, depth + 1);
    }
}

static void index_units(struct index *index, Dwarf *dwarf)
{
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        index_scope(index, &die, 0);
}

static bool read_number(Dwarf_Die *die, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;
    return dwarf_attr(die, name, &attribute) && dwarf_formudata(&attribute, value) == 0;
}

static Dwarf_Word bit_offset_of(Dwarf_Die *member)
{
    Dwarf_Word offset = 0;
    if (read_number(member, DW_AT_data_bit_offset, &offset))
        return offset;
    read_number(member, DW_AT_data_member_location, &offset);
    /* Before DWARF 4 a bit field is counted from the top of the word that holds it. */
    Dwarf_Word from_top;
    Dwarf_Word word_size;
    Dwarf_Word bits;
    if (read_number(member, DW_AT_bit_offset, &from_top) &&
        read_number(member, DW_AT_byte_size, &word_size) && read_number(member, DW_AT_bit_size, &bits))
        return (offset + word_size) * 8 - from_top - bits;
    return offset * 8;
}

/* Replaces `type` with the type of its member, and adds the member's offset. */
static bool enter_member(Dwarf_Die *type, const char *name, size_t size, Dwarf_Word *bit_offset)
{
    Dwarf_Die member;
    FOR_EACH_CHILD(member, type)
    {
        const char *found = dwarf_tag(&member) == DW_TAG_member ? dwarf_diename(&member) : NULL;
        if (!found || strlen(found) != size || memcmp(found, name, size) != 0)
            continue;
        *bit_offset += bit_offset_of(&member);
        Dwarf_Attribute attribute;
        return dwarf_attr(&member, DW_AT_type, &attribute) && dwarf_formref_die(&attribute, type) &&
               dwarf_peel_type(type, type) == 0;
    }
    return false;
}

/* Measures the first of a field's sources, such as "rb_vm_struct.ractor.set". */
static bool measure(const struct index *index, const char *source, enum rt_layout_measure what,
                    Dwarf_Word *value)
{
    size_t size = strcspn(source, ".|");
    struct definition definition = index->definitions[rt_interner_find(&index->names, source, size)];
    if (!definition.is_found)
        return false;
    if (what == RT_LAYOUT_CONSTANT)
        return read_number(&definition.die, DW_AT_const_value, value);
    Dwarf_Word bits = 0;
    while (source[size] == '.') {
        source += size + 1;
        size = strcspn(source, ".|");
        if (!enter_member(&definition.die, source, size, &bits))
            return false;
    }
    *value = what == RT_LAYOUT_BIT ? bits : bits / 8;
    return what != RT_LAYOUT_SIZE || dwarf_aggregate_size(&definition.die, value) == 0;
}

static void fill(const struct index *index, struct rt_layout *layout)
{
    for (const struct rt_layout_field *field = rt_layout_fields;
         field < rt_layout_fields + rt_layout_field_count; field++) {
        for (const char *source = field->sources; source; source = strchr(source, '|')) {
            source += *source == '|';
            Dwarf_Word value;
            if (measure(index, source, field->measure, &value) && value < RT_ABSENT) {
                *rt_layout_value(layout, field) = (uint32_t)value;
                break;
            }
        }
    }
}

struct reading {
    struct rt_debug_info *info;
    struct index *index;
    struct rt_layout *layout;
};

static void read_fields(void *argument)
{
    const struct reading *reading = argument;
    index_units(reading->index, rt_debug_info_dwarf(reading->info));
    fill(reading->index, reading->layout);
}

/* Closes `info`, which may be NULL. */
static int read_layout(struct rt_debug_info *info, struct rt_layout *layout, struct rt_error *error)
{
    struct index index = {0};
    int result;
    rt_layout_clear(layout);
    if (want_names(&index))
        result = rt_fail_memory(error);
    else if (info && rt_debug_info_try(info, read_fields, &(struct reading){info, &index, layout}) &&
             rt_has(layout->frame_size))
        result = rt_layout_check(layout, error);
    else
        result = rt_fail(error, -ENODATA, "it has no debug information on Ruby's structs");
    rt_debug_info_close(info);
    rt_interner_free(&index.names);
    rt_free(index.definitions);
    return result;
}

int rt_layout_from_target(int fd, const char *path, int root, struct rt_layout *layout,
                          struct rt_error *error)
{
    struct rt_elf_file file;
    bool is_elf = rt_elf_file_open(&file, fcntl(fd, F_DUPFD_CLOEXEC, 0));
    int result = read_layout(is_elf ? rt_debug_info_open(&file, path, root) : NULL, layout, error);
    rt_elf_file_close(&file);
    return result;
}

/* libdwfl's own search would also ask the servers in DEBUGINFOD_URLS. */
static int find_no_debug_file(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)user_data, (void)name, (void)base, (void)file, (void)link, (void)checksum,
        (void)found;
    return -1;
}

int rt_layout_from_dwarf(int fd, struct rt_layout *layout, struct rt_error *error)
{
    /* libdwfl rather than libdw alone, because an object file's DWARF needs relocating. */
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_no_debug_file,
                                             .section_address = dwfl_offline_section_address};
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = session && copy >= 0 ? dwfl_report_offline(session, "ruby", "ruby", copy) : NULL;
    int result;
    if (module) {
        Dwarf_Addr bias;
        dwfl_report_end(session, NULL, NULL);
        struct rt_debug_info *info = rt_debug_info_borrow(dwfl_module_getdwarf(module, &bias));
        result = info ? read_layout(info, layout, error) : rt_fail_memory(error);
    } else {
        result = rt_fail(error, -ENOEXEC, "can't read it as ELF: %s", dwfl_errmsg(-1));
        if (copy >= 0)
            close(copy);
    }
    dwfl_end(session);
    return result;
}
