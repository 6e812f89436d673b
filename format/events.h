/* The table of event kinds, which drives both encoding and decoding. A new kind is a member of rt_event, a
 * row in events.c and a row in schema/format.md. */
#ifndef RT_EVENTS_H
#define RT_EVENTS_H

#include "chunk.h"

#include <string.h>

enum {
    RT_KIND_COUNT = RT_EVENT_AMOUNT + 1,
    RT_KIND_COLUMNS = RT_MAX_FIELDS,
    RT_EVENT_COLUMNS = RT_KIND_COUNT * RT_KIND_COLUMNS,
    RT_ALLOC_CLASS_COLUMN = RT_EVENT_ALLOC * RT_KIND_COLUMNS + 1,
    RT_CALL_CODE_BASE = RT_EVENT_CALL - 1, /* plus the method's id */
    RT_LONG_DELTA = 255,
    RT_MAX_LANES = 8,
    RT_MAX_TIME_UNIT = 1000000000,
};

enum {
    RT_COLUMN_CODES,
    RT_COLUMN_DELTAS,
    RT_COLUMN_OVERFLOW
};

/* On a tie the earlier lane comes first, which is why a thread's start is in the first and its exit in the
 * last. */
enum rt_lane {
    RT_LANE_STATE,
    RT_LANE_CODE,
    RT_LANE_POINTS,
    RT_LANE_KERNEL,
    RT_LANE_SAMPLES,
    RT_LANE_COUNT
};

enum rt_field_type {
    RT_FIELD_NONE, /* ends the list */
    RT_FIELD_64,
    RT_FIELD_TIME,
    RT_FIELD_DOUBLE, /* stored with its bytes reversed, so that a round number is a short varint */
    RT_FIELD_SIGNED, /* 64 bits, stored so that a small negative number is a short varint */
    RT_FIELD_UNUSED, /* only keeps the place of a column, which is neither written nor read */
    RT_FIELD_32,     /* this and the following are uint32_t */
    RT_FIELD_FLAG,
    RT_FIELD_STATE,
    RT_FIELD_EXIT_KIND,
    RT_FIELD_STRING,
    RT_FIELD_STACK,
};

struct rt_field {
    uint8_t type;
    uint8_t offset; /* in struct rt_event */
};

enum rt_owner {
    RT_OWNER_THREAD,
    RT_OWNER_RECORDING,
    RT_OWNER_EITHER
};

struct rt_kind {
    const char *name;
    enum rt_lane lane;
    enum rt_owner owner;
    struct rt_field fields[RT_KIND_COLUMNS];
};

extern const struct rt_kind rt_kinds[RT_KIND_COUNT];

static inline bool rt_kind_fits_thread(const struct rt_kind *kind, uint32_t thread)
{
    return kind->owner == RT_OWNER_EITHER || (kind->owner == RT_OWNER_THREAD) == (thread != 0);
}

/* Whether a synopsis repeats the events of this kind. */
static inline bool rt_kind_is_remark(uint64_t kind)
{
    return kind >= RT_EVENT_PROCESS_EXIT && kind <= RT_EVENT_END;
}

/* The largest value that a field may hold, given the sizes of the tables. */
static inline uint64_t rt_field_limit(struct rt_field field, const uint32_t sizes[RT_TABLE_COUNT])
{
    switch (field.type) {
    case RT_FIELD_64:
    case RT_FIELD_DOUBLE:
    case RT_FIELD_SIGNED:
        return UINT64_MAX;
    case RT_FIELD_TIME:
        return RT_MAX_TIME;
    case RT_FIELD_FLAG:
        return 1;
    case RT_FIELD_STATE:
        return RT_STATE_COUNT - 1;
    case RT_FIELD_EXIT_KIND:
        return RT_EXIT_SIGNAL;
    case RT_FIELD_STRING:
        return sizes[RT_TABLE_STRINGS];
    case RT_FIELD_STACK:
        return sizes[RT_TABLE_STACKS];
    default:
        return UINT32_MAX;
    }
}

static inline uint64_t rt_field_get(const struct rt_event *event, struct rt_field field)
{
    const char *at = (const char *)event + field.offset;
    uint64_t wide;
    uint32_t narrow;
    if (field.type == RT_FIELD_UNUSED)
        return 0;
    if (field.type < RT_FIELD_32) {
        memcpy(&wide, at, sizeof wide);
        if (field.type == RT_FIELD_SIGNED)
            return wide << 1 ^ -(wide >> 63);
        return field.type == RT_FIELD_DOUBLE ? __builtin_bswap64(wide) : wide;
    }
    memcpy(&narrow, at, sizeof narrow);
    return narrow;
}

static inline void rt_field_set(struct rt_event *event, struct rt_field field, uint64_t value)
{
    char *at = (char *)event + field.offset;
    uint32_t narrow = (uint32_t)value;
    if (field.type == RT_FIELD_UNUSED)
        return;
    if (field.type == RT_FIELD_DOUBLE)
        value = __builtin_bswap64(value);
    else if (field.type == RT_FIELD_SIGNED)
        value = value >> 1 ^ -(value & 1);
    if (field.type < RT_FIELD_32)
        memcpy(at, &value, sizeof value);
    else
        memcpy(at, &narrow, sizeof narrow);
}

/* Allocations come by the million, so the writer and the reader also know their fields without the table. */
static inline bool rt_alloc_is_valid(uint64_t weight, uint64_t class_name, uint64_t stack,
                                     const uint32_t sizes[RT_TABLE_COUNT])
{
    return weight <= RT_MAX_TIME && class_name <= sizes[RT_TABLE_STRINGS] && stack <= sizes[RT_TABLE_STACKS];
}

/* Code that takes any kind that may be late reads `late` through `probe`, and `duration` through `syscall`.
 */
#define RT_SAME_PLACE(one, other) (offsetof(struct rt_event, one) == offsetof(struct rt_event, other))
_Static_assert(RT_SAME_PLACE(probe.late, syscall.late) && RT_SAME_PLACE(probe.late, kernel_stack.late),
               "`late` comes first");
_Static_assert(RT_SAME_PLACE(syscall.duration, kernel_stack.duration), "`duration` comes second");

/* The span of time that an event needs its chunk to cover. False if its fields contradict each other. */
bool rt_event_extent(const struct rt_event *event, uint64_t *first, uint64_t *last);

#endif
