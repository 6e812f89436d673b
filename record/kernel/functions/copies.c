#include "kernel/functions/copies.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <string.h>

/* libbpf is about to load the program. It frees the table of functions afterwards. */
static int keep_model(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
    struct rt_copies *copies = (struct rt_copies *)cookie; // NOLINT(performance-no-int-to-ptr)
    if (copies->model_count == RT_COUNT(copies->models))
        return -E2BIG;
    options->attach_btf_id = copies->model_target;
    struct rt_model *model = &copies->models[copies->model_count++];
    size_t size = (size_t)options->func_info_cnt * options->func_info_rec_size;
    *model = (struct rt_model){program, .functions = rt_duplicate(options->func_info, size)};
    model->options.sz = sizeof model->options;
    model->options.expected_attach_type = options->expected_attach_type;
    model->options.prog_btf_fd = options->prog_btf_fd;
    model->options.func_info = model->functions;
    model->options.func_info_cnt = options->func_info_cnt;
    model->options.func_info_rec_size = options->func_info_rec_size;
    return model->functions ? 0 : -ENOMEM;
}

int rt_copies_prepare(struct rt_copies *copies, const struct rt_function_choice *choice)
{
    int target = btf__find_by_name_kind(choice->types.list->btf, "vfs_read", BTF_KIND_FUNC);
    copies->model_target = (uint32_t)RT_MAX(target, 0);
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .cookie = (long)copies,
                .prog_prepare_load_fn = keep_model);
    copies->handlers[0] =
        libbpf_register_prog_handler("rt_fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, &options);
    copies->handlers[1] =
        libbpf_register_prog_handler("rt_fexit", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, &options);
    return copies->handlers[0] < 0 || copies->handlers[1] < 0 ? -ENOMEM : 0;
}

void rt_copies_free(struct rt_copies *copies)
{
    for (size_t index = 0; index < RT_COUNT(copies->handlers); index++)
        if (copies->handlers[index] > 0)
            libbpf_unregister_prog_handler(copies->handlers[index]);
    for (size_t index = 0; index < copies->model_count; index++)
        rt_free(copies->models[index].functions);
    if (copies->module)
        rt_close(&copies->module_btf);
}

/* Functions come in the order of their addresses, so those of one module are together. */
static int module_btf(struct rt_copies *copies, const char *module)
{
    if (copies->module && strcmp(copies->module, module) == 0)
        return copies->module_btf;
    if (copies->module)
        rt_close(&copies->module_btf);
    copies->module = module;
    return copies->module_btf = rt_module_btf_open(module);
}

int rt_copies_load(struct rt_copies *copies, const char *program, const struct rt_function *function)
{
    int btf = function->module ? module_btf(copies, function->module) : 0;
    for (size_t index = 0; btf >= 0 && index < copies->model_count; index++) {
        const struct rt_model *model = &copies->models[index];
        if (strcmp(bpf_program__name(model->program), program) != 0)
            continue;
        struct bpf_prog_load_opts options = model->options;
        options.attach_btf_id = function->signature.id;
        options.attach_btf_obj_fd = (uint32_t)btf;
        return bpf_prog_load(BPF_PROG_TYPE_TRACING, program, "Dual MIT/GPL",
                             bpf_program__insns(model->program), bpf_program__insn_cnt(model->program),
                             &options);
    }
    return btf < 0 ? btf : -ENOENT;
}
