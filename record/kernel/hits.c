/* The source of what the kernel reports: it reads the ring, gives each hit its thread and its stack, and
 * hands it to its tap. */
#include "source.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "kernel/crowd.h"
#include "kernel/outsiders.h"
#include "kernel/tap.h"
#include "native/warm_up.h"
#include "signals.h"
#include "units.h"

#include <bpf/libbpf.h>

enum {
    KIND_COUNT = RT_HIT_FUNCTION + 1,
    RECORDS_PER_CLOCK = 256,
};

/* A stack must be named before its process has gone. While new ones keep coming, looking this often is
 * cheaper for the target than waking the recorder for each. */
static const uint64_t busy_interval = 200 * RT_MICROSECOND;
/* So that the other sources keep their pace. */
static const uint64_t longest_turn = 2 * RT_MILLISECOND;

struct rt_hits {
    struct rt_tap_context context;
    struct rt_hit_ring ring;
    struct rt_programs programs;
    struct rt_crowd crowd;
    struct rt_warm_up warm_up;
    struct {
        const struct rt_tap_type *type;
        void *state;
    } taps[KIND_COUNT];
    bool is_on;
    bool can_be_woken;
    uint64_t read_until;

    /* While the ring is read. */
    uint64_t horizon;  /* it stops after a record from this time on */
    uint64_t deadline; /* or at this time */
    uint64_t records;
    bool saw_news; /* of a thread or a stack */
};

