/* A function's arguments, from its parameters in DWARF and the C calling convention. */
#include "kernel/probes/binary.h"

#include "budget.h"
#include "machine/probe_points.h"

#include <dwarf.h>
#include <string.h>

enum {
    TYPE_DEPTH_LIMIT = 16,
    CHILD_LIMIT = 256,
};

enum passing {
    PASSED_AS_INTEGER,
    PASSED_AS_FLOAT,
    PASSED_OTHERWISE, /* a struct, which moves the arguments after it */
};

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) ? 0 : value;
}

/* Moves `die` to its type, without typedefs and qualifiers. False for void. */
static bool enter_type(Dwarf_Die *die, bool *is_constant)
{
    Dwarf_Attribute attribute;
    *is_constant = false;
    for (int depth = 0; depth < TYPE_DEPTH_LIMIT; depth++) {
        if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), die))
            return false;
        int tag = dwarf_tag(die);
        *is_constant |= tag == DW_TAG_const_type;
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type &&
            !(tag == DW_TAG_enumeration_type && dwarf_hasattr(die, DW_AT_type)))
            break;
    }
    return true;
}

static bool points_to_text(Dwarf_Die pointer)
{
    bool is_constant;
    const char *name = enter_type(&pointer, &is_constant) ? dwarf_diename(&pointer) : NULL;
    return is_constant && name && strcmp(name, "char") == 0;
}

static enum passing classify(Dwarf_Die type, struct rt_probe_argument *argument)
{
    bool is_constant;
    int tag = enter_type(&type, &is_constant) ? dwarf_tag(&type) : 0;
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
        bool is_text = tag == DW_TAG_pointer_type && points_to_text(type);
        argument->form = is_text ? RT_FORM_STRING : RT_FORM_HEXADECIMAL;
        argument->size = 8;
        return PASSED_AS_INTEGER;
    }
    Dwarf_Word size = tag ? number_of(&type, DW_AT_byte_size) : 0;
    if ((tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) || !size || size > 8)
        return PASSED_OTHERWISE;
    Dwarf_Word encoding = number_of(&type, DW_AT_encoding);
    argument->size = (unsigned)size;
    argument->form = encoding == DW_ATE_boolean                                    ? RT_FORM_BOOLEAN
                     : encoding == DW_ATE_signed || encoding == DW_ATE_signed_char ? RT_FORM_SIGNED
                                                                                   : RT_FORM_UNSIGNED;
    return encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? PASSED_AS_FLOAT : PASSED_AS_INTEGER;
}

/* Other languages pass arguments in their own ways. So may a function that the compiler has marked as
 * changed, and one that returns a struct may have a hidden first argument. */
static bool follows_convention(Dwarf_Die *function)
{
    static const int languages[] = {DW_LANG_C89,           DW_LANG_C,           DW_LANG_C99,
                                    DW_LANG_C11,           DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_11,
                                    DW_LANG_C_plus_plus_14};
    Dwarf_Die unit;
    int language = dwarf_diecu(function, &unit, NULL, NULL) ? dwarf_srclang(&unit) : 0;
    bool is_known = false;
    for (size_t index = 0; index < RT_COUNT(languages); index++)
        is_known |= language == languages[index];
    struct rt_probe_argument result;
    return is_known && number_of(function, DW_AT_calling_convention) <= DW_CC_normal &&
           (!dwarf_hasattr_integrate(function, DW_AT_type) ||
            classify(*function, &result) != PASSED_OTHERWISE);
}

/* Characters that come with a length or an end need not end in a NUL. */
static bool may_bound_text(const struct rt_probe_argument *argument)
{
    static const char *const words[] = {"len", "size", "end", "bytes"};
    for (size_t index = 0; index < RT_COUNT(words); index++)
        if (strcasestr(argument->name, words[index]))
            return true;
    return argument->form <= RT_FORM_UNSIGNED && (argument->size == 8 || strcmp(argument->name, "n") == 0);
}

static void unmake_bounded_strings(struct rt_probe_site *site)
{
    for (size_t index = 0; index < site->plan.count; index++) {
        struct rt_probe_argument *argument = &site->arguments[index];
        if (argument->form == RT_FORM_STRING &&
            (strstr(argument->name, "buf") || strstr(argument->name, "data") ||
             (index + 1 < site->plan.count && may_bound_text(argument + 1)))) {
            argument->form = RT_FORM_HEXADECIMAL;
            site->plan.fetches[index].flags &= ~RT_FETCH_IS_STRING;
        }
    }
}

static bool add_parameters(struct rt_debug_info *info, uint64_t address, struct rt_probe_site *site)
{
    Dwarf_Die function;
    if (!rt_debug_info_entry(info, address, &function) || !follows_convention(&function))
        return false;
    unsigned position = 0;
    Dwarf_Die child;
    for (int end = dwarf_child(&function, &child), count = 0; !end && count < CHILD_LIMIT;
         end = dwarf_siblingof(&child, &child), count++) {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        struct rt_probe_argument argument = rt_probe_argument_of(dwarf_diename(&child), RT_FORM_WORD, 8);
        enum passing passing = classify(child, &argument);
        /* One that has no location was optimised away, and the caller may not have passed it. */
        if (passing == PASSED_OTHERWISE ||
            (!dwarf_hasattr(&child, DW_AT_location) && !dwarf_hasattr_integrate(&function, DW_AT_external)))
            return false;
        if (passing == PASSED_AS_INTEGER)
            rt_probe_site_add_argument(site, argument, rt_machine_argument(position++));
        else
            rt_probe_site_add_argument(site, rt_probe_argument_of(argument.name, RT_FORM_FLOAT, 8),
                                       (struct rt_probe_fetch){.flags = RT_FETCH_IS_UNKNOWN});
    }
    unmake_bounded_strings(site);
    return true;
}

struct request {
    struct rt_debug_info *info;
    uint64_t address;
    struct rt_probe_site *site;
    bool is_met;
};

static void meet(void *argument)
{
    struct request *request = argument;
    request->is_met = add_parameters(request->info, request->address, request->site);
}

bool rt_probe_add_parameters(struct rt_debug_info *info, uint64_t address, struct rt_probe_site *site)
{
    struct request request = {info, address, site};
    return rt_debug_info_try(info, meet, &request) && request.is_met;
}
