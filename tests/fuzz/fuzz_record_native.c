/* The recorder's side of a native program's channels: the rings of calls, of the collector and of malloc,
 * with their states and counters. Addresses are those of a real program's code. */
#include "script.h"

#include "budget.h"
#include "malloc/feed.h"
#include "trace/tracer.h"

#include <sys/mman.h>

enum {
    CHANNELS = 4,
    RINGS = 4
};

static struct rig rig;
static struct rt_native_link link;
static struct library {
    struct rt_rings *shared;
    enum rt_role role;
    struct script_ring rings[RINGS];
} libraries[CHANNELS];
static struct library *library;
static unsigned ring_index;
static struct rt_range code[4];
static size_t code_count;

static uint64_t some_address(void)
{
    uint8_t choice = script_byte();
    const struct rt_range *range = &code[choice % 4 % code_count];
    uint64_t offset = script_number(200) * 61 + choice / 4 * (range->end - range->start) / 64;
    return choice >= 0xfc ? script_number(2) : range->start + offset;
}

static void open_channel(void)
{
    library->shared = rig_offer_new(RT_RINGS_CHANNEL);
    rt_native_link_answer(&link);
    uint8_t choice = script_byte();
    uint32_t ring_count = RINGS << choice % 5;
    library->shared->role = library->role =
        (enum rt_role)((library - libraries + choice / 0xf0) % RT_ROLE_COUNT);
    library->shared->ring_count = ring_count;
    library->shared->stage = RT_STAGE_TRACING;
    for (uint64_t index = 0, capacity = RT_RINGS_SLOTS / ring_count; index < RINGS; index++)
        library->rings[index] = (struct script_ring){library->shared->slots + index * capacity, capacity,
                                                     &library->shared->rings[index].head};
}

static struct script_ring *claim_ring(void)
{
    struct rt_rings *shared = library->shared;
    struct rt_ring *ring = &shared->rings[ring_index];
    if (shared->states[ring_index] == RT_RING_FREE) {
        /* Only the first is a thread that lives. */
        uint64_t tid = script_number(4);
        ring->tid = tid < 2 ? (uint32_t)rig.target.handle.pid : (uint32_t)(tid - 1);
        ring->opened = script_stamp();
        memset(ring->name, script_byte(), sizeof ring->name);
        library->rings[ring_index].head = 0;
        shared->states[ring_index] = RT_RING_OPEN;
    }
    return &library->rings[ring_index];
}

static void put_word(struct rt_buffer *payload, uint64_t word)
{
    rt_buffer_put(payload, &word, sizeof word);
}

static void put_stack(struct rt_buffer *payload, bool is_allocation)
{
    const uint64_t start = 1 << 20;
    struct rt_stack_record record = {.state.known = script_byte() << 2};
    record.state.registers[RT_REGISTER_PC] = some_address();
    record.state.registers[RT_REGISTER_SP] = start + script_number(1);
    record.state.registers[RT_REGISTER_FP] = start + script_number(8) * 8;
    record.frame = start + script_number(3) * 8;
    record.numbers[0] = is_allocation ? script_number(8) : start + script_number(16) * 8;
    record.numbers[1] = is_allocation ? script_number(200) : some_address();
    rt_buffer_put(payload, &record, sizeof record);
    for (unsigned runs = script_byte() % 4; runs--;) {
        uint8_t choice = script_byte();
        uint64_t word = choice % 8 ? some_address() : start + script_number(32) * 8;
        for (unsigned count = choice / 8 + 1U; count--;)
            put_word(payload, word);
    }
}

static void put_of_calls(struct script_ring *ring, uint8_t choice)
{
    static const unsigned kinds[] = {RT_RECORD_CALL,       RT_RECORD_CALL,   RT_RECORD_CALL,
                                     RT_RECORD_RETURN,     RT_RECORD_RETURN, RT_RECORD_NAME,
                                     RT_RECORD_OPEN_CALLS, RT_RECORD_CALLERS};
    unsigned kind = kinds[choice % RT_COUNT(kinds)];
    uint32_t value = (uint32_t)script_number(kind == RT_RECORD_OPEN_CALLS ? 2 : 6);
    struct rt_buffer payload = {0};
    if (kind <= RT_RECORD_C_RETURN) {
        script_put_slot(ring, kind, value, rt_call_position(script_number(8)));
        return;
    }
    if (kind == RT_RECORD_CALLERS) {
        value = rt_call_position(value + 1);
        put_stack(&payload, false);
    } else {
        for (unsigned count = kind == RT_RECORD_NAME ? 1 : choice / 8 % 4; count--;)
            put_word(&payload, some_address());
    }
    script_put_record(ring, kind, value, &payload);
}

