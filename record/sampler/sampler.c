/* The source of samples: a back end, a pace, and a watch for each process. */
#include "source.h"

#include "budget.h"
#include "console.h"
#include "fail.h"
#include "native/warm_up.h"
#include "program_file.h"
#include "sampler/backend.h"
#include "sampler/pace.h"
#include "sampler/reaped.h"
#include "units.h"

#include <unistd.h>

enum {
    LATE_PERIODS = 32,
    SMOOTHING = 128
};

struct backend {
    const struct rt_backend_type *type;
    void *state;
};

struct sampler {
    struct rt_journal *journal;
    const struct rt_settings *settings;
    struct backend main;
    struct backend native; /* may be the same */
    struct rt_kernel_names *kernel_names;
    struct rt_warm_up warm_up;
    struct rt_pace pace;
    struct rt_watches watches;
    struct rt_reaped reaped;
    uint64_t last_sample;
    uint64_t interval; /* between samples, of late: longer than the period if the recorder can't keep up */
    uint32_t last_id;
};

const struct rt_backend_type *const rt_backend_types[RT_BACKEND_COUNT] = {&rt_bpf_backend,
                                                                          &rt_ptrace_backend};

void rt_watches_note_drops(const struct rt_watches *watches, struct rt_journal *journal, uint64_t count)
{
    journal->lost[RT_LOSS_RING_FULL] += count;
    for (size_t index = 0; index < watches->count; index++)
        watches->list[index]->had_drops = true;
}

const struct rt_backend_type *rt_backend_for_native(const struct rt_backend_type *type,
                                                    const struct rt_settings *settings)
{
    return type == &rt_ptrace_backend && !settings->backend ? &rt_perf_backend : type;
}

static int choose_backend(struct sampler *sampler, const struct rt_settings *settings, struct rt_error *error)
{
    int result = -ENOENT;
    for (size_t index = 0; result && index < RT_BACKEND_COUNT; index++) {
        const struct rt_backend_type *type = rt_backend_types[index];
        if (settings->backend && strcmp(settings->backend, type->name) != 0)
            continue;
        if (settings->kernel_stacks && type != &rt_bpf_backend)
            return sampler->main.type
                       ? rt_fail(error, result, "--kernel-stacks needs BPF: %s", error->message)
                       : rt_fail(error, -EINVAL, "--kernel-stacks needs BPF; leave out --backend ptrace");
        /* For an ordinary user that is the usual way, and no news. */
        if (sampler->main.type && (settings->verbose || (geteuid() == 0 && !settings->quiet)))
            rt_say("sampling with %s instead of BPF: %s", type->name, error->message);
        sampler->main.type = type;
        result = type->open(&sampler->main.state, settings, sampler->journal, error);
    }
    return result;
}

static const struct backend *backend_of(const struct sampler *sampler, const struct rt_target *target)
{
    return target->ruby ? &sampler->main : &sampler->native;
}

static bool has_two_backends(const struct sampler *sampler)
{
    return sampler->native.type != sampler->main.type;
}

static int open_backends(struct sampler *sampler, struct rt_error *error)
{
    int result = choose_backend(sampler, sampler->settings, error);
    if (result)
        return result;
    sampler->native =
        (struct backend){rt_backend_for_native(sampler->main.type, sampler->settings), sampler->main.state};
    if (has_two_backends(sampler))
        result =
            sampler->native.type->open(&sampler->native.state, sampler->settings, sampler->journal, error);
    else if (sampler->settings->kernel_stacks)
        result = rt_kernel_names_open(&sampler->kernel_names, error);
    if (result)
        sampler->main.type->close(sampler->main.state);
    /* For the kernel stacks of resting threads. */
    sampler->journal->needs_admin |= sampler->settings->kernel_stacks;
    return result;
}

