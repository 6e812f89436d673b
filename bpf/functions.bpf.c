/* Follows kernel functions from entry to return, and reports an entry function's call once it is known to be
 * worth keeping: one record holds all of it. These programs run for every thread on the machine. */
#include "functions_context.bpf.h"
#include "functions_shadow.bpf.h"

enum {
    CALLS_OFFSET = RT_FUNCTION_PATH_SIZE, /* of the call trace, in the run */
    LAST_ERRNO = RT_FAILURE_NULL - 1,
};

/* With a call trace. It stays under 32K, since larger blocks are hard to get without sleeping. */
struct long_shadow {
    struct shadow shadow;
    __u8 more[RT_FUNCTION_CALLS_SIZE + CALL_LIMIT - RT_FUNCTION_PATH_SIZE];
};

struct snapshot {
    __u64 turn; /* an fexit program may be preempted, and then finds that another has been here */
    __s64 size;
    struct rt_raw_branch branches[RT_FUNCTION_BRANCHES];
};

#define SHADOW_MAP(name, value_type)             \
    struct {                                     \
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE); \
        __uint(map_flags, BPF_F_NO_PREALLOC);    \
        __type(key, int);                        \
        __type(value, value_type);               \
    } name SEC(".maps")

SHADOW_MAP(shadows, struct shadow);
SHADOW_MAP(long_shadows, struct long_shadow);
/* The recorder sets the sizes of these two. The second numbers functions by address, for fentry. */
PLAIN_MAP(plans, BPF_MAP_TYPE_ARRAY, __u32, struct rt_function_plan);
PLAIN_MAP(numbers, BPF_MAP_TYPE_HASH, __u64, __u32);
PLAIN_MAP(snapshots, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct snapshot);

/* The verifier knows the orders, so it sees only one of the two types. */
static __always_inline struct shadow *find_shadow(__u64 flags)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (orders.wants_calls)
        return bpf_task_storage_get(&long_shadows, task, 0, flags);
    return bpf_task_storage_get(&shadows, task, 0, flags);
}

static __always_inline void *trace_at(struct shadow *shadow, __u64 offset)
{
    return shadow->run + CALLS_OFFSET + at_most(offset, RT_FUNCTION_CALLS_SIZE);
}

static __always_inline void set_busy(struct shadow *shadow, __u8 is_busy)
{
    asm volatile("" ::: "memory");
    shadow->is_busy = is_busy;
    asm volatile("" ::: "memory");
}

/* Reads the strings of the call that is being written at the end of the run, and returns its size. */
__noinline int rt_add_texts(struct shadow *shadow, const struct rt_function_plan *plan)
{
    if (!shadow || !plan)
        return 0;
    struct rt_function_call *call = run_at(shadow, shadow->used);
    const __u64 *words = (const __u64 *)(call + 1);
    call->size = sizeof *call + plan->word_count * 8;
    for (int index = 0; index < RT_FUNCTION_TEXTS && index < plan->text_count; index++) {
        const struct rt_text_plan *text = &plan->texts[index];
        __s64 address = words[at_most(text->word, RT_FUNCTION_WORDS - 1)];
        if (text->is_member)
            bpf_probe_read_kernel(&address, sizeof address, (const void *)(address + text->offset));
        void *out = (char *)call + at_most(call->size, CALL_LIMIT);
        long size = address < 0 ? bpf_probe_read_kernel_str(out, RT_FUNCTION_TEXT_SIZE, (const void *)address)
                                : bpf_probe_read_user_str(out, RT_FUNCTION_TEXT_SIZE, (const void *)address);
        call->text_sizes[index] = size > 0 ? size : 0;
        call->size += call->text_sizes[index];
    }
    return (call->size + 7) & ~7;
}

static __always_inline void read_words(void *context, __u64 *words, const int is_probe)
{
    if (!is_probe) {
        for (int index = 0; index < RT_FUNCTION_WORDS; index++)
            bpf_get_func_arg(context, index, &words[index]);
        return;
    }
    const struct pt_regs *registers = context;
    words[0] = registers->di;
    words[1] = registers->si;
    words[2] = registers->dx;
    words[3] = registers->cx;
    words[4] = registers->r8;
    words[5] = registers->r9;
    bpf_probe_read_kernel(words + RT_FUNCTION_REGISTERS, (RT_FUNCTION_WORDS - RT_FUNCTION_REGISTERS) * 8,
                          (const void *)(registers->sp + 8));
}

