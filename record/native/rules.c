#include "native/rules.h"

#include "budget.h"
#include "native/guard.h"
#include "native/image.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum {
    RULE_LIMIT = 1 << 16, /* for one image; then they are all forgotten */
    TABLE_HEADER = 12,
    TABLE_ENTRY = 8,
};

static void forget(struct rt_rules *rules)
{
    while (rules->count)
        free(rules->items[--rules->count].frame);
    rt_map_free(&rules->indexes);
}

void rt_rules_free(struct rt_rules *rules)
{
    forget(rules);
    rt_free(rules->items);
    if (rules->information)
        dwarf_cfi_end(rules->information);
    elf_end(rules->whole_file);
}

/* libdw doesn't tell where a function starts. Every linker writes the table in this one encoding. */
static void read_starts(struct rt_rules *rules, Elf *elf, const GElf_Phdr *segment)
{
    const Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_BYTE);
    const uint8_t *bytes = data && data->d_size >= TABLE_HEADER ? data->d_buf : NULL;
    if (!bytes || bytes[0] != 1 || (bytes[1] & 7) != DW_EH_PE_udata4 || bytes[2] != DW_EH_PE_udata4 ||
        bytes[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return;
    uint32_t count;
    memcpy(&count, bytes + TABLE_HEADER - sizeof count, sizeof count);
    rules->starts = bytes + TABLE_HEADER;
    rules->start_count = RT_MIN(count, (data->d_size - TABLE_HEADER) / TABLE_ENTRY);
    rules->starts_base = segment->p_vaddr;
}

/* libdw uses the table only if it meets it before .eh_frame, and otherwise parses every entry up to the one
 * that it wants. gold puts it after. So the two change places, in libelf's copy of the headers. */
static void put_table_first(const struct rt_elf_file *file)
{
    GElf_Shdr table_header;
    GElf_Shdr entries_header;
    Elf_Scn *table = rt_elf_file_section(file, ".eh_frame_hdr", &table_header);
    Elf_Scn *entries = rt_elf_file_section(file, ".eh_frame", &entries_header);
    if (table && entries && !file->bytes && elf_ndxscn(entries) < elf_ndxscn(table)) {
        gelf_update_shdr(entries, &table_header);
        gelf_update_shdr(table, &entries_header);
    }
}

static void open_rules(void *argument)
{
    struct rt_image *image = argument;
    struct rt_rules *rules = &image->rules;
    Elf *elf = image->file.elf;
    rules->is_open = true;
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(elf, index, &segment); index++) {
        if (segment.p_type != PT_GNU_EH_FRAME)
            continue;
        if (segment.p_filesz > RT_SECTION_LIMIT)
            return;
        if (!rules->starts)
            read_starts(rules, elf, &segment);
    }
    GElf_Shdr header;
    if (rt_elf_file_section(&image->file, ".eh_frame_hdr", &header) && header.sh_size > RT_SECTION_LIMIT)
        return;
    if (rt_elf_file_section(&image->file, ".eh_frame", &header)) {
        if (header.sh_size > RT_SECTION_LIMIT)
            return;
        if (rules->starts)
            put_table_first(&image->file);
    } else if (!image->file.bytes) {
        /* libdw then reads the whole file, after which libelf would leak the parts that it had read before.
         */
        elf = rules->whole_file = elf_begin(image->file.fd, ELF_C_READ, NULL);
        if (image->key.size > RT_SECTION_LIMIT || !elf_rawfile(elf, NULL))
            return;
    }
    rules->information = dwarf_getcfi_elf(elf);
}

static uint64_t find_start(const struct rt_rules *rules, uint64_t address)
{
    uint64_t found = 0;
    for (size_t low = 0, high = rules->start_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int32_t offset;
        memcpy(&offset, rules->starts + middle * TABLE_ENTRY, sizeof offset);
        uint64_t start = rules->starts_base + (uint64_t)(int64_t)offset;
        if (start <= address) {
            found = start;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

/* False if the register is neither left alone nor at an offset from the frame's address. */
static bool add_place(struct rt_rule *rule, Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &operations, &count))
        return false;
    if (number == RT_REGISTER_SP) /* by default the frame's address itself */
        return !count || (count == 2 && operations[0].atom == DW_OP_call_frame_cfa &&
                          operations[1].atom == DW_OP_stack_value);
    if (!count)
        return true;
    int64_t place = count == 2 ? (int64_t)operations[1].number : 0;
    if (count > 2 || operations[0].atom != DW_OP_call_frame_cfa ||
        (count == 2 && operations[1].atom != DW_OP_plus_uconst) || place != (int16_t)place)
        return false;
    rule->saved |= 1U << number;
    rule->places[number] = (int16_t)place;
    return true;
}

/* libdw decodes an expression when it is first asked for it. That must be now, under the guard. */
static enum rt_rule_kind decode_expressions(Dwarf_Frame *frame)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    for (int number = 0; number < RT_REGISTER_COUNT; number++)
        if (dwarf_frame_register(frame, number, room, &operations, &count))
            return RT_RULE_NONE;
    return RT_RULE_EXPRESSIONS;
}

