#include "trace/link.h"

#include "budget.h"
#include "ruby/threads.h"
#include "target/mappings.h"
#include "trace/doorbell.h"
#include "units.h"

#include <errno.h>

/* A child of a traced process mostly offers a channel by itself. */
static const uint64_t time_to_offer = 100 * RT_MILLISECOND;
/* A Ruby that lives this long without loading the agent won't. */
static const uint64_t time_to_start = 2 * RT_SECOND;
static const uint64_t first_post_interval = 20 * RT_MILLISECOND;
static const uint64_t later_post_interval = 200 * RT_MILLISECOND;
/* For `retained`: how long the agent has to notice the end, and then to collect. */
static const uint64_t time_to_notice = 500 * RT_MILLISECOND;
static const uint64_t time_to_collect = 30 * RT_SECOND;

static struct rt_journal *journal_of(const struct rt_link *link)
{
    return link->target->tree->journal;
}

void rt_link_open(struct rt_link *link, const struct rt_link_setup *setup, struct rt_target *target)
{
    uint64_t now = rt_journal_now(target->tree->journal);
    *link = (struct rt_link){setup, target, .found_at = now, .alive_at = now,
                             .injection = {target, &setup->image}};
}

static bool is_open(const struct rt_link *link)
{
    return link->phase == RT_LINK_OPEN && link->channel;
}

static void notice_agent(struct rt_link *link)
{
    if (link->phase == RT_LINK_INJECTED && link->channel->stage > RT_STAGE_ORDERED)
        link->phase = RT_LINK_OPEN;
}

static void beat(struct rt_link *link)
{
    link->channel->heartbeat = rt_trace_target_time(&link->feed.clock);
}

static void drop_channel(struct rt_link *link, uint64_t time)
{
    link->channel->should_stop = 1;
    rt_feed_close(&link->feed, time);
    rt_channel_unmap(link->channel);
    link->channel = NULL;
}

static bool give_orders(struct rt_link *link, struct rt_channel *channel)
{
    const struct rt_settings *settings = link->setup->settings;
    struct rt_target *target = link->target;
    link->channel = channel;
    link->starts_paused = target->is_paused;
    rt_feed_open(&link->feed, settings, target, channel, link->setup->matched);
    struct rt_orders orders = {
        .size = sizeof *channel,
        .pid = target->handle.status.namespace_id,
        .kinds = settings->trace,
        .alloc_every = (uint32_t)settings->alloc_every,
        .waits_when_full = rt_channel_waits_when_full(settings),
        .uses_ticks = link->feed.clock.uses_ticks,
        .follows_forks = !settings->no_children,
        .is_paused = target->is_paused,
        .trusts_seccomp = settings->trust_seccomp,
    };
    memcpy(orders.doorbell, rt_doorbell_name(), sizeof orders.doorbell);
    memcpy(&orders.ruby, target->ruby, offsetof(struct rt_ruby, id_entries));
    beat(link);
    if (rt_channel_give_orders(channel, &orders))
        return true;
    drop_channel(link, 0);
    return false;
}

void rt_link_answer(struct rt_link *link)
{
    struct rt_found_channel found;
    /* A descriptor that the process offers after an exec is for its next Ruby. */
    if (link->phase > RT_LINK_INJECTED || !rt_channel_find_offer(&link->target->handle, &found))
        return;
    if (!rt_handle_is_same_program(&link->target->handle)) {
        rt_channel_unmap(found.channel);
        return;
    }
    if (link->channel)
        drop_channel(link, 0);
    link->phase = give_orders(link, found.channel) ? RT_LINK_OPEN : RT_LINK_WAITING;
}

static int stop_at_first(void *context, const struct rt_mapping *mapping)
{
    (void)context, (void)mapping;
    return 1;
}

/* The map of a dying process is empty while its memory can still be read, and then anything may seem amiss.
 */
static void give_up(struct rt_link *link, const struct rt_error *error)
{
    const struct rt_handle *process = &link->target->handle;
    if (rt_mappings_each(process, stop_at_first, NULL) != 0 && rt_handle_is_same_program(process))
        rt_journal_notice(journal_of(link), "%s", error->message);
    if (link->channel)
        drop_channel(link, 0);
    link->phase = RT_LINK_OVER;
}

