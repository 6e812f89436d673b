#include "kernel/programs.h"

#include "bpf_object.h"
#include "budget.h"
#include "ruby/discover.h"
#include "sampler/bpf_copy.h"
#include "units.h"

#include <bpf/bpf.h>
#include <errno.h>

/* A Ruby runs its script a few milliseconds after it can first be read. */
static const uint64_t first_look_interval = 250 * RT_MICROSECOND;
static const uint64_t last_look_interval = RT_SECOND;
static const uint64_t time_to_load_libraries = 4 * RT_MILLISECOND;
/* After this, a program named ruby that shows no VM is taken for native code. */
static const uint64_t time_to_become_ruby = 2 * RT_SECOND;

struct program {
    uint32_t serial;
    pid_t pid;
    struct rt_target view; /* its handle is of no process if it was gone too soon */
    struct rt_stacker stacker;
    struct rt_start_signs signs;
    bool awaits_ruby;
    bool is_outsider;
    uint64_t met_at;
    uint64_t next_look; /* UINT64_MAX for never */
};

static void remove_program(struct rt_programs *programs, struct program *program)
{
    bpf_map_delete_elem(programs->ring->programs, &program->serial);
    rt_stacker_close(&program->stacker);
    rt_ruby_free(program->view.ruby);
    rt_space_close(program->view.space);
    rt_handle_close(&program->view.handle);
    rt_serials_remove(&programs->all, program);
}

void rt_programs_free(struct rt_programs *programs)
{
    while (programs->all.count)
        remove_program(programs, programs->all.items[0]);
    rt_serials_free(&programs->all);
    rt_code_log_close(&programs->code_log);
}

/* Tells the kernel's side what to copy, and readies the decoding. Native stacks of a Ruby that is starting
 * aren't worth it: loading its symbols would take longer than the start. */
static void describe(struct rt_programs *programs, struct program *program)
{
    const struct rt_settings *settings = programs->ring->settings;
    const struct rt_ruby *ruby = program->view.ruby;
    struct rt_bpf_target target = ruby ? rt_bpf_describe_ruby(ruby) : (struct rt_bpf_target){0};
    target.id = program->serial;
    target.main_stack_top = ruby ? settings->native : !program->awaits_ruby;
    bpf_map_update_elem(programs->ring->programs, &program->serial, &target, BPF_ANY);
    if (program->awaits_ruby)
        return;
    rt_stacker_close(&program->stacker);
    rt_stacker_open(&program->stacker, settings, &program->view, programs->kernel_names);
}

static void schedule(struct rt_programs *programs, struct program *program, uint64_t now)
{
    uint64_t age = now - program->met_at;
    uint64_t wait = first_look_interval + (program->awaits_ruby ? age / 64 : age / 2);
    /* Any program may load a Ruby one day, but there are too many outsiders to keep asking. */
    bool is_settled =
        program->view.ruby || (program->is_outsider && !program->awaits_ruby && age > time_to_become_ruby);
    program->next_look = is_settled ? UINT64_MAX : now + RT_MIN(wait, last_look_interval);
    programs->next_look = RT_MIN(programs->next_look, program->next_look);
}

static void look_for_ruby(struct rt_programs *programs, struct program *program, uint64_t now)
{
    struct rt_target *view = &program->view;
    struct rt_error cause;
    if (program->awaits_ruby && !program->signs.pid)
        program->signs = rt_ruby_start_signs(&view->handle);
    int result = program->awaits_ruby && !rt_ruby_may_have_started(&program->signs)
                     ? -EAGAIN
                     : rt_ruby_discover(&view->handle, programs->tree->layout, &view->ruby, &cause);
    if (!rt_handle_is_same_program(&view->handle)) {
        rt_ruby_free(view->ruby);
        view->ruby = NULL;
        program->next_look = UINT64_MAX;
        return;
    }
    bool may_come = (result == -EAGAIN || result == -ENOENT) && now < program->met_at + time_to_become_ruby;
    if (!result || (program->awaits_ruby && !may_come)) {
        program->awaits_ruby = false;
        describe(programs, program);
    }
    schedule(programs, program, now);
}

