/* Reports the hits of uprobes, USDT probes and tracepoints. One program serves all sites of its kind, and
 * reads the arguments by the site's plan. */
#include "probes.h"

#include "hits.bpf.h"

enum {
    DESK_TRIES = 2 * RT_PROBE_DESKS_PER_CPU,
    LONGEST_ARGUMENT = 1 + RT_PROBE_STRING_LIMIT + 2,
};

/* Where a record is put together. It is too large for the stack, and can't be the processor's own, because a
 * uprobe may be preempted. */
struct desk {
    __u64 is_taken;
    __u64 context;
    __u64 used; /* of the payload */
    struct rt_probe_record record;
};

const volatile struct rt_probe_choice choice SEC(".rodata.choice");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, RT_PROBE_SITE_LIMIT);
    __type(key, __u32);
    __type(value, struct rt_probe_plan);
} probe_plans SEC(".maps");

/* The recorder sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct desk);
} probe_desks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 4096);
    __type(value, struct rt_probe_news);
} probe_news SEC(".maps");

/* Returns its number, or -1. */
__noinline int rt_take_desk(void)
{
    __u32 first = bpf_get_smp_processor_id() * RT_PROBE_DESKS_PER_CPU;
    for (__u32 index = 0; index < DESK_TRIES; index++) {
        __u32 number = (first + index) % choice.desk_count;
        struct desk *desk = bpf_map_lookup_elem(&probe_desks, &number);
        if (desk && __sync_val_compare_and_swap(&desk->is_taken, 0, 1) == 0)
            return (int)number;
    }
    return -1;
}

static __always_inline long read_number(__u64 *value, __u64 size, __u64 address, int is_in_kernel)
{
    *value = 0;
    size = at_most(size, sizeof *value);
    return is_in_kernel ? bpf_probe_read_kernel(value, size, (const void *)address)
                        : bpf_probe_read_user(value, size, (const void *)address);
}

/* Returns the size with the NUL, or a negative errno. */
static __always_inline long read_string(__u8 *into, const struct rt_probe_fetch *fetch, __u64 address)
{
    __u64 size =
        at_most(fetch->string_size ? fetch->string_size + 1 : LONGEST_ARGUMENT, LONGEST_ARGUMENT - 1);
    return fetch->flags & RT_FETCH_IN_KERNEL ? bpf_probe_read_kernel_str(into, size, (const void *)address)
                                             : bpf_probe_read_user_str(into, size, (const void *)address);
}

static __always_inline int is_of_other_process(__u64 task)
{
    return BPF_CORE_READ((struct task_struct *)task, tgid) != (int)(bpf_get_current_pid_tgid() >> 32);
}

static __always_inline enum rt_fetch_status find_value(const struct rt_probe_fetch *fetch, __u64 context,
                                                       __u64 *value)
{
    __u64 index;
    if ((fetch->flags & RT_FETCH_IS_UNKNOWN) ||
        read_number(value, fetch->base_size, context + fetch->base, 1))
        return RT_FETCH_UNREADABLE;
    if ((fetch->flags & RT_FETCH_IS_MEMBER) && !*value)
        return RT_FETCH_NULL;
    if ((fetch->flags & RT_FETCH_IS_PRIVATE) && is_of_other_process(*value))
        return RT_FETCH_WITHHELD;
    if (fetch->scale && !read_number(&index, sizeof index, context + fetch->index, 1))
        *value += index * fetch->scale;
    *value += fetch->displacement + (fetch->flags & RT_FETCH_IN_CONTEXT ? context : 0);
    if (fetch->load_size && read_number(value, fetch->load_size, *value, fetch->flags & RT_FETCH_IN_KERNEL))
        return RT_FETCH_UNREADABLE;
    return (fetch->flags & RT_FETCH_IS_STRING) && !*value ? RT_FETCH_NULL : RT_FETCH_READ;
}

/* Adds one argument to the record on a desk. */
__noinline int rt_fetch_argument(__u32 desk_number, __u32 site, __u32 argument)
{
    struct desk *desk = bpf_map_lookup_elem(&probe_desks, &desk_number);
    const struct rt_probe_plan *plan = bpf_map_lookup_elem(&probe_plans, &site);
    if (!desk || !plan)
        return 0;
    const struct rt_probe_fetch *fetch = &plan->fetches[at_most(argument, RT_PROBE_ARGUMENT_LIMIT - 1)];
    __u8 *out = desk->record.payload + at_most(desk->used, RT_PROBE_PAYLOAD_LIMIT - LONGEST_ARGUMENT);
    __u64 value = 0;
    long size = 0;
    *out = find_value(fetch, desk->context, &value);
    if (*out == RT_FETCH_READ && (fetch->flags & RT_FETCH_IS_STRING)) {
        size = read_string(out + 1, fetch, value);
    } else if (*out == RT_FETCH_READ) {
        size = sizeof value;
        __builtin_memcpy(out + 1, &value, sizeof value);
    }
    if (size < 0)
        *out = RT_FETCH_UNREADABLE;
    desk->used += size < 0 ? 1 : 1 + size;
    return 0;
}

