#include "passing.h"

#include "budget.h"
#include "seeking.h"
#include "units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool verifies(const struct rt_reading *reading)
{
    return reading->replay.needs.summary_only && !reading->replay.needs.trusts_synopses;
}

void rt_passing_start(struct rt_passing *passing, const struct rt_reading *reading, int fd, uint64_t size)
{
    const struct rt_selection *selection = &reading->analysis->selection;
    if (rt_reading_wants_sums(reading) &&
        (reading->replay.needs.summary_only || selection->since || selection->until))
        rt_synopses_find(&passing->synopses, fd, size);
}

void rt_passing_free(struct rt_passing *passing)
{
    rt_synopses_free(&passing->synopses);
    rt_synopsis_free(passing->synopsis);
}

uint64_t rt_passing_next_stop(const struct rt_passing *passing)
{
    return passing->synopsis ? passing->end : rt_synopses_next(&passing->synopses);
}

/* Takes an event whose ids are the synopsis's. */
static int take(struct rt_reading *reading, const struct rt_synopsis *synopsis, struct rt_event event)
{
    struct rt_reader *reader = reading->reader;
    reading->reader = synopsis->tables;
    int result = rt_reading_take(reading, &event);
    reading->reader = reader;
    return result;
}

static int take_members(struct rt_reading *reading, const struct rt_synopsis *synopsis)
{
    int result = 0;
    for (size_t index = 0; !result && index < synopsis->process_count; index++)
        result = take(reading, synopsis,
                      (struct rt_event){RT_EVENT_PROCESS, .process = &synopsis->processes[index]});
    for (size_t index = 0; !result && index < synopsis->thread_count; index++)
        result = take(reading, synopsis,
                      (struct rt_event){RT_EVENT_THREAD, .thread_info = &synopsis->threads[index]});
    return result;
}

static int take_uses(struct rt_reading *reading, const struct rt_synopsis *synopsis)
{
    struct rt_inventory *inventory = &reading->analysis->summary.inventory;
    int result = 0;
    for (size_t index = 0; !result && reading->replay.needs.inventory && index < synopsis->use_count; index++)
        result = rt_inventory_note(inventory, synopsis->tables, &synopsis->uses[index]);
    return result;
}

static int pass_over(struct rt_reading *reading, const struct rt_synopsis *synopsis, size_t first,
                     size_t after)
{
    int result = 0;
    for (size_t index = 0; !result && index < synopsis->remark_count; index++)
        if (synopsis->remarks[index].epoch >= first && synopsis->remarks[index].epoch < after)
            result = take(reading, synopsis, synopsis->remarks[index].event);
    reading->analysis->summary.unread_bytes +=
        synopsis->epochs[after].offset - synopsis->epochs[first].offset;
    return result;
}

static void compare(const struct rt_passing *passing, struct rt_reading *reading)
{
    const struct rt_synopsis *synopsis = passing->synopsis;
    struct rt_summary *summary = &reading->analysis->summary;
    bool agrees = summary->epochs - passing->epochs == synopsis->epoch_count;
    for (size_t kind = 0; kind < RT_COUNT(summary->events); kind++)
        agrees &= summary->events[kind] == rt_add_capped(passing->events[kind], synopsis->counted[kind]);
    if (agrees || summary->damage_count != passing->damage_count)
        return;
    struct rt_damage damage = {RT_DAMAGE_MALFORMED, synopsis->epochs[0].offset};
    snprintf(damage.description, sizeof damage.description,
             "the totals at the end of the piece at byte %" PRIu64
             " are not those of its events; rt-convert --to rtf writes them anew",
             damage.offset);
    rt_summary_add_damage(summary, reading->input->name, &damage);
}

/* Leaves all as if the whole piece had been read. */
static int pass_rest(const struct rt_passing *passing, struct rt_reading *reading)
{
    const struct rt_synopsis *synopsis = passing->synopsis;
    const struct rt_synopsis_epoch *end = &synopsis->epochs[synopsis->epoch_count];
    struct rt_summary *summary = &reading->analysis->summary;
    int result = pass_over(reading, synopsis, passing->after, synopsis->epoch_count);
    summary->unread_bytes += synopsis->epochs[passing->after].offset - passing->end;
    /* Again, since the epochs that were read have restated names that changed later. */
    result = result ? result : take_members(reading, synopsis);
    for (size_t kind = 0; kind < RT_COUNT(summary->events); kind++)
        summary->events[kind] = rt_add_capped(passing->events[kind], synopsis->counted[kind]);
    summary->chunks = passing->chunks + (uint32_t)(end->sequence - synopsis->epochs[0].sequence);
    summary->epochs = passing->epochs + synopsis->epoch_count;
    reading->replay.run->end = RT_MAX(reading->replay.run->end, synopsis->last.last_time);
    reading->sequence = synopsis->last.sequence;
    return result ? result : rt_inventory_end_epoch(&summary->inventory);
}

int rt_passing_arrive(struct rt_passing *passing, struct rt_reading *reading, uint64_t offset)
{
    const struct rt_synopsis *synopsis = passing->synopsis;
    if (!synopsis || offset < rt_passing_next_stop(passing))
        return 0;
    int result = 0;
    if (verifies(reading))
        compare(passing, reading);
    else
        result = pass_rest(passing, reading);
    uint64_t end = synopsis->epochs[synopsis->epoch_count].offset;
    if (offset < end)
        rt_reader_seek(reading->reader, end, &synopsis->last);
    rt_synopsis_free(passing->synopsis);
    passing->synopsis = NULL;
    return result ? result : offset < end;
}

