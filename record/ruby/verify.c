#include "ruby/verify.h"

#include "budget.h"
#include "ruby/classes.h"
#include "ruby/code.h"

enum {
    FRAMES_TO_CHECK = 3,
    CLASS_OF_OBJECT = 8
};

bool rt_verify_is_vm(const struct rt_ruby *ruby, uint64_t address)
{
    uint64_t thread =
        rt_is_pointer(address) ? rt_memory_word(ruby->pid, address + ruby->layout.vm_main_thread) : 0;
    return rt_is_pointer(thread) && rt_memory_word(ruby->pid, thread + ruby->layout.thread_vm) == address &&
           rt_memory_word(ruby->pid, rt_memory_word(ruby->pid, thread + ruby->layout.thread_context) +
                                         ruby->layout.context_thread) == thread;
}

static bool contains(const struct rt_addresses *addresses, uint64_t address)
{
    for (size_t index = 0; index < addresses->count; index++)
        if (addresses->list[index] == address)
            return true;
    return false;
}

static const char *check_lists(const struct rt_ruby *ruby, uint64_t main_thread,
                               struct rt_scheduler *scheduler, struct rt_addresses *threads)
{
    if (!rt_scheduler_read(scheduler, ruby))
        return "the list of Ractors or the GVL's queue";
    if (!rt_scheduler_list_threads(scheduler, ruby, threads) || !contains(threads, main_thread))
        return "the list of threads";
    /* A walk takes time, and threads come and go. */
    const struct rt_ractor *ractor = &scheduler->ractors[0];
    if (!ractor->thread_count || ractor->thread_count > threads->count * 2 + 2)
        return "the number of threads";
    struct rt_ruby_thread thread;
    if (ractor->owner && !rt_ruby_read_thread(ruby, ractor->owner, &thread))
        return "the GVL's owner";
    if (scheduler->waiters.count && !rt_ruby_read_thread(ruby, scheduler->waiters.list[0], &thread))
        return "the GVL's queue";
    return NULL;
}

const char *rt_verify_threads(struct rt_ruby *ruby, struct rt_ruby_thread *main_thread)
{
    const struct rt_layout *layout = &ruby->layout;
    if (!rt_ruby_read_thread(ruby, rt_ruby_main_thread(ruby), main_thread))
        return "the main thread";
    /* Any value would pass for a status, but the fields that come right after it can be checked: the thread's
     * group and, up to 3.1, its place in the GVL's queue. */
    struct rt_struct group;
    uint32_t status = layout->thread_status / 8;
    if (!rt_object_read(ruby, main_thread->group, &group) || !rt_object_is(ruby, &group, layout->type_data) ||
        main_thread->is_killed || status >= layout->thread_blocking_region ||
        layout->thread_blocking_region >= layout->thread_group ||
        (!rt_has(layout->thread_native) && status + 8 > layout->thread_waiter_node))
        return "the main thread's status";
    ruby->main_ractor = main_thread->ractor;

    struct rt_scheduler scheduler = {0};
    struct rt_addresses threads = {0};
    const char *misfit = check_lists(ruby, main_thread->address, &scheduler, &threads);
    rt_scheduler_free(&scheduler);
    rt_free(threads.list);
    return misfit;
}

static const char *check_frame(struct rt_ruby *ruby, const struct rt_struct *frame, bool is_oldest)
{
    const struct rt_layout *layout = &ruby->layout;
    uint64_t magic = rt_memory_word(ruby->pid, rt_struct_word(frame, layout->frame_ep)) & layout->magic_mask;
    if (is_oldest ? magic != layout->magic_dummy : !(magic & 1))
        return "the kinds of frames";
    uint64_t iseq = rt_struct_word(frame, layout->frame_iseq);
    uint64_t pc = rt_struct_word(frame, layout->frame_pc);
    if (magic == layout->magic_cfunc || magic == layout->magic_ifunc ||
        (magic == layout->magic_dummy && (!is_oldest || !iseq)))
        return NULL;
    struct rt_code *code = rt_code_read(ruby, iseq, 0);
    bool fits = code && (is_oldest || (pc >= code->instructions.start && pc <= code->instructions.end));
    rt_code_free(code);
    return fits ? NULL : "the code that frames run";
}

const char *rt_verify_stack(struct rt_ruby *ruby, const struct rt_ruby_thread *main_thread)
{
    const struct rt_layout *layout = &ruby->layout;
    uint64_t start = rt_memory_word(ruby->pid, main_thread->context + layout->context_stack);
    uint64_t end = start + rt_memory_word(ruby->pid, main_thread->context + layout->context_stack_size) * 8;
    uint64_t newest = rt_memory_word(ruby->pid, main_thread->context + layout->context_frame);
    if (!rt_is_pointer(start) || newest <= start || newest >= end || (end - newest) % layout->frame_size)
        return "the main thread's stack";
    /* The oldest frames hold still while the thread runs; the newest never does. */
    const char *misfit = NULL;
    for (uint64_t index = 1;
         !misfit && index <= FRAMES_TO_CHECK && (index == 1 || end - index * layout->frame_size > newest);
         index++) {
        struct rt_struct frame;
        rt_struct_read(&frame, ruby->pid, end - index * layout->frame_size, layout->frame_size);
        misfit = check_frame(ruby, &frame, index == 1);
    }
    return misfit;
}

static bool owner_is(struct rt_ruby *ruby, uint64_t owner, const char *expected)
{
    struct rt_name name = {0};
    bool matches = rt_name_add_owner(ruby, &name, owner) == RT_OWNER_NAMED &&
                   strcmp(rt_buffer_string(&name.bytes), expected) == 0;
    rt_buffer_free(&name.bytes);
    return matches;
}

bool rt_verify_class_names(struct rt_ruby *ruby, const struct rt_ruby_thread *main_thread)
{
    uint64_t class = rt_memory_word(ruby->pid, main_thread->group + CLASS_OF_OBJECT);
    return owner_is(ruby, class, "ThreadGroup#") &&
           owner_is(ruby, rt_memory_word(ruby->pid, class + CLASS_OF_OBJECT), "ThreadGroup.");
}

bool rt_verify_thread_names(const struct rt_ruby *ruby, const struct rt_ruby_thread *main_thread)
{
    struct rt_struct name;
    return rt_has(ruby->layout.thread_name) &&
           (main_thread->name == ruby->layout.nil || (rt_object_read(ruby, main_thread->name, &name) &&
                                                      rt_object_is(ruby, &name, ruby->layout.type_string)));
}
