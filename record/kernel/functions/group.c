#include "kernel/functions/group.h"

#include "budget.h"
#include "kernel/functions/hazards.h"

#include <string.h>

enum {
    PATCH_REACH = 9 /* a function's call of its trampoline ends this far into it at most */
};

struct real_frame {
    uint64_t address;
    uint64_t patched; /* the function whose first instruction this is, calling fentry's trampoline; or 0 */
};

struct assembly {
    struct rt_function_group *group;
    const struct rt_assembly_rules *rules;
    struct real_frame real[RT_FUNCTION_ADDRESSES]; /* outermost first */
    size_t real_count;
    size_t next; /* of those, the first that has no place yet */
};

static bool is_call(const struct rt_assembly_rules *rules, const struct rt_function_call *call,
                    const char *end)
{
    size_t room = (size_t)(end - (const char *)call);
    return room >= sizeof *call && call->begin && call->size >= sizeof *call && call->size <= room &&
           call->size % 8 == 0 && call->function < rules->functions->count &&
           call->failure <= RT_FAILURE_NULL;
}

/* BPF programs and trampolines have no symbols, or none that can be relied on. */
static bool find_symbol(const struct rt_assembly_rules *rules, uint64_t address,
                        struct rt_kernel_symbol *symbol)
{
    return rt_places_find(rules->places, address, symbol) && !rt_module_is_generated(symbol->module);
}

/* The compiler moves a function's unlikely code to `name.cold`. */
static bool is_in_function(const struct rt_assembly_rules *rules, uint64_t address,
                           const struct rt_function *function)
{
    size_t size = strlen(function->name);
    struct rt_kernel_symbol symbol;
    return find_symbol(rules, address, &symbol) &&
           (symbol.address == function->address ||
            (strncmp(symbol.name, function->name, size) == 0 &&
             strncmp(symbol.name + size, ".cold", strlen(".cold")) == 0));
}

/* An address without a symbol is ours if it follows a patch. Elsewhere it may be in a newer module. */
static void read_stack(struct assembly *assembly, const __u64 *addresses, size_t count)
{
    const struct rt_assembly_rules *rules = assembly->rules;
    bool is_after_patch = false;
    while (count--) {
        struct real_frame frame = {addresses[count]};
        struct rt_kernel_symbol symbol;
        struct rt_kernel_symbol callee;
        bool is_known = find_symbol(rules, frame.address - 1, &symbol);
        bool is_ours = is_known ? rt_function_is_tracing(symbol.name) : is_after_patch;
        if (rules->has_trampolines && is_known && count && frame.address - symbol.address <= PATCH_REACH &&
            !find_symbol(rules, addresses[count - 1] - 1, &callee))
            frame.patched = symbol.address;
        is_after_patch = frame.patched || (is_after_patch && is_ours);
        if (!is_ours && frame.address)
            assembly->real[assembly->real_count++] = frame;
    }
}

static void add_untraced(struct assembly *assembly, size_t end)
{
    struct rt_function_group *group = assembly->group;
    for (; assembly->next < end; assembly->next++)
        if (!assembly->real[assembly->next].patched)
            group->frames[group->frame_count++] =
                (struct rt_function_frame){NULL, assembly->real[assembly->next].address, true};
}

/* The number of real frames above the call: up to its return address or its patch. Its own frame wouldn't
 * do, since a function that ends by jumping to another has none. */
static size_t find_place(const struct assembly *assembly, const struct rt_function_call *call,
                         const struct rt_function *function)
{
    const struct rt_function_group *group = assembly->group;
    const struct rt_function_frame *above =
        group->frame_count ? &group->frames[group->frame_count - 1] : NULL;
    if (call->caller && above && !above->is_return_address && above->call->caller == call->caller)
        return assembly->next;
    for (size_t index = assembly->next; index < assembly->real_count; index++) {
        const struct real_frame *frame = &assembly->real[index];
        if (frame->patched ? frame->patched == function->address : (__u32)frame->address == call->caller)
            return index + 1;
    }
    return assembly->next;
}

