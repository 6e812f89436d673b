/* The agents' ends of the rings and the recorder's, as threads on one mapping, for ThreadSanitizer. The
 * recorder starts late, so that each ring fills, and reads until it has gone round. What the threads tell
 * each other besides is relaxed, and so orders nothing. */
#include "../fuzz/rig.h"

#include "agent/agent.h"
#include "agent/native/session.h"
#include "budget.h"
#include "trace/link.h"
#include "trace/native_link.h"

#include <rtrace/collector.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define COUNT(variable) atomic_fetch_add_explicit(&(variable), 1, memory_order_relaxed)

enum {
    PRODUCERS = 3,
    THREAD_LIMIT = 1 << 16,
    EVENTS_PER_NAP = 256,
    EVENTS_PER_THREAD = 1000, /* of a native program: twice what its ring holds */
};

static struct rig rig;
static struct rt_link ruby_link;
static struct rt_native_link native_link;
static char letters[RTRACE_TEXT_LIMIT + 1];

static struct tally {
    void *mapping; /* the recorder's */
    bool waits;
    _Atomic bool has_waited;
    _Atomic bool is_enough;
    _Atomic uint64_t finished;
    _Atomic uint64_t sent;
    uint64_t arrived;
    uint64_t lost;
    uint64_t next[THREAD_LIMIT]; /* the least number that each thread may send next */
} tally;

/* A busy machine must not pass for a dead recorder. */
__typeof__(rt_patience_nap) __real_rt_patience_nap, __wrap_rt_patience_nap;
bool __wrap_rt_patience_nap(struct rt_patience *patience, uint64_t heartbeat)
{
    (void)heartbeat;
    STORE(tally.has_waited, true);
    return __real_rt_patience_nap(patience, patience->heartbeat + 1);
}

__typeof__(rt_silence_is_final) __wrap_rt_silence_is_final;
bool __wrap_rt_silence_is_final(struct rt_silence *silence, uint64_t heartbeat)
{
    (void)silence;
    (void)heartbeat;
    return false;
}

/* ThreadSanitizer knows memory by its address, so a library gets the recorder's own mapping. */
__typeof__(rt_offer_to) __wrap_rt_offer_to;
int __wrap_rt_offer_to(struct rt_channel_type type, const char *doorbell, uint64_t trusted_filters)
{
    (void)type;
    (void)doorbell;
    (void)trusted_filters;
    return rt_session.channel_count ? -1 : dup(STDERR_FILENO);
}

__typeof__(rt_channel_map_sized) __real_rt_channel_map_sized, __wrap_rt_channel_map_sized;
void *__wrap_rt_channel_map_sized(int fd, size_t size)
{
    return tally.mapping ? tally.mapping : __real_rt_channel_map_sized(fd, size);
}

/* What agent/ring.c and agent/turns.c need of the rest of the agent, and of Ruby. */
struct rt_live rt_live;
struct rt_agent rt_agent;
static ruby_thread_hook *turn_hook;
static uint64_t thread_objects[PRODUCERS + 1] = {8 << 12, 16 << 12, 24 << 12, 32 << 12};

void rt_contexts_forget(void)
{
    rt_agent.context = 0;
}

void rt_connection_ask_for_check(void)
{
}

void rt_remark(enum rt_remark remark)
{
    fail_msg("the agent remarks %d", remark);
}

VALUE rb_thread_current(void)
{
    return (VALUE)&thread_objects[PRODUCERS];
}

int ruby_native_thread_p(void)
{
    return 1;
}

void *rb_internal_thread_add_event_hook(ruby_thread_hook *hook, uint32_t kinds, void *data)
{
    (void)kinds;
    (void)data;
    turn_hook = hook;
    return &turn_hook;
}

bool rb_internal_thread_remove_event_hook(void *registration)
{
    return registration;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100 * RT_MICROSECOND}, NULL);
}

static bool goes_on(uint64_t number)
{
    if (number % EVENTS_PER_NAP == EVENTS_PER_NAP - 1)
        nap();
    return !LOAD(tally.is_enough);
}

/* Few texts, so that the capture stays small, of sizes that end anywhere in a slot. */
static const char *text_for(uint64_t number)
{
    return letters + number % 61 * 263;
}

static void arrive(uint32_t thread, uint64_t number)
{
    assert_in_range(thread, 0, THREAD_LIMIT - 1);
    assert_in_range(number, tally.next[thread], tally.waits ? tally.next[thread] : UINT64_MAX);
    tally.next[thread] = number + 1;
    tally.arrived++;
}

