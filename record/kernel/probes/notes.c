/* USDT probes, from the notes that <sys/sdt.h> leaves in a file. */
#include "kernel/probes/binary.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "machine/probe_points.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOTE_TYPE = 3
};

struct note {
    uint64_t address;
    uint64_t semaphore;
    const char *provider;
    const char *name;
    const char *operands; /* "8@%rax -4@4(%rsp)" */
};

/* A note has only sizes. These are the types in Ruby's probes.d, for a note with as many arguments. */
static const struct {
    const char *names;
    const char *arguments[4];
    enum rt_gc_edge gc_edge;
} ruby_probes[] = {
    {"method__*", {"$class", "$method", "$file", "line"}},
    {"cmethod__*", {"$class", "$method", "$file", "line"}},
    {"method__cache__clear", {"$class", "$file", "line"}},
    {"object__create", {"$class", "$file", "line"}},
    {"raise", {"$class", "$file", "line"}},
    {"array__create", {"length", "$file", "line"}},
    {"hash__create", {"length", "$file", "line"}},
    {"string__create", {"length", "$file", "line"}},
    {"symbol__create", {"$symbol", "$file", "line"}},
    {"require__*", {"$path", "$file", "line"}},
    {"find__require__*", {"$path", "$file", "line"}},
    {"load__*", {"$path", "$file", "line"}},
    {"parse__*", {"$file", "line"}},
    {"gc__mark__begin", {0}, RT_GC_MARK_BEGINS},
    {"gc__mark__end", {0}, RT_GC_MARK_ENDS},
    {"gc__sweep__begin", {0}, RT_GC_SWEEP_BEGINS},
    {"gc__sweep__end", {0}, RT_GC_SWEEP_ENDS},
};

/* Three addresses and three strings. The second address is where .stapsdt.base was, in case a tool has moved
 * everything since. */
static bool parse_note(const char *bytes, size_t size, uint64_t base, struct note *note)
{
    uint64_t addresses[3];
    const char **strings[] = {&note->provider, &note->name, &note->operands};
    if (size < sizeof addresses)
        return false;
    memcpy(addresses, bytes, sizeof addresses);
    uint64_t shift = base && addresses[1] ? base - addresses[1] : 0;
    note->address = addresses[0] + shift;
    note->semaphore = addresses[2] ? addresses[2] + shift : 0;
    for (size_t index = 0, at = sizeof addresses; index < RT_COUNT(strings); index++) {
        if (at >= size || !memchr(bytes + at, 0, size - at))
            return false;
        *strings[index] = bytes + at;
        at += strlen(bytes + at) + 1;
    }
    return true;
}

struct variable {
    char name[128];
    uint64_t address;
};

/* Stops if two static variables have the name. */
static int match_variable(void *context, const struct rt_probe_symbol *symbol)
{
    struct variable *variable = context;
    if (GELF_ST_TYPE(symbol->entry.st_info) != STT_OBJECT || strcmp(symbol->name, variable->name) != 0)
        return 0;
    bool is_ambiguous = variable->address && variable->address != symbol->entry.st_value;
    variable->address = symbol->entry.st_value;
    return is_ambiguous;
}

/* "SIZE@OPERAND", where a negative size means signed and an f after it a float. */
static void add_operand(struct rt_probe_binary *binary, const struct note *note, const char *text,
                        struct rt_probe_site *site)
{
    char *end;
    long size = strtol(text, &end, 10);
    enum rt_argument_form form = *end == 'f' ? RT_FORM_FLOAT
                                 : size < 0  ? RT_FORM_SIGNED
                                 : size == 8 ? RT_FORM_WORD
                                             : RT_FORM_UNSIGNED;
    end += *end == 'f';
    size = size < 0 && size >= -8 ? -size : size;
    struct rt_probe_fetch fetch;
    struct variable variable = {0};
    bool is_known =
        *end == '@' && (size == 4 || size == 8 || ((size == 1 || size == 2) && form != RT_FORM_FLOAT)) &&
        rt_machine_parse_operand(end + 1, (unsigned)size, &fetch, variable.name, sizeof variable.name);
    if (is_known && *variable.name) {
        is_known = !rt_probe_binary_each_symbol(binary, match_variable, &variable) && variable.address;
        fetch.displacement = (int64_t)((uint64_t)fetch.displacement + variable.address - note->address);
    }
    if (is_known)
        rt_probe_site_add_argument(site, rt_probe_argument_of(NULL, form, (unsigned)size), fetch);
    else
        rt_probe_site_add_argument(site, rt_probe_argument_of(NULL, RT_FORM_WORD, 8),
                                   (struct rt_probe_fetch){.flags = RT_FETCH_IS_UNKNOWN});
}

static void make_string(struct rt_probe_site *site, size_t position)
{
    site->arguments[position].form = RT_FORM_STRING;
    site->plan.fetches[position].flags |= RT_FETCH_IS_STRING;
}

