#include "series.h"

#include "budget.h"

#include <errno.h>
#include <string.h>

#define FINEST_RESOLUTION 8192 /* of level 1, in nanoseconds */
#define BITS_A_LEVEL 3
#define BLOCK_BYTES 16384
#define BOX_BYTES (6 * RT_VARINT_BYTES) /* at most */

struct block {
    uint64_t place;
    uint64_t begin;
    uint64_t end;
    size_t size;
};

struct rt_level {
    struct rt_series *series;
    size_t number;
    struct rt_merger merger; /* from the level before */
    struct block *blocks;
    size_t block_count;
    size_t block_capacity;
    uint64_t dropped_end; /* of the blocks that are no longer listed, plus 1 */
    struct rt_buffer tail;
    uint64_t tail_begin;
    uint64_t tail_end; /* of its last box */
    uint64_t latest_end;
};

void rt_series_free(struct rt_series *series)
{
    for (size_t number = 0; number < RT_LEVELS && series->levels[number]; number++) {
        struct rt_level *level = series->levels[number];
        rt_merger_free(&level->merger);
        rt_free(level->blocks);
        rt_buffer_free(&level->tail);
        rt_free(level);
    }
}

/* A box is the step from the last one's end to its own, modulo 2^64; its length; its location; its depth,
 * with a bit for whether more follows; and then perhaps its count and its extra. */
static inline char *encode(char *out, const struct rt_box *box, uint64_t last_end)
{
    bool has_more = box->count != 1 || box->extra;
    out = rt_varint_encode(out, box->end - last_end);
    out = rt_varint_encode(out, box->end - box->begin);
    out = rt_varint_encode(out, box->location);
    out = rt_varint_encode(out, (uint64_t)box->depth << 1 | has_more);
    return has_more ? rt_varint_encode(rt_varint_encode(out, box->count), box->extra) : out;
}

static inline uint64_t take_varint(const char **at)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t)(*at)[0];
        ++*at;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

static int decode(const char *at, size_t size, rt_box_reader *reader, void *context)
{
    struct rt_box box = {0};
    int result = 0;
    for (const char *start = at; !result && (size_t)(at - start) < size;) {
        box.end += take_varint(&at);
        box.begin = box.end - take_varint(&at);
        box.location = (uint32_t)take_varint(&at);
        uint64_t depth = take_varint(&at);
        box.depth = (uint32_t)(depth >> 1);
        box.count = depth & 1 ? take_varint(&at) : 1;
        box.extra = depth & 1 ? take_varint(&at) : 0;
        result = reader(&box, context);
    }
    return result;
}

static rt_box_reader add_to_level;

static struct rt_level *add_level(struct rt_series *series, size_t number)
{
    struct rt_level *level = series->levels[number] = rt_allocate(1, sizeof *level);
    uint64_t resolution = number ? (uint64_t)FINEST_RESOLUTION << BITS_A_LEVEL * (number - 1) : 0;
    if (level)
        *level = (struct rt_level){series, number, {series->kind, resolution, add_to_level, level}};
    return level;
}

static void forget_dropped_blocks(struct rt_level *level, const struct rt_shelf *shelf)
{
    size_t count = 0;
    for (; count < level->block_count && !rt_shelf_still_has(shelf, level->blocks[count].place); count++)
        level->dropped_end = RT_MAX(level->dropped_end, level->blocks[count].end + 1);
    level->block_count -= count;
    if (count)
        memmove(level->blocks, level->blocks + count, level->block_count * sizeof *level->blocks);
}

