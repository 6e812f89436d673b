#include "kernel/functions/programs.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "io.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <string.h>

static const _Alignas(8) unsigned char object_file[] = {
#include "functions.bpf.inc"
};

static struct bpf_map *find_map(const struct rt_function_programs *programs, const char *name)
{
    return bpf_object__find_map_by_name(programs->object, name);
}

/* Root is refused too if the kernel is locked down, or its owner forbids this kind of program. */
static int explain(int code, enum rt_attach_mode mode, const char *doing, struct rt_error *error)
{
    if (code != -EPERM)
        return rt_bpf_explain(code, doing, error);
    struct rt_buffer lockdown = {0};
    rt_read_file(AT_FDCWD, "/sys/kernel/security/lockdown", 4096, &lockdown);
    bool is_locked = strstr(rt_buffer_string(&lockdown), "[confidentiality]");
    rt_buffer_free(&lockdown);
    return rt_fail(
        error, code,
        "this kernel doesn't allow tracing its functions: it takes other BPF programs, but refuses %s "
        "(%s)%s. Use a machine or a virtual machine whose kernel allows it; --syscalls and --probe "
        "don't need it",
        rt_attach_mode_name(mode), strerror(EPERM),
        is_locked ? ", because it is locked down" : ", by a policy of its own or of a sandbox");
}

static int fill_maps(const struct rt_function_programs *programs, const struct rt_function_choice *choice)
{
    int plans = bpf_map__fd(find_map(programs, "plans"));
    int numbers = bpf_map__fd(find_map(programs, "numbers"));
    int result = 0;
    for (uint32_t number = 0; !result && number < choice->followed.count; number++) {
        const struct rt_function *function = &choice->followed.items[number];
        result = bpf_map_update_elem(plans, &number, &function->signature.plan, BPF_ANY);
        if (!result && choice->mode == RT_ATTACH_FENTRY)
            result = bpf_map_update_elem(numbers, &function->address, &number, BPF_ANY);
    }
    return result;
}

static int load(struct rt_function_programs *programs, const struct rt_function_choice *choice,
                const struct rt_function_orders *orders)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, programs->object)
    {
        bool is_probe = bpf_program__type(program) == BPF_PROG_TYPE_KPROBE;
        bpf_program__set_autoload(program, is_probe != (choice->mode == RT_ATTACH_FENTRY));
        if (is_probe && choice->mode == RT_ATTACH_MULTI)
            bpf_program__set_expected_attach_type(program, BPF_TRACE_KPROBE_MULTI);
    }
    struct bpf_program *preparer = bpf_object__find_program_by_name(programs->object, "prepare_shadow");
    bpf_program__set_autoload(preparer, orders->storage_locks);
    bpf_map__set_max_entries(find_map(programs, "plans"), (uint32_t)choice->followed.count);
    if (choice->mode == RT_ATTACH_FENTRY)
        bpf_map__set_max_entries(find_map(programs, "numbers"), (uint32_t)choice->followed.count);
    int result = bpf_map__set_initial_value(find_map(programs, ".rodata.orders"), orders, sizeof *orders);
    result = result ? result : bpf_object__load(programs->object);
    if (!result && orders->storage_locks && !(programs->preparer = bpf_program__attach(preparer)))
        result = rt_errno();
    return result ? result : fill_maps(programs, choice);
}

int rt_function_programs_open(struct rt_function_programs *programs, const struct rt_tap_context *context,
                              struct rt_function_choice *choice, const struct rt_function_orders *orders,
                              struct rt_error *error)
{
    struct rt_links *links = &programs->links;
    links->is_quiet = context->settings->quiet;
    if (rt_copies_prepare(&links->copies, choice))
        return rt_fail_memory(error);
    int result = rt_hits_open_object(context->hits, "rt_kernel", object_file, sizeof object_file,
                                     &programs->object, error);
    if (result)
        return result;
    result = load(programs, choice, orders);
    if (result == -ENOENT)
        return rt_fail(
            error, result,
            "can't load the BPF programs that follow kernel functions: they need a variable of the "
            "kernel's, which takes CONFIG_KALLSYMS_ALL; -v shows the kernel's reasons");
    if (result)
        return explain(result, choice->mode, "load the BPF programs that follow kernel functions", error);
    result = rt_links_attach(links, programs->object, choice);
    if (result == -EINTR)
        return rt_fail(error, result, "interrupted while attaching to the kernel's functions");
    if (result == -EMFILE)
        return rt_fail(error, result,
                       "%zu kernel functions take more descriptors than `ulimit -n` allows; follow fewer",
                       choice->followed.count);
    return result ? explain(result, choice->mode, "attach to the kernel's functions", error) : 0;
}

void rt_function_programs_close(struct rt_function_programs *programs)
{
    rt_links_close(&programs->links);
    bpf_link__destroy(programs->preparer);
    bpf_object__close(programs->object);
    rt_copies_free(&programs->links.copies);
}

struct rt_function_counts rt_function_programs_left_out(const struct rt_function_programs *programs)
{
    struct rt_function_counts counts = {0};
    bpf_map_lookup_elem(bpf_map__fd(find_map(programs, "left_out")), &(uint32_t){0}, &counts);
    return counts;
}
