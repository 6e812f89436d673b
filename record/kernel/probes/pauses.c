#include "kernel/probes/pauses.h"

#include "budget.h"

#include <stdio.h>
#include <string.h>

/* The collector's statistics are in no header, and GC.count is the only one whose address is known. The
 * counts of minor and major collections are found before it by how they behave: two neighbours after a time
 * in seconds, of which one goes up as marking starts, to make their sum GC.count. GC.latest_gc_info is kept
 * this many words before them, in the upper half, and is believed only if it agrees. */
enum {
    INFO_DISTANCE = 6,
    MAJOR_CAUSES = 0xff,
};

struct cause {
    uint32_t bit;
    const char *name;
};

/* In Ruby's order of precedence. */
static const struct cause causes[] = {
    {0x100, "newobj"}, {0x200, "malloc"}, {0x400, "method"}, {0x800, "capi"}, {0x1000, "stress"}, {0},
};
static const struct cause major_causes[] = {
    {0x1, "nofree"}, {0x2, "oldgen"}, {0x4, "shady"}, {0x8, "force"}, {0x20, "oldmalloc"}, {0},
};

struct statistics {
    bool is_known;
    uint64_t words[RT_PROBE_GC_WORDS];
};

struct thread {
    uint32_t serial;
    uint32_t losses;
    bool is_marking;
    bool is_sweeping;
    uint64_t begin;
    uint64_t sweep_begin;
    uint64_t sweep;
    struct statistics at_begin;
    uint64_t cycle; /* of its latest pause */
};

static uint64_t cycle_of(const struct statistics *statistics)
{
    return statistics->is_known ? statistics->words[RT_PROBE_GC_WORDS - 1] : 0;
}

/* As a double, no count or address is anywhere near this range. */
static bool is_seconds(uint64_t word)
{
    double value;
    memcpy(&value, &word, sizeof value);
    return value > 1e-9 && value < 1e12;
}

/* Returns where the count of minor collections is, or 0. */
static size_t find_counts(const struct statistics *statistics)
{
    const uint64_t *words = statistics->words;
    for (size_t at = INFO_DISTANCE; statistics->is_known && at + 2 < RT_PROBE_GC_WORDS; at++)
        if (is_seconds(words[at - 1]) && words[at] + words[at + 1] == cycle_of(statistics))
            return at;
    return 0;
}

static const char *name_cause(const struct cause *cause, uint32_t info)
{
    while (cause->bit && !(cause->bit & info))
        cause++;
    return cause->name;
}

/* Sets the flags and the reason. Returns false if it isn't known whether the cycle is a major one. */
static bool describe_cycle(struct rt_probe_pauses *pauses, struct thread *thread,
                           const struct statistics *at_end, struct rt_event *event)
{
    const uint64_t *before = thread->at_begin.words;
    size_t place = find_counts(at_end);
    bool saw_counts = place && thread->at_begin.is_known;
    bool saw_start = saw_counts && before[place] + before[place + 1] + 1 == cycle_of(at_end);
    if (thread->is_marking &&
        (saw_counts ? saw_start : !at_end->is_known || cycle_of(at_end) != thread->cycle))
        event->gc.flags = RT_GC_STARTS_CYCLE;
    if (!place)
        return false;
    uint32_t info = (uint32_t)(at_end->words[place - INFO_DISTANCE] >> 32);
    bool is_major = saw_start ? at_end->words[place + 1] != before[place + 1] : info & MAJOR_CAUSES;
    const char *cause = name_cause(causes, info);
    const char *major_cause = name_cause(major_causes, info);
    if (cause && is_major == (major_cause != NULL)) {
        char reason[32];
        snprintf(reason, sizeof reason, "%s%s%s", cause, is_major ? ", " : "", is_major ? major_cause : "");
        event->gc.reason = rt_writer_string(pauses->journal->writer, rt_text_of(reason));
    } else if (!saw_start) {
        return false;
    }
    event->gc.flags |= is_major ? RT_GC_MAJOR : 0;
    return true;
}