static void name_as_ruby_does(const struct note *note, struct rt_probe_site *site)
{
    for (size_t row = 0; row < RT_COUNT(ruby_probes); row++) {
        const char *const *names = ruby_probes[row].arguments;
        size_t count = 0;
        while (count < RT_COUNT(ruby_probes->arguments) && names[count])
            count++;
        if (count != site->plan.count || !rt_probe_glob_matches(ruby_probes[row].names, note->name))
            continue;
        site->plan.gc_edge = ruby_probes[row].gc_edge;
        site->has_warm_strings = true;
        for (size_t index = 0; index < count; index++) {
            bool is_string = *names[index] == '$';
            site->arguments[index] =
                rt_probe_argument_of(names[index] + is_string, RT_FORM_SIGNED, site->arguments[index].size);
            if (is_string)
                make_string(site, index);
        }
    }
}

static int name_as_declared(const struct rt_probe_spec *spec, struct rt_probe_site *site,
                            struct rt_error *error)
{
    if (spec->declared_count > site->plan.count)
        return rt_fail(error, -EINVAL, "%s has only %u arguments", site->name, site->plan.count);
    site->plan.count = (uint32_t)spec->declared_count;
    for (size_t index = 0; index < spec->declared_count; index++) {
        const struct rt_probe_argument *declared = &spec->declared[index];
        struct rt_probe_argument *argument = &site->arguments[index];
        /* No more bytes are there than the note says, and a number that is widened keeps its sign. */
        bool is_widened = declared->size > argument->size && declared->form <= RT_FORM_UNSIGNED &&
                          argument->form <= RT_FORM_UNSIGNED;
        *argument = rt_probe_argument_of(*declared->name ? declared->name : argument->name,
                                         is_widened ? argument->form : declared->form,
                                         RT_MIN(declared->size, argument->size));
        if (declared->form == RT_FORM_STRING)
            make_string(site, index);
    }
    return 0;
}

static int add_site(struct rt_probe_binary *binary, const struct rt_probe_spec *spec, const struct note *note,
                    struct rt_probe_finding *finding, struct rt_error *error)
{
    /* A linker keeps the notes of code that it has discarded. */
    uint64_t offset = rt_probe_binary_offset(binary, note->address, PF_X);
    uint64_t semaphore = note->semaphore ? rt_probe_binary_offset(binary, note->semaphore, PF_W) : 0;
    uint8_t code[RT_MACHINE_PROBE_WINDOW];
    if (!offset || !rt_elf_file_read(&binary->elf, offset, code, sizeof code) || !rt_machine_is_nop(code))
        return 0;
    if (note->semaphore && (!semaphore || semaphore % 2 || semaphore > UINT32_MAX))
        return rt_fail(error, -ENOTSUP, "the semaphore of %s:%s isn't where the kernel can set it",
                       note->provider, note->name);
    if (rt_machine_nop_may_become_call(code) && rt_linux_is_since(6, 18))
        return rt_fail(
            error, -ENOTSUP,
            "%s:%s is a nop of five bytes, where this kernel's uprobe might overwrite the function's "
            "variables; build it with a one-byte nop, as <sys/sdt.h> has",
            note->provider, note->name);
    finding->has_match = true;
    finding->is_doubtful |= semaphore && rt_probe_binary_is_mapped_twice(binary, semaphore);
    if (rt_probe_binary_has_site(binary, offset, false))
        return 0;
    struct rt_probe_site *site;
    int result = rt_probe_sites_add(binary->sites, note->provider, note->name, &site, error);
    if (result)
        return result;
    site->offset = offset;
    site->semaphore = semaphore;
    char operand[256];
    int length;
    for (const char *rest = note->operands;
         site->plan.count < RT_PROBE_ARGUMENT_LIMIT && sscanf(rest, "%255s%n", operand, &length) == 1;
         rest += length)
        add_operand(binary, note, operand, site);
    if (strcmp(note->provider, "ruby") == 0 && !(spec->has_declaration && site->plan.count))
        name_as_ruby_does(note, site);
    return spec->has_declaration ? name_as_declared(spec, site, error) : 0;
}

int rt_probe_find_notes(struct rt_probe_binary *binary, const struct rt_probe_spec *spec,
                        struct rt_probe_finding *finding, struct rt_error *error)
{
    GElf_Shdr header;
    uint64_t base = rt_elf_file_section(&binary->elf, ".stapsdt.base", &header) ? header.sh_addr : 0;
    Elf_Data *notes = rt_elf_section_data(rt_elf_file_section(&binary->elf, ".note.stapsdt", &header));
    GElf_Nhdr head;
    size_t owner;
    size_t value;
    int result = 0;
    for (size_t at = 0; notes && !result && (at = gelf_getnote(notes, at, &head, &owner, &value));) {
        const char *bytes = notes->d_buf;
        struct note note;
        if (head.n_type != NOTE_TYPE || head.n_namesz != sizeof "stapsdt" ||
            memcmp(bytes + owner, "stapsdt", sizeof "stapsdt") != 0 ||
            !parse_note(bytes + value, head.n_descsz, base, &note) ||
            !rt_probe_glob_matches(spec->group, note.provider))
            continue;
        finding->has_group = true;
        if (rt_probe_glob_matches(spec->name, note.name))
            result = add_site(binary, spec, &note, finding, error);
    }
    return result;
}
