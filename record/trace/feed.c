#include "trace/feed.h"

#include "budget.h"
#include "ruby/threads.h"
#include "trace/channels.h"
#include "trace/native_link.h"
#include "trace/tracer.h"

enum {
    SLOTS_PER_STEP = 16 << 10, /* between two reports of progress to the agent */
    FEW_NAMES_AND_STACKS = 1024,
};

static void free_catalog(struct rt_catalog *catalog)
{
    if (catalog)
        rt_catalog_close(catalog);
    rt_free(catalog);
}

static struct rt_catalog *new_catalog(struct rt_feed *feed, bool *matched)
{
    struct rt_catalog *catalog = rt_allocate(1, sizeof *catalog);
    if (catalog)
        rt_catalog_open(catalog, feed->journal, &feed->settings->only, matched);
    if (catalog && !catalog->failed)
        return catalog;
    free_catalog(catalog);
    feed->is_spoiled = feed->journal->is_out_of_memory = true;
    return NULL;
}

void rt_feed_open(struct rt_feed *feed, const struct rt_settings *settings, struct rt_target *target,
                  struct rt_channel *channel, bool *matched)
{
    struct rt_journal *journal = target->tree->journal;
    *feed = (struct rt_feed){
        settings, journal, target, channel, .stint = RT_READING_STINT, .time = rt_journal_now(journal)};
    rt_trace_clock_open(&feed->clock, &target->handle);
    if ((feed->native = rt_native_tracer_link_to(target)))
        feed->native->ruby_stamp = rt_trace_stamp(&feed->clock);
    feed->catalog = new_catalog(feed, matched);
    feed->threads =
        (struct rt_traced_threads){settings, target, feed->time, rt_ruby_main_thread(target->ruby)};
    feed->fibers = (struct rt_fibers){&feed->threads, feed->catalog, settings->min_duration,
                                      rt_fibers_max_depth(settings), target->ruby->layout.frame_size / 8};
}

/* A thread's first turn comes before its first record, and its last after, so the rings are read in step. */
static void read_turns(struct rt_feed *feed, uint64_t until)
{
    struct rt_channel *channel = feed->channel;
    uint64_t first = feed->side_tail;
    for (; feed->side_tail - first < RT_SIDE_SLOTS; feed->side_tail++) {
        struct rt_side_slot *shared = &channel->side[feed->side_tail % RT_SIDE_SLOTS];
        if (atomic_load_explicit(&shared->sequence, memory_order_acquire) != (uint32_t)feed->side_tail + 1)
            break;
        const volatile struct rt_side_slot *fields = shared;
        struct rt_side_slot slot = {0, fields->turn, fields->time, fields->handle, fields->thread};
        uint64_t time = rt_trace_time(&feed->clock, slot.time);
        if (time >= until)
            break;
        feed->side_time = time;
        rt_traced_take_turn(&feed->threads, &slot, time);
        /* The ring was full here, so what comes next may be missing. */
        if (feed->side_tail + 1 == feed->side_gap)
            rt_traced_forget_states(&feed->threads, time);
    }
}

static struct rt_text text_of(const struct rt_feed *feed, struct rt_text_record *record)
{
    memcpy(record, feed->payload.bytes, sizeof *record);
    record->encoding[sizeof record->encoding - 1] = '\0';
    return (struct rt_text){feed->payload.bytes + sizeof *record, feed->payload.size - sizeof *record,
                            *record->encoding ? record->encoding : NULL};
}

static bool take_text(struct rt_feed *feed, enum rt_record kind)
{
    struct rt_text_record record;
    if (feed->payload.size < sizeof record)
        return false;
    struct rt_text text = text_of(feed, &record);
    if (kind == RT_RECORD_THREAD_END) {
        rt_roll_name(feed->thread->entry, text, true);
        feed->thread->has_ended = true;
        feed->thread->entry->finished_at = feed->time;
        return true;
    }
    rt_traced_say(&feed->threads, feed->thread, kind, record.number, text, feed->time);
    return true;
}