static __always_inline void push(void *context, struct shadow *shadow, const struct rt_function_plan *plan,
                                 const int is_probe)
{
    struct rt_function_call *call = run_at(shadow, shadow->used);
    *call = (struct rt_function_call){.begin = 1, /* until the time is read, last of all */
                                      .function = shadow->now.function,
                                      .size = sizeof *call,
                                      .depth = shadow->depth};
    if (orders.wants_arguments) {
        read_words(context, (__u64 *)(call + 1), is_probe);
        call->size = rt_add_texts(shadow, plan);
    }
    struct open_call *open = open_call_at(shadow, shadow->depth);
    __u16 end = shadow->used + call->size;
    *open = (struct open_call){shadow->now.position, .identity = shadow->now.identity, shadow->used, end, end,
                               .traced = UNTRACED};
    shadow->depth++;
    shadow->used = end;
    if (orders.wants_calls && !shadow->is_trace_full &&
        shadow->traced + call->size <= RT_FUNCTION_CALLS_SIZE) {
        bpf_probe_read_kernel(trace_at(shadow, shadow->traced), at_most(call->size, CALL_LIMIT), call);
        open->traced = shadow->traced;
        shadow->traced += call->size;
    } else if (orders.wants_calls) {
        /* A smaller call mustn't get in without its caller. */
        shadow->record.omitted++;
        shadow->is_trace_full = 1;
    }
    call->begin = bpf_ktime_get_ns();
}

/* A return probe has only so many instances for the whole machine. It runs first, so its miss shows. */
static __always_inline int will_return_be_seen(__u64 position, const int is_probe)
{
    __u64 address = 0;
    if (is_probe && orders.return_hook)
        bpf_probe_read_kernel(&address, sizeof address, (const void *)position);
    return !is_probe || address == orders.return_hook;
}

static __always_inline void enter(void *context, __u32 function, __u64 position, __u32 mark,
                                  const int is_probe, const int may_be_entry)
{
    const struct rt_function_plan *plan = bpf_map_lookup_elem(&plans, &function);
    struct shadow *shadow = find_shadow(0);
    if (!plan || (shadow && shadow->is_busy) || !(plan->is_entry || (shadow && shadow->depth)))
        return;
    int is_interrupt = is_in_interrupt(position);
    if (may_be_entry && !shadow && !may_allocate(context, is_probe)) {
        rt_count_unprepared(is_interrupt);
        return;
    }
    int may_begin = may_be_entry && plan->is_entry && rt_may_begin(is_interrupt);
    if (!shadow && may_begin && !(shadow = find_shadow(BPF_LOCAL_STORAGE_GET_F_CREATE)))
        rt_count_miss();
    if (!shadow)
        return;
    if (is_interrupt && shadow->depth && !shadow->is_interrupt) {
        if (may_begin)
            count_interrupt();
        return;
    }
    set_busy(shadow, 1);
    shadow->now.position = position;
    shadow->now.mark = mark;
    shadow->now.function = function;
    if (shadow->is_interrupt && !is_interrupt)
        abandon(shadow, shadow->depth);
    abandon(shadow, rt_count_dead_calls(shadow));
    if (!shadow->depth) {
        shadow->used = shadow->traced = shadow->record.omitted = shadow->is_trace_full = 0;
        shadow->is_interrupt = is_interrupt;
        shadow->execs = count_execs();
    }
    if (shadow->depth || may_begin) {
        if (shadow->depth < RT_FUNCTION_DEPTH &&
            shadow->used + CALL_LIMIT + SCENE_LIMIT <= RT_FUNCTION_PATH_SIZE &&
            will_return_be_seen(position, is_probe)) {
            push(context, shadow, plan, is_probe);
        } else {
            rt_count_miss();
            shadow->record.omitted += orders.wants_calls;
            open_call_at(shadow, shadow->depth - 1)->ends_in_failure = 0;
        }
    }
    set_busy(shadow, 0);
}