/* Fills the record on a desk, sends it, and frees the desk. */
__noinline int rt_send_probe(__u32 desk_number, __u32 site)
{
    struct rt_hit_state *state = rt_hit_state();
    struct rt_member *member = bpf_task_storage_get(&hit_members, bpf_get_current_task_btf(), 0, 0);
    struct desk *desk = bpf_map_lookup_elem(&probe_desks, &desk_number);
    const struct rt_probe_plan *plan = bpf_map_lookup_elem(&probe_plans, &site);
    if (!desk)
        return 0;
    if (state && member && plan) {
        struct rt_probe_record *record = &desk->record;
        record->site = site;
        record->losses = state->dropped + state->missed;
        desk->used = 0;
        for (__u32 index = 0; index < RT_PROBE_ARGUMENT_LIMIT && index < plan->count; index++)
            rt_fetch_argument(desk_number, site, index);
        __u64 words = member->target.gc_count + 8 - sizeof record->gc_words;
        if (plan->gc_edge && member->target.gc_count &&
            !bpf_probe_read_user(record->gc_words, sizeof record->gc_words, (const void *)words))
            desk->used = sizeof record->gc_words;
        rt_send(member, &record->head,
                __builtin_offsetof(struct rt_probe_record, payload) +
                    at_most(desk->used, RT_PROBE_PAYLOAD_LIMIT));
    }
    __sync_lock_test_and_set(&desk->is_taken, 0);
    return 0;
}

static __always_inline int report(void *context, __u64 cookie, const int is_in_kernel)
{
    struct rt_member *member = is_in_kernel ? rt_member_enter_under_locks() : rt_member_enter();
    if (!member)
        return 0;
    __u32 site = cookie;
    const struct rt_probe_plan *plan = bpf_map_lookup_elem(&probe_plans, &site);
    /* A perf event's uprobe fires for a whole address space, so after a vfork there may be two. */
    if (plan && (!(cookie >> 32) || cookie >> 32 == member->owner_pid)) {
        /* Noting the stack is no part of a collector's pause, at either end. */
        __u64 time =
            plan->gc_edge == RT_GC_MARK_ENDS || plan->gc_edge == RT_GC_SWEEP_ENDS ? bpf_ktime_get_ns() : 0;
        __u16 slot = rt_note_stack(is_in_kernel ? context : 0, member);
        __u32 number = rt_take_desk();
        struct desk *desk = bpf_map_lookup_elem(&probe_desks, &number);
        if (desk) {
            desk->context = (__u64)context;
            desk->record.head = (struct rt_hit_head){time, 0, slot, RT_HIT_PROBE};
            rt_send_probe(number, site);
        } else {
            rt_count_miss();
        }
    }
    rt_member_leave(member);
    return 0;
}

SEC("uprobe")
int hit_uprobe(void *registers)
{
    return report(registers, bpf_get_attach_cookie(registers), 0);
}

__noinline int rt_touch_argument(__u64 context, __u32 site, __u32 argument)
{
    const struct rt_probe_plan *plan = bpf_map_lookup_elem(&probe_plans, &site);
    if (!plan || argument >= plan->count)
        return 0;
    const struct rt_probe_fetch *fetch = &plan->fetches[at_most(argument, RT_PROBE_ARGUMENT_LIMIT - 1)];
    __u8 text[LONGEST_ARGUMENT];
    __u64 value;
    if (!(fetch->flags & RT_FETCH_IS_STRING) || find_value(fetch, context, &value) != RT_FETCH_READ)
        return 0;
    /* It may go on into a second page. */
    if (read_string(text, fetch, value) < 0 && !bpf_copy_from_user(text, 1, (const void *)value) &&
        read_string(text, fetch, value) < 0)
        bpf_copy_from_user(text, 1, (const void *)(value + RT_PROBE_STRING_LIMIT + 1));
    return 0;
}

/* BPF can't read a page that the process has yet to touch, as is common for a constant. So this runs just
 * before hit_uprobe, which can't sleep for the page itself, because it follows pointers between tasks. */
SEC("uprobe.s")
int touch_strings(void *registers)
{
    __u64 context; /* as a plain number */
    bpf_probe_read_kernel(&context, sizeof context, &(__u64){(__u64)registers});
    __u32 site = bpf_get_attach_cookie(registers);
    for (__u32 index = 0; index < RT_PROBE_ARGUMENT_LIMIT; index++)
        rt_touch_argument(context, site, index);
    return 0;
}

SEC("raw_tp")
int hit_raw(void *arguments)
{
    return report(arguments, choice.fixed_site ? choice.fixed_site - 1 : bpf_get_attach_cookie(arguments), 1);
}

/* Returning 0 would keep the event from anyone else who traces it. */
SEC("tracepoint")
int hit_event(void *fields)
{
    report(fields, bpf_get_attach_cookie(fields), 1);
    return 1;
}

/* Until the recorder has heard, hits may go unseen. So it is woken at once, by a record of no thread. */
static __always_inline void tell(struct task_struct *task, enum rt_probe_news_kind kind)
{
    struct rt_hit_state *state = rt_hit_state();
    struct rt_member *member = bpf_task_storage_get(&hit_members, task, 0, 0);
    if (!state || !state->is_on || !member ||
        (member->is_outsider && (kind == RT_NEWS_FORK || !rt_is_in_reach())))
        return;
    struct task_struct *parent = bpf_get_current_task_btf()->group_leader;
    struct rt_probe_news news = {tid_at(task, state->recorder_level), tid_at(parent, state->recorder_level),
                                 kind};
    struct rt_hit_head bell = {bpf_ktime_get_ns(), 0, RT_SLOT_NONE, RT_HIT_PROBE};
    if (bpf_map_push_elem(&probe_news, &news, 0) == 0)
        bpf_ringbuf_output(&hit_ring, &bell, sizeof bell, BPF_RB_FORCE_WAKEUP);
}

/* These two run after those of members.bpf.c, which were attached first. */
SEC("tp_btf/sched_process_fork")
int tell_of_fork(__u64 *arguments)
{
    struct task_struct *born = (struct task_struct *)arguments[1];
    if (born->pid == born->tgid)
        tell(born, RT_NEWS_FORK);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int tell_of_exec(__u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();
    tell(task, (int)arguments[1] == task->pid ? RT_NEWS_EXEC : RT_NEWS_EXEC_BY_THREAD);
    return 0;
}
