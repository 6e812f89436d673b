/* Each copy of this in a process has a session of its own, and shares nothing with the others. It has no
 * thread-local variables, since the C library aborts if it can't allocate those of a library that was loaded
 * late. */
#include <rtrace/collector.h>

#include "agent/native/outbox.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SPAN_COUNT_BITS = 40
};

struct thread {
    struct rt_outbox outbox;
    volatile bool is_busy; /* a signal handler that finds it so must not write */
    uint64_t number;       /* these two are a record's payload */
    char text[RTRACE_TEXT_LIMIT];
};

enum key_state {
    KEY_MISSING,
    KEY_MADE,
    KEY_DELETED,
};

const enum rt_role rt_session_role = RT_ROLE_COLLECTOR;
const int *const rtrace_recording_flag = (const int *)&rt_beacon.is_on;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static _Atomic enum key_state key_state;
static _Atomic uint64_t thread_count; /* that may be using the session */
static _Atomic uint64_t span_count;

#define TEXT_OF(number) #number
#define DEFINE_NOTE(version)                                                           \
    __asm__(".pushsection .note.rtrace, \"a\", @note\n"                                \
            ".balign 4\n"                                                              \
            ".long 2f - 1f, 8, " TEXT_OF(version) "\n"                                 \
                                                  "1: .asciz \"" RT_BEACON_NOTE "\"\n" \
                                                  "2: .balign 4\n"                     \
                                                  ".quad rt_beacon - .\n"              \
                                                  ".popsection")
DEFINE_NOTE(RT_RINGS_VERSION);

static void end_thread(void *thread)
{
    rt_outbox_close(&((struct thread *)thread)->outbox);
    munmap(thread, sizeof(struct thread));
    thread_count--;
}

static void make_key(void)
{
    enum key_state missing = KEY_MISSING;
    if (pthread_key_create(&key, end_thread) == 0)
        atomic_compare_exchange_strong(&key_state, &missing, KEY_MADE);
}

static struct thread *add_thread(void)
{
    struct thread *thread =
        mmap(NULL, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (thread == MAP_FAILED)
        return NULL;
    if (pthread_setspecific(key, thread) == 0)
        return thread;
    munmap(thread, sizeof *thread);
    return NULL;
}

static struct thread *own_thread(void)
{
    struct thread *thread = key_state == KEY_MADE ? pthread_getspecific(key) : NULL;
    if (thread || key_state == KEY_DELETED)
        return thread;
    struct rt_hush hush;
    rt_hush_begin(&hush);
    pthread_once(&key_once, make_key);
    thread_count++;
    thread = key_state == KEY_MADE ? add_thread() : NULL;
    if (!thread) {
        rt_session_count_drops(1);
        thread_count--;
    }
    rt_hush_end(&hush);
    return thread;
}

/* The channel's serial keeps it apart from those of other copies, and of an earlier recording. */
static uint64_t new_span(void)
{
    uint64_t count = atomic_fetch_add_explicit(&span_count, 1, memory_order_relaxed);
    return (uint64_t)rt_session.orders.serial << SPAN_COUNT_BITS | count % (UINT64_C(1) << SPAN_COUNT_BITS);
}

/* Cuts between two characters of UTF-8. The byte at `limit` must be there to read. */
static size_t size_within(const char *text, size_t limit)
{
    size_t size = strnlen(text, limit + 1);
    if (size <= limit)
        return size;
    for (size = limit; size > limit - 3 && (text[size] & 0xC0) == 0x80;)
        size--;
    return size;
}

static uint64_t write_event(struct thread *thread, enum rt_record kind, uint64_t number, const char *text)
{
    struct rt_outbox *outbox = &thread->outbox;
    if (!rt_outbox_is_ready(outbox) && !rt_outbox_open(outbox))
        return 0;
    size_t size = size_within(text, sizeof thread->text);
    thread->number = kind == RT_RECORD_SPAN_BEGIN ? new_span() : number;
    memcpy(thread->text, text, size);
    bool is_written =
        rt_outbox_put(outbox, kind, rt_session_stamp(), 0, &thread->number, sizeof number + size);
    return is_written && kind == RT_RECORD_SPAN_BEGIN ? thread->number : 0;
}

static uint64_t put(enum rt_record kind, uint64_t number, const char *text)
{
    struct thread *thread = rt_beacon.is_on ? own_thread() : NULL;
    if (!thread)
        return 0;
    if (thread->is_busy) {
        rt_session_count_drops(1);
        return 0;
    }
    thread->is_busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t span = write_event(thread, kind, number, text ? text : "(null)");
    atomic_signal_fence(memory_order_seq_cst);
    thread->is_busy = false;
    return span;
}

rtrace_span rtrace_put(enum rtrace_event event, rtrace_span span, const char *text)
{
    static const enum rt_record kinds[] = {RT_RECORD_SPAN_BEGIN, RT_RECORD_SPAN_END, RT_RECORD_MARK,
                                           RT_RECORD_LOG};
    return (unsigned)event <= RTRACE_LOG ? put(kinds[event], span, text) : 0;
}

rtrace_span rtrace_vputf(enum rtrace_event event, const char *format, va_list arguments)
{
    char text[RTRACE_FORMAT_LIMIT + 2];
    int saved_errno = errno;
    bool is_formatted = vsnprintf(text, sizeof text, format, arguments) >= 0;
    errno = saved_errno;
    if (is_formatted)
        text[size_within(text, RTRACE_FORMAT_LIMIT)] = '\0';
    return rtrace_put(event, 0, is_formatted ? text : format);
}

rtrace_span rtrace_putf(enum rtrace_event event, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    rtrace_span span = rtrace_vputf(event, format, arguments);
    va_end(arguments);
    return span;
}

void rtrace_put_counter(const char *name, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put(RT_RECORD_COUNTER, bits, name);
}

/* These two run before the other constructors of their program or library, and after its other destructors.
 */
static __attribute__((constructor(101))) void load(void)
{
    rt_session_read_environment();
    rt_beacon.magic = RT_BEACON_MAGIC;
}

/* This is dlclose or exit. At an exit other threads may still be writing, so their memory stays. */
static __attribute__((destructor(101))) void unload(void)
{
    rt_session_end(RT_STAGE_DONE);
    rt_beacon.is_on = 0;
    rt_beacon.magic = 0;
    if (atomic_exchange(&key_state, KEY_DELETED) != KEY_MADE)
        return;
    struct thread *thread = pthread_getspecific(key);
    pthread_key_delete(key);
    if (thread && !thread->is_busy)
        end_thread(thread);
    if (!thread_count)
        rt_session_unmap();
}