#define FOR_EACH_TAP(hits, call, ...)                                                   \
    do {                                                                                \
        for (size_t each = 0; each < KIND_COUNT; each++)                                \
            if ((hits)->taps[each].type && (hits)->taps[each].type->call)               \
                (hits)->taps[each].type->call((hits)->taps[each].state, ##__VA_ARGS__); \
    } while (0)

int rt_hits_open_object(struct rt_hits *hits, const char *name, const void *bytes, size_t size,
                        struct bpf_object **object, struct rt_error *error)
{
    int result = rt_bpf_open(name, bytes, size, hits->context.settings->verbose, object, error);
    return result ? result : rt_hit_ring_share(&hits->ring, *object, error);
}

/* A reading of bpf_ktime_get_ns as a time of the run. */
static uint64_t time_of(const struct rt_hits *hits, uint64_t reading)
{
    return rt_journal_time(hits->context.journal, reading + (uint64_t)hits->ring.clock_offset);
}

static void take_hit(struct rt_hits *hits, struct rt_crowd_thread *thread, struct rt_hit *hit)
{
    const struct rt_hit_head *record = hit->record;
    if (record->slot < RT_SLOT_COUNT) {
        const struct rt_hit_slot *slot = &thread->slots[record->slot];
        thread->visitor.address = slot->ruby_thread;
        thread->visitor.migrates = slot->migrates;
        hit->stack = slot->stack;
        hit->is_stack_lost = slot->is_lost;
    } else if (record->slot == RT_SLOT_LOST) {
        hit->stack = rt_journal_marker(hits->context.journal, "[lost]");
        hit->is_stack_lost = true;
    }
    hit->thread = rt_crowd_key(&hits->crowd, thread, hit->time);
    hit->pid = thread->pid;
    hit->tid = thread->visitor.tid;
    if (hit->thread)
        hits->taps[record->kind].type->take(hits->taps[record->kind].state, hit);
}

/* For the taps, which may have something of it under way. */
static void finish_thread(struct rt_hits *hits, struct rt_crowd_thread *thread, uint64_t time, bool is_whole)
{
    if (!thread->has_events)
        return;
    uint32_t key = rt_crowd_key(&hits->crowd, thread, time);
    FOR_EACH_TAP(hits, end_thread, thread->serial, key, time, is_whole);
    thread->has_events = false;
}

static void take_end(struct rt_hits *hits, struct rt_crowd_thread *thread,
                     const struct rt_hit_thread_end *record, uint64_t time)
{
    if (thread) {
        finish_thread(hits, thread, time, record->is_whole);
        rt_crowd_end_thread(&hits->crowd, thread, time);
    }
    if (record->is_last)
        rt_crowd_end_process(&hits->crowd, record->process, time);
}

static bool take_record(void *context, const struct rt_hit_head *record, size_t size)
{
    struct rt_hits *hits = context;
    struct rt_journal *journal = hits->context.journal;
    struct rt_crowd_thread *thread = rt_serials_find(&hits->crowd.threads, record->thread);
    uint64_t time = time_of(hits, record->time);
    bool is_news = record->kind == RT_HIT_THREAD || record->kind == RT_HIT_STACK;
    if (record->kind == RT_HIT_THREAD)
        rt_crowd_meet(&hits->crowd, (const void *)record, time);
    else if (record->kind == RT_HIT_THREAD_END)
        take_end(hits, thread, (const void *)record, time);
    else if (thread && record->kind == RT_HIT_STACK)
        rt_crowd_take_stack(&hits->crowd, thread, (const void *)record, time);
    else if (thread && record->kind == RT_HIT_BEQUEST)
        rt_crowd_take_bequest(&hits->crowd, thread, (const void *)record, time);
    else if (thread && record->kind < KIND_COUNT && hits->taps[record->kind].type)
        take_hit(hits, thread, &(struct rt_hit){record, size, time});
    hits->saw_news |= is_news;
    hits->read_until = time;
    bool looks_at_clock =
        hits->deadline != UINT64_MAX && (is_news || ++hits->records % RECORDS_PER_CLOCK == 0);
    return time <= hits->horizon && !(looks_at_clock && (rt_journal_now(journal) >= hits->deadline ||
                                                         rt_writer_is_full(journal->writer)));
}

/* Returns whether there may be more. */
static bool read_ring(struct rt_hits *hits, uint64_t horizon, uint64_t deadline)
{
    hits->horizon = horizon;
    hits->deadline = deadline;
    hits->saw_news = false;
    return hits->is_on && rt_hit_ring_read(&hits->ring);
}

static void catch_up(struct rt_hits *hits)
{
    read_ring(hits, rt_journal_now(hits->context.journal), UINT64_MAX);
}

static void close_hits(void *source)
{
    struct rt_hits *hits = source;
    rt_signals_watch(-1);
    if (hits->ring.state)
        hits->ring.state->is_on = 0;
    FOR_EACH_TAP(hits, close);
    rt_crowd_free(&hits->crowd);
    rt_programs_free(&hits->programs);
    rt_kernel_names_close(hits->programs.kernel_names);
    rt_warm_up_close(&hits->warm_up);
    rt_hit_ring_close(&hits->ring);
    rt_free(hits);
}

static int open_hits(void **opened, const struct rt_settings *settings, struct rt_journal *journal,
                     struct rt_error *error)
{
    if (!rt_kernel_is_wanted(&settings->kernel))
        return 0;
    struct rt_hits *hits = rt_allocate(1, sizeof *hits);
    if (!hits)
        return rt_fail_memory(error);
    *hits = (struct rt_hits){
        {settings, journal, hits}, {settings, take_record, hits}, {&hits->ring}, {&hits->programs}};
    int result = rt_hit_ring_open(&hits->ring, error);
    if (!result && settings->kernel_stacks)
        result = rt_kernel_names_open(&hits->programs.kernel_names, error);
    for (const struct rt_tap_type *const *type = rt_tap_types; *type && !result; type++) {
        if (!(*type)->is_wanted(&settings->kernel))
            continue;
        result = (*type)->open(&hits->taps[(*type)->kind].state, &hits->context, error);
        hits->taps[(*type)->kind].type = result ? NULL : *type;
    }
    if (result) {
        close_hits(hits);
        return result;
    }
    /* Even for a Ruby: its first native child would otherwise hold up the naming of its own stacks. */
    rt_warm_up(&hits->warm_up);
    rt_layout_prepare();
    *opened = hits;
    return 0;
}

static int admit(void *source, struct rt_target *target, struct rt_error *error)
{
    struct rt_hits *hits = source;
    hits->programs.tree = target->tree;
    struct rt_member member = {.awaits_exec = hits->context.settings->command != NULL};
    int result = rt_programs_admit(&hits->programs, &target->handle, &member, 0);
    if (result && target->is_root)
        return rt_fail(error, result, "can't hand process %d to the BPF programs: %s", target->handle.pid,
                       strerror(-result));
    result = 0;
    for (size_t kind = 0; kind < KIND_COUNT && !result; kind++)
        if (hits->taps[kind].type && hits->taps[kind].type->admit)
            result = hits->taps[kind].type->admit(hits->taps[kind].state, target, error);
    return result;
}

static void survey(void *source, struct rt_tree *tree)
{
    struct rt_hits *hits = source;
    hits->programs.tree = tree;
    /* Those born while the taps were loaded. From here on, the kernel marks them. */
    size_t known = tree->count;
    if (hits->context.settings->pids.count)
        rt_tree_search(tree);
    while (known < tree->count)
        rt_programs_admit(&hits->programs, &tree->targets[known++]->handle, &(struct rt_member){0}, 0);
    if (rt_kernel_is_system_wide(&hits->context.settings->kernel))
        rt_outsiders_admit_rubies(&hits->programs);
}

static void start(void *source)
{
    struct rt_hits *hits = source;
    hits->can_be_woken = rt_signals_watch(hits->ring.fd);
    hits->is_on = true;
    hits->ring.state->is_asleep = hits->ring.state->is_on = 1;
}

static void stop(void *source)
{
    struct rt_hits *hits = source;
    struct rt_journal *journal = hits->context.journal;
    hits->ring.state->is_on = 0;
    uint64_t now = rt_journal_now(journal);
    read_ring(hits, UINT64_MAX, UINT64_MAX);
    hits->is_on = false;
    for (size_t index = 0; index < hits->crowd.threads.count; index++)
        finish_thread(hits, hits->crowd.threads.items[index], now, !hits->ring.state->dropped_endings);
    FOR_EACH_TAP(hits, settle);
    rt_crowd_settle(&hits->crowd, true);
    rt_hit_ring_book_losses(&hits->ring, journal);
}

/* The kernel has marked it already, unless its parent was being admitted just as it was born. */
static void follow(void *source, struct rt_target *target)
{
    struct rt_hits *hits = source;
    rt_programs_admit(&hits->programs, &target->handle, &(struct rt_member){0},
                      rt_journal_now(hits->context.journal));
    FOR_EACH_TAP(hits, follow, target);
}

static void attach(void *source, struct rt_target *target)
{
    FOR_EACH_TAP((struct rt_hits *)source, attach, target);
}

/* After catching up. */
static void finish_threads_of(struct rt_hits *hits, const struct rt_target *target)
{
    for (size_t index = 0; index < hits->crowd.threads.count; index++) {
        struct rt_crowd_thread *thread = hits->crowd.threads.items[index];
        if (thread->pid == target->handle.pid)
            finish_thread(hits, thread, hits->horizon, !hits->ring.state->dropped_endings);
    }
}

static void pause_or_resume(void *source, struct rt_target *target)
{
    struct rt_hits *hits = source;
    catch_up(hits);
    if (target->is_paused)
        finish_threads_of(hits, target);
    rt_crowd_note_pause(&hits->crowd, target);
}

static void leave(void *source, struct rt_target *target)
{
    struct rt_hits *hits = source;
    /* An older kernel tells of a thread's end only once its memory is freed. By then its key would be gone,
     * and it would come back as a new thread. */
    bool is_exiting = hits->is_on && rt_handle_is_exiting(&target->handle);
    catch_up(hits);
    if (is_exiting)
        finish_threads_of(hits, target);
    FOR_EACH_TAP(hits, leave, target);
    rt_crowd_let_go(&hits->crowd, target);
}

static uint64_t drain(void *source, uint64_t now)
{
    struct rt_hits *hits = source;
    struct rt_journal *journal = hits->context.journal;
    hits->ring.state->is_asleep = 0;
    bool has_more = read_ring(hits, now, now + longest_turn);
    if (!hits->saw_news) {
        hits->ring.state->is_asleep = 1;
        /* What came just before that woke nobody. */
        now = rt_journal_now(journal);
        has_more = read_ring(hits, now, now + longest_turn);
    }
    now = rt_journal_now(journal);
    uint64_t next = rt_programs_look(&hits->programs, now);
    if (has_more && (now >= hits->deadline || rt_writer_is_full(journal->writer)))
        next = now;
    else if (has_more || hits->saw_news || !hits->can_be_woken)
        next = RT_MIN(next, now + busy_interval);
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        const struct rt_tap_type *type = hits->taps[kind].type;
        uint64_t wanted = type && type->drain ? type->drain(hits->taps[kind].state, now) : UINT64_MAX;
        next = RT_MIN(next, wanted);
    }
    return next;
}