static void check_event(const struct rt_reader *reader, const struct rt_event *event)
{
    if (event->kind == RT_EVENT_COUNTER) {
        arrive(event->thread, (uint64_t)event->counter.value);
        assert_string_equal(rt_reader_string(reader, event->counter.name).bytes,
                            text_for((uint64_t)event->counter.value));
    }
    tally.arrived += event->kind == RT_EVENT_CALL;
    tally.lost += event->kind == RT_EVENT_LOST ? event->lost.count : 0;
}

static bool enter(void)
{
    static const struct rt_context_record record = {4096, 8192};
    if (!rt_ring_open())
        return false;
    rt_agent.context = rt_agent.context || rt_ring_put(RT_RECORD_CONTEXT, rt_stamp(), RT_CONTEXT_NEW_FIBER,
                                                       &record, sizeof record);
    return rt_agent.context;
}

static void *be_ruby(void *unused)
{
    static struct {
        struct rt_text_record record;
        char text[RTRACE_TEXT_LIMIT];
    } payload;
    for (uint64_t number = 0; goes_on(number); number++) {
        size_t size = strlen(text_for(number));
        memcpy(&payload.record.number, &(double){(double)number}, sizeof(double));
        memcpy(payload.text, text_for(number), size);
        COUNT(tally.sent);
        if (enter())
            rt_ring_put(RT_RECORD_COUNTER, rt_stamp(), 0, &payload, sizeof payload.record + size);
        for (int call = 0; call < 3; call++) {
            COUNT(tally.sent);
            if ((rt_agent.context && rt_live.head < rt_live.limit) || enter())
                rt_ring_put_call(RT_RECORD_CALL, rt_stamp(), RT_NAME_UNKNOWN, 64);
        }
    }
    COUNT(tally.finished);
    return unused;
}

static void *take_turns(void *thread)
{
    VALUE object = (VALUE)thread;
    for (uint64_t number = 0; goes_on(number); number++) {
        COUNT(tally.sent);
        turn_hook(RUBY_THREAD_READY << number % RT_TURN_EXITED, &object, NULL);
    }
    COUNT(tally.finished);
    return NULL;
}

/* The capture leaves out a turn that changes nothing, as after a loss, so they are counted on their way. */
__typeof__(rt_traced_take_turn) __real_rt_traced_take_turn, __wrap_rt_traced_take_turn;
void __wrap_rt_traced_take_turn(struct rt_traced_threads *threads, const struct rt_side_slot *slot,
                                uint64_t time)
{
    uint64_t index = (slot->handle - (VALUE)thread_objects) / sizeof *thread_objects;
    assert_in_range(index, 0, PRODUCERS);
    if (slot->turn == RT_TURN_RESUMED)
        assert_int_equal(slot->thread, thread_objects[index]);
    if (tally.waits && index < PRODUCERS)
        assert_int_equal(slot->turn, tally.next[index]++ % RT_TURN_EXITED);
    uint64_t *last_time = &tally.next[PRODUCERS + index];
    assert_in_range(slot->time, *last_time, UINT64_MAX);
    *last_time = slot->time;
    tally.arrived += index < PRODUCERS;
    __real_rt_traced_take_turn(threads, slot, time);
}

static void *be_native_thread(void *unused)
{
    for (uint64_t number = 0; number < EVENTS_PER_THREAD && goes_on(number); number++) {
        COUNT(tally.sent);
        rtrace_counter(text_for(number), (double)number);
        /* Only by now is the recorder sure to be reading. It lists the code while others look at the list. */
        if (number > EVENTS_PER_THREAD * 3 / 4)
            rt_session_show_code(number % 100 ? (uintptr_t)nap : 1, false);
    }
    return unused;
}

/* One thread after another, so that rings are given back and claimed again. */
static void *start_native_threads(void *unused)
{
    for (pthread_t thread; goes_on(0) && pthread_create(&thread, NULL, be_native_thread, NULL) == 0;)
        pthread_join(thread, NULL);
    COUNT(tally.finished);
    return unused;
}

static void drain(void)
{
    bool was_busy = rig.target.ruby ? rt_link_drain(&ruby_link, rt_journal_now(&rig.journal))
                                    : rt_native_link_drain(&native_link);
    assert_false(rig.target.ruby ? ruby_link.feed.is_spoiled : native_link.process.is_spoiled);
    if (!was_busy)
        nap();
}

static void run(void *(*producer)(void *), size_t count, _Atomic uint64_t *dropped, uint64_t events)
{
    pthread_t threads[PRODUCERS];
    for (size_t index = 0; index < count; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, producer, &thread_objects[index]), 0);
    while (tally.waits ? !LOAD(tally.has_waited) : !LOAD(*dropped))
        nap();
    while (LOAD(tally.finished) < count) {
        drain();
        STORE(tally.is_enough, rig.journal.traced >= events);
    }
    for (size_t index = 0; index < count; index++)
        pthread_join(threads[index], NULL);
}

