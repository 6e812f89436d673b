#include "trace/retained.h"

#include "budget.h"

/* Places are given out in order, but those of dropped or unwanted objects are never seen here. */
enum {
    PLACE_LIMIT = 1 << 28
};

void rt_retained_free(struct rt_retained *retained)
{
    rt_interner_free(&retained->origins);
    rt_free(retained->counts);
    rt_free(retained->places);
    *retained = (struct rt_retained){0};
}

bool rt_retained_add(struct rt_retained *retained, uint32_t place, struct rt_origin origin)
{
    if (place >= PLACE_LIMIT || RT_RESERVE(retained->places, retained->place_capacity, (size_t)place + 1) ||
        RT_RESERVE(retained->counts, retained->count_capacity, (size_t)retained->origins.count + 2))
        return false;
    uint32_t id = rt_interner_add(&retained->origins, &origin, sizeof origin);
    rt_retained_remove(retained, place);
    retained->places[place] = id;
    retained->counts[id]++;
    return id != 0;
}

void rt_retained_remove(struct rt_retained *retained, uint32_t place)
{
    if (place < retained->place_capacity && retained->places[place]) {
        retained->counts[retained->places[place]]--;
        retained->places[place] = 0;
    }
}

uint64_t rt_retained_write(const struct rt_retained *retained, struct rt_catalog *catalog,
                           const struct rt_event *event)
{
    uint64_t written = 0;
    for (uint32_t id = 1; id <= retained->origins.count; id++) {
        if (!retained->counts[id])
            continue;
        struct rt_origin origin;
        memcpy(&origin, rt_interner_get(&retained->origins, id, NULL), sizeof origin);
        struct rt_event each = *event;
        each.retained.weight *= retained->counts[id];
        each.retained.class_name = rt_catalog_string(catalog, origin.class_name);
        each.retained.stack = rt_catalog_stack(catalog, origin.stack);
        each.retained.thread = origin.thread;
        rt_writer_event(catalog->journal->writer, &each);
        written++;
    }
    return written;
}