static void settle(void *source)
{
    struct rt_hits *hits = source;
    /* A full ring could overfill the chunk. What is left keeps its times in the next one. */
    uint64_t now = rt_journal_now(hits->context.journal);
    read_ring(hits, now, now + RT_SECOND);
    FOR_EACH_TAP(hits, settle);
    rt_crowd_settle(&hits->crowd, false);
    rt_programs_settle(&hits->programs);
    rt_hit_ring_book_losses(&hits->ring, hits->context.journal);
}

static void begin_epoch(void *source)
{
    struct rt_hits *hits = source;
    rt_crowd_begin_epoch(&hits->crowd, hits->read_until);
    rt_programs_begin_epoch(&hits->programs);
    FOR_EACH_TAP(hits, begin_epoch);
}

static void conclude(void *source)
{
    FOR_EACH_TAP((struct rt_hits *)source, conclude);
}

const struct rt_source_type rt_hits_source = {
    .open = open_hits,
    .admit = admit,
    .survey = survey,
    .close = close_hits,
    .start = start,
    .stop = stop,
    .follow = follow,
    .attach = attach,
    .pause = pause_or_resume,
    .leave = leave,
    .drain = drain,
    .settle = settle,
    .begin_epoch = begin_epoch,
    .conclude = conclude,
};