static void begin(void **state, bool has_ruby)
{
    memset(&tally, 0, sizeof tally);
    for (size_t index = 0; index < RTRACE_TEXT_LIMIT; index++)
        letters[index] = (char)('a' + index * index / 7 % 26);
    rig_open(&rig, getpid(), has_ruby);
    rig.settings.on_full = *(enum rt_on_full *)*state;
    rig.settings.trace = RT_TRACE_CALLS | RT_TRACE_GVL;
    tally.waits = rig.settings.on_full == RT_ON_FULL_WAIT;
}

static void end(void)
{
    rig_close(&rig, check_event);
    assert_int_equal(tally.arrived + tally.lost, tally.sent);
    assert_int_equal(tally.lost == 0, tally.waits);
}

static struct rt_channel *connect_ruby(void **state)
{
    static struct rt_link_setup setup = {&rig.settings};
    begin(state, true);
    rt_channel_unmap(rig_offer_new(RT_RUBY_CHANNEL));
    rt_link_open(&ruby_link, &setup, &rig.target);
    rt_link_answer(&ruby_link);
    struct rt_channel *channel = ruby_link.channel;
    channel->stage = RT_STAGE_TRACING;
    rt_agent = (struct rt_agent){channel->orders};
    memcpy(RT_RUBY->version, "3.4.8", sizeof "3.4.8");
    rt_live.channel = channel;
    rt_live.head = rt_live.limit = 0;
    return channel;
}

static void a_ruby_loses_only_what_it_counts(void **state)
{
    struct rt_channel *channel = connect_ruby(state);
    run(be_ruby, 1, &channel->dropped, 35000);
    assert_true(channel->head > 2 * RT_RING_SLOTS);
    rt_link_close(&ruby_link);
    end();
}

static void threads_share_the_ring_of_turns(void **state)
{
    struct rt_channel *channel = connect_ruby(state);
    rt_turns_hook();
    run(take_turns, PRODUCERS, &channel->side_dropped, 2 * RT_SIDE_SLOTS);
    rt_turns_unhook();
    assert_true(rt_turns_are_quiet());
    rt_link_close(&ruby_link);
    end();
}

static void native_threads_have_a_ring_each(void **state)
{
    begin(state, false);
    native_link = (struct rt_native_link){{&rig.settings, &rig.target}};
    munmap(rig_offer_new(RT_RINGS_CHANNEL), sizeof(struct rt_rings));
    rt_native_link_answer(&native_link);
    struct rt_rings *channel = tally.mapping = native_link.channels[0]->shared;
    rt_beacon.serial++;
    rt_beacon.is_on = 1;
    run(start_native_threads, PRODUCERS, &channel->dropped, 2 * PRODUCERS * EVENTS_PER_THREAD);
    rt_session_end(RT_STAGE_DONE);
    rt_session.channel_count = 0;
    rt_native_link_close(&native_link);
    end();
}

/* Each loss concerns each fiber, so this ring would take an hour. */
static void endless_work_ends_the_trace(void **state)
{
    connect_ruby(state);
    for (struct rt_context_record record = {4096}; record.context < 20000; record.context++) {
        assert_true(rt_ring_put(RT_RECORD_CONTEXT, rt_stamp(), RT_CONTEXT_NEW_FIBER, &record, sizeof record));
        rt_ring_put_call(RT_RECORD_CALL, rt_stamp(), RT_NAME_UNKNOWN, 64);
    }
    rt_link_settle(&ruby_link);
    assert_int_equal(ruby_link.feed.fibers.count, 20000);
    while (rt_ring_try(RT_RECORD_LOSS, 0, NULL, 0))
        continue;
    ruby_link.feed.stint.limit = 100 * RT_MILLISECOND;
    rt_link_drain(&ruby_link, rt_journal_now(&rig.journal));
    assert_true(ruby_link.feed.is_spoiled);
    rt_link_close(&ruby_link);
    rig_close(&rig, NULL);
}

int main(void)
{
    static enum rt_on_full drop = RT_ON_FULL_DROP;
    static enum rt_on_full wait = RT_ON_FULL_WAIT;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_ruby_loses_only_what_it_counts, &drop),
        cmocka_unit_test_prestate(a_ruby_loses_only_what_it_counts, &wait),
        cmocka_unit_test_prestate(threads_share_the_ring_of_turns, &drop),
        cmocka_unit_test_prestate(threads_share_the_ring_of_turns, &wait),
        cmocka_unit_test_prestate(native_threads_have_a_ring_each, &drop),
        cmocka_unit_test_prestate(native_threads_have_a_ring_each, &wait),
        cmocka_unit_test_prestate(endless_work_ends_the_trace, &drop),
    };
    return cmocka_run_group_tests_name("rings", tests, NULL, NULL);
}
