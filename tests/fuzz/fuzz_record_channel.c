/* The recorder's side of a Ruby agent's channel: both rings, the stage and the counters. */
#include "script.h"

#include "budget.h"
#include "trace/link.h"

static struct rig rig;
static struct rt_link link;
static struct rt_channel *channel;
static struct script_ring ring;
static uint32_t last_name;
static uint64_t side_head;

static uint64_t some_thread(void)
{
    return 4096 + script_number(4) * 8;
}

static uint32_t some_position(void)
{
    return (uint32_t)script_number(8) * link.feed.fibers.frame_words;
}

static uint32_t some_name(void)
{
    return (uint32_t)script_number(8);
}

static void put_name(struct rt_buffer *payload)
{
    uint8_t choice = script_byte();
    struct rt_name_record record = {choice % 3, choice / 4 % 8, (int32_t)script_number(4)};
    rt_buffer_put(payload, &record, sizeof record);
    for (size_t index = 0; index < RT_COUNT(record.sizes); index += 2) {
        record.sizes[index] = script_text(payload);
        if (choice >> 5 == index + 1)
            rt_buffer_put(payload, (uint8_t[]){script_byte() | 1, 0}, record.sizes[index + 1] = 2);
    }
    memcpy(payload->bytes, &record, sizeof record);
}

static void put_pause(struct rt_buffer *payload)
{
    struct rt_gc_record record = {0};
    record.begin = script_stamp();
    record.mark = script_number(200);
    record.sweep = script_number(200);
    record.cycle = script_number(4);
    record.flags = script_byte();
    memset(record.reason, script_byte(), sizeof record.reason);
    rt_buffer_put(payload, &record, sizeof record);
}

static void put_pairs(struct rt_buffer *payload, bool are_calls)
{
    for (uint32_t index = 1, count = script_byte() % 5; index <= count; index++) {
        uint32_t pair[2] = {some_name()};
        pair[1] = (uint32_t)script_number(2) + (are_calls ? index * link.feed.fibers.frame_words : 0);
        rt_buffer_put(payload, pair, sizeof pair);
    }
}

/* Returns the record's value. */
static uint32_t put_payload(struct rt_buffer *payload, enum rt_record kind)
{
    struct rt_context_record context = {0};
    struct rt_text_record text = {0};
    uint32_t kept;
    switch (kind) {
    case RT_RECORD_NAME:
        put_name(payload);
        return ++last_name;
    case RT_RECORD_FORGET:
        return last_name = 0;
    case RT_RECORD_CONTEXT:
        context.thread = some_thread();
        context.context = script_number(6);
        context.tid = (uint32_t)script_number(3);
        rt_buffer_put(payload, &context, sizeof context);
        return script_byte();
    case RT_RECORD_OPEN_CALLS:
        put_pairs(payload, true);
        return 0;
    case RT_RECORD_STACK:
        put_pairs(payload, false);
        kept = (uint32_t)script_number(16);
        return kept < 16 ? RT_MIN(kept / 8, link.channel ? link.feed.catalog->depth : 0) : kept;
    case RT_RECORD_GC:
        put_pause(payload);
        return 0;
    case RT_RECORD_ALLOC:
    case RT_RECORD_FREES:
        rt_buffer_put(payload, &(uint32_t){(uint32_t)script_number(8)}, sizeof(uint32_t));
        return some_name();
    case RT_RECORD_RAISE:
    case RT_RECORD_SETTLED:
    case RT_RECORD_LOSS:
    case RT_RECORD_PAUSE:
        return some_name();
    default:
        text.number = script_number(4);
        memset(text.encoding, 'e', script_byte() % (sizeof text.encoding + 1));
        rt_buffer_put(payload, &text, sizeof text);
        script_text(payload);
        return 0;
    }
}

static void put_turn(void)
{
    struct rt_side_slot *slot = &channel->side[side_head % RT_SIDE_SLOTS];
    slot->turn = (uint32_t)script_number(RT_TURN_COUNT);
    slot->time = script_stamp();
    slot->handle = some_thread();
    slot->thread = slot->turn <= RT_TURN_RESUMED ? slot->handle + script_number(1) : 0;
    slot->sequence = (uint32_t)++side_head;
}

static void set_counter(void)
{
    _Atomic uint64_t *wide[] = {&channel->head,         &channel->side_head, &channel->dropped,
                                &channel->side_dropped, &channel->unseen,    &channel->waited,
                                &channel->tail,         &channel->side_tail};
    _Atomic uint32_t *narrow[] = {&channel->stage, &channel->remarks, &channel->switches};
    size_t index = script_byte() % (RT_COUNT(wide) + RT_COUNT(narrow));
    if (index < RT_COUNT(wide))
        *wide[index] += script_number(200);
    else
        *narrow[index - RT_COUNT(wide)] ^= (uint32_t)script_number(128);
}

static void flush(uint8_t choices)
{
    struct rt_roll *roll = &rig.target.roll;
    /* As if the sampler had missed it in Ruby's list. */
    if (roll->count && (choices & 1))
        rt_roll_note_death(roll->entries[choices / 8 % roll->count], rt_journal_now(&rig.journal));
    rt_link_settle(&link);
    if (choices & 2)
        rt_link_take_stock(&link);
    if (rig_flush(&rig, choices & 4))
        rt_link_begin_epoch(&link);
}

static void step(uint8_t choice)
{
    struct rt_buffer payload = {0};
    if (choice < 64) {
        uint32_t value = some_name() | (choice / 4U % 16 / 14) << RT_NAME_BITS;
        script_put_slot(&ring, choice % 4, value, some_position());
    } else if (choice < 208) {
        enum rt_record kind = choice < 190 ? RT_RECORD_NAME + choice % 18 : RT_RECORD_CONTEXT;
        uint32_t value = put_payload(&payload, kind);
        script_put_record(&ring, kind, value, &payload);
    } else if (choice < 228) {
        put_turn();
    } else if (choice < 240) {
        rt_link_drain(&link, rt_journal_now(&rig.journal));
    } else if (choice < 245) {
        script_wait();
    } else if (choice < 249) {
        flush(script_byte());
    } else if (choice < 252) {
        set_counter();
    } else if (choice < 254) {
        script_spoil_slots(&ring);
    } else {
        script_spoil(channel, offsetof(struct rt_channel, slots));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    script_open(&rig, data, size, true);
    bool matched[2];
    struct rt_link_setup setup = {&rig.settings, .matched = matched};
    channel = rig_offer_new(RT_RUBY_CHANNEL);
    rt_link_open(&link, &setup, &rig.target);
    rt_link_answer(&link);
    if (!link.channel)
        fuzz_fail("the offer wasn't taken");
    channel->stage = RT_STAGE_TRACING;
    last_name = 0;
    /* As after a long run, shortly before both rings wrap. */
    uint8_t before_wrap = script_byte();
    ring = (struct script_ring){channel->slots, RT_RING_SLOTS, &channel->head, RT_RING_SLOTS - before_wrap};
    channel->head = link.feed.tail = ring.head;
    side_head = link.feed.side_tail = link.feed.side_given = (UINT64_C(1) << 32) - before_wrap / 16;
    script_run(step);
    /* The wait for the collector would take real time. */
    if (rig.settings.trace & RT_TRACE_RETAINED)
        channel->stage = script_byte() % 2 ? RT_STAGE_GAVE_UP : RT_STAGE_DONE;
    rt_link_close(&link);
    rt_channel_unmap(channel);
    rig_close(&rig, NULL);
    return 0;
}
