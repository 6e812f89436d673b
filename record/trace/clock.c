#include "trace/clock.h"

#include "io.h"
#include "machine/inside.h"
#include "units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* Each new anchor shifts the times that follow by some nanoseconds, so they aren't taken often. */
static const uint64_t anchor_interval = 20 * RT_MILLISECOND;

static int64_t read_offset(int at, const char *path)
{
    struct rt_buffer file = {0};
    rt_read_file(at, path, 4096, &file);
    char *field = strstr(rt_buffer_string(&file), "monotonic");
    uint64_t seconds = field ? (uint64_t)strtoll(field + strlen("monotonic"), &field, 10) : 0;
    uint64_t offset = field ? seconds * RT_SECOND + strtoull(field, NULL, 10) : 0;
    rt_buffer_free(&file);
    return (int64_t)offset;
}

/* The closest of a few tries, since the recorder may be preempted between the two. */
static struct rt_clock_reading read_both(void)
{
    struct rt_clock_reading best = {0};
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 4; attempt++) {
        uint64_t before = rt_machine_ticks();
        uint64_t monotonic = rt_now();
        uint64_t taken = rt_machine_ticks() - before;
        if (taken < least) {
            least = taken;
            best = (struct rt_clock_reading){before + taken / 2, monotonic};
        }
    }
    return best;
}

void rt_trace_clock_open(struct rt_trace_clock *clock, const struct rt_handle *process)
{
    struct rt_buffer source = {0};
    rt_read_file(AT_FDCWD, "/sys/devices/system/clocksource/clocksource0/current_clocksource", 4096, &source);
    *clock = (struct rt_trace_clock){
        .uses_ticks = strcmp(rt_buffer_string(&source), RT_MACHINE_CLOCK_SOURCE "\n") == 0,
        .offset = read_offset(process->directory, "timens_offsets") -
                  read_offset(AT_FDCWD, "/proc/self/timens_offsets"),
        .scale = UINT64_C(1) << 32,
    };
    rt_buffer_free(&source);
    if (clock->uses_ticks)
        clock->older = clock->old = read_both();
}

void rt_trace_clock_update(struct rt_trace_clock *clock, const struct rt_journal *journal)
{
    clock->now = rt_journal_now(journal);
    if (!clock->uses_ticks) {
        clock->anchor_stamp = journal->origin + (uint64_t)clock->offset;
        return;
    }
    /* At first the rate is known only roughly, and an anchor is good for no longer than it was measured. */
    uint64_t anchor_age = clock->now - (uint64_t)clock->anchor_time;
    uint64_t measured = journal->origin + (uint64_t)clock->anchor_time - clock->older.monotonic;
    if (clock->anchor_stamp && anchor_age < anchor_interval && anchor_age < measured)
        return;
    struct rt_clock_reading reading = read_both();
    /* The rate is that of the last second or two, since NTP changes it. */
    if (reading.stamp > clock->older.stamp)
        clock->scale = (uint64_t)((double)(reading.monotonic - clock->older.monotonic) * 0x1p32 /
                                  (double)(reading.stamp - clock->older.stamp));
    if (reading.monotonic - clock->old.monotonic > RT_SECOND) {
        clock->older = clock->old;
        clock->old = reading;
    }
    clock->anchor_stamp = reading.stamp;
    clock->now = rt_journal_time(journal, reading.monotonic);
    clock->anchor_time = (int64_t)clock->now;
}

uint64_t rt_trace_target_time(const struct rt_trace_clock *clock)
{
    return rt_now() + (uint64_t)clock->offset;
}

uint64_t rt_trace_stamp(const struct rt_trace_clock *clock)
{
    return clock->uses_ticks ? rt_machine_ticks() : rt_trace_target_time(clock);
}
