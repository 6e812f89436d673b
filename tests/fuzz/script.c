#include "script.h"

#include "budget.h"
#include "trace/clock.h"

enum {
    STEP_LIMIT = 150000,
    SLOT_LIMIT = 1 << 21,
    REPEATS = 0xff, /* the step that does the next few many times */
    /* What the recorder may hold: this much, and more for each slot and each step. */
    BASIC_BYTES = 48 << 20,
    BYTES_PER_SLOT = 2048,
    BYTES_PER_STEP = 1024,
};

static struct {
    const uint8_t *at;
    const uint8_t *end;
    uint64_t now;
    uint64_t round;
    uint64_t steps;
    uint64_t slots;
} script;

uint64_t __wrap_rt_now(void);
uint64_t __wrap_rt_now(void)
{
    return script.now += 100;
}

void __wrap_rt_trace_clock_open(struct rt_trace_clock *clock, const struct rt_handle *process);
void __wrap_rt_trace_clock_open(struct rt_trace_clock *clock, const struct rt_handle *process)
{
    (void)process;
    *clock = (struct rt_trace_clock){.scale = UINT64_C(1) << 32};
}

uint8_t script_byte(void)
{
    return script.at < script.end ? *script.at++ : 0;
}

uint64_t script_number(uint64_t usual)
{
    static const uint64_t edges[] = {UINT64_MAX,  INT64_MAX, UINT32_MAX,    INT32_MAX,
                                     RT_MAX_TIME, 1 << 27,   RT_NAME_LIMIT, RT_SITE_LIMIT};
    uint8_t first = script_byte();
    if (first < 0xe0)
        return first % usual;
    if (first < 0xf0)
        return script.round << (first % 16 / 4 * 3) | first % 4 / 3;
    if (first < 0xf8)
        return edges[first % 8] + script_byte() % 3 - 1;
    uint64_t number = 0;
    for (unsigned index = 0; index <= first % 8U; index++)
        number |= (uint64_t)script_byte() << index * 8;
    return number;
}

uint64_t script_stamp(void)
{
    uint8_t choice = script_byte();
    return choice == 0xff   ? script_number(2)
           : choice == 0xfe ? rt_now() - script_number(200) * 100
                            : rt_now();
}

uint32_t script_text(struct rt_buffer *out)
{
    size_t before = out->size;
    uint8_t choice = script_byte();
    if (choice == 0xff) {
        size_t size = script_number(200) % (RT_PAYLOAD_LIMIT + 2);
        if (rt_buffer_reserve(out, size + 1))
            memset(out->bytes + out->size, script_byte(), size);
        out->size += size;
    } else if (choice >= 0xe0) {
        rt_buffer_put(out, &script.round, 3);
    }
    for (unsigned count = choice % 4; count--;)
        rt_buffer_put_byte(out, script_byte());
    return (uint32_t)(out->size - before);
}

void script_wait(void)
{
    script.now += UINT64_C(1000) << script_byte() % 26;
}

void script_put_slot(struct script_ring *ring, unsigned kind, uint32_t value, uint32_t position)
{
    ring->slots[ring->head++ % ring->capacity] =
        (struct rt_slot){script_stamp(), value, position << RT_RECORD_BITS | kind};
    *ring->shared_head = ring->head;
    script.slots++;
}

void script_put_record(struct script_ring *ring, unsigned kind, uint32_t value, struct rt_buffer *payload)
{
    size_t size = RT_MIN(payload->size, (ring->capacity - 1) * sizeof *ring->slots);
    script_put_slot(ring, kind, value, (uint32_t)size);
    if (size)
        rt_slots_write(ring->slots, ring->capacity, ring->head, payload->bytes, size);
    ring->head += rt_slots_for(size) - 1;
    *ring->shared_head = ring->head;
    script.slots += rt_slots_for(size) - 1;
    rt_buffer_free(payload);
}

void script_spoil(void *bytes, size_t size)
{
    size_t offset = script_number(size) % size;
    size_t width = (size_t)1 << script_byte() % 4;
    uint64_t value = script_number(32);
    memcpy((char *)bytes + offset, &value, RT_MIN(width, size - offset));
}

void script_spoil_slots(struct script_ring *ring)
{
    script_spoil(&ring->slots[(ring->head - 1 - script_byte() % 16) % ring->capacity], sizeof *ring->slots);
}

void script_open(struct rig *rig, const uint8_t *data, size_t size, bool has_ruby)
{
    static pid_t target;
    static const char *patterns[] = {"a*", "*e"};
    if (!target)
        target = rig_start((char *[]){"cat", NULL});
    script = (__typeof__(script)){data, data + size, RT_SECOND};
    rig_open(rig, target, has_ruby);
    struct rt_settings *settings = &rig->settings;
    settings->trace = script_byte() | RT_TRACE_MALLOC;
    uint8_t choices = script_byte();
    if (choices & 1)
        settings->only = (struct rt_patterns){patterns, RT_COUNT(patterns)};
    settings->min_duration = choices & 2 ? 500 : 0;
    settings->max_depth = choices & 4 ? 3 : 0;
    settings->alloc_every = choices & 8 ? UINT32_MAX : 0;
    settings->malloc_every = choices & 8 ? UINT64_C(1) << script_byte() % 31 : 0;
    settings->slower_than = settings->last = choices & 16 ? RT_MILLISECOND : 0;
    rig->target.is_paused = choices >> 5 == 7;
}

static bool take_step(void (*step)(uint8_t choice), uint8_t choice)
{
    step(choice);
    size_t allowed = BASIC_BYTES + script.slots * BYTES_PER_SLOT + ++script.steps * BYTES_PER_STEP;
    if (rt_budget_used() > allowed)
        fuzz_fail("the recorder holds %zu bytes for %llu slots", rt_budget_used(),
                  (unsigned long long)script.slots);
    return script.steps < STEP_LIMIT && script.slots < SLOT_LIMIT;
}

void script_run(void (*step)(uint8_t choice))
{
    for (bool goes_on = true; goes_on && script.at < script.end;) {
        uint8_t choice = script_byte();
        bool repeats = choice == REPEATS;
        uint8_t extent = repeats ? script_byte() : 0;
        unsigned count = extent % 4 + 1U;
        /* A long repetition takes seconds, so it takes a rare byte. */
        uint64_t rounds = !repeats ? 1 : script_number(16) % (extent / 4 == 1 ? UINT64_MAX : 300);
        const uint8_t *start = script.at;
        for (uint64_t round = 0; goes_on && round < rounds; round++) {
            script.round += repeats;
            script.at = start;
            for (unsigned index = 0; goes_on && index < count; index++)
                goes_on = take_step(step, repeats ? script_byte() : choice);
        }
    }
}
