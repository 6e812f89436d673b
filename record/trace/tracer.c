/* The source of exact events: a link for each Ruby process, and the doorbell that their agents ring. */
#include "source.h"

#include "budget.h"
#include "console.h"
#include "fail.h"
#include "io.h"
#include "trace/doorbell.h"
#include "trace/link.h"
#include "trace/tracer.h"
#include "units.h"

enum {
    IMAGE_LIMIT = 32 << 20
};

/* A ring holds some 50 ms of the fastest calls. */
static const uint64_t busy_interval = RT_MILLISECOND;
static const uint64_t idle_interval = 5 * RT_MILLISECOND;

bool *rt_only_matches;

struct tracer {
    struct rt_link_setup setup;
    struct rt_journal *journal;
    struct rt_tree *tree;
    int doorbell;
    bool has_rung;
    bool has_warned_of_jit;
    bool was_started;
    struct rt_link **links;
    size_t count;
    size_t capacity;
    size_t rounds;
    uint64_t gave_up;
};

static void close_tracer(void *source)
{
    struct tracer *tracer = source;
    rt_close(&tracer->doorbell);
    rt_buffer_free(&tracer->setup.image);
    rt_free(tracer->setup.matched);
    rt_free(tracer->links);
    rt_free(tracer);
}

static int read_image(struct rt_buffer *image, struct rt_error *error)
{
    struct rt_buffer path = {0};
    int result = rt_agent_folder(&path, error);
    rt_buffer_put_string(&path, "/" RT_AGENT_FILE);
    if (!result && (result = rt_read_file(AT_FDCWD, rt_buffer_string(&path), IMAGE_LIMIT, image)))
        rt_error_set(error, "can't read the agent, %s: %s", rt_buffer_string(&path), strerror(-result));
    rt_buffer_free(&path);
    return result;
}

static int open_tracer(void **opened, const struct rt_settings *settings, struct rt_journal *journal,
                       struct rt_error *error)
{
    if (!rt_settings_need_agent(settings))
        return 0;
    struct tracer *tracer = rt_allocate(1, sizeof *tracer);
    if (!tracer)
        return rt_fail_memory(error);
    *tracer = (struct tracer){{settings}, journal, .doorbell = rt_doorbell_open(error)};
    tracer->setup.matched = rt_only_matches = rt_allocate(settings->only.count + 1, sizeof(bool));
    int result = tracer->doorbell < 0 ? tracer->doorbell : tracer->setup.matched ? 0 : rt_fail_memory(error);
    if (!result && !settings->command)
        result = read_image(&tracer->setup.image, error);
    if (result)
        close_tracer(tracer);
    else
        *opened = tracer;
    return result;
}

static void warn_of_jit(struct tracer *tracer, const struct rt_target *target)
{
    const struct rt_settings *settings = tracer->setup.settings;
    if (tracer->has_warned_of_jit || settings->command || !(settings->trace & RT_TRACE_ANY_CALLS))
        return;
    if (*rt_ruby_jit(target->ruby)) {
        tracer->has_warned_of_jit = true;
        rt_say("warning: process %d runs YJIT. Tracing calls throws its compiled code away, and Ruby doesn't "
               "compile "
               "all of it again: the process stays slower until it is restarted",
               target->handle.pid);
    } else if (!settings->quiet && target->is_root) {
        rt_say("note: tracing calls slows process %d, and leaves it somewhat slower until it is restarted; "
               "with a "
               "JIT, much slower",
               target->handle.pid);
    }
}

static int admit(void *source, struct rt_target *target, struct rt_error *error)
{
    struct tracer *tracer = source;
    struct rt_found_channel found;
    if (!target->ruby)
        return 0;
    if (rt_channel_find_offer(&target->handle, &found)) {
        rt_channel_unmap(found.channel);
        return 0;
    }
    int result = rt_injection_check(target, tracer->setup.settings->trust_seccomp, error);
    if (!result)
        warn_of_jit(tracer, target);
    return result;
}

static void follow(void *source, struct rt_target *target)
{
    ((struct tracer *)source)->tree = target->tree;
}