/* Without the code log, a brief program's stacks can be named only if its libraries were seen in time. */
static void look(struct rt_programs *programs, struct program *program, uint64_t now)
{
    if (program->awaits_ruby || now > program->met_at + time_to_load_libraries)
        look_for_ruby(programs, program, now);
    else if (programs->code_log.pid || rt_space_refresh(program->view.space))
        schedule(programs, program, now);
    else
        program->next_look = UINT64_MAX;
}

/* By now the pid may be a stranger's, or the process may run another program. */
static bool open_handle(const struct rt_programs *programs, struct rt_handle *handle,
                        const struct rt_hit_thread *thread)
{
    struct rt_member member;
    pid_t pid = (pid_t)thread->owner_pid;
    if (rt_bpf_look_up(programs->ring->members, pid, &member) && member.program == thread->program) {
        if (!rt_handle_open(handle, pid, NULL) && rt_handle_stack_top(handle) == thread->stack_top)
            return true;
        rt_handle_close(handle);
    }
    *handle = (struct rt_handle){.directory = -1, .program = -1, .member_directory = -1};
    return false;
}

void rt_programs_meet(struct rt_programs *programs, const struct rt_hit_thread *thread, uint64_t now)
{
    if (!thread->stack_top || rt_serials_find(&programs->all, thread->program))
        return;
    struct program *program = rt_serials_add(&programs->all, thread->program, sizeof *program);
    programs->tree->journal->is_out_of_memory |= !program;
    if (!program)
        return;
    program->pid = (pid_t)thread->owner_pid;
    program->view.tree = programs->tree;
    program->next_look = UINT64_MAX;
    bool is_there = open_handle(programs, &program->view.handle, thread);
    program->view.space = rt_space_open(&program->view.handle);
    if (!program->view.space) {
        remove_program(programs, program);
        return;
    }
    if (!is_there) {
        rt_stacker_open(&program->stacker, programs->ring->settings, &program->view, programs->kernel_names);
        return;
    }
    const struct rt_ruby *ancestor = rt_programs_ruby(programs, thread->ancestor);
    program->view.ruby = ancestor ? rt_ruby_of_fork(ancestor, program->view.handle.pid) : NULL;
    program->awaits_ruby = !ancestor && rt_handle_is_named_ruby(&program->view.handle);
    program->is_outsider = thread->is_outsider;
    program->met_at = now;
    describe(programs, program);
    /* One that was there before has had the time to load a Ruby under any name. */
    bool is_old = thread->program >= RT_RECORDER_SERIALS ||
                  (thread->ancestor && !rt_serials_find(&programs->all, thread->ancestor));
    if (program->awaits_ruby || is_old)
        look_for_ruby(programs, program, now);
    else
        schedule(programs, program, now);
}

int rt_programs_admit(struct rt_programs *programs, const struct rt_handle *process, struct rt_member *member,
                      uint64_t now)
{
    int result = rt_hit_ring_admit(programs->ring, process, member);
    if (!result && member->awaits_exec)
        rt_code_log_open(&programs->code_log, process);
    else if (!result)
        rt_programs_meet(programs,
                         &(struct rt_hit_thread){.stack_top = rt_handle_stack_top(process),
                                                 .program = member->program,
                                                 .owner_pid = member->owner_pid,
                                                 .is_outsider = member->is_outsider},
                         now);
    return result;
}

void rt_programs_forget(struct rt_programs *programs, uint32_t serial, pid_t pid)
{
    struct program *program = rt_serials_find(&programs->all, serial);
    if (program && program->pid == pid)
        remove_program(programs, program);
}

const struct rt_ruby *rt_programs_ruby(const struct rt_programs *programs, uint32_t serial)
{
    const struct program *program = rt_serials_find(&programs->all, serial);
    return program ? program->view.ruby : NULL;
}

