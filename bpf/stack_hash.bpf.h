/* Tells whether the current thread's stacks are the same as at an earlier hit, without understanding them.
 * Stacks that would get different names get different hashes; equal ones mostly get the same. */
#ifndef RT_BPF_STACK_HASH_H
#define RT_BPF_STACK_HASH_H

#include "hits.h"
#include "stack_copy.bpf.h"

enum {
    BATCH_FRAMES = 32,
    BATCH_WORDS = 256,
    BATCH_LIMIT = 32,
    VALUE_WORDS = 2048,
    PAGE_WORDS = RT_STACK_PAGE / 8,
    PAGE_LIMIT = 32,
    LOWEST_CODE = 0x10000,
    MAPPINGS_STEP = 32 << 20,
};

#define HIGHEST_CODE (1ULL << 47)

/* The loops are global functions, which are verified only once, and take their arguments from here. */
struct hash_scratch {
    __u64 user; /* a uprobe may be preempted, and then finds that another thread has been here */
    __u64 hash;
    __u64 next; /* the address to go on from, up to `end` */
    __u64 end;
    union {
        struct {
            __u64 values_start;
            __u64 value_count;
            __u64 frame_words, pc, iseq, ep; /* in words */
            __u64 env_is_local;
        };
        struct {
            __u64 stack_start, stack_size;
            struct rt_code_ranges code;
        };
    };
    __u64 frames[BATCH_WORDS];
    __u64 words[VALUE_WORDS];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct hash_scratch);
} hit_scratch SEC(".maps");

static __always_inline struct hash_scratch *find_scratch(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&hit_scratch, &key);
}

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

/* The verifier must see the bound on the very register that is used. */
static __always_inline __u64 wrap(__u64 index, const __u64 count)
{
    asm volatile("" : "+r"(index));
    return index & (count - 1);
}

static __always_inline __u64 at_most(__u64 size, const __u64 limit)
{
    asm volatile("" : "+r"(size));
    if (size > limit)
        size = limit;
    asm volatile("" : "+r"(size));
    return size;
}

/* A frame's name and line follow from its instruction, its code, and the three words of its environment. The
 * second of those is the parent's in a block, and elsewhere says nothing. */
__noinline int rt_hash_frames(void)
{
    struct hash_scratch *scratch = find_scratch();
    if (!scratch)
        return -1;
    __u64 size = scratch->end - scratch->next;
    if (size > BATCH_FRAMES * scratch->frame_words * 8)
        size = BATCH_FRAMES * scratch->frame_words * 8;
    if (bpf_probe_read_user(scratch->frames, at_most(size, sizeof scratch->frames),
                            (const void *)scratch->next))
        return -1;
    scratch->next += size;
    __u64 base = 0;
    for (int count = 0; count < BATCH_FRAMES && base * 8 < size; count++, base += scratch->frame_words) {
        __u64 first = scratch->frames[wrap(base + scratch->ep, BATCH_WORDS)] - 16;
        __u64 index = (first - scratch->values_start) / 8;
        __u64 environment[3];
        if (index + 2 < scratch->value_count) {
            environment[0] = scratch->words[wrap(index, VALUE_WORDS)];
            environment[1] = scratch->words[wrap(index + 1, VALUE_WORDS)];
            environment[2] = scratch->words[wrap(index + 2, VALUE_WORDS)];
        } else {
            bpf_probe_read_user(environment, sizeof environment, (const void *)first);
        }
        __u64 hash = mix(scratch->hash, scratch->frames[wrap(base + scratch->pc, BATCH_WORDS)]);
        hash = mix(hash, scratch->frames[wrap(base + scratch->iseq, BATCH_WORDS)]);
        hash = mix(mix(hash, environment[0]), environment[2]);
        scratch->hash = environment[2] & scratch->env_is_local ? hash : mix(hash, environment[1]);
    }
    return 0;
}

