#include "sampler/stacker.h"

#include "budget.h"
#include "machine/registers.h"

void rt_stacker_open(struct rt_stacker *stacker, const struct rt_settings *settings, struct rt_target *target,
                     struct rt_kernel_names *kernel_names)
{
    struct rt_journal *journal = target->tree->journal;
    *stacker = (struct rt_stacker){journal,
                                   target,
                                   kernel_names,
                                   settings->native || !target->ruby,
                                   .reader.cache.ruby = target->ruby,
                                   .weaver = {journal, target->space, target->ruby, settings->native_all}};
    if (stacker->wants_native) {
        stacker->main_stack_top = rt_handle_stack_top(&target->handle);
        rt_space_refresh(target->space);
    }
}

void rt_stacker_close(struct rt_stacker *stacker)
{
    rt_stack_reader_free(&stacker->reader);
    rt_native_stack_free(&stacker->native);
    rt_buffer_free(&stacker->kernel_text);
    rt_buffer_free(&stacker->pages);
    rt_free(stacker->interned);
}

void rt_stacker_copy_machine(struct rt_stacker *stacker, pid_t tid, struct rt_glimpse *glimpse)
{
    struct rt_frame_state state;
    if (!stacker->wants_native || !rt_machine_read_state(tid, &state))
        return;
    struct rt_machine_extent extent =
        rt_machine_extent(state.registers[RT_REGISTER_SP], stacker->main_stack_top,
                          rt_machine_thread_pointer(tid), glimpse->ruby.bounds.start);
    if (!rt_buffer_reserve(&stacker->pages, extent.size))
        return;
    struct rt_read reads[RT_MACHINE_LIMIT / RT_STACK_PAGE];
    size_t count = extent.size / RT_STACK_PAGE;
    for (size_t index = 0; index < count; index++)
        reads[index] = (struct rt_read){extent.start + index * RT_STACK_PAGE, RT_STACK_PAGE,
                                        stacker->pages.bytes + index * RT_STACK_PAGE};
    rt_memory_read_many(stacker->target->handle.member, reads, count);
    for (size_t index = 0; index < count; index++)
        if (!reads[index].is_done)
            memset(reads[index].into, 0, RT_STACK_PAGE);
    glimpse->machine =
        (struct rt_machine_stack){state, extent.start, (const uint8_t *)stacker->pages.bytes, extent.size};
}

static void unwind(struct rt_stacker *stacker, const struct rt_machine_stack *machine)
{
    stacker->native.depth = 0;
    stacker->native.is_complete = false;
    if (machine->state.known && !rt_unwind(stacker->target->space, machine, &stacker->native))
        stacker->journal->is_out_of_memory = true;
}

void rt_stacker_read_glimpse(struct rt_stacker *stacker, const struct rt_glimpse *glimpse)
{
    /* A thread's VM stack may lie in one of its machine stack's first frames, which last as long as it does.
     */
    const struct rt_stack_bounds *vm = &glimpse->ruby.bounds;
    struct rt_machine_stack machine = glimpse->machine;
    bool ends_at_vm = vm->start > machine.start && vm->start <= machine.start + machine.size;
    machine.still_from = ends_at_vm ? vm->end : UINT64_MAX;
    unwind(stacker, &machine);
    rt_buffer_clear(&stacker->kernel_text);
}

void rt_stacker_read_at_rest(struct rt_stacker *stacker, const struct rt_task *task)
{
    struct rt_machine_stack machine = {0};
    uint64_t stack_pointer;
    uint64_t program_counter;
    if (task && stacker->wants_native && rt_task_read_position(task, &stack_pointer, &program_counter)) {
        machine.state.registers[RT_REGISTER_SP] = stack_pointer;
        machine.state.registers[RT_REGISTER_PC] = program_counter;
        machine.state.known = 1 << RT_REGISTER_SP | 1 << RT_REGISTER_PC;
    }
    unwind(stacker, &machine);
    rt_buffer_clear(&stacker->kernel_text);
    if (task && stacker->kernel_names)
        rt_task_read_kernel_stack(task, &stacker->kernel_text);
}

enum rt_stack_fault rt_stacker_decode(struct rt_stacker *stacker, const struct rt_glimpse *glimpse)
{
    if (!stacker->target->ruby)
        return glimpse->is_unreadable ? RT_STACK_UNREADABLE : RT_STACK_WHOLE;
    if (glimpse->is_unreadable || !rt_stack_decode(&stacker->reader, &glimpse->ruby))
        return RT_STACK_UNREADABLE;
    return stacker->reader.has_unknown ? RT_STACK_HAS_UNKNOWN : RT_STACK_WHOLE;
}

static uint32_t intern_ruby(struct rt_stacker *stacker)
{
    struct rt_writer *writer = stacker->journal->writer;
    uint32_t stack = 0;
    if (RT_RESERVE(stacker->interned, stacker->interned_capacity, stacker->reader.depth)) {
        stacker->journal->is_out_of_memory = true;
        return 0;
    }
    for (size_t index = 0; index < stacker->reader.depth; index++) {
        const struct rt_site *site = &stacker->reader.sites[index];
        uint32_t method = rt_site_method(writer, site);
        struct rt_interned_frame *known = &stacker->interned[index];
        if (index >= stacker->interned_depth || known->frame.method != method ||
            known->frame.line != site->line) {
            *known = (struct rt_interned_frame){{method, site->line}, rt_site_push(writer, stack, site)};
            stacker->interned_depth = index + 1;
        }
        stack = known->stack;
    }
    return stack;
}

uint32_t rt_stacker_intern(struct rt_stacker *stacker, const struct rt_glimpse *glimpse)
{
    struct rt_writer *writer = stacker->journal->writer;
    uint32_t stack =
        !stacker->wants_native ? intern_ruby(stacker)
        : stacker->target->ruby
            ? rt_weave(&stacker->weaver, stacker->reader.sites, stacker->reader.depth, &stacker->native)
            : rt_native_intern(stacker->target->space, writer, &stacker->native);
    if (!glimpse->kernel_depth && !stacker->kernel_text.size)
        return stack;
    stack = stack ? stack : rt_journal_marker(stacker->journal, "[unknown]");
    return glimpse->kernel_depth
               ? rt_kernel_push(stacker->kernel_names, writer, stack, glimpse->kernel, glimpse->kernel_depth)
               : rt_kernel_push_text(writer, stack, rt_buffer_string(&stacker->kernel_text));
}
