#include "kernel/functions/types.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define AMBIGUOUS UINT32_MAX

/* libbpf's own search by name reads all the types each time. */
static void index_functions(struct rt_module_types *module, uint32_t first)
{
    for (uint32_t id = first; id < btf__type_cnt(module->btf); id++) {
        const struct btf_type *type = btf__type_by_id(module->btf, id);
        if (!btf_is_func(type))
            continue;
        const char *name = btf__name_by_offset(module->btf, type->name_off);
        uint64_t key = rt_hash(name, strlen(name));
        rt_map_put(&module->functions, key, rt_map_get(&module->functions, key) ? AMBIGUOUS : id);
    }
}

static const struct rt_module_types *find_module(struct rt_kernel_types *types, const char *name)
{
    uint32_t count = types->modules.count;
    uint32_t id = RT_RESERVE(types->list, types->capacity, count + 1)
                      ? 0
                      : rt_interner_add(&types->modules, name, strlen(name));
    if (!id)
        return NULL;
    struct rt_module_types *module = &types->list[id - 1];
    if (id > count) {
        struct btf *base = types->list[0].btf;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "/sys/kernel/btf/%s", name);
        module->btf = btf__parse_raw_split(path, base);
        if (module->btf)
            index_functions(module, base ? btf__type_cnt(base) : 1);
    }
    return module->btf ? module : NULL;
}

int rt_kernel_types_open(struct rt_kernel_types *types, struct rt_error *error)
{
    if (find_module(types, "vmlinux"))
        return 0;
    return rt_fail(error, -ENOTSUP,
                   "can't read /sys/kernel/btf/vmlinux: --kernel needs a kernel with BTF "
                   "(CONFIG_DEBUG_INFO_BTF), and /sys mounted");
}

void rt_kernel_types_close(struct rt_kernel_types *types)
{
    for (size_t index = types->modules.count; index--;) {
        btf__free(types->list[index].btf);
        rt_map_free(&types->list[index].functions);
    }
    rt_interner_free(&types->modules);
    rt_free(types->list);
}

bool rt_kernel_types_have_struct(const struct rt_kernel_types *types, const char *name)
{
    return btf__find_by_name_kind(types->list[0].btf, name, BTF_KIND_STRUCT) > 0;
}

/* The fields moved up when the count grew to 64 bits. In their old place is how often interrupts are
 * disabled. */
uint32_t rt_kernel_types_interrupt_bits(const struct rt_kernel_types *types)
{
    const struct btf *btf = types->list[0].btf;
    int id = btf__find_by_name_kind(btf, "__preempt_count", BTF_KIND_VAR);
    return id > 0 && btf__resolve_size(btf, (uint32_t)id) == 8 ? 0xff000100 : 0xff0100;
}

struct rt_signature rt_kernel_types_signature(struct rt_kernel_types *types, const char *name,
                                              const char *module)
{
    const struct rt_module_types *found = find_module(types, module ? module : "vmlinux");
    uint32_t id = found ? rt_map_get(&found->functions, rt_hash(name, strcspn(name, "."))) : 0;
    return rt_signature_read(found && id != AMBIGUOUS ? found->btf : NULL, id);
}

int rt_module_btf_open(const char *module)
{
    for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
        int fd = bpf_btf_get_fd_by_id(id);
        char name[64] = "";
        struct bpf_btf_info info = {.name = (uintptr_t)name, .name_len = sizeof name};
        uint32_t size = sizeof info;
        if (fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &size) == 0 && info.kernel_btf &&
            strcmp(name, module) == 0)
            return fd;
        rt_close(&fd);
    }
    return rt_errno();
}