static bool take_context(struct rt_feed *feed, unsigned flags)
{
    struct rt_context_record record;
    if (feed->payload.size != sizeof record)
        return false;
    memcpy(&record, feed->payload.bytes, sizeof record);
    if (!record.thread)
        return false;
    read_turns(feed, feed->time);
    if (feed->is_paused)
        feed->threads.since = feed->time;
    feed->is_paused = false;
    feed->thread = rt_traced_find(&feed->threads, &record, flags & RT_CONTEXT_NEW_THREAD, feed->time);
    /* Even one that does nothing that is traced has started, and will exit. */
    if (feed->thread)
        rt_traced_key(&feed->threads, feed->thread);
    if (feed->thread && (feed->settings->trace & RT_TRACE_ANY_CALLS))
        rt_fibers_switch(&feed->fibers, feed->thread, record.context, flags, feed->time);
    return feed->thread;
}

static bool take_pause(struct rt_feed *feed)
{
    struct rt_gc_record record;
    if (feed->payload.size != sizeof record)
        return false;
    memcpy(&record, feed->payload.bytes, sizeof record);
    record.reason[sizeof record.reason - 1] = '\0';
    struct rt_event event = {RT_EVENT_GC, .time = feed->time};
    uint64_t begin = rt_trace_time(&feed->clock, record.begin);
    uint64_t mark = rt_trace_duration(&feed->clock, record.mark);
    uint64_t sweep = rt_trace_duration(&feed->clock, record.sweep);
    event.gc.duration = feed->time - RT_MIN(feed->time, begin);
    event.gc.mark = RT_MIN(mark, event.gc.duration);
    event.gc.sweep = RT_MIN(sweep, event.gc.duration - event.gc.mark);
    event.gc.cycle = record.cycle;
    event.gc.flags = record.flags & (RT_GC_MAJOR | RT_GC_STARTS_CYCLE);
    event.gc.reason = rt_writer_string(feed->journal->writer, rt_text_of(record.reason));
    event.gc.stack = rt_catalog_stack(feed->catalog, rt_catalog_last_stack(feed->catalog));
    feed->journal->traced++;
    rt_traced_write(&feed->threads, feed->thread, &event);
    return true;
}

static uint64_t weight_of_object(const struct rt_feed *feed)
{
    return RT_MAX(feed->settings->alloc_every, 1);
}

static bool take_object(struct rt_feed *feed, enum rt_record kind, uint32_t agent_id)
{
    struct rt_catalog *catalog = feed->catalog;
    uint32_t stack = rt_catalog_last_stack(catalog);
    uint32_t name = rt_catalog_name(catalog, agent_id);
    if (!catalog->stacks[stack].is_wanted)
        return true;
    if (kind == RT_RECORD_RAISE || (feed->settings->trace & RT_TRACE_ALLOC)) {
        uint32_t class_name = rt_catalog_string(catalog, name);
        uint32_t written = rt_catalog_stack(catalog, stack);
        feed->journal->traced++;
        rt_traced_write(
            &feed->threads, feed->thread,
            kind == RT_RECORD_RAISE
                ? &(struct rt_event){RT_EVENT_RAISE, .time = feed->time, .raise = {class_name, written}}
                : &(struct rt_event){RT_EVENT_ALLOC, .time = feed->time,
                                     .alloc = {weight_of_object(feed), class_name, written}});
    }
    uint32_t place;
    if (feed->payload.size != sizeof place || !(feed->settings->trace & RT_TRACE_RETAINED))
        return true;
    memcpy(&place, feed->payload.bytes, sizeof place);
    return rt_retained_add(&feed->retained, place,
                           (struct rt_origin){rt_traced_key(&feed->threads, feed->thread), stack, name});
}

bool rt_feed_write_retained(struct rt_feed *feed, uint64_t time)
{
    struct rt_event event = {RT_EVENT_RETAINED, .time = time,
                             .retained = {weight_of_object(feed), .process = feed->target->key}};
    uint64_t count =
        !feed->is_settled && feed->catalog ? rt_retained_write(&feed->retained, feed->catalog, &event) : 0;
    feed->journal->traced += count;
    return count;
}

void rt_feed_end_retained(struct rt_feed *feed, uint64_t time)
{
    rt_feed_write_retained(feed, time);
    feed->is_settled = true;
    rt_retained_free(&feed->retained);
}

static size_t size_of(const struct rt_catalog *catalog)
{
    return (size_t)catalog->records.count + catalog->stack_keys.count;
}

