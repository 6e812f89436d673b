/* A call that comes straight from the innermost open one, and a return from that, take the fast path: a few
 * comparisons and one slot. All else goes through `take`. */
#include "agent/native/calls.h"

#include "agent/native/outbox.h"
#include "agent/native/shadow.h"
#include "budget.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    DEFERRED_LIMIT = 8192,
    FIRST_DEPTH = 1024,
    DEPTH_LIMIT = 1 << 21,
    OPEN_CALLS_AT_ONCE = 32,
};

enum happening {
    NOTHING,
    ENTRY,
    EXIT,
    JUMP,
};

struct event {
    struct rt_shadow_call call;
    uint64_t stamp; /* 0 unless it was deferred */
    enum happening happening;
};

/* Mapped for each thread, and mostly never touched. */
struct memory {
    uint64_t functions[RT_FUNCTION_IDS]; /* what each id means to the recorder */
    struct event deferred[DEFERRED_LIMIT];
    struct rt_shadow_call calls[];
};

struct thread {
    /* The frame of the hook that is running, or 0. The events of a signal handler that interrupts it are
     * deferred until it has finished. */
    volatile uint64_t busy;
    struct rt_shadow_call *top;
    struct rt_shadow_call *last; /* that there is room for */
    struct memory *memory;
    struct rt_outbox outbox;
    _Atomic uint32_t deferred_count;

    uint64_t functions_generation;
    pid_t vfork_parent;
    unsigned unloads;
    bool has_failed; /* for lack of memory */
};

const enum rt_role rt_session_role = RT_ROLE_CALLS;

/* Ruby's own calls have the thread's lane in the capture. */
extern void ruby_init(void) __attribute__((weak, visibility("default")));

static _Thread_local struct thread own __attribute__((tls_model("initial-exec")));
static pthread_key_t exit_key;
static bool has_exit_key;
static bool is_retired; /* for good, and in children too, whose open calls wouldn't be known */

static inline uint32_t id_of(uint64_t function)
{
    return (function >> 4 ^ function >> 16) % RT_FUNCTION_IDS;
}

static inline size_t depth_of(const struct rt_shadow_call *call)
{
    return (size_t)(call - own.memory->calls);
}

static inline void write_call(const struct rt_shadow_call *call, uint32_t id, uint64_t stamp)
{
    uint32_t tag = rt_call_position(depth_of(call)) << RT_RECORD_BITS | RT_RECORD_CALL;
    rt_outbox_commit(&own.outbox, (struct rt_slot){stamp, id, tag}, 1);
}

static inline void write_return_to(const struct rt_shadow_call *caller, uint64_t stamp)
{
    uint32_t tag = (rt_call_position(depth_of(caller)) + 1) << RT_RECORD_BITS | RT_RECORD_RETURN;
    rt_outbox_commit(&own.outbox, (struct rt_slot){stamp, 0, tag}, 1);
}

static inline void set_busy(uint64_t frame)
{
    atomic_signal_fence(memory_order_seq_cst);
    own.busy = frame;
    atomic_signal_fence(memory_order_seq_cst);
}

static size_t memory_size(size_t depth)
{
    return sizeof(struct memory) + (depth + 1) * sizeof(struct rt_shadow_call);
}

