/* The source of exact events from native code: a link for each process of the tree. The doorbell is that of
 * Ruby's tracer, which is drained first. */
#include "source.h"

#include "budget.h"
#include "fail.h"
#include "malloc/feed.h"
#include "program_file.h"
#include "trace/beacons.h"
#include "trace/doorbell.h"
#include "trace/native_link.h"
#include "trace/preload.h"
#include "trace/tracer.h"
#include "units.h"

/* The smallest ring holds about a millisecond of the fastest calls. */
static const uint64_t busy_interval = 250 * RT_MICROSECOND;
static const uint64_t idle_interval = 2 * RT_MILLISECOND;
static const uint64_t time_to_idle = 5 * RT_MILLISECOND;
/* A running process may load the collector later. */
static const uint64_t beacon_interval = RT_SECOND;

enum {
    /* A ring makes the tree look, and only then is its process known, or its exec. */
    LOOKS_PER_RING = 3,
    RUBY_ONLY_KINDS = RT_TRACE_C_CALLS | RT_TRACE_GC | RT_TRACE_GVL | RT_TRACE_RAISE | RT_TRACE_OBJECTS,
};

struct native_tracer {
    const struct rt_settings *settings;
    struct rt_journal *journal;
    struct rt_tree *tree;
    struct rt_native_link **links;
    size_t count;
    size_t capacity;
    size_t rounds;
    uint64_t rings_heard;
    unsigned looks_left;
    uint64_t busy_at;
    uint64_t next_lighting;
    bool has_seen_beacon;
    unsigned roles; /* as in a link, of those that are closed */
};

static struct native_tracer *open_one;

static int open_tracer(void **opened, const struct rt_settings *settings, struct rt_journal *journal,
                       struct rt_error *error)
{
    if (!settings->trace)
        return 0;
    struct native_tracer *tracer = rt_allocate(1, sizeof *tracer);
    if (!tracer)
        return rt_fail_memory(error);
    *tracer = (struct native_tracer){settings, journal};
    *opened = open_one = tracer;
    return 0;
}

static void close_tracer(void *source)
{
    struct native_tracer *tracer = source;
    for (size_t index = 0; index < tracer->count; index++)
        rt_free(tracer->links[index]);
    rt_free(tracer->links);
    rt_free(tracer);
    open_one = NULL;
}

static size_t index_of(const struct native_tracer *tracer, const struct rt_target *target)
{
    size_t index = 0;
    while (index < tracer->count && tracer->links[index]->process.target != target)
        index++;
    return index;
}

static struct rt_native_link *link_to(struct native_tracer *tracer, struct rt_target *target)
{
    size_t index = index_of(tracer, target);
    if (index < tracer->count)
        return tracer->links[index];
    struct rt_native_link *link =
        RT_RESERVE(tracer->links, tracer->capacity, tracer->count + 1) ? NULL : rt_allocate(1, sizeof *link);
    if (!link) {
        tracer->journal->is_out_of_memory = true;
        return NULL;
    }
    link->process = (struct rt_native_process){tracer->settings, target};
    return tracer->links[tracer->count++] = link;
}

struct rt_native_link *rt_native_tracer_link_to(struct rt_target *target)
{
    return open_one ? link_to(open_one, target) : NULL;
}

static void follow(void *source, struct rt_target *target)
{
    ((struct native_tracer *)source)->tree = target->tree;
}

static void light_beacons(struct native_tracer *tracer, struct rt_target *target)
{
    if (!tracer->settings->command && target->is_attached)
        tracer->has_seen_beacon |= rt_beacons_light(target, tracer->settings) > 0;
}

static void attach(void *source, struct rt_target *target)
{
    struct native_tracer *tracer = source;
    light_beacons(tracer, target);
    size_t index = index_of(tracer, target);
    if (target->ruby && index < tracer->count)
        rt_native_link_end_calls(tracer->links[index]);
}

static void leave(void *source, struct rt_target *target)
{
    struct native_tracer *tracer = source;
    size_t index = index_of(tracer, target);
    if (tracer->has_seen_beacon)
        rt_beacons_put_out(target);
    if (index == tracer->count)
        return;
    struct rt_native_link *link = tracer->links[index];
    rt_native_link_close(link);
    tracer->roles |= link->roles;
    rt_free(link);
    tracer->links[index] = tracer->links[--tracer->count];
}

static void answer(struct native_tracer *tracer)
{
    for (size_t index = 0; tracer->tree && index < tracer->tree->count; index++) {
        struct rt_target *target = tracer->tree->targets[index];
        struct rt_native_link *link =
            target->is_followed && !target->is_gone ? link_to(tracer, target) : NULL;
        if (link)
            rt_native_link_answer(link);
    }
}

