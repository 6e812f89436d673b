/* What a tap's BPF program includes. One hit is:
 *
 *     struct rt_member *member = rt_member_enter();
 *     if (!member)
 *         return 0;
 *     record.head.slot = rt_note_stack(context, member);
 *     rt_send(member, &record.head, sizeof record);
 *     rt_member_leave(member);
 */
#ifndef RT_BPF_HITS_BPF_H
#define RT_BPF_HITS_BPF_H

#include "member.bpf.h"
#include "stack_hash.bpf.h"

#include <asm/unistd.h>
#include <linux/mman.h>

enum {
    SURVEYS_AT_A_FORK = 32
};

struct stack_note {
    struct rt_hit_stack preface;
    struct rt_bpf_sample sample;
    __u64 hash; /* 0 if the stack can't be told from others */
};

/* For the start of every system call. A library may come to lie where another did, and then equal addresses
 * are no longer equal stacks. */
static __always_inline void note_new_code(const struct pt_regs *registers, __u64 number)
{
    if (number != __NR_mmap || !(registers->dx & PROT_EXEC))
        return;
    struct rt_hit_state *state = rt_hit_state();
    const struct rt_member *member = rt_member_of_current();
    if (state && member)
        __sync_fetch_and_add(&state->code_versions[wrap(member->program, RT_CODE_VERSIONS)], 1);
}

/* Finds the current thread's stacks, and their hash. Returns -1 if it has no user side. */
__noinline int rt_survey_stacks(struct stack_note *note)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct rt_member *member = bpf_task_storage_get(&hit_members, task, 0, 0);
    struct hash_scratch *scratch = find_scratch();
    const struct pt_regs *registers = (const struct pt_regs *)bpf_task_pt_regs(task);
    const struct rt_hit_state *state = rt_hit_state();
    if (!note || !member || !scratch || !state || (task->flags & TASK_IS_KERNEL) || !registers->sp)
        return -1;
    refresh_target(member);
    const struct rt_bpf_target *target = &member->target;
    struct rt_bpf_sample *sample = &note->sample;
    sample->target = target->id;
    if (target->vm) {
        describe_thread(target, task->thread.fsbase, sample);
        sample->flags |= RT_SAMPLE_KNOWS_RUBY;
    }
    sample->time = bpf_ktime_get_ns();
    scratch->user = member->serial;
    scratch->hash = mix(mix(1, sample->thread), sample->flags & RT_SAMPLE_KNOWS_RUBY);
    int is_unique = sample->bounds.start && hash_ruby(scratch, target, sample);
    if (!target->id || target->main_stack_top) {
        __u64 index = wrap(member->program, RT_CODE_VERSIONS);
        int is_scattered = state->scattered[index] == member->program;
        scratch->hash = mix(mix(scratch->hash, state->code_versions[index]), is_scattered);
        note->preface.code = guess_code(task->mm, is_scattered);
        __u64 top = task->mm->start_stack;
        __u64 vm_stack = sample->bounds.start;
        sample->extent = rt_machine_extent(registers->sp, top, task->thread.fsbase, vm_stack);
        is_unique |= hash_machine(scratch, registers, &note->preface.code,
                                  rt_machine_size(registers->sp, top, task->thread.fsbase, vm_stack));
    }
    __u64 hash = *(volatile __u64 *)&scratch->hash;
    note->hash = is_unique || *(volatile __u64 *)&scratch->user != member->serial ? 0 : hash;
    return 0;
}

/* Copies may fill half of the ring. The rest is for the hits themselves, so that counts stay right. */
static __always_inline int send_stacks(void *context, struct rt_hit_state *state, struct stack_note *note)
{
    const struct rt_bpf_sample *sample = &note->sample;
    __u64 size = sample->bounds.end - sample->bounds.frames + sample->extent.size;
    if (ring_used() + size > state->ring_size / 2)
        return -1;
    bpf_get_current_comm(note->preface.name, sizeof note->preface.name);
    struct occasion occasion = {&hit_ring,
                                context,
                                context && state->wants_kernel,
                                (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()),
                                &note->preface,
                                sizeof note->preface,
                                &state->is_asleep};
    return submit_fitting(&occasion, sample);
}

__noinline int rt_send_user_stacks(struct stack_note *note)
{
    struct rt_hit_state *state = rt_hit_state();
    return note && state ? send_stacks(0, state, note) : -1;
}

/* A stack has a place in each half of the slots, so that two that take turns needn't push each other out. */
static __always_inline __u64 choose_slot(const struct rt_member *member, __u64 hash)
{
    __u64 one = wrap(hash >> 32, RT_SLOT_COUNT / 2);
    __u64 other = wrap(hash >> 48, RT_SLOT_COUNT / 2) + RT_SLOT_COUNT / 2;
    if (member->slots[one].hash == hash)
        return one;
    return member->slots[other].hash == hash || member->slots[other].time < member->slots[one].time ? other
                                                                                                    : one;
}

/* Whether the surveyed stack is in a slot, even an expired one. */
__noinline int rt_has_slot_for(__u64 hash)
{
    const struct rt_member *member = bpf_task_storage_get(&hit_members, bpf_get_current_task_btf(), 0, 0);
    return member && hash && member->slots[wrap(choose_slot(member, hash), RT_SLOT_COUNT)].hash == hash;
}

/* When the recorder reads a page that a fork has left shared, the kernel first gives the process its own
 * copy, and for some microseconds it has neither. So around a fork, a stack that seems new is looked at
 * again. */
__noinline int rt_survey_at_fork(struct stack_note *note)
{
    if (!note)
        return -1;
#pragma nounroll
    for (int count = 0; count < SURVEYS_AT_A_FORK; count++) {
        __builtin_memset(note, 0, sizeof *note);
        if (rt_survey_stacks(note))
            return -1;
        if (rt_has_slot_for(note->hash))
            break;
    }
    return 0;
}

/* Has the current thread's user stack in one of its slots, and returns which. With a context, --kernel-stacks
 * puts the kernel's frames on it. */
static __always_inline __u16 rt_note_stack(void *context, struct rt_member *member)
{
    struct rt_hit_state *state = rt_hit_state();
    struct stack_note note = {};
    if (!state || (member->is_at_fork ? rt_survey_at_fork(&note) : rt_survey_stacks(&note)))
        return RT_SLOT_NONE;
    if (context && state->wants_kernel)
        note.hash = 0;
    __u64 slot = wrap(choose_slot(member, note.hash), RT_SLOT_COUNT);
    if (note.hash && member->slots[slot].hash == note.hash &&
        note.sample.time - member->slots[slot].time < RT_SLOT_LIFETIME)
        return slot;
    member->is_at_fork = 0;
    note.preface.head = (struct rt_hit_head){note.sample.time, member->serial, slot, RT_HIT_STACK};
    if ((!member->is_introduced && rt_introduce()) ||
        (context ? send_stacks(context, state, &note) : rt_send_user_stacks(&note)))
        return RT_SLOT_LOST;
    member->slots[slot] = (struct rt_member_slot){note.hash, note.sample.time};
    return slot;
}

#endif