/* The agent's ids restart, which is the moment to let go of the names and stacks that no open call or live
 * object has. That is done seldom enough that the work is little for each new one. */
static bool forget_names(struct rt_feed *feed)
{
    struct rt_catalog *old = feed->catalog;
    old->agent_id_count = old->depth = 0;
    if (size_of(old) < feed->next_renewal)
        return true;
    struct rt_catalog *catalog = new_catalog(feed, old->matched);
    if (!catalog)
        return false;
    if (!rt_retained_move(&feed->retained, old, catalog)) {
        free_catalog(catalog);
        feed->journal->is_out_of_memory = true;
        return false;
    }
    rt_fibers_rename(&feed->fibers, catalog);
    feed->catalog = catalog;
    free_catalog(old);
    feed->next_renewal = size_of(catalog) * 5 / 4 + FEW_NAMES_AND_STACKS + feed->fibers.count +
                         feed->retained.page_numbers.count;
    return true;
}

static void break_off(struct rt_feed *feed, uint64_t time, bool is_loss)
{
    read_turns(feed, time);
    if (feed->catalog)
        rt_fibers_forget(&feed->fibers, time, is_loss);
    rt_traced_abandon_spans(&feed->threads, time);
    if (!is_loss)
        rt_traced_forget_states(&feed->threads, time);
    feed->is_paused = !is_loss;
    feed->thread = NULL;
}

void rt_feed_pause(struct rt_feed *feed, uint64_t time)
{
    if (!feed->is_paused)
        break_off(feed, RT_MAX(time, feed->time), false);
}

static bool take_record(struct rt_feed *feed, enum rt_record kind, uint32_t value)
{
    const void *payload = feed->payload.bytes;
    size_t size = feed->payload.size;
    switch (kind) {
    case RT_RECORD_NAME:
        return rt_catalog_define(feed->catalog, value, payload, size);
    case RT_RECORD_FORGET:
        return forget_names(feed);
    case RT_RECORD_CONTEXT:
        return take_context(feed, value);
    case RT_RECORD_OPEN_CALLS:
        rt_fibers_set_open_calls(&feed->fibers, payload, size / sizeof(struct rt_open_call_record),
                                 feed->time);
        return true;
    case RT_RECORD_STACK:
        return rt_catalog_set_stack(feed->catalog, value, payload, size / sizeof(struct rt_site_record));
    case RT_RECORD_FREES:
        for (size_t index = 0; index < size / sizeof(uint32_t); index++)
            rt_retained_remove(&feed->retained, ((const uint32_t *)payload)[index]);
        return true;
    case RT_RECORD_SETTLED:
        feed->has_collected = value;
        rt_feed_end_retained(feed, feed->time);
        return true;
    case RT_RECORD_LOSS:
    case RT_RECORD_PAUSE:
        break_off(feed, feed->time, kind == RT_RECORD_LOSS);
        return true;
    default:
        break;
    }
    /* Its thread was taken for dead, which is at worst its very last moments. */
    if (!feed->thread)
        return kind <= RT_RECORD_COUNTER;
    feed->thread->last_time = RT_MAX(feed->thread->last_time, feed->time);
    if (kind == RT_RECORD_GC)
        return take_pause(feed);
    if (kind == RT_RECORD_RAISE || kind == RT_RECORD_ALLOC)
        return take_object(feed, kind, value);
    return kind <= RT_RECORD_COUNTER && take_text(feed, kind);
}

static bool read_record(struct rt_feed *feed, uint64_t head)
{
    struct rt_slot slot;
    if (!rt_channel_take_record(feed->channel->slots, RT_RING_SLOTS, &feed->tail, head, &slot,
                                &feed->payload))
        return false;
    if (slot.time && feed->native)
        rt_native_link_read_until(feed->native, slot.time);
    uint64_t time = slot.time ? rt_trace_time(&feed->clock, slot.time) : 0;
    feed->time = RT_MAX(feed->time, time);
    return take_record(feed, rt_slot_kind(slot.tag), slot.value);
}

