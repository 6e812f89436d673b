#include "kernel/crowd.h"

#include "bpf_object.h"
#include "budget.h"
#include "ruby/threads.h"

struct rt_crowd_process {
    uint32_t serial;
    uint32_t program;
    struct rt_process row; /* its key is 0 unless it is a stray with events */
    struct rt_buffer command;
    struct rt_figure runtime;
    struct rt_roll roll;
    size_t thread_count;
    bool is_outsider;
    bool is_stray;
    bool is_described; /* as it is since its latest exec */
    bool is_paused;
    bool has_ended;
};

struct bequest {
    uint32_t heir;
    uint32_t index;
    struct rt_hit_slot slot;
};

/* With time to spare, since records aren't quite in the order of their times. */
static uint64_t expiry_from(uint64_t time)
{
    return time + UINT64_C(3) * RT_SLOT_LIFETIME;
}

static struct rt_tree *tree_of(const struct rt_crowd *crowd)
{
    return crowd->programs->tree;
}

static void *add(struct rt_crowd *crowd, struct rt_serials *serials, uint32_t serial, size_t size)
{
    void *item = rt_serials_add(serials, serial, size);
    tree_of(crowd)->journal->is_out_of_memory |= !item;
    return item;
}

/* Has the tree take in the process now, if it is still there: later, the pid could be a stranger's. */
static struct rt_target *find_target(struct rt_crowd *crowd, const struct rt_crowd_process *process)
{
    struct rt_tree *tree = tree_of(crowd);
    pid_t pid = (pid_t)process->row.pid;
    struct rt_member member;
    if (!process->is_outsider && !rt_tree_find(tree, pid) &&
        rt_bpf_look_up(crowd->programs->ring->members, pid, &member) && member.process == process->serial)
        rt_tree_add_child(tree, pid);
    return rt_tree_find(tree, pid);
}

static struct rt_crowd_process *meet_process(struct rt_crowd *crowd, const struct rt_hit_thread *record)
{
    struct rt_crowd_process *process = rt_serials_find(&crowd->processes, record->process);
    if (!process && (process = add(crowd, &crowd->processes, record->process, sizeof *process))) {
        process->row = (struct rt_process){0, record->pid, record->namespace_pid, record->parent_pid};
        process->is_outsider = record->is_outsider;
        const struct rt_target *target = find_target(crowd, process);
        const struct rt_target *kin =
            target ? target : rt_tree_find(tree_of(crowd), (pid_t)record->parent_pid);
        process->is_stray = !target;
        process->is_paused = kin ? kin->is_paused : !record->is_outsider && tree_of(crowd)->starts_paused;
    }
    if (process && process->program != record->program) {
        rt_programs_forget(crowd->programs, process->program, (pid_t)record->pid);
        process->program = record->program;
        process->is_described = false;
        process->runtime = (struct rt_figure){0};
        rt_programs_name_runtime(crowd->programs, record->ancestor, &process->runtime);
        rt_command_quote(record->arguments,
                         record->is_outsider ? strnlen(record->arguments, RT_COMM_SIZE)
                                             : sizeof record->arguments,
                         &process->command);
    }
    return process;
}

static void set_name(struct rt_crowd_thread *thread, const char *name)
{
    if (strncmp(thread->name, name, sizeof thread->name - 1) != 0)
        thread->entry = NULL;
    memcpy(thread->name, name, sizeof thread->name - 1);
}

void rt_crowd_meet(struct rt_crowd *crowd, const struct rt_hit_thread *record, uint64_t time)
{
    rt_programs_meet(crowd->programs, record, time);
    struct rt_crowd_process *process = meet_process(crowd, record);
    struct rt_crowd_thread *thread = rt_serials_find(&crowd->threads, record->head.thread);
    if (process && !thread && (thread = add(crowd, &crowd->threads, record->head.thread, sizeof *thread))) {
        thread->process = process;
        process->thread_count++;
    }
    if (!thread)
        return;
    thread->program = record->program;
    thread->pid = (pid_t)record->pid;
    thread->visitor = (struct rt_visitor){(pid_t)record->tid, (pid_t)record->namespace_tid};
    thread->tenant = 0;
    thread->entry = NULL;
    set_name(thread, record->name);
    struct bequest *bequest = rt_serials_find(&crowd->bequests, thread->serial);
    if (bequest) {
        thread->slots[bequest->index] = bequest->slot;
        rt_serials_remove(&crowd->bequests, bequest);
    }
}