static int open_sampler(void **opened, const struct rt_settings *settings, struct rt_journal *journal,
                        struct rt_error *error)
{
    if (!settings->rate)
        return 0;
    struct sampler *sampler = rt_allocate(1, sizeof *sampler);
    if (!sampler)
        return rt_fail_memory(error);
    *sampler = (struct sampler){journal, settings, .reaped.is_off = settings->no_children};
    rt_pace_open(&sampler->pace, rt_settings_period(settings), rt_now());
    int result = open_backends(sampler, error);
    if (result)
        rt_free(sampler);
    else
        *opened = sampler;
    return result;
}

static bool expects_native_code(const struct rt_settings *settings, const struct rt_target *target)
{
    if (settings->native)
        return true;
    if (settings->command)
        return !rt_command_is_ruby(settings->command[0]);
    return !target->ruby || (!settings->no_children && rt_handle_has_native_descendant(&target->handle));
}

static int admit(void *source, struct rt_target *target, struct rt_error *error)
{
    struct sampler *sampler = source;
    if (expects_native_code(sampler->settings, target))
        rt_warm_up(&sampler->warm_up);
    return target->ruby && sampler->main.type->admit ? sampler->main.type->admit(&target->handle, error) : 0;
}

static void collect(struct sampler *sampler)
{
    if (sampler->main.type->collect)
        sampler->main.type->collect(sampler->main.state, &sampler->watches);
    if (has_two_backends(sampler))
        sampler->native.type->collect(sampler->native.state, &sampler->watches);
}

static struct rt_meta describe(const void *source)
{
    const struct sampler *sampler = source;
    return (struct rt_meta){RT_META_SYSTEM, rt_text_of("backend"),
                            rt_text_of(has_two_backends(sampler) ? "ptrace+perf" : sampler->main.type->name)};
}

static void free_watch(struct rt_watch *watch)
{
    rt_watch_close(watch);
    rt_free(watch);
}

static void close_sampler(void *source)
{
    struct sampler *sampler = source;
    sampler->main.type->close(sampler->main.state);
    if (has_two_backends(sampler))
        sampler->native.type->close(sampler->native.state);
    if (sampler->kernel_names)
        rt_kernel_names_close(sampler->kernel_names);
    for (size_t index = 0; index < sampler->watches.count; index++)
        free_watch(sampler->watches.list[index]);
    rt_warm_up_close(&sampler->warm_up);
    rt_free(sampler->watches.list);
    rt_free(sampler);
}

static void follow(void *source, struct rt_target *target)
{
    const struct sampler *sampler = source;
    if (sampler->main.type->follow)
        sampler->main.type->follow(sampler->main.state, target);
}

static void attach(void *source, struct rt_target *target)
{
    struct sampler *sampler = source;
    struct rt_watches *watches = &sampler->watches;
    sampler->reaped.is_off |= target->is_paused;
    if (target->is_paused || !target->space)
        return;
    /* Or each of a Ruby's native children would load the C library's symbols again. */
    if (!target->ruby)
        rt_warm_up(&sampler->warm_up);
    struct rt_watch *watch = RT_RESERVE(watches->list, watches->capacity, watches->count + 1)
                                 ? NULL
                                 : rt_allocate(1, sizeof *watch);
    if (!watch) {
        sampler->journal->is_out_of_memory = true;
        return;
    }
    rt_stacker_open(&watch->stacker, sampler->settings, target, sampler->kernel_names);
    rt_watch_open(watch, ++sampler->last_id, sampler->pace.nominal_period,
                  rt_pace_nominal_tick(&sampler->pace));
    const struct backend *backend = backend_of(sampler, target);
    struct rt_error error;
    if (backend->type->add(backend->state, watch, &error)) {
        if (rt_handle_is_same_program(&target->handle))
            rt_journal_notice(sampler->journal, "%s", error.message);
        free_watch(watch);
    } else {
        rt_reaped_begin_watch(watch);
        watches->list[watches->count++] = watch;
    }
}