/* Addresses mean the same code only until the collector's next step. Returns -1 if there is no hash. */
static __always_inline int hash_ruby(struct hash_scratch *scratch, const struct rt_bpf_target *target,
                                     const struct rt_bpf_sample *sample)
{
    const struct rt_stack_bounds *bounds = &sample->bounds;
    if (!target->gc_flags || (sample->gc_flags >> target->gc_bit & 1) ||
        target->frame_size * BATCH_FRAMES > sizeof scratch->frames)
        return -1;
    __u64 size = at_most(bounds->values_end - bounds->start, sizeof scratch->words);
    if (bpf_probe_read_user(scratch->words, size, (const void *)bounds->start))
        return -1;
    scratch->hash = mix(mix(scratch->hash, sample->gc_count), sample->gc_flags);
    scratch->next = bounds->frames;
    scratch->end = bounds->end;
    scratch->values_start = bounds->start;
    scratch->value_count = size / 8;
    scratch->frame_words = target->frame_size / 8;
    scratch->pc = target->frame_pc / 8;
    scratch->iseq = target->frame_iseq / 8;
    scratch->ep = target->frame_ep / 8;
    scratch->env_is_local = target->env_is_local;
#pragma nounroll
    for (int batch = 0; batch < BATCH_LIMIT; batch++) {
        if (rt_hash_frames())
            return -1;
        if (scratch->next >= scratch->end)
            return 0;
    }
    return -1;
}

/* Takes in every word that could be a return address, with its place. A page that isn't there has none. */
__noinline int rt_hash_page(void)
{
    struct hash_scratch *scratch = find_scratch();
    if (!scratch)
        return -1;
    __u64 size = RT_STACK_PAGE - scratch->next % RT_STACK_PAGE;
    size = at_most(size < scratch->end - scratch->next ? size : scratch->end - scratch->next, RT_STACK_PAGE);
    bpf_probe_read_user(scratch->words, size, (const void *)scratch->next);
    scratch->next += size;
    __u64 hash = mix(scratch->hash, size);
    for (__u64 index = 0; index < PAGE_WORDS && index * 8 < size; index++) {
        __u64 word = scratch->words[index];
        if (rt_may_be_code(&scratch->code, word) && word - scratch->stack_start >= scratch->stack_size)
            hash = mix(hash, word ^ index << 48);
    }
    scratch->hash = hash;
    return 0;
}

/* Code is usually the program's own or among its mappings. The narrower the ranges, the fewer of its counters
 * and pointers look like return addresses, each new value of which costs a copy. */
static __always_inline struct rt_code_ranges guess_code(const struct mm_struct *memory, int is_scattered)
{
    if (is_scattered)
        return (struct rt_code_ranges){{LOWEST_CODE, memory->brk},
                                       {memory->start_brk - LOWEST_CODE, HIGHEST_CODE - memory->brk}};
    __u64 reach = (2 * memory->total_vm * RT_STACK_PAGE | (MAPPINGS_STEP - 1)) + 1;
    return (struct rt_code_ranges){{memory->start_code, memory->mmap_base - reach},
                                   {memory->end_code - memory->start_code + 1, reach}};
}

static __always_inline int hash_machine(struct hash_scratch *scratch, const struct pt_regs *registers,
                                        const struct rt_code_ranges *code, __u64 size)
{
    __u64 stack_pointer = registers->sp;
    if (stack_pointer % 8 || size > (PAGE_LIMIT - 1) * RT_STACK_PAGE)
        return -1;
    scratch->hash = mix(mix(scratch->hash, registers->ip), stack_pointer);
    scratch->next = scratch->stack_start = stack_pointer;
    scratch->end = stack_pointer + size;
    scratch->stack_size = size;
    scratch->code = *code;
#pragma nounroll
    for (int page = 0; page < PAGE_LIMIT && scratch->next < scratch->end; page++)
        rt_hash_page();
    return 0;
}

#endif