void rt_crowd_take_bequest(struct rt_crowd *crowd, const struct rt_crowd_thread *parent,
                           const struct rt_hit_bequest *record, uint64_t time)
{
    struct bequest *bequest = add(crowd, &crowd->bequests, (uint32_t)record->heir, sizeof *bequest);
    if (!bequest)
        return;
    bequest->index = record->head.slot % RT_SLOT_COUNT;
    bequest->slot = parent->slots[bequest->index];
    bequest->slot.ruby_thread = 0;
    bequest->slot.expiry = expiry_from(time);
}

void rt_crowd_take_stack(struct rt_crowd *crowd, struct rt_crowd_thread *thread,
                         const struct rt_hit_stack *record, uint64_t time)
{
    const struct rt_bpf_sample *sample = (const void *)(record + 1);
    struct rt_hit_slot *slot = &thread->slots[record->head.slot % RT_SLOT_COUNT];
    slot->expiry = expiry_from(time);
    slot->stack = rt_programs_name_stack(crowd->programs, thread->program, record, &slot->is_lost);
    /* A child of vfork isn't the Ruby thread whose memory it borrows. */
    const struct rt_ruby *ruby = rt_programs_ruby(crowd->programs, thread->program);
    struct rt_ruby_thread fields;
    slot->ruby_thread = ruby && ruby->pid == thread->pid ? sample->thread : 0;
    slot->migrates = slot->ruby_thread && rt_has(ruby->layout.thread_is_dedicated) &&
                     rt_ruby_read_thread(ruby, slot->ruby_thread, &fields) && !fields.is_dedicated;
    set_name(thread, record->name);
}

/* Empty if it was never known. */
static struct rt_figure runtime_of(const struct rt_crowd *crowd, struct rt_crowd_process *process)
{
    rt_programs_name_runtime(crowd->programs, process->program, &process->runtime);
    return process->runtime;
}

static void describe_stray(struct rt_crowd *crowd, struct rt_crowd_process *process)
{
    struct rt_tree *tree = tree_of(crowd);
    struct rt_figure runtime = runtime_of(crowd, process);
    struct rt_process row = process->row;
    row.command = (struct rt_text){process->command.bytes, process->command.size};
    row.runtime = rt_text_of(runtime.text);
    tree->recorded += !row.key;
    process->row.key = rt_writer_process(tree->journal->writer, &row);
    process->roll.journal = tree->journal;
    process->roll.process = process->row.key;
}

static struct rt_roll *roll_of(struct rt_crowd *crowd, struct rt_crowd_process *process)
{
    struct rt_target *target =
        process->is_stray ? NULL : rt_tree_find(tree_of(crowd), (pid_t)process->row.pid);
    process->is_stray = !target;
    if (!target)
        describe_stray(crowd, process);
    else if (!process->is_described || !target->is_enlisted)
        rt_tree_tell_program(target, &process->command, runtime_of(crowd, process));
    process->is_described = true;
    return target ? &target->roll : &process->roll;
}

static struct rt_roll_entry *visit(struct rt_crowd_thread *thread, uint64_t time)
{
    struct rt_visitor visitor = thread->visitor;
    thread->visited_as = visitor.address;
    if (visitor.address && !visitor.migrates && visitor.address != thread->tenant) {
        visitor.predecessor = thread->tenant;
        thread->tenant = visitor.address;
    }
    return rt_roll_visit(thread->roll, &visitor, time);
}

uint32_t rt_crowd_key(struct rt_crowd *crowd, struct rt_crowd_thread *thread, uint64_t time)
{
    if (thread->process->is_paused)
        return 0;
    struct rt_roll_entry *entry = thread->entry;
    if (!entry || thread->visited_as != thread->visitor.address ||
        !rt_roll_fits(entry, &thread->visitor, time)) {
        thread->roll = roll_of(crowd, thread->process);
        entry = visit(thread, time);
        if (entry && !entry->was_held)
            rt_roll_name(entry, rt_text_of(thread->name), false);
    }
    thread->entry = entry;
    thread->has_events = true;
    if (!entry)
        return 0;
    entry->end = RT_MAX(entry->end, time);
    return rt_roll_key(thread->roll, entry);
}