/* How the call that was just popped failed, or 0. */
__noinline int rt_failure_of(struct shadow *shadow, int test, __u64 result)
{
    if (!shadow || test == RT_FAILS_NEVER || test == RT_FAILS_VOID)
        return 0;
    if (test == RT_FAILS_POINTER && !result)
        return RT_FAILURE_NULL;
    __u64 number = test == RT_FAILS_INT || test == RT_FAILS_UNTYPED ? (__u32)-result : -result;
    const struct open_call *call = open_call_at(shadow, shadow->depth);
    if (number > LAST_ERRNO || (test == RT_FAILS_UNTYPED && number != call->older && number != call->newer))
        return 0;
    return number;
}

static __always_inline struct snapshot *find_snapshot(void)
{
    __u32 key = 0;
    return orders.wants_branches ? bpf_map_lookup_elem(&snapshots, &key) : 0;
}

/* This comes before all else, since each branch of ours pushes out one of the kernel's. Returns the turn. */
static __always_inline __u64 take_snapshot(void)
{
    struct snapshot *snapshot = find_snapshot();
    if (!snapshot)
        return 0;
    __u64 turn = __sync_fetch_and_add(&snapshot->turn, 1) + 1;
    snapshot->size = bpf_get_branch_snapshot(snapshot->branches, sizeof snapshot->branches, 0);
    return turn;
}

static __always_inline void add_scene(void *context, struct shadow *shadow, __u64 turn)
{
    struct rt_function_scene *scene = run_at(shadow, shadow->used);
    long size = bpf_get_stack(context, scene + 1, RT_FUNCTION_ADDRESSES * 8, 0);
    *scene = (struct rt_function_scene){.address_count = size > 0 ? size >> 3 : 0};
    shadow->used += sizeof *scene + scene->address_count * 8;
    const struct snapshot *snapshot = find_snapshot();
    if (!snapshot || snapshot->size <= 0)
        return;
    __u64 branches_size = at_most(snapshot->size, sizeof snapshot->branches);
    bpf_probe_read_kernel(run_at(shadow, shadow->used), branches_size, snapshot->branches);
    if (*(const volatile __u64 *)&snapshot->turn == turn) {
        scene->branch_count = branches_size / sizeof *snapshot->branches;
        shadow->used += branches_size;
    }
}

__noinline int rt_report_stack(void)
{
    struct shadow *shadow = find_shadow(0);
    struct rt_member *member = shadow ? rt_member_enter() : 0;
    if (!member)
        return 0;
    struct rt_function_record *record = &shadow->record;
    record->head.detail = shadow->is_interrupt             ? RT_CALLED_BY_INTERRUPT
                          : shadow->execs != count_execs() ? RT_CALLED_BEFORE_EXEC
                                                           : RT_CALLED_BY_THREAD;
    record->head.slot = record->head.detail == RT_CALLED_BY_THREAD ? rt_note_stack(0, member) : RT_SLOT_NONE;
    record->head.time = ((const struct rt_function_call *)shadow->run)->end;
    record->head.kind = RT_HIT_FUNCTION;
    record->path_size = shadow->used;
    bpf_get_current_comm(record->command, sizeof record->command);
    __u64 size = at_most(shadow->used, RT_FUNCTION_PATH_SIZE);
    if (orders.wants_calls) {
        __u64 traced = at_most(shadow->traced, RT_FUNCTION_CALLS_SIZE);
        bpf_probe_read_kernel(shadow->run + size, traced, trace_at(shadow, 0));
        size += traced;
    }
    rt_send(member, &record->head, sizeof *record + size);
    rt_member_leave(member);
    return 0;
}

static __always_inline int is_kept(const struct rt_function_call *call)
{
    return orders.keeps[at_most(call->failure, RT_FAILURE_NULL)] &&
           call->end - call->begin >= orders.slower_than;
}

/* What a return program has found out. */
struct returning {
    __u64 turn;
    __u64 result;
    __u32 function;
    __u32 mark;
    __u32 caller;
};

