/* The tap of --probe. The catalog finds the sites that the specs mean, the links attach them, and the reach
 * keeps them on the recorded processes. */
#include "kernel/tap.h"

#include "budget.h"
#include "console.h"
#include "fail.h"
#include "kernel/probes/list.h"
#include "kernel/probes/pauses.h"
#include "kernel/probes/reach.h"

#include <inttypes.h>

/* For one spec in one file. Perf events are closed one by one, and the target pays for each until it is. */
enum {
    FUNCTION_LIMIT = 1024,
    FUNCTION_LIMIT_WITH_EVENTS = 64,
};

struct tap {
    const struct rt_tap_context *context;
    struct rt_probe_catalog catalog;
    struct rt_probe_links links;
    struct rt_probe_reach reach;
    struct rt_probe_pauses pauses;
    struct rt_buffer arguments;
};

static bool is_wanted(const struct rt_kernel_wishes *wishes)
{
    return wishes->probes.count;
}

static void close_tap(void *state)
{
    struct tap *tap = state;
    rt_probe_reach_free(&tap->reach);
    rt_probe_links_close(&tap->links);
    rt_probe_catalog_free(&tap->catalog);
    rt_probe_pauses_free(&tap->pauses);
    rt_buffer_free(&tap->arguments);
    rt_free(tap);
}

/* Once all that is known before the start has been searched. */
static int judge(const struct tap *tap, struct rt_error *error)
{
    const struct rt_probe_catalog *catalog = &tap->catalog;
    int result = rt_probe_catalog_judge(catalog, error);
    uint64_t unmatched = rt_probe_catalog_unmatched(catalog, false);
    for (size_t index = 0; index < catalog->file_count; index++)
        unmatched &= ~catalog->files[index]->matches;
    for (size_t index = 0; !result && !tap->context->settings->quiet && index < catalog->spec_count; index++)
        if (unmatched >> index & 1)
            rt_say("nothing matches %s yet; watching for programs and libraries that are loaded later",
                   catalog->specs[index].text);
    return result;
}

static int open_tap(void **opened, const struct rt_tap_context *context, struct rt_error *error)
{
    const struct rt_settings *settings = context->settings;
    struct tap *tap = rt_allocate(1, sizeof *tap);
    if (!tap)
        return rt_fail_memory(error);
    tap->context = context;
    tap->catalog.function_limit = rt_probe_links_are_multiple() ? FUNCTION_LIMIT : FUNCTION_LIMIT_WITH_EVENTS;
    tap->links = (struct rt_probe_links){context->hits, &tap->catalog.sites};
    tap->reach = (struct rt_probe_reach){context, &tap->catalog, &tap->links};
    tap->pauses.journal = context->journal;
    bool is_system_wide = rt_kernel_is_system_wide(&settings->kernel);
    int result = rt_probe_catalog_open(&tap->catalog, &settings->kernel.probes, is_system_wide, error);
    result = result ? result : rt_probe_links_open(&tap->links, &tap->catalog, error);
    if (!result && tap->catalog.wants_files && is_system_wide)
        result = rt_probe_reach_admit_everyone(&tap->reach, error);
    if (!result && !rt_settings_have_target(settings))
        result = judge(tap, error);
    context->journal->needs_leases |= tap->catalog.wants_files;
    context->journal->needs_admin |= tap->catalog.wants_files && !rt_probe_links_are_multiple();
    if (result)
        close_tap(tap);
    else
        *opened = tap;
    return result;
}

static int admit(void *state, struct rt_target *target, struct rt_error *error)
{
    struct tap *tap = state;
    const struct rt_tree *tree = target->tree;
    int result = tap->catalog.wants_files ? rt_probe_reach_admit(&tap->reach, target->handle.pid, error) : 0;
    if (result == -ESRCH && !target->is_root)
        result = 0;
    return !result && target == tree->targets[tree->count - 1] ? judge(tap, error) : result;
}

static void follow(void *state, struct rt_target *target)
{
    struct tap *tap = state;
    if (tap->catalog.wants_files)
        rt_probe_reach_follow(&tap->reach, target->handle.pid);
}

static uint64_t drain(void *state, uint64_t now)
{
    struct tap *tap = state;
    return tap->catalog.wants_files ? rt_probe_reach_update(&tap->reach, now) : UINT64_MAX;
}

static void take(void *state, const struct rt_hit *hit)
{
    struct tap *tap = state;
    struct rt_journal *journal = tap->context->journal;
    const struct rt_probe_record *record = (const void *)hit->record;
    struct rt_probe_site *site = &tap->catalog.sites.list[record->site];
    if (!site->name_id)
        site->name_id = rt_writer_string(journal->writer, rt_text_of(site->name));
    if (site->file)
        tap->catalog.files[site->file - 1]->is_used = true;
    rt_buffer_clear(&tap->arguments);
    rt_probe_site_format(site, record->payload, hit->size - offsetof(struct rt_probe_record, payload),
                         &tap->arguments);
    journal->is_out_of_memory |= tap->arguments.failed;

    struct rt_event event = {RT_EVENT_PROBE, hit->thread, hit->time};
    event.probe.name = site->name_id;
    event.probe.stack = hit->stack;
    if (tap->arguments.size)
        event.probe.arguments =
            rt_writer_string(journal->writer, (struct rt_text){tap->arguments.bytes, tap->arguments.size});
    rt_writer_event(journal->writer, &event);
    rt_hit_count(journal, hit);
    /* The agent sees more of the collector than the probes do. */
    if (site->plan.gc_edge && !(tap->context->settings->trace & RT_TRACE_GC))
        rt_probe_pauses_take(&tap->pauses, hit, (enum rt_gc_edge)site->plan.gc_edge);
}

static void end_thread(void *state, uint32_t serial, uint32_t thread, uint64_t time, bool is_whole)
{
    (void)thread, (void)time, (void)is_whole;
    rt_probe_pauses_end_thread(&((struct tap *)state)->pauses, serial);
}

static void begin_epoch(void *state)
{
    struct tap *tap = state;
    for (size_t index = 0; index < tap->catalog.sites.count; index++)
        tap->catalog.sites.list[index].name_id = 0;
}

static void conclude(void *state)
{
    struct tap *tap = state;
    struct rt_journal *journal = tap->context->journal;
    if (tap->catalog.wants_files)
        rt_probe_reach_conclude(&tap->reach);
    uint64_t unmatched = rt_probe_catalog_unmatched(&tap->catalog, false);
    for (size_t index = 0; index < tap->catalog.spec_count; index++)
        if (unmatched >> index & 1)
            rt_journal_notice(journal,
                              "--probe %s matched nothing that the recorded processes were seen to load; "
                              "--probe list shows what a program has",
                              tap->catalog.specs[index].text);
    uint64_t skipped = rt_probe_links_skipped(&tap->links);
    if (skipped)
        rt_journal_notice(journal,
                          "the kernel skipped %" PRIu64 " tracepoint hits that interrupted another; some may "
                          "have been in the recorded threads",
                          skipped);
}

const struct rt_tap_type rt_probes_tap = {
    .kind = RT_HIT_PROBE,
    .is_wanted = is_wanted,
    .list = rt_probes_list,
    .open = open_tap,
    .close = close_tap,
    .admit = admit,
    .follow = follow,
    .drain = drain,
    .begin_epoch = begin_epoch,
    .conclude = conclude,
    .take = take,
    .end_thread = end_thread,
};