/* The last call has returned, so the whole of the real stack is above it. */
static void add_followed(struct assembly *assembly, const struct rt_function_call *call, bool is_last)
{
    const struct rt_function *function = &assembly->rules->functions->items[call->function];
    add_untraced(assembly, is_last ? assembly->real_count : find_place(assembly, call, function));
    struct rt_function_frame frame = {call, function->address};
    const struct real_frame *own = &assembly->real[assembly->next];
    if (assembly->next < assembly->real_count && !own->patched &&
        is_in_function(assembly->rules, own->address - 1, function)) {
        frame = (struct rt_function_frame){call, own->address, true};
        assembly->next++;
    }
    assembly->group->frames[assembly->group->frame_count++] = frame;
}

static bool is_own_code(const struct rt_assembly_rules *rules, uint64_t address)
{
    struct rt_kernel_symbol symbol;
    return !find_symbol(rules, address, &symbol) || rt_function_is_unsafe(symbol.name);
}

/* All that came after the failing function's last branch is ours. That branch is told by where it is from; or
 * if the function had jumped to another, it is the return that our probe caught. */
static void add_branches(struct assembly *assembly, const struct rt_raw_branch *branches, size_t count,
                         const struct rt_function_call *last)
{
    const struct rt_assembly_rules *rules = assembly->rules;
    const struct rt_function *function = &rules->functions->items[last->function];
    size_t first = 0;
    while (first < count && branches[first].to != rules->return_hook &&
           !is_in_function(rules, branches[first].from, function))
        first++;
    first = first < count ? first : 0;
    struct rt_raw_branch kept[RT_FUNCTION_BRANCHES];
    size_t kept_count = 0;
    for (size_t index = first; index < count && (!rules->branch_limit || kept_count < rules->branch_limit);
         index++)
        if (!is_own_code(rules, branches[index].from))
            kept[kept_count++] = branches[index];
    struct rt_function_group *group = assembly->group;
    while (kept_count)
        group->branches[group->branch_count++] = kept[--kept_count];
}

bool rt_function_group_assemble(struct rt_function_group *group, const struct rt_assembly_rules *rules,
                                const struct rt_function_record *record, size_t size)
{
    if (size < sizeof *record || record->path_size > size - sizeof *record || record->path_size % 8)
        return false;
    const char *path_end = (const char *)(record + 1) + record->path_size;
    const struct rt_function_call *path[RT_FUNCTION_DEPTH];
    size_t length = 0;
    const struct rt_function_call *call = (const void *)(record + 1);
    for (; length < RT_COUNT(path) && is_call(rules, call, path_end); call = rt_call_after(call))
        path[length++] = call;
    const struct rt_function_scene *scene = (const void *)call;
    size_t room = (size_t)(path_end - (const char *)scene);
    if (!length || room < sizeof *scene || scene->zero || scene->address_count > RT_FUNCTION_ADDRESSES ||
        scene->branch_count > RT_FUNCTION_BRANCHES ||
        room != sizeof *scene + scene->address_count * sizeof(__u64) +
                    scene->branch_count * sizeof *group->branches)
        return false;

    group->frame_count = group->call_count = group->branch_count = 0;
    group->entry = path[0];
    group->calls = (const void *)path_end;
    const char *end = (const char *)record + size;
    for (call = group->calls; is_call(rules, call, end); call = rt_call_after(call))
        group->call_count++;
    struct assembly assembly = {group, rules};
    const __u64 *addresses = (const __u64 *)(scene + 1);
    read_stack(&assembly, addresses, scene->address_count);
    for (size_t index = 0; index < length; index++)
        add_followed(&assembly, path[index], index == length - 1);
    add_branches(&assembly, (const void *)(addresses + scene->address_count), scene->branch_count,
                 path[length - 1]);
    return (const char *)call == end;
}