/* The default profile goes by all that a capture has, whatever the selection. */
static void offer_profiles(struct rt_reading *reading, const uint64_t *stored)
{
    static const struct {
        enum rt_event_kind event;
        enum rt_profile_kind profile;
    } sources[] = {
        {RT_EVENT_CALL, RT_PROFILE_CALLS},        {RT_EVENT_RETURN, RT_PROFILE_CALLS},
        {RT_EVENT_SAMPLE, RT_PROFILE_CPU},        {RT_EVENT_ALLOC, RT_PROFILE_ALLOC},
        {RT_EVENT_RETAINED, RT_PROFILE_RETAINED}, {RT_EVENT_MALLOC, RT_PROFILE_MALLOC},
        {RT_EVENT_LEAKED, RT_PROFILE_LEAKED},     {RT_EVENT_RAISE, RT_PROFILE_RAISE},
        {RT_EVENT_SYSCALL, RT_PROFILE_SYSCALLS},  {RT_EVENT_PROBE, RT_PROFILE_PROBES},
    };
    bool *recorded = reading->analysis->recorded;
    if (!rt_needs_profile(&reading->replay.needs))
        return;
    for (size_t index = 0; index < RT_COUNT(sources); index++)
        if (stored[sources[index].event])
            rt_replay_offer(&reading->replay, sources[index].profile);
    recorded[RT_PROFILE_CALLS] |= stored[RT_EVENT_CALL] || stored[RT_EVENT_RETURN];
    recorded[RT_PROFILE_CPU] |=
        stored[RT_EVENT_SAMPLE] ||
        (!reading->replay.sampled && (stored[RT_EVENT_GC] || stored[RT_EVENT_THREAD_STATE]));
}

/* In these, which profile there is, or what it is made of, depends on more than the counts of events. */
static bool is_unusual(const struct rt_synopsis *synopsis)
{
    const uint64_t *stored = synopsis->stored;
    return (stored[RT_EVENT_SAMPLE] && !synopsis->run->sample_period) ||
           (stored[RT_EVENT_CALL_STACK] && !stored[RT_EVENT_CALL] && !stored[RT_EVENT_RETURN]);
}

/* An earlier piece has left what no epoch restates. */
static bool has_lost_fibers(const struct rt_replay *replay)
{
    for (size_t index = 0; index < replay->thread_capacity; index++)
        if (replay->threads[index].calls.losses && replay->threads[index].calls.suspended_positions.count)
            return true;
    return false;
}

/* Chooses the epochs to read. False if the piece is to be read as if it had no synopsis. */
static bool choose(struct rt_passing *passing, struct rt_reading *reading, struct rt_epoch_range *range,
                   struct rt_header *first)
{
    const struct rt_synopsis *synopsis = passing->synopsis;
    struct rt_replay *replay = &reading->replay;
    *range = (struct rt_epoch_range){.end = synopsis->epochs[0].offset};
    if (replay->needs.summary_only)
        return true;
    if (is_unusual(synopsis))
        return false;
    offer_profiles(reading, synopsis->stored);
    if (!rt_reading_wants_sums(reading) || rt_profile_needs_whole_run(reading->analysis->profile.kind))
        return false;
    *range = rt_synopsis_select(synopsis, has_lost_fibers(replay) ? 0 : replay->since, replay->until);
    return range->after - range->first < synopsis->epoch_count &&
           rt_synopsis_check(synopsis, passing->synopses.fd, range, replay->until, first);
}

int rt_passing_enter(struct rt_passing *passing, struct rt_reading *reading)
{
    if (passing->synopsis ||
        !(passing->synopsis = rt_synopses_take(&passing->synopses, reading->chunk_offset)))
        return 0;
    const struct rt_synopsis *synopsis = passing->synopsis;
    const struct rt_summary *summary = &reading->analysis->summary;
    memcpy(passing->events, summary->events, sizeof passing->events);
    passing->chunks = summary->chunks - 1;
    passing->epochs = summary->epochs - 1;
    passing->damage_count = summary->damage_count;
    passing->after = synopsis->epoch_count;
    passing->end = synopsis->epochs[synopsis->epoch_count].offset;
    if (verifies(reading))
        return 0;

    struct rt_epoch_range range;
    struct rt_header first;
    rt_inventory_forget_epoch(&reading->analysis->summary.inventory);
    int result = take(reading, synopsis, (struct rt_event){RT_EVENT_RUN, .run = synopsis->run});
    if (result || !choose(passing, reading, &range, &first)) {
        rt_synopsis_free(passing->synopsis);
        passing->synopsis = NULL;
        return result;
    }
    passing->after = range.after;
    passing->end = range.end;
    result = take_members(reading, synopsis);
    result = result ? result : take_uses(reading, synopsis);
    result = result ? result : pass_over(reading, synopsis, 0, range.first);
    if (range.first)
        rt_replay_forget_threads(&reading->replay);
    if (range.first && range.first < range.after)
        rt_reader_seek_epoch(reading->reader, synopsis->epochs[range.first].offset, &first);
    if (result || range.first < range.after)
        return result;
    /* With nothing to read, the rest is passed at once. */
    result = pass_rest(passing, reading);
    rt_reader_seek(reading->reader, synopsis->epochs[synopsis->epoch_count].offset, &synopsis->last);
    rt_synopsis_free(passing->synopsis);
    passing->synopsis = NULL;
    return result;
}
