#include "agent/malloc/report.h"

#include "agent/native/outbox.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

const enum rt_role rt_session_role = RT_ROLE_MALLOC;

/* A sanitizer replaces libc's functions with its own, which fail while it starts and object to a copy of the
 * stack. */
extern void has_sanitizer(void) __asm__("__sanitizer_get_allocated_size")
    __attribute__((weak, visibility("default")));

static _Thread_local struct {
    struct rt_outbox outbox;
    unsigned farewells; /* rounds of destructors that the thread has been through */
    bool is_unloading;
} own __attribute__((tls_model("initial-exec")));

static pthread_key_t exit_key;
static bool has_exit_key;

/* Other destructors may still allocate and free, so this waits for the last round. */
static void end_thread(void *value)
{
    if (++own.farewells < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(exit_key, value);
    else
        rt_outbox_close(&own.outbox);
}

static bool begin_record(void)
{
    if (rt_outbox_is_ready(&own.outbox))
        return true;
    bool is_open = rt_outbox_open(&own.outbox);
    if (own.outbox.ring && has_exit_key && !own.farewells)
        pthread_setspecific(exit_key, &own);
    return is_open;
}

/* libc frees a few things after the last destructor, and nothing else would give the ring back. */
static void end_record(void)
{
    if (own.farewells >= PTHREAD_DESTRUCTOR_ITERATIONS)
        rt_outbox_close(&own.outbox);
}

bool rt_report_is_wanted(uint64_t *interval)
{
    if (!rt_session_is_open() && environ && !has_sanitizer) {
        begin_record();
        end_record();
    }
    *interval = rt_session.orders.malloc_every;
    return rt_session_is_open();
}

bool rt_report_allocation(const struct rt_block *block, const void *caller)
{
    struct rt_stack_record record = {.numbers = {block->id, block->size}};
    bool is_sent = begin_record();
    if (is_sent) {
        rt_session_show_code((uintptr_t)caller, own.is_unloading);
        is_sent =
            rt_outbox_put_stack(&own.outbox, RT_RECORD_MALLOC, rt_session_stamp(), 0, &record, UINT64_MAX);
    }
    end_record();
    return is_sent;
}

void rt_report_free(const struct rt_block *block)
{
    uint64_t numbers[] = {block->id, block->size};
    if (!begin_record() ||
        !rt_outbox_put(&own.outbox, RT_RECORD_FREE, rt_session_stamp(), 0, numbers, sizeof numbers))
        rt_report_loss();
    end_record();
}

void rt_report_loss(void)
{
    if (rt_session.channel_count)
        rt_session.channels[0]->has_lost_blocks = 1;
}

/* The recorder unwinds some time after the call, and needs the code to be there still. */
RT_EXPORTED int dlclose(void *handle)
{
    static int (*_Atomic next)(void *handle);
    int (*function)(void *handle) = next;
    if (!function) {
        void *found = dlsym(RTLD_NEXT, "dlclose");
        memcpy(&function, &found, sizeof found);
        next = function;
    }
    bool was_unloading = own.is_unloading;
    own.is_unloading = true;
    rt_session_begin_unload();
    int result = function(handle);
    rt_session_end_unload();
    own.is_unloading = was_unloading;
    return result;
}

static __attribute__((constructor)) void begin_program(void)
{
    rt_session_read_environment();
    has_exit_key = rt_beacon.is_on && pthread_key_create(&exit_key, end_thread) == 0;
}

static __attribute__((destructor)) void end_program(void)
{
    rt_session_catch_up();
}