static void attach(void *source, struct rt_target *target)
{
    struct tracer *tracer = source;
    if (!target->ruby)
        return;
    struct rt_link *link =
        RT_RESERVE(tracer->links, tracer->capacity, tracer->count + 1) ? NULL : rt_allocate(1, sizeof *link);
    if (!link) {
        tracer->journal->is_out_of_memory = true;
        return;
    }
    rt_link_open(link, &tracer->setup, target);
    tracer->links[tracer->count++] = link;
    if (!target->is_root)
        warn_of_jit(tracer, target);
    if (tracer->has_rung || tracer->setup.image.size)
        rt_link_answer(link);
}

static void detach(void *source, struct rt_target *target)
{
    struct tracer *tracer = source;
    for (size_t index = 0; index < tracer->count; index++) {
        struct rt_link *link = tracer->links[index];
        if (link->target != target)
            continue;
        rt_link_close(link);
        tracer->was_started |= link->switches > 0;
        rt_free(link);
        tracer->links[index] = tracer->links[--tracer->count];
        return;
    }
}

static uint64_t drain(void *source, uint64_t now)
{
    struct tracer *tracer = source;
    bool has_rung = rt_doorbell_has_rung(tracer->doorbell, &tracer->gave_up);
    uint64_t slots = 0;
    tracer->has_rung |= has_rung;
    if (has_rung && tracer->tree)
        rt_tree_hurry(tracer->tree);
    for (size_t turn = 0; turn < tracer->count; turn++) {
        /* Each takes its turn at coming first, since the writer may fill before the last. */
        struct rt_link *link = tracer->links[(turn + tracer->rounds) % tracer->count];
        if (has_rung)
            rt_link_answer(link);
        slots += rt_link_drain(link, now);
    }
    tracer->rounds++;
    return now + (has_rung || slots ? busy_interval : idle_interval);
}

static void settle(void *source)
{
    struct tracer *tracer = source;
    for (size_t index = 0; index < tracer->count; index++)
        rt_link_settle(tracer->links[index]);
}

static void take_stock(void *source)
{
    struct tracer *tracer = source;
    bool has_any = false;
    for (size_t index = 0; index < tracer->count; index++)
        has_any |= rt_link_take_stock(tracer->links[index]);
    if (has_any)
        rt_journal_remark(
            tracer->journal,
            "what is retained at a dump or a rotation includes garbage that was yet to be collected");
}

static void begin_epoch(void *source)
{
    struct tracer *tracer = source;
    for (size_t index = 0; index < tracer->count; index++)
        rt_link_begin_epoch(tracer->links[index]);
}

static void conclude(void *source)
{
    struct tracer *tracer = source;
    const struct rt_settings *settings = tracer->setup.settings;
    if (tracer->gave_up && settings->trace)
        rt_journal_notice(
            tracer->journal,
            "at least %s of the processes went on without the agent: the recorder didn't answer in time, or "
            "they had no descriptor to spare, a file size limit under 19 MB (65 MB for native code), or an "
            "address space limit under 16 times that",
            rt_format_count(tracer->gave_up).text);
    if (settings->paused && !tracer->was_started)
        rt_journal_notice(tracer->journal,
                          "nothing was recorded: --paused waits for Rtrace.start, which wasn't called");
    for (size_t index = 0; index < settings->only.count; index++)
        if (!tracer->setup.matched[index])
            rt_journal_notice(
                tracer->journal, "no traced method matched --only '%s'; %s", settings->only.list[index],
                tracer->tree && !tracer->tree->has_seen_ruby
                    ? "a C++ function's name includes its namespace and class, and * stands for anything"
                    : "names are as in Shop::Cart#total or "
                      "Shop::Cart.load, and methods written in C take --trace c-calls");
}

const struct rt_source_type rt_tracer_source = {
    .prepare_launch = rt_doorbell_set_environment,
    .open = open_tracer,
    .admit = admit,
    .close = close_tracer,
    .follow = follow,
    .attach = attach,
    .detach = detach,
    .drain = drain,
    .settle = settle,
    .take_stock = take_stock,
    .begin_epoch = begin_epoch,
    .conclude = conclude,
};