static void grow(void)
{
    struct rt_hush hush;
    rt_hush_begin(&hush);
    size_t depth = own.memory ? depth_of(own.top) : 0;
    size_t limit = own.memory ? 2 * depth : FIRST_DEPTH;
    struct memory *memory =
        limit > DEPTH_LIMIT ? MAP_FAILED
        : own.memory
            ? mremap(own.memory, memory_size(depth), memory_size(limit), MREMAP_MAYMOVE)
            : mmap(NULL, memory_size(limit), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    own.has_failed = memory == MAP_FAILED;
    if (!own.has_failed) {
        memory->calls[0].frame = UINT64_MAX;
        own.memory = memory;
        own.top = memory->calls + depth;
        own.last = memory->calls + limit;
        if (has_exit_key)
            pthread_setspecific(exit_key, &own);
    }
    rt_hush_end(&hush);
}

static bool send_open_calls(void)
{
    const struct rt_shadow_call *call = own.memory->calls + 1;
    for (bool has_more = true; has_more;) {
        uint64_t functions[OPEN_CALLS_AT_ONCE];
        size_t count = 0;
        for (; count < RT_COUNT(functions) && call <= own.top; call++) {
            functions[count++] = call->function;
            rt_session_show_code(call->function, own.unloads);
        }
        has_more = call <= own.top;
        if (!rt_outbox_put(&own.outbox, RT_RECORD_OPEN_CALLS, rt_session_stamp(), has_more, functions,
                           count * sizeof *functions))
            return false;
    }
    return true;
}

/* Whether there is room for a slot, and the recorder knows the calls that are open. */
static bool prepare(void)
{
    struct rt_outbox *outbox = &own.outbox;
    if (rt_outbox_is_ready(outbox))
        return true;
    if (!rt_outbox_open(outbox)) {
        if (!rt_beacon.is_on)
            is_retired = true;
        return false;
    }
    if (own.functions_generation && (outbox->is_fresh || own.functions_generation != outbox->generation))
        memset(own.memory->functions, 0, sizeof own.memory->functions);
    own.functions_generation = outbox->generation;
    bool is_fresh = outbox->is_fresh;
    outbox->is_fresh = false;
    return !is_fresh || send_open_calls();
}

static bool send_name(uint64_t function, uint64_t stamp)
{
    uint32_t id = id_of(function);
    if (own.memory->functions[id] == function)
        return true;
    rt_session_show_code(function, own.unloads);
    own.memory->functions[id] = 0;
    if (!rt_outbox_put(&own.outbox, RT_RECORD_NAME, stamp ? stamp : rt_session_stamp(), id, &function,
                       sizeof function))
        return false;
    own.memory->functions[id] = function;
    return true;
}

/* Only the part below the innermost open call is news. */
static bool send_callers(const struct rt_shadow_call *entry)
{
    const struct rt_shadow_call *top = own.top;
    struct rt_stack_record record = {.frame = entry->frame, .numbers = {top->frame, top->hook}};
    return rt_outbox_put_stack(&own.outbox, RT_RECORD_CALLERS, rt_session_stamp(),
                               rt_call_position(depth_of(top) + 1), &record, top->frame);
}

static void return_to(struct rt_shadow_call *caller, uint64_t stamp)
{
    if (prepare())
        write_return_to(caller, stamp ? stamp : rt_session_stamp());
    own.top = caller;
}

static void take_entry(const struct event *event)
{
    struct rt_shadow_call entry = event->call;
    bool is_live = !event->stamp;
    bool is_direct = is_live && rt_shadow_is_direct(own.top, &entry);
    struct rt_shadow_call *caller = is_live && !is_direct ? rt_shadow_before_entry(own.top, &entry) : own.top;
    if (caller != own.top)
        return_to(caller, 0);
    bool is_inlined = !is_direct && rt_shadow_is_inlined(caller, &entry);
    if (own.top == own.last)
        grow();
    if (own.has_failed) {
        if (prepare())
            rt_outbox_drop(&own.outbox);
        return;
    }
    bool has_callers = is_live && !is_direct && !is_inlined;
    if (prepare() && send_name(entry.function, event->stamp) &&
        (!has_callers || !rt_session.orders.wants_stacks || send_callers(&entry)))
        write_call(own.top + 1, id_of(entry.function), is_live ? rt_session_stamp() : event->stamp);
    own.top[1] = is_inlined
                     ? (struct rt_shadow_call){entry.function, entry.site, own.top->frame, own.top->hook}
                     : entry;
    atomic_signal_fence(memory_order_seq_cst);
    own.top++;
}

static void take_in_turn(const struct event *event)
{
    if (event->happening == ENTRY && !own.memory && !own.has_failed)
        grow();
    if (own.has_failed)
        rt_session_count_drops(1);
    else if (!own.memory)
        return;
    else if (event->happening == ENTRY)
        take_entry(event);
    else if (event->happening == EXIT)
        return_to(rt_shadow_after_exit(own.top, &event->call), event->stamp);
    else if (event->happening == JUMP)
        return_to(rt_shadow_after_jump(own.top, event->call.frame), event->stamp);
}

static void defer(const struct event *event)
{
    uint32_t index = own.memory ? own.deferred_count++ : DEFERRED_LIMIT;
    if (index >= DEFERRED_LIMIT) {
        rt_session_count_drops(1);
        return;
    }
    own.memory->deferred[index] = (struct event){event->call, rt_session_stamp(), event->happening};
}

/* Under a hush, or a quick timer's handlers could add events faster than they are taken. */
static void take_deferred(void)
{
    struct rt_hush hush;
    rt_hush_begin(&hush);
    struct rt_shadow_call *calls = own.memory->calls;
    size_t depth = (size_t)(own.top - calls);
    uint32_t count = own.deferred_count;
    for (uint32_t index = 0; index < RT_MIN(count, DEFERRED_LIMIT); index++) {
        struct event event = own.memory->deferred[index];
        own.memory->deferred[index].happening = NOTHING;
        take_in_turn(&event);
    }
    if (count > DEFERRED_LIMIT && prepare()) {
        rt_outbox_drop(&own.outbox);
        own.top = own.memory->calls + RT_MIN(depth, depth_of(own.top));
    }
    /* What came meanwhile was the agent's own use of a function that the program has replaced. */
    own.deferred_count = 0;
    if (own.has_failed)
        own.outbox.limit = 0;
    rt_hush_end(&hush);
}

static __attribute__((noinline)) void finish_slowly(uint64_t frame)
{
    while (own.deferred_count) {
        set_busy(frame);
        take_deferred();
        set_busy(0);
    }
}

static inline void finish(uint64_t frame)
{
    set_busy(0);
    if (__builtin_expect(atomic_load_explicit(&own.deferred_count, memory_order_relaxed), 0))
        finish_slowly(frame);
}

static bool is_vfork_child(void)
{
    if (own.vfork_parent == getpid())
        own.vfork_parent = 0;
    /* A child of fork has a session of its own to begin. */
    return own.vfork_parent && rt_session.has_vforked;
}

static __attribute__((noinline)) void take(uint64_t function, uint64_t site, uint64_t frame, uint64_t hook,
                                           enum happening happening)
{
    if (is_retired || rt_session_is_confined || ruby_init || (own.vfork_parent && is_vfork_child()))
        return;
    const struct event event = {{function, site, frame, hook}, 0, happening};
    own.vfork_parent = 0;
    /* A handler that jumps away never returns to the hook that it interrupted. */
    if (own.busy && !rt_shadow_is_left(own.busy, frame)) {
        defer(&event);
        return;
    }
    set_busy(frame);
    if (own.deferred_count)
        take_deferred();
    take_in_turn(&event);
    finish(frame);
}

#define THIS_CALL(function, site)                                                   \
    {                                                                               \
        (uintptr_t)(function), (uintptr_t)(site), (uintptr_t)__builtin_dwarf_cfa(), \
            (uintptr_t)__builtin_return_address(0)                                  \
    }

static inline bool enter_quickly(struct rt_shadow_call entry)
{
    struct rt_shadow_call *top = own.top;
    uint32_t id = id_of(entry.function);
    if (!rt_outbox_is_ready(&own.outbox) || top == own.last || own.memory->functions[id] != entry.function)
        return false;
    if (!rt_shadow_is_direct(top, &entry)) {
        if (!rt_shadow_is_inlined(top, &entry))
            return false;
        entry.frame = top->frame;
        entry.hook = top->hook;
    }
    top[1] = entry;
    write_call(top + 1, id, rt_machine_ticks());
    own.top = top + 1;
    return true;
}

static inline bool exit_quickly(struct rt_shadow_call exit)
{
    struct rt_shadow_call *top = own.top;
    if (!rt_outbox_is_ready(&own.outbox) || !rt_shadow_is_plain_exit(top, &exit))
        return false;
    write_return_to(top - 1, rt_machine_ticks());
    own.top = top - 1;
    return true;
}

static inline __attribute__((always_inline)) void hook(struct rt_shadow_call call, enum happening happening)
{
    if (__builtin_expect(!own.busy && rt_session.orders.uses_ticks, 1)) {
        set_busy(call.frame);
        if (__builtin_expect(happening == ENTRY ? enter_quickly(call) : exit_quickly(call), 1)) {
            finish(call.frame);
            return;
        }
        set_busy(0);
    }
    take(call.function, call.site, call.frame, call.hook, happening);
}

RT_EXPORTED void __cyg_profile_func_enter(void *function, void *site);
void __cyg_profile_func_enter(void *function, void *site)
{
    hook((struct rt_shadow_call)THIS_CALL(function, site), ENTRY);
}

RT_EXPORTED void __cyg_profile_func_exit(void *function, void *site);
void __cyg_profile_func_exit(void *function, void *site)
{
    hook((struct rt_shadow_call)THIS_CALL(function, site), EXIT);
}

void rt_calls_jump(uint64_t target)
{
    if (own.memory)
        take(0, 0, target, 0, JUMP);
}

void rt_calls_before_vfork(void)
{
    if (rt_session_is_confined)
        return;
    if (!is_vfork_child())
        own.vfork_parent = getpid();
    rt_session.has_vforked = true;
    own.outbox.limit = 0;
}

void rt_calls_begin_unload(void)
{
    own.unloads++;
    rt_session_begin_unload();
}

void rt_calls_end_unload(void)
{
    rt_session_end_unload();
    own.unloads--;
}

/* If another key's destructor makes calls later, they get a new ring, and this runs again. */
static void end_thread(void *unused)
{
    (void)unused;
    if (rt_session_is_confined)
        return;
    struct rt_hush hush;
    rt_hush_begin(&hush);
    set_busy((uintptr_t)__builtin_dwarf_cfa());
    if (depth_of(own.top) && !is_retired && !own.has_failed)
        return_to(own.memory->calls, 0);
    rt_outbox_close(&own.outbox);
    struct memory *memory = own.memory;
    size_t size = memory_size(depth_of(own.last));
    own.memory = NULL;
    munmap(memory, size);
    own = (struct thread){0};
    rt_hush_end(&hush);
}

static __attribute__((constructor)) void begin_program(void)
{
    rt_session_read_environment();
    has_exit_key = rt_beacon.is_on && !ruby_init && pthread_key_create(&exit_key, end_thread) == 0;
}

/* A stack may run through a library that has no hooks, which the recorder hasn't been shown. */
static __attribute__((destructor)) void end_program(void)
{
    if (rt_session.orders.wants_stacks)
        rt_session_catch_up();
}