void rt_programs_name_runtime(const struct rt_programs *programs, uint32_t serial, struct rt_figure *name)
{
    const struct program *program = rt_serials_find(&programs->all, serial);
    if (program && !program->awaits_ruby && program->view.handle.pid)
        *name = rt_runtime_name(program->view.ruby);
}

uint64_t rt_programs_look(struct rt_programs *programs, uint64_t now)
{
    rt_code_log_read(&programs->code_log);
    if (now < programs->next_look)
        return programs->next_look;
    programs->next_look = UINT64_MAX;
    for (size_t index = 0; index < programs->all.count; index++) {
        struct program *program = programs->all.items[index];
        if (now >= program->next_look)
            look(programs, program, now);
        programs->next_look = RT_MIN(programs->next_look, program->next_look);
    }
    return programs->next_look;
}

void rt_programs_settle(struct rt_programs *programs)
{
    for (size_t index = programs->all.count; index--;) {
        struct program *program = programs->all.items[index];
        /* Its last stacks may be in the ring still, so it goes only at the second asking. */
        if (program->view.is_gone) {
            remove_program(programs, program);
            continue;
        }
        program->view.is_gone = !rt_handle_is_same_program(&program->view.handle);
        rt_cache_forget_provisional(&program->stacker.reader.cache);
    }
}

void rt_programs_begin_epoch(struct rt_programs *programs)
{
    for (size_t index = 0; index < programs->all.count; index++)
        ((struct program *)programs->all.items[index])->stacker.interned_depth = 0;
}

/* A marker for the user's side, with the kernel's frames if there are any. */
static uint32_t mark(const struct rt_programs *programs, const char *name, const struct rt_glimpse *glimpse)
{
    struct rt_journal *journal = programs->tree->journal;
    return rt_kernel_push(programs->kernel_names, journal->writer, rt_journal_marker(journal, name),
                          glimpse->kernel, glimpse->kernel_depth);
}

/* A stack that stops short of its entry point is a loss only if the process took its libraries with it. */
static bool lacks_native_frames(const struct program *program)
{
    return program->stacker.wants_native && !program->stacker.native.is_complete &&
           !rt_handle_is_same_program(&program->view.handle);
}

uint32_t rt_programs_name_stack(struct rt_programs *programs, uint32_t serial,
                                const struct rt_hit_stack *record, bool *is_lost)
{
    struct program *program = rt_serials_find(&programs->all, serial);
    const struct rt_bpf_sample *sample = (const void *)(record + 1);
    struct rt_glimpse glimpse = rt_bpf_glimpse(sample);
    glimpse.ruby.is_between_steps = true;
    bool knew_ruby = sample->flags & RT_SAMPLE_KNOWS_RUBY;
    *is_lost = !program || (knew_ruby && !program->view.ruby);
    if (*is_lost)
        return mark(programs, "[unknown]", &glimpse);
    if (program->awaits_ruby || (!knew_ruby && (program->view.ruby || !sample->extent.size)))
        return mark(programs, "[startup]", &glimpse);
    if (!sample->bounds.start && !sample->extent.size)
        return mark(programs, "[native]", &glimpse);
    struct rt_stacker *stacker = &program->stacker;
    rt_stacker_read_glimpse(stacker, &glimpse);
    if (lacks_native_frames(program) &&
        rt_code_log_tell(&programs->code_log, program->pid, sample->time, program->view.space))
        rt_stacker_read_glimpse(stacker, &glimpse);
    for (size_t index = 1; index < stacker->native.depth; index++)
        if (!rt_may_be_code(&record->code, stacker->native.frames[index].address))
            programs->ring->state->scattered[serial % RT_CODE_VERSIONS] = serial;
    enum rt_stack_fault fault = rt_stacker_decode(stacker, &glimpse);
    *is_lost = fault != RT_STACK_WHOLE || lacks_native_frames(program);
    if (fault == RT_STACK_UNREADABLE)
        return mark(programs, "[unknown]", &glimpse);
    return stacker->wants_native || stacker->reader.depth ? rt_stacker_intern(stacker, &glimpse)
                                                          : mark(programs, "[native]", &glimpse);
}