static void put_event(uint8_t choice)
{
    struct script_ring *ring = claim_ring();
    struct rt_buffer payload = {0};
    if (choice < 6) {
        script_put_record(ring, RT_RECORD_LOSS, 0, &payload);
    } else if (library->role == RT_ROLE_CALLS) {
        put_of_calls(ring, choice);
    } else if (library->role == RT_ROLE_COLLECTOR) {
        put_word(&payload, script_number(4));
        script_text(&payload);
        script_put_record(ring, RT_RECORD_SPAN_BEGIN + choice % 5U, 0, &payload);
    } else if (choice % 2) {
        put_stack(&payload, true);
        script_put_record(ring, RT_RECORD_MALLOC, 0, &payload);
    } else {
        put_word(&payload, script_number(8));
        put_word(&payload, script_number(200));
        script_put_record(ring, RT_RECORD_FREE, 0, &payload);
    }
}

static void set_counter(void)
{
    struct rt_rings *shared = library->shared;
    struct rt_ring *ring = &shared->rings[ring_index];
    _Atomic uint64_t *wide[] = {&shared->dropped, &shared->waited, &shared->requests, &ring->head,
                                &ring->tail};
    _Atomic uint32_t *narrow[] = {&shared->stage, &shared->has_lost_blocks, &shared->states[ring_index],
                                  (_Atomic uint32_t *)&shared->role, (_Atomic uint32_t *)&shared->ring_count};
    size_t index = script_byte() % (RT_COUNT(wide) + RT_COUNT(narrow));
    if (index < RT_COUNT(wide))
        *wide[index] += script_number(200);
    else
        *narrow[index - RT_COUNT(wide)] ^= (uint32_t)script_number(8);
}

static void flush(uint8_t choices)
{
    static struct rt_ruby ruby;
    if (choices >= 0xf8 && !rig.target.ruby) {
        rig.target.ruby = &ruby;
        rt_native_link_end_calls(&link);
    }
    rt_native_link_settle(&link);
    if (choices & 2)
        rt_malloc_take_stock(&link);
    if (rig_flush(&rig, choices & 4))
        rt_native_link_begin_epoch(&link);
}

static void step(uint8_t choice)
{
    if (choice >= 176 && choice < 208) {
        library = &libraries[choice % CHANNELS];
        ring_index = choice / CHANNELS % 8 % (RINGS + 2) % RINGS;
        return;
    }
    if (!library->shared)
        open_channel();
    if (choice < 176) {
        put_event(choice);
    } else if (choice < 216) {
        library->shared->rings[ring_index].ended = script_stamp();
        library->shared->states[ring_index] = RT_RING_ENDED;
    } else if (choice < 234) {
        rt_native_link_drain(&link);
    } else if (choice < 238) {
        rt_native_link_look(&link);
        link.ruby_stamp = choice % 2 ? script_stamp() : 0;
        rt_native_link_read_until(&link, link.ruby_stamp);
    } else if (choice < 245) {
        script_wait();
    } else if (choice < 249) {
        flush(script_byte());
    } else if (choice < 252) {
        set_counter();
    } else if (choice < 254) {
        script_spoil_slots(&library->rings[ring_index]);
    } else {
        script_spoil(&library->shared->rings[ring_index], sizeof(struct rt_ring));
    }
}

static int note_code(void *context, const struct rt_mapping *mapping)
{
    (void)context;
    if (mapping->is_executable)
        code[code_count++] = mapping->range;
    return code_count == RT_COUNT(code);
}

/* A space that stays open has the files' symbols read only once. */
static void find_code(void)
{
    static struct rt_handle handle;
    static struct rt_space *volatile space; /* kept where the leak checker sees it */
    if (rt_handle_open(&handle, rig.target.handle.pid, NULL) || !(space = rt_space_open(&handle)) ||
        !rt_space_refresh(space) || rt_mappings_each(&handle, note_code, NULL) < 0 || !code_count)
        fuzz_fail("can't read the target's map");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool matched[2];
    rt_only_matches = matched;
    script_open(&rig, data, size, false);
    if (!code_count)
        find_code();
    link = (struct rt_native_link){{&rig.settings, &rig.target}};
    memset(libraries, 0, sizeof libraries);
    library = libraries;
    ring_index = 0;
    script_run(step);
    rt_native_link_close(&link);
    for (library = libraries; library < libraries + CHANNELS; library++)
        if (library->shared)
            munmap(library->shared, sizeof *library->shared);
    rig_close(&rig, NULL);
    return 0;
}
