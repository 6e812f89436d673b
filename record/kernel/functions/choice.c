#include "kernel/functions/choice.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "kernel/functions/glob.h"
#include "kernel/functions/hazards.h"
#include "units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum role {
    ENTRY,
    ALLOWED,
    DENIED,
    ROLE_COUNT,
};

static const char *const option_names[ROLE_COUNT] = {"--kernel", "--kernel-allow", "--kernel-deny"};
static const char denied[] = "denied";

/* One glob of the command line. */
struct wish {
    struct rt_glob glob;
    struct rt_map in_file; /* the addresses that a glob of files names */
    enum role role;
    bool matches_this; /* the function at hand */
    bool has_matched;
    bool is_granted; /* a function that it names is followed, or denied */
    struct rt_function skipped;
};

struct search {
    struct rt_function_choice *choice;
    struct rt_kernel_symbol *names; /* of the function at hand */
    size_t name_count;
    size_t name_capacity;
    struct wish *wishes;
    size_t wish_count;
    struct rt_map traceable; /* by key_of; empty if the kernel's list can't be read */
    struct rt_map homonyms;  /* likewise: how many functions have that name */
};

const char *rt_attach_mode_name(enum rt_attach_mode mode)
{
    return mode == RT_ATTACH_MULTI ? "kprobe.multi" : mode == RT_ATTACH_KPROBE ? "kprobes" : "fentry";
}

int rt_function_choice_begin(struct rt_function_choice *choice, const struct rt_kernel_wishes *wishes,
                             struct rt_error *error)
{
    int result = rt_kernel_types_open(&choice->types, error);
    if (result)
        return result;
    struct rt_buffer source = {0};
    rt_read_file(AT_FDCWD, "/sys/bus/event_source/devices/kprobe/type", 64, &source);
    choice->probe_source = (uint32_t)strtoul(rt_buffer_string(&source), NULL, 10);
    rt_buffer_free(&source);
    bool has_multi = rt_kernel_types_have_struct(&choice->types, "bpf_kprobe_multi_link");
    const char *wanted = wishes->attach ? wishes->attach : has_multi ? "multi" : "kprobe";
    choice->mode = strcmp(wanted, "multi") == 0    ? RT_ATTACH_MULTI
                   : strcmp(wanted, "kprobe") == 0 ? RT_ATTACH_KPROBE
                                                   : RT_ATTACH_FENTRY;
    if (choice->mode == RT_ATTACH_FENTRY ||
        (choice->mode == RT_ATTACH_MULTI ? has_multi : choice->probe_source))
        return 0;
    if (choice->probe_source)
        return rt_fail(error, -ENOSYS,
                       "this kernel has no kprobe.multi, which takes Linux 5.18 and CONFIG_FPROBE; leave out "
                       "--kernel-attach");
    return rt_fail(error, -ENOSYS,
                   "this kernel can't trace its functions with kprobes, because it was built without them "
                   "(CONFIG_KPROBE_EVENTS). Try --kernel-attach fentry, or a distribution's own kernel; "
                   "--syscalls and --probe don't need them");
}

static uint64_t key_of(const char *name, const char *module)
{
    return rt_hash(name, strlen(name)) + (module ? 3 * rt_hash(module, strlen(module)) : 0);
}

