#include "ruby/threads.h"

#include "budget.h"
#include "ruby/objects.h"

enum {
    LIST_LIMIT = 1 << 16,
    STATUS_BITS = 2,
    FEW_WAITERS = 8
};

/* Ruby's lists are circular and doubly linked, through a node in each member. */
struct node {
    uint64_t next;
    uint64_t previous;
};

uint64_t rt_ruby_main_thread(const struct rt_ruby *ruby)
{
    return rt_memory_word(ruby->pid, ruby->vm + ruby->layout.vm_main_thread);
}

bool rt_ruby_read_thread(const struct rt_ruby *ruby, uint64_t address, struct rt_ruby_thread *thread)
{
    const struct rt_layout *layout = &ruby->layout;
    struct rt_struct fields;
    if (!rt_struct_read(
            &fields, ruby->pid, address,
            RT_SPAN_OF(layout->thread_group, layout->thread_blocking_region, layout->thread_name)) ||
        rt_struct_word(&fields, layout->thread_vm) != ruby->vm)
        return false;
    unsigned status = rt_struct_bits(&fields, layout->thread_status, STATUS_BITS);
    *thread = (struct rt_ruby_thread){
        .address = address,
        .context = rt_struct_word(&fields, layout->thread_context),
        .ractor = rt_struct_word(&fields, layout->thread_ractor),
        .native = rt_has(layout->thread_native) ? rt_struct_word(&fields, layout->thread_native) : address,
        .name = rt_struct_word(&fields, layout->thread_name),
        .group = rt_struct_word(&fields, layout->thread_group),
        .is_dedicated =
            !rt_has(layout->thread_is_dedicated) || rt_struct_bits(&fields, layout->thread_is_dedicated, 1),
        .is_killed = status == layout->status_killed,
        .wants_gvl =
            status == layout->status_runnable && !rt_struct_word(&fields, layout->thread_blocking_region),
    };
    return true;
}

uint64_t rt_ruby_pthread(const struct rt_ruby *ruby, const struct rt_ruby_thread *thread)
{
    return thread->native ? rt_memory_word(ruby->pid, thread->native + ruby->layout.native_pthread) : 0;
}

pid_t rt_ruby_tid(const struct rt_ruby *ruby, const struct rt_ruby_thread *thread)
{
    uint64_t pthread = rt_ruby_pthread(ruby, thread);
    pid_t tid = 0;
    return pthread && rt_memory_read(ruby->pid, pthread + ruby->tid_offset, &tid, sizeof tid) && tid > 0 ? tid
                                                                                                         : 0;
}

bool rt_ruby_is_in_c_method(struct rt_ruby *ruby, uint64_t thread, const char *name)
{
    const struct rt_layout *layout = &ruby->layout;
    uint64_t context = rt_memory_word(ruby->pid, thread + layout->thread_context);
    struct rt_struct frame;
    uint64_t environment[3]; /* the method entry comes first, and the flags last */
    if (!rt_struct_read(&frame, ruby->pid, rt_memory_word(ruby->pid, context + layout->context_frame),
                        layout->frame_size) ||
        rt_struct_word(&frame, layout->frame_iseq) ||
        !rt_memory_read(ruby->pid, rt_struct_word(&frame, layout->frame_ep) - 16, environment,
                        sizeof environment) ||
        (environment[2] & layout->magic_mask) != layout->magic_cfunc)
        return false;
    uint64_t definition = rt_memory_word(ruby->pid, environment[0] + layout->entry_definition);
    return rt_id_is(ruby, rt_memory_word(ruby->pid, definition + layout->definition_name), name);
}

void rt_scheduler_free(struct rt_scheduler *scheduler)
{
    rt_free(scheduler->ractors);
    rt_free(scheduler->waiters.list);
    *scheduler = (struct rt_scheduler){0};
}

/* Appends the members of the list whose head is at `head`. */
static bool walk(const struct rt_ruby *ruby, uint64_t head, uint64_t first, uint32_t node_offset,
                 struct rt_addresses *members)
{
    uint64_t previous = head;
    for (uint64_t address = first; address != head;) {
        struct node node;
        if (members->count == LIST_LIMIT || !rt_is_pointer(address) ||
            !rt_memory_read(ruby->pid, address, &node, sizeof node) || node.previous != previous ||
            RT_RESERVE(members->list, members->capacity, members->count + 1))
            return false;
        members->list[members->count++] = address - node_offset;
        previous = address;
        address = node.next;
    }
    return true;
}

static void mix_in(uint64_t *digest, uint64_t one, uint64_t two, uint64_t three)
{
    *digest = rt_hash((const uint64_t[]){*digest, one, two, three}, 4 * sizeof(uint64_t));
}

