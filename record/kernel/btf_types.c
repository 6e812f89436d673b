#include "kernel/btf_types.h"

#include <string.h>

const struct btf_type *rt_btf_resolve(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    while (type && (btf_is_mod(type) || btf_is_typedef(type)))
        type = btf__type_by_id(btf, type->type);
    return type;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the kernel's own structs nest
const struct btf_type *rt_btf_find_member(const struct btf *btf, const struct btf_type *type,
                                          const char *name, __s64 *offset)
{
    for (unsigned index = 0; type && btf_is_composite(type) && index < btf_vlen(type); index++) {
        const struct btf_member *member = btf_members(type) + index;
        const char *own = btf__name_by_offset(btf, member->name_off);
        const struct btf_type *found = rt_btf_resolve(btf, member->type);
        found = !*own ? rt_btf_find_member(btf, found, name, offset) : strcmp(own, name) == 0 ? found : NULL;
        if (found && !btf_member_bitfield_size(type, index)) {
            *offset += btf_member_bit_offset(type, index) / 8;
            return found;
        }
    }
    return NULL;
}