/* A line is "name" or "name [module]". */
static int read_traceable(struct search *search)
{
    struct rt_buffer text = {0};
    int result = rt_read_file(AT_FDCWD, "/sys/kernel/tracing/available_filter_functions", 64 << 20, &text);
    if (result == -ENOENT)
        result =
            rt_read_file(AT_FDCWD, "/sys/kernel/debug/tracing/available_filter_functions", 64 << 20, &text);
    if (result)
        rt_buffer_printf(
            &search->choice->warnings,
            "can't read the kernel's list of the functions that can be traced (%s), so it may "
            "refuse some; the list is there after: mount -t tracefs tracefs /sys/kernel/tracing\n",
            strerror(-result));
    rt_buffer_put_byte(&text, 0);
    char *rest = result || text.failed ? NULL : text.bytes;
    result = text.failed ? -ENOMEM : 0;
    for (char *line; !result && (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");
        if (*name)
            result =
                rt_map_put(&search->traceable, key_of(name, line && *line++ ? strsep(&line, "]") : NULL), 1);
    }
    rt_buffer_free(&text);
    return result;
}

/* The kernel itself becomes "". */
static void strip_brackets(const char *module, char *out)
{
    size_t size = strcmp(module, RT_KERNEL_ITSELF) == 0 ? 0 : strcspn(module + 1, "]");
    memcpy(out, module + 1, size);
    out[size] = '\0';
}

static int survey_symbol(const struct rt_kernel_symbol *symbol, void *context)
{
    struct search *search = context;
    if (strstr(symbol->name, "_trampoline") && rt_function_is_return_hook(symbol->name))
        search->choice->return_hook = symbol->address;
    char module[sizeof symbol->module];
    strip_brackets(symbol->module, module);
    uint64_t key = key_of(symbol->name, *module ? module : NULL);
    return rt_map_put(&search->homonyms, key, rt_map_get(&search->homonyms, key) + 1);
}

static int read_wishes(struct search *search, const struct rt_kernel_wishes *wishes, struct rt_error *error)
{
    const struct rt_patterns *lists[ROLE_COUNT] = {&wishes->entries, &wishes->allowed, &wishes->denied};
    search->wishes = rt_allocate(wishes->entries.count + wishes->allowed.count + wishes->denied.count,
                                 sizeof(struct wish));
    int result = search->wishes ? 0 : rt_fail_memory(error);
    for (enum role role = ENTRY; role < ROLE_COUNT; role++) {
        for (size_t index = 0; !result && index < lists[role]->count; index++) {
            struct wish *wish = &search->wishes[search->wish_count++];
            wish->role = role;
            result = rt_glob_parse(lists[role]->list[index], &wish->glob, error);
        }
    }
    return result;
}

static const char *module_of(const struct rt_kernel_symbol *symbol)
{
    return *symbol->module ? symbol->module : NULL;
}

/* Returns why the function at hand, which goes by `symbol`, is skipped; or NULL. The kernel's list has just
 * one of its names, and so has BTF. */
static const char *examine(struct search *search, const struct rt_kernel_symbol *symbol,
                           struct rt_signature *signature)
{
    bool is_listed = !search->traceable.count;
    for (const struct rt_kernel_symbol *name = search->names; name < search->names + search->name_count;
         name++) {
        if (rt_function_is_unsafe(name->name))
            return "unsafe: the tracing itself depends on it";
        if (rt_function_never_returns(name->name))
            return "never returns";
        is_listed |= rt_map_get(&search->traceable, key_of(name->name, module_of(name)));
        if (!signature->btf)
            *signature = rt_kernel_types_signature(&search->choice->types, name->name, module_of(name));
    }
    if (!is_listed)
        return "the kernel can't trace it";
    if (rt_map_get(&search->homonyms, key_of(symbol->name, module_of(symbol))) > 1)
        return "several functions have its name, so its type is in doubt";
    /* A clone has other arguments than its original, and these two kinds may have lost the result. */
    if (strstr(symbol->name, ".isra") || strstr(symbol->name, ".part"))
        *signature = rt_signature_read(NULL, 0);
    else if (strchr(symbol->name, '.'))
        rt_signature_forget_arguments(signature);
    if (search->choice->mode == RT_ATTACH_FENTRY && !signature->suits_fentry)
        return signature->btf ? "fentry can't take its type" : "fentry needs its type, which BTF lacks";
    return NULL;
}

/* Returns the name by which it knows the function at hand, or NULL. */
static const struct rt_kernel_symbol *match(const struct search *search, const struct wish *wish)
{
    for (const struct rt_kernel_symbol *name = search->names; name < search->names + search->name_count;
         name++)
        if ((rt_map_get(&wish->in_file, name->address) ||
             rt_glob_matches(&wish->glob, name->name, module_of(name))) &&
            !rt_function_is_fake(name->name))
            return name;
    return NULL;
}

static int add_function(struct rt_function_list *list, struct rt_function *function,
                        const struct rt_kernel_symbol *symbol)
{
    if (RT_RESERVE(list->items, list->capacity, list->count + 1))
        return -ENOMEM;
    function->address = symbol->address;
    function->name = rt_duplicate(symbol->name, strlen(symbol->name));
    function->module = module_of(symbol) ? rt_duplicate(symbol->module, strlen(symbol->module)) : NULL;
    list->items[list->count++] = *function;
    return !function->name || (module_of(symbol) && !function->module) ? -ENOMEM : 0;
}

static int consider(struct search *search)
{
    const struct rt_kernel_symbol *symbol = NULL;
    bool has_role[ROLE_COUNT] = {0};
    for (struct wish *wish = search->wishes; wish < search->wishes + search->wish_count; wish++) {
        const struct rt_kernel_symbol *name = match(search, wish);
        symbol = symbol ? symbol : name;
        wish->matches_this = name;
        wish->has_matched |= wish->matches_this;
        has_role[wish->role] |= wish->matches_this;
    }
    if (!symbol || (!has_role[ENTRY] && !has_role[ALLOWED]))
        return 0;
    struct rt_function function = {0};
    function.obstacle = has_role[DENIED] ? denied : examine(search, symbol, &function.signature);
    function.signature.plan.is_entry = has_role[ENTRY];
    struct rt_function_choice *choice = search->choice;
    int result = add_function(function.obstacle ? &choice->skipped : &choice->followed, &function, symbol);
    for (struct wish *wish = search->wishes; wish < search->wishes + search->wish_count; wish++) {
        if (wish->matches_this && function.obstacle && function.obstacle != denied)
            wish->skipped = function;
        else if (wish->matches_this)
            wish->is_granted = true;
    }
    return result;
}

/* Gathers the names of one address, with their modules' brackets taken off. */
static int take_symbol(const struct rt_kernel_symbol *symbol, void *context)
{
    struct search *search = context;
    int result = 0;
    if (search->name_count && search->names->address != symbol->address) {
        result = consider(search);
        search->name_count = 0;
    }
    if (result || rt_module_is_generated(symbol->module))
        return result;
    if (RT_RESERVE(search->names, search->name_capacity, search->name_count + 1))
        return -ENOMEM;
    struct rt_kernel_symbol *name = &search->names[search->name_count++];
    *name = *symbol;
    strip_brackets(symbol->module, name->module);
    return 0;
}

static int review(const struct search *search, struct rt_error *error)
{
    for (const struct wish *wish = search->wishes; wish < search->wishes + search->wish_count; wish++) {
        if (!wish->has_matched)
            return rt_fail(error, -ENOENT, "%s '%s' matches no function of this kernel; %s",
                           option_names[wish->role], wish->glob.text,
                           wish->glob.file ? "give a path in the kernel's source, such as :fs/ext4/*.c"
                           : *wish->glob.module
                               ? "lsmod shows whether the module is loaded"
                               : "/proc/kallsyms names them, but for those that were inlined");
        if (!wish->is_granted && wish->skipped.name && wish->role != DENIED)
            rt_buffer_printf(
                &search->choice->warnings, "%s '%s' matches only what is skipped, such as %s (%s)\n",
                option_names[wish->role], wish->glob.text, wish->skipped.name, wish->skipped.obstacle);
    }
    return 0;
}

static int note_address(const struct rt_kernel_symbol *symbol, void *addresses)
{
    return rt_map_put(addresses, symbol->address, 1);
}

static int search_kernel(struct search *search, struct rt_error *error)
{
    struct rt_places *places = search->choice->places;
    if (rt_places_warning(places))
        rt_buffer_printf(&search->choice->warnings, "%s\n", rt_places_warning(places));
    for (struct wish *wish = search->wishes; wish < search->wishes + search->wish_count; wish++) {
        int result = wish->glob.file ? rt_places_each_in_source(places, wish->glob.file, note_address,
                                                                &wish->in_file, error)
                                     : 0;
        if (result)
            return result == -ENOMEM ? rt_fail_memory(error) : result;
    }
    if (read_traceable(search) || rt_places_each_symbol(places, survey_symbol, search) ||
        rt_places_each_symbol(places, take_symbol, search) || consider(search))
        return rt_fail_memory(error);
    return review(search, error);
}

int rt_function_choice_make(struct rt_function_choice *choice, const struct rt_kernel_wishes *wishes,
                            struct rt_error *error)
{
    struct search search = {choice};
    int result = read_wishes(&search, wishes, error);
    result = result ? result
                    : rt_places_open(&choice->places, &(struct rt_places_options){wishes->vmlinux}, error);
    result = result ? result : search_kernel(&search, error);
    for (size_t index = 0; index < search.wish_count; index++)
        rt_map_free(&search.wishes[index].in_file);
    rt_free(search.wishes);
    rt_free(search.names);
    rt_map_free(&search.traceable);
    rt_map_free(&search.homonyms);
    return result;
}

static void free_list(struct rt_function_list *list)
{
    for (size_t index = 0; index < list->count; index++) {
        rt_free(list->items[index].name);
        rt_free(list->items[index].module);
    }
    rt_free(list->items);
}

void rt_function_choice_free(struct rt_function_choice *choice)
{
    rt_places_close(choice->places);
    rt_kernel_types_close(&choice->types);
    free_list(&choice->followed);
    free_list(&choice->skipped);
    rt_buffer_free(&choice->warnings);
}

struct rt_error rt_function_choice_describe(const struct rt_function_choice *choice)
{
    size_t count = 0;
    size_t entries = 0;
    for (size_t index = 0; index < choice->followed.count; index++) {
        const struct rt_function *function = &choice->followed.items[index];
        count += !function->refusal;
        entries += !function->refusal && function->signature.plan.is_entry;
    }
    struct rt_error text;
    rt_error_set(&text, "%s kernel function%s (%s %s) with %s", rt_format_count(count).text,
                 count == 1 ? "" : "s", rt_format_count(entries).text, entries == 1 ? "entry" : "entries",
                 rt_attach_mode_name(choice->mode));
    if (choice->skipped.count)
        rt_error_set(&text, "%s; %s skipped", text.message, rt_format_count(choice->skipped.count).text);
    return text;
}