static void note_gaps(struct rt_probe_pauses *pauses, const struct rt_event *event, bool is_kind_known)
{
    if (!(event->gc.flags & RT_GC_STARTS_CYCLE))
        return;
    if (!is_kind_known)
        rt_journal_notice(
            pauses->journal,
            "Ruby's statistics couldn't be read for some collections, as at its very start; they "
            "have no reason, and aren't counted as major even if they were");
    pauses->sweeps_within_marking |= event->gc.sweep != 0;
    pauses->has_marked_in_steps |= !event->gc.sweep && (event->gc.flags & RT_GC_MAJOR);
    if (pauses->sweeps_within_marking && pauses->has_marked_in_steps)
        rt_journal_notice(pauses->journal,
                          "this Ruby has no probe for the later steps of a major collection's incremental "
                          "marking, so those pauses are missing; --trace gc has them");
}

static void write_pause(struct rt_probe_pauses *pauses, struct thread *thread, const struct rt_hit *hit,
                        const struct statistics *at_end)
{
    if (thread->at_begin.is_known && cycle_of(&thread->at_begin) != cycle_of(at_end))
        return;
    struct rt_event event = {RT_EVENT_GC, hit->thread, RT_MAX(hit->time, thread->begin)};
    event.gc.duration = event.time - thread->begin;
    event.gc.sweep = RT_MIN(thread->sweep, event.gc.duration);
    event.gc.mark = event.gc.duration - event.gc.sweep;
    event.gc.cycle = cycle_of(at_end);
    event.gc.stack = hit->stack;
    note_gaps(pauses, &event, describe_cycle(pauses, thread, at_end, &event));
    thread->cycle = event.gc.cycle;
    rt_writer_event(pauses->journal->writer, &event);
    pauses->journal->traced++;
}

static struct thread *find_thread(struct rt_probe_pauses *pauses, const struct rt_probe_record *record)
{
    struct thread *thread = rt_serials_find(&pauses->threads, record->head.thread);
    thread = thread ? thread : rt_serials_add(&pauses->threads, record->head.thread, sizeof *thread);
    pauses->journal->is_out_of_memory |= !thread;
    if (!thread)
        return NULL;
    /* The lost hits may have been this pause's end and the beginning of another. */
    if (thread->losses != record->losses && (thread->is_marking || thread->is_sweeping)) {
        thread->is_marking = thread->is_sweeping = false;
        rt_journal_notice(pauses->journal, "GC pauses during which hits were lost are left out");
    }
    thread->losses = record->losses;
    return thread;
}

void rt_probe_pauses_take(struct rt_probe_pauses *pauses, const struct rt_hit *hit, enum rt_gc_edge edge)
{
    const struct rt_probe_record *record = (const void *)hit->record;
    struct thread *thread = find_thread(pauses, record);
    if (!thread)
        return;
    struct statistics statistics = {hit->size ==
                                    offsetof(struct rt_probe_record, gc_words) + sizeof record->gc_words};
    if (statistics.is_known)
        memcpy(statistics.words, record->gc_words, sizeof statistics.words);

    if (edge == RT_GC_MARK_BEGINS || (edge == RT_GC_SWEEP_BEGINS && !thread->is_marking)) {
        thread->begin = hit->time;
        thread->sweep = 0;
        thread->at_begin = statistics;
    }
    if (edge == RT_GC_SWEEP_BEGINS)
        thread->sweep_begin = hit->time;
    if (edge == RT_GC_SWEEP_ENDS && thread->is_sweeping)
        thread->sweep += hit->time - RT_MIN(thread->sweep_begin, hit->time);
    if (thread->is_marking ? edge == RT_GC_MARK_ENDS : edge == RT_GC_SWEEP_ENDS && thread->is_sweeping)
        write_pause(pauses, thread, hit, &statistics);
    thread->is_sweeping = edge == RT_GC_SWEEP_BEGINS;
    thread->is_marking = edge == RT_GC_MARK_BEGINS || (thread->is_marking && edge != RT_GC_MARK_ENDS);
}

void rt_probe_pauses_end_thread(struct rt_probe_pauses *pauses, uint32_t serial)
{
    struct thread *thread = rt_serials_find(&pauses->threads, serial);
    if (thread)
        rt_serials_remove(&pauses->threads, thread);
}

void rt_probe_pauses_free(struct rt_probe_pauses *pauses)
{
    rt_serials_free(&pauses->threads);
}