static int shelve_tail(struct rt_level *level)
{
    struct rt_series *series = level->series;
    struct rt_shelf *shelf = &series->shelves[level->number];
    struct rt_buffer *tail = &level->tail;
    int result = 0;
    if (level->number + 1 < RT_LEVELS && !series->levels[level->number + 1]) {
        struct rt_level *next = add_level(series, level->number + 1);
        result = next ? decode(tail->bytes, tail->size, rt_merger_take, &next->merger) : -ENOMEM;
    }
    if (level->block_count == level->block_capacity)
        forget_dropped_blocks(level, shelf);
    if (result || RT_RESERVE(level->blocks, level->block_capacity, level->block_count + 1))
        return result ? result : -ENOMEM;
    struct block block = {rt_shelf_next_place(shelf), level->tail_begin, level->latest_end, tail->size};
    level->blocks[level->block_count++] = block;
    tail->size = 0;
    level->tail_end = 0;
    return rt_shelf_put(shelf, tail->bytes, block.size);
}

/* This goes from level to level, so no deeper than there are levels. */
static int add_to_level(const struct rt_box *box, void *context)
{
    struct rt_level *level = context;
    struct rt_buffer *tail = &level->tail;
    if (!rt_buffer_reserve(tail, BOX_BYTES))
        return -ENOMEM;
    level->tail_begin = tail->size ? RT_MIN(level->tail_begin, box->begin) : box->begin;
    level->latest_end = RT_MAX(level->latest_end, box->end);
    tail->size = (size_t)(encode(tail->bytes + tail->size, box, level->tail_end) - tail->bytes);
    level->tail_end = box->end;
    struct rt_level *next = level->number + 1 < RT_LEVELS ? level->series->levels[level->number + 1] : NULL;
    int result = next ? rt_merger_take(box, &next->merger) : 0;
    return !result && tail->size > BLOCK_BYTES - BOX_BYTES ? shelve_tail(level) : result;
}

int rt_series_add(struct rt_series *series, const struct rt_box *box)
{
    return series->levels[0] || add_level(series, 0) ? add_to_level(box, series->levels[0]) : -ENOMEM;
}

/* The first block that is needed. Their ends never fall. */
static size_t first_block(const struct rt_level *level, uint64_t begin)
{
    size_t low = 0;
    for (size_t high = level->block_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (level->blocks[middle].end < begin)
            low = middle + 1;
        else
            high = middle;
    }
    return low - (low && level->series->kind == RT_MERGE_VALUES);
}

static bool has_all_from(const struct rt_level *level, uint64_t begin)
{
    size_t first = first_block(level, begin);
    return level->dropped_end <= begin &&
           (first == level->block_count ||
            rt_shelf_still_has(&level->series->shelves[level->number], level->blocks[first].place));
}

static int read_level(const struct rt_level *level, uint64_t begin, uint64_t end, rt_box_reader *reader,
                      void *context)
{
    const struct rt_shelf *shelf = &level->series->shelves[level->number];
    char bytes[BLOCK_BYTES];
    int result = 0;
    /* A box that encloses the range may end in any later block. */
    for (size_t index = first_block(level, begin); !result && index < level->block_count; index++) {
        const struct block *block = &level->blocks[index];
        if (block->begin > end || !rt_shelf_still_has(shelf, block->place))
            continue;
        result = rt_shelf_get(shelf, block->place, bytes, block->size);
        if (!result)
            result = decode(bytes, block->size, reader, context);
    }
    return result || level->tail_begin > end ? result
                                             : decode(level->tail.bytes, level->tail.size, reader, context);
}

int rt_series_read(const struct rt_series *series, uint64_t begin, uint64_t end, uint64_t resolution,
                   rt_box_reader *reader, void *context)
{
    struct rt_level *const *levels = series->levels;
    if (!levels[0])
        return 0;
    size_t number = 0;
    while (number + 1 < RT_LEVELS && levels[number + 1] &&
           (levels[number + 1]->merger.resolution <= resolution || !has_all_from(levels[number], begin)))
        number++;
    int result = read_level(levels[number], begin, end, reader, context);
    for (; !result && number; number--)
        result = rt_merger_read_pending(&levels[number]->merger, reader, context);
    return result;
}