static void inject(struct rt_link *link)
{
    struct rt_target *target = link->target;
    struct rt_found_channel found;
    struct rt_error error;
    if (rt_injection_check(target, link->setup->settings->trust_seccomp, &error) ||
        rt_injection_prepare(&link->injection, &found, &error))
        give_up(link, &error);
    else if (give_orders(link, found.channel))
        link->phase = RT_LINK_INJECTED;
}

/* The main thread may sleep for good, so then every thread is asked, and later any that is seen running. */
static void post(struct rt_link *link, uint64_t now)
{
    struct rt_error error;
    if (now < link->next_post)
        return;
    if (rt_injection_error(&link->injection, &error)) {
        give_up(link, &error);
        return;
    }
    if (rt_injection_post(&link->injection, link->audience))
        link->next_post =
            now + (link->audience == RT_AUDIENCE_MAIN ? first_post_interval : later_post_interval);
    link->audience = RT_MIN(link->audience + 1, RT_AUDIENCE_RUNNING);
}

static void tell_remarks(struct rt_link *link)
{
    static const struct {
        enum rt_remark remark;
        const char *text;
    } remarks[] = {
        {RT_REMARK_MET_RACTOR, "has Ractors, beside which hooks on allocation crash Ruby, so its objects are "
                               "no longer traced, and what it retains isn't known"},
        {RT_REMARK_NEAR_OVERFLOW,
         "came close to overflowing its machine stack, where hooks on allocation can hang Ruby, so its "
         "objects are no longer traced, and what it retains isn't known"},
        {RT_REMARK_ENDED_GC, "no longer has its collector traced either, which up to Ruby 3.2 is as risky"},
        {RT_REMARK_UNREADABLE_NAMES, "has names that the agent couldn't read, which show as [unknown]; a "
                                     "seccomp filter may refuse it process_vm_readv"},
        {RT_REMARK_NO_GVL_HOOK, "has no hook for the GVL, which came with Ruby 3.2; the rest is traced, and "
                                "samples still show who waits"},
        {RT_REMARK_UNKNOWN_HOOKS,
         "has hooks or a kernel that the agent doesn't understand, so it isn't traced"},
        {RT_REMARK_NO_MEMORY,
         "had no memory left for the agent, so some names, or what it retains, aren't known"},
    };
    uint32_t fresh = link->channel->remarks & ~link->remarks;
    link->remarks |= fresh;
    for (size_t index = 0; index < RT_COUNT(remarks); index++)
        if (fresh & remarks[index].remark)
            rt_journal_notice(journal_of(link), "a process of Ruby %s %s", link->target->ruby->version,
                              remarks[index].text);
}

static bool knows_retained(const struct rt_link *link)
{
    return (link->setup->settings->trace & RT_TRACE_RETAINED) && !link->feed.is_spoiled &&
           !(link->remarks & (RT_REMARK_MET_RACTOR | RT_REMARK_NEAR_OVERFLOW | RT_REMARK_NO_MEMORY));
}

static void end_retained(struct rt_link *link, uint32_t stage, uint64_t time)
{
    struct rt_feed *feed = &link->feed;
    if (!knows_retained(link) || stage == RT_STAGE_GAVE_UP)
        return;
    if (!feed->has_collected && (feed->is_settled || feed->retained.origins.count))
        rt_journal_notice(
            journal_of(link),
            "a process was idle at the end, had the collector off or ended abruptly, so what it shows "
            "as retained includes garbage that was yet to be collected");
    rt_feed_end_retained(feed, time);
}

static void end_tracing(struct rt_link *link, uint32_t stage, uint64_t time)
{
    tell_remarks(link);
    end_retained(link, stage, time);
    rt_channel_tell_outcome(link->target, link->feed.is_spoiled, stage, link->channel->waited);
    drop_channel(link, time);
    link->phase = RT_LINK_OVER;
}

static uint64_t read_channel(struct rt_link *link, bool stops_when_full)
{
    struct rt_channel *channel = link->channel;
    uint32_t stage = channel->stage;
    uint32_t switches = channel->switches;
    bool has_left = stage > RT_STAGE_SETTLING;
    beat(link);
    uint64_t slots = rt_feed_read(&link->feed, stops_when_full && !has_left && switches == link->switches);
    if (switches != link->switches) {
        rt_tree_pause(link->target, link->starts_paused ^ (switches & 1));
        /* The record that says so may have been dropped. */
        if (link->target->is_paused)
            rt_feed_pause(&link->feed, rt_journal_now(journal_of(link)));
        channel->switches_seen = link->switches = switches;
    }
    if (channel->remarks != link->remarks)
        tell_remarks(link);
    if (has_left || link->feed.is_spoiled)
        end_tracing(link, stage, link->feed.time);
    return slots;
}