static uint64_t drain(void *source, uint64_t now)
{
    struct native_tracer *tracer = source;
    if (tracer->rings_heard != rt_doorbell_ring_count())
        tracer->looks_left = LOOKS_PER_RING;
    tracer->rings_heard = rt_doorbell_ring_count();
    bool is_busy = tracer->looks_left;
    if (tracer->tree && now >= tracer->next_lighting) {
        tracer->next_lighting = now + beacon_interval;
        for (size_t index = 0; index < tracer->tree->count; index++)
            light_beacons(tracer, tracer->tree->targets[index]);
    }
    if (tracer->looks_left) {
        tracer->looks_left--;
        answer(tracer);
    }
    bool has_channels = false;
    for (size_t turn = 0; turn < tracer->count; turn++) {
        struct rt_native_link *link = tracer->links[(turn + tracer->rounds) % tracer->count];
        is_busy |= rt_native_link_drain(link);
        has_channels |= link->channel_count > 0;
    }
    tracer->rounds++;
    if (is_busy)
        tracer->busy_at = now;
    if (!is_busy && !has_channels)
        return UINT64_MAX;
    return now + (now < tracer->busy_at + time_to_idle ? busy_interval : idle_interval);
}

static void settle(void *source)
{
    struct native_tracer *tracer = source;
    for (size_t index = 0; index < tracer->count; index++)
        rt_native_link_settle(tracer->links[index]);
}

static void take_stock(void *source)
{
    struct native_tracer *tracer = source;
    for (size_t index = 0; index < tracer->count; index++)
        rt_malloc_take_stock(tracer->links[index]);
}

static void begin_epoch(void *source)
{
    struct native_tracer *tracer = source;
    for (size_t index = 0; index < tracer->count; index++)
        rt_native_link_begin_epoch(tracer->links[index]);
}

static void tell_why_no_calls(const struct native_tracer *tracer)
{
    char **command = tracer->settings->command;
    if (!command)
        rt_journal_notice(
            tracer->journal,
            "no calls were traced: those of a native program can't be with --pid. Build it with "
            "-finstrument-functions, and start it with: rt-record --trace calls -- PROGRAM");
    else if (rt_command_is_static(command[0]))
        rt_journal_notice(
            tracer->journal,
            "no calls were traced: '%s' is linked statically, so it can't load the agent. Build it "
            "with -finstrument-functions and without -static",
            command[0]);
    else
        rt_journal_notice(
            tracer->journal,
            "no calls were traced: '%s' ran no Ruby and no instrumented code. Build it with "
            "-finstrument-functions, as in: cc -g -finstrument-functions app.c. If it was, see that "
            "it keeps LD_PRELOAD, isn't setuid, and has no __cyg_profile_func_enter of its own",
            command[0]);
}

static void conclude(void *source)
{
    const struct native_tracer *tracer = source;
    const struct rt_settings *settings = tracer->settings;
    if ((settings->trace & RT_TRACE_MALLOC) && !(tracer->roles & 1U << RT_ROLE_MALLOC))
        rt_malloc_explain_silence(settings, tracer->journal, tracer->tree);
    if (tracer->tree && tracer->tree->has_seen_ruby)
        return;
    if (settings->paused)
        rt_journal_notice(tracer->journal,
                          "--paused is for Ruby programs; nothing can start a native one's trace");
    else if ((settings->trace & RT_TRACE_CALLS) && !(tracer->roles & 1U << RT_ROLE_CALLS))
        tell_why_no_calls(tracer);
    else if (settings->trace == RT_TRACE_SPANS && !(tracer->roles & 1U << RT_ROLE_COLLECTOR))
        rt_journal_notice(tracer->journal,
                          "there are no spans: no Ruby was seen, and nothing called the functions "
                          "of <rtrace/collector.h>");
    if (settings->trace & RUBY_ONLY_KINDS)
        rt_journal_notice(
            tracer->journal,
            "no Ruby was seen, and c-calls, gc, gvl, raise, alloc and retained trace only Ruby. A C "
            "program has --trace spans, malloc, and calls if it is built with -finstrument-functions");
}

const struct rt_source_type rt_native_tracer_source = {
    .prepare_launch = rt_preload_set_environment,
    .open = open_tracer,
    .close = close_tracer,
    .follow = follow,
    .attach = attach,
    .leave = leave,
    .drain = drain,
    .settle = settle,
    .take_stock = take_stock,
    .begin_epoch = begin_epoch,
    .conclude = conclude,
};