static void remove_process(struct rt_crowd *crowd, struct rt_crowd_process *process)
{
    rt_buffer_free(&process->command);
    rt_serials_remove(&crowd->processes, process);
}

static void close_if_over(struct rt_crowd *crowd, struct rt_crowd_process *process, uint64_t time)
{
    if (!process->has_ended || process->thread_count)
        return;
    rt_programs_forget(crowd->programs, process->program, (pid_t)process->row.pid);
    if (process->row.key) {
        rt_roll_settle(&process->roll, true);
        rt_writer_event(
            process->roll.journal->writer,
            &(struct rt_event){RT_EVENT_PROCESS_EXIT, 0, time, .process_exit.process = process->row.key});
    }
    remove_process(crowd, process);
}

void rt_crowd_end_thread(struct rt_crowd *crowd, struct rt_crowd_thread *thread, uint64_t time)
{
    struct rt_crowd_process *process = thread->process;
    struct rt_target *target = process->is_stray ? NULL : rt_tree_find(tree_of(crowd), thread->pid);
    rt_roll_note_task_death(target ? &target->roll : &process->roll, thread->visitor.namespace_tid, time);
    process->thread_count--;
    rt_serials_remove(&crowd->threads, thread);
    close_if_over(crowd, process, time);
}

void rt_crowd_end_process(struct rt_crowd *crowd, uint32_t serial, uint64_t time)
{
    struct rt_crowd_process *process = rt_serials_find(&crowd->processes, serial);
    if (process) {
        process->has_ended = true;
        close_if_over(crowd, process, time);
    }
}

void rt_crowd_note_pause(struct rt_crowd *crowd, const struct rt_target *target)
{
    for (size_t index = 0; index < crowd->processes.count; index++) {
        struct rt_crowd_process *process = crowd->processes.items[index];
        if (!process->is_stray && process->row.pid == (uint32_t)target->handle.pid)
            process->is_paused = target->is_paused;
    }
}

void rt_crowd_let_go(struct rt_crowd *crowd, const struct rt_target *target)
{
    for (size_t index = 0; index < crowd->threads.count; index++) {
        struct rt_crowd_thread *thread = crowd->threads.items[index];
        if (!target || thread->roll == &target->roll)
            thread->entry = NULL;
    }
}

void rt_crowd_settle(struct rt_crowd *crowd, bool is_final)
{
    rt_crowd_let_go(crowd, NULL);
    for (size_t index = 0; index < crowd->processes.count; index++) {
        struct rt_crowd_process *process = crowd->processes.items[index];
        if (process->row.key)
            rt_roll_settle(&process->roll, is_final);
    }
}

void rt_crowd_begin_epoch(struct rt_crowd *crowd, uint64_t read_until)
{
    struct rt_writer *writer = tree_of(crowd)->journal->writer;
    for (size_t index = 0; index < crowd->threads.count; index++) {
        struct rt_crowd_thread *thread = crowd->threads.items[index];
        for (struct rt_hit_slot *slot = thread->slots; slot < thread->slots + RT_SLOT_COUNT; slot++)
            slot->stack = slot->expiry > read_until ? rt_writer_carry_stack(writer, slot->stack) : 0;
    }
    for (size_t index = crowd->bequests.count; index--;) {
        struct bequest *bequest = crowd->bequests.items[index];
        if (bequest->slot.expiry > read_until)
            bequest->slot.stack = rt_writer_carry_stack(writer, bequest->slot.stack);
        else
            rt_serials_remove(&crowd->bequests, bequest);
    }
}

void rt_crowd_free(struct rt_crowd *crowd)
{
    while (crowd->processes.count)
        remove_process(crowd, crowd->processes.items[0]);
    rt_serials_free(&crowd->processes);
    rt_serials_free(&crowd->threads);
    rt_serials_free(&crowd->bequests);
}
