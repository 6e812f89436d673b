#include "sampler/bpf_copy.h"

#include "machine/registers.h"

struct rt_bpf_target rt_bpf_describe_ruby(const struct rt_ruby *ruby)
{
    const struct rt_layout *layout = &ruby->layout;
    return (struct rt_bpf_target){
        .context_offset = ruby->context_offset,
        .vm = ruby->vm,
        .main_ractor = ruby->main_ractor,
        .gc_flags = ruby->gc_flags,
        .gc_count = ruby->gc_count,
        .ractor_threads = layout->ractor_threads,
        .ractor_gvl_owner = layout->ractor_gvl_owner,
        .thread_node = layout->thread_node,
        .thread_vm = layout->thread_vm,
        .thread_ractor = layout->thread_ractor,
        .thread_context = layout->thread_context,
        .thread_native = layout->thread_native,
        .native_pthread = layout->native_pthread,
        .context_stack = layout->context_stack,
        .context_stack_size = layout->context_stack_size,
        .context_frame = layout->context_frame,
        .context_thread = layout->context_thread,
        .frame_sp = layout->frame_sp,
        .frame_ep = layout->frame_ep,
        .frame_pc = layout->frame_pc,
        .frame_iseq = layout->frame_iseq,
        .frame_size = layout->frame_size,
        .env_is_local = layout->env_is_local,
        .gc_bit = ruby->gc_bit,
    };
}

struct rt_glimpse rt_bpf_glimpse(const struct rt_bpf_sample *sample)
{
    const struct rt_bpf_machine *machine = (const void *)(sample + 1);
    const uint8_t *frames = (const uint8_t *)(machine + 1);
    const uint8_t *values = frames + sample->frames_room;
    struct rt_glimpse glimpse = {
        sample->flags & RT_SAMPLE_UNREADABLE,
        {sample->bounds, frames, values, {sample->gc_count, (uint8_t)sample->gc_flags}},
        {.start = sample->extent.start, .bytes = values + sample->values_room, .size = sample->extent.size},
        (const uint64_t *)machine->kernel,
        sample->kernel_depth};
    if (sample->extent.size)
        rt_machine_state_from_kernel(machine->registers, &glimpse.machine.state);
    return glimpse;
}