static bool read_ractors(struct rt_scheduler *scheduler, const struct rt_ruby *ruby)
{
    const struct rt_layout *layout = &ruby->layout;
    size_t span = RT_SPAN_OF(rt_has(layout->ractor_node) ? layout->ractor_node + 8 : RT_ABSENT,
                             layout->ractor_threads + 8, layout->ractor_thread_count,
                             layout->ractor_gvl_owner, layout->ractor_gvl_waiters + 8);
    scheduler->ractor_count = 0;
    scheduler->threads_digest = scheduler->waiters_digest = 0;
    /* The main Ractor is the first in the VM's list. */
    for (uint64_t address = ruby->main_ractor;;) {
        struct rt_struct fields;
        if (scheduler->ractor_count == LIST_LIMIT || !rt_struct_read(&fields, ruby->pid, address, span) ||
            RT_RESERVE(scheduler->ractors, scheduler->ractor_capacity, scheduler->ractor_count + 1))
            return false;
        /* With the link back, a list that runs in a circle ends the first time round. */
        if (scheduler->ractor_count &&
            (address == ruby->main_ractor ||
             rt_struct_word(&fields, layout->ractor_node + 8) !=
                 scheduler->ractors[scheduler->ractor_count - 1].address + layout->ractor_node))
            return false;
        struct rt_ractor ractor = {address, rt_struct_word(&fields, layout->ractor_gvl_owner),
                                   rt_struct_word(&fields, layout->ractor_threads),
                                   rt_struct_word(&fields, layout->ractor_gvl_waiters),
                                   rt_struct_u32(&fields, layout->ractor_thread_count)};
        scheduler->ractors[scheduler->ractor_count++] = ractor;
        mix_in(&scheduler->threads_digest, ractor.thread_count, ractor.first_thread,
               rt_struct_word(&fields, layout->ractor_threads + 8));
        mix_in(&scheduler->waiters_digest, ractor.owner, ractor.first_waiter,
               rt_struct_word(&fields, layout->ractor_gvl_waiters + 8));
        uint64_t next = rt_struct_word(&fields, layout->ractor_node);
        if (!rt_has(layout->ractor_node) || next == ruby->vm + layout->vm_ractors)
            return true;
        address = next - layout->ractor_node;
    }
}

/* A thread that has finished its IO or its sleep keeps that status until it has the GVL again. Only the queue
 * shows that it is waiting. */
static bool read_waiters(struct rt_scheduler *scheduler, const struct rt_ruby *ruby)
{
    if (scheduler->waiters.count > FEW_WAITERS &&
        scheduler->waiters_digest == scheduler->listed_waiters_digest)
        return true;
    scheduler->waiters.count = 0;
    scheduler->listed_waiters_digest = 0;
    for (const struct rt_ractor *ractor = scheduler->ractors;
         ractor < scheduler->ractors + scheduler->ractor_count; ractor++)
        if (!walk(ruby, ractor->address + ruby->layout.ractor_gvl_waiters, ractor->first_waiter,
                  ruby->layout.thread_waiter_node, &scheduler->waiters))
            return false;
    scheduler->listed_waiters_digest = scheduler->waiters_digest;
    return true;
}

bool rt_scheduler_read(struct rt_scheduler *scheduler, const struct rt_ruby *ruby)
{
    for (int attempt = 0; attempt < 3; attempt++)
        if (read_ractors(scheduler, ruby) && read_waiters(scheduler, ruby))
            return true;
    return false;
}

bool rt_scheduler_list_threads(const struct rt_scheduler *scheduler, const struct rt_ruby *ruby,
                               struct rt_addresses *threads)
{
    threads->count = 0;
    for (const struct rt_ractor *ractor = scheduler->ractors;
         ractor < scheduler->ractors + scheduler->ractor_count; ractor++)
        if (!walk(ruby, ractor->address + ruby->layout.ractor_threads, ractor->first_thread,
                  ruby->layout.thread_node, threads))
            return false;
    return true;
}

static uint64_t owner_for(const struct rt_scheduler *scheduler, const struct rt_ruby_thread *thread)
{
    for (size_t index = 0; index < scheduler->ractor_count; index++)
        if (scheduler->ractors[index].address == thread->ractor)
            return scheduler->ractors[index].owner;
    return 0;
}

bool rt_scheduler_holds_gvl(const struct rt_scheduler *scheduler, const struct rt_ruby_thread *thread)
{
    return owner_for(scheduler, thread) == thread->address;
}

bool rt_scheduler_waits_for_gvl(const struct rt_scheduler *scheduler, const struct rt_ruby_thread *thread)
{
    for (size_t index = 0; index < scheduler->waiters.count; index++)
        if (scheduler->waiters.list[index] == thread->address)
            return true;
    /* One that was made to yield joins the queue only after the next has taken over. */
    uint64_t owner = owner_for(scheduler, thread);
    return thread->wants_gvl && owner && owner != thread->address;
}