static __always_inline void leave(void *context, struct shadow *shadow, const struct returning *seen,
                                  const int may_be_entry)
{
    __u64 time = bpf_ktime_get_ns();
    __u32 function = seen->function;
    const struct rt_function_plan *plan = bpf_map_lookup_elem(&plans, &function);
    shadow->now.function = function;
    shadow->now.mark = seen->mark;
    int within = rt_find_returning(shadow);
    if (!plan || within < 0)
        return;
    abandon(shadow, within);
    shadow->depth--;
    const struct open_call *open = open_call_at(shadow, shadow->depth);
    struct rt_function_call *call = run_at(shadow, open->begin);
    call->end = time;
    call->result = seen->result;
    call->caller = seen->caller;
    call->failure = rt_failure_of(shadow, plan->failure_test, seen->result);
    if (orders.wants_calls && open->traced != UNTRACED)
        bpf_probe_read_kernel(trace_at(shadow, open->traced), sizeof *call, call);

    if (shadow->depth ? !call->failure : !is_kept(call)) {
        shadow->used = open->begin;
        if (plan->failure_test != RT_FAILS_VOID)
            open_call_at(shadow, shadow->depth - 1)->ends_in_failure = 0;
        return;
    }
    if (!rt_keep_cause(shadow, call->failure))
        add_scene(context, shadow, call->failure ? seen->turn : 0);
    if (shadow->depth)
        rt_hand_up(shadow, call->failure);
    else if (may_be_entry)
        rt_report_stack();
}

/* The current thread's, now busy, if it has a call open. */
static __always_inline struct shadow *take_open_shadow(void)
{
    struct shadow *shadow = find_shadow(0);
    if (!shadow || shadow->is_busy || !shadow->depth)
        return 0;
    set_busy(shadow, 1);
    return shadow;
}

/* Makes shadows where that is always safe. The whole system's threads get theirs only once one was lacking.
 */
SEC("tp_btf/sys_enter")
int prepare_shadow(void)
{
    const struct rt_hit_state *state = rt_hit_state();
    const struct rt_function_counts *counts = find_counts();
    if (state && counts && (counts->unprepared || !is_system_wide(state)) && !find_shadow(0) &&
        rt_member_of_current())
        find_shadow(BPF_LOCAL_STORAGE_GET_F_CREATE);
    return 0;
}

/* These two serve kprobe.multi as well. */
SEC("kprobe")
int enter_probe(struct pt_regs *registers)
{
    __u64 position = registers->sp;
    __u64 frame = registers->bp;
    enter(registers, bpf_get_attach_cookie(registers), position, orders.pairs_by_frame ? frame : position + 8,
          1, 1);
    return 0;
}

SEC("kprobe")
int leave_probe(struct pt_regs *registers)
{
    __u64 turn = take_snapshot();
    struct shadow *shadow = take_open_shadow();
    if (!shadow)
        return 0;
    __u64 position = registers->sp;
    __u64 frame = registers->bp;
    asm volatile("" : "+r"(position), "+r"(frame));
    leave(registers, shadow,
          &(struct returning){turn, registers->ax, bpf_get_attach_cookie(registers),
                              orders.pairs_by_frame ? frame : position, registers->ip},
          1);
    set_busy(shadow, 0);
    return 0;
}

/* With fentry, a call's two programs get the same context, which lies on the real stack. The verifier takes
 * it for a number once it has been copied by a helper. */
static __always_inline __u64 position_of(void *context)
{
    __u64 position;
    bpf_probe_read_kernel(&position, sizeof position, &context);
    return position;
}

static __always_inline const __u32 *number_of(void *context)
{
    __u64 address = bpf_get_func_ip(context);
    return bpf_map_lookup_elem(&numbers, &address);
}

static __always_inline int enter_trampoline(void *context, const int is_entry)
{
    const __u32 *function = number_of(context);
    __u64 position = position_of(context);
    if (function)
        enter(context, *function, position, position, 0, is_entry);
    return 0;
}

static __always_inline int leave_trampoline(void *context, const int is_entry)
{
    __u64 turn = take_snapshot();
    const __u32 *function = number_of(context);
    struct shadow *shadow = function ? take_open_shadow() : 0;
    if (!shadow)
        return 0;
    __u64 result = 0;
    bpf_get_func_ret(context, &result);
    leave(context, shadow, &(struct returning){turn, result, *function, position_of(context)}, is_entry);
    set_busy(shadow, 0);
    return 0;
}

/* Each function needs a copy of its own of two of these, so those for inner functions are kept small. */
SEC("rt_fentry")
int enter_entry(void *context)
{
    return enter_trampoline(context, 1);
}

SEC("rt_fentry")
int enter_inner(void *context)
{
    return enter_trampoline(context, 0);
}

SEC("rt_fexit")
int leave_entry(void *context)
{
    return leave_trampoline(context, 1);
}

SEC("rt_fexit")
int leave_inner(void *context)
{
    return leave_trampoline(context, 0);
}
