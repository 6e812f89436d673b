#include "kernel/wishes.h"

#include "budget.h"
#include "fail.h"
#include "hits.h"

#include <string.h>

int rt_option_pattern(const char *value, void *field, struct rt_error *error)
{
    struct rt_patterns *patterns = field;
    if (RT_RESERVE(patterns->list, patterns->capacity, patterns->count + 1))
        return rt_fail_memory(error);
    return rt_option_string(value, &patterns->list[patterns->count++], error);
}

static int parse_command(const char *value, void *field, struct rt_error *error)
{
    if (strlen(value) >= RT_COMM_SIZE)
        return rt_fail(error, -EINVAL, "the kernel keeps %d bytes of a name, so give '%.*s'",
                       RT_COMM_SIZE - 1, RT_COMM_SIZE - 1, value);
    if (((struct rt_patterns *)field)->count == RT_COMM_LIMIT)
        return rt_fail(error, -E2BIG, "there may be %d names at most", RT_COMM_LIMIT);
    return rt_option_pattern(value, field, error);
}

static int parse_attach(const char *value, void *field, struct rt_error *error)
{
    if (strcmp(value, "auto") != 0 && strcmp(value, "multi") != 0 && strcmp(value, "kprobe") != 0 &&
        strcmp(value, "fentry") != 0)
        return rt_fail(error, -EINVAL, "expected auto, multi, kprobe or fentry");
    *(const char **)field = strcmp(value, "auto") == 0 ? NULL : value;
    return 0;
}

static int parse_branches(const char *value, void *field, struct rt_error *error)
{
    return rt_option_string(value ? value : "any_return", field, error);
}

static int parse_branch_limit(const char *value, void *field, struct rt_error *error)
{
    int result = rt_option_count(value, field, error);
    return result || *(uint64_t *)field ? result : rt_fail(error, -EINVAL, "expected 1 or more");
}

static int parse_ring_size(const char *value, void *field, struct rt_error *error)
{
    const uint64_t *size = field;
    int result = rt_option_size(value, field, error);
    if (!result && (*size < 256 << 10 || *size > 1 << 30 || (*size & (*size - 1))))
        return rt_fail(error, -EINVAL, "expected a power of two from 256K to 1G");
    return result;
}

#define AT(member) offsetof(struct rt_kernel_wishes, member)
const struct rt_option rt_kernel_options[] = {
    {"syscalls", 0, "NAME,...", rt_option_pattern, AT(syscalls),
     "record system calls with their stacks: 'openat,write*';\n'all' for all, 'list' to name them"},
    {"probe", 0, "SPEC", rt_option_pattern, AT(probes),
     "record each hit of usdt:PROVIDER:NAME, uprobe:LIB:FUNCTION\nor tracepoint:NAME; 'list' shows what the "
     "target has"},
    {"kernel", 0, "GLOB", rt_option_pattern, AT(entries),
     "record the calls of these kernel functions that fail:\n'vfs_*', '* [btrfs]', ':fs/btrfs/*.c'"},
    {"kernel-allow", 0, "GLOB", rt_option_pattern, AT(allowed), "also follow these, under those"},
    {"kernel-deny", 0, "GLOB", rt_option_pattern, AT(denied), "never follow these"},
    {"errors", 0, "NAME,...", rt_option_pattern, AT(errors), "keep only these failures: ENOMEM,NULL"},
    {"ignore-errors", 0, "NAME,...", rt_option_pattern, AT(ignored_errors), "never keep these"},
    {"successes", 0, NULL, rt_option_flag, AT(successes), "also keep the calls that succeed"},
    {"slower-than", 0, "T", rt_option_duration, AT(slower_than), "keep only calls that take this long"},
    {"kernel-calls", 0, NULL, rt_option_flag, AT(calls), "add every followed call to each stack"},
    {"kernel-args", 0, NULL, rt_option_flag, AT(arguments), "add the functions' arguments"},
    {"kernel-attach", 0, "MODE", parse_attach, AT(attach), "auto, multi, kprobe or fentry"},
    {"vmlinux", 0, "FILE", rt_option_string, AT(vmlinux), "the kernel's debug information, for source lines"},
    {"lbr", 0, "[=KIND,...]", parse_branches, AT(branches),
     "add the last branches before a failure (default: any_return)"},
    {"lbr-max", 0, "N", parse_branch_limit, AT(branch_limit), "keep that many of them at most"},
    {"print", 0, NULL, rt_option_flag, AT(print), "also show the kernel's stacks as they happen"},
    {"dry-run", 0, NULL, rt_option_flag, AT(dry_run), "list the functions that --kernel would follow"},
    {"all-processes", 0, NULL, rt_option_flag, AT(all_processes), "take these events from the whole system"},
    {"comm", 0, "NAME", parse_command, AT(commands), "or from all processes of this name; may be repeated"},
    {"ring-size", 0, "SIZE", parse_ring_size, AT(ring_size), "the kernel's buffer for them (default: 16M)"},
    {0},
};

int rt_kernel_wishes_check(const struct rt_kernel_wishes *wishes, struct rt_error *error)
{
    const struct {
        const char *name;
        bool is_given;
        bool needs_functions;
    } dependents[] = {
        {"kernel-allow", wishes->allowed.count, true},
        {"kernel-deny", wishes->denied.count, true},
        {"errors", wishes->errors.count, true},
        {"ignore-errors", wishes->ignored_errors.count, true},
        {"successes", wishes->successes, true},
        {"slower-than", wishes->slower_than, true},
        {"kernel-calls", wishes->calls, true},
        {"kernel-args", wishes->arguments, true},
        {"kernel-attach", wishes->attach, true},
        {"vmlinux", wishes->vmlinux, true},
        {"lbr", wishes->branches, true},
        {"print", wishes->print, true},
        {"dry-run", wishes->dry_run, true},
        {"all-processes", wishes->all_processes},
        {"comm", wishes->commands.count},
        {"ring-size", wishes->ring_size},
    };
    for (size_t index = 0; index < RT_COUNT(dependents); index++) {
        const char *name = dependents[index].name;
        if (dependents[index].is_given && dependents[index].needs_functions && !wishes->entries.count)
            return rt_fail(error, -EINVAL, "--%s is for kernel functions: add --kernel GLOB", name);
        if (dependents[index].is_given && !rt_kernel_is_wanted(wishes))
            return rt_fail(error, -EINVAL, "--%s is for --syscalls, --probe and --kernel: add one", name);
    }
    if (wishes->branch_limit && !wishes->branches)
        return rt_fail(error, -EINVAL, "--lbr-max chooses among branches: add --lbr");
    if (wishes->all_processes && wishes->commands.count)
        return rt_fail(error, -EINVAL, "give either --all-processes or --comm, not both");
    return 0;
}

void rt_kernel_wishes_free(struct rt_kernel_wishes *wishes)
{
    const struct rt_patterns *all[] = {&wishes->syscalls,       &wishes->probes,  &wishes->entries,
                                       &wishes->allowed,        &wishes->denied,  &wishes->errors,
                                       &wishes->ignored_errors, &wishes->commands};
    for (size_t index = 0; index < RT_COUNT(all); index++)
        rt_free(all[index]->list);
}

bool rt_patterns_ask_for_list(const struct rt_patterns *patterns)
{
    for (size_t index = 0; index < patterns->count; index++)
        if (strcmp(patterns->list[index], "list") == 0)
            return true;
    return false;
}