uint64_t rt_link_drain(struct rt_link *link, uint64_t now)
{
    struct rt_target *target = link->target;
    link->alive_at = now;
    if (link->phase == RT_LINK_WAITING && link->setup->image.size &&
        (target->is_root || now >= link->found_at + time_to_offer) && rt_injection_is_ready(target))
        inject(link);
    if (!link->channel)
        return 0;
    notice_agent(link);
    if (link->phase == RT_LINK_INJECTED) {
        beat(link);
        /* Its ring is empty so far, and the native ones must not wait for it. */
        rt_feed_read(&link->feed, true);
        post(link, rt_journal_now(journal_of(link)));
    }
    return is_open(link) ? read_channel(link, true) : 0;
}

void rt_link_settle(struct rt_link *link)
{
    if (!is_open(link))
        return;
    if (rt_roll_take_attendance(&link->target->roll, link->target->ruby) > 1 && link->setup->settings->trace)
        rt_journal_notice(journal_of(link),
                          "a process has Ractors; only the main one's calls, raises, objects and "
                          "spans are traced");
    uint64_t listed_at = rt_journal_now(journal_of(link));
    read_channel(link, false);
    if (is_open(link))
        rt_feed_settle(&link->feed, listed_at);
}

bool rt_link_take_stock(struct rt_link *link)
{
    return is_open(link) && knows_retained(link) &&
           rt_feed_write_retained(&link->feed, rt_journal_now(journal_of(link)));
}

void rt_link_begin_epoch(struct rt_link *link)
{
    if (link->channel)
        rt_feed_begin_epoch(&link->feed);
}

static void await_collection(struct rt_link *link)
{
    for (uint64_t start = rt_now(); is_open(link);) {
        bool is_settling = link->channel->stage == RT_STAGE_SETTLING;
        if (rt_now() - start > (is_settling ? time_to_collect : time_to_notice) ||
            !rt_handle_is_same_program(&link->target->handle))
            return;
        if (!read_channel(link, false))
            nanosleep(&(struct timespec){.tv_nsec = RT_MILLISECOND}, NULL);
    }
}

static bool has_ractors(const struct rt_ruby *ruby)
{
    struct rt_scheduler scheduler = {0};
    bool has_several = rt_scheduler_read(&scheduler, ruby) && scheduler.ractor_count > 1;
    rt_scheduler_free(&scheduler);
    return has_several;
}

static void tell_why_untraced(struct rt_link *link, bool is_alive)
{
    const struct rt_settings *settings = link->setup->settings;
    struct rt_journal *journal = journal_of(link);
    pid_t pid = link->target->handle.pid;
    struct rt_error error;
    if (link->phase == RT_LINK_INJECTED && rt_injection_error(&link->injection, &error))
        rt_journal_notice(journal, "%s", error.message);
    else if (settings->trace && !settings->command && (is_alive || link->target->is_root))
        rt_journal_notice(
            journal, "process %d didn't get to run Ruby code with the agent, so nothing was traced in it%s",
            pid,
            is_alive && has_ractors(link->target->ruby) ? "; of its Ractors, only the main one is traced"
                                                        : "");
    else if (settings->trace && settings->command &&
             (link->target->is_root || link->alive_at > link->found_at + time_to_start))
        rt_journal_notice(journal,
                          "nothing was traced in process %d: it never ran a hook, or was started without "
                          "rt-record's RUBYOPT, in another network namespace, with a file size limit under "
                          "19 MB, or under a seccomp filter of its own, for which there is --trust-seccomp",
                          pid);
}

void rt_link_close(struct rt_link *link)
{
    bool is_alive = rt_handle_is_same_program(&link->target->handle);
    if (link->channel) {
        link->channel->should_stop = 1;
        notice_agent(link);
    }
    if (link->phase < RT_LINK_OPEN)
        tell_why_untraced(link, is_alive);
    uint64_t end = is_alive ? rt_journal_now(journal_of(link)) : link->alive_at;
    if (link->setup->settings->trace & RT_TRACE_RETAINED)
        await_collection(link);
    if (is_open(link))
        read_channel(link, false);
    if (is_open(link))
        end_tracing(link, RT_STAGE_TRACING, end);
    if (link->channel)
        drop_channel(link, 0);
}
