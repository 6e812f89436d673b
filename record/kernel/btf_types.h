/* Finding one's way in the kernel's description of its types. */
#ifndef RT_KERNEL_BTF_TYPES_H
#define RT_KERNEL_BTF_TYPES_H

#include <bpf/btf.h>
#include <stdint.h>

/* Without typedefs and qualifiers. */
const struct btf_type *rt_btf_resolve(const struct btf *btf, uint32_t id);
/* Returns the member's resolved type, and adds its offset; or NULL, also for a bit field. It may be in a
 * struct or union that has no name. `type` may be NULL. */
const struct btf_type *rt_btf_find_member(const struct btf *btf, const struct btf_type *type,
                                          const char *name, __s64 *offset);

#endif