static void detach(void *source, struct rt_target *target)
{
    struct sampler *sampler = source;
    struct rt_watches *watches = &sampler->watches;
    for (size_t index = 0; index < watches->count; index++) {
        struct rt_watch *watch = watches->list[index];
        if (watch->census.target != target)
            continue;
        follow(sampler, target);
        collect(sampler);
        const struct backend *backend = backend_of(sampler, target);
        if (backend->type->remove)
            backend->type->remove(backend->state, watch);
        sampler->reaped.is_off |= target->is_paused;
        rt_reaped_end_watch(&sampler->reaped, watch);
        rt_watch_settle(watch, true);
        free_watch(watch);
        watches->list[index] = watches->list[--watches->count];
        return;
    }
}

static void pause_or_resume(void *source, struct rt_target *target)
{
    (target->is_paused ? detach : attach)(source, target);
}

static void note_sample(struct sampler *sampler, uint64_t now, uint32_t count)
{
    uint64_t due = count * sampler->pace.nominal_period;
    uint64_t interval = RT_MIN(now - sampler->last_sample, LATE_PERIODS * due);
    sampler->interval =
        sampler->interval ? (sampler->interval * (SMOOTHING - 1) + interval) / SMOOTHING : due;
    sampler->last_sample = now;
}

static uint64_t drain(void *source, uint64_t now)
{
    struct sampler *sampler = source;
    struct rt_pace *pace = &sampler->pace;
    uint64_t due = rt_pace_is_spent(pace) ? UINT64_MAX : rt_pace_next_tick(pace);
    if (now >= due) {
        uint32_t count = rt_pace_take_tick(pace, now);
        if (count)
            note_sample(sampler, now, count);
        if (count && sampler->main.type->begin_tick)
            sampler->main.type->begin_tick(sampler->main.state, due, now);
        collect(sampler);
        for (size_t index = 0; index < sampler->watches.count; index++) {
            struct rt_watch *watch = sampler->watches.list[index];
            const struct backend *backend = backend_of(sampler, watch->census.target);
            rt_watch_tick(watch, count);
            if (count && backend->type->catch_running)
                backend->type->catch_running(backend->state, watch, sampler->interval);
        }
        if (sampler->main.type->catch_running)
            rt_pace_resume(pace, rt_journal_now(sampler->journal));
    }
    sampler->journal->lost[RT_LOSS_SHORT_PROCESSES] +=
        rt_reaped_update(&sampler->reaped, &sampler->watches, now) / pace->nominal_period;
    if (rt_pace_is_spent(pace)) {
        uint64_t period = rt_pace_choose_period(pace);
        if (sampler->main.type->set_period)
            sampler->main.type->set_period(sampler->main.state, period);
        rt_pace_start_stretch(pace, rt_journal_now(sampler->journal));
    }
    return rt_pace_next_tick(pace);
}

static void settle(void *source)
{
    struct sampler *sampler = source;
    collect(sampler);
    for (size_t index = 0; index < sampler->watches.count; index++)
        rt_watch_settle(sampler->watches.list[index], false);
}

static void begin_epoch(void *source)
{
    struct sampler *sampler = source;
    for (size_t index = 0; index < sampler->watches.count; index++)
        rt_watch_begin_epoch(sampler->watches.list[index]);
}

static void conclude(void *source)
{
    struct sampler *sampler = source;
    sampler->journal->lost[RT_LOSS_SHORT_PROCESSES] +=
        rt_reaped_conclude(&sampler->reaped) / sampler->pace.nominal_period;
}

const struct rt_source_type rt_sampler_source = {
    .open = open_sampler,
    .admit = admit,
    .describe = describe,
    .close = close_sampler,
    .follow = follow,
    .attach = attach,
    .pause = pause_or_resume,
    .detach = detach,
    .leave = follow,
    .drain = drain,
    .settle = settle,
    .begin_epoch = begin_epoch,
    .conclude = conclude,
};
