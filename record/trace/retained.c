#include "trace/retained.h"

#include "budget.h"

enum {
    PAGE_PLACES = 64,
    FEW_ORIGINS = 1024,
};

/* Places are given out in order, but those of dropped or unwanted objects are never seen here. So any place
 * may come next, and only the pages that are used are kept. */
struct rt_place_page {
    uint32_t origins[PAGE_PLACES]; /* 0 where there is no object */
};

void rt_retained_free(struct rt_retained *retained)
{
    rt_interner_free(&retained->origins);
    rt_free(retained->counts);
    rt_map_free(&retained->page_numbers);
    rt_free(retained->pages);
    *retained = (struct rt_retained){0};
}

static uint32_t *origin_at(const struct rt_retained *retained, uint32_t place)
{
    uint32_t number = rt_map_get(&retained->page_numbers, place / PAGE_PLACES);
    return number ? &retained->pages[number - 1].origins[place % PAGE_PLACES] : NULL;
}

static uint32_t *add_page(struct rt_retained *retained, uint32_t place)
{
    size_t count = retained->page_numbers.count + 1;
    return RT_RESERVE(retained->pages, retained->page_capacity, count) ||
                   rt_map_put(&retained->page_numbers, place / PAGE_PLACES, (uint32_t)count)
               ? NULL
               : origin_at(retained, place);
}

static void vacate(struct rt_retained *retained, uint32_t *origin)
{
    if (origin && *origin) {
        retained->counts[*origin]--;
        *origin = 0;
    }
}

struct move {
    const struct rt_catalog *from;
    struct rt_catalog *to;
    uint32_t *stack_copies;
};

static struct rt_origin origin_of(const struct rt_retained *retained, uint32_t id)
{
    struct rt_origin origin;
    memcpy(&origin, rt_interner_get(&retained->origins, id, NULL), sizeof origin);
    return origin;
}

/* Returns its new id, or 0 if memory ran out. */
static uint32_t keep(struct rt_interner *kept, struct rt_origin origin, const struct move *move)
{
    if (move) {
        origin.stack = rt_catalog_copy_stack(move->to, move->from, origin.stack, move->stack_copies);
        origin.class_name = rt_catalog_copy_name(move->to, move->from, origin.class_name);
    }
    return move && move->to->failed ? 0 : rt_interner_add(kept, &origin, sizeof origin);
}

/* Each new thread makes new origins, so those with no object left must go. `move` may be NULL. */
static bool drop_empty_origins(struct rt_retained *retained, const struct move *move)
{
    struct rt_interner kept = {0};
    uint32_t *new_ids = rt_allocate((size_t)retained->origins.count + 1, sizeof *new_ids);
    bool is_done = new_ids;
    for (uint32_t id = 1; is_done && id <= retained->origins.count; id++)
        if (retained->counts[id])
            is_done = (new_ids[id] = keep(&kept, origin_of(retained, id), move)) != 0;
    for (uint32_t id = 1; is_done && id <= retained->origins.count; id++) {
        uint64_t count = retained->counts[id];
        retained->counts[id] = 0;
        retained->counts[new_ids[id]] = count;
    }
    for (size_t page = 0; is_done && page < retained->page_numbers.count; page++)
        for (uint32_t *id = retained->pages[page].origins; id < retained->pages[page].origins + PAGE_PLACES;
             id++)
            *id = new_ids[*id];
    rt_interner_free(is_done ? &retained->origins : &kept);
    if (is_done)
        retained->origins = kept;
    retained->kept_origins = retained->origins.count;
    rt_free(new_ids);
    return is_done;
}

bool rt_retained_move(struct rt_retained *retained, const struct rt_catalog *from, struct rt_catalog *to)
{
    struct move move = {from, to, rt_allocate((size_t)from->stack_keys.count + 1, sizeof *move.stack_copies)};
    bool is_done = move.stack_copies && drop_empty_origins(retained, &move);
    rt_free(move.stack_copies);
    return is_done;
}

bool rt_retained_add(struct rt_retained *retained, uint32_t place, struct rt_origin origin)
{
    /* Seldom enough that the work is little for each new origin. */
    if (retained->origins.count > FEW_ORIGINS + 2 * retained->kept_origins + retained->page_numbers.count &&
        !drop_empty_origins(retained, NULL))
        return false;
    uint32_t *slot = origin_at(retained, place);
    slot = slot ? slot : add_page(retained, place);
    if (!slot || RT_RESERVE(retained->counts, retained->count_capacity, (size_t)retained->origins.count + 2))
        return false;
    vacate(retained, slot);
    *slot = rt_interner_add(&retained->origins, &origin, sizeof origin);
    retained->counts[*slot]++;
    return *slot != 0;
}

void rt_retained_remove(struct rt_retained *retained, uint32_t place)
{
    vacate(retained, origin_at(retained, place));
}

uint64_t rt_retained_write(const struct rt_retained *retained, struct rt_catalog *catalog,
                           const struct rt_event *event)
{
    uint64_t written = 0;
    for (uint32_t id = 1; id <= retained->origins.count; id++) {
        if (!retained->counts[id])
            continue;
        struct rt_origin origin = origin_of(retained, id);
        struct rt_event each = *event;
        each.retained.weight = RT_MIN(each.retained.weight * retained->counts[id], RT_MAX_TIME);
        each.retained.class_name = rt_catalog_string(catalog, origin.class_name);
        each.retained.stack = rt_catalog_stack(catalog, origin.stack);
        each.retained.thread = origin.thread;
        rt_writer_event(catalog->journal->writer, &each);
        written++;
    }
    return written;
}