static void read_step(struct rt_feed *feed, uint64_t head)
{
    uint64_t end = RT_MIN(head, feed->tail + SLOTS_PER_STEP);
    while (feed->tail < end && !feed->is_spoiled) {
        size_t index = feed->tail % RT_RING_SLOTS;
        const struct rt_slot *slots = feed->channel->slots + index;
        if (rt_slot_kind(slots->tag) > RT_RECORD_C_RETURN) {
            feed->is_spoiled = !read_record(feed, head) || rt_channel_is_too_costly(&feed->stint);
            continue;
        }
        size_t taken = rt_fibers_take(&feed->fibers, &feed->clock, slots,
                                      RT_MIN(end - feed->tail, RT_RING_SLOTS - index), &feed->time);
        feed->tail += taken;
        feed->is_spoiled = !taken;
    }
    feed->is_spoiled |=
        feed->fibers.failed || feed->catalog->failed || rt_channel_is_too_costly(&feed->stint);
    atomic_store_explicit(&feed->channel->tail, feed->tail, memory_order_release);
}

uint64_t rt_feed_read(struct rt_feed *feed, bool stops_when_full)
{
    struct rt_channel *channel = feed->channel;
    struct rt_journal *journal = feed->journal;
    uint64_t before = feed->tail + feed->side_tail;
    uint64_t start = rt_journal_now(journal);
    uint64_t stamp = rt_trace_stamp(&feed->clock);
    uint64_t head = atomic_load_explicit(&channel->head, memory_order_acquire);
    if (feed->native)
        rt_native_link_look(feed->native);
    rt_trace_clock_update(&feed->clock, journal);
    rt_stint_restart(&feed->stint);
    feed->is_spoiled |= head - feed->tail > RT_RING_SLOTS;
    while (feed->tail < head && !feed->is_spoiled && !(stops_when_full && rt_writer_is_full(journal->writer)))
        read_step(feed, head);
    if (feed->native && feed->tail == head) {
        feed->native->ruby_stamp = stamp;
        rt_native_link_read_until(feed->native, stamp);
    }
    if (!feed->is_spoiled)
        read_turns(feed, feed->tail < head ? feed->time : start);

    /* The side ring's room is given back only here, so a drop since the last time came at its end as it was.
     */
    uint64_t side_drops = rt_channel_gain(&feed->side_dropped, channel->side_dropped);
    if (side_drops && feed->side_gap <= feed->side_tail) {
        feed->side_gap = feed->side_given + RT_SIDE_SLOTS;
        if (feed->side_gap <= feed->side_tail)
            rt_traced_forget_states(&feed->threads, feed->side_time);
    }
    channel->side_tail = feed->side_given = feed->side_tail;
    journal->lost[RT_LOSS_TRACE_FULL] += side_drops + rt_channel_gain(&feed->dropped, channel->dropped);
    journal->lost[RT_LOSS_OTHER_RACTORS] += rt_channel_gain(&feed->unseen, channel->unseen);
    return feed->tail + feed->side_tail - before;
}

static void prune(struct rt_feed *feed, uint64_t time, bool is_final)
{
    bool has_leavers = rt_traced_choose_leavers(&feed->threads, time, is_final);
    if (feed->thread && feed->thread->is_leaving)
        feed->thread = NULL;
    rt_fibers_prune(&feed->fibers, has_leavers);
    if (has_leavers || is_final)
        rt_traced_prune(&feed->threads, time);
}

void rt_feed_settle(struct rt_feed *feed, uint64_t alive_at)
{
    if (feed->catalog)
        rt_fibers_settle(&feed->fibers, RT_MAX(alive_at, feed->time));
    prune(feed, alive_at, false);
    rt_traced_check_open_spans(&feed->threads, alive_at);
}

void rt_feed_begin_epoch(struct rt_feed *feed)
{
    if (feed->catalog)
        rt_catalog_begin_epoch(feed->catalog, feed->settings->trace & RT_TRACE_RETAINED);
}

void rt_feed_close(struct rt_feed *feed, uint64_t time)
{
    time = RT_MAX(time, feed->time);
    if (feed->is_paused)
        time = 0;
    else
        break_off(feed, time, false);
    prune(feed, time, true);
    if (feed->native)
        feed->native->ruby_stamp = 0;
    rt_fibers_free(&feed->fibers);
    rt_traced_free(&feed->threads);
    rt_retained_free(&feed->retained);
    free_catalog(feed->catalog);
    rt_buffer_free(&feed->payload);
}