static enum rt_rule_kind translate(struct rt_rule *rule, Dwarf_Frame *frame)
{
    Dwarf_Op room[3];
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_info(frame, NULL, NULL, &rule->is_signal) != RT_REGISTER_PC ||
        dwarf_frame_register(frame, RT_REGISTER_PC, room, &operations, &count))
        return RT_RULE_NONE;
    if (!count) /* undefined, or else unchanged */
        return operations ? RT_RULE_ROOT : RT_RULE_NONE;
    if (dwarf_frame_cfa(frame, &operations, &count) || !count)
        return RT_RULE_NONE;
    int64_t offset = (int64_t)operations->number2;
    if (count > 1 || operations->atom != DW_OP_bregx || operations->number >= RT_REGISTER_COUNT ||
        offset != (int32_t)offset)
        return decode_expressions(frame);
    rule->base = (uint8_t)operations->number;
    rule->offset = (int32_t)offset;
    for (int number = 0; number < RT_REGISTER_COUNT; number++)
        if (!add_place(rule, frame, number))
            return decode_expressions(frame);
    return RT_RULE_OFFSETS;
}

struct search {
    Dwarf_CFI *information;
    uint64_t address;
    struct rt_rule *rule;
    Dwarf_Frame *frame;
};

static void search_and_translate(void *argument)
{
    struct search *search = argument;
    if (!dwarf_cfi_addrframe(search->information, search->address, &search->frame))
        search->rule->kind = translate(search->rule, search->frame);
}

/* False if the information, which may be NULL, says nothing of the address. */
static bool look_up(Dwarf_CFI *information, uint64_t address, struct rt_rule *rule)
{
    struct search search = {information, address, rule};
    if (information)
        rt_guard_run(RT_GUARD_UNWINDING, search_and_translate, &search);
    bool is_found = search.frame;
    if (rule->kind == RT_RULE_EXPRESSIONS)
        rule->frame = search.frame;
    else
        free(search.frame);
    return is_found;
}

static struct rt_rule work_out(struct rt_image *image, int root, uint64_t address)
{
    struct rt_rule rule = {0};
    uint8_t code[RT_CODE_WINDOW];
    if (rt_image_read(image, address + 1, code, sizeof code))
        rule.landing = rt_code_landing(code);

    bool is_found = look_up(image->rules.information, address, &rule);
    if (is_found)
        rule.function = find_start(&image->rules, address);
    else if (!rule.landing)
        is_found = look_up(rt_debug_info_unwinding(rt_image_debug_info(image, root)), address, &rule);
    if (!rule.function)
        rt_symbols_find(rt_image_symbols(image, root), address, &rule.function);

    if (!is_found && address == image->entry)
        rule.kind = RT_RULE_ROOT;
    else if (!is_found)
        rule.is_entry = image->entry && address - image->entry < RT_ENTRY_SIZE;
    return rule;
}

const struct rt_rule *rt_rule_at(struct rt_image *image, int root, uint64_t address)
{
    static const struct rt_rule none;
    struct rt_rules *rules = &image->rules;
    uint32_t index = rt_map_get(&rules->indexes, address);
    if (index)
        return &rules->items[index - 1];
    if (!rules->is_open)
        rt_guard_run(RT_GUARD_UNWINDING, open_rules, image);
    if (rules->count == RULE_LIMIT)
        forget(rules);
    if (RT_RESERVE(rules->items, rules->capacity, rules->count + 1) ||
        rt_map_put(&rules->indexes, address, (uint32_t)rules->count + 1))
        return &none;
    rules->items[rules->count] = work_out(image, root, address);
    return &rules->items[rules->count++];
}
